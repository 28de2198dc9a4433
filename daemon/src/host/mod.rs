//! What a sandbox gets from the host: mounts, toolchains, git's settings, a private home.
//!
//! Nothing that a session can write may choose what a later one mounts: see [`bounds::Bounds`].

mod bounds;
pub(crate) mod document;
mod etc;
pub(crate) mod git;
mod home;
mod home_files;
mod logins;
mod mounts;
mod search_path;
mod setup;
mod toolchains;
pub(crate) mod watch;

use std::path::Path;

pub(crate) use realm_judge::survey;

pub(crate) use self::home::{exposure, was_git_top};
pub use self::home::{home_store, purge_home};
pub use self::setup::Setup;
use crate::policy::Policy;

/// The profile that a command's name chooses.
pub fn profile_for(policy: &Policy, argv0: &[u8]) -> Option<String> {
    policy.profile_of_program(program_name(argv0)?).map(Into::into)
}

fn program_name(argv0: &[u8]) -> Option<&str> {
    std::str::from_utf8(argv0.rsplit(|&byte| byte == b'/').next()?).ok()
}

/// A path for a message.
pub(crate) fn shown(path: &Path) -> String {
    realm_proto::printable(&path.to_string_lossy()).into_owned()
}
