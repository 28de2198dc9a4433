//! What the contract, the policy, the built-in rules and other sessions' locks say of a name.

use realm_contract::{Evaluator, Judgement, Kind};
use realm_proto::{Access, Layer, Verdict};

use super::{Hearing, Judge, Name};
use crate::case::Objection;
use crate::disk::Present;
use crate::folders::{Folder, Look};
use crate::git::{self, InCheckout};
use crate::path;
use crate::stat::Stat;
use crate::trees::{Role, Tree};

const CANNOT_SEE: &str = "A folder above it cannot be searched, so Realm cannot tell which rules hold there.";

/// One evaluator's part in a path.
struct Opinion<'a> {
    evaluator: &'a Evaluator,
    /// The path as that evaluator knows it.
    name: &'a [u8],
    /// False where that is left to another evaluator, which has the policy's `credentialAllow`.
    knows_credentials: bool,
}

impl<'a> Opinion<'a> {
    fn judgement(&self, kind: Kind) -> Judgement<'a> {
        let judgement = self.evaluator.judge(self.name, kind);
        if self.knows_credentials { judgement } else { judgement.without_secret() }
    }
}

impl Hearing<'_> {
    /// What the folders above a path in this tree make of it.
    pub(super) fn folder_of(&self, tree: &Tree, path: &[u8]) -> Result<Folder, Objection> {
        if path.len() <= tree.root.len() {
            return Ok(Folder::default());
        }
        let Judge { folders, trees, ledger, .. } = self.judge;
        let through_closed_folders = &|look: &mut dyn FnMut()| self.party.look_through_closed_folders(look);
        let look = Look {
            folders,
            rules: self.rules,
            trees,
            ledger,
            through_closed_folders,
            tree,
            layout: self.party.layout(),
        };
        look.at(path::parent(path))
            .ok_or_else(|| Objection::to_writing(path, Verdict::Deny, Layer::Sandbox, CANNOT_SEE))
    }

    /// Gives `hear` each evaluator that has a say in `path`. Outside the trees there is none.
    fn consult(&self, path: &[u8], mut hear: impl FnMut(Opinion<'_>)) -> Result<(), Objection> {
        let Some((tree, rest)) = self.judge.trees.of(path) else { return Ok(()) };
        let evaluator = &self.rules.workspace;
        match tree.role {
            Role::Workspace => hear(Opinion { evaluator, name: rest, knows_credentials: true }),
            Role::GitDirectory => {
                hear(Opinion { evaluator, name: &path::join(b".git", rest), knows_credentials: true })
            }
            Role::Mount => {
                let mount = self.rules.of_mount(tree);
                for project in self.folder_of(tree, path)?.projects {
                    let invalid = |why| format!("The contract of its project is invalid: {why}");
                    let objection =
                        |why| Objection::to_writing(path, Verdict::Deny, Layer::Contract, invalid(why));
                    let evaluator = project.evaluator.as_ref().map_err(objection)?;
                    hear(Opinion {
                        evaluator,
                        name: &path[project.base.len() + 1..],
                        knows_credentials: false,
                    });
                }
                mount
                    .inherited
                    .iter()
                    .for_each(|evaluator| hear(Opinion { evaluator, name: rest, knows_credentials: false }));
                // A user who mounts a credential file by its own name wants it read.
                hear(Opinion { evaluator: &mount.own, name: rest, knows_credentials: !rest.is_empty() });
            }
        }
        Ok(())
    }

    /// The strictest ruling on one path, unless it is laxer than `least`.
    fn ruling(
        &self,
        path: &[u8],
        kind: Kind,
        access: Access,
        holds_secret: bool,
        least: Verdict,
    ) -> Option<Objection> {
        let mut strictest: Option<Objection> = None;
        let heard = self.consult(path, |opinion| {
            let opinion = Opinion { knows_credentials: opinion.knows_credentials && holds_secret, ..opinion };
            let ruling = opinion.judgement(kind).ruling(access);
            if strictest.as_ref().map_or(ruling.verdict >= least, |known| ruling.verdict > known.verdict) {
                strictest = Some(Objection::of(ruling, access, path));
            }
        });
        heard.err().map(|objection| Objection { access, ..objection }).or(strictest)
    }

    pub(super) fn objection_at(&self, path: &[u8], kind: Kind, access: Access) -> Option<Objection> {
        self.ruling(path, kind, access, true, Verdict::Ask)
    }

    /// The same, for a file that holds no secret.
    pub(super) fn objection_to_writing_at(&self, path: &[u8]) -> Option<Objection> {
        self.ruling(path, Kind::File, Access::Write, false, Verdict::Ask)
    }

    pub(super) fn verdict(&self, path: &[u8], access: Access) -> Verdict {
        self.objection_at(path, Kind::File, access).map_or(Verdict::Allow, |objection| objection.verdict)
    }

    /// The strictest word on a name under all its spellings. `holds_no_secret` is asked only if the
    /// built-in credential rule would decide.
    pub(super) fn objection(
        &self,
        name: Name<'_>,
        kind: Kind,
        access: Access,
        holds_no_secret: impl FnOnce() -> bool,
    ) -> Option<Objection> {
        self.word_on(name, kind, access, Verdict::Ask, holds_no_secret)
    }

    pub(super) fn word_on(
        &self,
        name: Name<'_>,
        kind: Kind,
        access: Access,
        least: Verdict,
        holds_no_secret: impl FnOnce() -> bool,
    ) -> Option<Objection> {
        let strictest = |holds_secret| {
            let paths = [name.path].into_iter().chain(name.spelled.iter().map(|path| &path[..]));
            paths
                .filter_map(|path| self.ruling(path, kind, access, holds_secret, least))
                .reduce(Objection::stricter)
        };
        let locked = (access == Access::Write).then(|| self.locked(name.path, false)).flatten();
        locked.or_else(|| match strictest(true) {
            Some(objection) if objection.is_about_a_credential() && holds_no_secret() => strictest(false),
            objection => objection,
        })
    }

    pub(super) fn locked(&self, path: &[u8], or_below: bool) -> Option<Objection> {
        Some(Objection::to_writing(path, Verdict::Deny, Layer::Lock, self.party.lock_on(path, or_below)?))
    }

    /// Below a link, what a rule protects would be written under another name.
    pub(super) fn rule_below(&self, path: &[u8]) -> Option<Objection> {
        let mut found = Vec::new();
        let heard = self.consult(path, |Opinion { evaluator, name, knows_credentials }| {
            let ruling =
                evaluator.write_rule_below(name).map(|ruling| Objection::of(ruling, Access::Write, path));
            found.extend(ruling.filter(|objection| knows_credentials || !objection.is_about_a_credential()));
        });
        found.into_iter().chain(heard.err()).reduce(Objection::stricter)
    }

    /// True if no rule can tell what lies below one folder from what lies below the other.
    pub(super) fn rules_are_alike_below(&self, one: &[u8], other: &[u8]) -> bool {
        // Both hear the same evaluators in the same order, unless they lie in different projects.
        let mut first = Vec::new();
        let heard = self.consult(one, |opinion| {
            first.push((std::ptr::from_ref(opinion.evaluator), opinion.name.to_vec()))
        });
        let (mut first, mut are_alike) = (first.into_iter(), true);
        let heard_too = self.consult(other, |Opinion { evaluator, name, .. }| {
            are_alike &= first.next().is_some_and(|(same, known)| {
                std::ptr::eq(same, evaluator) && evaluator.alike_below(&known, name)
            });
        });
        heard.and(heard_too).is_ok() && are_alike && first.next().is_none()
    }

    /// The innermost checkout around a path.
    pub(super) fn checkout_of<'p>(&self, path: &'p [u8]) -> Option<InCheckout<'p>> {
        let (tree, _) = self.judge.trees.of(path)?;
        let top = self.folder_of(tree, path).ok().filter(|folder| folder.store.is_none())?.checkout?;
        Some(InCheckout { top: &path[..top], name: &path[top + 1..] })
    }

    /// Whether the bytes of `object`, which is at `path`, are those in the index of the checkout around it.
    pub(super) fn is_as_tracked(&self, path: &[u8], object: Option<&Stat>) -> bool {
        let is_same =
            |present: &Present| object.is_none_or(|object| object.identity == present.stat.identity);
        let look = || {
            let (file, present) =
                (self.checkout_of(path)?, Present::at(path, git::MAX_COMPARED_BYTES).filter(is_same)?);
            Some(self.git().is_as_tracked(&file, &present.bytes))
        };
        look() == Some(true)
    }
}
