//! The systemd user units, for those who have no package to bring them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use realm_proto::{Dirs, printable};
use serde::Serialize;

use super::daemon;
use crate::failure::{Explain, Failure, Result};
use crate::launch;
use crate::output::Format;

const SOCKET: &str = "realm.socket";
const SERVICE: &str = "realm.service";
const SOCKET_UNIT: &str = include_str!("../../../packaging/systemd/realm.socket");
const SERVICE_UNIT: &str = include_str!("../../../packaging/systemd/realm.service");
const PACKAGED_REALMD: &str = "/usr/bin/realmd";

#[derive(Serialize)]
struct Changed {
    units: Vec<PathBuf>,
}

pub fn install(format: Format) -> Result<()> {
    let service = SERVICE_UNIT.replace(PACKAGED_REALMD, &quoted(&launch::realmd()?)?);
    // Nothing is written where there is no service manager.
    systemctl(&["daemon-reload"])?;
    let folder = unit_folder()?;
    let mut units = Vec::new();
    for (name, text) in [(SOCKET, SOCKET_UNIT), (SERVICE, &service)] {
        let path = folder.join(name);
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&path, text))
            .or_cannot(format_args!("write {}", path.display()), "check the folder's owner and mode")?;
        units.push(path);
    }
    // A daemon that was started on demand holds the socket's path. The service adopts its sessions.
    daemon::stop_if_running(true)?;
    systemctl(&["daemon-reload"])?;
    systemctl(&["enable", SOCKET])?;
    systemctl(&["restart", SOCKET, SERVICE])?;
    format.report(&Changed { units }, |changed| render("installed", changed))
}

pub fn uninstall(format: Format) -> Result<()> {
    let folder = unit_folder()?;
    let units: Vec<_> =
        [SOCKET, SERVICE].iter().map(|name| folder.join(name)).filter(|path| path.exists()).collect();
    if !units.is_empty() {
        systemctl(&["disable", "--now", SOCKET, SERVICE])?;
        for path in &units {
            fs::remove_file(path)
                .or_cannot(format_args!("remove {}", path.display()), "check the folder's owner and mode")?;
        }
        systemctl(&["daemon-reload"])?;
    }
    format.report(&Changed { units }, |changed| render("removed", changed))
}

fn render(verb: &str, changed: &Changed) -> String {
    if changed.units.is_empty() {
        return "the service was not installed\n".into();
    }
    changed.units.iter().map(|path| format!("{verb} {}\n", printable(&path.to_string_lossy()))).collect()
}

fn unit_folder() -> Result<PathBuf> {
    Ok(Dirs::from_environment()?.config.with_file_name("systemd").join("user"))
}

/// As systemd reads a program's path. It accepts no quote, backslash or control character in one.
fn quoted(program: &Path) -> Result<String> {
    let text =
        program.to_str().filter(|text| !text.contains(|c: char| c.is_control() || "\"'\\".contains(c)));
    text.map(|text| format!("\"{}\"", text.replace('%', "%%"))).ok_or_else(|| {
        Failure::new(format_args!("systemd cannot run {program:?}"), "install Realm under a plainer path")
    })
}

fn systemctl(args: &[&str]) -> Result<()> {
    let fix = "log in with a systemd user session, or do without: any command starts the daemon";
    let output =
        Command::new("systemctl").arg("--user").args(args).output().or_cannot("run systemctl", fix)?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(Failure::new(format_args!("`systemctl --user {}` failed: {}", args.join(" "), complaint.trim()), fix))
}
