//! What a command sends to a client: all at its end, or as a stream with back-pressure.

use rustix::net::Shutdown;
use std::sync::Arc;

use realm_proto::api::{self, Exited, RunResult, Stream};
use realm_proto::bytes::split;
use realm_proto::framing::Inbox;
use realm_proto::link::{Exit, FromKeeper};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::lost;
use crate::server::Client;
use crate::socket::Socket;

/// What `process.run` keeps of each stream.
const MAX_KEPT_BYTES: usize = 16 << 20;
const CHUNK_BYTES: usize = 64 << 10;
const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

/// Dropping it closes the link, which kills a command that has no terminal.
pub struct Output {
    link: Arc<Socket>,
    inbox: Inbox,
    /// In the order of [`STREAMS`].
    pub(super) pipes: [Option<pipe::Receiver>; 2],
    exit: Option<Exit>,
}

enum Piece {
    /// With an index into [`STREAMS`].
    Data(usize, Vec<u8>),
    /// `None` if another client has taken the terminal.
    End(Option<Exit>),
}

impl Drop for Output {
    fn drop(&mut self) {
        self.link.shut(Shutdown::Both);
    }
}

impl Output {
    pub(super) fn new(link: Arc<Socket>) -> Self {
        Self { link, inbox: Inbox::default(), pipes: [None, None], exit: None }
    }

    async fn next(&mut self) -> Piece {
        while self.exit.is_none() {
            let [stdout, stderr] = &mut self.pipes;
            tokio::select! {
                Some(data) = read(stdout) => return Piece::Data(0, data),
                Some(data) = read(stderr) => return Piece::Data(1, data),
                message = self.link.receive_message(&mut self.inbox) => match message.ok().flatten() {
            Some((FromKeeper::WantsKeys, _)) => {}
                    Some((FromKeeper::Output(data) | FromKeeper::Screen(data), _)) => {
                        return Piece::Data(0, data.as_bytes().into());
                    }
                    Some((FromKeeper::Replaced, _)) => return Piece::End(None),
                    Some((FromKeeper::Exit(exit), _)) => self.exit = Some(exit),
                    None => self.exit = Some(lost()),
                },
            }
        }
        // Another command may have been handed the pipe, so its end is not waited for.
        let mut rests =
            self.pipes.iter_mut().enumerate().filter_map(|(index, pipe)| Some((index, rest(&pipe.take()?)?)));
        rests.next().map_or_else(|| Piece::End(self.exit.take()), |(index, data)| Piece::Data(index, data))
    }

    pub async fn collect(mut self) -> RunResult {
        let (mut kept, mut truncated) = ([Vec::new(), Vec::new()], false);
        let exit = loop {
            match self.next().await {
                Piece::Data(index, data) => {
                    let room = MAX_KEPT_BYTES - kept[index].len();
                    truncated |= data.len() > room;
                    kept[index].extend_from_slice(&data[..data.len().min(room)]);
                }
                Piece::End(exit) => break exit.unwrap_or_else(lost),
            }
        };
        let [(stdout, stdout_base64), (stderr, stderr_base64)] = kept.map(|data| {
            split(&data[..if data.len() == MAX_KEPT_BYTES { whole_characters(&data) } else { data.len() }])
        });
        RunResult { exit, stdout, stdout_base64, stderr, stderr_base64, truncated }
    }

    /// Reads no faster than the client does, so the command waits for a slow one.
    pub async fn stream(mut self, client: &Client, session_id: String, process_id: u64) {
        let send = |index: usize, data: &[u8]| {
            let ((data, data_base64), session_id) = (split(data), session_id.clone());
            if !data.is_empty() {
                let stream = STREAMS[index];
                client.notify(
                    "process.output",
                    &api::Output { session_id, process_id, stream, data, data_base64 },
                );
            }
        };
        let mut unsent = [Vec::new(), Vec::new()];
        let exit = loop {
            client.socket.room().await;
            match self.next().await {
                Piece::Data(index, data) => {
                    let unsent = &mut unsent[index];
                    unsent.extend(data);
                    let whole = whole_characters(unsent);
                    send(index, unsent.drain(..whole).as_slice());
                }
                Piece::End(exit) => break exit,
            }
        };
        unsent.iter().enumerate().for_each(|(index, data)| send(index, data));
        match exit {
            Some(exit) => client.notify("process.exit", &Exited { session_id, process_id, exit }),
            None => client.notify("process.detached", &api::ProcessParams { session_id, process_id }),
        }
    }
}

/// `None` at the pipe's end, which closes it.
async fn read(slot: &mut Option<pipe::Receiver>) -> Option<Vec<u8>> {
    let pipe = slot.as_mut()?;
    pipe.readable().await.ok()?;
    let mut data = Vec::with_capacity(CHUNK_BYTES);
    if matches!(pipe.read_buf(&mut data).await, Ok(1..)) {
        return Some(data);
    }
    *slot = None;
    None
}

/// What the pipe holds at this moment, if anything.
fn rest(pipe: &pipe::Receiver) -> Option<Vec<u8>> {
    let mut data = vec![0; rustix::io::ioctl_fionread(pipe).ok().filter(|&count| count > 0)? as usize];
    let count = rustix::io::read(pipe, &mut data).ok()?;
    data.truncate(count);
    Some(data)
}

/// The length of `data` without a character that is cut short at its end.
fn whole_characters(data: &[u8]) -> usize {
    let is_cut = |start: &usize| {
        std::str::from_utf8(&data[*start..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (data.len().saturating_sub(3)..data.len()).find(is_cut).unwrap_or(data.len())
}
