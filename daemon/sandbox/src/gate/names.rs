//! Making and removing names.

use std::os::fd::AsFd;

use realm_contract::{GuardKind, Kind};
use realm_proto::{Access, Verdict};
use rustix::fs::{AtFlags, FileType};
use rustix::io::Errno;
use rustix::path::DecInt;

use super::decode::{At, Node};
use super::judge::Objection;
use super::resolve::{Entry, Location, Site};
use super::stat::Stat;
use super::worker::Call;
use super::{Outcome, Result, path};

/// Each call below a folder costs time, and each denial memory, in proportion to its path.
const MAX_PATH_BYTES: usize = 32 << 10;

impl<'a> Call<'a> {
    pub fn make(&self, at: &At, node: &Node) -> Result<Outcome> {
        // The kernel looks at these before it looks at the path.
        match node {
            Node::Symlink(text) if text.is_empty() => return Err(Errno::NOENT.into()),
            Node::Special { kind: FileType::Directory, .. } => return Err(Errno::PERM.into()),
            Node::Special { kind: FileType::Symlink | FileType::Unknown, .. } => {
                return Err(Errno::INVAL.into());
            }
            _ => {}
        }
        let _order = self.thread.order.shared()?;
        let entry = self.entry(at)?;
        let (folder, name, location) = (&entry.folder, &entry.name[..], &entry.location);
        if location.path.len() > MAX_PATH_BYTES {
            return Err(Errno::NAMETOOLONG.into());
        }
        let made = match node {
            Node::Directory(mode) => {
                self.check_new(
                    &entry,
                    self.objection(location, Kind::Directory, Access::Write, || false),
                    "create",
                )?;
                self.take_callers_umask()?;
                rustix::fs::mkdirat(folder, name, *mode)
            }
            Node::Special { kind, mode, device } => {
                self.check_new(
                    &entry,
                    self.objection(location, Kind::File, Access::Write, || false),
                    "create",
                )?;
                self.take_callers_umask()?;
                rustix::fs::mknodat(folder, name, *kind, *mode, (*device).into())
            }
            Node::Symlink(text) => {
                let objection = self.objection(location, Kind::File, Access::Write, || {
                    self.leads_to_credential(location, text)
                });
                self.check_new(&entry, objection, "make a link at")?;
                // git tries out a link to a neighbour, and a neighbour there is as guarded as the link.
                let is_gits_trial =
                    &text[..] == b"testing" && self.as_git_dir(path::parent(&location.path)).is_some();
                let hidden = self.link_would_hide(&location.path);
                self.check_new(
                    &entry,
                    hidden.filter(|_| !(is_gits_trial && entry.name.starts_with(b"t"))),
                    "make a link at",
                )?;
                rustix::fs::symlinkat(&text[..], folder, name)
                    .inspect(|()| self.gate.own_pid_files.note(&location.path, || Stat::at(folder, name)))
            }
        };
        self.wrote(location, made).map(|()| Outcome::Done)
    }

    /// `EEXIST` comes before any verdict.
    pub fn check_new(&self, entry: &Entry<'_>, objection: Option<Objection<'_>>, action: &str) -> Result<()> {
        if objection.is_some() && (entry.is_no_name() || entry.stat()?.is_some()) {
            return Err(Errno::EXIST.into());
        }
        self.enforce(objection, action, None)
    }

    /// A secret that the user later saves through a link named `.env` must land on a denied name.
    fn leads_to_credential(&self, link: &Location, text: &[u8]) -> bool {
        let goes_only_up =
            !text.starts_with(b"/") && path::segments(path::parent(text)).all(|name| name == b"..");
        let target = path::join(path::parent(&link.path), text);
        goes_only_up && self.verdict(&target, Kind::File, Access::Read) == Verdict::Deny
    }

