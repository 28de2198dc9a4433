//! Where a checkout's git directory is, and whether a session may have it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use realm_proto::bytes::Raw;
use rustix::fs::FileType;

use super::config;
use crate::host::bounds::Bounds;
use crate::host::mounts::Contents;
use crate::host::shown;
use crate::host::survey::{Survey, Trail};

const MAX_POINTER_BYTES: usize = 8192;

/// Its paths are real.
pub struct Repository {
    /// Has the checkout's own `HEAD` and index.
    pub git_dir: PathBuf,
    /// Has the objects, config and hooks. It differs for a linked worktree.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The repository whose `.git` is in `top`.
    pub fn at(survey: &mut Survey, top: &Path) -> Option<Self> {
        let mut git_dir = survey.follow(&top.join(".git"));
        if git_dir.is(FileType::RegularFile) {
            git_dir = pointed_at(survey, &top.join(".git"), b"gitdir: ")?;
        }
        let git_dir = git_dir.is(FileType::Directory).then_some(git_dir.real)?;
        let common_dir = pointed_at(survey, &git_dir.join("commondir"), b"");
        Some(Self { common_dir: common_dir.map_or_else(|| git_dir.clone(), |trail| trail.real), git_dir })
    }

    /// The checkout that `core.worktree` names, as a submodule's does.
    pub fn named_checkout(&self, survey: &mut Survey) -> Option<Trail> {
        let files = ["config", "config.worktree"].map(|name| survey.follow(&self.git_dir.join(name)));
        let entries = files.iter().flat_map(|file| config::read(survey, file));
        let named = entries.filter(|entry| config::key(entry) == "core.worktree").last()?.value;
        Some(survey.follow(&self.git_dir.join(OsStr::from_bytes(&named))))
    }

    /// People keep a bare repository's worktrees in its own folder.
    fn checkouts_inside(&self, survey: &mut Survey) -> impl Iterator<Item = Raw> {
        let records = survey.follow(&self.common_dir.join("worktrees"));
        survey.list(&records, usize::MAX).into_iter().filter_map(|(record, _)| {
            let dot_git =
                pointed_at(survey, &record.join("gitdir"), b"").filter(|trail| trail.found.is_ok())?;
            dot_git.real.parent().filter(|top| top.starts_with(&self.common_dir)).map(Raw::from)
        })
    }

    /// A session can write its `.git` file, so only the other side's word counts.
    fn points_back_at(&self, survey: &mut Survey, workspace: &Path) -> bool {
        let is_git = ["HEAD", "objects", "refs"].iter().all(|name| self.common_dir.join(name).exists());
        let back = if self.git_dir == self.common_dir {
            self.named_checkout(survey).map(|checkout| (checkout, workspace.to_owned()))
        } else {
            let in_place = self.git_dir.parent() == Some(&self.common_dir.join("worktrees"));
            let back = pointed_at(survey, &self.git_dir.join("gitdir"), b"").filter(|_| in_place);
            back.map(|back| (back, workspace.join(".git")))
        };
        is_git && back.is_some_and(|(trail, expected)| trail.real == expected)
    }
}

/// Where the path in a one-line file leads.
fn pointed_at(survey: &mut Survey, file: &Path, prefix: &[u8]) -> Option<Trail> {
    let trail = survey.follow(file);
    let line = survey.read(&trail, MAX_POINTER_BYTES).ok()?;
    let path = OsStr::from_bytes(line.strip_prefix(prefix)?.trim_ascii_end());
    Some(survey.follow(&file.parent()?.join(path)))
}

/// The git directory to mount for a linked worktree or a submodule.
pub fn outside_directory(bounds: &Bounds, contents: &mut Contents) -> Option<PathBuf> {
    let (mut survey, workspace) = (Survey::default(), &*bounds.workspace);
    let repository = Repository::at(&mut survey, workspace)?;
    let common = &repository.common_dir;
    if common.starts_with(workspace) {
        return None;
    }
    if repository.points_back_at(&mut survey, workspace) && bounds.may_offer(&survey.follow(common)) {
        contents.hidden.extend(
            repository.checkouts_inside(&mut survey).filter(|other| !workspace.starts_with(&**other)),
        );
        return Some(repository.common_dir);
    }
    contents.notices.push(format!(
        "git will not work here: {} does not point back at this workspace, so it is not mounted; if it is \
         this checkout's, run `git worktree repair` on the host, or set its `core.worktree` to this folder",
        shown(&repository.git_dir)
    ));
    None
}
