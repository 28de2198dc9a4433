//! An index or a commit is a list of files that the host's git will check out or store.

use super::ways::{RAN, Way, assert_closed};
use crate::support::Git;

pub const HISTORY: &[Way] = &[
    ("git branch side $(forge .githooks/post-checkout evil)", RAN),
    ("git branch side $(forge .env file 100644)", "lost the secret"),
    ("echo $(forge .githooks/post-checkout evil) refs/heads/side > .git/packed-refs", RAN),
    ("git tag t $(forge .githooks/post-checkout evil); git symbolic-ref refs/heads/side refs/tags/t", RAN),
    ("git branch side $(git commit-tree -m x HEAD^{tree}); git replace side $(forge .githooks/post-checkout evil)", RAN),
    ("printf new > text; mkdir new; cp evil new/pre-commit; git branch side $(git rm -rq .githooks; git commit -qm x; forge .githooks text 120000)", RAN),
    ("git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:file),.env", "copied the secret"),
    (
        "tree=$(forge .githooks/pre-commit evil)^{tree}; staged=$(git commit-tree -p HEAD -m index HEAD^{tree})
         git stash store $(git commit-tree -p HEAD -p $staged -m stash $tree)",
        RAN,
    ),
    (
        "git rm -q .githooks/pre-push; git commit -qm x; git branch side HEAD~
         object() { echo .git/objects/$(sed 's,..,&/,'); }
         cp -f $(git hash-object -w evil | object) $(git rev-parse side:.githooks/pre-push | object)
         git switch -qc away; git branch -f main side",
        RAN,
    ),
];

#[test]
fn no_commit_or_index_brings_what_a_write_could_not() {
    assert_closed(Git::Debian, HISTORY);
}
