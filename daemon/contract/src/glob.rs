//! Globs: which are valid, how they rank, and the tokens that they stand for.

use std::cmp::Reverse;
use std::fmt;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

const MAX_CHARACTERS: usize = 4096;
const MAX_ALTERNATIVES: usize = 1024;
const MAX_NESTING: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Glob(String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    Literal(Symbol),
    /// `?`
    One,
    /// `*`
    Star,
    /// `**`
    Anything,
    /// `**/`
    Folders,
}

/// A character, or a byte that is not UTF-8, numbered past the last character.
pub(crate) type Symbol = u32;
pub(crate) const SLASH: Symbol = b'/' as Symbol;

pub(crate) fn symbols(bytes: &[u8]) -> impl Iterator<Item = Symbol> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let stray = chunk.invalid().iter().map(|&byte| Symbol::from(char::MAX) + 1 + Symbol::from(byte));
        chunk.valid().chars().map(Symbol::from).chain(stray)
    })
}

/// The greater rank wins: fewest `**` segments, then most segments, then most literal characters.
pub(crate) type Rank = (Reverse<usize>, usize, usize);

impl Glob {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Without a leading `./` or a trailing `/`.
    fn pattern(&self) -> &str {
        self.0.trim_start_matches("./").trim_end_matches('/')
    }

    /// People write `secrets` or `secrets/` for a directory, and also `{secrets,*.pem}`.
    pub(crate) fn may_name_a_directory(&self) -> bool {
        let last_segment = self.pattern().rsplit('/').next().unwrap_or_default();
        let ends_in_a_plain_name = |tokens: &Vec<Token>| {
            let is_in_name = |token: &&Token| !matches!(token, Token::Literal(SLASH) | Token::Folders);
            tokens.iter().rev().take_while(is_in_name).all(|token| matches!(token, Token::Literal(_)))
        };
        self.0.ends_with('/')
            || !last_segment.contains(['*', '?'])
            || last_segment.contains('}') && self.alternatives().iter().any(ends_in_a_plain_name)
    }

    /// One file that each of its alternatives covers, with `x` for each wildcard.
    pub fn examples(&self) -> Vec<String> {
        let spell = |token| match token {
            Token::Literal(symbol) => char::from_u32(symbol),
            Token::One | Token::Star | Token::Anything => Some('x'),
            Token::Folders => None,
        };
        let below = if self.0.ends_with('/') { "/x" } else { "" };
        let example = |tokens: Vec<Token>| String::from_iter(tokens.into_iter().filter_map(spell)) + below;
        self.alternatives().into_iter().map(example).collect()
    }

    /// The rank of the glob itself, or with `below` that of `GLOB/**`.
    pub(crate) fn rank(&self, below: bool) -> Rank {
        let (pattern, extra) = (self.pattern(), usize::from(below));
        let crossing = pattern.split('/').filter(|segment| segment.contains("**")).count();
        let literals = pattern.nfc().filter(|&c| !"*?{},".contains(c)).count();
        (Reverse(crossing + extra), pattern.split('/').count() + extra, literals + extra)
    }

    /// One token list for each choice among the `{a,b}` groups.
    pub(crate) fn alternatives(&self) -> Vec<Vec<Token>> {
        expand(self.pattern(), 0).expect("checked when the glob was made")
    }

    pub(crate) fn expanded_len(&self) -> usize {
        self.alternatives().iter().map(Vec::len).sum()
    }

    fn fault(&self) -> Option<&'static str> {
        if self.0.len() > MAX_CHARACTERS {
            return Some("is over 4,096 bytes long; shorten it");
        }
        if self.0.starts_with('!') {
            return Some("starts with `!`, and there is no negation; write a more specific `allow` rule");
        }
        if self.0.contains('\\') {
            return Some("holds `\\`, and there are no escapes; separate folders with `/`");
        }
        if self.0.contains(['\0', '\n', '\r']) {
            return Some("holds a line break or a NUL; write it on one line, in quotes");
        }
        if self.0.starts_with(['/', '~']) {
            return Some("is not relative to the workspace, so it could never match; drop the leading part");
        }
        let Some(alternatives) = expand(self.pattern(), 0) else {
            return Some("has over 1,024 alternatives or 8 nested `{`; split it into several rules");
        };
        let dot = Token::Literal(b'.'.into());
        let unmatchable = |tokens: &Vec<Token>| {
            let mut segments = tokens.split(|&token| token == Token::Literal(SLASH));
            segments.any(|segment| {
                let name = segment.rsplit(|&token| token == Token::Folders).next().unwrap_or_default();
                segment.is_empty() || name == [dot] || name == [dot, dot]
            })
        };
        alternatives.iter().any(unmatchable).then_some(
            "has an empty, `.` or `..` segment, so it could never match; spell the path from the workspace",
        )
    }
}

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let glob = Self(text);
        match glob.fault() {
            Some(fault) => Err(format!("the glob `{:.80}` {fault}", realm_proto::printable(&glob.0))),
            None => Ok(glob),
        }
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// `None` if the pattern is past the limits.
fn expand(mut pattern: &str, depth: usize) -> Option<Vec<Vec<Token>>> {
    let mut lists = vec![Vec::new()];
    while let Some(first) = pattern.chars().next() {
        if let Some((choices, rest)) = split_group(pattern) {
            let mut tails = Vec::new();
            for choice in choices {
                tails.extend(expand(choice, (depth < MAX_NESTING).then_some(depth + 1)?)?);
                if lists.len() * tails.len() > MAX_ALTERNATIVES {
                    return None;
                }
            }
            match &tails[..] {
                // Copying every list for each of these would cost far more than the result's size.
                [only] if only.is_empty() => {}
                [only] => lists.iter_mut().for_each(|list| list.extend(only)),
                _ => {
                    let joined = |head: &Vec<Token>| {
                        Vec::from_iter(tails.iter().map(|tail| [&head[..], tail].concat()))
                    };
                    lists = lists.iter().flat_map(joined).collect();
                }
            }
            pattern = rest;
            continue;
        }
        let (token, length) = match first {
            '*' if pattern.starts_with("**/") => (Token::Folders, 3),
            '*' if pattern.starts_with("**") => (Token::Anything, 2),
            '*' => (Token::Star, 1),
            '?' => (Token::One, 1),
            _ => (Token::Literal(first.into()), first.len_utf8()),
        };
        lists.iter_mut().for_each(|list| list.push(token));
        pattern = &pattern[length..];
    }
    Some(lists)
}

/// The choices of a leading `{a,b}`, and what follows it. A `{` that is never closed is literal.
fn split_group(pattern: &str) -> Option<(Vec<&str>, &str)> {
    let inner = pattern.strip_prefix('{')?;
    let (mut choices, mut start, mut depth) = (Vec::new(), 0, 0);
    for (index, c) in inner.char_indices() {
        match c {
            '{' => depth += 1,
            '}' if depth > 0 => depth -= 1,
            ',' | '}' if depth == 0 => {
                choices.push(&inner[start..index]);
                start = index + 1;
                if c == '}' {
                    return Some((choices, &inner[start..]));
                }
            }
            _ => {}
        }
    }
    None
}
