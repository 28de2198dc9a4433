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
fn nothing_can_make_the_hosts_git_run_a_program() {
    let world = World::new();
    world.host("git init -q; git commit -q --allow-empty -m first");
    let config = world.read(".git/config");
    for script in [
        "git config core.fsmonitor ./evil",
        "git config core.hooksPath evil",
        "git config core.worktree ../..",
        "git config include.path ../evil",
        "git remote add o 'ext::sh -c evil'",
        "echo '[alias]' >> .git/config",
        "echo x > .git/hooks/pre-commit",
        "cp .git/hooks/pre-push.sample s; mv s .git/hooks/pre-push",
        "mkdir h; echo x > h/pre-commit; rm -r .git/hooks; mv h .git/hooks",
        "ln -s ../h .git/hooks",
        "echo ../evil > .git/commondir",
        "echo 'gitdir: ../evil' > p; mkdir sub; mv p sub/.git",
        "ln -s ../evil sub/.git",
        "mkdir g; echo x > g/config; mv g sub/.git",
        "mv .git plain",
        "mv .git aside.git",
        "ln .git/config alias",
        "cp .git/HEAD .",
        "mkdir bare; cp .git/HEAD bare",
        "mkdir -p node_modules/x/.git; echo x > node_modules/x/.git/config",
        "mkdir .git/modules; ln -s ../../evil .git/modules/x",
        "ln -s ../../evil l; mv l .git/modules/x",
        "mkdir .git/modules/hooks; ln -s ../../evil .git/modules/hooks/l.sample",
        "ln -s ../../evil m; mv m .git/modules/hooks/l.sample",
        "mkdir -p y.git/inner; cp .git/HEAD y.git/inner",
        "mkdir y.git/logs; cp .git/HEAD y.git/logs; mkdir y.git/logs/objects",
        "echo ../inner > y.git/logs/commondir",
        "mkdir -p y.git/refs/remotes r/objects; mv r y.git/refs/remotes/origin",
        "mkdir y.git/logs/o; mv y.git/logs/o y.git/logs/objects",
        "mv y.git/logs y.git/other",
        "mkdir -p x.git/s; echo 'gitdir: ..' > p; mv p x.git/s/.git",
        "git worktree add -q tree; mkdir -p e/f; mv .git/worktrees/tree e/f/.git",
        "rm -r .git/modules; mv .git/worktrees/tree .git/modules",
    ] {
        world.refuses(script);
    }
    assert!(
        world.inside("git init -q --separate-git-dir /tmp/elsewhere other").stderr.contains("does not guard")
    );
    assert!(!world.exists("other/.git"));
    assert_eq!(world.read(".git/config"), config);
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
