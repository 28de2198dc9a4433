//! git's config and pointer files, which git rewrites all the time and which rarely matter.
//!
//! The gate reads the new bytes, asks only if they could make the host's git run something, and
//! installs its own copy, so that nobody holds a descriptor to change them afterwards.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use realm_contract::{GuardKind, Kind, Ruling};
use realm_proto::Access;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};

use super::decode::At;
use super::judge::Objection;
use super::path::{self, Bytes};
use super::resolve::{Entry, Location};
use super::stat::Stat;
use super::worker::Call;
use super::{Outcome, Result, Stop};
use crate::git::{MAX_CONFIG_BYTES, risky_keys};

/// Self-protection keeps commands from this name.
const OWN_COPY: &str = ".realm.installing";
const MAX_PENDING: usize = 64;

/// git writes a pointer file in place, so it is given a pipe, whose bytes are installed once it closes.
#[derive(Default)]
pub struct Pointers {
    any: AtomicBool,
    pending: Mutex<Vec<(Bytes, OwnedFd)>>,
}

impl Objection<'_> {
    pub fn is_about_content(&self) -> bool {
        self.is(GuardKind::GitConfig) || self.is(GuardKind::GitPointer)
    }
}

impl<'a> Call<'a> {
    /// `config.lock` is being renamed into place.
    pub fn install_by_rename(
        &self,
        from: &Entry<'_>,
        to: &Entry<'_>,
        objection: Objection<'_>,
    ) -> Result<Outcome> {
        let source = from.hold()?;
        let content = self.content_of(source.as_fd(), MAX_CONFIG_BYTES).ok_or(Errno::ACCESS)?;
        self.install(to, objection, &content, Mode::from_bits_truncate(Stat::of(&source)?.permissions))?;
        rustix::fs::unlinkat(&from.folder, from.bare_name(), AtFlags::empty())?;
        Ok(Outcome::Done)
    }

    /// Needs the order's lock alone.
    fn install(&self, to: &Entry<'_>, objection: Objection<'_>, content: &[u8], mode: Mode) -> Result<()> {
        if let Some(concern) = self.concern(to, objection, content) {
            let reason = format!("{} {concern}", objection.ruling.reason.unwrap_or_default());
            let objection =
                Objection { ruling: Ruling { reason: Some(&reason), ..objection.ruling }, ..objection };
            self.enforce_for(objection, "change", None, Some(content))?;
        }
        let _ = rustix::fs::unlinkat(&to.folder, OWN_COPY, AtFlags::empty());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut copy = File::from(rustix::fs::openat(&to.folder, OWN_COPY, flags, mode)?);
        let mut write = || -> Result<()> {
            copy.write_all(content)?;
            rustix::fs::fchmod(&copy, mode)?;
            Ok(rustix::fs::renameat(&to.folder, OWN_COPY, &to.folder, &to.name[..])?)
        };
        write().inspect_err(|_| _ = rustix::fs::unlinkat(&to.folder, OWN_COPY, AtFlags::empty()))
    }

    /// Why a person should see this change, if they should.
    fn concern(&self, to: &Entry<'_>, objection: Objection<'_>, content: &[u8]) -> Option<String> {
        let path = &to.location.path;
        if objection.is(GuardKind::GitPointer) {
            return (!self.points_at_guarded(path, content))
                .then(|| "It leads to a directory that Realm does not guard.".into());
        }
        let regular = to.hold().ok().filter(|held| Stat::of(held).is_ok_and(|stat| stat.is_file()));
        let old =
            regular.and_then(|held| self.content_of(held.as_fd(), MAX_CONFIG_BYTES)).unwrap_or_default();
        // A submodule's files lie in its superproject, whose top is where `.git/modules` is.
        let is_safe_worktree = |value: &[u8]| {
            let top = memchr::memmem::find(path, b"/.git/modules/").map(|end| &path[..end]);
            let is_below = |top| {
                path::below(top, &path::join(path::parent(path), value)).is_some_and(|rest| !rest.is_empty())
            };
            !value.starts_with(b"/") && path::climbs_only_first(value) && top.is_some_and(is_below)
        };
        let keys = risky_keys(&old, content, is_safe_worktree);
        (!keys.is_empty()).then(|| format!("This sets {:.200}.", keys.join(", ")))
    }

    fn points_at_guarded(&self, pointer: &[u8], content: &[u8]) -> bool {
        let text = match path::last_name(pointer) {
            b".git" => content.strip_prefix(b"gitdir: "),
            b"commondir" => Some(content),
            _ => None,
        };
        let is_plain = |text: &&[u8]| path::climbs_only_first(text) && !text.iter().any(u8::is_ascii_control);
        let Some(text) = text.map(<[u8]>::trim_ascii_end).filter(is_plain) else { return false };
        let is_git_dir =
            |names: &[&[u8]]| matches!(names, [b".git"] | [b".git", b"modules" | b"worktrees", _, ..]);
        // The way there must stay guarded, wherever the pointer's own folder is moved later.
        let places = &self.gate.places;
        if text.starts_with(b"/") {
            let target = path::join(b"", text);
            places
                .in_contract(&target)
                .is_some_and(|name| is_git_dir(&path::segments(&name).collect::<Vec<_>>()))
        } else if path::last_name(pointer) == b".git" {
            is_git_dir(&path::segments(text).skip_while(|name| *name == b"..").collect::<Vec<_>>())
        } else {
            let worktrees = path::parent(path::parent(pointer));
            text == b"../.."
                && path::last_name(worktrees) == b"worktrees"
                && self.as_git_dir(path::parent(worktrees)).is_some()
        }
    }

