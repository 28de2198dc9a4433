//! A submodule's entry names a commit, which the host's `git submodule update` checks out.

use realm_inspector::{Commits, Form, Gain, Unreadable};

use super::Git;
use super::history::{Subject, cannot_be_checked};
use super::repository::Repository;
use crate::finding::{Concern, Finding};
use crate::{disk, path};

/// Each level is a call on the stack.
const MAX_DEPTH: usize = 8;

impl Git<'_> {
    /// The repository of the submodule at `name`, if it has one, or had one until a session took it away.
    pub(super) fn submodule(&self, subject: &Subject<'_>, name: &[u8]) -> Option<Repository> {
        let top = path::join(&subject.top, name);
        if disk::stat(&path::join(&top, b".git")).is_some() {
            return Some(self.state.repositories.of_checkout(&top));
        }
        let git_dir = path::join(&path::join(&subject.repository.git_dir, b"modules"), name);
        let config = path::join(&git_dir, b"config");
        (disk::stat(&config).is_some() || self.ledger.record(&config).is_some())
            .then(|| self.state.repositories.at(&git_dir))
    }

    /// `gains` has those of one path side by side.
    pub(super) fn weigh_submodules(&self, subject: &Subject<'_>, gains: &[Gain], finding: &mut Finding) {
        let new: Vec<_> =
            gains.iter().filter(|gain| gain.form == Form::Submodule && !gain.is_in_history).collect();
        for versions in new.chunk_by(|one, other| one.path == other.path) {
            let (name, tips) =
                (versions[0].path.as_bytes(), Vec::from_iter(versions.iter().map(|gain| gain.id.clone())));
            let repository = self.submodule(subject, name);
            // A repository that is new in this place had its history judged elsewhere, if at all.
            if !(versions[0].was_in_index && repository.is_some())
                && let Some(place) = self.where_guarded(subject, name, Form::Submodule)
            {
                let summary = "lets a submodule supply its content";
                finding.concerns.push(Concern::line(
                    &place.path(),
                    summary,
                    format!("commit {}", tips.join(" ")),
                ));
            }
            let Some(mut repository) = repository else { continue };
            if subject.depth == MAX_DEPTH {
                let why = Unreadable("its submodules are nested too deeply".into());
                return finding.concerns.push(cannot_be_checked(
                    subject.change.path,
                    &why,
                    &(subject.seal)(),
                ));
            }
            let below = |top: &Vec<u8>| path::join(top, name).to_vec();
            let top = below(&subject.top);
            repository.top = Some(top.clone());
            let inner = Subject {
                repository,
                top,
                main_top: subject.main_top.as_ref().map(below),
                checkouts: vec![below(&subject.top)],
                depth: subject.depth + 1,
                ..*subject
            };
            self.weigh_commits(&inner, &Commits { tips, ..Commits::default() }, finding);
        }
    }
}
