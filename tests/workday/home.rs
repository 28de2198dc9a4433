use serde_json::json;

use crate::support::{CANARY, World};

fn private_home(world: &World) -> std::path::PathBuf {
    let status = world.api().call("session.status", json!({"sessionId": world.session()}));
    status["home"].as_str().unwrap().into()
}

#[test]
fn each_workspace_keeps_a_home_of_its_own_until_it_is_purged() {
    let world = World::new();
    world.write(world.home.join("host-only"), CANARY);
    world.inside("! test -e ~/host-only && echo kept > ~/note").ok();
    let store = private_home(&world);
    assert_eq!(world.read(store.join("note")), "kept\n");
    world.host("mkdir ../other; realmctl run -C ../other -- sh -c '! test -e ~/note'");

    world.ctl(&["destroy"]).ok();
    world
        .inside("cat ~/note; mkdir -p ~/a/b; touch ~/a/b/c; chmod 555 ~/a/b; chmod 0 ~/a; ln -s ~ ~/out")
        .ok();
    world.ctl(&["destroy", "--purge"]).ok();
    assert!(!store.exists() && world.exists(world.home.join("host-only")));
}

#[test]
fn a_version_1_home_is_opened_and_a_later_one_is_left_alone() {
    let world = World::new();
    let folder = private_home(&world).parent().unwrap().to_owned();
    world.ctl(&["destroy", "--purge"]).ok();
    world.write(folder.join("version"), "1\n");
    world.write(folder.join("home/note"), "kept");
    assert_eq!(world.inside("cat ~/note").ok(), "kept");

    world.ctl(&["destroy"]).ok();
    world.write(folder.join("version"), "2\n");
    world.inside("true").fails_with("layout 2");
    assert_eq!(world.read(folder.join("home/note")), "kept");
}

#[test]
fn a_link_left_in_the_private_home_leads_the_next_start_nowhere() {
    let world = World::new();
    world.inside(&format!("ln -s {}/target ~/.cargo", world.scratch.display())).ok();
    world.ctl(&["stop"]).ok();
    world.host("mkdir ../target");
    super::program(&world, ".cargo/bin/tool", "echo works");
    assert_eq!(super::inside_with(&world, &[".cargo/bin"], "tool").ok(), "works");
    assert_eq!(world.host("ls -A ../target"), "");
}

#[test]
fn a_home_behind_a_link_has_both_its_names() {
    let mut world = World::new();
    world.host("mkdir ../var; ln -s .. ../var/users");
    world.home = world.scratch.join("var/users/home");
    super::program(&world, ".cargo/bin/tool", "echo works");
    let script = format!("tool; echo 1 > ~/note; cat {}/note; git config user.name", world.home.display());
    assert_eq!(super::inside_with(&world, &[".cargo/bin"], &script).ok(), "works\n1\nTest");
}

#[test]
fn the_user_and_the_machine_have_names_inside() {
    let world = World::new();
    let script = r#"test "$(getent passwd "$USER" | cut -d: -f3,6)" = "$(id -u):$HOME" && id -gn && "$SHELL" -c true &&
        getent hosts localhost "$(uname -n)" && ssh -G a.test"#;
    world.inside(script).ok();
}
