//! Compares files with git's index, which is read once for all the files of one name.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;

use super::index::{Excerpt, Index};
use crate::path::last_name;

/// A session can write the index, so what is kept of it is bounded.
const MAX_KEPT_NAMES: usize = 32;
const MAX_KEPT_BYTES_OF_NAME: usize = 1 << 20;

/// Tells one state of one index from any other: its device, inode, size and time of change.
type Stamp = (u64, u64, u64, i64, i64);

#[derive(Default)]
pub struct Tracked(Mutex<(Stamp, HashMap<Vec<u8>, Excerpt>)>);

impl Tracked {
    /// Whether exactly this content is tracked, at `path` or as the template that it was copied from.
    pub fn holds(&self, git_dir: &Path, path: &[u8], content: &[u8]) -> bool {
        let Ok(file) = git_dir.join("index").metadata() else { return false };
        let stamp = (file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec());
        let (kept_stamp, kept) = &mut *self.0.lock().unwrap();
        if std::mem::replace(kept_stamp, stamp) != stamp || kept.len() > MAX_KEPT_NAMES {
            kept.clear();
        }
        let name = last_name(path);
        if let Some(excerpt) = kept.get(name) {
            return excerpt.holds(path, content);
        }
        let Some(excerpt) = Index::read(git_dir).map(|index| index.excerpt(name)) else { return false };
        let is_held = excerpt.holds(path, content);
        if excerpt.files.iter().map(Vec::len).sum::<usize>() <= MAX_KEPT_BYTES_OF_NAME {
            kept.insert(name.into(), excerpt);
        }
        is_held
    }
}
