//! Calls that wait: for a person's answer, or for a FIFO's other end. They hold up no other call.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::io::{Errno, Result};

use super::restart::INTERRUPTED;
use super::stat::{Identity, Stat};
use super::worker::Call;
use crate::wire::{Answer, Question};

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

pub struct Asked {
    pub question: Question,
    /// None for a name that does not exist.
    pub object: Option<Identity>,
    pub content: Option<Vec<u8>>,
}

impl Asked {
    pub fn covers(&self, other: &Self) -> bool {
        let (this, that) = (&self.question, &other.question);
        (&this.subject, &this.rule, self.object, &self.content)
            == (&that.subject, &that.rule, other.object, &other.content)
    }
}

impl Call<'_> {
    /// `EACCES` unless it is allowed.
    pub fn ask(&self, question: &Question) -> Result<()> {
        let pending = self.gate.uplink.ask(question.clone());
        match self.park(STOPPING_SIGNALS, || pending.wait(TICK))? {
            Answer::Allow => Ok(()),
            Answer::Refuse { verdict, reason, fix } => {
                let reason =
                    Some(question.reason.as_ref().map_or(reason.clone(), |why| format!("{why} {reason}")));
                self.report(Question { reason, ..question.clone() }, verdict, fix);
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

    /// Notes a file that the caller was just allowed to create.
    pub fn begin_save(&self, file: &Stat, rule: Option<&str>) {
        let mut saves = self.gate.saves.0.lock().unwrap();
        saves.truncate(MAX_SAVES - 1);
        let (process, rule) = (self.caller.process(), rule.map(Into::into));
        saves.push_front(Save { file: file.identity, process, rule, began: Instant::now() });
    }

    /// Whether the caller's command has just been allowed to create `file`, under that same rule.
    pub fn is_saving(&self, file: &Stat, rule: Option<&str>) -> bool {
        let is_this = |save: &Save| save.file == file.identity && save.rule.as_deref() == rule;
        let saves = self.gate.saves.0.lock().unwrap();
        saves.iter().any(|save| {
            is_this(save) && save.began.elapsed() < SAVE_TIME && save.process == self.caller.process()
        })
    }

    pub fn end_save(&self, file: &Stat) {
        self.gate.saves.0.lock().unwrap().retain(|save| save.file != file.identity);
    }
}

const MAX_SAVES: usize = 64;
const SAVE_TIME: Duration = Duration::from_secs(30);

/// New files whose creation also covers the rest of one save: their mode, and their rename into place.
#[derive(Default)]
pub struct Saves(Mutex<VecDeque<Save>>);

struct Save {
    file: Identity,
    process: Option<u64>,
    rule: Option<String>,
    began: Instant,
}
