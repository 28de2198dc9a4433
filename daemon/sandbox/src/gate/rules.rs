//! The rules in force. A worker keeps its own reference, so that reading them takes no lock.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use realm_contract::Evaluator;
use realm_proto::bytes::Raw;

use super::path;
use crate::wire::{self, ForeignLock};

pub struct Compiled {
    pub(super) evaluator: Evaluator,
    pub(super) stand_ins: Vec<(Raw, Raw)>,
    pub(super) relayed_ports: Vec<u16>,
    ignore_case: bool,
}

impl From<wire::Rules> for Compiled {
    fn from(wire::Rules { sources, stand_ins, relayed_ports }: wire::Rules) -> Self {
        Self {
            evaluator: Evaluator::new(&sources),
            stand_ins,
            relayed_ports,
            ignore_case: sources.ignore_case,
        }
    }
}

#[derive(Clone)]
pub struct Rules {
    version: u64,
    pub compiled: Arc<Compiled>,
    /// Other sessions' locks with their holders, sorted by path.
    locks: Arc<[(Vec<u8>, String)]>,
}

impl Rules {
    pub fn set_locks(&mut self, locks: Vec<ForeignLock>) {
        let describe = |lock: ForeignLock| {
            (self.lock_key(lock.path.as_bytes()), format!("Session {} has locked it.", lock.holder))
        };
        let mut locks: Vec<_> = locks.into_iter().map(describe).collect();
        locks.sort();
        self.locks = locks.into();
    }

    /// Says who has locked `path` or a folder above it, or with `or_below` anything below it.
    pub fn lock_on(&self, path: &[u8], or_below: bool) -> Option<&str> {
        if self.locks.is_empty() {
            return None;
        }
        let key = self.lock_key(path);
        let first_from =
            |key: &[u8]| self.locks.get(self.locks.partition_point(|(locked, _)| &locked[..] < key));
        let mut ancestors = memchr::memchr_iter(b'/', &key).map(|slash| &key[..=slash]);
        let above =
            ancestors.find_map(|ancestor| first_from(ancestor).filter(|(locked, _)| locked == ancestor));
        let below = first_from(&key).filter(|(locked, _)| or_below && locked.starts_with(&key));
        above.or(below).map(|(_, holder)| holder.as_str())
    }

    /// Ends in a slash, so that what lies below a path sorts right after it.
    fn lock_key(&self, path: &[u8]) -> Vec<u8> {
        let key = [&path::join(b"", path)[..], b"/"].concat();
        if self.compiled.ignore_case { String::from_utf8_lossy(&key).to_lowercase().into() } else { key }
    }
}

pub struct Current {
    version: AtomicU64,
    rules: Mutex<Rules>,
}

impl Current {
    pub fn new(compiled: Compiled) -> Self {
        Self {
            version: 0.into(),
            rules: Mutex::new(Rules { version: 0, compiled: compiled.into(), locks: [].into() }),
        }
    }

    pub fn change(&self, change: impl FnOnce(&mut Rules)) {
        let mut rules = self.rules.lock().unwrap();
        change(&mut rules);
        rules.version += 1;
        self.version.store(rules.version, Ordering::Release);
    }

    pub fn get(&self) -> Rules {
        self.rules.lock().unwrap().clone()
    }

    pub fn refresh(&self, rules: &mut Rules) {
        if rules.version != self.version.load(Ordering::Acquire) {
            *rules = self.get();
        }
    }
}
