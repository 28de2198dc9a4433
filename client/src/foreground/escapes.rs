//! Finds where escape sequences start and end, in keys or in output, across reads.

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
const CANCEL: u8 = 0x18;
/// No sequence that matters here is longer.
const LONGEST: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Ground,
    Escape,
    Csi,
    /// In an OSC, DCS, APC, PM or SOS.
    String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step<'a> {
    /// A byte that belongs to no sequence.
    Plain(u8),
    /// What followed `ESC [`, now complete.
    Csi(&'a [u8]),
    /// What followed `ESC`, now complete.
    Escape(&'a [u8]),
    Inside,
}

#[derive(Default)]
pub struct Scanner {
    state: State,
    sequence: Vec<u8>,
}

impl Scanner {
    pub fn is_between_sequences(&self) -> bool {
        self.state == State::Ground
    }

    /// After a pause, an `ESC` was the key, and what seemed to open a string was a key with Alt.
    pub fn pause(&mut self) {
        if matches!(self.state, State::Escape | State::String) {
            self.state = State::Ground;
        }
    }

    pub fn advance(&mut self, byte: u8) -> Step<'_> {
        let opens = self.sequence.is_empty();
        match (self.state, byte) {
            (_, ESC) => {
                self.state = State::Escape;
                self.sequence.clear();
            }
            (State::Ground, _) => return Step::Plain(byte),
            (_, CANCEL) | (State::String, BEL) => self.state = State::Ground,
            (State::String, _) => {}
            (State::Escape, b'[') if opens => self.state = State::Csi,
            (State::Escape, b']' | b'P' | b'_' | b'^' | b'X') if opens => self.state = State::String,
            (State::Escape, 0x20..=0x2f) | (State::Csi, 0x20..=0x3f) => self.keep(byte),
            (State::Escape | State::Csi, _) => {
                self.keep(byte);
                let was_csi = std::mem::take(&mut self.state) == State::Csi;
                return if was_csi { Step::Csi(&self.sequence) } else { Step::Escape(&self.sequence) };
            }
        }
        Step::Inside
    }

    fn keep(&mut self, byte: u8) {
        if self.sequence.len() < LONGEST {
            self.sequence.push(byte);
        }
    }
}

/// The numbers in `1;2:3`, without what follows a colon. A missing one is 0.
pub fn numbers(parameters: &[u8]) -> impl Iterator<Item = u32> {
    parameters.split(|&byte| byte == b';').map(|field| {
        let digits = field.iter().take_while(|byte| byte.is_ascii_digit());
        digits.fold(0u32, |number, digit| number.saturating_mul(10).saturating_add(u32::from(digit - b'0')))
    })
}
