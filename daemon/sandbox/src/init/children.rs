//! Starts commands, and ends each one's descendants with it.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ffi::{CString, NulError};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::sys::signal::SigSet;
use realm_proto::bytes::Raw;
use realm_proto::channel;
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, WaitStatus};

use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::messages::{FromInit, Launch};
use super::tag;
use crate::sys::{self, SingleThreaded};

pub struct Children<'a> {
    keeper: BorrowedFd<'a>,
    alone: SingleThreaded,
    running: Vec<(u64, Pid)>,
    /// Commands that have exited, and whose descendants may still live.
    ending: Vec<(u64, WaitStatus)>,
}

impl<'a> Children<'a> {
    pub fn new(keeper: BorrowedFd<'a>) -> Self {
        Self { keeper, alone: SingleThreaded::check(), running: Vec::new(), ending: Vec::new() }
    }

    pub fn launch(&mut self, launch: &Launch, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        let process = launch.process;
        let report = |error: &io::Error| {
            let cause = format!("cannot run {:?}: {error}", &*launch.program);
            channel::send(self.keeper, &FromInit::NotLaunched { process, cause }, &[])
        };
        let exec = Exec::prepare(launch);
        let child = || {
            let Err(error) = exec
                .as_ref()
                .map_err(|nul| nul.clone().into())
                .and_then(|exec| become_command(launch, exec, &descriptors));
            let _ = report(&error);
            if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
        };
        match self.alone.fork(false, child) {
            Ok(pid) => self.running.push((process, pid)),
            Err(errno) => {
                report(&errno.into())?;
                channel::send(
                    self.keeper,
                    &FromInit::Ended { process, exit_code: Some(126), signal: None },
                    &[],
                )?;
            }
        }
        Ok(())
    }

    pub fn signal(&self, process: u64, signal: i32) {
        if let Some((_, pid)) = self.running.iter().find(|(id, _)| *id == process) {
            // Just after the fork it has no group of its own yet.
            let _ = sys::kill(-pid.as_raw_pid(), signal).or_else(|_| sys::kill(pid.as_raw_pid(), signal));
        }
    }

    /// Called at each death: the last descendant of a command always dies as init's own child.
    pub fn reap(&mut self) -> io::Result<()> {
        let childless = loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    let ended = self.running.extract_if(.., |(_, main)| *main == pid);
                    self.ending.extend(ended.map(|(process, _)| (process, status)));
                }
                other => break other.err() == Some(Errno::CHILD),
            }
        };
        let lingering =
            if childless || self.ending.is_empty() { BTreeSet::new() } else { self.kill_descendants()? };
        for (process, status) in self.ending.extract_if(.., |(process, _)| !lingering.contains(process)) {
            let ended = FromInit::Ended {
                process,
                exit_code: status.exit_status(),
                signal: status.terminating_signal(),
            };
            channel::send(self.keeper, &ended, &[])?;
        }
        Ok(())
    }

    /// Returns the commands that still had some.
    fn kill_descendants(&self) -> io::Result<BTreeSet<u64>> {
        if self.running.is_empty() {
            // Atomic, so that even a process that keeps forking away from a scan is caught.
            let _ = sys::kill(-1, libc::SIGKILL);
        }
        let mut lingering = BTreeSet::new();
        for entry in std::fs::read_dir("/proc")? {
            let Some(pid) = entry?.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?))
            else {
                continue;
            };
            if let Some(process) = tag::of(pid).filter(|tag| self.ending.iter().any(|(id, _)| id == tag)) {
                let _ = sys::kill(pid.as_raw_pid(), libc::SIGKILL);
                lingering.insert(process);
            }
        }
        Ok(lingering)
    }
}

/// The arguments of an exec. They are made before the fork, since each page that the child touches is a fault.
struct Exec {
    program: CString,
    cwd: CString,
    argv: Vec<CString>,
    environment: Vec<CString>,
}

impl Exec {
    fn prepare(launch: &Launch) -> Result<Self, NulError> {
        let text = |raw: &Raw| CString::new(raw.as_bytes());
        let variable =
            |(name, value): &(String, Raw)| CString::new([name.as_bytes(), value.as_bytes()].join(&b'='));
        Ok(Self {
            program: text(&launch.program)?,
            cwd: text(&launch.cwd)?,
            argv: launch.argv.iter().map(text).collect::<Result<_, _>>()?,
            environment: launch.environment.iter().map(variable).collect::<Result<_, _>>()?,
        })
    }
}

fn become_command(launch: &Launch, exec: &Exec, descriptors: &[OwnedFd]) -> io::Result<Infallible> {
    let ([stdin, stdout, stderr], terminal) = descriptors.split_first_chunk().ok_or(Errno::MFILE)?;
    dup2_stdin(stdin).and(dup2_stdout(stdout)).and(dup2_stderr(stderr))?;
    rustix::process::chdir(&exec.cwd)?;
    rustix::process::setsid()?;
    terminal.iter().try_for_each(rustix::process::ioctl_tiocsctty)?;
    tag::set(launch.process)?;
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: launch.open_files.or(maximum), maximum })?;
    SigSet::empty().thread_set_mask()?;
    Ok(nix::unistd::execvpe(&exec.program, &exec.argv, &exec.environment)?)
}
