//! A command's pty. Its output leaves the keeper only through the filter, whoever is to show it.

mod allowed;
mod filter;
mod lexer;
mod model;
#[cfg(test)]
mod tests;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use realm_proto::bytes::Raw;
use realm_proto::link::Size;
use rustix::pty::OpenptFlags;
use rustix::termios::{InputModes, LocalModes, OptionalActions, Winsize};

use self::filter::{Filter, Filtered};
use self::model::Model;

const MAX_UNREAD_INPUT: usize = 64 << 10;
/// Output is taken in small reads, with a look at the clock after each, because one byte can make the
/// model scroll a whole screen. What is left waits in the pty, while the keeper does its other work.
/// They cannot be much smaller: the 32 turns after a command's end must empty a pty of 20 KiB.
const READ_BYTES: usize = 1 << 10;
const READS_PER_TURN: usize = 16;
const TURN: Duration = Duration::from_millis(5);

pub struct Terminal {
    master: OwnedFd,
    /// Kept open, so that the pty lasts while a program closes and reopens its side.
    pub slave: OwnedFd,
    filter: Filter,
    model: Model,
    unread_input: Vec<u8>,
}

impl Terminal {
    pub fn open(size: Size) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = rustix::pty::openpt(flags)?;
        rustix::pty::unlockpt(&master)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
        let mut modes = rustix::termios::tcgetattr(&slave)?;
        modes.input_modes |= InputModes::IUTF8;
        rustix::termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let (filter, model) = (Filter::default(), Model::new(size));
        let mut terminal = Self { master, slave, filter, model, unread_input: Vec::new() };
        terminal.resize(size);
        Ok(terminal)
    }

    pub fn resize(&mut self, size: Size) {
        self.model.resize(size);
        let window = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
        let _ = rustix::termios::tcsetwinsize(&self.master, window);
    }

    /// What may be shown of the command's new output, which can be nothing. `None` if it wrote none.
    pub fn read(&mut self) -> Option<Raw> {
        let (started, mut buffer) = (Instant::now(), [0; READ_BYTES]);
        let mut filtered = None;
        for _ in 0..READS_PER_TURN {
            let Ok(count @ 1..) = rustix::io::read(&self.master, &mut buffer) else { break };
            let filtered = filtered.get_or_insert_default();
            self.filter.feed(&buffer[..count], filtered, |kind, bytes| self.model.absorb(kind, bytes));
            if started.elapsed() > TURN {
                break;
            }
        }
        let Filtered { shown, answers } = filtered?;
        // A command that asks and never reads must not fill the keeper, or lock the user's keys out.
        if !answers.is_empty() && self.unread_input.len() < MAX_UNREAD_INPUT / 2 {
            self.write(&answers);
        }
        Some(Raw::from_bytes(shown))
    }

    /// Adds `keys` to the input, and passes on as much as the pty takes.
    pub fn write(&mut self, keys: &[u8]) {
        self.unread_input.extend_from_slice(keys);
        let taken = rustix::io::write(&self.master, &self.unread_input).unwrap_or(0);
        self.unread_input.drain(..taken);
    }

    pub fn wants_keys(&self) -> bool {
        rustix::termios::tcgetattr(&self.slave)
            .is_ok_and(|modes| !modes.local_modes.contains(LocalModes::ICANON | LocalModes::ECHO))
    }

    pub fn has_input(&self) -> bool {
        !self.unread_input.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.unread_input.len() > MAX_UNREAD_INPUT
    }

    /// The picture is filtered too: it puts side by side what the command wrote at different times.
    pub fn screen(&self, scrollback: bool) -> Raw {
        let mut filtered = Filtered::default();
        Filter::default().feed(&self.model.picture(scrollback), &mut filtered, |_, _| {});
        Raw::from_bytes(filtered.shown)
    }
}

impl AsFd for Terminal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.master.as_fd()
    }
}
