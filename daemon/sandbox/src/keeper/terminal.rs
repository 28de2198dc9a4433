//! A command's pty, and a model of its screen for whoever attaches later.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use realm_proto::bytes::Raw;
use realm_proto::link::Size;
use rustix::pty::OpenptFlags;
use rustix::termios::{InputModes, LocalModes, OptionalActions, Winsize};
use shpool_vterm::{ContentRegion, Term};

const SCROLLBACK_LINES: usize = 2000;
const MAX_SIDE: u16 = 1000;
const MAX_UNREAD_INPUT: usize = 64 << 10;
const READ_BYTES: usize = 16 << 10;
/// The model would store an escape sequence that never ends, so it is cancelled after this much.
const MAX_SEQUENCE_BYTES: usize = 1 << 20;
const CANCEL: u8 = 0x18;
const ESCAPE: u8 = 0x1b;

pub struct Terminal {
    master: OwnedFd,
    /// Kept open, so that the pty lasts while a program closes and reopens its side.
    pub slave: OwnedFd,
    screen: Term,
    bytes_since_escape: usize,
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
        let screen = Term::new(SCROLLBACK_LINES, model_size(size));
        let mut terminal = Self { master, slave, screen, bytes_since_escape: 0, unread_input: Vec::new() };
        terminal.resize(size);
        Ok(terminal)
    }

    pub fn resize(&mut self, size: Size) {
        self.screen.resize(model_size(size));
        let window = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
        let _ = rustix::termios::tcsetwinsize(&self.master, window);
    }

    /// What the command has written, if there is any.
    pub fn read(&mut self) -> Option<Raw> {
        let mut output = Vec::with_capacity(READ_BYTES);
        while output.len() < READ_BYTES / 2
            && matches!(rustix::io::read(&self.master, rustix::buffer::spare_capacity(&mut output)), Ok(1..))
        {
        }
        self.screen.process(&output);
        self.bytes_since_escape =
            if output.contains(&ESCAPE) { 0 } else { self.bytes_since_escape + output.len() };
        if self.bytes_since_escape > MAX_SEQUENCE_BYTES {
            self.screen.process(&[CANCEL]);
            self.bytes_since_escape = 0;
        }
        (!output.is_empty()).then(|| Raw::from_bytes(output))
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

    pub fn screen(&self, scrollback: bool) -> Raw {
        Raw::from_bytes(self.screen.contents(if scrollback {
            ContentRegion::All
        } else {
            ContentRegion::Screen
        }))
    }
}

/// A terminal that does not know its size says 0.
fn model_size(size: Size) -> shpool_vterm::Size {
    let side = |length: u16, usual| usize::from(if length == 0 { usual } else { length.clamp(2, MAX_SIDE) });
    shpool_vterm::Size { width: side(size.columns, 80), height: side(size.rows, 24) }
}

impl AsFd for Terminal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.master.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A panic in the model would end the keeper, and the session with it.
    const OUTPUT: &str =
        r"(\x1b\[\??([0-9]{0,2}|65535|1049)(;[0-9]{0,2})?[@-~]|\x1b[0-~]|[\x07-\x0f]|a|漢|\u{301}){0,30}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_screen_model_survives_any_output_and_size(steps in prop::collection::vec((OUTPUT, 0..9u16, 0..9u16), 1..4)) {
            let mut screen = Term::new(10, model_size(Size { rows: 0, columns: 0 }));
            for (output, rows, columns) in steps {
                screen.resize(model_size(Size { rows, columns }));
                screen.process(output.as_bytes());
                prop_assert!(screen.contents(ContentRegion::All).len() < 1 << 20);
            }
        }
    }
}
