//! Calls that wait: for a person's answer, or for a FIFO's other end. They hold up no other call.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use realm_judge::{Arrival, Case, Stop};
use rustix::io::{Errno, Result};

use super::drafts::Awaited;
use super::restart::INTERRUPTED;
use super::stat::Stat;
use super::worker::Call;
use crate::act::Intake;
use crate::wire::{Answer, Question};

/// Copying and checking a larger file takes long enough that another thread should take this one's place.
const QUICKLY_EXAMINED_BYTES: u64 = 8 << 20;

/// How often a parked caller's signals are looked at. The kernel holds them back and tells nobody.
pub const TICK: Duration = Duration::from_millis(20);

/// A question outlasts timers and children, and gives way only to a user's wish to stop.
const STOPPING_SIGNALS: u64 = bit(libc::SIGHUP)
    | bit(libc::SIGINT)
    | bit(libc::SIGQUIT)
    | bit(libc::SIGTERM)
    | bit(libc::SIGTSTP)
    | bit(libc::SIGSTOP);

const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

impl Call<'_> {
    /// Returns the case if a person lifts it. With `only_probes`, it is enough that one could be asked.
    pub fn put(&self, case: Case, only_probes: bool) -> Result<Case> {
        let answer = if case.objection.asks() {
            self.ask(&Question { only_probes, ..self.question(&case) })
        } else {
            self.report_denial(&case);
            Err(Errno::ACCESS)
        };
        if answer.is_err() {
            self.gate.bring_back(self.thread, &case.objection.path, self.caller.process());
        }
        answer.map(|()| case)
    }

    /// Returns the files once they need no further question, and all that has been allowed so far.
    pub fn examine(&self, arrivals: &[Arrival], source: Option<OwnedFd>) -> Result<(Intake, Vec<Case>)> {
        // A session can keep a call coming back here, by changing what was examined.
        self.gate.listener.is_waiting(self.id).then_some(()).ok_or(Errno::SRCH)?;
        let source = source.as_ref().map(AsFd::as_fd);
        let lift = |stop| match stop {
            Stop::Fail(errno) => Err(errno),
            Stop::Object(case) => self.put(*case, false),
        };
        let examine = || Intake::examine(&self.hearing(), &self.gate.host.own, arrivals, source);
        let is_large =
            source.is_some_and(|file| Stat::of(file).is_ok_and(|stat| stat.size > QUICKLY_EXAMINED_BYTES));
        let examined =
            if is_large { self.gate.pool.parked(self.gate, examine).ok_or(Errno::AGAIN)? } else { examine() };
        // Only a denial can stop it so far.
        let intake = examined.map_err(|stop| lift(stop).err().unwrap_or(Errno::ACCESS))?;
        let mut answers = self.approved.to_vec();
        while let Err(stop) = intake.require(&realm_judge::Hearing { approved: &answers, ..self.hearing() }) {
            answers.push(lift(stop)?);
        }
        Ok((intake, answers))
    }

    pub fn await_drafts(&self, awaited: &Awaited) -> Result<()> {
        self.park(STOPPING_SIGNALS, || self.gate.drafts.wait(awaited, TICK))
    }

    /// `EACCES` unless it is allowed.
    pub fn ask(&self, question: &Question) -> Result<()> {
        let pending = self.gate.uplink.ask(question.clone());
        match self.park(STOPPING_SIGNALS, || pending.wait(TICK))? {
            Answer::Allow => Ok(()),
            Answer::Refuse { verdict, reason, fix } => {
                self.gate.uplink.deny(question.clone().with_reason(&reason).into_denial(verdict, fix));
                Err(Errno::ACCESS)
            }
        }
    }

    /// Repeats `wait`, which takes up to a tick, until it has a result or one of `signals` comes.
    pub fn park<T>(&self, signals: u64, mut wait: impl FnMut() -> Option<T>) -> Result<T> {
        let watch = || {
            let mut was_pending_for_process = false;
            loop {
                if let Some(result) = wait() {
                    return Ok(result);
                }
                if !self.gate.listener.is_waiting(self.id) {
                    return Err(Errno::SRCH);
                }
                let status = self.caller.status()?;
                let pending = |set| {
                    Ok::<_, Errno>(status.number(set, 16)? & !status.number("SigBlk", 16)? & signals != 0)
                };
                if pending("SigPnd")? {
                    return Err(INTERRUPTED);
                }
                // Another thread would have taken it by now. The kernel chooses the leader if it
                // can, and `INTERRUPTED` would leak out of a thread that it did not choose.
                if was_pending_for_process && pending("ShdPnd")? {
                    return Err(if status.leader()? == self.caller.thread() {
                        INTERRUPTED
                    } else {
                        Errno::INTR
                    });
                }
                was_pending_for_process = pending("ShdPnd")?;
            }
        };
        let result = self.gate.pool.parked(self.gate, watch).unwrap_or(Err(Errno::AGAIN));
        if matches!(result, Err(INTERRUPTED)) {
            self.gate.restarts.let_interrupt(self.caller.thread());
        }
        result
    }
}
