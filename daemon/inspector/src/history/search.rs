//! Looks for several paths at once in the present indexes and in trusted history.

use std::collections::{BTreeMap, HashSet};

use gix_hash::ObjectId;

use super::Ancestry;
use crate::index::Index;
use crate::objects::Store;
use crate::objects::tree::{self, EntryKind};
use crate::refs;
use crate::types::{Form, Repository, Result};

/// How many commits of the current branch are tried before all the refs are read.
const NEARBY_COMMITS: usize = 32;
const TOP: usize = 0;

#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub path: &'a [u8],
    /// With `None`, any file or symlink will do.
    pub blob: Option<(ObjectId, Form)>,
}

pub struct Search<'a> {
    wanted: &'a [Wanted<'a>],
    /// The wanted paths as a tree of names: each node maps a name to another node's place here.
    nodes: Vec<BTreeMap<&'a [u8], usize>>,
    node_of_wanted: Vec<usize>,
    not_found: HashSet<(usize, Option<(ObjectId, Form)>)>,
    /// How many of `not_found` no commit can have.
    hopeless: usize,
    /// Most commits share most trees, and each is searched once.
    searched: HashSet<(usize, ObjectId)>,
}

impl<'a> Search<'a> {
    pub fn new(wanted: &'a [Wanted<'a>]) -> Self {
        let mut nodes = vec![BTreeMap::new()];
        let mut add_path = |path: &'a [u8]| {
            names(path).fold(TOP, |node, name| {
                let unused = nodes.len();
                let child = *nodes[node].entry(name).or_insert(unused);
                if child == unused {
                    nodes.push(BTreeMap::new());
                }
                child
            })
        };
        let node_of_wanted: Vec<_> = wanted.iter().map(|wanted| add_path(wanted.path)).collect();
        let not_found =
            node_of_wanted.iter().zip(wanted).map(|(&node, wanted)| (node, wanted.blob)).collect();
        Self { wanted, nodes, node_of_wanted, not_found, hopeless: 0, searched: HashSet::new() }
    }

    /// `place` is in the list that the search was made with.
    pub fn has_found(&self, place: usize) -> bool {
        !self.not_found.contains(&(self.node_of_wanted[place], self.wanted[place].blob))
    }

    /// Searches the likeliest places first, and stops when all is found. What it found before an
    /// error still holds.
    pub fn run(&mut self, repository: &Repository, present: &Index, store: &mut Store) -> Result<()> {
        self.look_in_index(present, store)?;
        for git_dir in refs::git_dirs(repository).iter().skip(1) {
            if !self.is_done()
                && let Ok(index) = Index::of_git_dir(git_dir, store.hash)
            {
                self.look_in_index(&index, store)?;
            }
        }

        // New bytes are the usual case, and this spares them the walk through all of history.
        let blobs = self.not_found.iter().filter_map(|(_, blob)| *blob);
        self.hopeless =
            blobs.filter(|(id, form)| *form != Form::Submodule && !store.may_be_in_history(id)).count();
        if self.is_done() {
            return Ok(());
        }
        let mut ancestry = Ancestry::new(repository);
        ancestry.trust(refs::trusted_head(repository));
        self.look_in_commits(&mut ancestry, NEARBY_COMMITS, store)?;
        if !self.is_done() {
            ancestry.trust(refs::trusted_tips(repository, &mut store.budget)?);
            self.look_in_commits(&mut ancestry, usize::MAX, store)?;
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.not_found.len() <= self.hopeless
    }

    fn look_in_index(&mut self, index: &Index, store: &mut Store) -> Result<()> {
        for (place, wanted) in self.wanted.iter().enumerate() {
            for entry in index.entries_at(wanted.path) {
                // The id of an entry that is only intended is a placeholder.
                let id = (!entry.flags.intent_to_add).then_some(entry.id);
                self.note(self.node_of_wanted[place], entry.kind, id);
            }
        }
        for (path, tree) in index.sparse_folders() {
            let Some(path) = path.strip_suffix(b"/") else { continue };
            if let Some(node) = names(path).try_fold(TOP, |node, name| self.nodes[node].get(name).copied()) {
                self.look_in_tree(node, tree, store)?;
            }
        }
        Ok(())
    }

    fn look_in_commits(&mut self, ancestry: &mut Ancestry, limit: usize, store: &mut Store) -> Result<()> {
        for _ in 0..limit {
            if self.is_done() {
                break;
            }
            let Some(tree) = ancestry.advance(store, 0)? else { break };
            self.look_in_tree(TOP, tree, store)?;
        }
        Ok(())
    }

    fn look_in_tree(&mut self, node: usize, tree: ObjectId, store: &mut Store) -> Result<()> {
        let mut pending = vec![(node, tree)];
        while let Some((node, id)) = pending.pop() {
            if self.nodes[node].is_empty() || !self.searched.insert((node, id)) {
                continue;
            }
            // A tree that cannot be read vouches for nothing.
            let Ok(tree) = store.tree(&id) else { continue };
            for entry in tree::entries(&tree, store.hash).unwrap_or_default() {
                match self.nodes[node].get(entry.name) {
                    Some(&child) if entry.kind == EntryKind::Tree => pending.push((child, entry.id())),
                    Some(&child) => self.note(child, entry.kind, Some(entry.id())),
                    None => {}
                }
            }
        }
        Ok(store.budget.check()?)
    }

    fn note(&mut self, node: usize, kind: EntryKind, id: Option<ObjectId>) {
        let Some(form) = kind.form() else { return };
        if form != Form::Submodule {
            self.not_found.remove(&(node, None));
        }
        if let Some(id) = id {
            self.not_found.remove(&(node, Some((id, form))));
        }
    }
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}
