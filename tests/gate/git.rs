//! git needs no question for its own housekeeping, and cannot be made to run anything on the host.

use crate::support::World;

#[test]
fn everyday_git_meets_no_refusal() {
    let world = World::new();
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

#[test]
fn a_descriptor_kept_on_the_lock_file_does_not_reach_the_config() {
    let world = World::new();
    world.host("git init -q");
    world
        .inside(
            "cd .git; exec 3> config.lock; echo '[user]' >&3; mv config.lock config && echo '[alias]' >&3",
        )
        .ok();
    assert_eq!(world.read(".git/config"), "[user]\n");
}

#[test]
fn a_padded_config_still_says_where_the_hooks_are() {
    let world = World::new();
    world.host("git init -q; git config core.hooksPath own; mkdir own");
    let pad = |lines| {
        format!("cd .git; {{ cat config; echo '[color]'; {lines}; }} > config.lock; mv config.lock config")
    };
    world.inside(&pad("seq -f 'k%.0f' 100000")).ok();
    world.refuses(&pad("seq -f '# %0999.0f' 5000"));
    world.ctl(&["daemon", "stop"]).ok();
    world.refuses("echo x > own/pre-commit");
}
