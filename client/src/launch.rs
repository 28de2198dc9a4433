//! Starting `realmd`.

use std::io::Read;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::sys::signal::SigSet;

use crate::failure::{Explain, Failure, Kind, Result};

pub const REINSTALL: &str = "install realmd and realmctl in the same folder";

/// The two programs are installed side by side, so `PATH` cannot pair different versions.
pub fn realmd() -> Result<PathBuf> {
    let own = std::env::current_exe().or_cannot("find realmctl's own file", "mount /proc")?;
    Ok(own.with_file_name("realmd"))
}

/// Starts the daemon, then has `connect` reach it or another that won the race.
pub fn daemon<T>(connect: impl FnOnce() -> Result<Option<T>>) -> Result<T> {
    let realmd = realmd()?;
    close_inherited_descriptors();
    // A mask is inherited too, and a `run` that starts over has blocked its signals.
    SigSet::all().thread_unblock().or_exhausted("unblock signals")?;
    let mut child = Command::new(&realmd)
        .arg("--on-demand")
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .or_cannot(format_args!("start {}", realmd.display()), REINSTALL)?;
    // The daemon closes its stderr once the socket accepts.
    let mut complaint = Vec::new();
    child
        .stderr
        .take()
        .expect("stderr is piped")
        .read_to_end(&mut complaint)
        .or_exhausted("hear from realmd")?;
    connect()?.ok_or_else(|| match String::from_utf8_lossy(&complaint).trim() {
        "" => Failure::new("the daemon ended as it started", "run `realmctl doctor`"),
        complaint => Failure { kind: Kind::Local, message: format!("the daemon did not start: {complaint}") },
    })
}

/// The daemon would otherwise hold the caller's pipes and lock files open for as long as it lives.
/// This program has nothing of its own open here.
fn close_inherited_descriptors() {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        let _ = nix::unistd::close(descriptor);
    }
}
