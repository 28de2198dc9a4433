//! Second names that a file system gives a file, such as `ENV~1` for `.env` on NTFS.
//!
//! Rules are written for the names that a folder lists. Windows file systems also answer to short
//! names, trailing dots and `name:stream`, and those that fold case also equate accents. Rather than
//! model each of them, this asks the file system: a name that it finds but does not list is an alias.
//! Only names that [`may_be_alias`] pay for that. Case alone is left to the rules, which can ignore it.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Dir, Mode, OFlags, fstatfs, ioctl_getflags, openat};
use rustix::io::{Errno, Result};

use crate::path;
use crate::stat::Stat;

/// The magic numbers of btrfs, XFS, ramfs, squashfs, EROFS, proc, sysfs, cgroup, cgroup2 and devpts.
const EXACT: [u32; 10] = [
    0x9123_683e,
    0x5846_5342,
    0x8584_58f6,
    0x7371_7368,
    0xe0f5_e1e2,
    0x9fa0,
    0x6265_6572,
    0x0027_e0eb,
    0x6367_7270,
    0x1cd1,
];
/// Those of ext4, tmpfs, overlayfs, f2fs and bcachefs, which are exact unless a folder has [`CASEFOLD`].
const EXACT_BY_DEFAULT: [u32; 5] = [0xef53, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0xca45_1a4e];
/// `FS_CASEFOLD_FL`.
const CASEFOLD: u32 = 0x4000_0000;

const NO_LONG_NAME: &str = "It is a second name of some file. Use the name that its folder lists.";
const OTHER_NAME: &str = "This file system may take it for another name.";

