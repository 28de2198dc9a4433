//! Typed messages, with descriptors, over a blocking Unix socket.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::SendFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::framing::{Framing, Inbox};
use crate::socket;

/// A message as one line of JSON.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    Framing::Lines.frame(serde_json::to_vec(message).expect("messages have string keys and cannot fail"))
}

pub fn send(socket: impl AsFd, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    send_bytes(socket, &encode(message), descriptors)
}

pub fn send_bytes(socket: impl AsFd, mut bytes: &[u8], mut descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    while !bytes.is_empty() {
        let sent = socket::send(socket.as_fd(), bytes, std::mem::take(&mut descriptors), SendFlags::empty())?;
        bytes = &bytes[sent..];
    }
    Ok(())
}

impl Inbox {
    /// The next message, if all of it has arrived already.
    pub fn pop_message<T: DeserializeOwned>(&mut self) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
        match self.pop().map_err(io::Error::other)? {
            Some(frame) => Ok(Some((serde_json::from_slice(&frame.json)?, frame.descriptors))),
            None => Ok(None),
        }
    }

    /// Waits for the next message. `None` is the end of the stream.
    pub fn receive<T: DeserializeOwned>(
        &mut self,
        socket: impl AsFd,
    ) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
        loop {
            if let Some(message) = self.pop_message()? {
                return Ok(Some(message));
            }
            if self.fill(socket.as_fd())? == 0 {
                return Ok(None);
            }
        }
    }
}
