//! What follows the entries of an index file.

use gix_hash::{Kind, ObjectId};

use super::entries::Layout;
use crate::cursor::{Cursor, require};
use crate::objects::tree::{EntryKind, MAX_PATH_BYTES, is_plain_name};
use crate::types::{Result, unreadable};

/// The extensions that can add to what the entries say.
#[derive(Default)]
pub struct Extensions<'a> {
    pub cache_tree: Option<&'a [u8]>,
    pub resolve_undo: Option<&'a [u8]>,
    pub link: Option<&'a [u8]>,
}

impl<'a> Extensions<'a> {
    /// `body` is the file without its checksum.
    pub fn parse(body: &'a [u8], layout: &Layout, hash: Kind) -> Result<Self> {
        let damaged = || unreadable("the index's extensions are damaged");
        let two_readings = || unreadable("the index would read differently with several threads");
        // git looks where a SHA-1 marker would be, whatever the hash. A later git may mend that.
        if ![Kind::Sha1, hash].into_iter().all(|hash| end_marker_agrees(body, layout, hash)) {
            return Err(two_readings());
        }
        let (mut cursor, mut found) = (Cursor::new(&body[layout.end..]), Self::default());
        while !cursor.is_empty() {
            let name = cursor.array::<4>().ok_or_else(damaged)?;
            let data = cursor.u32().and_then(|size| cursor.take(size as usize)).ok_or_else(damaged)?;
            let earlier = match &name {
                b"TREE" => found.cache_tree.replace(data),
                b"REUC" => found.resolve_undo.replace(data),
                b"link" => found.link.replace(data),
                b"IEOT" => {
                    check_offset_table(Cursor::new(data), layout).map(|()| None).ok_or_else(two_readings)?
                }
                // `sdir` only announces sparse folders. A capital letter marks an extension as optional.
                b"sdir" | [b'A'..=b'Z', ..] => None,
                _ => {
                    return Err(unreadable(format!(
                        "the index has the unknown extension `{}`",
                        name.escape_ascii()
                    )));
                }
            };
            if earlier.is_some() {
                return Err(damaged());
            }
        }
        Ok(found)
    }
}

/// With threads, git takes the offset of the extensions from an `EOIE` marker at the end of the file.
/// It looks there directly, so a marker also works from inside another extension's data.
fn end_marker_agrees(body: &[u8], layout: &Layout, hash: Kind) -> bool {
    let size = 4 + hash.len_in_bytes();
    let mut cursor = Cursor::new(&body[body.len().saturating_sub(8 + size)..]);
    let is_marker = cursor.array() == Some(*b"EOIE") && cursor.u32() == Some(size as u32);
    !is_marker || cursor.u32() == Some(layout.end as u32)
}

/// With threads, git reads runs of entries from the offsets in this table, which could point anywhere.
fn check_offset_table(mut table: Cursor, layout: &Layout) -> Option<()> {
    require(table.u32()? == 1)?;
    let mut entries_before = 0;
    while !table.is_empty() {
        let (offset, count) = (table.u32()?, table.u32()?);
        require(count == 0 || *layout.starts.get(entries_before)? == Some(offset))?;
        entries_before += count as usize;
    }
    require(entries_before == layout.starts.len())
}

/// Each folder that has a tree on record. Its path is empty at the top, and otherwise ends with a slash.
pub fn parse_cache_tree(mut cursor: Cursor, hash: Kind) -> Option<Vec<(Vec<u8>, ObjectId)>> {
    let number = |digits| str::from_utf8(digits).ok()?.parse::<i32>().ok();
    let (mut trees, mut path) = (Vec::new(), Vec::new());
    // For each folder above the next node: the length of its path, and how many subfolders are to come.
    let mut above = vec![(0, u32::from(!cursor.is_empty()))];
    while let Some((path_length, to_come)) = above.last_mut() {
        if *to_come == 0 {
            above.pop();
            continue;
        }
        *to_come -= 1;
        path.truncate(*path_length);
        let name = cursor.until(0)?;
        if above.len() == 1 {
            require(name.is_empty())?;
        } else {
            require(is_plain_name(name) && path.len() + name.len() < MAX_PATH_BYTES)?;
            path.extend_from_slice(name);
            path.push(b'/');
        }
        // A negative count of entries means that git must build this tree afresh.
        let (entry_count, subfolders) = (number(cursor.until(b' ')?)?, number(cursor.until(b'\n')?)?);
        if entry_count >= 0 {
            trees.push((path.clone(), cursor.id(hash)?));
        }
        above.push((path.len(), subfolders.try_into().ok()?));
    }
    cursor.is_empty().then_some(trees)
}

pub fn parse_resolve_undo(mut cursor: Cursor, hash: Kind) -> Option<Vec<(Vec<u8>, EntryKind, ObjectId)>> {
    let mut sides = Vec::new();
    while !cursor.is_empty() {
        let path = cursor.until(0)?;
        require(path.len() <= MAX_PATH_BYTES)?;
        // The base, ours and theirs. A side that the conflict lacked has no id.
        for mode in [cursor.until(0)?, cursor.until(0)?, cursor.until(0)?] {
            if mode != b"0" {
                let kind = EntryKind::of_octal_mode(mode)?;
                require(kind.form().is_some())?;
                sides.push((path.into(), kind, cursor.id(hash)?));
            }
        }
    }
    Some(sides)
}
