//! `MERGE_RR`, the list of conflicts that rerere waits on. At its next commit the host's git copies
//! each of those files into the git directory, and may write over it. It follows links to do so.

use realm_inspector::Form;

use super::{Change, Git, InCheckout};
use crate::finding::{Concern, Finding};
use crate::path;

impl Git<'_> {
    pub(super) fn examine_conflicts(&self, change: Change<'_>, bytes: &[u8], finding: &mut Finding) {
        let top = self.state.repositories.at(&change.directive.git_dir).top;
        for record in bytes.split(|&byte| byte == 0).filter(|record| !record.is_empty()) {
            let file = top.as_deref().zip(name_in(record)).map(|(top, name)| InCheckout { top, name });
            match file.filter(|file| !self.checkout.is_secret(file)) {
                // The resolution is then not recorded, and nothing else is lost.
                Some(file) if self.checkout.is_guarded(&file, Form::File) || !self.trees.hold(file.top) => {
                    finding.is_dropped = true
                }
                Some(file) if self.is_direct_way(&file.path(), &mut finding.ways) => {}
                _ => finding.concerns.push(Concern::line(
                    change.path,
                    "has git read and rewrite a file",
                    record.escape_ascii().to_string(),
                )),
            }
        }
    }
}

/// From `ID[.VARIANT] TAB PATH`, as `read_rr` in git's `rerere.c` has it.
fn name_in(record: &[u8]) -> Option<&[u8]> {
    let (id, name) = record.split_at(memchr::memchr(b'\t', record)?);
    let is_plain = name[1..].split(|&byte| byte == b'/').all(|part| !matches!(part, b"" | b"." | b".."));
    (is_plain
        && id.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'.')
        && name.len() < path::PATH_MAX)
        .then(|| &name[1..])
}
