//! The escape sequences that may reach the user's terminal. Whatever is not listed is dropped.
//!
//! The terminal is a program of the host, and some sequences make it act for whoever prints them. A
//! listed one draws, or sets how keys and the mouse are reported, or asks something whose answer holds
//! nothing of the user's. No answer may repeat text that the session chose, either: one that arrives
//! after the command has ended is typed into the user's shell.
//!
//! The meanings are those of xterm's "Control Sequences", unless a comment names another terminal.

mod controls;
mod images;
mod osc;
mod queries;

use super::lexer::{Kind, Piece};

/// For a title, a link or a notification. Only images and copied data are longer.
const MAX_TEXT_BYTES: usize = 8192;

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Pass,
    /// Pass it on with this body, which leaves out the part that is not allowed.
    Rewrite(String),
    Drop,
    /// Drop it, and give the program this reply, so that it does not wait for one.
    Answer(String),
}

impl Decision {
    fn pass_if(is_allowed: bool) -> Self {
        if is_allowed { Self::Pass } else { Self::Drop }
    }
}

/// An envelope is not judged whole. The filter opens it, and asks about each sequence in it.
pub fn decide(Piece { kind, body }: Piece) -> Decision {
    if kind == Kind::Text {
        return Decision::Pass;
    }
    // A control inside a sequence could end it early, and begin one that was never judged.
    let Some(body) = str::from_utf8(body).ok().filter(|body| !body.contains(char::is_control)) else {
        return Decision::Drop;
    };
    match kind {
        Kind::Escape => controls::escape(body),
        Kind::Csi => controls::csi(body),
        Kind::Osc { bell } => osc::decide(body, if bell { "\x07" } else { "\x1b\\" }),
        Kind::Dcs if let Some(setting) = body.strip_prefix("$q") => queries::setting(setting),
        Kind::Dcs if let Some(names) = body.strip_prefix("+q") => queries::capabilities(names),
        Kind::Dcs => images::sixel(body),
        Kind::Apc => images::kitty(body),
        Kind::WindowName => Decision::pass_if(body.len() <= MAX_TEXT_BYTES),
        Kind::Text | Kind::Message | Kind::TmuxEnvelope | Kind::ScreenEnvelope => Decision::Drop,
    }
}

/// Whether `text` has only ASCII letters, digits, and these `marks`.
fn is_word(text: &str, marks: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.as_bytes().contains(&byte))
}

/// Whether `text` has only digits and these `marks`.
fn is_numeric(text: &str, marks: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || marks.as_bytes().contains(&byte))
}

fn is_base64(text: &str) -> bool {
    is_word(text, "+/=")
}

/// The two sides of the first `separator`. Without one, the second is empty.
fn split(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

/// The keys and values of a list such as `a=1,b=2`.
fn pairs(list: &str, separator: char) -> impl Iterator<Item = (&str, &str)> + Clone {
    list.split(separator).filter(|pair| !pair.is_empty()).map(|pair| split(pair, '='))
}

fn value_of<'a>(list: &'a str, separator: char, wanted: &str) -> Option<&'a str> {
    pairs(list, separator).find(|(key, _)| *key == wanted).map(|(_, value)| value)
}

/// The list without the pairs that `is_kept` refuses.
fn keep_pairs(list: &str, separator: &str, is_kept: impl Fn(&str, &str) -> bool) -> String {
    let kept = list.split(separator).filter(|pair| {
        let (key, value) = split(pair, '=');
        is_kept(key, value)
    });
    Vec::from_iter(kept).join(separator)
}
