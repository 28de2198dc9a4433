//! An index or a commit is a list of files that the host's git will write, or store.
//!
//! So each file that one of them gains is judged as if the session had written it in the checkout.

use std::fs::File;
use std::os::fd::AsFd;

use realm_inspector::{Gain, Gains, Tracked, Unreadable, blob_id};

use super::repository::Repository;
use super::{Change, Git, InCheckout};
use crate::disk::Present;
use crate::finding::{Concern, Finding, Prior};
use crate::ledger::{Untrusted, digest};
use crate::opaque::Body;
use crate::{disk, path};

/// A larger file in the checkout is not compared with what git holds.
const MAX_COMPARED_BYTES: u64 = 256 << 20;
/// Of the index, this much from its start goes into the hash that an answer covers.
const MAX_SEALED_BYTES: u64 = 1 << 30;

/// The commits that one of git's files newly names.
#[derive(Default)]
pub struct Work {
    /// Those that the host's git may check out or build on.
    pub tips: Vec<String>,
    /// Those in remote-tracking refs.
    pub fetched: Vec<String>,
    /// Stands for the file's bytes, in an answer about what could not be looked into.
    pub seal: String,
}

pub fn cannot_be_checked(path: &[u8], why: &Unreadable, seal: &str) -> Concern {
    Concern::plain(path, format!("gives it content that cannot be checked ({why})"), seal)
}

/// Refs that are in place already would vouch for themselves.
pub fn is_unchecked(path: &[u8]) -> Concern {
    let stamp = format!("{:?}", disk::Stamp::at(path));
    Concern::plain(path, "brings history that was written where Realm did not check it", stamp)
}

