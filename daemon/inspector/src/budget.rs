//! Bounds the work of one request. A few small trees can name billions of paths.

use std::io;

use crate::types::{Unreadable, failed_on};

/// Work is counted in bytes read or made. This much takes several seconds, and is enough for over
/// 100,000 ordinary commits, or 2 million changed paths.
const ALLOWANCE: u64 = 2 << 30;
/// What an object, a path or a ref costs apart from its bytes.
const BYTES_PER_STEP: u64 = 1 << 10;

pub struct Budget {
    left: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { left: ALLOWANCE }
    }
}

impl Budget {
    /// For a question that may go unanswered: some milliseconds, or several hundred commits.
    pub fn small() -> Self {
        Self { left: 2 << 20 }
    }

    /// Pays for one step that handles this many bytes. Once it has failed, it always fails.
    pub fn spend(&mut self, bytes: u64) -> Result<(), Spent> {
        self.left = self.left.saturating_sub(bytes.saturating_add(BYTES_PER_STEP));
        self.check()
    }

    pub fn check(&self) -> Result<(), Spent> {
        if self.left == 0 { Err(Spent) } else { Ok(()) }
    }
}

pub struct Spent;

impl From<Spent> for Unreadable {
    fn from(spent: Spent) -> Self {
        failed_on("it")(spent.into())
    }
}

impl From<Spent> for io::Error {
    fn from(_: Spent) -> Self {
        io::ErrorKind::QuotaExceeded.into()
    }
}
