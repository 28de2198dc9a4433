//! Signals, read from a descriptor.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::{Interest, readable, wait};
use crate::connection::{self, Connection, GREETING_PATIENCE};
use crate::failure::{Explain, Result};

const CAUGHT: [Signal; 10] = {
    use Signal::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGWINCH]
};
/// How long a signal waits for a command to start, so that it can be passed on.
const GRACE: Duration = Duration::from_secs(2);

pub struct Signals(SignalFd);

impl Signals {
    pub fn catch() -> Result<Self> {
        let caught = SigSet::from_iter(CAUGHT);
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        caught
            .thread_block()
            .and_then(|()| SignalFd::with_flags(&caught, flags))
            .map(Self)
            .or_exhausted("catch signals")
    }

    pub(super) fn interest(&self) -> Interest<'_> {
        Some(readable(self.0.as_fd()))
    }

    /// The next signal, unless the caller had it ignored, as nohup does.
    pub(super) fn next(&self) -> Option<Signal> {
        let signal = Signal::try_from(self.0.read_signal().ok()??.ssi_signo.cast_signed()).ok()?;
        (!interrupts(signal) || !is_ignored(signal)).then_some(signal)
    }

    /// Waits for the daemon to speak. Returns an exit status if the user gave up first.
    pub fn wait_for_reply(&self, daemon: &Connection) -> Result<Option<u8>> {
        let reply = Some(readable(daemon.as_fd()));
        // A start-up is bounded by the policy's budget, which may be long.
        let deadline = Some(Instant::now() + 10 * GREETING_PATIENCE);
        loop {
            match wait([reply, self.interest()], &[deadline])? {
                [true, _] => return Ok(None),
                [false, false] => return Err(connection::lost(std::io::ErrorKind::WouldBlock.into())),
                [false, true] => {}
            }
            if wait([reply], &[Some(Instant::now() + GRACE)])? == [false]
                && let Some(signal) = self.next().filter(|signal| interrupts(*signal))
            {
                return Ok(Some(status_for(signal as i32)));
            }
        }
    }
}

pub(super) fn status_for(signal: i32) -> u8 {
    u8::try_from(128 + signal).unwrap_or(u8::MAX)
}

/// Stops this program until it is continued. In an orphaned process group nothing happens.
pub(super) fn suspend() {
    let stop = SigSet::from(Signal::SIGTSTP);
    let _ = raise(Signal::SIGTSTP).and_then(|()| stop.thread_unblock()).and_then(|()| stop.thread_block());
}

fn interrupts(signal: Signal) -> bool {
    !matches!(signal, Signal::SIGCONT | Signal::SIGWINCH | Signal::SIGTSTP)
}

/// A blocked signal is queued even if it is ignored. `sigaction` would tell, but is `unsafe`.
fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal as u32 - 1) & 1 == 1)
}