/// What a name in a folder stands for.
#[derive(Debug, PartialEq, Eq)]
pub enum Name {
    /// It is listed, or its folder has no aliases.
    Itself,
    /// Nothing has it, and a new file would get this very name.
    Missing,
    AliasOf(Vec<u8>),
    /// It cannot be judged, for this reason.
    Refused(&'static str),
}

/// Whether any name in `path` has the look of an alias. It makes no system call.
pub fn may_be_alias(path: &[u8]) -> bool {
    path.iter().enumerate().any(|(at, byte)| match byte {
        0x80.. | b':' | b'\\' => true,
        b'~' => path.get(at + 1).is_some_and(u8::is_ascii_alphanumeric),
        b'.' | b' ' => {
            path.get(at + 1).is_none_or(|&next| next == b'/')
                && !matches!(path::last_name(&path[..=at]), b"." | b"..")
        }
        _ => false,
    })
}

pub fn look_up(folder: impl AsFd, name: &[u8]) -> Result<Name> {
    let folder = folder.as_fd();
    if !may_be_alias(name) || is_exact(folder, name)? {
        return Ok(Name::Itself);
    }
    let inode = match Stat::at(folder, name) {
        Err(Errno::NOENT) if may_become_another(folder, name) => return Ok(Name::Refused(OTHER_NAME)),
        Err(Errno::NOENT) => return Ok(Name::Missing),
        found => found?.identity.inode,
    };
    let lower_case = |name| std::str::from_utf8(name).map(str::to_lowercase).ok();
    let mut same_file = Vec::new();
    for entry in Dir::new(open_to_list(folder)?)? {
        let entry = entry?;
        let listed = entry.file_name().to_bytes();
        if listed == name {
            return Ok(Name::Itself);
        }
        same_file.extend((entry.ino() == inode).then(|| listed.to_vec()));
    }
    Ok(match &same_file[..] {
        // Keeping this spelling lets a rename change a name's case.
        [long] if lower_case(name).is_some_and(|name| Some(name) == lower_case(long)) => Name::Itself,
        // A stream has its file's inode, but other bytes.
        [long] if !name.contains(&b':') && !matches!(&long[..], b"." | b"..") => Name::AliasOf(long.clone()),
        _ => Name::Refused(NO_LONG_NAME),
    })
}

/// Spells `relative`, a path with no link or `..` below the folder `top`, as its folders list it.
/// Its end need not exist. A name that cannot be judged is a `PermissionDenied` that says why.
pub fn long_path(top: &Path, relative: &Path) -> io::Result<PathBuf> {
    let relative = relative.as_os_str().as_bytes();
    if !may_be_alias(relative) {
        return Ok(OsStr::from_bytes(relative).into());
    }
    let (mut folder, mut long_path, mut exists) = (hold_folder(CWD, top)?, PathBuf::new(), true);
    for name in path::segments(relative) {
        let found = match exists {
            true => look_up(&folder, name)?,
            // Folders that are yet to be made will treat names as the last one that exists does.
            false if may_become_another(folder.as_fd(), name) && !is_exact(folder.as_fd(), name)? => {
                Name::Refused(OTHER_NAME)
            }
            false => Name::Missing,
        };
        let name = OsStr::from_bytes(match &found {
            Name::Itself | Name::Missing => name,
            Name::AliasOf(long) => long,
            Name::Refused(why) => return Err(io::Error::new(io::ErrorKind::PermissionDenied, *why)),
        });
        long_path.push(name);
        match hold_folder(&folder, name) {
            Ok(inner) if exists => folder = inner,
            _ => exists = false,
        }
    }
    Ok(long_path)
}

/// Whether the folder compares `name` byte for byte. A file system that is not known may not.
pub fn is_exact(folder: BorrowedFd<'_>, name: &[u8]) -> Result<bool> {
    let kind = fstatfs(folder)?.f_type as u32;
    if !EXACT_BY_DEFAULT.contains(&kind) {
        return Ok(EXACT.contains(&kind));
    }
    if name.is_ascii() {
        return Ok(true);
    }
    Ok(match open_to_list(folder) {
        Ok(listing) => !ioctl_getflags(listing).is_ok_and(|flags| flags.bits() & CASEFOLD != 0),
        // The flag cannot be read without the right to list the folder.
        Err(_) => !passes_for_ascii(name) && !has_twin_in_other_case(folder, name),
    })
}

fn has_twin_in_other_case(folder: BorrowedFd<'_>, name: &[u8]) -> bool {
    let Ok(name) = std::str::from_utf8(name) else { return false };
    let identity = |name: &str| Stat::at(folder, name).ok().map(|stat| stat.identity);
    let is_twin =
        |other: &String| other != name && identity(other).is_some_and(|it| Some(it) == identity(name));
    [name.to_lowercase(), name.to_uppercase()].iter().any(is_twin)
}

/// Whether creating `name` could create a file by another name, as `.envrc.` makes `.envrc` on vfat.
fn may_become_another(folder: BorrowedFd<'_>, name: &[u8]) -> bool {
    // Where `name:stream` works, a lone colon stands for the folder itself.
    let names_a_stream = || name.contains(&b':') && Stat::at(folder, ":").is_ok();
    matches!(name.last(), Some(b'.' | b' '))
        || name.contains(&b'\\')
        || memchr::memmem::find(name, b":$").is_some()
        || names_a_stream()
        || passes_for_ascii(name)
}

fn passes_for_ascii(name: &[u8]) -> bool {
    let text = String::from_utf8_lossy(name);
    !name.is_ascii() && text.chars().all(|letter| letter.is_ascii() || folds_into_ascii(letter))
}

/// Invisible characters, which folding drops; the long s, the Kelvin sign, and Latin ligatures.
fn folds_into_ascii(letter: char) -> bool {
    matches!(letter as u32,
        0xad | 0x34f | 0x180b..=0x180f | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f
        | 0xfe00..=0xfe0f | 0xfeff | 0xe0000..=0xe0fff | 0x17f | 0x212a | 0xfb00..=0xfb06)
}

fn open_to_list(folder: BorrowedFd<'_>) -> Result<OwnedFd> {
    openat(folder, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
}

fn hold_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> Result<OwnedFd> {
    openat(parent, name, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_need_no_look_up() {
        for path in ["/src/../a b/./main.rs", "notes.txt~", "~/.env", ".", "a/.."] {
            assert!(!may_be_alias(path.as_bytes()), "{path}");
        }
        for path in ["ENV~1", "GIT~1/hooks", ".git./hooks", ".env ", "...", ".env:s", "a\\b", "cle\u{301}"] {
            assert!(may_be_alias(path.as_bytes()), "{path}");
        }
    }

    #[test]
    fn a_path_on_an_exact_file_system_stays_as_it_is() {
        let path = Path::new("self/NEW~1/a:$b.");
        assert_eq!(long_path("/proc".as_ref(), path).unwrap(), path);
    }
}
