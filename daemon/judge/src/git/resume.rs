//! The state of a rebase, a cherry-pick or a `git am` that has stopped. The host's git goes on from it.

use std::collections::HashSet;

use super::history::Work;
use super::layout::Kind;
use super::refs::{self, lines};
use super::{Change, Git, config, harmless};
use crate::finding::{Concern, Finding};
use crate::ledger::digest;

impl Git<'_> {
    /// What the file says already has been judged, and a rebase writes its list again at each step.
    pub(super) fn examine_paused_work(
        &self,
        change: Change<'_>,
        new: &[u8],
        old: &[u8],
        finding: &mut Finding,
    ) {
        let Change { directive, path, .. } = change;
        let known: HashSet<&[u8]> = lines(old).collect();
        let added = lines(new).filter(|line| !known.contains(line));
        let mut work = Work { seal: digest(new), ..Work::default() };
        let mut odd: Vec<String> = Vec::new();
        let mut take = |line: &[u8], commits: Option<Vec<String>>| match commits {
            Some(commits) => work.tips.extend(commits),
            None => odd.push(line.escape_ascii().to_string()),
        };
        match directive.kind {
            Kind::Commits => {
                added.for_each(|line| take(line, refs::id(line.trim_ascii()).map(|id| vec![id])))
            }
            Kind::Todo => added.for_each(|line| take(line, commits_of_step(line))),
            Kind::UpdateRefs => added.for_each(|line| {
                take(
                    line,
                    if line.starts_with(b"refs/heads/") {
                        Some(Vec::new())
                    } else {
                        refs::id(line).map(|id| vec![id])
                    },
                );
            }),
            Kind::Words(allowed) => {
                let is_allowed =
                    |word: &[u8]| harmless::is_one_of(allowed, word.strip_prefix(b"--").unwrap_or(word));
                added.for_each(|line| {
                    take(line, words(line).is_some_and(|mut words| words.all(is_allowed)).then(Vec::new))
                });
            }
            Kind::SequencerOptions => {
                let is_plain = |entries: Vec<config::Entry>| {
                    entries.iter().all(|entry| harmless::is_in(harmless::SEQUENCER, entry))
                };
                let is_harmless =
                    config::odd_lines(new).next().is_none() && config::parse(new).is_some_and(is_plain);
                take(new, is_harmless.then(Vec::new));
            }
            Kind::Mail => finding.concerns.extend(self.mail_concern(change, new)),
            _ => take(b"the file itself", None),
        }
        finding.concerns.extend(odd.into_iter().map(|line| {
            Concern::line(path, "adds a step or an option that can run a program or move files", line)
        }));
        self.examine_commits(change, work, finding);
    }
}

/// The words of a line in which each may be quoted as a whole. `None` for any other quoting.
fn words(line: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    fn unquoted(word: &[u8]) -> &[u8] {
        match word {
            [b'\'', inner @ .., b'\''] | [b'"', inner @ .., b'"'] => inner,
            _ => word,
        }
    }
    let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(unquoted);
    let is_plain = |word: &[u8]| word.iter().all(|byte| !b"'\"\\".contains(byte) && !byte.is_ascii_control());
    words.clone().all(is_plain).then_some(words)
}

/// The commits that one line of a to-do list applies. `None` if it may do anything else, as `exec` does.
/// It follows `parse_insn_line` in git's `sequencer.c`.
fn commits_of_step(line: &[u8]) -> Option<Vec<String>> {
    let mut words = line.split(|byte| b" \t\r".contains(byte)).filter(|word| !word.is_empty()).peekable();
    // The user chooses the character that starts a comment. No command starts with one that is no letter.
    let Some(command) = words.next().filter(|word| word[0].is_ascii_alphabetic()) else {
        return Some(Vec::new());
    };
    let commit = |word: &[u8]| {
        (word.len() >= 4 && word.iter().all(u8::is_ascii_hexdigit))
            .then(|| String::from_utf8_lossy(word).to_ascii_lowercase())
    };
    // git takes a label that it does not know for any other name of a commit.
    let label_or_commit = |word: &[u8]| match commit(word) {
        Some(id) if word.len() >= 7 => Some(Some(id)),
        _ => word
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte) || !byte.is_ascii())
            .then_some(None),
    };
    let has_option = words.next_if(|word| matches!(*word, b"-C" | b"-c")).is_some();
    match command {
        b"noop" | b"break" | b"b" | b"drop" | b"d" | b"label" | b"l" => Some(Vec::new()),
        b"update-ref" | b"u" => words.next()?.starts_with(b"refs/heads/").then(Vec::new),
        b"pick" | b"p" | b"revert" | b"edit" | b"e" | b"reword" | b"r" | b"fixup" | b"f" | b"squash"
        | b"s" => Some(vec![commit(words.next()?)?]),
        b"reset" | b"t" if line.ends_with(b" [new root]") && words.clone().count() == 2 => Some(Vec::new()),
        b"reset" | b"t" => Some(Vec::from_iter(label_or_commit(words.next()?)?)),
        b"merge" | b"m" => {
            let original = if has_option { Some(commit(words.next()?)?) } else { None };
            let parents: Option<Vec<_>> =
                words.take_while(|word| *word != b"#").map(label_or_commit).collect();
            Some(original.into_iter().chain(parents?.into_iter().flatten()).collect())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_names_its_commits_or_needs_a_question() {
        for (line, commits) in [
            ("pick abc1234 a subject; exec x", "abc1234"),
            ("  f -C ABC1234", "abc1234"),
            ("merge -C abc1234 topic 1234567 # origin/x", "abc1234 1234567"),
            ("reset onto", ""),
            ("reset [new root]", ""),
            ("; exec x", ""),
        ] {
            assert_eq!(commits_of_step(line.as_bytes()).unwrap().join(" "), commits, "{line}");
        }
        for line in [
            "exec true",
            "\tx true",
            "pick origin/x",
            "reset origin/x",
            "merge a @{1}",
            "u refs/replace/a",
            "new",
        ] {
            assert_eq!(commits_of_step(line.as_bytes()), None, "{line}");
        }
    }
}
