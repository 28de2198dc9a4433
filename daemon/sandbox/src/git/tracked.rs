//! Compares files with git's index, which is read once for all the files of one name.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;

use gix_hash::Kind;

use super::index::{Index, id_of};
use crate::path::last_name;

/// A session can write the index, so what is kept of it is bounded.
const MAX_KEPT_NAMES: usize = 32;
const MAX_KEPT_BYTES_OF_NAME: usize = 1 << 20;

/// Tells one state of one index from any other: its device, inode, size and time of change.
type Stamp = (u64, u64, u64, i64, i64);

/// The files of one name, each as its object id and its path.
struct Excerpt {
    files: HashSet<Vec<u8>>,
    hash: Kind,
}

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
        if let Some(Excerpt { files, hash }) = kept.get(name) {
            return id_of(content, *hash).is_some_and(|id| files.contains(&[id.as_bytes(), path].concat()));
        }
        let Some(index) = Index::read(git_dir) else { return false };
        let Some(wanted) = id_of(content, index.hash) else { return false };
        let (mut files, mut bytes, mut is_held) = (HashSet::new(), 0, false);
        index.for_each_named(name, |tracked, id| {
            is_held |= id == wanted.as_bytes() && tracked == path;
            bytes += id.len() + tracked.len();
            files.extend((bytes <= MAX_KEPT_BYTES_OF_NAME).then(|| [id, tracked].concat()));
        });
        if bytes <= MAX_KEPT_BYTES_OF_NAME {
            kept.insert(name.into(), Excerpt { files, hash: index.hash });
        }
        is_held
    }
}
