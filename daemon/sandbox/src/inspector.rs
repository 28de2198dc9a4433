//! Starts the process that reads git's binary files for the judge.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::{Arc, RwLock};

use realm_inspector::Inspector;
use rustix::process::{Pid, getpid};
use rustix::thread::{sched_getaffinity, sched_setaffinity};

/// Held alone from a fork to its exec, while the child has a copy of each of this process's descriptors.
pub static FORKING: RwLock<()> = RwLock::new(());

/// Its process starts at the first question, and sees the files that this one sees by then.
pub fn inspector() -> io::Result<Inspector> {
    let executable = Arc::new(OwnedFd::from(File::open("/proc/self/exe")?));
    Ok(Inspector::new(Box::new(move |socket: UnixStream| {
        let mut command = Command::new("realmd");
        command
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(socket))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        crate::sys::as_self(&mut command, executable.clone(), c"inspect");
        let child = FORKING.write().map(|_forking| command.spawn()).unwrap()?;
        // The thread that starts it may be tied to one CPU.
        let _ = sched_getaffinity(Some(getpid()))
            .and_then(|cpus| sched_setaffinity(Some(Pid::from_child(&child)), &cpus));
        Ok(child)
    })))
}
