//! An open of a FIFO, which waits for the other end.

use std::os::fd::{BorrowedFd, OwnedFd};

use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::ask::TICK;
use super::worker::Call;

/// Interrupts the gate's own blocking open, so that it can look at the caller's signals.
pub const TICK_SIGNAL: Signal = Signal::SIGURG;

/// Interrupts this thread's blocking calls at every tick, until it is dropped.
pub fn ticks() -> Result<Timer> {
    let thread_id = rustix::thread::gettid().as_raw_pid();
    let event = SigEvent::new(SigevNotify::SigevThreadId { signal: TICK_SIGNAL, thread_id, si_value: 0 });
    let mut ticks = Timer::new(ClockId::CLOCK_MONOTONIC, event).or(Err(Errno::AGAIN))?;
    ticks.set(Expiration::Interval(TICK.into()), TimerSetTimeFlags::empty()).or(Err(Errno::AGAIN))?;
    Ok(ticks)
}

impl Call<'_> {
    /// `held` may be a reader that is open already, so that a writer may have come and gone.
    pub fn wait_for_other_end(&self, held: BorrowedFd<'_>, flags: OFlags) -> Result<OwnedFd> {
        let _ticks = ticks()?;
        let has_had_a_writer = || {
            let mut reader = [PollFd::from_borrowed_fd(held, PollFlags::IN)];
            poll(&mut reader, Some(&Timespec::default())).is_ok()
                && reader[0].revents().intersects(PollFlags::IN | PollFlags::HUP)
        };
        self.park(u64::MAX, || match has_had_a_writer() {
            true => Some(rustix::io::fcntl_dupfd_cloexec(held, 0)),
            false => Some(self.open_again(held, flags)).filter(|opened| !matches!(opened, Err(Errno::INTR))),
        })?
    }
}
