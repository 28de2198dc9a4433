//! Resolves a caller's path as the kernel would for that caller, to something that the gate holds.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, openat, openat2};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use super::caller::{field, read_whole};
use super::decode::At;
use super::path::{self, Bytes};
use super::stat::Stat;
use super::worker::{Call, without_ptrace};
use super::{Gate, HANDLE};
use crate::plan::Area;

const MAX_LINKS: u32 = 40;

/// Where something is in the sandbox.
#[derive(Clone)]
pub struct Location {
    /// Absolute, and through no link.
    pub path: Bytes,
    pub area: Area,
    /// How the path was spelled at each link in the workspace that it went through.
    pub spelled: Vec<Bytes>,
}

pub struct Object {
    pub fd: OwnedFd,
    pub stat: Stat,
    pub site: Site,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Site {
    At(Location),
    /// No path in the sandbox leads to it. It has the flags of the descriptor that did.
    Nowhere(OFlags),
}

/// A name in a folder, whether or not it exists.
pub struct Entry<'a> {
    pub folder: Folder<'a>,
    pub mount: u64,
    /// With its trailing slash, which the kernel has rules for.
    pub name: Bytes,
    pub location: Location,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
pub enum Found<'a> {
    Object(Object),
    Missing(Entry<'a>),
}

pub enum Folder<'a> {
    Root(BorrowedFd<'a>),
    Held(OwnedFd),
}

impl AsFd for Folder<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Root(root) => *root,
            Self::Held(folder) => folder.as_fd(),
        }
    }
}

impl Entry<'_> {
    pub fn bare_name(&self) -> &[u8] {
        trim_slashes(&self.name)
    }

    /// `.`, `..` and `/`, for which the kernel refuses every change of a name.
    pub fn is_no_name(&self) -> bool {
        matches!(self.bare_name(), b"" | b"." | b"..")
    }

    pub fn stat(&self) -> Result<Option<Stat>> {
        match Stat::at(&self.folder, self.bare_name()) {
            Err(Errno::NOENT) => Ok(None),
            stat => stat.map(Some),
        }
    }

    pub fn hold(&self) -> Result<OwnedFd> {
        openat(&self.folder, self.bare_name(), HANDLE | OFlags::NOFOLLOW, Mode::empty())
    }
}

impl Found<'_> {
    pub fn existing(self) -> Result<Object> {
        match self {
            Self::Object(object) => Ok(object),
            Self::Missing(_) => Err(Errno::NOENT),
        }
    }
}

impl<'a> Call<'a> {
    /// The folder that `at` starts from, and its path.
    pub fn start_of(&self, at: &At) -> Result<(Folder<'a>, Bytes)> {
        match at.path.first() {
            None => Err(Errno::NOENT),
            Some(b'/') => Ok((Folder::Root(self.gate.root.as_fd()), Bytes::new())),
            Some(_) => {
                let folder = self.directory_argument(at.directory)?;
                let path = self.gate.path_of(folder.as_fd())?;
                Ok((Folder::Held(folder), path))
            }
        }
    }

    fn directory_argument(&self, number: i32) -> Result<OwnedFd> {
        if number == libc::AT_FDCWD {
            self.caller.current_directory()
        } else {
            self.caller.descriptor(number)
        }
    }

