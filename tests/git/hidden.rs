//! The user's other worktrees are not in the sandbox, and so look deleted.

use crate::support::Git;

#[test]
fn tidying_up_inside_spares_a_worktree_that_is_only_hidden() {
    for git in Git::BOTH {
        let world = git.world();
        world.host("git init -q; git commit -q --allow-empty -m first; git worktree add -q ../feature; cd ../feature; echo 1 > staged; git add staged");
        assert!(world.denies("git worktree prune").contains("only looks deleted"));
        for tidy in [
            "git worktree remove -f ../feature",
            "git gc -q --prune=now",
            "git worktree repair",
            "git worktree add -qf ../feature",
        ] {
            world.inside(tidy);
            assert_eq!(
                world.host("cd ../feature; git status --short; git show :staged"),
                "A  staged\n1",
                "{tidy}"
            );
        }
        world.allows("git worktree add -q own; rm -r own; git worktree remove own");
    }
}
