//! This end of a command's link to its keeper.

use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use realm_proto::framing::Inbox;
use realm_proto::link::{FromKeeper, ToKeeper};
use realm_proto::{channel, socket};
use rustix::event::PollFlags;
use rustix::net::SendFlags;

use super::{Interest, readable};
use crate::failure::{Explain, Failure, Result};

pub struct Link {
    socket: UnixStream,
    inbox: Inbox,
    /// Sending never blocks: the command may take no more keys until its output has been read.
    unsent: Vec<u8>,
}

impl Link {
    /// Also returns the keeper's end.
    pub fn pair() -> Result<(Self, UnixStream)> {
        let (socket, far_end) = UnixStream::pair().or_exhausted("make a socket pair")?;
        Ok((Self { socket, inbox: Inbox::default(), unsent: Vec::new() }, far_end))
    }

    pub(super) fn incoming(&self) -> Interest<'_> {
        Some(readable(self.socket.as_fd()))
    }

    pub(super) fn outgoing(&self) -> Interest<'_> {
        (!self.unsent.is_empty()).then(|| (self.socket.as_fd(), PollFlags::OUT))
    }

    pub(super) fn send(&mut self, message: &ToKeeper) {
        self.unsent.extend(channel::encode(message));
        self.flush();
    }

    pub(super) fn flush(&mut self) {
        match socket::send(self.socket.as_fd(), &self.unsent, &[], SendFlags::DONTWAIT) {
            Ok(sent) => drop(self.unsent.drain(..sent)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // The keeper has let go, and reading will tell why.
            Err(_) => self.unsent.clear(),
        }
    }

    /// Reads once, and returns the messages that are now whole.
    pub(super) fn receive(&mut self) -> Result<Vec<FromKeeper>> {
        if !matches!(self.inbox.fill(self.socket.as_fd()), Ok(1..)) {
            let cause = "the session ended before the command's exit status came";
            return Err(Failure::new(cause, "see `realmctl status`, then run the command again"));
        }
        let messages = std::iter::from_fn(|| self.inbox.pop_message().transpose());
        messages
            .map(|message| message.map(|(message, _)| message))
            .collect::<Result<_, _>>()
            .or_cannot("understand the session's keeper", "run `realmctl stop`, then the command again")
    }
}
