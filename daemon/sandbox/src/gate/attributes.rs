//! Changes to a file that need no open for writing: its mode, owner, length and xattrs.

use std::os::fd::AsFd;

use realm_contract::GuardKind;
use realm_proto::Access;
use rustix::fs::{AtFlags, Gid, OFlags, Uid};
use rustix::io::Errno;
use rustix::path::DecInt;

use super::decode::{Change, Subject};
use super::open::writes;
use super::resolve::{Location, Object, Site};
use super::worker::Call;
use super::{Outcome, Result};
use crate::plan::Area;

impl Call<'_> {
    pub fn change(&self, subject: &Subject, change: &Change) -> Result<Outcome> {
        let (object, is_open_for_writing) = match subject {
            _ if matches!(change, Change::Length(..0)) => return Err(Errno::INVAL.into()),
            Subject::Path(_, flags)
                if !(*flags - AtFlags::SYMLINK_NOFOLLOW - AtFlags::EMPTY_PATH).is_empty() =>
            {
                return Err(Errno::INVAL.into());
            }
            Subject::Path(at, flags) => (self.steadily(|| self.object(at, *flags))?, false),
            Subject::Descriptor(number) => {
                let fd = self.caller.descriptor(*number)?;
                let flags = rustix::fs::fcntl_getfl(&fd)?;
                if flags.contains(OFlags::PATH) {
                    return Err(Errno::BADF.into());
                }
                (self.held_by_caller(fd)?, writes(flags))
            }
        };
        match &object.site {
            Site::At(location) => {
                self.check_change(&object, location, change, is_open_for_writing)?;
                self.wrote(location, self.apply(&object, change))?;
            }
            Site::Nowhere(held)
                if writes(*held) || (object.stat.links == 0 && !matches!(change, Change::Length(_))) =>
            {
                self.apply(&object, change)?;
            }
            Site::Nowhere(_) => return Err(Errno::ACCESS.into()),
        }
        Ok(Outcome::Done)
    }

    fn check_change(
        &self,
        object: &Object,
        location: &Location,
        change: &Change,
        is_open_for_writing: bool,
    ) -> Result<()> {
        // Root could change the modes of the kernel's files, for the whole machine.
        if location.area == Area::Proc && self.gate.run_by_root {
            return Err(Errno::PERM.into());
        }
        let (stat, is_as_tracked) = (&object.stat, || self.is_as_tracked(location, object.fd.as_fd()));
        let objection = self.objection(location, stat.contract_kind(), Access::Write, is_as_tracked);
        if matches!(change, Change::Length(_)) {
            self.enforce(objection, "truncate", Some(stat))?;
            return self.spare_if_held(
                location,
                stat,
                || rustix::io::fcntl_dupfd_cloexec(&object.fd, 0),
                "truncate",
            );
        }
        let objection = objection.filter(|objection| {
            // Whatever let it be opened for writing covers this too. `git init` tries modes on its config.
            let was_allowed =
                is_open_for_writing && (objection.asks() || objection.is(GuardKind::Credential));
            !(was_allowed
                || objection.is(GuardKind::GitConfig)
                || self.is_saving(stat, objection.ruling.rule))
        });
        self.enforce(objection, "change the attributes of", Some(stat))
    }

    fn apply(&self, Object { fd, stat, .. }: &Object, change: &Change) -> rustix::io::Result<()> {
        // This thread's current directory is the table of descriptors, so the number names the object.
        let held = DecInt::from_fd(fd);
        match change {
            Change::Mode(_) if stat.is_symlink() => Err(Errno::OPNOTSUPP),
            Change::Mode(mode) => rustix::fs::chmod(held, *mode),
            Change::Owner(user, group) => {
                let [user, group] = [user, group].map(|&id| (id != u32::MAX).then_some(id));
                // An id that the namespace does not map is somebody else's.
                rustix::fs::chownat(
                    fd,
                    "",
                    user.map(Uid::from_raw),
                    group.map(Gid::from_raw),
                    AtFlags::EMPTY_PATH,
                )
                .map_err(|errno| if errno == Errno::INVAL { Errno::PERM } else { errno })
            }
            Change::Length(_) if stat.is_dir() => Err(Errno::ISDIR),
            Change::Length(_) if !stat.is_file() => Err(Errno::INVAL),
            Change::Length(length) => {
                let (file, length) =
                    (self.gate.host.own.reopen(fd, OFlags::WRONLY | OFlags::NONBLOCK)?, *length as u64);
                let limit = crate::sys::limit_of(self.caller.thread(), libc::RLIMIT_FSIZE);
                if length > stat.size && limit.is_some_and(|limit| length > limit) {
                    crate::sys::kill(self.caller.thread().as_raw_pid(), libc::SIGXFSZ)?;
                    return Err(Errno::FBIG);
                }
                rustix::fs::ftruncate(file, length)
            }
            Change::SetXattr { name, value, flags } => rustix::fs::setxattr(held, &name[..], value, *flags),
            Change::RemoveXattr(name) => rustix::fs::removexattr(held, &name[..]),
        }
    }
}
