//! An agent's skills, commands and subagents: Markdown, with settings in its YAML front matter.

use super::formats::{self, Tree};

/// The front matter. `None` if the text has inline shell, since agents disagree on where it ends.
pub(super) fn front_matter(text: &str) -> Option<Tree> {
    if has_inline_shell(text) || has_inline_shell(&without_placeholders(text)) {
        return None;
    }
    if !text.trim_start().starts_with("---") {
        return Some(Tree::new());
    }
    // Some parsers end the front matter at any `---`, and others only at a line of its own.
    let (header, body) = text.strip_prefix("---\n")?.split_once("---")?;
    let ends_on_own_line =
        (header.is_empty() || header.ends_with('\n')) && (body.is_empty() || body.starts_with('\n'));
    ends_on_own_line.then(|| formats::yaml(header).or_else(|| one_key_a_line(header)))?
}

/// Looks for ``!`command` `` and for a block that opens with ```` ```! ````. The end of
/// `` `println!` `` is neither.
fn has_inline_shell(text: &str) -> bool {
    let follows_a_word = |at: usize| text[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
    text.contains("```!") || text.match_indices("!`").any(|(at, _)| !follows_a_word(at))
}

/// The text once `$ARGUMENTS`, `$1` and their like stand for nothing. The agent fills them in first,
/// so ``!$1`command` `` is inline shell too.
fn without_placeholders(text: &str) -> String {
    let in_name = |c: char| c.is_ascii_alphanumeric() || "_.+-@{}[]".contains(c);
    let mut parts = text.split('$');
    parts.next().into_iter().chain(parts.map(|part| part.trim_start_matches(in_name))).collect()
}

/// Agents accept front matter that is not quite YAML, such as `argument-hint: [file] [line]`.
fn one_key_a_line(header: &str) -> Option<Tree> {
    let mut tree = Tree::new();
    for line in header.lines().filter(|line| !line.is_empty()) {
        let (key, value) = line.split_once(": ")?;
        let is_plain = key.starts_with(|c: char| c.is_ascii_alphabetic())
            && key.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c));
        // A parser that does accept the YAML would find more keys in a map or behind an alias.
        if !is_plain || value.trim_start().starts_with(['{', '*', '&', '!']) {
            return None;
        }
        formats::insert_once(&mut tree, key, value.trim_ascii().into())?;
    }
    Some(tree)
}
