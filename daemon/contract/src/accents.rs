//! Unicode can spell `é` as one character, or as `e` and an accent. Editors write the first, and files
//! that come from a Mac often have the second. Globs and paths are both composed (NFC) before they meet.

use unicode_normalization::UnicodeNormalization;

use crate::glob::{Symbol, Token};

/// Composes each run of literal characters. A wildcard, or a byte that is not UTF-8, ends a run.
pub(crate) fn composed(tokens: impl IntoIterator<Item = Token>) -> Vec<Token> {
    let character = |token: &Token| match *token {
        Token::Literal(symbol) => char::from_u32(symbol),
        _ => None,
    };
    let tokens = Vec::from_iter(tokens);
    if tokens.iter().filter_map(character).all(|c| c.is_ascii()) {
        return tokens;
    }
    let mut result = Vec::with_capacity(tokens.len());
    for run in tokens.split_inclusive(|token| character(token).is_none()) {
        result.extend(run.iter().filter_map(character).nfc().map(|c| Token::Literal(c.into())));
        result.extend(run.last().filter(|token| character(token).is_none()));
    }
    result
}

/// Like [`crate::glob::symbols`], but composed.
pub(crate) fn composed_symbols(bytes: &[u8]) -> impl Iterator<Item = Symbol> {
    bytes
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().nfc().map(Symbol::from).chain(crate::glob::symbols(chunk.invalid())))
}

/// `text` as it is, and then composed and decomposed where those differ from it.
pub fn spellings(text: &str) -> Vec<String> {
    let mut all = vec![text.to_owned()];
    for other in [text.nfc().collect(), text.nfd().collect()] {
        if !all.contains(&other) {
            all.push(other);
        }
    }
    all
}
