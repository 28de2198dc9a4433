//! A command's environment, built from nothing, and the search for its program.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use realm_proto::bytes::Raw;
use rustix::fs::Access;

use crate::Spec;
use crate::wire::Command;

pub type Environment = BTreeMap<String, Raw>;

pub fn of(spec: &Spec, command: &Command) -> Environment {
    let path = command.tool_dirs.iter().map(Raw::as_bytes).collect::<Vec<_>>().join(&b':');
    let display = &command.display;
    let fixed = [
        ("HOME", Some(spec.home.clone())),
        ("USER", Some(Raw::from(&spec.user))),
        ("LOGNAME", Some(Raw::from(&spec.user))),
        ("SHELL", Some(spec.shell.clone())),
        ("PATH", Some(Raw::from_bytes(path))),
        ("LANG", Some(display.lang.as_deref().unwrap_or("C.UTF-8").into())),
        ("TERM", display.term.as_deref().or(command.terminal.map(|_| "xterm-256color")).map(Raw::from)),
        ("COLORTERM", display.colorterm.as_ref().map(Raw::from)),
        ("REALM_SESSION", Some(Raw::from(&spec.session))),
    ];
    let fixed = fixed.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let variables = command.variables.iter().map(|(name, value)| (name, value.into()));
    fixed.chain(variables).map(|(name, value)| (name.to_owned(), value)).collect()
}

/// As a shell finds it: the first that can be executed, else the first that is there at all.
pub fn find_program(name: &Raw, cwd: &Path, environment: &Environment) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return cwd.join(&**name).exists().then(|| name.to_path_buf());
    }
    let mut found = None;
    for folder in std::env::split_paths(environment["PATH"].as_os_str()) {
        let candidate = cwd.join(folder).join(&**name);
        if candidate.is_file() {
            if rustix::fs::access(&candidate, Access::EXEC_OK).is_ok() {
                return Some(candidate);
            }
            found.get_or_insert(candidate);
        }
    }
    found
}
