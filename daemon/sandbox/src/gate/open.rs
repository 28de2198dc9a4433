//! `open` in all its forms.
//!
//! An open for reading never gets `Continue`: another thread could change the path, and the floor
//! must allow reads because `execve` needs them.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, MutexGuard};

use realm_judge::{Guard, Wanted};
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::decode::At;
use super::resolve::{Entry, Found, Location, Object, Site};
use super::stat::Stat;
use super::walk::process_of;
use super::worker::Call;
use super::{Outcome, Result, Stop, path};
use crate::act::{Effect, Named};
use crate::plan::Area;

/// `O_TMPFILE` without the `O_DIRECTORY` that it includes.
const UNNAMED: OFlags = OFlags::TMPFILE.difference(OFlags::DIRECTORY);
/// The gate must not wait on a FIFO or a lease by accident, nor gain a terminal.
pub const FOR_THE_GATE: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

fn reads(flags: OFlags) -> bool {
    flags & OFlags::ACCMODE != OFlags::WRONLY && !flags.contains(OFlags::PATH)
}

pub fn writes(flags: OFlags) -> bool {
    flags.intersects(OFlags::ACCMODE | OFlags::TRUNC)
}

/// Whether the descriptor can write. With both access bits set it can do nothing.
fn is_writable(flags: OFlags) -> bool {
    [OFlags::WRONLY, OFlags::RDWR].contains(&(flags & OFlags::ACCMODE))
}

fn wanted(flags: OFlags) -> Wanted {
    Wanted { reads: reads(flags), writes: writes(flags) }
}

/// The gate's copy of a file lives a moment longer than the call that opened it. In that moment
/// the file could not be executed, nor its `flock` be taken again, so those wait for it here.
pub struct Handovers([Mutex<()>; 61]);

impl Handovers {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }

    pub fn of(&self, file: &Stat) -> MutexGuard<'_, ()> {
        self.0[file.identity.inode as usize % self.0.len()].lock().unwrap()
    }
}

enum Created {
    File(OwnedFd, Stat),
    Draft(OwnedFd),
}

