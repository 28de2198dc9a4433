//! What a client sends to a command.

use std::sync::Arc;

use realm_proto::bytes::Raw;
use realm_proto::channel::encode;
use realm_proto::link::{Size, ToKeeper};
use realm_proto::{Code, Error};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::Mutex;

use crate::socket::Socket;

const END_OF_FILE_KEY: u8 = 4;
/// Keeps each message on the link small.
const KEYS_AT_ONCE: usize = 64 << 10;

pub enum Input {
    /// The lock is fair, so writes keep the order of their requests.
    Pipe(Mutex<Option<pipe::Sender>>),
    Terminal(Arc<Socket>),
}

impl Input {
    /// Returns once the command has room for more.
    pub async fn write(&self, data: &[u8], close: bool) -> Result<(), Error> {
        match self {
            Self::Pipe(pipe) => {
                let mut pipe = pipe.lock().await;
                let is_written = match pipe.as_mut() {
                    Some(pipe) => pipe.write_all(data).await.is_ok(),
                    None => data.is_empty(),
                };
                pipe.take_if(|_| close);
                is_written.then_some(()).ok_or_else(closed)
            }
            Self::Terminal(link) => {
                for keys in data.chunks(KEYS_AT_ONCE).chain(close.then_some(&[END_OF_FILE_KEY][..])) {
                    send(link, &ToKeeper::Input(Raw::from_bytes(keys)))?;
                }
                link.room().await;
                Ok(())
            }
        }
    }

    pub fn resize(&self, size: Size) -> Result<(), Error> {
        match self {
            Self::Terminal(link) => send(link, &ToKeeper::Resize(size)),
            Self::Pipe(_) => Err(Error::new(
                Code::SchemaInvalid,
                "the command has no terminal",
                "spawn it with `terminal`",
            )),
        }
    }
}

fn send(link: &Arc<Socket>, message: &ToKeeper) -> Result<(), Error> {
    if link.is_hung_up() {
        return Err(closed());
    }
    link.send(encode(message), Vec::new());
    Ok(())
}

fn closed() -> Error {
    Error::new(Code::NotFound, "the command's input is closed", "attach to it again, or start another")
}
