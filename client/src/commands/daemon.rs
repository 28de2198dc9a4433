//! `realmctl daemon`

use realm_proto::api::{Empty, Info, StopParams, method};
use realm_proto::printable;

use crate::connection::{Connection, check_protocol};
use crate::failure::{Failure, Result};
use crate::output::Format;

pub fn start(format: Format) -> Result<()> {
    format.report(&Connection::open_with_info()?.1, render)
}

pub fn status(format: Format) -> Result<()> {
    let absent = || {
        Failure::new("the daemon is not running", "any command starts it, as does `realmctl daemon start`")
    };
    let (_, info) = Connection::greet_if_running()?.ok_or_else(absent)?;
    check_protocol(&info)?;
    format.report(&info, render)
}

fn render(info: &Info) -> String {
    format!("realmd {} is running (pid {}, protocol {})\n", printable(&info.version), info.pid, info.protocol)
}

pub fn stop(keep_sessions: bool, format: Format) -> Result<()> {
    let was_running = stop_if_running(keep_sessions)?;
    format.report(&Empty {}, |_| {
        if was_running { "realmd has stopped\n" } else { "realmd was not running\n" }.into()
    })
}

/// Works on a daemon of any protocol, since stopping it is the cure for a mismatch.
pub fn stop_if_running(keep_sessions: bool) -> Result<bool> {
    let Some((mut daemon, _)) = Connection::greet_if_running()? else { return Ok(false) };
    daemon.call::<method::DaemonStop>(&StopParams { keep_sessions })?;
    // The connection ends when the daemon does.
    while daemon.fill().is_ok() {}
    Ok(true)
}
