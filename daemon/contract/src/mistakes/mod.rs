//! Finds globs and paths that are valid, but almost surely not what their author meant. A deny rule
//! with such a glob would protect nothing, and say nothing.
//!
//! A refusal stops every command, so text that real projects have in their names must pass:
//! `app/[id]/page.tsx`, `My Documents/`, `a,b.txt`, `John's notes`, `routes/$id.tsx`.

mod characters;
mod syntax;

use serde::Deserialize;

use crate::Glob;

/// A glob from a file that a person wrote.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct WrittenGlob(pub Glob);

impl TryFrom<String> for WrittenGlob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let glob = Glob::try_from(text)?;
        let text = glob.as_str();
        match in_any_name(text).or_else(|| syntax::in_glob(text)) {
            Some(Mistake { cause, fix }) => Err(format!(
                "the glob `{:.80}` {cause}; {fix}. If a name really has such a character, write `?` in its place",
                realm_proto::printable(text),
            )),
            None => Ok(Self(glob)),
        }
    }
}

/// The same for a path, in which nothing is a wildcard.
pub fn check_written_path(text: &str) -> Result<(), String> {
    match in_any_name(text) {
        Some(Mistake { cause, fix }) => {
            Err(format!("the path `{:.200}` {cause}; {fix}", realm_proto::printable(text)))
        }
        None => Ok(()),
    }
}

struct Mistake {
    cause: String,
    fix: String,
}

fn mistake(cause: impl Into<String>, fix: impl Into<String>) -> Option<Mistake> {
    Some(Mistake { cause: cause.into(), fix: fix.into() })
}

fn in_any_name(text: &str) -> Option<Mistake> {
    let checks = [
        characters::unseen_or_alike,
        characters::quotes,
        syntax::comment,
        characters::blanks,
        syntax::variable,
    ];
    checks.into_iter().find_map(|check| check(text))
}
