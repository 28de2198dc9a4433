//! What the judge needs to know of a git directory, read without following a link.

use std::collections::HashMap;
use std::sync::Mutex;

use realm_inspector::{HashKind, Unreadable};
use realm_proto::bytes::Raw;

use super::{Directive, config};
use crate::disk::{self, Stamp};
use crate::ledger::Ledger;
use crate::path;
use crate::stat::Identity;

const MAX_POINTER_BYTES: u64 = 8192;
const MAX_REMEMBERED: usize = 64;

pub struct Repository {
    pub git_dir: Vec<u8>,
    /// Differs for a linked worktree.
    pub common_dir: Vec<u8>,
    pub hash: HashKind,
    reftable: bool,
    /// Where its files are checked out. `None` if it is bare.
    pub top: Option<Vec<u8>>,
}

/// The few keys that say how to read a repository.
#[derive(Clone, Default)]
struct Format {
    is_sha256: bool,
    is_reftable: bool,
    worktree: Option<Vec<u8>>,
}

/// By config file, so that a commit does not parse a large one again for each file that it writes.
#[derive(Default)]
pub struct Repositories(Mutex<HashMap<Vec<u8>, (Stamp, Format)>>);

impl Repositories {
    pub fn at(&self, git_dir: &[u8]) -> Repository {
        self.sharing(git_dir, pointed_at(&path::join(git_dir, b"commondir"), b""))
    }

    /// The `HEAD` and index in `worktrees/NAME` count as history of the repository above, whatever
    /// `commondir` says. So that is the repository in which they are judged.
    pub fn of(&self, directive: &Directive) -> Repository {
        match directive.common_dir_by_place() {
            Some(common_dir) => self.sharing(&directive.git_dir, Some(common_dir.into())),
            None => self.at(&directive.git_dir),
        }
    }

    fn sharing(&self, git_dir: &[u8], common_dir: Option<Vec<u8>>) -> Repository {
        let format = self.format(&path::join(common_dir.as_deref().unwrap_or(git_dir), b"config"));
        let own = self.format(&path::join(git_dir, b"config.worktree")).worktree;
        let top = match (&common_dir, own.or(format.worktree)) {
            (Some(_), _) => {
                pointed_at(&path::join(git_dir, b"gitdir"), b"").map(|dot_git| path::parent(&dot_git).into())
            }
            (None, Some(named)) => Some(resolve(git_dir, &named)),
            (None, None) => {
                path::last_name(git_dir).eq_ignore_ascii_case(b".git").then(|| path::parent(git_dir).into())
            }
        };
        let hash = if format.is_sha256 { HashKind::Sha256 } else { HashKind::Sha1 };
        let common_dir = common_dir.unwrap_or_else(|| git_dir.into());
        Repository { git_dir: git_dir.into(), common_dir, hash, reftable: format.is_reftable, top }
    }

    /// The repository whose `.git` is in `top`.
    pub fn of_checkout(&self, top: &[u8]) -> Repository {
        self.at(&git_dir_of(top))
    }

    /// Where a repository's main checkout and each of its worktrees are.
    pub fn checkouts(&self, repository: &Repository) -> Vec<Vec<u8>> {
        let linked = linked_git_dirs(&repository.common_dir).filter_map(|git_dir| self.at(&git_dir).top);
        self.at(&repository.common_dir).top.into_iter().chain(linked).collect()
    }

    fn format(&self, file: &[u8]) -> Format {
        let Some((opened, stamp)) = disk::open_file(file)
            .ok()
            .and_then(|(opened, _)| Stamp::of(&opened).map(|stamp| (opened, stamp)))
        else {
            return Format::default();
        };
        if let Some((_, format)) = self.0.lock().unwrap().get(file).filter(|(known, _)| *known == stamp) {
            return format.clone();
        }
        let mut format = Format::default();
        for entry in disk::read_file(&opened, config::MAX_BYTES)
            .and_then(|bytes| config::parse(&bytes))
            .into_iter()
            .flatten()
            .filter(|entry| entry.subsection.is_none())
        {
            if entry.is("extensions", "objectformat") {
                format.is_sha256 = entry.value == b"sha256";
            } else if entry.is("extensions", "refstorage") {
                format.is_reftable = entry.value == b"reftable";
            } else if entry.is("core", "worktree") {
                format.worktree = Some(entry.value);
            }
        }
        let mut known = self.0.lock().unwrap();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(file.into(), (stamp, format.clone()));
        format
    }
}

impl Repository {
    pub fn identity(&self) -> Option<Identity> {
        Some(disk::stat(&self.common_dir)?.identity)
    }

    /// Enough to read its index.
    pub fn without_history(&self) -> realm_inspector::Repository {
        realm_inspector::Repository {
            git_dir: Raw::from_bytes(&*self.git_dir),
            common_dir: Raw::from_bytes(&*self.common_dir),
            hash: self.hash,
            reftable: self.reftable,
            fetched: Vec::new(),
            unchecked: Vec::new(),
        }
    }

    pub fn for_inspector(&self, ledger: &Ledger) -> Result<realm_inspector::Repository, Unreadable> {
        let identity = self.identity().ok_or_else(|| Unreadable("there is no repository yet".into()))?;
        let untrusted = ledger
            .untrusted(identity)
            .map_err(|error| Unreadable(format!("Realm's ledger is unusable ({error})")))?;
        Ok(realm_inspector::Repository {
            fetched: untrusted.fetched,
            unchecked: untrusted.unchecked,
            ..self.without_history()
        })
    }
}

pub fn git_dir_of(top: &[u8]) -> Vec<u8> {
    let dot_git = path::join(top, b".git");
    pointed_at(&dot_git, b"gitdir: ").unwrap_or_else(|| dot_git.to_vec())
}

/// Where the path in a one-line file leads, by its spelling.
fn pointed_at(file: &[u8], prefix: &[u8]) -> Option<Vec<u8>> {
    let line = disk::read(file, MAX_POINTER_BYTES)?;
    Some(resolve(path::parent(file), line.strip_prefix(prefix)?.trim_ascii_end()))
}

pub fn resolve(folder: &[u8], named: &[u8]) -> Vec<u8> {
    path::join(if named.starts_with(b"/") { b"" } else { folder }, named).to_vec()
}

/// The git directories of a repository's linked worktrees.
pub fn linked_git_dirs(common_dir: &[u8]) -> impl Iterator<Item = path::Bytes> + use<> {
    let worktrees = path::join(common_dir, b"worktrees");
    let entries = disk::open(&worktrees, disk::FOLDER).and_then(disk::list).into_iter().flatten().flatten();
    entries.map(move |(name, _)| path::join(&worktrees, &name))
}
