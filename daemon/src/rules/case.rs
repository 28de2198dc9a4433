//! Whether a workspace's file system ignores case, found without writing to it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// `FS_CASEFOLD_FL`, with which ext4, f2fs and tmpfs mark a folder that ignores case.
const CASEFOLD: u32 = 0x4000_0000;

pub fn is_ignored(workspace: &Path) -> bool {
    // An empty workspace has no name to try, but the folders above it do.
    let folds = || {
        File::open(workspace).is_ok_and(|folder| {
            rustix::fs::ioctl_getflags(folder).is_ok_and(|flags| flags.bits() & CASEFOLD != 0)
        })
    };
    probe(workspace).unwrap_or_else(|| folds() || workspace.ancestors().skip(1).find_map(probe) == Some(true))
}

/// Looks up one of the folder's names in the other case. `None` if no name has one.
fn probe(folder: &Path) -> Option<bool> {
    let names = || fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let name = names().find(|name| name.as_bytes().iter().any(u8::is_ascii_alphabetic))?;
    let flip = |byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { *byte };
    let twin = OsString::from_vec(name.as_bytes().iter().map(flip).collect());
    Some(folder.join(&twin).symlink_metadata().is_ok() && names().all(|name| name != twin))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_names_for_one_file_do_not_pass_for_ignored_case() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("name"), "").unwrap();
        fs::hard_link(folder.path().join("name"), folder.path().join("NAME")).unwrap();
        assert!(!is_ignored(folder.path()));
    }
}
