//! Turns a stream of changed blobs into gains: it asks which paths matter, and looks those up.

use std::collections::{HashMap, HashSet};

use realm_proto::bytes::Raw;

use crate::history::{Search, Wanted};
use crate::index::Index;
use crate::objects::Store;
use crate::objects::tree::{Blob, Walk};
use crate::types::{Gain, Gains, Repository, Result, Tracked};

const MAX_UNKNOWN_GAINS: usize = 200;
const MAX_CONTENT_BYTES: u64 = 1 << 20;
const MAX_TOTAL_CONTENT_BYTES: u64 = 32 << 20;
const PATHS_PER_SIFT: usize = 1024;
/// One walk through history serves this many gains.
const GAINS_PER_SEARCH: usize = 4096;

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

    pub fn flush(&mut self) -> Result<()> {
        let tracked = |blob: &Blob| Tracked { path: Raw::from_bytes(&*blob.path), is_link: blob.is_link };
        let paths: Vec<_> = self.waiting.iter().map(tracked).collect();
        let mut unheard = Vec::new();
        for path in &paths {
            if !self.matters.contains_key(path) {
                self.matters.insert(path.clone(), false);
                unheard.push(path.clone());
            }
        }
        if !unheard.is_empty() {
            for place in (self.sift)(unheard.clone())? {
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

pub struct Collector<'a> {
    repository: &'a Repository,
    /// `None` until it is needed. An ordinary commit gains nothing that matters, and never reads it.
    present: Option<&'a Index>,
    sieve: Sieve<'a>,
    gains: Gains,
    unknown_count: usize,
    content_bytes: u64,
}

impl<'a> Collector<'a> {
    pub fn new(repository: &'a Repository, present: Option<&'a Index>, sift: Sift<'a>) -> Self {
        let (sieve, gains) = (Sieve::new(sift), Gains::default());
        Self { repository, present, sieve, gains, unknown_count: 0, content_bytes: 0 }
    }

    /// Once this is true, more blobs would change nothing.
    pub fn is_full(&self) -> bool {
        self.gains.is_cut_short
    }

    pub fn add(&mut self, blob: Blob, store: &mut Store) -> Result<()> {
        if self.is_full() {
            return Ok(());
        }
        self.sieve.add(blob)?;
        if self.sieve.kept.len() < GAINS_PER_SEARCH { Ok(()) } else { self.describe_kept(store) }
    }

    pub fn add_all(&mut self, mut walk: Walk, store: &mut Store) -> Result<()> {
        while !self.is_full()
            && let Some(blob) = walk.next(store)?
        {
            self.add(blob, store)?;
        }
        Ok(())
    }

    pub fn finish(mut self, store: &mut Store) -> Result<Gains> {
        if !self.is_full() {
            self.sieve.flush()?;
            self.describe_kept(store)?;
        }
        self.gains.files.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(self.gains)
    }

    fn describe_kept(&mut self, store: &mut Store) -> Result<()> {
        let blobs = std::mem::take(&mut self.sieve.kept);
        if blobs.is_empty() {
            return Ok(());
        }
        let present = match self.present {
            Some(index) => index,
            None => &Index::of_git_dir(&self.repository.git_dir, store.hash).unwrap_or_default(),
        };
        let wanted: Vec<_> = blobs
            .iter()
            .map(|blob| Wanted { path: &blob.path, blob: Some((blob.id, blob.is_link)) })
            .collect();
        let mut search = Search::new(&wanted);
        // The search has a budget of its own. If history is too long for it, or cannot be read, what
        // it has not found is reported as new, which tells the user more than an error would.
        let budget = std::mem::take(&mut store.budget);
        let _ = search.run(self.repository, present, store);
        store.budget = budget;

        for (place, blob) in blobs.iter().enumerate() {
            let is_in_history = search.has_found(place);
            if !is_in_history {
                if self.unknown_count == MAX_UNKNOWN_GAINS {
                    self.gains.is_cut_short = true;
                    break;
                }
                self.unknown_count += 1;
            }
            let room = MAX_CONTENT_BYTES.min(MAX_TOTAL_CONTENT_BYTES - self.content_bytes);
            let content = store.small_blob(&blob.id, room)?;
            self.content_bytes += content.as_ref().map_or(0, |content| content.data.len() as u64);
            self.gains.files.push(Gain {
                path: Raw::from_bytes(&*blob.path),
                is_link: blob.is_link,
                id: blob.id.to_string(),
                content: content.map(|content| Raw::from_bytes(&*content.data)),
                is_in_history,
                was_in_index: present.entries_at(&blob.path).any(|entry| {
                    entry.kind.is_blob() && !entry.flags.assume_unchanged && !entry.flags.skip_worktree
                }),
            });
        }
        Ok(())
    }
}
