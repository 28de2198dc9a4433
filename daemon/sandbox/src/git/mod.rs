//! Reads git's files. A session can write them, so they are bounded and never trusted to name a path.

mod config;
mod index;
mod tracked;

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) use config::risky_keys;
pub use config::{Entry, config_entries};
pub use index::Index;
use rustix::fs::{Mode, OFlags};
pub use tracked::Tracked;

/// The gate installs no config that the daemon would not read for its `core.hooksPath`.
pub const MAX_CONFIG_BYTES: u64 = 4 << 20;

/// The workspace's `.git`, or where that file points.
pub fn dir_of(workspace: &Path) -> Option<PathBuf> {
    let dot_git = workspace.join(".git");
    if dot_git.is_dir() {
        return Some(dot_git);
    }
    let pointer = read_path(&dot_git, MAX_CONFIG_BYTES)?;
    Some(workspace.join(std::ffi::OsStr::from_bytes(pointer.strip_prefix(b"gitdir: ")?.trim_ascii_end())))
}

fn read_path(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    read_file(&rustix::fs::open(path, flags, Mode::empty()).ok()?.into(), limit)
}

/// `None` unless it is a regular file within the limit.
pub(crate) fn read_file(file: &File, limit: u64) -> Option<Vec<u8>> {
    file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= limit)?;
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= limit).then_some(bytes)
}
