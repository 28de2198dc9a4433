//! The patches that `git am` has yet to apply.

use realm_inspector::Form;

use super::{Change, Git, InCheckout};
use crate::finding::Concern;
use crate::ledger::digest;

/// What starts a line that names a file, in `apply.c`.
const NAMING: [&str; 7] = ["diff --git ", "--- ", "+++ ", "rename to ", "rename new ", "copy to ", "*** "];
/// With any other such header, the patch that git applies may not be the text that is here.
const PLAIN_HEADERS: [&str; 5] = [
    "content-transfer-encoding: 7bit",
    "content-transfer-encoding: 8bit",
    "content-type: text/plain",
    "content-type: text/plain; charset=utf-8",
    "content-type: text/plain; charset=us-ascii",
];
/// A line with more slashes and blanks has too many readings.
const MAX_EDGES: usize = 128;

impl Git<'_> {
    /// A patch is harmless if no name in it could be a guarded one. Which name git takes from a line
    /// depends on options that can still change, so every reading counts.
    pub(super) fn mail_concern(&self, change: Change<'_>, mail: &[u8]) -> Option<Concern> {
        let top = self
            .state
            .repositories
            .at(&change.directive.git_dir)
            .top
            .unwrap_or_else(|| self.trees.workspace().into());
        let lines = || mail.split(|&byte| byte == b'\n');
        // Where git takes the headers to end is hard to foresee, so every line counts. A next line can continue one.
        let is_encoded = lines().zip(lines().skip(1).chain([&[][..]])).any(|(line, next)| {
            let is_continued = !matches!(next, b"" | b"\r") && next[0].is_ascii_whitespace();
            let is_plain = PLAIN_HEADERS
                .iter()
                .any(|plain| line.trim_ascii_end().eq_ignore_ascii_case(plain.as_bytes()));
            is_header_on_content(line) && (is_continued || !is_plain)
        });
        let matters = |name: &[u8]| {
            let file = InCheckout { top: &top, name };
            !crate::path::climbs(name)
                && ([Form::File, Form::Link].into_iter().any(|form| self.checkout.is_guarded(&file, form))
                    || self.checkout.is_secret(&file))
        };
        let names_guarded = |line: &&[u8]| {
            let Some(rest) = NAMING.iter().find_map(|start| line.strip_prefix(start.as_bytes())) else {
                return false;
            };
            // A quoted name can spell any ASCII character as a number, and git ends a name at a NUL.
            let is_escaped =
                rest.contains(&0) || rest.windows(2).any(|pair| matches!(pair, [b'\\', b'0' | b'1']));
            let is_edge = |&at: &usize| b"/\" \t\r".contains(&rest[at]);
            let edges: Vec<usize> = (0..rest.len()).filter(is_edge).collect();
            let starts = [0].into_iter().chain(edges.iter().map(|edge| edge + 1));
            let ends = || edges.iter().copied().filter(|&edge| rest[edge] != b'/').chain([rest.len()]);
            let mut readings = starts.flat_map(|start| ends().filter_map(move |end| rest.get(start..end)));
            is_escaped || edges.len() > MAX_EDGES || readings.any(|name| !name.is_empty() && matters(name))
        };
        let summary = match lines().find(names_guarded) {
            Some(_) => "holds a patch to a guarded file",
            None if is_encoded => "holds a patch that is encoded, and so cannot be checked",
            None => return None,
        };
        let detail = String::from_utf8_lossy(mail).into_owned();
        Some(Concern { detail, ..Concern::plain(change.path, summary, digest(mail)) })
    }
}

fn is_header_on_content(line: &[u8]) -> bool {
    let name = memchr::memchr(b':', line).map(|colon| line[..colon].trim_ascii_end());
    name.is_some_and(|name| {
        ["content-type", "content-transfer-encoding"]
            .iter()
            .any(|own| name.eq_ignore_ascii_case(own.as_bytes()))
    })
}
