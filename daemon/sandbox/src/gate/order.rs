//! Keeps a path true between its verdict and its use, across all the keepers of a workspace.
//!
//! Creations share one `flock` and a rename takes it alone. Opens take no lock: they read a
//! counter of folder moves before and after, and start again under the lock if it has changed.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::SeqCst;

use rustix::fs::{FlockOperation, flock};

use crate::sys::SharedCounter;

/// Odd while a folder is being moved.
pub struct Moves(SharedCounter);

impl Moves {
    pub fn new(lock_file: &File) -> io::Result<Self> {
        SharedCounter::map(lock_file).map(Self)
    }

    /// `None` if a folder moved meanwhile, so that what `look` saw may be wrong.
    pub fn undisturbed<T>(&self, look: impl FnOnce() -> T) -> Option<T> {
        let before = self.0.0.load(SeqCst);
        before.is_multiple_of(2).then(look).filter(|_| self.0.0.load(SeqCst) == before)
    }

    /// Needs the lock alone. A keeper that dies in here leaves opens slower, until the next move.
    pub fn during<T>(&self, move_folder: impl FnOnce() -> T) -> T {
        self.0.0.fetch_or(1, SeqCst);
        let result = move_folder();
        self.0.0.fetch_add(1, SeqCst);
        result
    }
}

/// One thread's own open file of the lock, since an `flock` belongs to the open file.
pub struct Order(pub OwnedFd);

pub struct Held<'a>(&'a Order);

impl Order {
    pub fn shared(&self) -> rustix::io::Result<Held<'_>> {
        self.take(FlockOperation::LockShared)
    }

    pub fn alone(&self) -> rustix::io::Result<Held<'_>> {
        self.take(FlockOperation::LockExclusive)
    }

    fn take(&self, operation: FlockOperation) -> rustix::io::Result<Held<'_>> {
        rustix::io::retry_on_intr(|| flock(&self.0, operation)).map(|()| Held(self))
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let _ = flock(&self.0.0, FlockOperation::Unlock);
    }
}
