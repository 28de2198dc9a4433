//! Cuts a command's output into text and whole escape sequences, however the reads divide it.
//!
//! The `vte` crate does much the same, but it hides APC strings, knows nothing of tmux's envelopes,
//! and stores a string that never ends.

pub const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
/// CAN and SUB, which abandon a sequence.
const CANCELS: [u8; 2] = [0x18, 0x1a];
const MAX_CONTROL_BYTES: usize = 256;
/// A string can hold a whole image.
pub const MAX_STRING_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Characters, and the controls that lay them out, such as a line feed.
    Text,
    /// `ESC` and a few bytes, such as `ESC 7`.
    Escape,
    /// `ESC [`: the cursor, colours, modes and reports.
    Csi,
    /// `ESC ]`: titles, links, the clipboard and much else. It may end with BEL in place of `ESC \`.
    Osc { bell: bool },
    /// `ESC P`: sixel images and questions about the terminal.
    Dcs,
    /// `ESC _`: kitty's images.
    Apc,
    /// `ESC k`: the name of a window in screen or tmux.
    WindowName,
    /// `ESC ^` and `ESC X`, which programs have no use for.
    Message,
    /// Sequences that tmux is to hand to the terminal around it.
    TmuxEnvelope,
    /// The same for GNU screen.
    ScreenEnvelope,
}

#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    pub kind: Kind,
    /// Without the bytes that open and close it.
    pub body: &'a [u8],
}

impl Piece<'_> {
    pub fn write_to(self, output: &mut Vec<u8>) {
        let (opening, closing) = match self.kind {
            Kind::Text => ("", ""),
            Kind::Escape => ("\x1b", ""),
            Kind::Csi => ("\x1b[", ""),
            Kind::Osc { bell: true } => ("\x1b]", "\x07"),
            Kind::Osc { bell: false } => ("\x1b]", "\x1b\\"),
            Kind::Dcs | Kind::ScreenEnvelope => ("\x1bP", "\x1b\\"),
            Kind::Apc => ("\x1b_", "\x1b\\"),
            Kind::WindowName => ("\x1bk", "\x1b\\"),
            Kind::Message => ("\x1b^", "\x1b\\"),
            Kind::TmuxEnvelope => ("\x1bPtmux;", "\x1b\\"),
        };
        output.extend_from_slice(opening.as_bytes());
        if self.kind == Kind::TmuxEnvelope {
            let doubled = |&byte| std::iter::repeat_n(byte, if byte == ESC { 2 } else { 1 });
            output.extend(self.body.iter().flat_map(doubled));
        } else {
            output.extend_from_slice(self.body);
        }
        output.extend_from_slice(closing.as_bytes());
    }
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Text,
    Escape,
    Csi,
    String(Kind),
    /// After an `ESC` in a string, which usually begins its end.
    StringEscape(Kind),
}

#[derive(Default)]
pub struct Lexer {
    state: State,
    /// Of the sequence that is being read.
    body: Vec<u8>,
    /// The sequence is read to its end, and then forgotten.
    is_too_long: bool,
    /// The first bytes of a character that the last read cut in two.
    cut_character: Vec<u8>,
}

impl Lexer {
    /// Gives `emit` each piece that is now complete. A malformed sequence is left out.
    pub fn feed(&mut self, input: &[u8], emit: &mut impl FnMut(Piece)) {
        let joined;
        let mut rest = input;
        if !self.cut_character.is_empty() {
            joined = [&std::mem::take(&mut self.cut_character), input].concat();
            rest = &joined;
        }
        while let Some(&byte) = rest.first() {
            let taken = match self.state {
                State::Text => self.read_text(rest, emit),
                _ if CANCELS.contains(&byte) => self.enter(State::Text, 1),
                State::Escape | State::Csi => self.read_control(byte, emit),
                State::String(kind) => self.read_string(kind, rest, emit),
                State::StringEscape(kind) => self.read_string_escape(kind, byte, emit),
            };
            rest = &rest[taken..];
        }
    }

    /// Like each `read_` function, it returns how many bytes it took.
    fn read_text(&mut self, input: &[u8], emit: &mut impl FnMut(Piece)) -> usize {
        if let Some(end) = memchr::memchr(ESC, input) {
            emit_text(&input[..end], emit);
            return self.enter(State::Escape, end + 1);
        }
        let (whole, cut) = input.split_at(length_of_whole_characters(input));
        emit_text(whole, emit);
        self.cut_character.extend_from_slice(cut);
        input.len()
    }

    fn read_control(&mut self, byte: u8, emit: &mut impl FnMut(Piece)) -> usize {
        let is_csi = matches!(self.state, State::Csi);
        let opened = opened_by(byte).filter(|_| !is_csi && self.body.is_empty());
        match byte {
            _ if let Some(state) = opened => self.state = state,
            ESC => return self.enter(State::Escape, 1),
            0x80.. => return self.enter(State::Text, 0),
            // Terminals carry out a control even in the middle of a sequence.
            ..0x20 | 0x7f => emit_text(&[byte], emit),
            _ => {
                self.keep(&[byte], MAX_CONTROL_BYTES);
                let (kind, first_final_byte) = if is_csi { (Kind::Csi, b'@') } else { (Kind::Escape, b'0') };
                if byte >= first_final_byte {
                    self.finish(kind, emit);
                }
            }
        }
        1
    }

