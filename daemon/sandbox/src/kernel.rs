//! The kernel features that a sandbox needs, and what to tell a user who lacks one.

use std::fmt::Display;
use std::process::{Command, ExitCode, Stdio};

use realm_proto::{Code, Error};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::sys::SingleThreaded;
use crate::{init, mount, sys};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feature {
    UserNamespaces,
    Landlock,
    SeccompListener,
}

/// Tries the feature in a process of its own, by the steps that a start takes.
pub fn check(feature: Feature) -> Result<(), Error> {
    let mut probe = Command::new("/proc/self/exe");
    probe.arg("probe").arg(serde_json::json!(feature).to_string()).env_clear().stdin(Stdio::null());
    let output = probe.output().map_err(|error| failed("start a probe", error))?;
    match serde_json::from_slice(&output.stdout) {
        Ok(error) => Err(error),
        Err(_) if output.status.success() => Ok(()),
        Err(_) => Err(failed("finish a probe", output.status)),
    }
}

/// `realmd probe FEATURE`, which prints the error if there is one.
pub fn probe_main() -> ExitCode {
    let Some(Ok(feature)) = std::env::args().nth(2).map(|name| serde_json::from_str(&name)) else {
        return ExitCode::from(2);
    };
    let print = |result: Result<(), Error>| result.map_err(|error| println!("{}", serde_json::json!(error)));
    let result = match feature {
        Feature::UserNamespaces => mount::enter_namespaces().and_then(|()| {
            let mount_proc = || print(mount::proc("/proc".as_ref())).map_or(1, |()| 0);
            let child = SingleThreaded::check().fork_init(mount_proc).map_err(no_namespaces)?;
            rustix::process::waitpid(Some(child), rustix::process::WaitOptions::empty())
                .map_err(no_namespaces)?;
            Ok(())
        }),
        Feature::Landlock => init::floor::apply(&[], None),
        Feature::SeccompListener => install_filter(true).map(drop),
    };
    print(result).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

pub(crate) fn install_filter(floor_guards_sockets: bool) -> Result<sys::seccomp::Listener, Error> {
    rustix::thread::set_no_new_privs(true).map_err(no_listener)?;
    sys::seccomp::install(&crate::gate::filter::program(floor_guards_sockets)).map_err(no_listener)
}

fn unavailable(cause: String, fix: &str) -> Error {
    Error::new(Code::RuntimeUnavailable, cause, fix)
}

/// A step failed for no reason that a user is known to meet.
pub(crate) fn failed(step: impl Display, error: impl Display) -> Error {
    unavailable(format!("the sandbox could not {step}: {error}"), "run `realmctl doctor`")
}

/// Making the namespaces failed, or the first thing that needs their capabilities did.
pub(crate) fn no_namespaces(errno: Errno) -> Error {
    let setting = |name| std::fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default();
    let (cause, fix) = if errno == Errno::NOSPC {
        (
            "the limit on their number is reached",
            "raise sysctl user.max_user_namespaces, or stop some sessions",
        )
    } else if setting("kernel/apparmor_restrict_unprivileged_userns").trim() == "1" {
        (
            "AppArmor restricts them, as on Ubuntu 24.04",
            "load the AppArmor profile for realmd alone: the .deb installs it, and docs/install.md has the steps",
        )
    } else if setting("kernel/unprivileged_userns_clone").trim() == "0" {
        ("they are turned off", "set sysctl kernel.unprivileged_userns_clone=1")
    } else {
        (
            "a container, another sandbox or a security module such as AppArmor forbids them",
            "run Realm on the host, or let the container make user namespaces and mounts \
             (Docker: --security-opt seccomp=unconfined --security-opt apparmor=unconfined)",
        )
    };
    unavailable(format!("user namespaces cannot be used: {cause} ({errno})"), fix)
}

pub(crate) fn no_proc(errno: Errno) -> Error {
    unavailable(
        format!("a private /proc cannot be mounted, because a container covers parts of this one ({errno})"),
        "run Realm on the host, or unmask /proc (Docker: --security-opt systempaths=unconfined)",
    )
}

pub(crate) fn no_landlock(error: impl Display) -> Error {
    unavailable(
        format!("Landlock is unavailable ({error})"),
        "use Linux 5.19 or later, with `landlock` in the lsm= boot parameter",
    )
}

fn no_listener(errno: Errno) -> Error {
    if errno == Errno::BUSY {
        return unavailable(
            "another seccomp listener already supervises this process, and the kernel allows one".into(),
            "run Realm outside the other sandbox; on WSL2, set networkingMode=nat in .wslconfig",
        );
    }
    unavailable(
        format!("a seccomp listener cannot be installed ({errno})"),
        "use Linux 5.19 or later with CONFIG_SECCOMP_FILTER, outside any container that forbids seccomp(2)",
    )
}
