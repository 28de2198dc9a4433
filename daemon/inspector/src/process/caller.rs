//! The process's end of the socket.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use realm_proto::channel;
use realm_proto::framing::Inbox;
use serde::Serialize;

use crate::budget::Spent;
use crate::types::{Result, Tracked, unreadable};
use crate::wire::{Reply, Request, wait_for_hangup};

/// Long enough to serve a burst of git commands with one process.
const IDLE_LIMIT: Duration = Duration::from_secs(3);
/// The caller holds a whole answer in memory, and has no limit of its own.
const MAX_ANSWER_BYTES: usize = 256 << 20;

pub struct Caller {
    socket: UnixStream,
    inbox: Inbox,
}

impl Caller {
    pub fn on_standard_input() -> io::Result<Self> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        socket.set_read_timeout(Some(IDLE_LIMIT))?;
        Ok(Self { socket, inbox: Inbox::default() })
    }

    /// Ends the process, even in the middle of a request, when the caller dies or gives up.
    ///
    /// A parent-death signal would not do. It comes when the *thread* that started the process ends,
    /// and the caller's threads come and go.
    pub fn exit_on_hangup(&self) -> io::Result<()> {
        let socket = self.socket.try_clone()?;
        let watcher = std::thread::Builder::new().spawn(move || {
            wait_for_hangup(&socket);
            std::process::exit(0);
        });
        watcher.map(drop)
    }

    /// `None` if the caller has gone, or has asked nothing for a while.
    pub fn next_request(&mut self) -> io::Result<Option<(Request<'static>, Vec<OwnedFd>)>> {
        let mut files = Vec::new();
        loop {
            let (request, more_files) = match self.inbox.receive(&self.socket) {
                Ok(Some(message)) => message,
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Ok(None) | Err(_) => return Ok(None),
            };
            files.extend(more_files);
            if !matches!(request, Request::MoreFiles) {
                return Ok(Some((request, files)));
            }
        }
    }

    /// The positions of the paths that matter to the caller.
    pub fn sift(&mut self, paths: Vec<Tracked>) -> Result<Vec<usize>> {
        let gone = || unreadable("the caller has gone");
        channel::send(&self.socket, &Reply::<(), ()>::Sift(paths), &[]).map_err(|_| gone())?;
        loop {
            match self.inbox.receive(&self.socket) {
                Ok(Some((chosen, _))) => return Ok(chosen),
                // A slow caller is not an idle one.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(None) | Err(_) => return Err(gone()),
            }
        }
    }

    pub fn answer<Summary: Serialize>(&self, outcome: Result<Summary>) -> io::Result<()> {
        channel::send(&self.socket, &Reply::<(), _>::End(outcome), &[])
    }

    pub fn answer_with_list<Item: Serialize, Summary: Serialize>(
        &self,
        outcome: Result<(Vec<Item>, Summary)>,
    ) -> io::Result<()> {
        let (items, summary) = match outcome {
            Ok(answer) => answer,
            Err(error) => return self.answer::<()>(Err(error)),
        };
        let mut messages = Vec::new();
        for item in items {
            messages.extend(channel::encode(&Reply::<_, ()>::Item(item)));
            if messages.len() > MAX_ANSWER_BYTES {
                return self.answer::<()>(Err(Spent.into()));
            }
        }
        messages.extend(channel::encode(&Reply::<(), _>::End(Ok(summary))));
        channel::send_bytes(&self.socket, &messages, &[])
    }
}
