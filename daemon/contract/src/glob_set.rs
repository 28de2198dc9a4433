//! A fixed list of globs, matched all at once.

use crate::Glob;
use crate::automaton::{Automaton, Position};
use crate::transitions::Transitions;

/// Answers with the index of a glob in the list. Where several would do, the first wins.
///
/// A path has no leading slash, and no empty, `.` or `..` segment. A glob matches a whole path:
/// unlike in a contract, `a` does not also stand for `a/**`.
#[derive(Debug)]
pub struct GlobSet {
    automaton: Automaton,
    transitions: Transitions,
    /// For each node, the first glob that can still match from it.
    first_ahead: Vec<Option<u32>>,
}

impl GlobSet {
    /// For globs that are part of the program, so an invalid one panics.
    pub fn new<'a>(globs: impl IntoIterator<Item = &'a str>, ignore_case: bool) -> Self {
        let mut automaton = Automaton::new(ignore_case);
        for (text, index) in globs.into_iter().zip(0..) {
            let glob = Glob::try_from(text.to_owned()).expect("the built-in globs are valid");
            for tokens in glob.alternatives() {
                automaton.insert(tokens, index);
            }
        }
        let first_ahead = automaton.best_reachable(|index| Some(std::cmp::Reverse(index)));
        let transitions = Transitions::from(automaton.start());
        Self { automaton, transitions, first_ahead }
    }

    pub fn first_match(&self, path: &[u8]) -> Option<usize> {
        let position = self.transitions.advance(&self.automaton, path);
        self.automaton.matches(&position).min().map(|index| index as usize)
    }

    /// A glob that could match below `folder` in a way that it could not below `other`.
    pub(crate) fn first_only_below(&self, folder: &[u8], other: &[u8]) -> Option<usize> {
        let shared = self.inside(other);
        let own = self.inside(folder).into_iter().filter(|node| !shared.contains(node));
        own.filter_map(|node| self.first_ahead[node as usize]).min().map(|index| index as usize)
    }

    /// True if no glob can tell what lies below one folder from what lies below the other.
    pub fn alike_below(&self, one: &[u8], other: &[u8]) -> bool {
        self.inside(one) == self.inside(other)
    }

    fn inside(&self, folder: &[u8]) -> Position {
        let at_name = self.transitions.advance(&self.automaton, folder);
        if folder.is_empty() { at_name } else { self.automaton.advance(&at_name, b"/") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GLOBS: [&str; 4] = ["**/.vscode/tasks.json", "**/*.json", "**/hooks/**", "top"];

    #[test]
    fn the_first_glob_that_matches_the_whole_path_wins() {
        let set = GlobSet::new(GLOBS, false);
        assert_eq!(set.first_match(b"a/.vscode/tasks.json"), Some(0));
        assert_eq!(set.first_match(b"hooks/\xff.json"), Some(1));
        assert_eq!(set.first_match(b"top"), Some(3));
        assert_eq!(set.first_match(b"top/file"), None);
        assert_eq!(set.first_match(b"TOP"), None);
        assert_eq!(GlobSet::new(GLOBS, true).first_match(b"TOP"), Some(3));
    }

    #[test]
    fn only_a_folder_that_a_glob_names_has_a_glob_below() {
        let set = GlobSet::new(GLOBS, false);
        assert_eq!(set.first_only_below(b"a/.vscode", b"a"), Some(0));
        assert_eq!(set.first_only_below(b"hooks", b""), Some(2));
        assert_eq!(set.first_only_below(b"src", b""), None);
        assert!(set.alike_below(b"src", b"a/b"));
        assert!(!set.alike_below(b"src", b"a/.vscode"));
    }
}
