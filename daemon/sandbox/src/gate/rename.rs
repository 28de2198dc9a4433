//! Renames, which must not lower the protection of anything that they move.

use std::os::fd::OwnedFd;

use realm_contract::{GuardKind, Kind, Ruling};
use realm_proto::{Access, Verdict};
use rustix::fs::{FileType, Mode, OFlags, RenameFlags, ResolveFlags};
use rustix::io::Errno;

use super::decode::At;
use super::judge::Objection;
use super::path::{self, Bytes};
use super::resolve::Entry;
use super::stat::Stat;
use super::worker::Call;
use super::{Outcome, Result};

/// One direction of a rename.
struct Move<'m> {
    from: &'m Entry<'m>,
    to: &'m Entry<'m>,
    source: &'m Stat,
    replaced: Option<&'m Stat>,
}

impl Call<'_> {
    pub fn rename(&self, from: &At, to: &At, mut flags: RenameFlags) -> Result<Outcome> {
        let exchanges = flags.contains(RenameFlags::EXCHANGE);
        let others =
            if exchanges { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE | RenameFlags::WHITEOUT };
        if !(flags - others).is_empty() {
            return Err(Errno::INVAL.into());
        }
        let _order = self.thread.order.alone()?;
        let from = &self.entry(from)?;
        // The kernel would have met a closed first folder before anything wrong with the second path.
        let to = &self.entry(to).map_err(|errno| Stat::at(&from.folder, ".").err().unwrap_or(errno))?;
        let perform = |flags| {
            let renamed =
                rustix::fs::renameat_with(&from.folder, &from.name[..], &to.folder, &to.name[..], flags);
            self.wrote(&to.location, renamed).map(|()| Outcome::Done)
        };
        if from.mount != to.mount || from.is_no_name() || to.is_no_name() {
            return perform(flags);
        }
        let (source, replaced) = match (from.stat()?, to.stat()) {
            (None, Err(Errno::ACCESS)) => return Err(Errno::ACCESS.into()),
            (source, replaced) => (&source.ok_or(Errno::NOENT)?, replaced?),
        };
        match &replaced {
            Some(_) if flags.contains(RenameFlags::NOREPLACE) => return Err(Errno::EXIST.into()),
            None if exchanges => return Err(Errno::NOENT.into()),
            Some(other) if exchanges => {
                let back = Move { from: to, to: from, source: other, replaced: Some(source) };
                self.check_departure(&back)?;
                self.enforce(self.check_arrival(&back)?, "replace", Some(source))?;
            }
            _ => {}
        }
        self.spare_if_held(&from.location, source, || from.hold(), "move")?;
        replaced.iter().try_for_each(|old| self.spare_if_held(&to.location, old, || to.hold(), "replace"))?;
        let forth = Move { from, to, source, replaced: replaced.as_ref() };
        self.check_departure(&forth)?;
        let objection = self.check_arrival(&forth)?;
        if let Some(objection) =
            objection.filter(|objection| !exchanges && source.is_file() && objection.is_about_content())
        {
            return self.install_by_rename(from, to, objection);
        }
        self.enforce(
            objection,
            if replaced.is_some() { "replace" } else { "move a file to" },
            replaced.as_ref(),
        )?;

        if source.is_dir() || replaced.is_some_and(|replaced| replaced.is_dir()) {
            return self.gate.moves.during(|| perform(flags));
        }
        // The credential rule stepped aside for a free name, which the host could take first.
        if replaced.is_none() && self.verdict(&to.location.path, Kind::File, Access::Write) == Verdict::Deny {
            flags |= RenameFlags::NOREPLACE;
        }
        perform(flags).inspect(|_| self.end_save(source))
    }

    fn check_departure(&self, &Move { from, to, source, .. }: &Move<'_>) -> Result<()> {
        let (location, is_as_tracked) = (&from.location, || self.entry_is_as_tracked(from));
        let objection = self.objection(location, source.contract_kind(), Access::Write, is_as_tracked);
        let objection = objection.filter(|objection| !self.is_saving(source, objection.ruling.rule));
        self.enforce(objection, "move", Some(source))?;
        if !source.is_dir() {
            let keep =
                |access| self.keep_protection(location, &to.location.path, access, source, is_as_tracked);
            return keep(Access::Read).and_then(|()| keep(Access::Execute));
        }
        for folder in [&location.path, &to.location.path] {
            self.enforce(self.locked(folder, true), "move", None)?;
        }
        if self.gate.places.is_above_a_mount(&location.path) {
            self.report_shape(
                &location.path,
                Access::Write,
                "A folder above a mount point stays where it is.",
                None,
            );
            return Err(Errno::ACCESS.into());
        }
        self.enforce(self.leaves_git(&location.path, &to.location.path), "move", Some(source))?;
        // A folder cannot move into itself, which the kernel will say.
        match path::below(&location.path, &to.location.path) {
            Some(_) => Ok(()),
            None => self.check_contents(&from.hold()?, source, &location.path, &to.location.path),
        }
    }

    /// Returns the objection to writing the new name, for the caller to enforce.
    fn check_arrival<'m>(
        &'m self,
        &Move { from, to, source, replaced }: &Move<'m>,
    ) -> Result<Option<Objection<'m>>> {
        let location = &to.location;
        self.enforce(
            self.link_would_hide(&location.path).filter(|_| source.is_symlink()),
            "move a link to",
            replaced,
        )?;
        let has_one_name = source.is_file() && source.links == 1;
        if source.is_file()
            && !has_one_name
            && self.verdict(&from.location.path, Kind::File, Access::Read) == Verdict::Allow
        {
            self.keep_protection(location, &from.location.path, Access::Read, source, || false)?;
        }
        let holds_no_secret = || has_one_name && (replaced.is_none() || self.entry_is_as_tracked(to));
        let ends_a_save = |objection: &Objection<'_>| {
            let is_beside = path::parent(&from.location.path) == path::parent(&location.path);
            objection.asks() && is_beside && self.is_saving(source, objection.ruling.rule)
        };
        let objection = self.objection(location, source.contract_kind(), Access::Write, holds_no_secret);
        Ok(objection.filter(|objection| !ends_a_save(objection)))
    }

    /// Walks the parts of a folder where some rule can tell its two places apart.
    fn check_contents(&self, top: &OwnedFd, stat: &Stat, from: &[u8], to: &[u8]) -> Result<()> {
        let places = &self.gate.places;
        let (Some(old), Some(new)) = (places.in_contract(from), places.in_contract(to)) else {
            return Ok(());
        };
        let mut open = vec![Bytes::from_slice(b".")];
        while let Some(folder) = open.pop() {
            if self
                .rules
                .compiled
                .evaluator
                .alike_below(&path::join(&old, &folder), &path::join(&new, &folder))
            {
                continue;
            }
            let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
            let listing =
                rustix::fs::openat2(top, &folder[..], flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
            for entry in rustix::fs::Dir::read_from(&listing)? {
                let entry = entry?;
                let name = entry.file_name();
                if matches!(name.to_bytes(), b"." | b"..") {
                    continue;
                }
                let kind = match entry.file_type() {
                    FileType::Unknown => Stat::at(&listing, name)?.kind,
                    kind => kind,
                };
                let inner = path::join(&folder, name.to_bytes());
                for objection in
                    self.objections_to_moving(&path::join(from, &inner), &path::join(to, &inner), kind)
                {
                    // One question covers all that a rule says of the folder.
                    let path = if objection.asks() { to } else { objection.path };
                    self.enforce(Some(Objection { path, ..objection }), "move a folder to", Some(stat))?;
                }
                open.extend((kind == FileType::Directory).then_some(inner));
            }
        }
        Ok(())
    }

    fn objections_to_moving<'m>(
        &'m self,
        from: &'m [u8],
        to: &'m [u8],
        kind: FileType,
    ) -> Vec<Objection<'m>> {
        let contract_kind = if kind == FileType::Directory { Kind::Directory } else { Kind::File };
        let (Some(old), Some(new)) = (self.judge(from, contract_kind), self.judge(to, contract_kind)) else {
            return Vec::new();
        };
        let mut found = Vec::new();
        let mut object = |ruling: Ruling<'m>, access, path| found.push(Objection { ruling, access, path });
        // What a contract or a `commondir` does depends on where it is.
        let is_bound_to_its_place = new.is_self_protected() || path::last_name(to) == b"commondir";
        if is_bound_to_its_place
            || !is_same_rule(Some(old.ruling(Access::Write)), Some(new.ruling(Access::Write)))
        {
            object(old.ruling(Access::Write), Access::Write, from);
            object(new.ruling(Access::Write), Access::Write, to);
        }
        for access in [Access::Read, Access::Execute] {
            if contract_kind == Kind::File && old.ruling(access).verdict > new.ruling(access).verdict {
                object(old.ruling(access), access, from);
            }
        }
        if kind == FileType::Symlink {
            let [old, new] = [from, to].map(|path| self.link_would_hide(path));
            found.extend(new.filter(|new| !is_same_rule(old.map(|old| old.ruling), Some(new.ruling))));
        }
        found.retain(|objection| objection.ruling.verdict != Verdict::Allow);
        found
    }
}

/// Then the file is as protected in one place as in the other, and nobody inside chose its content.
fn is_same_rule(one: Option<Ruling<'_>>, other: Option<Ruling<'_>>) -> bool {
    let is_same_git_guard =
        |(one, other): (Ruling, Ruling)| one.guard.is_some_and(GuardKind::is_git) && one.guard == other.guard;
    one == other || one.zip(other).is_some_and(is_same_git_guard)
}
