//! Starts a program from a child that shares this process's memory until its exec.
//!
//! That spares a fork's copying and faults. Unlike `vfork`, it does not hold the parent while the
//! exec waits for a person's answer. So the child writes only to its own stack and one atomic: it
//! does not allocate, and calls nothing in libc, whose `errno` is the parent's.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::io::{Errno, Result};
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, WaitStatus};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::check;

const STACK_BYTES: usize = 32 << 10;
/// As for a shell, a file in no known format is a script of this.
const SHELL: &CStr = c"/bin/sh";

/// It leads a new session, with no signal blocked.
pub struct Program {
    pub path: CString,
    pub argv: Vec<CString>,
    pub environment: Vec<CString>,
    pub cwd: CString,
    pub limits: [(Resource, Rlimit); 2],
}

pub struct Death {
    pub pid: Pid,
    pub status: WaitStatus,
    /// Why it never became its program. Its status is then a shell's: 127 if that was not found, else 126.
    pub failure: Option<Errno>,
}

/// For a process that has no signal handler, since the child would run it.
#[derive(Default)]
pub struct Spawner {
    /// Each is freed only when its child is known to be dead.
    in_use: HashMap<Pid, ManuallyDrop<Rc<Frame>>>,
}

/// All that a child uses.
struct Frame {
    program: Program,
    /// Arrays that point into `program`, and end in null.
    argv: Vec<*const c_char>,
    script_argv: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    streams: [RawFd; 3],
    terminal: Option<RawFd>,
    /// Only its capacity, which is aligned as a stack must be.
    _stack: Vec<u128>,
    failure: AtomicI32,
}

impl Spawner {
    pub fn spawn(
        &mut self,
        program: Program,
        streams: [BorrowedFd<'_>; 3],
        terminal: Option<BorrowedFd<'_>>,
    ) -> Result<Pid> {
        let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let arguments = program.argv.iter().skip(1).map(CString::as_c_str);
        let frame = Rc::new(Frame {
            argv: pointers(program.argv.iter().map(CString::as_c_str)),
            script_argv: pointers([SHELL, &program.path].into_iter().chain(arguments)),
            environment: pointers(program.environment.iter().map(CString::as_c_str)),
            program,
            streams: streams.map(|stream| stream.as_raw_fd()),
            terminal: terminal.map(|terminal| terminal.as_raw_fd()),
            _stack: stack,
            failure: 0.into(),
        });
        let (flags, argument) = (libc::CLONE_VM | libc::SIGCHLD, Rc::as_ptr(&frame).cast_mut().cast());
        // SAFETY: `child` keeps to the frame and its stack, which nothing changes or frees until `reap`.
        let pid = check(unsafe { libc::clone(child, top.cast(), flags, argument) }.into())?;
        let pid = Pid::from_raw(pid as i32).expect("a pid is positive");
        self.in_use.insert(pid, ManuallyDrop::new(frame));
        Ok(pid)
    }

    /// Any child that has died, whether or not it was started here.
    pub fn reap(&mut self) -> Result<Option<Death>> {
        Ok(rustix::process::wait(WaitOptions::NOHANG)?.map(|(pid, status)| {
            let frame = self.in_use.remove(&pid).map(ManuallyDrop::into_inner);
            let failure =
                frame.map(|frame| frame.failure.load(Ordering::Acquire)).filter(|&errno| errno != 0);
            Death { pid, status, failure: failure.map(Errno::from_raw_os_error) }
        }))
    }
}

fn pointers<'a>(strings: impl Iterator<Item = &'a CStr>) -> Vec<*const c_char> {
    strings.map(CStr::as_ptr).chain([ptr::null()]).collect()
}

extern "C" fn child(frame: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes a frame that outlives this process.
    let frame = unsafe { &*frame.cast::<Frame>() };
    let Err(errno) = frame.become_program();
    frame.failure.store(errno.raw_os_error(), Ordering::Release);
    if errno == Errno::NOENT { 127 } else { 126 }
}

impl Frame {
    /// rustix makes its system calls itself.
    fn become_program(&self) -> Result<Infallible> {
        // SAFETY: they were borrowed during the clone, which gave this process its own copies.
        let borrow = |number| unsafe { BorrowedFd::borrow_raw(number) };
        let [stdin, stdout, stderr] = self.streams.map(borrow);
        dup2_stdin(stdin).and(dup2_stdout(stdout)).and(dup2_stderr(stderr))?;
        rustix::process::chdir(self.program.cwd.as_c_str())?;
        rustix::process::setsid()?;
        self.terminal.map(borrow).map(rustix::process::ioctl_tiocsctty).transpose()?;
        for (resource, limit) in self.program.limits {
            rustix::process::setrlimit(resource, limit)?;
        }
        let no_signals = ptr::from_ref(&0u64).expose_provenance();
        // SAFETY: the kernel reads the eight bytes of the set, and writes nothing through the null.
        unsafe { raw_call(libc::SYS_rt_sigprocmask, [libc::SIG_SETMASK as usize, no_signals, 0, 8]) }?;
        let exec = |path: &CStr, argv: &[*const c_char]| {
            let [argv, environment] =
                [argv, &self.environment].map(|array| array.as_ptr().expose_provenance());
            // SAFETY: the kernel only reads the path, and the two arrays up to their nulls.
            unsafe { raw_call(libc::SYS_execve, [path.as_ptr().expose_provenance(), argv, environment, 0]) }
        };
        let failed = match exec(&self.program.path, &self.argv) {
            Err(Errno::NOEXEC) => exec(SHELL, &self.script_argv),
            failed => failed,
        };
        failed.and(Err(Errno::NOEXEC))
    }
}

/// For the two calls that rustix lacks.
///
/// # Safety
/// The arguments are what that call takes.
unsafe fn raw_call(number: c_long, [a, b, c, d]: [usize; 4]) -> Result<()> {
    let result: isize;
    // SAFETY: these are the registers of the kernel's ABI, and the caller vouches for their values.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            lateout("rcx") _, lateout("r11") _, options(nostack)
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d,
            options(nostack)
        );
    }
    if result < 0 { Err(Errno::from_raw_os_error(-result as i32)) } else { Ok(()) }
}
