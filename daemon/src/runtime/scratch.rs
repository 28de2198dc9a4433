//! Removes the private `/tmp` of a keeper that could not do so itself.

use std::fs;
use std::path::{Path, PathBuf};

use realm_proto::Dirs;

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("tmp")
}

/// It is moved aside first, so that the session can start again while a large one goes.
pub fn discard(dirs: &Dirs, name: impl AsRef<Path>) {
    let aside = folder(dirs).join(format!(".{}", jiff::Timestamp::now().as_nanosecond()));
    if fs::rename(folder(dirs).join(name), &aside).is_ok() {
        tokio::task::spawn_blocking(move || realm_sandbox::remove_tree(&aside));
    }
}

/// Discards all but those of the sessions that are running.
pub fn sweep(dirs: &Dirs, is_running: impl Fn(&str) -> bool) {
    let entries = fs::read_dir(folder(dirs)).into_iter().flatten().flatten();
    let names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    names.iter().filter(|name| !name.to_str().is_some_and(&is_running)).for_each(|name| discard(dirs, name));
}
