//! Only the caller knows which paths are guarded, so it is asked, in batches.

use std::collections::{HashMap, HashSet};

use realm_proto::bytes::Raw;

use crate::objects::tree::Blob;
use crate::types::{Result, Tracked};

const PATHS_PER_SIFT: usize = 1024;

/// Asks the caller about some paths, and gives the positions of those that matter.
pub type Sift<'a> = &'a mut dyn FnMut(Vec<Tracked>) -> Result<Vec<usize>>;

/// Keeps the blobs whose paths matter. The caller hears of each path once.
pub struct Sieve<'a> {
    sift: Sift<'a>,
    waiting: Vec<Blob>,
    matters: HashMap<Tracked, bool>,
    ever_kept: HashSet<Blob>,
    pub kept: Vec<Blob>,
}

impl<'a> Sieve<'a> {
    pub fn new(sift: Sift<'a>) -> Self {
        Self {
            sift,
            waiting: Vec::new(),
            matters: HashMap::new(),
            ever_kept: HashSet::new(),
            kept: Vec::new(),
        }
    }

    pub fn add(&mut self, blob: Blob) -> Result<()> {
        self.waiting.push(blob);
        if self.waiting.len() < PATHS_PER_SIFT { Ok(()) } else { self.flush() }
    }

    /// Starts again, but remembers which paths matter.
    pub fn forget_blobs(&mut self) {
        self.waiting.clear();
        self.ever_kept.clear();
        self.kept.clear();
    }

    pub fn flush(&mut self) -> Result<()> {
        let tracked = |blob: &Blob| Tracked { path: Raw::from_bytes(&*blob.path), form: blob.form };
        let paths: Vec<_> = self.waiting.iter().map(tracked).collect();
        let mut unheard = Vec::new();
        for path in &paths {
            if !self.matters.contains_key(path) {
                self.matters.insert(path.clone(), false);
                unheard.push(path.clone());
            }
        }
        if !unheard.is_empty() {
            // Paths that got no answer must not be remembered as harmless.
            for place in (self.sift)(unheard.clone()).inspect_err(|_| self.matters.clear())? {
                self.matters.insert(unheard[place].clone(), true);
            }
        }
        for (blob, path) in self.waiting.drain(..).zip(paths) {
            if self.matters[&path] && self.ever_kept.insert(blob.clone()) {
                self.kept.push(blob);
            }
        }
        Ok(())
    }
}
