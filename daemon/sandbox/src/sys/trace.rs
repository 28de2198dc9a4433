//! The few requests of `ptrace(2)` that restarting a call needs. None passes a pointer.

use libc::{c_long, c_uint};
use rustix::io::Result;
use rustix::process::Pid;

use super::check;

/// Whether this architecture lets a tracer turn an interruption into a restart.
pub const CAN_RESTART: bool = cfg!(target_arch = "x86_64");

/// In `user_regs_struct` on x86-64.
const RESULT_REGISTER: usize = 80;
const NUMBER_REGISTER: usize = 120;

fn request(request: c_uint, thread: Pid, address: usize, data: c_long) -> Result<c_long> {
    // SAFETY: for each request made in this file, libc and the kernel take both arguments as numbers.
    check(unsafe { libc::ptrace(request, thread.as_raw_pid(), address, data) })
}

/// Also traces whatever it forks, and stops it at an exec.
pub fn seize(thread: Pid) -> Result<()> {
    let forks = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
    request(libc::PTRACE_SEIZE, thread, 0, (forks | libc::PTRACE_O_TRACEEXEC).into()).map(drop)
}

pub fn interrupt(thread: Pid) -> Result<()> {
    request(libc::PTRACE_INTERRUPT, thread, 0, 0).map(drop)
}

pub enum Resume {
    Run(i32),
    Detach(i32),
    /// Leaves it stopped, as job control wants, until a SIGCONT.
    StayStopped,
}

pub fn resume(thread: Pid, how: Resume) -> Result<()> {
    let (kind, signal) = match how {
        Resume::Run(signal) => (libc::PTRACE_CONT, signal),
        Resume::Detach(signal) => (libc::PTRACE_DETACH, signal),
        Resume::StayStopped => (libc::PTRACE_LISTEN, 0),
    };
    request(kind, thread, 0, signal.into()).map(drop)
}

/// The number and the result of the call that a stopped thread is leaving.
pub fn call_being_left(thread: Pid) -> (c_long, c_long) {
    // SAFETY: libc returns the word at this offset among the thread's registers, or -1.
    let read = |register: usize| unsafe {
        libc::ptrace(libc::PTRACE_PEEKUSER, thread.as_raw_pid(), register, 0usize)
    };
    (read(NUMBER_REGISTER), read(RESULT_REGISTER))
}

pub fn set_result(thread: Pid, result: c_long) -> Result<()> {
    request(libc::PTRACE_POKEUSER, thread, RESULT_REGISTER, result).map(drop)
}
