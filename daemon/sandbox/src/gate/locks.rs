//! What other sessions have locked.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use realm_proto::bytes::Raw;

use super::path;
use crate::wire::ForeignLock;

/// Comes between a lock's key and its path, so that two spellings of one key stay two locks.
const SEPARATOR: u8 = 0;

#[derive(Clone)]
pub struct Locks {
    ignore_case: bool,
    /// The reason to give, by key and path. Entries are shared, so that a copy is cheap.
    reasons: BTreeMap<Arc<[u8]>, Arc<str>>,
}

impl Locks {
    pub fn new(ignore_case: bool) -> Self {
        Self { ignore_case, reasons: BTreeMap::new() }
    }

    pub fn set_ignore_case(&mut self, ignore_case: bool) {
        self.ignore_case = ignore_case;
        let locks = std::mem::take(&mut self.reasons).into_iter();
        let path_in = |entry: &[u8]| memchr::memchr(SEPARATOR, entry).map_or(0, |at| at + 1);
        self.reasons = locks.map(|(entry, reason)| (self.entry(&entry[path_in(&entry)..]), reason)).collect();
    }

    pub fn replace(&mut self, locks: Vec<ForeignLock>) {
        self.reasons.clear();
        locks.into_iter().for_each(|lock| self.add(lock));
    }

    pub fn add(&mut self, ForeignLock { path, holder }: ForeignLock) {
        self.reasons.insert(self.entry(path.as_bytes()), format!("Session {holder} has locked it.").into());
    }

    pub fn remove(&mut self, path: &Raw) {
        self.reasons.remove(&self.entry(path.as_bytes()));
    }

    /// Says who has locked `path` or a folder above it, or with `or_below` anything below it.
    pub fn on(&self, path: &[u8], or_below: bool) -> Option<&str> {
        if self.reasons.is_empty() {
            return None;
        }
        let key = self.key(path);
        let first_starting = |start: &[u8]| {
            let first = self.reasons.range::<[u8], _>((Bound::Included(start), Bound::Unbounded)).next();
            first.filter(|(entry, _)| entry.starts_with(start))
        };
        let mut ancestors = memchr::memchr_iter(b'/', &key).map(|slash| &key[..=slash]);
        let above = ancestors
            .find_map(|above| first_starting(above).filter(|(entry, _)| entry[above.len()] == SEPARATOR));
        above.or_else(|| first_starting(&key).filter(|_| or_below)).map(|(_, reason)| &**reason)
    }

    fn entry(&self, path: &[u8]) -> Arc<[u8]> {
        [&self.key(path), path].join(&SEPARATOR).into()
    }

    /// Ends in a slash, so that what lies below a path sorts right after it.
    fn key(&self, path: &[u8]) -> Vec<u8> {
        let key = [&path::join(b"", path)[..], b"/"].concat();
        if self.ignore_case { String::from_utf8_lossy(&key).to_lowercase().into() } else { key }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_covers_whole_segments_and_each_spelling_is_released_by_itself() {
        let mut locks = Locks::new(false);
        locks.replace(
            ["/w/src", "/w/SRC"].map(|path| ForeignLock { path: path.into(), holder: "a".into() }).into(),
        );
        assert!(locks.on(b"/w/src/main.c", false).is_some() && locks.on(b"/w", true).is_some());
        assert_eq!([&b"/w"[..], b"/w/src.old", b"/w/Src"].map(|path| locks.on(path, false)), [None; 3]);
        locks.set_ignore_case(true);
        locks.remove(&"/w/src".into());
        assert!(locks.on(b"/w/Src", false).is_some());
        locks.remove(&"/w/SRC".into());
        assert_eq!(locks.on(b"/w", true), None);
    }
}
