//! What some commits hold that trusted history does not.
//!
//! Each file of a commit either is in one of its parents or is reported. Each parent either is trusted
//! or gets the same treatment. So no file can be reached from a tip without having been reported or
//! trusted.

use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet};

use gix_hash::ObjectId;
use gix_object::Kind;

use super::collector::{Collector, known_gain};
use super::renames::rename_targets;
use super::sieve::{Sieve, Sift};
use crate::budget::Spent;
use crate::history::Ancestry;
use crate::index::Index;
use crate::objects::commit::{Commit, target_of_tag};
use crate::objects::tree::{Blob, Folder, Walk};
use crate::objects::{Store, short};
use crate::refs;
use crate::types::{Commits, Gains, Repository, Result, Unreadable, unreadable};

/// How long the search goes on in the hope that `HEAD` alone will do. A commit takes two or three steps.
const STEPS_NEAR_HEAD: usize = 64;

pub fn gains_of_commits(repository: &Repository, commits: &Commits, sift: Sift) -> Result<Gains> {
    let (store, sieve) = (&mut Store::new(repository), &mut Sieve::new(sift));
    let mut tips = Tips::peel(commits.tips.iter().chain(&commits.applied), store)?;
    let applied = Tips::peel(&commits.applied, store)?.read(store)?;
    // As tips, these parents cannot be missing now and arrive once their child has been judged.
    tips.commits.extend(applied.iter().flat_map(|commit| &commit.parents));

    let head = refs::trusted_head(repository);
    let mut gains = gains_over_history(repository, &tips, head, sieve, store)?;
    if gains.is_cut_short {
        return Ok(gains);
    }
    let replaced = commits.replaced.as_ref().and_then(|id| store.resolve(id).ok());
    let [head, replaced] = [head, replaced].map(|id| Some(Commit::find(store, &id?).ok()??.tree));
    let returning = returning_files(&tips, head.into_iter().chain(replaced).collect(), sieve, store)?;
    if !returning.is_empty() {
        let present = Index::of_git_dir(&repository.git_dir, store.hash).unwrap_or_default();
        gains.files.extend(returning.iter().map(|blob| known_gain(blob, &present)));
    }
    if let Some(head) = head {
        gains.rename_targets = rename_targets(&applied, head, sieve, store)?;
    }
    Ok(gains)
}

/// What the tips hold that the `current` trees do not, and that the sieve has not yet let through.
/// It is all in history, but the user may have a file of their own at its path by now.
fn returning_files(
    tips: &Tips,
    current: Vec<ObjectId>,
    sieve: &mut Sieve,
    store: &mut Store,
) -> Result<Vec<Blob>> {
    let top = |commit: Commit| Folder { path: Vec::new(), tree: commit.tree, parents: current.clone() };
    let mut walk = Walk::new(tips.read(store)?.into_iter().map(top).collect());
    let mut entered = HashSet::new();
    while let Some(blob) =
        walk.next_where(store, |folder| entered.insert((folder.path.clone(), folder.tree)))?
    {
        sieve.add(blob)?;
    }
    sieve.flush()?;
    Ok(std::mem::take(&mut sieve.kept))
}

fn gains_over_history(
    repository: &Repository,
    tips: &Tips,
    head: Option<ObjectId>,
    sieve: &mut Sieve,
    store: &mut Store,
) -> Result<Gains> {
    // To read every ref would cost more than all the rest of an ordinary commit, so `HEAD` is tried
    // alone. Whatever that turns up may be in another branch's trusted history, and needs the full search.
    let mut trusted = Ancestry::new(repository);
    trusted.trust(head);
    if gains_nothing(tips, &mut trusted, sieve, store) == Ok(true) {
        return Ok(Gains::default());
    }
    sieve.forget_blobs();

    trusted.trust(refs::trusted_tips(repository, &mut store.budget)?);
    let new = NewCommits::find(tips, &mut trusted, usize::MAX, store)?;
    let mut changes = new.changes(tips, store)?;
    let mut collector = Collector::new(repository, None, sieve);
    while !collector.is_full()
        && let Some(blob) = changes.next(store)?
    {
        collector.add(blob, store)?;
    }
    let missing_parents = new.missing_parents.iter().map(ObjectId::to_string).collect();
    Ok(Gains { missing_parents, ..collector.finish(store)? })
}

fn gains_nothing(tips: &Tips, trusted: &mut Ancestry, sieve: &mut Sieve, store: &mut Store) -> Result<bool> {
    let new = NewCommits::find(tips, trusted, STEPS_NEAR_HEAD, store)?;
    if !new.missing_parents.is_empty() {
        return Ok(false);
    }
    let mut changes = new.changes(tips, store)?;
    while sieve.kept.is_empty()
        && let Some(blob) = changes.next(store)?
    {
        sieve.add(blob)?;
    }
    sieve.flush()?;
    Ok(sieve.kept.is_empty())
}