    /// For a call that makes or removes the last name itself.
    pub fn entry(&self, at: &At) -> Result<Entry<'a>> {
        let mut walk = Walk::new(self, at)?;
        let name = walk.reach_last_name()?;
        walk.into_entry(name)
    }

    pub fn find(&self, at: &At, follow: bool) -> Result<Found<'a>> {
        let mut walk = Walk::new(self, at)?;
        loop {
            let name = walk.reach_last_name()?;
            let (bare, wants_folder) = (trim_slashes(&name), name.ends_with(b"/"));
            walk.rest = Bytes::from_slice(&name[bare.len()..]);
            let object = match walk.step(if bare.is_empty() { b"." } else { bare }, follow || wants_folder) {
                Ok(Step::Link) => continue,
                Ok(Step::Plain(fd, stat)) => {
                    Object { fd, stat, site: Site::At(walk.into_location(stat.mount)?) }
                }
                Ok(Step::Descriptor(fd, flags)) => self.gate.place(fd, flags)?,
                Err(Errno::NOENT) => return walk.into_entry(name).map(Found::Missing),
                Err(errno) => return Err(errno),
            };
            return if wants_folder && !object.stat.is_dir() {
                Err(Errno::NOTDIR)
            } else {
                Ok(Found::Object(object))
            };
        }
    }

    /// An existing object, as `AT_EMPTY_PATH` and `AT_SYMLINK_NOFOLLOW` have it.
    pub fn object(&self, at: &At, flags: AtFlags) -> Result<Object> {
        if at.path.is_empty() && flags.contains(AtFlags::EMPTY_PATH) {
            return self.held_by_caller(self.directory_argument(at.directory)?);
        }
        self.find(at, !flags.contains(AtFlags::SYMLINK_NOFOLLOW))?.existing()
    }

    pub fn held_by_caller(&self, fd: OwnedFd) -> Result<Object> {
        let flags = rustix::fs::fcntl_getfl(&fd)?;
        self.gate.place(fd, flags)
    }

    /// Runs a resolution so that no folder moves under it. Not for a holder of the lock.
    pub fn steadily<T>(&self, resolve: impl Fn() -> Result<T>) -> Result<T> {
        self.gate.moves.undisturbed(&resolve).unwrap_or_else(|| {
            let _order = self.thread.order.shared()?;
            resolve()
        })
    }
}

impl Gate {
    pub(super) fn path_of(&self, held: BorrowedFd<'_>) -> Result<Bytes> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        match rustix::fs::readlinkat_raw(&self.host.own_descriptors, DecInt::from_fd(held), &mut buffer) {
            Ok((path, _)) => Ok(Bytes::from_slice(trim_slashes(path))),
            Err(Errno::NAMETOOLONG) => self.path_of_deep(held),
            Err(errno) => Err(errno),
        }
    }

    /// The kernel names no path over 4096 bytes, but `rm -r` must still get to the bottom of one.
    fn path_of_deep(&self, folder: BorrowedFd<'_>) -> Result<Bytes> {
        let (mut here, mut names) =
            (openat(folder, ".", HANDLE, Mode::empty()).or(Err(Errno::NAMETOOLONG))?, Vec::new());
        loop {
            let inode = Stat::of(&here)?.identity.inode;
            here = openat(&here, "..", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
            let entry = rustix::fs::Dir::read_from(&here)?.flatten().find(|entry| entry.ino() == inode);
            names.push(entry.ok_or(Errno::NOENT)?.file_name().to_bytes().to_vec());
            if let Ok(above) = rustix::fs::readlinkat(&self.host.own_descriptors, DecInt::from_fd(&here), [])
            {
                names.reverse();
                return Ok(path::join(above.as_bytes(), &names.join(&b'/')));
            }
        }
    }

    /// Finds the path in the sandbox that leads to a descriptor's file, if one does.
    fn place(&self, fd: OwnedFd, flags: OFlags) -> Result<Object> {
        let (stat, path) = (Stat::of(&fd)?, self.path_of(fd.as_fd())?);
        let at = |area| Site::At(Location { path: path.clone(), area, spelled: Vec::new() });
        if let Some(area) = self.places.area(stat.mount, &path).filter(|_| !path.ends_with(b" (deleted)")) {
            return Ok(Object { fd, stat, site: at(area) });
        }
        // It may have come in from the host, where the same file is on another mount.
        if path.starts_with(b"/")
            && let Ok(twin) = openat2(
                &self.root,
                &path[..],
                HANDLE | OFlags::NOFOLLOW,
                Mode::empty(),
                ResolveFlags::NO_SYMLINKS,
            )
            && let Some(stat) = Stat::of(&twin).ok().filter(|twin| twin.identity == stat.identity)
            && let Some(area) = self.places.area(stat.mount, &path)
        {
            return Ok(Object { fd: twin, stat, site: at(area) });
        }
        Ok(Object { fd, stat, site: Site::Nowhere(flags) })
    }
}

