//! The file API: an editor's reads and writes, under the rules that bind the session's commands.

mod place;
mod refusal;
mod write;

use std::path::{Path, PathBuf};

use realm_judge::{Hearing, Wanted, digest};
use realm_proto::api::{Entries, Entry, EntryKind, FileContent, PathParams};
use realm_proto::{Code, Error, bytes};
use rustix::fs::{AtFlags, Dir, FileType, OFlags};

use self::place::Place;
pub use self::refusal::Refusal;
pub use self::write::{make_refused, write};

/// Even if JSON escapes every byte, such a file fits one message.
const MAX_FILE_BYTES: usize = 10 << 20;
const MAX_ENTRIES: usize = 500_000;

/// What one request may do.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub workspace: &'a Path,
    pub hearing: Hearing<'a>,
    /// What the workspace's keepers lock, to order their changes.
    pub order: &'a Path,
}

pub fn read(access: Access<'_>, params: &PathParams) -> Result<FileContent, Refusal> {
    let place = Place::of(access.workspace, params)?;
    let file = place.open_file()?.ok_or_else(|| place.explain(rustix::io::Errno::NOENT))?;
    // The verdict comes second, as it may rest on the bytes being those that git tracks.
    let content = file.content();
    let allowed = access.hearing.may_open(place.resolved.name(), &file.stat, Wanted::READ);
    allowed.map_err(|stop| Refusal::of(stop, &access.hearing, &place))?;
    let content = content?;
    let sha256 = digest(&content);
    Ok(match String::from_utf8(content) {
        Ok(text) => FileContent { content: Some(text), content_base64: None, sha256 },
        Err(raw) => {
            FileContent { content: None, content_base64: Some(bytes::encode(raw.as_bytes())), sha256 }
        }
    })
}

/// No rule hides a name, here as in the sandbox. Without a path, this lists the workspace.
pub fn list(access: Access<'_>, params: &PathParams) -> Result<Entries, Refusal> {
    let path = params.path.as_deref().unwrap_or(".");
    let place = Place::find(access.workspace, Some(path), params.path_base64.as_deref())?;
    let folder = place.open(OFlags::RDONLY | OFlags::DIRECTORY).map_err(|error| place.explain(error))?;
    let mut entries = Vec::new();
    for found in Dir::read_from(&folder).map_err(|error| place.explain(error))? {
        let found = found.map_err(|error| place.explain(error))?;
        if matches!(found.file_name().to_bytes(), b"." | b"..") {
            continue;
        }
        if entries.len() == MAX_ENTRIES {
            let cause = format!("{place} has over {MAX_ENTRIES} entries");
            return Err(Error::new(Code::LimitExceeded, cause, "list it with a command").into());
        }
        let kind = match found.file_type() {
            FileType::Unknown => rustix::fs::statat(&folder, found.file_name(), AtFlags::SYMLINK_NOFOLLOW)
                .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
            known => known,
        };
        let (name, name_base64) = bytes::split(found.file_name().to_bytes());
        entries.push(Entry { name, name_base64, kind: entry_kind(kind) });
    }
    entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    Ok(Entries { entries })
}

/// Where a path in the workspace leads on the host, whether or not anything is there.
pub fn real_path(workspace: &Path, params: &PathParams) -> Result<PathBuf, Error> {
    Ok(Place::of(workspace, params)?.on_host().into())
}

fn entry_kind(kind: FileType) -> EntryKind {
    match kind {
        FileType::RegularFile => EntryKind::File,
        FileType::Directory => EntryKind::Directory,
        FileType::Symlink => EntryKind::Symlink,
        _ => EntryKind::Other,
    }
}
