//! Strict YAML, for the contract and the policy alike.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_saphyr::MergeKeyPolicy;

pub const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}: {cause}")]
pub struct ParseError {
    /// From 1. A fault of the whole file is on line 1.
    pub line: u64,
    pub cause: String,
}

impl ParseError {
    pub fn new(line: u64, cause: impl Into<String>) -> Self {
        Self { line: line.max(1), cause: cause.into() }
    }
}

/// Refuses tags, merge keys, repeated keys and alias floods.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ParseError> {
    if bytes.len() > MAX_BYTES {
        return Err(ParseError::new(1, "the file is over the limit of 1 MiB; use fewer, broader rules"));
    }
    let text = std::str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        ParseError::new(line as u64, "the file is not UTF-8; save it with that encoding")
    })?;
    let text = text.trim_start_matches('\u{feff}');
    if text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#') || line == "---") {
        return Err(ParseError::new(1, "the file is empty; start it with `version: 1`, or remove it"));
    }
    let options = serde_saphyr::options! {
        merge_keys: MergeKeyPolicy::Error,
        reject_unsupported_tags: true,
        coerce_quoted_scalars: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, max_total_scalar_bytes: 4 * MAX_BYTES },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| explain(&error, text))
}

fn explain(error: &serde_saphyr::Error, text: &str) -> ParseError {
    let (line, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let message = message.replace(&format!(" at line {line}, column {column}"), "");
    let source = text.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default();
    let has_bare =
        |start| [": ", "- ", "[", ", "].iter().any(|before| source.contains(&format!("{before}{start}")));
    let hint = if source.contains('\u{a0}') {
        "; this line has a no-break space, so retype it as a plain one"
    } else if source.contains(['\u{200b}', '\u{2060}', '\u{feff}']) {
        "; this line has an invisible character, so retype it"
    } else if source.contains(['“', '”', '‘', '’']) {
        "; this line has curly quotes, so retype them as straight ones"
    } else if source.starts_with("```") {
        "; this is a fence from Markdown, so remove it and the one at the end"
    } else if ['*', '!', '{'].into_iter().any(has_bare)
        && (source.contains("glob:") || !source.contains(": {"))
    {
        "; a pattern that starts with `*`, `{` or `!` needs quotes"
    } else {
        ""
    };
    ParseError::new(line, format!("{message}{hint}"))
}

/// For `deserialize_with`: a key with nothing after it is a mistake, not an absent key.
pub fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    match Option::deserialize(deserializer)? {
        None => Err(D::Error::custom("this key has no value; give it one, or remove it")),
        value => Ok(value),
    }
}

/// The `version` key, whose one value is 1.
#[derive(Clone, Copy, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "u64")]
#[schemars(inline, extend("const" = 1))]
pub struct Version;

impl TryFrom<u64> for Version {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        match version {
            1 => Ok(Self),
            _ => Err(format!("version {version} is not known to this Realm; write `version: 1`")),
        }
    }
}