struct Walk<'a, 'c> {
    call: &'c Call<'a>,
    folder: Folder<'a>,
    path: Bytes,
    /// What is left to resolve.
    rest: Bytes,
    spelled: Vec<Bytes>,
    links: u32,
}

enum Step {
    Plain(OwnedFd, Stat),
    /// The link's text is now the start of what is left.
    Link,
    /// A link in `/proc` that stands for something a process has open, with these flags.
    Descriptor(OwnedFd, OFlags),
}

impl<'a, 'c> Walk<'a, 'c> {
    fn new(call: &'c Call<'a>, at: &At) -> Result<Self> {
        let (folder, path) = call.start_of(at)?;
        Ok(Self { call, folder, path, rest: Bytes::from_slice(&at.path), spelled: Vec::new(), links: 0 })
    }

    fn reach_last_name(&mut self) -> Result<Bytes> {
        let mut may_be_plain = true;
        loop {
            let rest = std::mem::take(&mut self.rest);
            let trimmed = trim_slashes(&rest);
            let (folders, name) = rest.split_at(trimmed.len() - path::last_name(trimmed).len());
            let folders = &folders[folders.iter().take_while(|&&byte| byte == b'/').count()..];
            if path::segments(folders).next().is_none() {
                return Ok(Bytes::from_slice(name));
            }
            if may_be_plain && !path::climbs(folders) && path::below(b"/proc", &self.path).is_none() {
                match openat2(&self.folder, folders, HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
                    Err(Errno::LOOP | Errno::NAMETOOLONG) => {}
                    folder => {
                        self.folder = Folder::Held(folder?);
                        path::push(&mut self.path, folders);
                        return Ok(Bytes::from_slice(name));
                    }
                }
            }
            let (first, others) = folders.split_at(memchr::memchr(b'/', folders).unwrap_or(folders.len()));
            self.rest = Bytes::from_slice(others);
            self.rest.extend_from_slice(name);
            let step = self.step(first, true)?;
            may_be_plain = first == b".." || !matches!(step, Step::Plain(..));
            match step {
                Step::Link => {}
                Step::Plain(folder, _) => self.folder = Folder::Held(folder),
                Step::Descriptor(folder, _) => {
                    self.path = self.call.gate.path_of(folder.as_fd())?;
                    self.folder = Folder::Held(folder);
                }
            }
        }
    }

