//! The session's network: loopback, and names that lead to the daemon.

mod dns;

use std::io;
use std::net::Ipv4Addr;

pub use dns::{Names, Resolver};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use rustix::thread::UnshareFlags;

/// 198.18.0.0/15 is reserved for benchmarks, so no real host is shadowed.
const RANGE_START: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
const RANGE_PREFIX: u8 = 15;
/// On loopback, so that programs which look for a configured address find one.
pub const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::from_bits(RANGE_START.to_bits() + 1);
const LOOPBACK_INDEX: u32 = 1;

/// Enters new network, IPC and UTS namespaces.
pub fn unshare() -> rustix::io::Result<()> {
    crate::sys::unshare(UnshareFlags::NEWNET | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS)
}

/// Brings loopback up, and makes every made-up address local.
pub fn configure() -> io::Result<()> {
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    let index = LOOPBACK_INDEX.to_ne_bytes();
    route_request(libc::RTM_NEWLINK, 0, &[[0; 4], index, up, up].concat())?;

    let address = OWN_ADDRESS.octets();
    let header = [libc::AF_INET as u8, RANGE_PREFIX, 0, libc::RT_SCOPE_HOST];
    let attribute = [8u16.to_ne_bytes(), libc::IFA_LOCAL.to_ne_bytes()].concat();
    route_request(
        libc::RTM_NEWADDR,
        libc::NLM_F_CREATE,
        &[&header[..], &index, &attribute, &address].concat(),
    )?;

    // The gate has no capability, and answers a connection at the very port that it was made to.
    std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
}

fn route_request(kind: u16, flags: i32, body: &[u8]) -> io::Result<()> {
    let socket =
        rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let length = (size_of::<libc::nlmsghdr>() + body.len()) as u32;
    let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let message =
        [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body].concat();
    rustix::net::send(&socket, &message, SendFlags::empty())?;
    let mut reply = [0; 20];
    rustix::net::recv(&socket, &mut reply, RecvFlags::empty())?;
    match i32::from_ne_bytes([reply[16], reply[17], reply[18], reply[19]]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}
