//! A checkout that the sandbox does not show looks deleted to the git inside, which would prune it.

use super::{Git, Member};
use crate::ledger::digest;
use crate::{disk, path};

const MAX_BYTES: u64 = 1 << 20;

impl Git<'_> {
    /// The checkout whose state this file is, if the session cannot see that checkout.
    pub fn hidden_checkout(&self, member: &Member<'_>, removes: bool) -> Option<Vec<u8>> {
        let Member { directory, name, .. } = *member;
        let is_state = if member.is_linked_worktrees() {
            // `git gc` tidies the logs of every worktree.
            let is_log = name.starts_with(b"logs/") || name.starts_with(b"reftable/");
            !name.ends_with(b".lock") && (!is_log || (removes && !is_spare_table(directory, name)))
        } else {
            member.is_gits() && [&b"HEAD"[..], b"index"].iter().any(|own| name.eq_ignore_ascii_case(own))
        };
        let top = is_state.then(|| self.state.repositories.at(directory).top)??;
        // A bare repository's own folder can hold other worktrees, and the sandbox hides those too.
        (!self.trees.show_checkout(&top) && !self.is_own_worktree(directory)).then_some(top)
    }

    fn is_own_worktree(&self, git_dir: &[u8]) -> bool {
        let backlink = path::join(git_dir, b"gitdir");
        let left = disk::read(&backlink, MAX_BYTES).map(|bytes| digest(&bytes));
        self.ledger.record(&backlink).is_some_and(|record| record.is_own && record.left == left)
    }
}

/// One that a compaction has replaced, or a scratch file.
fn is_spare_table(git_dir: &[u8], name: &[u8]) -> bool {
    let Some(table) = name.strip_prefix(b"reftable/").filter(|table| *table != b"tables.list") else {
        return false;
    };
    let list = disk::read(&path::join(git_dir, b"reftable/tables.list"), MAX_BYTES).unwrap_or_default();
    !list.split(|&byte| byte == b'\n').any(|listed| listed == table)
}
