//! Keeps recent objects, within a size.

use std::collections::HashMap;
use std::hash::Hash;
use std::rc::Rc;

use super::Object;

const MAX_BYTES: usize = 32 << 20;
const BYTES_PER_ENTRY: usize = 128;

/// Starts afresh when it is full. A walk through history seldom comes back, so that loses little.
pub struct Cache<Key> {
    objects: HashMap<Key, Rc<Object>>,
    bytes: usize,
}

impl<Key: Eq + Hash> Cache<Key> {
    pub fn new() -> Self {
        Self { objects: HashMap::new(), bytes: 0 }
    }

    pub fn get(&self, key: &Key) -> Option<Rc<Object>> {
        self.objects.get(key).cloned()
    }

    pub fn insert(&mut self, key: Key, object: &Rc<Object>) {
        if self.bytes > MAX_BYTES {
            self.objects.clear();
            self.bytes = 0;
        }
        self.bytes += object.data.len() + BYTES_PER_ENTRY;
        self.objects.insert(key, object.clone());
    }
}
