//! Refs that are kept as loose files and in `packed-refs`.
//!
//! A loose file hides the packed ref of its name, even if the file is damaged. The hidden value is
//! no ref's, so it must not be trusted.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix_hash::Kind;

use super::{BRANCHES, REMOTE_BRANCHES, STASH, Target};
use crate::budget::Budget;
use crate::file::{self, damaged};
use crate::objects::parse_id;

const MAX_LOOSE_BYTES: u64 = 8 << 10;
const MAX_PACKED_BYTES: u64 = 512 << 20;

pub fn find(git_dir: &Path, name: &[u8], hash: Kind) -> io::Result<Option<Target>> {
    if let Some(target) = read_loose(git_dir, name, hash)? {
        return Ok(Some(target));
    }
    // git never packs `HEAD`.
    if !name.starts_with(b"refs/") {
        return Ok(None);
    }
    let packed = read_packed(git_dir)?;
    let Some(end_of_id) = memchr::memmem::find(&packed, &[b" ", name, b"\n"].concat()) else {
        return Ok(None);
    };
    let start_of_line = memchr::memrchr(b'\n', &packed[..end_of_id]).map_or(0, |end| end + 1);
    Ok(parse_id(&packed[start_of_line..end_of_id], hash).map(Target::Id))
}

/// At least the branches, the remote branches and the stash. Names are not yet checked.
pub fn candidates(common_dir: &Path, hash: Kind, budget: &mut Budget) -> io::Result<Vec<(Vec<u8>, Target)>> {
    // Loose refs come first, because `git pack-refs` removes one only after it has packed it.
    let (mut refs, mut loose_names) = (Vec::new(), HashSet::new());
    for name in loose_names_of(common_dir, budget)? {
        match read_loose(common_dir, &name, hash) {
            Ok(None) => continue,
            Ok(Some(target)) => refs.push((name.clone(), target)),
            Err(_) => {}
        }
        loose_names.insert(name);
    }
    for line in read_packed(common_dir)?.split(|&byte| byte == b'\n') {
        // The header and the `^` lines of peeled tags do not have this shape.
        if let Some((hex, [b' ', name @ ..])) = line.split_at_checked(hash.len_in_hex())
            && !name.starts_with(b"refs/tags/")
            && !loose_names.contains(name)
            && let Some(id) = parse_id(hex, hash)
        {
            refs.push((name.into(), Target::Id(id)));
        }
    }
    Ok(refs)
}

fn loose_names_of(common_dir: &Path, budget: &mut Budget) -> io::Result<Vec<Vec<u8>>> {
    let mut names = vec![STASH.into()];
    let mut folders: Vec<Vec<u8>> = vec![BRANCHES.into(), REMOTE_BRANCHES.into()];
    while let Some(folder) = folders.pop() {
        for entry in file::list(&common_dir.join(OsStr::from_bytes(&folder)))? {
            let entry = entry?;
            let mut name = [&folder, entry.file_name().as_bytes()].concat();
            budget.spend(name.len() as u64)?;
            if entry.file_type()?.is_dir() {
                name.push(b'/');
                folders.push(name);
            } else {
                names.push(name);
            }
        }
    }
    Ok(names)
}

fn read_loose(git_dir: &Path, name: &[u8], hash: Kind) -> io::Result<Option<Target>> {
    let path = git_dir.join(OsStr::from_bytes(name));
    // An old form of symbolic ref is a symlink. Reading through it could give the value of a tag.
    if let Ok(target) = std::fs::read_link(&path) {
        return Ok(Some(Target::Symbolic(target.as_os_str().as_bytes().into())));
    }
    let Some(text) = file::read(&path, MAX_LOOSE_BYTES)? else { return Ok(None) };
    match text.strip_prefix(b"ref:") {
        Some(target) => Ok(Some(Target::Symbolic(target.trim_ascii().into()))),
        None => parse_id(text.trim_ascii_end(), hash).map(|id| Some(Target::Id(id))).ok_or_else(damaged),
    }
}

fn read_packed(git_dir: &Path) -> io::Result<Vec<u8>> {
    Ok(file::read(&git_dir.join("packed-refs"), MAX_PACKED_BYTES)?.unwrap_or_default())
}
