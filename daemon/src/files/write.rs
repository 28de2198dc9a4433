//! Replacing a file atomically: a draft beside it, then a rename.

use std::cell::LazyCell;
use std::fs::{File, Metadata, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::sync::Mutex;

use realm_proto::api::{FileWriteParams, FileWritten};
use realm_proto::{Access as Axis, Code, Error, bytes};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::place::{Held, Place};
use super::{Access, Refusal, judge, sha256};

/// The built-in rules cover this name, so no session can open or move a draft.
const DRAFT_PREFIX: &str = ".realm.installing-";

/// Writes to one path take turns, so that of two with the same `ifMatchSha256` only one succeeds.
static TURNS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];

pub fn write(access: Access<'_>, params: &FileWriteParams) -> Result<FileWritten, Refusal> {
    let place = Place::find(access.workspace, params.path.as_deref(), params.path_base64.as_deref())?;
    let content = bytes::join("content", params.content.as_deref(), params.content_base64.as_deref())?;
    place.check_size(content.len() as u64)?;
    let turn = BuildHasherDefault::<DefaultHasher>::new().hash_one(place.on_host()) as usize % TURNS.len();
    let _turn = TURNS[turn].lock().unwrap();

    let old = place.open_file()?;
    let old_content = LazyCell::new(|| old.as_ref().map(Held::content));
    let has_no_secret =
        || old_content.as_ref().is_none_or(|content| judge::is_in_index(access, &place, content));
    judge::require_unlocked(access, &place)?;
    judge::permit(access, &place, Axis::Write, has_no_secret)?;
    if let Some(expected) = &params.if_match_sha256 {
        // The outcome tells of the content.
        judge::permit(access, &place, Axis::Read, has_no_secret)?;
        if !old_content.clone().transpose()?.is_some_and(|old| sha256(&old).eq_ignore_ascii_case(expected)) {
            return Err(conflict(&place).into());
        }
    }

    let draft = Draft::create(open_folder(access, &place)?, old.as_ref().map(|old| &old.metadata), &content);
    let draft = draft.map_err(|error| place.explain(error))?;
    // Storing the draft took time, in which a command may have changed what was relied on.
    let version = |file: &Held<'_>| (file.metadata.ino(), file.metadata.ctime(), file.metadata.ctime_nsec());
    let relied_on_old = LazyCell::get(&old_content).is_some();
    if relied_on_old && place.open_file()?.as_ref().map(version) != old.as_ref().map(version) {
        return Err(conflict(&place).into());
    }
    judge::require_unlocked(access, &place)?;
    draft.install(&place).map_err(|error| place.explain(error))?;
    Ok(FileWritten { sha256: sha256(&content) })
}

fn conflict(place: &Place<'_>) -> Error {
    Error::new(
        Code::WriteConflict,
        format!("{place} has changed or is gone"),
        "read it again, and redo the edit",
    )
}

/// The file's folder. Missing ones are made, but none unless the rules allow them all.
fn open_folder(access: Access<'_>, place: &Place<'_>) -> Result<OwnedFd, Refusal> {
    let open = |name: &Path| place.open(name, OFlags::PATH | OFlags::DIRECTORY);
    let folders = place.real.ancestors().skip(1).filter(|name| name.file_name().is_some());
    let missing: Vec<&Path> = folders.take_while(|name| matches!(open(name), Err(Errno::NOENT))).collect();
    missing.iter().try_for_each(|name| judge::permit_new_folder(access, name))?;
    for name in missing.into_iter().rev() {
        let (parent, last) = split(name);
        match open(parent).and_then(|parent| rustix::fs::mkdirat(parent, last, Mode::from(0o777))) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(place.explain(error).into()),
        }
    }
    Ok(open(split(&place.real).0).map_err(|error| place.explain(error))?)
}

fn split(name: &Path) -> (&Path, &Path) {
    (name.parent().unwrap_or(name), name.file_name().unwrap_or_default().as_ref())
}

/// Removed on drop, unless it was installed.
struct Draft {
    folder: OwnedFd,
    name: String,
}

impl Draft {
    fn create(folder: OwnedFd, like: Option<&Metadata>, content: &[u8]) -> io::Result<Self> {
        let name = format!("{DRAFT_PREFIX}{:016x}", RandomState::new().hash_one(()));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from(if like.is_some() { 0o600 } else { 0o666 });
        let mut file = File::from(rustix::fs::openat(&folder, &name, flags, mode)?);
        let draft = Self { folder, name };
        file.write_all(content)?;
        if let Some(old) = like {
            // Another user's file becomes ours, as in any editor that saves by rename.
            let _ = fchown(&file, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&file, None, Some(old.gid())));
            file.set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
        }
        file.sync_data()?;
        Ok(draft)
    }

    fn install(self, place: &Place<'_>) -> Result<(), Errno> {
        // By name again: if the folder was moved meanwhile, the draft is not found there.
        let (parent, last) = split(&place.real);
        let folder = place.open(parent, OFlags::PATH | OFlags::DIRECTORY)?;
        rustix::fs::renameat(&folder, &self.name, &folder, last)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = rustix::fs::unlinkat(&self.folder, &self.name, AtFlags::empty());
    }
}
