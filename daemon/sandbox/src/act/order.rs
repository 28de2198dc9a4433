//! Keeps a path true between its verdict and its use, across all the keepers of a workspace.
//!
//! Creations share one `flock` and a rename takes it alone. Opens take no lock: they read a
//! counter before and after, and start again under the lock if it has changed. It counts the moves
//! of folders, and the changes to a repository that make other files guarded.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use rustix::fs::{FlockOperation, flock};

use crate::sys::SharedCounter;

/// Odd while a folder is being moved.
pub struct Moves(SharedCounter);

impl Moves {
    pub fn new(lock_file: &File) -> io::Result<Self> {
        SharedCounter::map(lock_file).map(Self)
    }

    pub fn count(&self) -> u64 {
        self.0.0.load(SeqCst)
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

/// Both the lock alone and [`Moves::during`], for a process that has not mapped the counter.
pub fn alone_and_counted<T>(lock_file: &Path, change: impl FnOnce() -> T) -> io::Result<T> {
    let file = File::options().read(true).write(true).open(lock_file)?;
    file.lock()?;
    let mut count = [0; 8];
    // The file is empty until a keeper has started.
    let _ = file.read_exact_at(&mut count, 0);
    let odd = u64::from_ne_bytes(count) | 1;
    file.write_all_at(&odd.to_ne_bytes(), 0)?;
    let result = change();
    file.write_all_at(&(odd + 1).to_ne_bytes(), 0).map(|()| result)
}
