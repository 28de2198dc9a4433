//! Where Realm keeps its files on the host.

use std::path::PathBuf;

use crate::{Code, Error};

#[derive(Clone, Debug)]
pub struct Dirs {
    pub home: PathBuf,
    /// `$XDG_CONFIG_HOME/realm`
    pub config: PathBuf,
    /// `$XDG_STATE_HOME/realm`
    pub state: PathBuf,
    /// `$XDG_RUNTIME_DIR/realm`, else `run` in the state directory.
    pub runtime: PathBuf,
}

impl Dirs {
    pub fn from_environment() -> Result<Self, Error> {
        // The XDG specification has relative values ignored.
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let home = variable("HOME").ok_or_else(|| {
            Error::new(
                Code::RuntimeUnavailable,
                "HOME is not an absolute path",
                "set it to your home directory",
            )
        })?;
        let config = variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("realm");
        let state = variable("XDG_STATE_HOME").unwrap_or_else(|| home.join(".local/state")).join("realm");
        let runtime = variable("XDG_RUNTIME_DIR").map_or_else(|| state.join("run"), |dir| dir.join("realm"));
        Ok(Self { home, config, state, runtime })
    }

    pub fn socket(&self) -> PathBuf {
        self.runtime.join("control.sock")
    }

    pub fn policy(&self) -> PathBuf {
        self.config.join("policy.yaml")
    }

    pub fn sessions(&self) -> PathBuf {
        self.state.join("sessions")
    }

    /// Holds each running session's private `/tmp`.
    pub fn scratch(&self) -> PathBuf {
        self.state.join("tmp")
    }

    pub fn audit(&self) -> PathBuf {
        self.state.join("audit")
    }
}
