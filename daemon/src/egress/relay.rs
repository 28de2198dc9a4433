//! Carries bytes between two TCP sockets, in the kernel.
//!
//! All connections share one pipe, which is empty whenever a task waits. An idle connection thus
//! holds no buffer, and stalled ones cannot use up the user's allowance of pipe memory.

use std::cell::OnceCell;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::sockopt;
use rustix::pipe::{SpliceFlags, splice};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

const SMALLEST_STEP: usize = 16 << 10;
const LARGEST_STEP: usize = 256 << 10;
const HALF_OPEN_PROBE_AFTER: Duration = Duration::from_secs(60);

thread_local! {
    static PIPE: OnceCell<(PipeReader, PipeWriter)> = const { OnceCell::new() };
}

/// Takes over a connected socket that a keeper sent.
pub fn adopt(socket: OwnedFd) -> io::Result<TcpStream> {
    let stream = std::net::TcpStream::from(socket);
    stream.set_nonblocking(true)?;
    stream.set_nodelay(true)?;
    TcpStream::from_std(stream)
}

/// Makes the coming close a reset, so that the peer does not take it for an orderly end.
pub fn reset_on_close(stream: &TcpStream) {
    let _ = sockopt::set_socket_linger(stream, Some(Duration::ZERO));
}

pub async fn both_ways(mut one: TcpStream, mut other: TcpStream) {
    let ((from_one, to_one), (from_other, to_other)) = (one.split(), other.split());
    if tokio::try_join!(one_way(from_one, to_other), one_way(from_other, to_one)).is_err() {
        [one, other].iter().for_each(reset_on_close);
    }
}

/// Runs until `from` ends, and passes the end on. Only a failure of `from` is an error: when `to`
/// fails, what it sent before, such as a server's reason for hanging up, is still to be carried.
pub async fn one_way(from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    let (source, mut step) = (from.as_ref(), SMALLEST_STEP);
    loop {
        tokio::select! {
            biased;
            ready = source.readable() => ready?,
            _ = to.ready(Interest::ERROR) => return Ok(()),
        };
        let (count, unsent) = match source.try_io(Interest::READABLE, || pass(source, to.as_ref(), step)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            passed => passed?,
        };
        if count == 0 {
            break;
        }
        // Only a receiver that keeps up earns large steps, so a slow one leaves little to hold.
        step = if unsent.len() <= 1 { (2 * count).clamp(step, LARGEST_STEP) } else { SMALLEST_STEP };
        if to.write_all(&unsent).await.is_err() {
            return Ok(());
        }
        tokio::task::yield_now().await;
    }
    let _ = to.shutdown().await;
    // Only a probe can tell a peer that has gone from one that still listens.
    sockopt::set_tcp_keepidle(source, HALF_OPEN_PROBE_AFTER)?;
    Ok(sockopt::set_socket_keepalive(source, true)?)
}

/// Moves up to `step` bytes. Returns how many were read, and those that `to` did not take.
fn pass(from: &TcpStream, to: &TcpStream, step: usize) -> io::Result<(usize, Vec<u8>)> {
    PIPE.with(|pipe| {
        let (reader, writer) = match pipe.get() {
            Some(ends) => ends,
            None => {
                let ends = io::pipe()?;
                // A smaller pipe only makes the steps smaller.
                let _ = rustix::pipe::fcntl_setpipe_size(&ends.1, LARGEST_STEP);
                pipe.get_or_init(|| ends)
            }
        };
        let count = match splice(from, None, writer, None, step, SpliceFlags::NONBLOCK) {
            // A splice also stops at TCP's urgent mark, which only a plain read steps over.
            Ok(0) | Err(Errno::AGAIN) => {
                let mut byte = [0];
                let count = rustix::io::read(from, &mut byte)?;
                return Ok((count, byte[..count].into()));
            }
            spliced => spliced?,
        };
        // Writing the rest meets the same error again, if there is one.
        let sent = splice(reader, None, to, None, count, SpliceFlags::NONBLOCK).unwrap_or(0);
        let mut unsent = vec![0; count - sent];
        (&*reader).read_exact(&mut unsent).expect("the pipe holds what was not sent");
        Ok((count, unsent))
    })
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;

    use super::*;

    /// Two ends with a relay between them.
    async fn relayed() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let pair = async || {
            let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            (near, listener.accept().await.unwrap().0)
        };
        let ((client, one), (other, server)) = (pair().await, pair().await);
        tokio::spawn(both_ways(one, other));
        (client, server)
    }

    #[tokio::test]
    async fn slow_readers_get_their_own_bytes_and_can_answer_after_the_end() {
        let transfer = async |seed: usize| {
            let (mut client, mut server) = relayed().await;
            let sent: Vec<u8> =
                (0..251).map(|index| (index * seed) as u8).collect::<Vec<_>>().repeat(100_000);
            let send = async {
                client.write_all(&sent).await.unwrap();
                client.shutdown().await.unwrap();
            };
            let receive = async {
                let (mut received, mut piece) = (Vec::<u8>::new(), [0; 3000]);
                while let count @ 1.. = server.read(&mut piece).await.unwrap() {
                    received.extend(&piece[..count]);
                    tokio::task::yield_now().await;
                }
                received
            };
            assert!(tokio::join!(send, receive).1 == sent);
            server.write_u8(7).await.unwrap();
            assert_eq!(client.read_u8().await.unwrap(), 7);
        };
        tokio::join!(transfer(1), transfer(3));
    }

    #[tokio::test]
    async fn the_stream_goes_on_past_urgent_data() {
        let (mut client, mut server) = relayed().await;
        client.write_all(b"before ").await.unwrap();
        rustix::net::send(&client, b"!", rustix::net::SendFlags::OOB).unwrap();
        client.write_all(b"after").await.unwrap();
        drop(client);
        let mut received = String::new();
        server.read_to_string(&mut received).await.unwrap();
        assert_eq!(received, "before after");
    }

    #[tokio::test]
    async fn a_reset_arrives_as_a_reset_after_the_last_words() {
        let (mut client, mut server) = relayed().await;
        server.write_u8(7).await.unwrap();
        reset_on_close(&server);
        drop(server);
        assert_eq!(client.read_u8().await.unwrap(), 7);
        assert_eq!(client.read_u8().await.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
    }
}
