//! Which files a stash or a pick would edit without naming them.
//!
//! git applies a commit by a merge. If the commit edits `x`, and `HEAD` has no `x` but a new file
//! that looks like it, git takes that file for `x` renamed, and puts the edit there. In the same way,
//! a file that is added to a folder follows the folder's other files.

use std::collections::{BTreeSet, HashSet};

use gix_hash::ObjectId;
use realm_proto::bytes::Raw;

use super::sieve::Sieve;
use crate::objects::Store;
use crate::objects::commit::Commit;
use crate::objects::tree::{Blob, EntryKind, Walk, look_up};
use crate::types::{Form, Result};

const MAX_COMPARED_BYTES: u64 = 4 << 20;
/// git compares files by their lines, and cuts long lines into pieces of this size.
const PIECE_BYTES: usize = 64;

/// The files that matter in the tree `head`, and that git could take for one that a commit changes.
pub fn rename_targets(
    applied: &[Commit],
    head: ObjectId,
    sieve: &mut Sieve,
    store: &mut Store,
) -> Result<Vec<Raw>> {
    let mut targets = BTreeSet::new();
    for commit in applied {
        let Some(parent) = commit.parents.first() else { continue };
        let Some(Commit { tree: parent, .. }) = Commit::find(store, parent)? else { continue };
        // A revert applies the same change backwards.
        for (base, changed) in [(parent, commit.tree), (commit.tree, parent)] {
            let sources = sources(base, changed, head, store)?;
            if sources.is_empty() {
                continue;
            }
            for target in new_files(base, head, sieve, store)? {
                for source in &sources {
                    if are_alike(source, &target.id, store)? {
                        targets.insert(target.path.clone());
                    }
                }
            }
        }
    }
    Ok(targets.into_iter().map(Raw::from_bytes).collect())
}

/// The files of `base` that `head` lacks, and that the change edits or gives a neighbour.
fn sources(
    base: ObjectId,
    changed: ObjectId,
    head: ObjectId,
    store: &mut Store,
) -> Result<HashSet<ObjectId>> {
    let (mut sources, mut tried) = (HashSet::new(), HashSet::new());
    let mut changes = Walk::between(changed, base);
    while base != head
        && let Some(Blob { path, .. }) = changes.next(store)?
    {
        for end in memchr::memchr_iter(b'/', &path).chain([path.len()]) {
            let place = &path[..end];
            if !tried.insert(place.to_vec()) {
                continue;
            }
            let Some((kind, id)) = look_up(store, base, place)? else { break };
            let is_folder = kind == EntryKind::Tree;
            if look_up(store, head, place)?.is_some_and(|(kind, _)| (kind == EntryKind::Tree) == is_folder) {
                continue;
            }
            if !is_folder {
                sources.insert(id);
                break;
            }
            if look_up(store, base, &path)?.is_some() {
                // Only a new file follows its folder, and a later change may still add one.
                tried.remove(place);
                continue;
            }
            let mut files = Walk::whole(b"", id);
            while let Some(file) = files.next(store)? {
                sources.insert(file.id);
            }
        }
    }
    Ok(sources)
}

/// The files of `head` that matter, at paths that `base` lacks.
fn new_files(base: ObjectId, head: ObjectId, sieve: &mut Sieve, store: &mut Store) -> Result<Vec<Blob>> {
    sieve.forget_blobs();
    let mut differences = Walk::between(head, base);
    while let Some(blob) = differences.next(store)? {
        sieve.add(blob)?;
    }
    sieve.flush()?;
    let mut new = Vec::new();
    for blob in sieve.kept.drain(..).filter(|blob| blob.form != Form::Submodule) {
        if look_up(store, base, &blob.path)?.is_none_or(|(kind, _)| kind == EntryKind::Tree) {
            new.push(blob);
        }
    }
    Ok(new)
}

/// git wants half of the larger file to be in both. This is content with a third.
fn are_alike(one: &ObjectId, other: &ObjectId, store: &mut Store) -> Result<bool> {
    fn pieces(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
        let lines = bytes.split_inclusive(|&byte| byte == b'\n');
        lines.flat_map(|line| line.chunks(PIECE_BYTES))
    }
    let blobs = (store.small_blob(one, MAX_COMPARED_BYTES)?, store.small_blob(other, MAX_COMPARED_BYTES)?);
    let (Some(one), Some(other)) = blobs else { return Ok(one == other) };
    let known: HashSet<_> = pieces(&one.data).map(<[u8]>::trim_ascii_end).collect();
    let shared = pieces(&other.data).filter(|piece| known.contains(piece.trim_ascii_end()));
    Ok(3 * shared.map(<[u8]>::len).sum::<usize>() > one.data.len().max(other.data.len()))
}