impl Git<'_> {
    pub(super) fn examine_commits(
        &self,
        change: Change<'_>,
        Work { mut tips, fetched, seal }: Work,
        finding: &mut Finding,
    ) {
        if tips.is_empty() && fetched.is_empty() {
            return;
        }
        let repository = self.state.repositories.at(&change.directive.git_dir);
        let Some(identity) = repository.identity().filter(|_| *change.prior == Prior::None) else {
            return finding.concerns.push(is_unchecked(change.path));
        };
        let mut untrusted = Untrusted { fetched, unchecked: Vec::new() };
        tips.retain(|id| id.bytes().any(|digit| digit != b'0'));
        if !tips.is_empty() {
            let top = self.top_to_judge(&repository);
            let gains = repository.for_inspector(self.ledger).and_then(|read| {
                self.state.inspector.gains_of_commits(&read, &tips, &|file| self.matters(&top, file))
            });
            untrusted.unchecked =
                gains.as_ref().map(|gains| gains.missing_parents.clone()).unwrap_or_default();
            self.weigh(change, &repository, gains, &|| seal.clone(), finding);
        }
        if !(untrusted.fetched.is_empty() && untrusted.unchecked.is_empty()) {
            finding.untrusted = Some((identity, untrusted));
        }
    }

    pub(super) fn examine_index(&self, change: Change<'_>, index: &File, finding: &mut Finding) {
        let repository = self.state.repositories.at(&change.directive.git_dir);
        let top = self.top_to_judge(&repository);
        let gains = repository.for_inspector(self.ledger).and_then(|read| {
            self.state.inspector.gains_of_index(&read, index.as_fd(), &|file| self.matters(&top, file))
        });
        let seal = || digest(&disk::read_file(index, MAX_SEALED_BYTES).unwrap_or_default());
        self.weigh(change, &repository, gains, &seal, finding);
    }

    /// A bare repository's files could end up in any checkout, and the workspace stands for those.
    fn top_to_judge(&self, repository: &Repository) -> Vec<u8> {
        let top = repository.top.clone().filter(|top| self.trees.show_checkout(top));
        top.unwrap_or_else(|| self.trees.workspace().into())
    }

    fn matters(&self, top: &[u8], Tracked { path, is_link }: &Tracked) -> bool {
        let file = InCheckout { top, name: path.as_bytes() };
        self.checkout.is_secret(&file) || self.checkout.is_guarded(&file, *is_link)
    }

    fn weigh(
        &self,
        change: Change<'_>,
        repository: &Repository,
        gains: Result<Gains, Unreadable>,
        seal: &dyn Fn() -> String,
        finding: &mut Finding,
    ) {
        let gains = match gains {
            Ok(gains) => gains,
            Err(why) => return finding.concerns.push(cannot_be_checked(change.path, &why, &seal())),
        };
        let top = self.top_to_judge(repository);
        for gain in &gains.files {
            let file = InCheckout { top: &top, name: gain.path.as_bytes() };
            if self.checkout.is_secret(&file) && self.exposes_secret(change, repository, &file, gain) {
                let summary = "makes git track it, though it may hold a secret";
                finding.concerns.push(Concern::plain(
                    &file.path(),
                    summary,
                    format!("tracked as {}", gain.id),
                ));
            }
            if gain.is_in_history
                || !self.checkout.is_guarded(&file, gain.is_link)
                || is_on_disk(&file.path(), gain, repository) == Some(true)
            {
                continue;
            }
            match &gain.content {
                Some(bytes) => {
                    let body = Body { bytes: bytes.as_bytes(), is_link: gain.is_link, is_executable: false };
                    self.checkout.examine(&file, body, finding);
                }
                None => finding.concerns.push(Concern::plain(
                    &file.path(),
                    "gives it content that is missing or too large to show",
                    format!("blob {}", gain.id),
                )),
            }
        }
        if gains.is_cut_short {
            finding.concerns.push(Concern::plain(
                change.path,
                "brings more guarded files than were looked at",
                seal(),
            ));
        }
    }

    /// Once git tracks a name, the host's `commit -a` stores the user's file of that name, and its
    /// `switch` overwrites that file.
    fn exposes_secret(
        &self,
        change: Change<'_>,
        repository: &Repository,
        file: &InCheckout<'_>,
        gain: &Gain,
    ) -> bool {
        if gain.was_in_index {
            return false;
        }
        let in_other_checkout = |top: &Vec<u8>| {
            top != file.top
                && (!self.trees.show_checkout(top)
                    || is_on_disk(&path::join(top, file.name), gain, repository) == Some(false))
        };
        let is_here = match is_on_disk(&file.path(), gain, repository) {
            Some(is_same) => !is_same && repository.top.is_some(),
            // The entry would lie in wait for the user to make the file. A clone's commits come before its files.
            None => change.directive.kind == super::Kind::Index && !gain.is_in_history,
        };
        is_here
            || (!gain.is_in_history
                && self.state.repositories.checkouts(repository).iter().any(in_other_checkout))
    }

    /// Whether a checkout's history or index has this file: with these bytes, or with any.
    pub fn has_tracked(&self, file: &InCheckout<'_>, body: Option<Body<'_>>) -> bool {
        let Ok(repository) = self.state.repositories.of_checkout(file.top).for_inspector(self.ledger) else {
            return false;
        };
        let has = |bytes: Option<&[u8]>| {
            let content = bytes.zip(body).map(|(bytes, body)| (bytes, body.is_link));
            self.state.inspector.has_tracked(&repository, file.name, content) == Ok(true)
        };
        has(body.map(|body| body.bytes))
            || body.and_then(|body| with_unix_line_ends(body.bytes)).is_some_and(|bytes| has(Some(&bytes)))
    }
}

/// Whether the file at `path` has the gain's bytes. `None` if there is no file.
fn is_on_disk(path: &[u8], gain: &Gain, repository: &Repository) -> Option<bool> {
    disk::stat(path).filter(|stat| !stat.is_dir())?;
    let present =
        Present::at(path, MAX_COMPARED_BYTES).filter(|present| present.stat.is_symlink() == gain.is_link);
    Some(present.is_some_and(|present| has_id(&present.bytes, &gain.id, repository)))
}

/// git may have given the file other line ends than its blob has.
pub fn has_id(bytes: &[u8], id: &str, repository: &Repository) -> bool {
    let has = |bytes: &[u8]| blob_id(bytes, repository.hash) == id;
    has(bytes) || with_unix_line_ends(bytes).is_some_and(|bytes| has(&bytes))
}

/// `None` unless every line ends in CRLF.
fn with_unix_line_ends(bytes: &[u8]) -> Option<Vec<u8>> {
    let lines = bytes.split_inclusive(|&byte| byte == b'\n');
    let converted = lines.map(|line| match line.strip_suffix(b"\r\n") {
        Some(line) => Some([line, b"\n"].concat()),
        None => (!line.ends_with(b"\n")).then(|| line.to_vec()),
    });
    Some(converted.collect::<Option<Vec<_>>>()?.concat()).filter(|converted| converted.len() < bytes.len())
}
