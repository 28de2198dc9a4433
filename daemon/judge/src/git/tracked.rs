//! Which files with a secret's name git's index holds. The index is read once for each of its versions.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use realm_inspector::{Form, Tracked, Unreadable};

use super::history::has_id;
use super::repository::Repository;
use super::{Git, InCheckout};
use crate::disk::{self, Present, Stamp};
use crate::opaque::Body;
use crate::path;

/// A file counts as tracked if it is a copy of a template with one of these endings.
const ENDINGS: [&str; 5] = ["", ".example", ".sample", ".template", ".dist"];
/// No larger file is compared with the index.
pub const MAX_COMPARED_BYTES: u64 = 16 << 20;
const MAX_REMEMBERED: usize = 16;

/// The id of each such file and of each template, by path.
type Excerpt = Arc<BTreeMap<Vec<u8>, String>>;

/// By the checkout's top. Each is for one version of one index, and one set of rules.
#[derive(Default)]
pub struct Excerpts(Mutex<HashMap<Vec<u8>, (Stamp, u64, Excerpt)>>);

impl Git<'_> {
    /// Whether exactly these bytes are in the index, under this name or as its template. A file that
    /// the index has may also hold another commit's bytes, as after `git reset` or `git restore --source`.
    pub fn is_as_tracked(&self, file: &InCheckout<'_>, bytes: &[u8]) -> bool {
        let repository = self.state.repositories.of_checkout(file.top);
        let excerpt = self.excerpt(&repository, file.top).unwrap_or_default();
        let mut ids =
            ENDINGS.iter().filter_map(|ending| excerpt.get(&[file.name, ending.as_bytes()].concat()));
        let body = Body { bytes, is_link: false, is_executable: false };
        ids.any(|id| has_id(bytes, id, &repository))
            || (excerpt.contains_key(file.name) && self.has_tracked(file, Some(body)))
    }

    /// The user's secrets in the folder `source` that an index would track, if that folder were
    /// `place` in the checkout at `top`. The index is that of `git_dir`, or else the checkout's own.
    /// An index that cannot be read could track any of them, and is listed in their stead.
    pub fn secrets_that_would_be_tracked(
        &self,
        git_dir: &[u8],
        top: &[u8],
        place: &[u8],
        source: &[u8],
    ) -> Vec<Vec<u8>> {
        let repositories = &self.state.repositories;
        let repository =
            if git_dir.is_empty() { repositories.of_checkout(top) } else { repositories.at(git_dir) };
        let exposed = |(name, id): (&Vec<u8>, &String)| {
            let file = path::join(source, if place.is_empty() { name } else { path::below(place, name)? });
            disk::stat(&file)
                .filter(|stat| !stat.is_dir() && self.checkout.is_secret(&InCheckout { top, name }))?;
            let is_same = Present::at(&file, MAX_COMPARED_BYTES)
                .is_some_and(|present| has_id(&present.bytes, id, &repository));
            (!is_same).then(|| file.to_vec())
        };
        match self.excerpt(&repository, top) {
            Ok(excerpt) => excerpt.iter().filter_map(exposed).collect(),
            Err(_) => vec![path::join(&repository.git_dir, b"index").to_vec()],
        }
    }

    pub fn tracked_where(&self, top: &[u8], is_wanted: impl Fn(&[u8]) -> bool) -> Vec<Vec<u8>> {
        let repository = self.state.repositories.of_checkout(top).without_history();
        let entries = self.state.inspector.index_entries(&repository, &|Tracked { path, form }| {
            *form != Form::Submodule && is_wanted(path.as_bytes())
        });
        entries.unwrap_or_default().into_iter().map(|(name, _)| name.as_bytes().into()).collect()
    }

    fn excerpt(&self, repository: &Repository, top: &[u8]) -> Result<Excerpt, Unreadable> {
        let Some(stamp) = Stamp::at(&path::join(&repository.git_dir, b"index")) else {
            return Ok(Excerpt::default());
        };
        if let Some((.., known)) = self
            .state
            .excerpts
            .0
            .lock()
            .unwrap()
            .get(top)
            .filter(|known| (known.0, known.1) == (stamp, self.rules_id))
        {
            return Ok(known.clone());
        }
        let is_wanted = |Tracked { path, .. }: &Tracked| {
            let mut names =
                ENDINGS.iter().filter_map(|ending| path.as_bytes().strip_suffix(ending.as_bytes()));
            names.any(|name| self.checkout.is_secret(&InCheckout { top, name }))
        };
        let entries = self.state.inspector.index_entries(&repository.without_history(), &is_wanted)?;
        let excerpt =
            Excerpt::new(entries.into_iter().map(|(name, id)| (name.as_bytes().into(), id)).collect());
        let mut known = self.state.excerpts.0.lock().unwrap();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(top.into(), (stamp, self.rules_id, excerpt.clone()));
        Ok(excerpt)
    }
}
