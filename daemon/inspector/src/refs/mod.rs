//! Which commits the refs on disk vouch for.
//!
//! A symbolic ref vouches for nothing by itself: it may point at a tag, which no one judged.

mod files;
pub mod reftable;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use gix_hash::ObjectId;
use gix_object::bstr::ByteSlice;

use crate::budget::Budget;
use crate::file;
use crate::objects::parse_id;
use crate::types::{Repository, Result, failed_on};

const BRANCHES: &str = "refs/heads/";
const REMOTE_BRANCHES: &str = "refs/remotes/";
const STASH: &str = "refs/stash";
const MAX_WORKTREES: usize = 4096;

#[derive(Clone, PartialEq, Eq)]
pub enum Target {
    Id(ObjectId),
    Symbolic(Vec<u8>),
}

/// The commit that this worktree is on, if that is trusted. It is cheap to find, and most new
/// commits build on it.
pub fn trusted_head(repository: &Repository) -> Option<ObjectId> {
    let target = match find(repository, &repository.git_dir, b"HEAD")? {
        Target::Symbolic(name) if is_branch(&name) => find(repository, &repository.common_dir, &name)?,
        target => target,
    };
    id_of(repository, target)
}

/// The tips of trusted history, with the remotes' last.
pub fn trusted_tips(repository: &Repository, budget: &mut Budget) -> Result<Vec<ObjectId>> {
    let refs = if repository.reftable {
        reftable::all_refs(&repository.common_dir)
    } else {
        files::candidates(&repository.common_dir, repository.hash.into(), budget)
    };
    let hash = repository.hash.into();
    let fetched: HashSet<_> =
        repository.fetched.iter().filter_map(|id| parse_id(id.as_bytes(), hash)).collect();

    let heads = git_dirs(repository).into_iter().filter_map(|git_dir| find(repository, &git_dir, b"HEAD"));
    let mut tips: Vec<_> = heads.filter_map(|target| id_of(repository, target)).collect();
    let mut remote_tips = Vec::new();
    for (name, target) in refs.map_err(failed_on("the list of refs"))? {
        let Some(id) = id_of(repository, target) else { continue };
        if is_branch(&name) || name == STASH.as_bytes() {
            tips.push(id);
        } else if is_valid_under(REMOTE_BRANCHES, &name) && !fetched.contains(&id) {
            remote_tips.push(id);
        }
    }
    tips.append(&mut remote_tips);
    Ok(tips)
}

/// The git directory of each worktree, with this one's first.
pub fn git_dirs(repository: &Repository) -> Vec<PathBuf> {
    let linked = file::list(&repository.common_dir.join("worktrees")).into_iter().flatten();
    let linked = linked.map_while(io::Result::ok).take(MAX_WORKTREES).map(|entry| entry.path());
    let others = std::iter::once(repository.common_dir.to_path_buf()).chain(linked);
    let own = repository.git_dir.to_path_buf();
    std::iter::once(own).chain(others.filter(|other| *other != *repository.git_dir)).collect()
}

/// A ref that cannot be read counts as absent, which can only shrink what is trusted.
fn find(repository: &Repository, git_dir: &Path, name: &[u8]) -> Option<Target> {
    let found = match repository.reftable {
        true => reftable::find(git_dir, name),
        false => files::find(git_dir, name, repository.hash.into()),
    };
    found.ok()?
}

fn id_of(repository: &Repository, target: Target) -> Option<ObjectId> {
    match target {
        Target::Id(id) if id.kind() == repository.hash.into() => Some(id),
        _ => None,
    }
}

fn is_branch(name: &[u8]) -> bool {
    is_valid_under(BRANCHES, name)
}

/// `refs/heads/main.lock` and `refs/heads/../tags/v1` are not valid.
fn is_valid_under(folder: &str, name: &[u8]) -> bool {
    name.starts_with(folder.as_bytes()) && gix_validate::reference::name(name.as_bstr()).is_ok()
}
