//! One hash-chained JSON Lines file for each session.

mod chain;
mod log;
mod read;
mod redact;
#[cfg(test)]
mod tests;
mod verify;

use std::path::PathBuf;
use std::{fs, io};

use realm_proto::{Code, Dirs, Error, printable};

pub use self::{log::Log, read::read, redact::redact, verify::verify};

/// A session's log, and the file that says where the log ends.
struct Files {
    session_id: String,
    log: PathBuf,
    head: PathBuf,
}

impl Files {
    fn of(dirs: &Dirs, session_id: &str) -> Result<Self, Error> {
        if session_id.contains('/') {
            let cause = format!("`{}` is not a session id", printable(session_id));
            return Err(Error::new(Code::SchemaInvalid, cause, "`realmctl list` shows the sessions"));
        }
        let named = |extension| dirs.audit().join(format!("{session_id}.{extension}"));
        Ok(Self { session_id: session_id.into(), log: named("jsonl"), head: named("head") })
    }

    fn explain(&self, error: io::Error) -> Error {
        if error.kind() == io::ErrorKind::NotFound {
            let cause = format!("session `{}` has no audit log", printable(&self.session_id));
            return Error::new(Code::NotFound, cause, "`realmctl list` shows the sessions");
        }
        let cause = format!("cannot use {}: {error}", self.log.display());
        Error::new(Code::RuntimeUnavailable, cause, "check the file's owner and mode")
    }
}

/// Deletes a session's log, if it has one.
pub fn purge(dirs: &Dirs, session_id: &str) -> Result<(), Error> {
    let files = Files::of(dirs, session_id)?;
    // The head goes first: one that outlived its log would pass for evidence of tampering.
    [&files.head, &files.log].into_iter().try_for_each(|path| match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(files.explain(error)),
        _ => Ok(()),
    })
}
