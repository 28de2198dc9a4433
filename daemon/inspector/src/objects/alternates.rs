//! `objects/info/alternates` names other folders whose objects a repository may use.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_object::bstr::ByteSlice;

use crate::file;

/// git's limit on alternates of alternates.
const MAX_DEPTH: usize = 6;
const MAX_FOLDERS: usize = 64;
const MAX_FILE_BYTES: u64 = 64 << 10;

/// `own`, and then its alternates. To leave one out is safe: its objects count as missing.
pub fn object_folders(own: PathBuf) -> Vec<PathBuf> {
    let mut folders = vec![own];
    let mut level = 0..1;
    for _ in 0..MAX_DEPTH {
        for place in level.clone() {
            for folder in named_by(&folders[place]) {
                if folders.len() < MAX_FOLDERS && !folders.contains(&folder) {
                    folders.push(folder);
                }
            }
        }
        level = level.end..folders.len();
    }
    folders
}

fn named_by(folder: &Path) -> Vec<PathBuf> {
    let Ok(Some(text)) = file::read(&folder.join("info/alternates"), MAX_FILE_BYTES) else {
        return Vec::new();
    };
    let lines = text.split(|&byte| byte == b'\n').filter(|line| !matches!(line, [] | [b'#', ..]));
    lines
        .take(MAX_FOLDERS)
        .filter_map(|line| {
            let (path, _) = gix_quote::ansi_c::undo(line.as_bstr()).ok()?;
            folder.join(OsStr::from_bytes(&path)).canonicalize().ok()
        })
        .collect()
}
