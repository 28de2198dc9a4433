//! Socket calls whose addresses and control messages are a caller's own bytes.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

use rustix::io::Result;

use super::check;

pub fn connect(socket: BorrowedFd<'_>, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel only copies that many bytes of `address`, so they need no alignment.
    check(unsafe { libc::syscall(libc::SYS_connect, socket.as_raw_fd(), address.as_ptr(), address.len()) })
        .map(drop)
}

/// One `sendmsg`. Any descriptor that `control` names is one of this process's.
pub fn send(
    socket: BorrowedFd<'_>,
    address: &[u8],
    data: &[u8],
    control: &[u8],
    flags: i32,
) -> Result<usize> {
    assert_eq!(flags & libc::MSG_ZEROCOPY, 0, "the kernel would read `data` after it is freed");
    let start =
        |bytes: &[u8]| if bytes.is_empty() { ptr::null_mut() } else { bytes.as_ptr().cast_mut().cast() };
    let mut data = libc::iovec { iov_base: start(data), iov_len: data.len() };
    let header = libc::msghdr {
        msg_name: start(address),
        msg_namelen: address.len() as u32,
        msg_iov: &mut data,
        msg_iovlen: 1,
        msg_control: start(control),
        msg_controllen: control.len(),
        msg_flags: 0,
    };
    // SAFETY: the kernel only copies from the three slices, within their lengths, during the call.
    Ok(check(unsafe { libc::sendmsg(socket.as_raw_fd(), &header, flags) } as libc::c_long)? as usize)
}
