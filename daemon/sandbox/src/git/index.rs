//! The entries of git's index, versions 2 to 4.
//!
//! A session can write this file. So it is read here, in one pass and constant memory, and not by
//! a general library: those also decode its extensions, recursively.

use std::path::Path;

use gix_hash::{Kind, ObjectId};

use crate::path::PATH_MAX;

const MAX_BYTES: u64 = 512 << 20;
const HEADER_BYTES: usize = 12;
/// Times, ids, mode and size.
const STAT_BYTES: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;
const LENGTH_BITS: u16 = 0xfff;
/// Of the file itself, and of its templates.
const SUFFIXES: [&str; 5] = ["", ".example", ".sample", ".template", ".dist"];

pub struct Index {
    bytes: Vec<u8>,
    pub(super) hash: Kind,
}

impl Index {
    /// `None` if there is none, or it cannot be understood.
    pub fn read(git_dir: &Path) -> Option<Self> {
        Self::parse(super::read_path(&git_dir.join("index"), MAX_BYTES)?)
    }

    fn parse(bytes: Vec<u8>) -> Option<Self> {
        // The file does not name its hash, but its entries line up with one alone.
        let hash =
            [Kind::Sha1, Kind::Sha256].into_iter().find(|&hash| scan(&bytes, hash, |_, _| {}).is_some())?;
        Some(Self { bytes, hash })
    }

    pub fn for_each_path(&self, mut visit: impl FnMut(&[u8])) {
        scan(&self.bytes, self.hash, |path, _| visit(path));
    }

    /// Gives the path and object id of each file of this name. A template counts as its copy.
    pub(super) fn for_each_named(&self, name: &[u8], mut visit: impl FnMut(&[u8], &[u8])) {
        let is_named = |path: &&[u8]| matches!(path.strip_suffix(name), Some([] | [.., b'/']));
        scan(&self.bytes, self.hash, |tracked, id| {
            let paths = SUFFIXES.iter().filter_map(|suffix| tracked.strip_suffix(suffix.as_bytes()));
            paths.filter(is_named).for_each(|path| visit(path, id));
        });
    }
}

/// The object id that a file would have.
pub(super) fn id_of(content: &[u8], hash: Kind) -> Option<ObjectId> {
    let mut hasher = gix_hash::hasher(hash);
    hasher.update(format!("blob {}\0", content.len()).as_bytes());
    hasher.update(content);
    hasher.try_finalize().ok()
}

/// Gives `visit` each entry's path and object id. `None` if the file is malformed.
fn scan(bytes: &[u8], hash: Kind, mut visit: impl FnMut(&[u8], &[u8])) -> Option<()> {
    let (header, mut rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
    let [b'D', b'I', b'R', b'C', 0, 0, 0, version @ 2..=4, count @ ..] = *header else { return None };
    let mut path = Vec::new();
    for _ in 0..u32::from_be_bytes(count) {
        let start = rest.len();
        let id = &rest.split_off(..STAT_BYTES + hash.len_in_bytes())?[STAT_BYTES..];
        let flags = u16::from_be_bytes(*rest.split_off(..2)?.first_chunk()?);
        if flags & HAS_MORE_FLAGS != 0 {
            rest.split_off(..2)?;
        }
        // Version 4 gives how much of the previous path to drop, and has no padding.
        let kept = if version == 4 { path.len().checked_sub(varint(&mut rest)?)? } else { 0 };
        path.truncate(kept);
        path.extend_from_slice(rest.split_off(..memchr::memchr(0, rest)?)?);
        rest.split_off(..if version == 4 { 1 } else { 8 - (start - rest.len()) % 8 })?;
        if path.len() > PATH_MAX || path.len().min(LENGTH_BITS.into()) != usize::from(flags & LENGTH_BITS) {
            return None;
        }
        visit(&path, id);
    }
    Some(())
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0;
    while value <= PATH_MAX {
        let byte = *rest.split_off_first()?;
        value += usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = (value + 1) << 7;
    }
    None
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn holds(index: &Index, name: &[u8], content: &[u8]) -> bool {
        let (wanted, mut is_held) = (id_of(content, index.hash).unwrap(), false);
        index.for_each_named(name, |path, id| is_held |= path == name && id == wanted.as_bytes());
        is_held
    }

    #[test]
    fn reads_what_git_writes_and_survives_any_damage_to_it() {
        for (hash, version) in [("sha1", 2), ("sha1", 3), ("sha1", 4), ("sha256", 2), ("sha256", 4)] {
            let top = tempfile::tempdir().unwrap();
            let script = format!(
                "git init -q --object-format={hash}; printf x > .env.example; : > {long}; : > z; git add .
                 [ {version} = 2 ] || git update-index --skip-worktree z; git update-index --index-version {version}",
                long = "n".repeat(200)
            );
            assert!(Command::new("sh").args(["-ec", &script]).current_dir(&top).status().unwrap().success());
            let index = Index::read(&top.path().join(".git")).unwrap();
            let mut lengths = Vec::new();
            index.for_each_path(|path| lengths.push(path.len()));
            assert_eq!(lengths, [12, 200, 1]);
            assert!(
                holds(&index, b".env", b"x") && holds(&index, b"z", b"") && !holds(&index, b".env", b"y")
            );

            for (place, byte) in (0..index.bytes.len()).flat_map(|place| [(place, 0), (place, 0xff)]) {
                let mut damaged = index.bytes.clone();
                damaged[place] = byte;
                assert!(Index::parse(damaged).is_none_or(|index| !holds(&index, b".env", b"y")));
            }
        }
    }
}
