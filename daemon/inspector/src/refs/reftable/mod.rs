//! Refs that are kept in a stack of reftables, where a newer table's record replaces an older one's.

mod block;
mod table;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use self::block::Value;
use self::table::Parts;
use super::{STASH, Target};
use crate::file::{self, RegularFile};

const MAX_LIST_BYTES: u64 = 1 << 20;
/// Another git may merge the tables while they are being opened.
const OPEN_ATTEMPTS: usize = 4;

type Refs = Vec<(Vec<u8>, Target)>;

pub fn find(git_dir: &Path, name: &[u8]) -> io::Result<Option<Target>> {
    for file in open_stack(git_dir)?.iter().rev() {
        let mut found = None;
        table::read(file, Parts::Refs, &mut |key, value| {
            if let Value::Ref(target) = value
                && key == name
            {
                found = Some(target);
            }
        })?;
        if let Some(target) = found {
            return Ok(target);
        }
    }
    Ok(None)
}

pub fn all_refs(git_dir: &Path) -> io::Result<Refs> {
    merge(&open_stack(git_dir)?, Parts::Refs)
}

/// The refs of `tables`, and after them a `refs/stash` for each other id in that ref's log.
pub fn refs_and_stashes(tables: &[RegularFile]) -> io::Result<Refs> {
    merge(tables, Parts::RefsAndLogs)
}

fn merge(tables: &[RegularFile], parts: Parts) -> io::Result<Refs> {
    let stash_log_prefix = [STASH.as_bytes(), b"\0"].concat();
    let (mut refs, mut stash_log) = (BTreeMap::new(), BTreeMap::new());
    for file in tables {
        table::read(file, parts, &mut |key, value| match value {
            Value::Ref(target) => {
                refs.insert(key.to_vec(), target);
            }
            Value::Log(ids) if key.starts_with(&stash_log_prefix) => {
                stash_log.insert(key.to_vec(), ids);
            }
            Value::Log(_) | Value::BlockOffset(_) => {}
        })?;
    }
    let mut seen = HashSet::new();
    if let Some(Some(Target::Id(newest))) = refs.get(STASH.as_bytes()) {
        seen.insert(*newest);
    }
    // `stash@{1}` can resolve to a record's old id as well as to its new one.
    let stashes = stash_log.into_values().flatten().flatten().filter(|id| !id.is_null() && seen.insert(*id));
    let refs = refs.into_iter().filter_map(|(name, target)| Some((name, target?)));
    Ok(refs.chain(stashes.map(|id| (STASH.into(), Target::Id(id)))).collect())
}

/// Oldest first.
fn open_stack(git_dir: &Path) -> io::Result<Vec<RegularFile>> {
    let folder = git_dir.join("reftable");
    for _ in 0..OPEN_ATTEMPTS {
        let list = file::read(&folder.join("tables.list"), MAX_LIST_BYTES)?.unwrap_or_default();
        let names = list.split(|&byte| byte == b'\n').filter(|name| !name.is_empty());
        let tables = names.map(|name| RegularFile::open(&folder.join(OsStr::from_bytes(name))));
        if let Some(tables) = tables.collect::<io::Result<Option<Vec<_>>>>()? {
            return Ok(tables);
        }
    }
    Err(io::Error::new(ErrorKind::NotFound, "a listed reftable is missing"))
}
