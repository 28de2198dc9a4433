//! Reading git's config files, and what they include.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use realm_proto::Dirs;
pub use realm_sandbox::git::Entry;
use realm_sandbox::git::MAX_CONFIG_BYTES;

use crate::host::survey::{Survey, Trail};

/// Bounds includes that multiply or go round in a circle.
pub const MAX_FILES: usize = 100;

/// The user's own config files, the weaker first.
pub fn user_files(dirs: &Dirs) -> [PathBuf; 2] {
    [user_folder(dirs).join("config"), dirs.home.join(".gitconfig")]
}

pub fn user_folder(dirs: &Dirs) -> PathBuf {
    dirs.config.with_file_name("git")
}

/// A file that is absent or broken has no entries.
pub fn read(survey: &mut Survey, trail: &Trail) -> Vec<Entry> {
    let bytes = survey.read(trail, MAX_CONFIG_BYTES as usize).ok();
    bytes.and_then(|bytes| realm_sandbox::git::config_entries(&bytes)).unwrap_or_default()
}

/// `section.name`, without any subsection.
pub fn key(entry: &Entry) -> String {
    format!("{}.{}", entry.section, entry.name)
}

/// The entry's value as a path, which may still be relative.
pub fn path_value(entry: &Entry, home: &Path) -> Option<PathBuf> {
    let path = Path::new(OsStr::from_bytes(Some(&entry.value).filter(|value| !value.is_empty())?));
    Some(path.strip_prefix("~").map_or_else(|_| path.into(), |rest| home.join(rest)))
}

/// What an entry of `file` includes, whether or not its condition holds.
pub fn included(entry: &Entry, file: &Path, home: &Path) -> Option<PathBuf> {
    let includes = matches!(&*key(entry), "include.path" | "includeif.path");
    Some(file.parent()?.join(path_value(entry, home).filter(|_| includes)?))
}
