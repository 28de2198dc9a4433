//! While a lone caller keeps the gate busy, one thread receives and a second stands by.
//!
//! The kernel would wake a second receiver for each call, in vain. It would also send the first to
//! an idle CPU after each injection, where its caches are cold, so that one is tied to the caller's
//! CPU. The standby unties it at each check, and joins in once it is idle or stuck, or has several
//! callers. So nothing waits long for a tied or a busy receiver, and an idle gate has no timer.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, LazyLock, Mutex};
use std::thread::Builder;
use std::time::Duration;

use rustix::process::{Pid, getpid};
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::pace::Pace;

const BETWEEN_CHECKS: Duration = Duration::from_millis(4);

/// Since Linux 6.12 a busy thread that sleeps for a moment keeps its place on its CPU. Before, the
/// caller would move away from a tied receiver, and each call would cross CPUs twice.
static CALLERS_STAY_PUT: LazyLock<bool> = LazyLock::new(|| {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    release.split(|c: char| !c.is_ascii_digit()).map_while(|number| number.parse::<u32>().ok()).ge([6, 12])
});

#[derive(Default)]
pub struct Standby {
    /// Cleared only under the lock of `tied`, so that no thread stays tied.
    is_there: AtomicBool,
    has_seen_call: AtomicBool,
    tied: Mutex<Option<Pid>>,
    is_needed: Condvar,
}

impl Standby {
    /// Returns when this thread should receive again.
    pub fn wait(&self, pace: &Pace) {
        let mut stays = !self.is_there.swap(true, Relaxed);
        while stays {
            let (mut tied, _) =
                self.is_needed.wait_timeout(self.tied.lock().unwrap(), BETWEEN_CHECKS).unwrap();
            if let Some(receiver) = tied.take() {
                untie(Some(receiver));
            }
            stays = self.has_seen_call.swap(false, Relaxed) && pace.has_one_caller();
            self.is_there.store(stays, Relaxed);
        }
    }

    /// For the thread that has just taken a call. Returns whether another stands by.
    pub fn note_call(&self, pace: &Pace) -> bool {
        if !self.is_there.load(Relaxed) {
            return false;
        }
        self.has_seen_call.store(true, Relaxed);
        if !pace.has_one_caller() {
            self.is_needed.notify_one();
        } else if *CALLERS_STAY_PUT
            && let Ok(mut tied) = self.tied.try_lock()
            && tied.is_none()
            && self.is_there.load(Relaxed)
            && let cpu @ ..CpuSet::MAX_CPU = sched_getcpu()
        {
            let mut here = CpuSet::new();
            here.set(cpu);
            *tied = sched_setaffinity(None, &here).ok().map(|()| gettid());
        }
        true
    }
}

/// How a gate thread starts another, which would otherwise inherit its tie for good.
pub fn spawn_untied(thread: Builder, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let untied = || {
        untie(None);
        work();
    };
    thread.spawn(untied).map(drop)
}

/// Gives a thread the CPUs of the keeper's main one.
fn untie(thread: Option<Pid>) {
    let _ = sched_getaffinity(Some(getpid())).and_then(|cpus| sched_setaffinity(thread, &cpus));
}
