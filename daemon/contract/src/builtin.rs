//! The built-in layer, which no contract can loosen.

use realm_proto::Verdict;
use realm_proto::bytes::Raw;
use serde::{Deserialize, Serialize};

/// Why the built-in layer guards a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GuardKind {
    SelfProtection,
    Credential,
    GitHook,
    GitConfig,
    /// A `.git` file or a `commondir`, which says where git's hooks and config are.
    GitPointer,
    /// A `HEAD` outside a git directory, which would make its folder one.
    GitHead,
    /// What a folder inside a git directory lacks to be one, where git itself puts a `HEAD`.
    GitObjects,
    AutoRun,
}

/// A path that is guarded because of where the host's links or git's config lead.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guard {
    /// Relative to the workspace.
    pub path: Raw,
    /// Also guards everything below it.
    pub subtree: bool,
    pub kind: GuardKind,
}

impl GuardKind {
    pub fn verdict(self) -> Verdict {
        if matches!(self, Self::SelfProtection | Self::Credential) { Verdict::Deny } else { Verdict::Ask }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::SelfProtection => "A session cannot change its own contract.",
            Self::Credential => "Files of this name hold credentials.",
            Self::GitHook => "The host's git would run this hook.",
            Self::GitConfig => "The host's git runs what its config names.",
            Self::GitPointer => "This tells the host's git where its hooks and config are.",
            Self::GitHead | Self::GitObjects => {
                "The host's git would take this folder for a repository, and run what its config names."
            }
            Self::AutoRun => "A shell, editor or agent on the host would act on this file unprompted.",
        }
    }

    pub fn is_git(self) -> bool {
        matches!(self, Self::GitHook | Self::GitConfig | Self::GitPointer | Self::GitHead | Self::GitObjects)
    }
}

/// What a match of a built-in glob means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Guards(GuardKind),
    /// Takes the file out of that group.
    Exempts(GuardKind),
    /// Other people's packages, which the credential and auto-run groups skip. git's guards do not:
    /// an entry in the index makes the host's `git status` enter a repository there.
    Vendored,
}

use GuardKind::{AutoRun, Credential, GitConfig, GitHead, GitHook, GitObjects, GitPointer, SelfProtection};

pub(crate) const TABLE: &[(Role, &[&str])] = &[
    // Realm writes the drafts of files that it has checked to `.realm.installing*`. The empty
    // choice tells the workspace's own `.deepcode` from the others, so that none is moved there.
    (
        Role::Guards(SelfProtection),
        &["**/.realm", "**/.realm.installing*", "**/.realm/**", "{,**/}.deepcode/file-contract.{yaml,yml}"],
    ),
    (
        Role::Guards(Credential),
        &[
            "**/.env",
            "**/.env.*",
            "**/id_{rsa,dsa,ecdsa,ed25519}{,_sk}",
            "**/.ssh/id_*",
            "**/.netrc",
            "**/.git-credentials",
            "**/.aws/credentials",
            "**/.kube/config",
            "**/.docker/config.json",
        ],
    ),
    (Role::Exempts(Credential), &["**/.env{,.*}.{example,sample,template,dist}", "**/.ssh/id_*.pub"]),
    (Role::Guards(GitHook), &["**/*.git/hooks{,/**}", "**/*.git/{modules,worktrees}/**/hooks{,/**}"]),
    (Role::Exempts(GitHook), &["**/*.sample"]),
    (
        Role::Guards(GitConfig),
        &["**/*.git/config{,.worktree}", "**/*.git/{modules,worktrees}/**/config{,.worktree}"],
    ),
    // A `commondir` leads two folders up, so the automaton must tell its depths apart.
    (
        Role::Guards(GitPointer),
        &[
            "**/.git",
            "**/*.git{,/modules,/worktrees}/commondir",
            "**/*.git/{modules,worktrees}/*/**/commondir",
        ],
    ),
    (Role::Guards(GitHead), &["**/HEAD"]),
    // First where config and hooks are guarded. In the rest a branch may have those names.
    (Role::Exempts(GitHead), &["**/*.git/{,{modules,worktrees}/**/}HEAD"]),
    (Role::Exempts(GitHead), &["**/*.git/{logs,sequencer,{,logs/}refs/{,prefetch/}remotes/*}/HEAD"]),
    (
        Role::Guards(GitObjects),
        &["**/*.git/{logs,sequencer,{,logs/}refs/{,prefetch/}remotes/*}/{objects,commondir}"],
    ),
    (
        Role::Guards(AutoRun),
        &[
            "**/.envrc",
            "**/.vscode/{tasks,settings,mcp}.json",
            "**/*.code-workspace",
            "**/.zed/{tasks,settings}.json",
            "**/.idea/{workspace,watcherTasks,startup}.xml",
            "**/.{exrc,nvimrc,nvim.lua}",
            "**/.mcp.json",
            "**/.claude/settings{,.local}.json",
            "**/.claude/hooks/**",
            "**/.codex/{config.toml,hooks.json}",
            "**/.cursor/{mcp,hooks}.json",
            "**/.deepcode/settings{,.local}.json",
            "**/.gemini/settings.json",
            "**/opencode.json{,c}",
            "**/.opencode/{plugin,tool}{,s}/**",
            "**/.aider.conf.yml",
        ],
    ),
    (Role::Vendored, &["**/{node_modules,site-packages}/**"]),
];
