use std::path::Path;

use gix_hash::Kind;

const MAX_BYTES: u64 = 512 << 20;

/// git's index: the tracked files and their hashes.
pub struct Index(gix_index::State);

impl Index {
    /// `None` if there is none, or it cannot be understood.
    pub fn read(git_dir: &Path) -> Option<Self> {
        let bytes = super::read_path(&git_dir.join("index"), MAX_BYTES)?;
        let options = gix_index::decode::Options {
            thread_limit: Some(1),
            alloc_limit_bytes: Some(MAX_BYTES as usize),
            ..Default::default()
        };
        // The file does not name its hash, but it decodes with one alone.
        [Kind::Sha1, Kind::Sha256].into_iter().find_map(|kind| {
            let (state, _) =
                gix_index::State::from_bytes(&bytes, std::time::UNIX_EPOCH.into(), kind, options).ok()?;
            Some(Self(state))
        })
    }

    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.0.entries().iter().map(|entry| entry.path(&self.0).as_ref())
    }

    /// Whether exactly this content is tracked, at `path` or as the template that it was copied from.
    pub fn holds(&self, path: &[u8], content: &[u8]) -> bool {
        let names = ["", ".example", ".sample", ".template", ".dist"]
            .map(|suffix| [path, suffix.as_bytes()].concat());
        names.iter().filter_map(|name| self.0.entry_by_path(name[..].into())).any(|entry| {
            let mut hasher = gix_hash::hasher(entry.id.kind());
            hasher.update(format!("blob {}\0", content.len()).as_bytes());
            hasher.update(content);
            hasher.try_finalize().is_ok_and(|id| id == entry.id)
        })
    }
}
