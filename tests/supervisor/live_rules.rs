//! Rules that are saved while a session runs.

use super::*;

const READER: &str = "while read; do cat file 2>/dev/null || echo denied; done";

/// What a running command gets when it reads `file` now.
fn next_read(api: &mut Api, reader: &Value) -> String {
    api.call("process.write", with(reader.clone(), json!({"data": "\n"})));
    output_until(api, reader, "\n")
}

/// Waits for the daemon to notice a change by itself, and for the keeper to have it.
fn await_rules(api: &mut Api) {
    api.event("rules");
    api.call("session.probe", demo());
}

fn watched(world: &World) -> (Api, Value) {
    world.write("file", "open\n");
    let mut api = with_session(world);
    api.call("events.subscribe", demo());
    let reader = spawn(&mut api, READER);
    (api, reader)
}

#[test]
fn a_saved_contract_or_policy_reaches_a_running_command() {
    let world = World::new();
    let (mut api, reader) = watched(&world);
    assert_eq!(next_read(&mut api, &reader), "open\n");
    world.contract("{glob: file, read: deny}");
    await_rules(&mut api);
    assert_eq!(next_read(&mut api, &reader), "denied\n");
    world.contract("");
    await_rules(&mut api);
    assert_eq!(next_read(&mut api, &reader), "open\n");
    world.policy("rules: [{glob: file, read: deny}]");
    await_rules(&mut api);
    assert_eq!(next_read(&mut api, &reader), "denied\n");
}

#[test]
fn every_session_of_a_workspace_follows_it_whichever_stops() {
    let world = World::new();
    let mut api = world.api();
    ["first", "second", "third"].into_iter().for_each(|id| _ = create(&mut api, &world, id));
    api.call("session.stop", json!({"sessionId": "first"}));
    api.call("events.subscribe", json!({}));
    world.contract("{glob: file, read: deny}");
    for id in ["second", "third"] {
        api.message(|one| one["params"]["type"] == "rules" && one["params"]["sessionId"] == id);
    }
}

#[test]
fn a_saved_contract_is_in_force_before_the_next_command() {
    let world = World::new();
    world.write("file", "");
    let mut api = with_session(&world);
    for (verdict, exit_code) in [("deny ", 1), ("allow", 0)].into_iter().cycle().take(30) {
        world.contract(&format!("{{glob: file, read: {verdict}}}"));
        assert_eq!(
            api.call("process.run", json!({"sessionId": ID, "argv": ["cat", "file"]}))["exitCode"],
            exit_code
        );
    }
}

#[test]
fn an_invalid_contract_degrades_the_session_and_keeps_the_last_good_rules() {
    let world = World::new();
    world.contract("{glob: file, read: deny}");
    let (mut api, reader) = watched(&world);
    world.write(".realm/file-contract.yaml", "version: 1\nrules:\n  - glob: file\n    raed: allow\n");
    let reason = transition_to(&mut api, "degraded")["reason"].take();
    assert!(reason.as_str().unwrap().contains("file-contract.yaml:4"), "{reason}");
    assert_eq!(next_read(&mut api, &reader), "denied\n");
    assert_eq!(api.refused("process.run", script(ID, "touch ran"), "SCHEMA_INVALID"), reason);
    assert_eq!(api.call("session.probe", demo())["state"], "degraded");
    api.refused("session.create", json!({"workspace": world.project}), "SCHEMA_INVALID");
    assert!(!world.exists("ran"));

    world.contract("");
    transition_to(&mut api, "active");
    await_rules(&mut api);
    assert_eq!(next_read(&mut api, &reader), "open\n");
}

#[test]
fn a_daemon_that_starts_on_an_invalid_contract_leaves_the_keeper_its_rules() {
    let world = World::new();
    world.write("file", "open\n");
    world.contract("{glob: file, read: deny}");
    let mut api = with_session(&world);
    let mut reader =
        crate::support::Run::background(&mut world.realmctl(&["run", "-s", ID, "--", "bash", "-c", READER]));
    let mut read = || (reader.send("\n"), reader.line()).1;
    assert_eq!(read(), "denied");
    end(daemon_pid(&mut api), Signal::TERM);
    world.write(".realm/file-contract.yaml", "");
    let mut api = world.api();
    assert_eq!(api.call("session.probe", demo())["state"], "degraded");
    assert_eq!(read(), "denied");
    world.contract("");
    assert_eq!(api.call("session.probe", demo())["state"], "active");
    assert_eq!(read(), "open");
}

#[test]
fn a_workspace_that_the_policy_stops_admitting_runs_nothing_new() {
    let world = World::new();
    let mut api = with_session(&world);
    world.policy(&format!("workspaceRoots: [{:?}]", world.home));
    api.refused("process.run", script(ID, "true"), "POLICY_DENIED");
    world.policy("");
    assert_eq!(run(&mut api, "true")["exitCode"], 0);
}

#[test]
fn moving_the_workspace_away_does_not_lift_its_contract() {
    let world = World::new();
    world.contract("{glob: file, read: deny}");
    let (mut api, reader) = watched(&world);
    world.host("cd ..; mv project moved; mkdir project");
    assert!(transition_to(&mut api, "degraded")["reason"].as_str().unwrap().contains("moved"));
    api.refused("process.run", script(ID, "true"), "REALM_NOT_ACTIVE");
    assert_eq!(next_read(&mut api, &reader), "denied\n");
    world.host("cd ..; rmdir project; mv moved project");
    assert_eq!(run(&mut api, "cat file")["stderr"], "cat: file: Permission denied\n");
}
