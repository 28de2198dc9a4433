//! Guarded files whose bytes Realm does not understand, and judges as a whole.

use std::time::Duration;

use crate::finding::Concern;
use crate::ledger::digest;

/// Past this, the diff is still right but may be longer than it need be.
const DIFF_PATIENCE: Duration = Duration::from_millis(200);
const MAX_SHOWN_BINARY_BYTES: usize = 4096;

/// A file's bytes, or a link's text.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    pub bytes: &'a [u8],
    pub is_link: bool,
    pub is_executable: bool,
}

impl Body<'_> {
    /// The same bytes may be a hook that the user has turned off, so running them is a fact of its own.
    pub fn facts(&self) -> Vec<String> {
        let kinds: &[&str] = match self {
            Self { is_link: true, .. } => &["link"],
            _ if self.is_blank() => &[],
            Self { is_executable: true, .. } => &["program", "file"],
            _ => &["file"],
        };
        kinds.iter().map(|kind| format!("{kind} {}", digest(self.bytes))).collect()
    }

    pub fn is_blank(&self) -> bool {
        !self.is_link && self.bytes.trim_ascii().is_empty()
    }

    /// It has no detail yet, since [`Self::change_from`] is worth its time only if someone is asked.
    pub fn concern(&self, path: &[u8]) -> Option<Concern> {
        let fact = self.facts().into_iter().next()?;
        let summary = if self.is_link { "makes it a link" } else { "gives it new content" };
        // Most programs write a script first, and make it executable afterwards.
        let implied = Self { is_executable: true, ..*self }.facts();
        Some(Concern { implied, ..Concern::plain(path, summary, fact) })
    }

    pub fn change_from(&self, old: Option<Self>) -> String {
        match old {
            // None of it has run so far, so all of it is shown.
            Some(old) if self.is_executable && !old.is_executable => {
                self.lines_changed_from(&[]) + "\n+the execute bit\n"
            }
            old => self.lines_changed_from(old.map_or(&[], |old| old.bytes)),
        }
    }

    /// Whether a person who is shown the change to this has not seen all that would run, were it turned on.
    pub fn is_turned_off(&self) -> bool {
        !self.is_executable && !self.is_blank()
    }

    fn lines_changed_from(&self, old: &[u8]) -> String {
        let [old_text, new_text] = [old, self.bytes].map(String::from_utf8_lossy);
        if self.is_link {
            return format!("+a link to {new_text}\n");
        }
        // A shell runs the lines before a NUL, so a small file is shown whatever it holds.
        if self.bytes.len() > MAX_SHOWN_BINARY_BYTES
            && self.bytes.iter().take(MAX_SHOWN_BINARY_BYTES).any(|&byte| byte == 0)
        {
            let start = self.bytes[..MAX_SHOWN_BINARY_BYTES / 16].escape_ascii();
            return format!(
                "+{} bytes that are not text and cannot be shown, starting with {start}\n",
                self.bytes.len()
            );
        }
        let diff = similar::TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(&*old_text, &*new_text);
        diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string()
    }
}
