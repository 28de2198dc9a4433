//! The list of steps of a rebase or a cherry-pick.
//!
//! git works out what a step's words stand for only when it gets there. So the commits that they could
//! stand for are judged now, and so is any ref or object that would later give them another meaning.

use std::collections::HashSet;

use super::refs::{self, lines};
use super::repository::linked_git_dirs;
use super::{Directive, Git, Member};
use crate::finding::Finding;
use crate::{disk, path};

const LISTS: [&[u8]; 2] = [b"rebase-merge/git-rebase-todo", b"sequencer/todo"];
/// Where git looks for a label that it has not defined. Branches are judged anyway.
const FALLBACKS: [(&str, &str); 4] =
    [("refs/", ""), ("refs/tags/", ""), ("refs/remotes/", ""), ("refs/remotes/", "/HEAD")];

#[derive(Debug, PartialEq)]
enum Word<'a> {
    /// It may be abbreviated.
    Id(String),
    Label(&'a [u8]),
}

/// The words of a repository's unfinished lists that are no full ids.
#[derive(Default)]
pub struct Unresolved {
    pub short_ids: Vec<String>,
    /// In lower case.
    refs: HashSet<Vec<u8>>,
}

impl Unresolved {
    pub fn could_mean(&self, reference: &[u8]) -> bool {
        self.refs.contains(&reference.to_ascii_lowercase())
    }
}

impl Word<'_> {
    /// The refs that git would take it for. A ref wins over the short id that it is named like.
    fn references(&self) -> impl Iterator<Item = Vec<u8>> {
        let name = match self {
            Self::Id(id) => Some(id.as_bytes()).filter(|id| !refs::is_id(id)),
            Self::Label(label) => Some(*label),
        };
        name.into_iter()
            .flat_map(|name| FALLBACKS.map(|(start, end)| [start.as_bytes(), name, end.as_bytes()].concat()))
    }
}

/// The ids in a step. `references` gets the refs that it could also mean. `None` if the step may do
/// anything but apply commits, as `exec` does.
pub fn commits_of_step(line: &[u8], references: &mut Vec<Vec<u8>>) -> Option<Vec<String>> {
    let mut commits = Vec::new();
    for word in words_of_step(line)? {
        references.extend(word.references());
        match word {
            Word::Id(id) => commits.push(id),
            // An older git takes any file in its directory for a ref.
            Word::Label(label) if Member::is_data(label) => return None,
            Word::Label(_) => {}
        }
    }
    Some(commits)
}

impl Git<'_> {
    pub(super) fn unresolved_words(&self, directive: &Directive, finding: &mut Finding) -> Unresolved {
        let common_dir = directive.common_dir_by_place().unwrap_or(&directive.git_dir);
        let git_dirs = linked_git_dirs(common_dir).chain([common_dir.into()]);
        let mut found = Unresolved::default();
        for list in git_dirs.flat_map(|git_dir| LISTS.map(|list| path::join(&git_dir, list))) {
            let Some(text) = finding.rely_on(&list).and_then(|_| disk::read(&list, super::MAX_TEXT_BYTES))
            else {
                continue;
            };
            for word in lines(&text).filter_map(words_of_step).flatten() {
                found.refs.extend(word.references().map(|name| name.to_ascii_lowercase()));
                if let Word::Id(id) = word {
                    found.short_ids.extend((!refs::is_id(id.as_bytes())).then_some(id));
                }
            }
        }
        found
    }
}

/// The words of one step that name commits. It follows `parse_insn_line` in git's `sequencer.c`.
fn words_of_step(line: &[u8]) -> Option<Vec<Word<'_>>> {
    let mut words = line.split(|byte| b" \t\r".contains(byte)).filter(|word| !word.is_empty()).peekable();
    // The user chooses the character that starts a comment. No command starts with one that is no letter.
    let Some(command) = words.next().filter(|word| word[0].is_ascii_alphabetic()) else {
        return Some(Vec::new());
    };
    let has_option = words.next_if(|word| matches!(*word, b"-C" | b"-c")).is_some();
    match command {
        b"noop" | b"break" | b"b" | b"drop" | b"d" | b"label" | b"l" => Some(Vec::new()),
        b"update-ref" | b"u" => words.next()?.starts_with(b"refs/heads/").then(Vec::new),
        b"pick" | b"p" | b"revert" | b"edit" | b"e" | b"reword" | b"r" | b"fixup" | b"f" | b"squash"
        | b"s" => Some(vec![id(words.next()?)?]),
        b"reset" | b"t" if line.ends_with(b" [new root]") && words.clone().count() == 2 => Some(Vec::new()),
        b"reset" | b"t" => Some(vec![id_or_label(words.next()?)?]),
        b"merge" | b"m" => {
            let original = has_option.then(|| id(words.next()?));
            original.into_iter().chain(words.take_while(|word| *word != b"#").map(id_or_label)).collect()
        }
        _ => None,
    }
}

fn is_hex(word: &[u8]) -> bool {
    word.len() >= 4 && word.iter().all(u8::is_ascii_hexdigit)
}

fn id(word: &[u8]) -> Option<Word<'_>> {
    is_hex(word).then(|| Word::Id(String::from_utf8_lossy(word).to_ascii_lowercase()))
}

fn id_or_label(word: &[u8]) -> Option<Word<'_>> {
    // git reads `anything-gID` as the output of `git describe`.
    let is_described = memchr::memmem::rfind(word, b"-g").is_some_and(|at| is_hex(&word[at + 2..]));
    let is_plain =
        word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte) || !byte.is_ascii());
    id(word).or((is_plain && !is_described).then_some(Word::Label(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_names_its_commits_or_needs_a_question() {
        let id = |id: &str| Word::Id(id.into());
        for (line, words) in [
            ("pick abc1234 a subject; exec x", vec![id("abc1234")]),
            ("  f -C ABC1234", vec![id("abc1234")]),
            (
                "merge -C abc1234 topic 1234 # origin/x",
                vec![id("abc1234"), Word::Label(b"topic"), id("1234")],
            ),
            ("reset [new root]", vec![]),
            ("; exec x", vec![]),
        ] {
            assert_eq!(words_of_step(line.as_bytes()), Some(words), "{line}");
        }
        for line in [
            "exec true",
            "\tx true",
            "pick origin/x",
            "reset origin/x",
            "reset v1-gabcd",
            "merge a @{1}",
            "u refs/replace/a",
            "new",
        ] {
            assert_eq!(words_of_step(line.as_bytes()), None, "{line}");
        }
    }
}
