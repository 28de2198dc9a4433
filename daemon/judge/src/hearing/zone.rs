//! Files that become guarded where they are, as when `core.hooksPath` is set to their folder.

use realm_contract::Kind;
use rustix::fs::FileType;
use rustix::io::Errno;

use super::standing::{ONLY_FILES, Spot, refusal, too_many};
use super::{Arrival, Hearing, MAX_ARRIVALS, Origin};
use crate::case::Result;
use crate::finding::{Prior, Zone};
use crate::git::Store;
use crate::guard::Standing;
use crate::stat::contract_kind;
use crate::targets::Use;
use crate::{disk, path};

impl Hearing<'_> {
    fn arrival_in_place(&self, path: &[u8]) -> Result<Option<Arrival>> {
        let Some(stat) = disk::stat(path).filter(|stat| stat.is_file() && stat.size > 0) else {
            return Ok(None);
        };
        let origin = Origin::Bystander(path.into(), stat.identity);
        Ok(self.guard_of(path)?.map(|guard| Arrival {
            to: path.into(),
            guard,
            origin,
            prior: Prior::InPlace,
        }))
    }

    /// For a link that may be about to appear at or below `path`. The host's git may have listed that
    /// place as a conflict, and would follow the link at its next commit.
    pub(super) fn lists_of_conflicts(&self, path: &[u8]) -> Result<Vec<Arrival>> {
        let checkouts = std::iter::successors(self.checkout_of(path), |inner| self.checkout_of(inner.top));
        let lists =
            checkouts.map(|checkout| self.arrival_in_place(&self.git().list_of_conflicts(checkout.top)));
        lists.filter_map(Result::transpose).collect()
    }

    /// The files that are in a zone now. `cause` is the file that would make it one.
    pub fn arrivals_in(&self, zone: &Zone, cause: &[u8]) -> Result<Vec<Arrival>> {
        let (top, used) = match zone {
            Zone::File(path) => return Ok(Vec::from_iter(self.arrival_in_place(path)?)),
            Zone::GitDirectory(top) => (top, None),
            Zone::Target(top, used) => (top, Some(used)),
        };
        let Some((tree, _)) = self.judge.trees.of(top).filter(|(tree, _)| tree.is_writable) else {
            return Ok(Vec::new());
        };
        let standing = |path: &[u8], kind| match (used, path::below(top, path).unwrap_or_default()) {
            (Some(used), rest) if kind == Kind::File => {
                self.guard_for_use(used, path, rest).map_or(Standing::Plain, Standing::Guarded)
            }
            (Some(_), _) | (None, []) => Standing::Plain,
            (None, _) => self.standing_at(
                Spot {
                    tree,
                    path,
                    store: Some(Store::of_git(top)),
                    ignore_case: self.rules.ignores_case(tree),
                },
                kind,
            ),
        };
        let mut arrivals = Vec::new();
        let mut ahead = Vec::from_iter(disk::stat(top).map(|stat| (top.clone(), stat.kind)));
        while let Some((path, kind)) = ahead.pop() {
            let stat = || disk::stat(&path).ok_or(Errno::ACCESS);
            match (kind, standing(&path, contract_kind(kind))) {
                _ if path == cause => {}
                (FileType::Directory, _)
                    if matches!(used, Some(Use::Config | Use::Hook { subtree: false })) => {}
                (FileType::Directory, Standing::Plain | Standing::Data) => {
                    for entry in disk::list(disk::open(&path, disk::FOLDER)?)? {
                        ahead.push(entry.map(|(name, kind)| (path::join(&path, &name).to_vec(), kind))?);
                    }
                }
                (_, Standing::Plain) => {}
                (FileType::RegularFile, Standing::Guarded(guard)) => {
                    let origin = Origin::Bystander(path.clone(), stat()?.identity);
                    arrivals.push(Arrival { to: path, guard, origin, prior: Prior::InPlace });
                }
                (FileType::RegularFile, _) if stat()?.links == 1 => {}
                (FileType::Symlink, Standing::Guarded(guard)) if used.is_some() => {
                    let origin = Origin::Link(disk::Present::at(&path, 0).ok_or(Errno::ACCESS)?.bytes);
                    arrivals.push(Arrival {
                        to: path,
                        guard: guard.into_opaque(),
                        origin,
                        prior: Prior::InPlace,
                    });
                }
                _ => return Err(refusal(&path, "bring into force", ONLY_FILES)),
            }
            if arrivals.len() > MAX_ARRIVALS {
                return Err(too_many(cause, "change"));
            }
        }
        arrivals.sort_by(|one, other| one.to.cmp(&other.to));
        Ok(arrivals)
    }
}
