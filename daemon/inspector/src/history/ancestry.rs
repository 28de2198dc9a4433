//! Walks trusted history from its tips, newest first, and only as far as it is asked to.

use std::collections::{BinaryHeap, HashSet, VecDeque};

use gix_hash::ObjectId;

use crate::objects::commit::Commit;
use crate::objects::{Store, parse_id};
use crate::types::{Repository, Result};

/// A commit is only ever `reached` from a trusted tip, along parent lines whose hash was checked.
/// Dates set the order and nothing else, so forged ones cannot make a commit trusted.
pub struct Ancestry {
    unchecked: HashSet<ObjectId>,
    reached: HashSet<ObjectId>,
    unread: VecDeque<ObjectId>,
    /// The time and the parents of each commit that was read, and whose parents are yet to be reached.
    frontier: BinaryHeap<(u64, Vec<ObjectId>)>,
}

impl Ancestry {
    pub fn new(repository: &Repository) -> Self {
        let unchecked =
            repository.unchecked.iter().filter_map(|id| parse_id(id.as_bytes(), repository.hash.into()));
        Self {
            unchecked: unchecked.collect(),
            reached: HashSet::new(),
            unread: VecDeque::new(),
            frontier: BinaryHeap::new(),
        }
    }

    pub fn trust(&mut self, commits: impl IntoIterator<Item = ObjectId>) {
        for id in commits {
            if !self.unchecked.contains(&id) && self.reached.insert(id) {
                self.unread.push_back(id);
            }
        }
    }

    pub fn has_reached(&self, id: &ObjectId) -> bool {
        self.reached.contains(id)
    }

    /// Reads one more trusted commit, and gives its tree. The walk does not go on to the parents of a
    /// commit that is older than `oldest`.
    pub fn advance(&mut self, store: &mut Store, oldest: u64) -> Result<Option<ObjectId>> {
        loop {
            if let Some(id) = self.unread.pop_front() {
                // Trusted history simply ends at a commit that is missing or damaged.
                if let Ok(Some(commit)) = Commit::find(store, &id) {
                    self.frontier.push((commit.time, commit.parents));
                    return Ok(Some(commit.tree));
                }
                store.budget.check()?;
            } else if self.frontier.peek().is_some_and(|(time, _)| *time >= oldest)
                && let Some((_, parents)) = self.frontier.pop()
            {
                self.trust(parents);
            } else {
                return Ok(None);
            }
        }
    }
}
