//! Unix sockets that have a name in the file system. The session's own are open to it, and so are
//! those that the policy mounts. Any other leads to a program outside, so it asks.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;

use realm_judge::{Case, Objection};
use realm_proto::{Access, Layer, Verdict};
use rustix::fs::FileType;
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use super::decode::At;
use super::resolve::{Entry, Found, Object, Site};
use super::stat::{Identity, Stat};
use super::worker::Call;

pub const LISTENS_OUTSIDE: &str = "A program outside this session listens there.";
/// Beyond this many live sockets the oldest is forgotten, and then asks like a stranger's.
const MAX_OWN: usize = 4096;

/// The socket files that the gate has bound for the session. Each is held, or its inode's number
/// could pass to a host's socket.
#[derive(Default)]
pub struct OwnSockets(Mutex<Vec<(Identity, OwnedFd)>>);

/// A socket file that the caller may reach.
pub struct Reached {
    held: OwnedFd,
    /// A person has allowed it. The floor knows nothing of that, and would refuse the caller.
    pub was_asked: bool,
}

impl OwnSockets {
    /// Runs `bind`, which makes a socket at `entry`. Nobody sees that before it is known as our own.
    pub fn adopt(&self, entry: &Entry<'_>, bind: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut own = self.0.lock().unwrap();
        if own.len().is_power_of_two() {
            own.retain(|(_, held)| knock(held.as_fd()) != Err(Errno::CONNREFUSED));
        }
        if own.len() == MAX_OWN {
            own.remove(0);
        }
        bind()?;
        own.extend(entry.hold().and_then(|held| Ok((Stat::of(&held)?.identity, held))));
        Ok(())
    }

    pub fn has(&self, file: &Stat) -> bool {
        self.0.lock().unwrap().iter().any(|(identity, _)| *identity == file.identity)
    }

    /// For a socket that is losing its name. NFS would keep a held file under a name like `.nfs0001`.
    pub fn release_if_closed(&self, file: &Stat) {
        let mut own = self.0.lock().unwrap();
        own.retain(|(identity, held)| {
            *identity != file.identity || knock(held.as_fd()) != Err(Errno::CONNREFUSED)
        });
    }
}

/// Succeeds if a socket is bound to this file, and fails as `connect` would if not. Its server sees
/// nothing: a datagram socket is refused for its type, or else connects without sending.
pub fn knock(held: BorrowedFd<'_>) -> Result<()> {
    let visitor = socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    match crate::sys::socket::connect(visitor.as_fd(), &address_of(held)) {
        Err(Errno::PROTOTYPE | Errno::PERM) => Ok(()),
        result => result,
    }
}

/// A gate thread's current directory is its table of descriptors, so the number names the file.
fn address_of(held: BorrowedFd<'_>) -> Vec<u8> {
    [&(libc::AF_UNIX as u16).to_ne_bytes(), held.as_raw_fd().to_string().as_bytes()].concat()
}

impl Reached {
    /// An address at which a gate thread finds this very file, whatever has its name by now.
    pub fn address(&self) -> Vec<u8> {
        address_of(self.held.as_fd())
    }
}

impl Call<'_> {
    /// Resolves a socket's path, and asks if a program outside is behind it.
    pub fn reach_socket(&self, at: &At) -> Result<Reached> {
        let found = self.steadily(|| self.find(at, true)).and_then(Found::existing);
        let Object { fd: held, stat, site } = found.inspect_err(|_| self.note_host_socket(at))?;
        if stat.kind != FileType::Socket || self.gate.own_sockets.has(&stat) {
            return Ok(Reached { held, was_asked: false });
        }
        // A socket file that its server left behind needs no question.
        knock(held.as_fd())?;
        let Site::At(location) = site else { return Err(Errno::ACCESS) };
        let was_asked = !self.gate.places.is_mount_point(stat.mount, &location.path);
        if was_asked {
            let objection =
                Objection::to_writing(&location.path, Verdict::Ask, Layer::Sandbox, LISTENS_OUTSIDE);
            self.put(
                Case::new(Objection { access: Access::Connect, ..objection }, "connect to", None),
                false,
            )?;
        }
        Ok(Reached { held, was_asked })
    }
}
