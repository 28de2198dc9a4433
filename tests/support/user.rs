//! Users are not root, so a suite that root starts drops to an ordinary uid.

use nix::unistd::User;
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

/// CI makes this account, for the few host tools that insist on a name.
const ACCOUNT: &str = "realm-test";
const NAMELESS_ID: u32 = 47113;

/// While it lives, this thread and all that it starts run as an ordinary user.
pub struct OrdinaryUser {
    was_root: bool,
}

impl OrdinaryUser {
    pub fn ids() -> (u32, u32) {
        if !geteuid().is_root() {
            return (geteuid().as_raw(), rustix::process::getegid().as_raw());
        }
        let account = User::from_name(ACCOUNT).unwrap();
        account.map_or((NAMELESS_ID, NAMELESS_ID), |user| (user.uid.as_raw(), user.gid.as_raw()))
    }

    pub fn assume() -> Self {
        let was_root = geteuid().is_root();
        if was_root {
            let (uid, gid) = Self::ids();
            let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
            set_thread_groups(&[]).unwrap();
            set_thread_res_gid(gid, gid, gid).unwrap();
            // The saved uid is the way back. An exec forgets it.
            set_thread_res_uid(uid, uid, Uid::ROOT).unwrap();
        }
        Self { was_root }
    }
}

/// Lets an ordinary user's thread set up what only root can. Root must have started the suite.
pub fn with_root<T>(act: impl FnOnce() -> T) -> T {
    drop(OrdinaryUser { was_root: true });
    let result = act();
    std::mem::forget(OrdinaryUser::assume());
    result
}

impl Drop for OrdinaryUser {
    fn drop(&mut self) {
        if self.was_root {
            set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT).unwrap();
            set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT).unwrap();
        }
    }
}
