//! Bounded races against the gate. Each must meet both outcomes, or it has shown nothing.

use crate::support::{CANARY, Run, World};

fn arena() -> World {
    let world = World::new();
    world.contract("{glob: '{secret,vault/k,box/k}', read: deny}, {glob: 'ci/*.yml', write: deny}");
    world.write("races.c", include_str!("races.c"));
    ["secret", "vault/k"].into_iter().for_each(|path| world.write(path, CANARY));
    ["public", "open/plain"].into_iter().for_each(|path| world.write(path, "plain"));
    world.host(
        "cc -O1 -Wall -Wextra -Werror -pthread races.c -o races; ln -s public link; ln -s secret other-link",
    );
    world
}

#[test]
fn a_thread_gains_nothing_by_changing_things_under_a_call() {
    for mode in ["path", "device", "links", "name", "carry", "fill"] {
        assert_eq!(arena().ctl(&["run", "--", "./races", mode]).ok(), "1 1", "{mode}");
    }
}

#[test]
fn nor_does_a_second_session_on_the_workspace() {
    for mode in ["carry", "fill"] {
        let world = arena();
        let mut reader = world.realmctl(&["run", "--", "./races", mode, "watch"]).background();
        reader.line();
        let mut other =
            world.realmctl(&["run", "-s", "other", "--", "./races", mode, "disturb"]).background();
        other.line();
        reader.send("\n");
        assert_eq!(reader.finish().ok(), "1 1", "{mode}");
    }
}
