//! Stands between a command's output and the user's terminal.
//!
//! Terminals disagree about malformed sequences, so none is passed on. What comes out is text with no
//! stray control, and whole sequences that [`allowed`] lists, each written anew. So the terminal is
//! never left in the middle of a sequence, and dropping one cannot join its neighbours into another.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::allowed::{self, Decision};
use super::lexer::{Kind, Lexer, Piece};

/// A terminal in tmux in tmux.
const MAX_ENVELOPES: usize = 2;
const MAX_ENCLOSED_SEQUENCES: usize = 16;
/// GNU screen takes tmux's envelope for one of its own, and ends it at the first `ESC \` inside. That
/// hands the terminal a lone `ESC`, which would turn the text after it into a sequence. This makes
/// screen send the missing `\`. tmux and terminals ignore it.
const END_FOR_SCREEN: &[u8] = b"\x1bP\\\x1b\\";
const MAX_ANSWER_BYTES: usize = 16 << 10;
/// Terminals with trzsz start a file transfer when they see this, in text or anywhere else.
const TRANSFER_MARK: &[u8] = b"::TRZSZ:TRANSFER:";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Filtered {
    /// For the user's terminal.
    pub shown: Vec<u8>,
    /// For the command: replies to the questions that were dropped.
    pub answers: Vec<u8>,
}

#[derive(Default)]
pub struct Filter {
    lexer: Lexer,
    /// The last bytes shown, in which a [`TRANSFER_MARK`] may have begun.
    recent: Vec<u8>,
}

impl Filter {
    /// Adds to `filtered`. `observe` gets each piece that is shown, as the terminal will get it.
    pub fn feed(&mut self, output: &[u8], filtered: &mut Filtered, mut observe: impl FnMut(Kind, &[u8])) {
        let first = filtered.shown.len();
        self.lexer.feed(output, &mut |piece| {
            let start = filtered.shown.len();
            admit(piece, 0, &mut filtered.shown, &mut filtered.answers);
            observe(piece.kind, &filtered.shown[start..]);
        });
        self.spoil_transfer_marks(&mut filtered.shown[first..]);
    }

    /// Changes a mark's last byte, so that no text has to be held back to see what follows it.
    fn spoil_transfer_marks(&mut self, shown: &mut [u8]) {
        static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(TRANSFER_MARK));
        const LAST: usize = TRANSFER_MARK.len() - 1;
        let earlier = self.recent.len();
        self.recent.extend_from_slice(&shown[..shown.len().min(LAST)]);
        if let Some(start) = FINDER.find(&self.recent) {
            shown[start + LAST - earlier] = b'_';
        }
        let mut from = 0;
        while let Some(start) = FINDER.find(&shown[from..]) {
            from += start + LAST;
            shown[from] = b'_';
        }
        self.recent.truncate(earlier);
        self.recent.extend_from_slice(&shown[shown.len().saturating_sub(LAST)..]);
        self.recent.drain(..self.recent.len().saturating_sub(LAST));
    }
}

/// `depth` is the number of envelopes around the piece.
fn admit(piece: Piece, depth: usize, shown: &mut Vec<u8>, answers: &mut Vec<u8>) {
    if matches!(piece.kind, Kind::TmuxEnvelope | Kind::ScreenEnvelope) && depth < MAX_ENVELOPES {
        return admit_contents(piece, depth, shown, answers);
    }
    match allowed::decide(piece) {
        Decision::Pass => piece.write_to(shown),
        Decision::Rewrite(body) => Piece { body: body.as_bytes(), ..piece }.write_to(shown),
        Decision::Answer(reply) if answers.len() + reply.len() <= MAX_ANSWER_BYTES => {
            answers.extend(reply.bytes())
        }
        Decision::Answer(_) | Decision::Drop => {}
    }
}

/// Each allowed sequence gets an envelope of its own.
fn admit_contents(envelope: Piece, depth: usize, shown: &mut Vec<u8>, answers: &mut Vec<u8>) {
    let mut room = MAX_ENCLOSED_SEQUENCES;
    Lexer::default().feed(envelope.body, &mut |inner| {
        let ends_with_bell = inner.kind == Kind::Osc { bell: true };
        let fits =
            if envelope.kind == Kind::TmuxEnvelope { inner.kind != Kind::Text } else { ends_with_bell };
        // Only one in a nested envelope, so that nothing stands between it and `END_FOR_SCREEN`.
        let mut contents = Vec::new();
        if fits && room > 0 {
            room = if depth > 0 { 0 } else { room - 1 };
            admit(inner, depth + 1, &mut contents, answers);
        }
        if !contents.is_empty() {
            Piece { body: &contents, ..envelope }.write_to(shown);
            if depth == 0 && memchr::memmem::find(&contents, b"\x1b\\").is_some() {
                shown.extend_from_slice(END_FOR_SCREEN);
            }
        }
    });
}
