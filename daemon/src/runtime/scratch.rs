//! Removes the private `/tmp` of a keeper that could not do so itself.

use std::fs;
use std::path::{Path, PathBuf};

use realm_proto::Dirs;

/// It is moved aside first, so that the session can start again while a large one goes.
pub fn discard(scratch: &Path) {
    let aside = scratch.with_file_name(format!(".{}", jiff::Timestamp::now().as_nanosecond()));
    if fs::rename(scratch, &aside).is_ok() {
        tokio::task::spawn_blocking(move || realm_sandbox::remove_tree(&aside));
    }
}

/// Discards all but those of the sessions that are `running`.
pub fn sweep(dirs: &Dirs, is_running: impl Fn(&str) -> bool) {
    let entries = fs::read_dir(dirs.state.join("tmp")).into_iter().flatten().flatten();
    let stale = entries.filter(|entry| !entry.file_name().to_str().is_some_and(&is_running));
    let stale: Vec<PathBuf> = stale.map(|entry| entry.path()).collect();
    stale.iter().for_each(|scratch| discard(scratch));
}