#[derive(Default)]
struct Tips {
    commits: BTreeSet<ObjectId>,
    trees: BTreeSet<ObjectId>,
}

impl Tips {
    fn peel<'a>(names: impl IntoIterator<Item = &'a String>, store: &mut Store) -> Result<Self> {
        let mut tips = Self::default();
        for name in names {
            let mut id = store.resolve(name)?;
            loop {
                let object = store.find(&id)?.ok_or_else(|| missing(&id))?;
                match object.kind {
                    Kind::Tag => {
                        id = target_of_tag(&id, &object)?;
                        continue;
                    }
                    Kind::Commit => tips.commits.insert(id),
                    Kind::Tree => tips.trees.insert(id),
                    Kind::Blob => return Err(unreadable(format!("object {} is not a commit", short(&id)))),
                };
                break;
            }
        }
        Ok(tips)
    }

    fn read(&self, store: &mut Store) -> Result<Vec<Commit>> {
        self.commits.iter().map(|id| Commit::find(store, id)?.ok_or_else(|| missing(id))).collect()
    }
}

/// Every commit that the tips reach and trusted history does not. It may hold trusted ones too,
/// where dates misled the search or where checking them was cheaper than ruling them out.
#[derive(Default)]
struct NewCommits {
    ids: Vec<ObjectId>,
    /// These, and some of their parents. `None` is missing.
    read: HashMap<ObjectId, Option<Commit>>,
    missing_parents: BTreeSet<ObjectId>,
}

impl NewCommits {
    fn find(tips: &Tips, trusted: &mut Ancestry, max_steps: usize, store: &mut Store) -> Result<Self> {
        let mut new = Self::default();
        let mut unread = Vec::from_iter(tips.commits.iter().copied());
        let mut newest_first = BinaryHeap::new();
        for _ in 0..max_steps {
            if let Some(id) = unread.pop() {
                if !trusted.has_reached(&id) && !new.read.contains_key(&id) {
                    let commit = Commit::find(store, &id)?;
                    newest_first.extend(commit.as_ref().map(|commit| (commit.time, id)));
                    new.read.insert(id, commit);
                }
                continue;
            }
            let Some(&(time, id)) = newest_first.peek() else { return new.settle(tips, trusted) };
            let parents = &new.commit(&id).parents;
            // Such a commit is checked at once. To rule it out could take a walk from every ref.
            let rests_on_trusted = || !parents.is_empty() && parents.iter().all(|id| trusted.has_reached(id));
            if trusted.has_reached(&id) {
                newest_first.pop();
            } else if rests_on_trusted() || trusted.advance(store, time)?.is_none() {
                unread.extend(parents);
                new.ids.push(id);
                newest_first.pop();
            }
        }
        Err(Spent.into())
    }

    fn settle(mut self, tips: &Tips, trusted: &Ancestry) -> Result<Self> {
        let is_missing = |id: &&ObjectId| matches!(self.read.get(*id), Some(None));
        if let Some(tip) = tips.commits.iter().find(is_missing) {
            return Err(missing(tip));
        }
        self.ids.retain(|id| !trusted.has_reached(id));
        let parents = self.ids.iter().flat_map(|id| &self.commit(id).parents);
        self.missing_parents = parents.filter(is_missing).copied().collect();
        Ok(self)
    }

    fn commit(&self, id: &ObjectId) -> &Commit {
        self.read[id].as_ref().expect("only a commit that was read is queued")
    }

    fn changes(&self, tips: &Tips, store: &mut Store) -> Result<Walk> {
        let top = |tree, parents| Folder { path: Vec::new(), tree, parents };
        let mut tops: Vec<_> = tips.trees.iter().map(|&tree| top(tree, Vec::new())).collect();
        // The walk starts at the end of the list. Packs are quickest to read from the newest commit back.
        for id in self.ids.iter().rev() {
            let commit = self.commit(id);
            if commit.is_ambiguous {
                return Err(unreadable(format!("commit {} has a header out of place", short(id))));
            }
            let parents = commit.parents.iter().filter_map(|parent| self.tree_of(parent, store));
            tops.push(top(commit.tree, parents.collect()));
        }
        Ok(Walk::new(tops))
    }

    /// A parent that was missing stays so, even if it has appeared since: its own files were not judged.
    fn tree_of(&self, parent: &ObjectId, store: &mut Store) -> Option<ObjectId> {
        match self.read.get(parent) {
            Some(commit) => commit.as_ref().map(|commit| commit.tree),
            None => Commit::find(store, parent).ok()?.map(|commit| commit.tree),
        }
    }
}

fn missing(id: &ObjectId) -> Unreadable {
    unreadable(format!("commit {} is missing", short(id)))
}
