//! The headers of commits and tags.

use gix_hash::ObjectId;
use gix_object::Kind;

use super::{Object, Store, parse_id, short};
use crate::types::{Result, unreadable};

pub struct Commit {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    /// Its author chose this, so it may guide a search but never end one.
    pub time: u64,
    /// A `tree` or `parent` line is out of place. git passes over it, but another tool might not.
    pub is_ambiguous: bool,
}

impl Commit {
    /// `None` if it is missing.
    pub fn find(store: &mut Store, id: &ObjectId) -> Result<Option<Self>> {
        store.find(id)?.map(|object| Self::parse(id, &object)).transpose()
    }

    pub fn parse(id: &ObjectId, object: &Object) -> Result<Self> {
        if object.kind != Kind::Commit {
            return Err(unreadable(format!("object {} is not a commit", short(id))));
        }
        parse_headers(&object.data, id.kind())
            .ok_or_else(|| unreadable(format!("commit {} is damaged", short(id))))
    }
}

fn parse_headers(data: &[u8], hash: gix_hash::Kind) -> Option<Commit> {
    let mut lines = data.split(|&byte| byte == b'\n').take_while(|line| !line.is_empty()).peekable();
    let tree = parse_id(lines.next()?.strip_prefix(b"tree ")?, hash)?;
    let mut commit = Commit { tree, parents: Vec::new(), time: 0, is_ambiguous: false };
    while let Some(line) = lines.next_if(|line| line.starts_with(b"parent ")) {
        commit.parents.push(parse_id(line.strip_prefix(b"parent ")?, hash)?);
    }
    for line in lines {
        commit.is_ambiguous |= line.starts_with(b"tree ") || line.starts_with(b"parent ");
        if line.starts_with(b"committer ") {
            // The line ends with the time and its zone.
            let time = line.rsplit(|&byte| byte == b' ').nth(1);
            commit.time = time.and_then(|time| str::from_utf8(time).ok()?.parse().ok()).unwrap_or(0);
        }
    }
    Some(commit)
}

/// The object that an annotated tag names.
pub fn target_of_tag(id: &ObjectId, tag: &Object) -> Result<ObjectId> {
    let first_line = tag.data.split(|&byte| byte == b'\n').next();
    let target = first_line.and_then(|line| parse_id(line.strip_prefix(b"object ")?, id.kind()));
    target.ok_or_else(|| unreadable(format!("tag {} is damaged", short(id))))
}
