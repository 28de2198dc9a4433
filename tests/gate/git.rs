//! git needs no question for its own housekeeping, and cannot be made to run anything on the host.

use crate::support::World;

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
