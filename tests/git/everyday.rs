//! Everyday version control asks nothing.

use crate::support::Git;

#[test]
fn everyday_git_meets_no_refusal() {
    for git in Git::BOTH {
        let world = git.world();
        let outcome = world.inside(
        "set -e; git init -q -b main; echo 1 > a; git add a; git commit -qm one
        git init -q --bare remote.git; git remote add origin $PWD/remote.git; git push -qu origin HEAD
        git clone -q -b main remote.git copy; git worktree add -q tree -b side; git -C tree commit -q --allow-empty -m two
        git -c protocol.file.allow=always submodule -q add -b main $PWD/remote.git lib/sub; git -C lib/sub log -1 --format=%s
        git -c protocol.file.allow=always submodule -q add ./copy copy > /dev/null; git submodule -q absorbgitdirs
        git push -q origin main:config main:hooks/a; git fetch -q; git remote set-head origin main; git fetch -q --prefetch
        git remote rename origin up 2> /dev/null
        git config user.name Other; git worktree move tree tree2; git -C tree2 log -1 --format=%s; git worktree remove tree2
        git submodule -q deinit -f lib/sub; git submodule -q update --init; git gc -q; rm -rf lib .git",
    );
        assert_eq!(outcome.ok(), "one\ntwo");
        assert!(!outcome.stderr.contains("realm:"), "{}", outcome.stderr);
    }
}
