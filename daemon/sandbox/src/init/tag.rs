//! Tells which command a process descends from, however it has forked and detached since.
//!
//! The tag is the limit `RLIMIT_LOCKS`, which Linux inherits and has long ceased to enforce. The
//! gate lets it be set once.

use rustix::process::{Pid, Resource, Rlimit, setrlimit};

/// Puts tags far above any count of locks that a program might compare the limit with.
const BASE: u64 = 1 << 40;

pub fn set(process: u64) -> std::io::Result<()> {
    let tag = Some(BASE + process);
    setrlimit(Resource::Locks, Rlimit { current: tag, maximum: tag }).map_err(|_| {
        std::io::Error::other("the daemon has a limit on file locks; start it with `ulimit -x unlimited`")
    })
}

pub fn of(pid: Pid) -> Option<u64> {
    crate::sys::limit_of(pid, libc::RLIMIT_LOCKS)?.checked_sub(BASE)
}