impl Call<'_> {
    pub fn open(&self, at: &At, flags: OFlags, mode: Mode) -> Result<Outcome> {
        if flags.contains(UNNAMED) {
            return self.open_unnamed(at, flags, mode);
        }
        if flags.contains(OFlags::CREATE) {
            return self.open_or_create(at, flags, mode);
        }
        if !writes(flags)
            && let Some(file) = self.gate.system_trees.open(&at.path, flags)
        {
            return self.hand_over(file?, None, flags);
        }
        if let Some((file, stat, area)) =
            self.gate.moves.undisturbed(|| self.open_plain(at, flags)).transpose()?.flatten()
        {
            return self.finish_open(file, &stat, flags, area);
        }
        match self.steadily(|| self.find(at, !flags.contains(OFlags::NOFOLLOW)))? {
            Found::Object(object) => self.open_existing(object, flags),
            Found::Missing(entry) if self.has_draft(&entry.location.path) => {
                self.hearing().may_create(entry.location.name(), reads(flags), || false)?;
                self.hand_over_draft(
                    self.join_draft(&entry.location.path, flags)?.ok_or(Errno::NOENT)?,
                    flags,
                )
            }
            Found::Missing(entry) => {
                let withheld = self.gate.open_withheld(&entry.location.path).filter(|_| !writes(flags));
                self.hand_over(withheld.ok_or(Errno::NOENT)?, None, flags)
            }
        }
    }

    fn open_or_create(&self, at: &At, flags: OFlags, mode: Mode) -> Result<Outcome> {
        if flags.contains(OFlags::DIRECTORY) {
            return Err(Errno::INVAL.into());
        }
        let exclusive = flags.contains(OFlags::EXCL);
        loop {
            let order = self.thread.order.shared()?;
            let found = match exclusive || at.path.ends_with(b"/") {
                true => Found::Missing(self.entry(at)?),
                false => self.find(at, !flags.contains(OFlags::NOFOLLOW))?,
            };
            let entry = match found {
                Found::Missing(entry) => entry,
                Found::Object(object) if object.stat.is_dir() => return Err(Errno::ISDIR.into()),
                Found::Object(object) => {
                    drop(order);
                    return self.open_existing(object, flags);
                }
            };
            let (file, stat) = match self.create(&entry, flags, mode) {
                Ok(Created::Draft(file)) => {
                    drop(order);
                    self.gate.hold_place_of_draft(self.thread, &entry.location.path);
                    return self.hand_over_draft(file, flags);
                }
                Ok(Created::File(file, stat)) => (file, stat),
                // The host, or another call, made it first.
                Err(Stop::Fail(Errno::EXIST)) if !exclusive && !entry.is_no_name() => continue,
                Err(Stop::Fail(Errno::EXIST)) if !exclusive => return Err(Errno::ISDIR.into()),
                Err(stop) => return Err(stop),
            };
            drop(order);
            return self.hand_over(file, Some(&stat), flags).inspect_err(|_| {
                if entry.stat().is_ok_and(|now| now.is_some_and(|now| now.identity == stat.identity)) {
                    let _ = self
                        .act(&entry.location, Effect::Remove { at: entry.named(), flags: AtFlags::empty() });
                }
            });
        }
    }

    fn create(&self, entry: &Entry<'_>, flags: OFlags, mode: Mode) -> Result<Created> {
        let (hearing, location) = (self.hearing(), &entry.location);
        let is_temporary = || looks_temporary(entry.bare_name(), flags);
        // The kernel refuses a name that cannot be a file's, and no verdict comes before that.
        let can_be_a_file = !entry.is_no_name() && !entry.name.ends_with(b"/");
        let decide = || entry.unless_taken(hearing.may_create(location.name(), reads(flags), is_temporary));
        let mut creation = can_be_a_file.then(decide).transpose()?;
        if let Some(guard) = creation.as_mut().and_then(|creation| creation.guard.take()) {
            if entry.is_taken()? {
                return Err(Errno::EXIST.into());
            }
            return self.draft(location, guard, None, flags, Some(mode)).map(Created::Draft);
        }
        self.take_callers_umask()?;
        let effect = Effect::Create { at: entry.named(), flags: flags | OFlags::EXCL, mode };
        let file = self.wrote(location, effect.open(&self.gate.host.own))?;
        let stat = Stat::of(&file)?;
        self.gate.own_pid_files.note(&location.path, || Ok(stat));
        hearing.note_own(&location.path, &stat);
        creation.into_iter().for_each(|creation| hearing.note_created(creation, &stat));
        Ok(Created::File(file, stat))
    }

    /// What the caller gets in place of a guarded file.
    fn draft(
        &self,
        location: &Location,
        guard: Guard,
        present: Option<&Object>,
        flags: OFlags,
        mode: Option<Mode>,
    ) -> Result<OwnedFd> {
        if let Some(shared) = self.join_draft(&location.path, flags)? {
            return Ok(shared);
        }
        // A refusal of the bytes would come too late for the program to hear of it. If one is certain, it comes now.
        let (hearing, appends) =
            (self.hearing(), flags.contains(OFlags::APPEND) && !flags.contains(OFlags::TRUNC));
        let may_be_renamed = present.is_none() && looks_temporary(path::last_name(&location.path), flags);
        if is_writable(flags)
            && !may_be_renamed
            && !hearing.has_acceptable_bytes(&location.path, &guard, appends)
        {
            let action = if present.is_some() { "write" } else { "create" };
            // With no object, a yes to this cannot be taken for one to the file that is there.
            if let Some(case) = hearing
                .enforce(Some(guard.objection(&location.path)), action, None)
                .err()
                .and_then(realm_judge::Stop::into_case)
            {
                return Err(Stop::NeedsApprover(case.into()));
            }
        }
        self.begin_draft(location, guard, present, flags, mode)
    }

    /// It has no name to judge until it is linked.
    fn open_unnamed(&self, at: &At, flags: OFlags, mode: Mode) -> Result<Outcome> {
        if !flags.contains(OFlags::DIRECTORY)
            || flags.contains(OFlags::CREATE)
            || !flags.intersects(OFlags::ACCMODE)
        {
            return Err(Errno::INVAL.into());
        }
        let folder = self.steadily(|| self.find(at, !flags.contains(OFlags::NOFOLLOW)))?.existing()?;
        let Site::At(location) = &folder.site else { return Err(Errno::NOENT.into()) };
        self.take_callers_umask()?;
        let effect = Effect::Create { at: Named { folder: folder.fd.as_fd(), name: b"." }, flags, mode };
        let file = self.wrote(location, effect.open(&self.gate.host.own))?;
        let stat = Stat::of(&file)?;
        self.hand_over(file, Some(&stat), flags)
    }

    fn open_existing(&self, object: Object, flags: OFlags) -> Result<Outcome> {
        let Object { stat, site, .. } = &object;
        if flags.contains(OFlags::DIRECTORY) && !stat.is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        if stat.is_symlink() {
            return Err(Errno::LOOP.into());
        }
        let location = match site {
            Site::At(location) => location,
            Site::Nowhere(held)
                if wanted(flags)
                    .accesses()
                    .all(|access| wanted(*held).accesses().any(|had| had == access))
                    || stat.is_dir() =>
            {
                return self.reopen(&object, flags);
            }
            Site::Nowhere(_) => return Err(Errno::ACCESS.into()),
        };
        if stat.is_dir() {
            return self.reopen(&object, flags);
        }
        if matches!(location.area, Area::Devices | Area::Proc) {
            // Only the caller's own open can gain a terminal. Should the path change, the floor
            // lets an open for writing reach nothing but devices and `/proc`.
            if is_writable(flags) {
                return Ok(Outcome::Continue);
            }
            return self.open_special(&object, location, flags);
        }
        self.check_root_may_read(location, stat)?;
        match self.hearing().may_open(location.name(), stat, wanted(flags)) {
            Ok(Some(guard)) => {
                self.hand_over_draft(self.draft(location, guard, Some(&object), flags, None)?, flags)
            }
            Ok(None) => match self.join_draft(&location.path, flags)? {
                Some(draft) => self.hand_over_draft(draft, flags),
                None if writes(flags) => {
                    self.spare_if_held(location, stat, || object.hold(), "write")?;
                    self.gate.own_pid_files.note(&location.path, || Ok(*stat));
                    self.reopen(&object, flags)
                }
                None => self.reopen(&object, flags),
            },
            Err(realm_judge::Stop::Object(case)) if !writes(flags) && !case.objection.asks() => self
                .stand_in(&case.objection.path)
                .map_or(Err(Stop::Object(case)), |stand_in| self.reopen(&stand_in, flags)),
            Err(stop) => Err(stop.into()),
        }
    }

    /// A device, or a file of `/proc`, to be read.
    fn open_special(&self, object: &Object, location: &Location, flags: OFlags) -> Result<Outcome> {
        if &location.path[..] == b"/dev/tty" {
            let path = format!("/dev/pts/{}", self.caller.terminal()?);
            let terminal =
                rustix::fs::open(path, flags.difference(OFlags::CREATE) | FOR_THE_GATE, Mode::empty())?;
            return self.finish_open(terminal, &object.stat, flags, location.area);
        }
        // Yama lets only an ancestor read a process's memory, and the keeper is everyone's.
        let is_others_memory = process_of(&location.path).is_some()
            && location.path.ends_with(b"/mem")
            && !self.is_own_process(&location.path);
        if is_others_memory {
            return Err(Errno::ACCESS.into());
        }
        self.check_root_may_read(location, &object.stat)?;
        self.reopen(object, flags)
    }

    /// The file that the policy gives in place of a denied one. It must be readable itself.
    fn stand_in(&self, denied: &[u8]) -> Option<Object> {
        let workspace = &self.gate.places.workspace;
        let mut stand_ins = self.rules.compiled.stand_ins.iter();
        let (_, other) = stand_ins.find(|(name, _)| &path::join(workspace, name.as_bytes())[..] == denied)?;
        let at = At { directory: libc::AT_FDCWD, path: path::join(workspace, other.as_bytes()) };
        let is_readable = |object: &Object| match &object.site {
            Site::At(location) => {
                let mut names = [&location.path].into_iter().chain(&location.spelled);
                location.area == Area::Shared && names.all(|name| self.hearing().may_plainly_read(name))
            }
            Site::Nowhere(_) => false,
        };
        self.steadily(|| self.object(&at, AtFlags::empty())).ok().filter(is_readable)
    }

    pub fn open_again(&self, object: BorrowedFd<'_>, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        match writes(flags) {
            true => Effect::OpenForWriting { object, flags }.open(&self.gate.host.own),
            false => self.gate.host.own.reopen(object, flags),
        }
    }

    fn reopen(&self, Object { fd, stat, site }: &Object, flags: OFlags) -> Result<Outcome> {
        // Nothing may be lost to an open that then fails for want of a free descriptor.
        let truncates_later =
            flags.contains(OFlags::TRUNC) && is_writable(flags) && stat.is_file() && stat.size > 0;
        let mut own_flags = flags - OFlags::CREATE - OFlags::EXCL - OFlags::NOFOLLOW;
        own_flags.set(OFlags::TRUNC, flags.contains(OFlags::TRUNC) && !truncates_later);
        let open = || self.open_again(fd.as_fd(), own_flags | FOR_THE_GATE);
        let (opened, area) = match site {
            Site::At(location) => {
                (self.wrote(location, self.as_caller_in(&location.path, open)), location.area)
            }
            Site::Nowhere(_) => (open().map_err(Into::into), Area::Private),
        };
        let file = match opened {
            Err(Stop::Fail(errno))
                if !flags.contains(OFlags::NONBLOCK)
                    && (errno == Errno::AGAIN || (errno == Errno::NXIO && stat.kind == FileType::Fifo)) =>
            {
                self.wait_for_other_end(fd.as_fd(), own_flags)?
            }
            file => file?,
        };
        match (truncates_later, site) {
            (true, _) => self.hand_over_truncated(file, stat, flags),
            // An unnamed pipe opens at once, whether or not it has a writer.
            (false, Site::Nowhere(_)) => {
                rustix::fs::fcntl_setfl(&file, flags)?;
                self.hand_over(file, Some(stat), flags)
            }
            (false, Site::At(_)) => self.finish_open(file, stat, flags, area),
        }
    }

    /// Makes a file that the gate opened without blocking what the caller asked for, and hands it over.
    fn finish_open(&self, mut file: OwnedFd, stat: &Stat, flags: OFlags, area: Area) -> Result<Outcome> {
        if !flags.contains(OFlags::NONBLOCK) {
            if stat.kind == FileType::Fifo && !flags.intersects(OFlags::ACCMODE) {
                file = self.wait_for_other_end(
                    file.as_fd(),
                    flags - OFlags::CREATE - OFlags::EXCL - OFlags::NOFOLLOW,
                )?;
            }
            rustix::fs::fcntl_setfl(&file, flags - OFlags::ASYNC)?;
        }
        self.hand_over(file, Some(stat).filter(|_| matches!(area, Area::Shared | Area::Private)), flags)
    }

    /// Ends the call with `file`. Its `stat` is given if anything could notice the gate's own copy.
    pub fn hand_over(&self, file: OwnedFd, stat: Option<&Stat>, flags: OFlags) -> Result<Outcome> {
        let _handover = stat.map(|stat| self.gate.handovers.of(stat));
        let injected =
            self.gate.listener.inject(self.id, file.as_fd(), flags.contains(OFlags::CLOEXEC), true);
        drop(file);
        Ok(injected.map(|_| Outcome::Answered)?)
    }

    fn hand_over_truncated(&self, file: OwnedFd, stat: &Stat, flags: OFlags) -> Result<Outcome> {
        drop(self.gate.handovers.of(stat));
        rustix::fs::fcntl_setfl(&file, flags)?;
        self.hand_over_after(file, flags, |file| {
            Effect::Truncate { file, length: 0 }.apply(&self.gate.host.own).map(drop)
        })
    }

    /// A draft is complete when nobody has it open, so the gate must let go before the caller can.
    fn hand_over_draft(&self, draft: OwnedFd, flags: OFlags) -> Result<Outcome> {
        self.hand_over_after(draft, flags, |_| Ok(()))
    }

    /// The caller wakes once it has the file, `last_step` is done, and the gate's copy is closed.
    fn hand_over_after(
        &self,
        file: OwnedFd,
        flags: OFlags,
        last_step: impl FnOnce(BorrowedFd<'_>) -> rustix::io::Result<()>,
    ) -> Result<Outcome> {
        let number =
            self.gate.listener.inject(self.id, file.as_fd(), flags.contains(OFlags::CLOEXEC), false)?;
        let done = last_step(file.as_fd());
        drop(file);
        self.gate.listener.answer(self.id, done.map(|()| number));
        Ok(Outcome::Answered)
    }
}

/// Whether a new file is likely the first half of a save.
pub fn looks_temporary(name: &[u8], flags: OFlags) -> bool {
    let name = String::from_utf8_lossy(name).to_lowercase();
    let is_marked = ["tmp", "temp"].iter().any(|mark| {
        name.split(['.', '-', '_']).any(|part| part.starts_with(mark) && !part.starts_with("templ"))
    });
    let is_mkstemp = flags.contains(OFlags::EXCL | OFlags::RDWR);
    is_mkstemp || is_marked || ["~", ".new", ".lock", ".part", ".swp"].iter().any(|end| name.ends_with(end))
}