    fn read_string(&mut self, kind: Kind, input: &[u8], emit: &mut impl FnMut(Piece)) -> usize {
        // The Linux console's `ESC ] R` and `ESC ] P nrrggbb` set its palette, and nothing ends them.
        let palette_length = match (kind, self.body.first().unwrap_or(&input[0])) {
            (Kind::Osc { .. }, b'R') => Some(1),
            (Kind::Osc { .. }, b'P') => Some(8),
            _ => None,
        };
        if palette_length == Some(self.body.len() + 1) && input[0] != ESC {
            return self.enter(State::Text, 1);
        }
        let input = if palette_length.is_some() { &input[..1] } else { input };
        let length = input.iter().position(u8::is_ascii_control).unwrap_or(input.len());
        if length > 0 {
            self.keep(&input[..length], MAX_STRING_BYTES);
            return length;
        }
        match (input[0], kind) {
            (ESC, _) => self.state = State::StringEscape(kind),
            (BEL, Kind::Osc { .. }) => self.finish(Kind::Osc { bell: true }, emit),
            (BEL, Kind::TmuxEnvelope | Kind::ScreenEnvelope) => self.keep(&[BEL], MAX_STRING_BYTES),
            // Such as the line breaks that `base64` puts in.
            _ => {}
        }
        1
    }

    fn read_string_escape(&mut self, kind: Kind, byte: u8, emit: &mut impl FnMut(Piece)) -> usize {
        match (kind, &self.body[..], byte) {
            (_, _, b'\\') => self.finish(kind, emit),
            (Kind::TmuxEnvelope, _, ESC) => {
                self.keep(&[ESC], MAX_STRING_BYTES);
                self.state = State::String(kind);
            }
            (Kind::Dcs, b"tmux;", ESC) => {
                (self.state, self.body) = (State::String(Kind::TmuxEnvelope), vec![ESC]);
            }
            (Kind::Dcs, b"", b']') => {
                (self.state, self.body) = (State::String(Kind::ScreenEnvelope), vec![ESC, byte]);
            }
            // The string was never ended, and this is the next sequence.
            _ => return self.enter(State::Escape, 0),
        }
        1
    }

    fn keep(&mut self, bytes: &[u8], limit: usize) {
        self.is_too_long |= self.body.len() + bytes.len() > limit;
        if !self.is_too_long {
            self.body.extend_from_slice(bytes);
        }
    }

    fn finish(&mut self, kind: Kind, emit: &mut impl FnMut(Piece)) {
        if !self.is_too_long {
            emit(Piece { kind, body: &self.body });
        }
        self.enter(State::Text, 0);
    }

    /// Forgets the sequence so far, and returns `taken`.
    fn enter(&mut self, state: State, taken: usize) -> usize {
        self.body.clear();
        self.body.shrink_to(MAX_CONTROL_BYTES);
        (self.state, self.is_too_long) = (state, false);
        taken
    }
}

/// What `ESC` and this byte are the opening of.
fn opened_by(byte: u8) -> Option<State> {
    Some(match byte {
        b'[' => State::Csi,
        b']' => State::String(Kind::Osc { bell: false }),
        b'P' => State::String(Kind::Dcs),
        b'_' => State::String(Kind::Apc),
        b'k' => State::String(Kind::WindowName),
        b'^' | b'X' => State::String(Kind::Message),
        _ => return None,
    })
}

/// Leaves out every control but those of layout. That takes in ENQ, which asks for the terminal's
/// answerback text; CAN, which starts a ZMODEM transfer; and the C1 controls, which open sequences
/// with no `ESC`.
fn emit_text(text: &[u8], emit: &mut impl FnMut(Piece)) {
    let mut emit = |body: &[u8]| {
        if !body.is_empty() {
            emit(Piece { kind: Kind::Text, body });
        }
    };
    // With no early exit, this compiles to vector instructions.
    if text.iter().fold(true, |is_plain, &byte| is_plain & is_plain_ascii(byte)) {
        return emit(text);
    }
    for chunk in text.utf8_chunks() {
        let is_left_out = |c: char| c.is_control() && !is_plain_ascii(c as u8);
        chunk.valid().split(is_left_out).for_each(|part| emit(part.as_bytes()));
        // Stray bytes from 0xA0 up are letters in Latin-1, and controls in no encoding.
        for &byte in chunk.invalid() {
            if byte >= 0xa0 { emit(&[byte]) } else { emit("\u{fffd}".as_bytes()) }
        }
    }
}

/// BEL, BS, HT, LF, VT, FF, CR, SO, SI, and what can be printed.
fn is_plain_ascii(byte: u8) -> bool {
    matches!(byte, 0x07..=0x0f | 0x20..=0x7e)
}

fn length_of_whole_characters(text: &[u8]) -> usize {
    let is_cut = |&start: &usize| {
        str::from_utf8(&text[start..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (text.len().saturating_sub(3)..text.len()).find(is_cut).unwrap_or(text.len())
}