    /// Below a link, what a rule protects would be written under another name.
    pub fn link_would_hide<'l>(&self, path: &'l [u8]) -> Option<Objection<'l>>
    where
        'a: 'l,
    {
        let (evaluator, name) = (&self.rules.compiled.evaluator, self.gate.places.in_contract(path)?);
        // Wider than `as_git_dir`, which allows things, and so says no where another guard comes first.
        let by_config = || evaluator.as_git_config(&[&name[..], b"/config"].concat());
        let ruling = evaluator.write_rule_below(&name).or_else(by_config)?;
        Some(Objection { ruling, access: Access::Write, path })
    }

    pub fn remove(&self, at: &At, flags: AtFlags) -> Result<Outcome> {
        if !(flags - AtFlags::REMOVEDIR).is_empty() {
            return Err(Errno::INVAL.into());
        }
        let entry = self.steadily(|| self.entry(at))?;
        let kind = if flags.is_empty() { Kind::File } else { Kind::Directory };
        let objection =
            self.objection(&entry.location, kind, Access::Write, || self.entry_is_as_tracked(&entry));
        // A hook or a config that is gone runs nothing.
        let objection = objection.filter(|objection| !objection.ruling.guard.is_some_and(GuardKind::is_git));
        if let Some(objection) = objection.filter(|_| !entry.is_no_name()) {
            let stat = entry.stat()?.ok_or(Errno::NOENT)?;
            if stat.contract_kind() != kind {
                return Err(if stat.is_dir() { Errno::ISDIR } else { Errno::NOTDIR }.into());
            }
            if !(objection.asks() && self.is_saving(&stat, objection.ruling.rule)) {
                self.enforce(Some(objection), "remove", Some(&stat))?;
            }
        }
        if let Ok(Some(stat)) = entry.stat() {
            self.spare_if_held(&entry.location, &stat, || entry.hold(), "remove")?;
        }
        self.wrote(&entry.location, rustix::fs::unlinkat(&entry.folder, &entry.name[..], flags))
            .map(|()| Outcome::Done)
    }

    pub fn link(&self, from: &At, to: &At, flags: AtFlags) -> Result<Outcome> {
        if !(flags - AtFlags::SYMLINK_FOLLOW - AtFlags::EMPTY_PATH).is_empty() {
            return Err(Errno::INVAL.into());
        }
        let _order = self.thread.order.shared()?;
        let follow = if flags.contains(AtFlags::SYMLINK_FOLLOW) {
            AtFlags::empty()
        } else {
            AtFlags::SYMLINK_NOFOLLOW
        };
        let (source, entry) = (self.object(from, flags | follow)?, self.entry(to)?);
        let (stat, location) = (&source.stat, &entry.location);
        if entry.is_no_name() || entry.stat()?.is_some() {
            return Err(Errno::EXIST.into());
        }
        // Otherwise the kernel refuses it, for a reason that nothing can change meanwhile.
        if stat.mount == entry.mount && !stat.is_dir() {
            match &source.site {
                Site::At(origin) => self.check_second_name(origin, location, stat)?,
                // The kernel gives a first name to an `O_TMPFILE` alone.
                Site::Nowhere(_) if stat.links == 0 => {}
                Site::Nowhere(_) => return Err(Errno::NOENT.into()),
            }
            self.enforce(
                self.objection(location, Kind::File, Access::Write, || stat.links == 0),
                "make a link at",
                None,
            )?;
            self.enforce(
                self.link_would_hide(&location.path).filter(|_| stat.is_symlink()),
                "make a link at",
                None,
            )?;
        }
        let (held, name) = (DecInt::from_fd(source.fd.as_fd()), &entry.name[..]);
        let linked =
            rustix::fs::linkat(&self.gate.host.own, held, &entry.folder, name, AtFlags::SYMLINK_FOLLOW);
        self.wrote(location, linked).map(|()| Outcome::Done)
    }

    /// Each of a file's two names would reach what is later written under the other, so neither
    /// may be looser.
    fn check_second_name(&self, origin: &Location, location: &Location, stat: &Stat) -> Result<()> {
        for access in Access::AXES {
            self.keep_protection(origin, &location.path, access, stat, || false)?;
        }
        self.keep_protection(location, &origin.path, Access::Read, stat, || false)
    }

    /// Rule 2, for one file on one axis.
    pub fn keep_protection(
        &self,
        from: &Location,
        to: &[u8],
        access: Access,
        stat: &Stat,
        holds_no_secret: impl FnOnce() -> bool,
    ) -> Result<()> {
        let objection = self.objection(from, Kind::File, access, holds_no_secret);
        let loosened =
            objection.filter(|objection| objection.ruling.verdict > self.verdict(to, Kind::File, access));
        self.enforce(loosened, "give a less protected name to", Some(stat))
    }
}
