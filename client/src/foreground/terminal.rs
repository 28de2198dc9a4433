//! The user's terminal. It is never passed to a command, and is always given back as it was.

use std::io::Write;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use realm_proto::api::Stream;
use realm_proto::link::Size;
use rustix::event::PollFlags;
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{
    LocalModes, OptionalActions, Termios, isatty, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr,
};

use super::screen::Screen;
use super::{Interest, readable, wait};

/// A shell sends no signal when it brings a running job to the foreground.
const RECHECK: Duration = Duration::from_millis(250);
const UNKNOWN_SIZE: Size = Size { rows: 24, columns: 80 };

/// The standard streams, each with whether it is a terminal.
pub struct Streams([(Stream, BorrowedFd<'static>, bool); 3]);

impl Streams {
    pub fn inspect() -> Self {
        let all = [(Stream::Stdin, stdin()), (Stream::Stdout, stdout()), (Stream::Stderr, stderr())];
        Self(all.map(|(name, descriptor)| (name, descriptor, isatty(descriptor))))
    }

    pub fn not_terminals<'a>(&self) -> impl Iterator<Item = (Stream, BorrowedFd<'a>)> {
        self.0
            .iter()
            .filter(|(.., is_terminal)| !is_terminal)
            .map(|&(name, descriptor, _)| (name, descriptor))
    }

    fn first_terminal(&self, order: [usize; 3]) -> Option<BorrowedFd<'static>> {
        order
            .into_iter()
            .map(|index| self.0[index])
            .find_map(|(_, fd, is_terminal)| is_terminal.then_some(fd))
    }

    fn feeds_a_pipe(&self) -> bool {
        let is_pipe = |mode| matches!(FileType::from_raw_mode(mode), FileType::Fifo | FileType::Socket);
        let mut outputs = self.not_terminals().filter(|(name, _)| *name != Stream::Stdin);
        outputs.any(|(_, descriptor)| rustix::fs::fstat(descriptor).is_ok_and(|stat| is_pipe(stat.st_mode)))
    }
}

pub(super) enum Typed {
    Keys(Vec<u8>),
    /// From a terminal that is still line by line, and has echoed it. Empty is the end of input.
    Line(Vec<u8>),
    Nothing,
    /// The window was closed.
    Gone,
}

pub struct Terminal {
    input: BorrowedFd<'static>,
    output: BorrowedFd<'static>,
    /// No other program of a pipeline can be using it.
    exclusive: bool,
    /// A later program of the pipeline writes here, and needs its line ends translated.
    feeds_a_pipe: bool,
    /// Lines that are typed are the command's input, until another program is seen to want them.
    takes_lines: bool,
    /// The settings to give back, while it is in raw mode.
    original: Option<Termios>,
    pub(super) screen: Screen,
}

impl Terminal {
    pub fn of(streams: &Streams) -> Option<Self> {
        let (input, output) = (streams.first_terminal([0, 1, 2])?, streams.first_terminal([1, 2, 0])?);
        let (is_stdin, feeds_a_pipe) = (streams.0[0].2, streams.feeds_a_pipe());
        Some(Self {
            input,
            output,
            exclusive: is_stdin && !feeds_a_pipe,
            feeds_a_pipe,
            takes_lines: is_stdin && feeds_a_pipe,
            original: None,
            screen: Screen::default(),
        })
    }

    pub fn is_exclusive(&self) -> bool {
        self.exclusive
    }

    /// A terminal that does not control this process has no background.
    pub fn is_foreground(&self) -> bool {
        tcgetpgrp(self.input).map_or(true, |group| group == rustix::process::getpgrp())
    }

    pub fn size(&self) -> Size {
        let size = tcgetwinsize(self.output).map(|size| Size { rows: size.ws_row, columns: size.ws_col });
        size.ok().filter(|size| size.rows > 0 && size.columns > 0).unwrap_or(UNKNOWN_SIZE)
    }

    pub(super) fn is_held(&self) -> bool {
        self.original.is_some()
    }

    /// Goes into raw mode, unless this is a background job or a pager has got there first.
    pub(super) fn hold(&mut self) -> bool {
        if !self.is_held() && self.is_foreground() {
            self.original =
                tcgetattr(self.input).ok().filter(|settings| self.exclusive || is_cooked(settings));
            self.apply_raw_mode();
        }
        self.is_held()
    }

    pub(super) fn release(&mut self) {
        // If it was raw already, another program had it, and that one knows what to restore.
        if let Some(original) =
            self.original.take().filter(|original| !is_raw(original) && self.is_foreground())
        {
            let _ = tcsetattr(self.input, OptionalActions::Now, &original);
        }
    }

    /// While this program was stopped, the shell had the terminal and set it its own way.
    pub(super) fn continued(&mut self) {
        if self.is_foreground() { self.apply_raw_mode() } else { self.release() }
    }

    fn apply_raw_mode(&self) {
        let Some(original) = &self.original else { return };
        let mut raw = original.clone();
        raw.make_raw();
        if self.feeds_a_pipe {
            raw.output_modes = original.output_modes;
        }
        let _ = tcsetattr(self.input, OptionalActions::Now, &raw);
    }

    /// When to look again at whether the terminal has become ours.
    pub(super) fn recheck(&self, is_wanted: bool) -> Option<Instant> {
        (!self.is_held() && (is_wanted || !self.is_foreground())).then(|| Instant::now() + RECHECK)
    }

    pub(super) fn interest(&self) -> Interest<'static> {
        (self.is_held() || self.takes_lines && self.is_foreground()).then(|| readable(self.input))
    }

    /// Whether no other program draws on the screen.
    pub(super) fn is_undisturbed(&self) -> bool {
        self.is_held()
            || self.is_foreground() && tcgetattr(self.input).is_ok_and(|settings| is_cooked(&settings))
    }

    pub(super) fn read(&mut self) -> Typed {
        if !self.is_undisturbed() {
            self.takes_lines = false;
            return Typed::Nothing;
        }
        let mut bytes = Vec::with_capacity(4096);
        match rustix::io::read(self.input, rustix::buffer::spare_capacity(&mut bytes)) {
            Ok(_) if !self.is_held() => Typed::Line(bytes),
            Ok(1..) => Typed::Keys(bytes),
            Err(Errno::AGAIN | Errno::INTR) => Typed::Nothing,
            Ok(0) | Err(_) => Typed::Gone,
        }
    }

    /// Writes the command's output.
    pub(super) fn show(&mut self, output: &[u8]) {
        self.screen.observe(output);
        self.write(output);
    }

    /// Writes Realm's own text, with or without its colours.
    pub(super) fn write_text(&self, text: &str) {
        let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let mut styled =
            AutoStream::new(Vec::new(), if no_colour { ColorChoice::Never } else { ColorChoice::Always });
        let _ = styled.write_all(text.replace('\n', "\r\n").as_bytes());
        self.write(&styled.into_inner());
    }

    /// An error means a closed window, which the next read or signal reports.
    pub(super) fn write(&self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match rustix::io::write(self.output, bytes) {
                Ok(written) => bytes = &bytes[written..],
                // Another program has left the terminal non-blocking.
                Err(Errno::AGAIN) if wait([Some((self.output, PollFlags::OUT))], &[]).is_ok() => {}
                Err(_) => return,
            }
        }
    }

    /// Undoes whatever the command did, and leaves raw mode.
    pub(super) fn restore(&mut self) {
        let reset = self.screen.reset();
        self.write(&reset);
        self.release();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.restore();
    }
}

fn is_cooked(settings: &Termios) -> bool {
    settings.local_modes.contains(LocalModes::ICANON | LocalModes::ECHO)
}

fn is_raw(settings: &Termios) -> bool {
    !settings.local_modes.intersects(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG)
}
