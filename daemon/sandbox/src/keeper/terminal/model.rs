//! What the screen looks like now, for whoever attaches later.

use realm_proto::link::Size;
use shpool_vterm::{ContentRegion, Term};

use super::lexer::Kind;

const SCROLLBACK_LINES: usize = 2000;
const MAX_SIDE: u16 = 1000;
/// Each cell under a link holds a copy of it.
const MAX_LINK_BYTES: usize = 256;
/// Anything longer is an image or copied data, which the model has no use for.
const MAX_OSC_BYTES: usize = 8192;
const END_OF_LINK: &[u8] = b"\x1b]8;;\x07";

pub struct Model(Term);

impl Model {
    pub fn new(size: Size) -> Self {
        Self(Term::new(SCROLLBACK_LINES, model_size(size)))
    }

    pub fn resize(&mut self, size: Size) {
        self.0.resize(model_size(size));
    }

    /// Takes one piece of filtered output. None costs more than drawing the screen once.
    pub fn absorb(&mut self, kind: Kind, bytes: &[u8]) {
        match kind {
            // Programs repeat a character within a line, and tmux too stops at its end.
            Kind::Csi if repetitions(bytes) > self.0.size().width => {
                self.0.process(format!("\x1b[{}b", self.0.size().width).as_bytes());
            }
            Kind::Osc { .. } if bytes.starts_with(b"\x1b]8;") && bytes.len() > MAX_LINK_BYTES => {
                self.0.process(END_OF_LINK);
            }
            Kind::Osc { .. } if bytes.len() <= MAX_OSC_BYTES => self.0.process(bytes),
            Kind::Text | Kind::Escape | Kind::Csi => self.0.process(bytes),
            _ => {}
        }
    }

    /// Bytes that clear a terminal, and restore the screen and its modes.
    pub fn picture(&self, scrollback: bool) -> Vec<u8> {
        self.0.contents(if scrollback { ContentRegion::All } else { ContentRegion::Screen })
    }
}

/// The count in `ESC [ COUNT b`, and 0 for any other sequence.
fn repetitions(sequence: &[u8]) -> usize {
    let count = || str::from_utf8(sequence.strip_suffix(b"b")?.strip_prefix(b"\x1b[")?).ok()?.parse().ok();
    count().unwrap_or(0)
}

/// A terminal that does not know its size says 0.
fn model_size(size: Size) -> shpool_vterm::Size {
    let side = |length: u16, usual| usize::from(if length == 0 { usual } else { length.clamp(2, MAX_SIDE) });
    shpool_vterm::Size { width: side(size.columns, 80), height: side(size.rows, 24) }
}