    /// The rule that guards the config in `folder`, if git could take that for one of its own.
    pub fn as_git_dir(&self, folder: &[u8]) -> Option<Ruling<'a>> {
        self.judge(&path::join(folder, b"config"), Kind::File)?
            .auto_run()
            .filter(|ruling| ruling.guard == Some(GuardKind::GitConfig))
    }

    /// While the workspace's `.git` is elsewhere, nothing says which folders its config makes hooks.
    pub fn leaves_git<'l>(&'l self, from: &'l [u8], to: &'l [u8]) -> Option<Objection<'l>> {
        let path = [from, to]
            .into_iter()
            .find(|path| self.gate.places.in_contract(path).as_deref() == Some(b".git"))?;
        let ruling = self.judge(path, Kind::File)?.ruling(Access::Write);
        Some(Objection { ruling, access: Access::Write, path })
    }

    /// The objection to writing a file, if it is this guard that decides.
    fn guarded_as<'l>(&'l self, location: &'l Location, guard: GuardKind) -> Option<Objection<'l>> {
        self.objection(location, Kind::File, Access::Write, || false).filter(|objection| objection.is(guard))
    }

    /// libgit2 begins a repository with an empty config, which it never writes to. It gets one,
    /// with a descriptor that cannot write.
    pub fn first_config(&self, entry: &Entry<'_>, mode: Mode) -> Result<Option<OwnedFd>> {
        let has = |name: &str| Stat::at(&entry.folder, name).is_ok();
        let is_config = || self.guarded_as(&entry.location, GuardKind::GitConfig).is_some();
        if !(&entry.name[..] == b"config" && has("objects") && !has("HEAD") && is_config()) {
            return Ok(None);
        }
        self.take_callers_umask()?;
        let flags = OFlags::RDONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(Some(rustix::fs::openat(&entry.folder, "config", flags, mode)?))
    }

    /// Gives git a pipe for a pointer file. Any other program is asked about at once, and so gets
    /// an honest error.
    pub fn divert_pointer(&self, location: &Location, flags: OFlags) -> Result<Option<Outcome>> {
        let rewrites =
            flags & (OFlags::ACCMODE | OFlags::TRUNC | OFlags::EXCL) == OFlags::WRONLY | OFlags::TRUNC;
        if !(rewrites
            && matches!(path::last_name(&location.path), b".git" | b"commondir")
            && self.guarded_as(location, GuardKind::GitPointer).is_some()
            && self.caller.program() == "git")
        {
            return Ok(None);
        }
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        let pointers = &self.gate.pointers;
        let mut pending = pointers.pending.lock().unwrap();
        if pending.len() >= MAX_PENDING {
            return Ok(None);
        }
        let number =
            self.gate.listener.inject(self.id, writer.as_fd(), flags.contains(OFlags::CLOEXEC), false)?;
        drop(writer);
        pending.push((location.path.clone(), reader));
        pointers.any.store(true, Ordering::Release);
        self.gate.listener.answer(self.id, Ok(number));
        Ok(Some(Outcome::Answered))
    }

    /// Comes before every call, so that no call finds a written pointer missing.
    pub fn settle_pointers(&self) -> Result<()> {
        let pointers = &self.gate.pointers;
        if !pointers.any.load(Ordering::Acquire) {
            return Ok(());
        }
        let is_closed = |(_, pipe): &mut (Bytes, OwnedFd)| {
            poll(&mut [PollFd::new(pipe, PollFlags::empty())], Some(&Timespec::default())) == Ok(1)
        };
        let mut questions = Vec::new();
        {
            let _order = self.thread.order.alone()?;
            let mut pending = pointers.pending.lock().unwrap();
            for (path, pipe) in pending.extract_if(.., is_closed) {
                let mut content = Vec::new();
                let _ = File::from(pipe).read_to_end(&mut content);
                if let Err(Stop::Ask(asked)) = self.install_pointer(&path, &content) {
                    questions.push((path, content, *asked));
                }
            }
            pointers.any.store(!pending.is_empty(), Ordering::Release);
        }
        for (path, content, asked) in
            questions.into_iter().filter(|(.., asked)| self.ask(&asked.question).is_ok())
        {
            let _order = self.thread.order.alone()?;
            Call { approved: &[asked], ..*self }.install_pointer(&path, &content)?;
        }
        Ok(())
    }

    fn install_pointer(&self, path: &Bytes, content: &[u8]) -> Result<()> {
        let entry = self.entry(&At { directory: libc::AT_FDCWD, path: path.clone() })?;
        let objection = self.guarded_as(&entry.location, GuardKind::GitPointer).ok_or(Errno::ACCESS)?;
        self.install(&entry, objection, content, Mode::from(0o666) - self.caller.umask()?)
    }
}