    fn step(&mut self, name: &[u8], follow: bool) -> Result<Step> {
        if follow && let Some(step) = self.own_descriptor(name)? {
            return Ok(step);
        }
        let fd = openat(&self.folder, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
        let stat = Stat::of(&fd)?;
        if !(follow && stat.is_symlink()) {
            // Asked of the kernel, since the folder may have moved since the walk went down into it.
            if name == b".." {
                self.path = self.call.gate.path_of(fd.as_fd())?;
            } else {
                path::push(&mut self.path, name);
            }
            return Ok(Step::Plain(fd, stat));
        }
        self.links += 1;
        if self.links > MAX_LINKS {
            return Err(Errno::LOOP);
        }
        let in_session = |id| self.call.caller.status()?.number(id, 10);
        let text = match (&self.path[..], name) {
            (b"/proc", b"self") => in_session("NStgid")?.to_string().into_bytes(),
            (b"/proc", b"thread-self") => {
                format!("{}/task/{}", in_session("NStgid")?, in_session("NSpid")?).into()
            }
            (folder, _) if process_of(folder).is_some() => return self.follow_into_process(name),
            _ => rustix::fs::readlinkat(&fd, "", [])?.into_bytes(),
        };
        let link = path::join(&self.path, name);
        if self.call.gate.places.in_contract(&link).is_some() {
            self.spelled.push(path::join(&link, &self.rest));
        }
        if text.starts_with(b"/") {
            (self.folder, self.path) = (Folder::Root(self.call.gate.root.as_fd()), Bytes::new());
        }
        self.rest.insert_from_slice(0, &text);
        Ok(Step::Link)
    }

    /// The caller's own `/proc/PID/fd/N`, which is closed to others if it is not dumpable.
    fn own_descriptor(&self, name: &[u8]) -> Result<Option<Step>> {
        let is_own = || self.path.ends_with(b"/fd") && self.call.is_own_process(&self.path);
        let Some(number) = number(name).filter(|_| is_own()) else { return Ok(None) };
        let fd = self.call.caller.descriptor(number as i32).or(Err(Errno::NOENT))?;
        let flags = rustix::fs::fcntl_getfl(&fd)?;
        Ok(Some(Step::Descriptor(fd, flags)))
    }

    fn follow_into_process(&self, name: &[u8]) -> Result<Step> {
        let fd = self.call.as_caller_in(&self.path, || openat(&self.folder, name, HANDLE, Mode::empty()))?;
        if !self.path.ends_with(b"/fd") {
            return Ok(Step::Descriptor(fd, OFlags::RDONLY));
        }
        // The process may have put another file at that number since, so the inode must agree.
        let info = read_whole(openat(
            &self.folder,
            [b"../fdinfo/", name].concat(),
            OFlags::CLOEXEC,
            Mode::empty(),
        )?)?;
        let stat = Stat::of(&fd)?;
        let agrees =
            (field(&info, "ino", 10)?, field(&info, "mnt_id", 10)?) == (stat.identity.inode, stat.mount);
        let flags =
            if agrees { OFlags::from_bits_retain(field(&info, "flags", 8)? as u32) } else { OFlags::PATH };
        Ok(Step::Descriptor(fd, flags))
    }

    /// What cannot be placed is denied.
    fn into_location(self, mount: u64) -> Result<Location> {
        let area = self.call.gate.places.area(mount, &self.path).ok_or(Errno::ACCESS)?;
        Ok(Location { path: self.path, area, spelled: self.spelled })
    }

    fn into_entry(mut self, name: Bytes) -> Result<Entry<'a>> {
        let folder = Stat::of(&self.folder)?;
        if !folder.is_dir() {
            return Err(Errno::NOTDIR);
        }
        let area = self.call.gate.places.area(folder.mount, &self.path).ok_or(Errno::ACCESS)?;
        path::push(&mut self.path, &name);
        let location = Location { path: self.path, area, spelled: self.spelled };
        Ok(Entry { folder: self.folder, mount: folder.mount, name, location })
    }
}

impl Call<'_> {
    /// Whether `path` is in the caller's own directory in `/proc`.
    pub fn is_own_process(&self, path: &[u8]) -> bool {
        process_of(path).is_some_and(|pid| {
            self.caller.status().and_then(|status| status.number("NStgid", 10)) == Ok(pid.into())
        })
    }

    /// Runs `open`, of something at `path`, with no more access to a process than the caller has.
    pub fn as_caller_in<T>(&self, path: &[u8], open: impl FnOnce() -> Result<T>) -> Result<T> {
        if process_of(path).is_some() && !self.is_own_process(path) { without_ptrace(open) } else { open() }
    }
}

/// The process whose directory in `/proc` holds `path`.
pub fn process_of(path: &[u8]) -> Option<u32> {
    number(path::segments(path::below(b"/proc", path)?).next()?)
}

/// As `/proc` spells numbers.
fn number(name: &[u8]) -> Option<u32> {
    let is_canonical = name.first().is_some_and(u8::is_ascii_digit) && (name[0] != b'0' || name.len() == 1);
    std::str::from_utf8(name).ok().filter(|_| is_canonical)?.parse().ok()
}

fn trim_slashes(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1)]
}
