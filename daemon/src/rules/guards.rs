//! The paths that are guarded because of where links and git's config lead, not because of their names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use realm_contract::{Guard, GuardKind};
use realm_proto::{Code, Dirs, Error};

use crate::host::git::{Repository, config};
use crate::host::shown;
use crate::host::survey::{Survey, Trail};

const SYSTEM_CONFIG: &str = "/etc/gitconfig";
/// Each is looked at again before every command.
const MAX_MODULE_FOLDERS: usize = 5000;

struct Finder<'a> {
    survey: &'a mut Survey,
    home: &'a Path,
    workspace: &'a Path,
    /// It is judged as the workspace's `.git`.
    outside_git_dir: Option<PathBuf>,
    guards: Vec<Guard>,
}

/// `contract_steps` are the names through which the contract in force is reached.
pub fn find(
    survey: &mut Survey,
    dirs: &Dirs,
    workspace: &Path,
    contract_steps: &[PathBuf],
) -> Result<Vec<Guard>, Error> {
    let enclosing = workspace.ancestors().find_map(|top| Some((top, Repository::at(survey, top)?)));
    let own = enclosing.as_ref().filter(|(top, _)| *top == workspace).map(|(_, own)| own.common_dir.clone());
    let outside_git_dir = own.filter(|common| !common.starts_with(workspace));
    let mut finder = Finder { survey, home: &dirs.home, workspace, outside_git_dir, guards: Vec::new() };
    for step in contract_steps.iter().filter(|&step| step != workspace) {
        finder.guard(step, false, GuardKind::SelfProtection);
    }
    let shared_hooks = finder.configs(config::user_files(dirs).into_iter().chain([SYSTEM_CONFIG.into()]));
    // A repository may be made here at any moment.
    shared_hooks.iter().for_each(|folder| finder.hooks(&workspace.join(folder)));
    if let Some((top, repository)) = enclosing {
        finder.repository(&repository, top, &shared_hooks);
        finder.submodules(&repository.git_dir, &shared_hooks)?;
    }
    Ok(finder.guards)
}

/// Adds the guards of the working tree that git's files led to before. Otherwise a session could
/// move `.git` aside, write a hook, and move it back.
pub fn keep_earlier(guards: &mut Vec<Guard>, earlier: &[Guard]) {
    let lapsed =
        |guard: &&Guard| guard.kind.is_git() && !guard.path.starts_with(".git") && !guards.contains(guard);
    let lapsed: Vec<_> = earlier.iter().filter(lapsed).cloned().collect();
    guards.extend(lapsed);
}

impl Finder<'_> {
    fn repository(&mut self, repository: &Repository, top: &Path, shared_hooks: &[PathBuf]) {
        let Repository { git_dir, common_dir } = repository;
        self.guard(&git_dir.join("commondir"), false, GuardKind::GitPointer);
        let own_hooks = self.configs([common_dir.join("config"), git_dir.join("config.worktree")]);
        self.hooks(&common_dir.join("hooks"));
        shared_hooks.iter().chain(&own_hooks).for_each(|folder| self.hooks(&top.join(folder)));
    }

    /// A submodule's name may hold slashes, and it may have submodules of its own.
    fn submodules(&mut self, git_dir: &Path, shared_hooks: &[PathBuf]) -> Result<(), Error> {
        let mut ahead = vec![git_dir.join("modules")];
        for _ in 0..MAX_MODULE_FOLDERS {
            let Some(folder) = ahead.pop() else { return Ok(()) };
            let trail = self.survey.follow(&folder);
            if trail.found.is_ok() && self.survey.follow(&folder.join("config")).found.is_ok() {
                let module = Repository { git_dir: trail.real.clone(), common_dir: trail.real };
                let top = module.named_checkout(self.survey).map_or(folder.clone(), |checkout| checkout.real);
                self.repository(&module, &top, shared_hooks);
                ahead.push(folder.join("modules"));
            } else {
                let entries = self.survey.list(&trail, usize::MAX).into_iter();
                ahead.extend(entries.filter(|(_, kind)| kind.is_dir()).map(|(entry, _)| entry));
            }
        }
        let cause = format!("{} has over {MAX_MODULE_FOLDERS} folders", shown(&git_dir.join("modules")));
        Err(Error::new(Code::LimitExceeded, cause, "remove those of submodules that are no longer used"))
    }

    /// Guards config files and all that they could include. Returns each `core.hooksPath` in them.
    fn configs(&mut self, files: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let (mut ahead, mut seen, mut hook_folders) = (Vec::from_iter(files), BTreeSet::new(), Vec::new());
        while let Some(file) = ahead.pop().filter(|_| seen.len() < config::MAX_FILES) {
            let trail = self.survey.follow(&file);
            self.guard_trail(&trail, false, GuardKind::GitConfig);
            if !seen.insert(trail.real.clone()) {
                continue;
            }
            for entry in config::read(self.survey, &trail) {
                ahead.extend(config::included(&entry, &file, self.home));
                if config::key(&entry) == "core.hookspath" {
                    hook_folders.extend(config::path_value(&entry, self.home));
                }
            }
        }
        hook_folders
    }

    fn hooks(&mut self, folder: &Path) {
        let trail = self.survey.follow(folder);
        // Husky's hooks only start the scripts in the folder above them.
        if let Some(scripts) = folder.parent().filter(|_| folder.ends_with(".husky/_")) {
            self.hooks(scripts);
        }
        self.guard_trail(&trail, true, GuardKind::GitHook);
        for (hook, kind) in self.survey.list(&trail, usize::MAX) {
            if kind.is_symlink() && hook.extension().is_none_or(|ending| ending != "sample") {
                let target = self.survey.follow(&hook);
                self.guard_trail(&target, target.real.is_dir(), GuardKind::GitHook);
            }
        }
    }

    fn guard_trail(&mut self, trail: &Trail, subtree: bool, kind: GuardKind) {
        trail.links.iter().for_each(|link| self.guard(&link.path, false, kind));
        self.guard(&trail.real, subtree, kind);
    }

    fn guard(&mut self, path: &Path, subtree: bool, kind: GuardKind) {
        let in_git_dir =
            || Some(Path::new(".git").join(path.strip_prefix(self.outside_git_dir.as_ref()?).ok()?));
        if let Some(relative) = path.strip_prefix(self.workspace).ok().map(Path::to_owned).or_else(in_git_dir)
        {
            let guard = Guard { path: relative.into(), subtree, kind };
            if !self.guards.contains(&guard) {
                self.guards.push(guard);
            }
        }
    }
}
