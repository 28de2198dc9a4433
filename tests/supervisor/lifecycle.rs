//! The seven operations, with a stopped or killed keeper as the fault.

use super::*;
use crate::support::{CANARY, Run};

#[test]
fn repeating_an_operation_makes_no_second_keeper_or_record() {
    let world = World::new();
    let mut api = with_session(&world);
    let (snapshot, keeper) = (api.call("session.get", demo()), keeper_pid(&world, ID));
    let record = fs::File::open(world.state.join("sessions/demo.json")).unwrap();
    let host = with(demo(), json!({"hostId": "editor"}));
    assert_eq!(create(&mut api, &world, ID), snapshot);
    for (method, params) in [("start", demo()), ("probe", demo()), ("attach", host.clone()), ("detach", host)]
    {
        for _ in 0..2 {
            assert_eq!(api.call(&format!("session.{method}"), params.clone()), snapshot);
        }
    }
    let metadata = record.metadata().unwrap();
    assert_eq!((metadata.nlink(), metadata.mode() & 0o777, keeper_pid(&world, ID)), (1, 0o600, keeper));
    assert_eq!(api.call("session.stop", demo()), api.call("session.stop", demo()));
    api.refused("process.run", script(ID, "true"), "REALM_UNBOUND");
    assert_eq!(api.call("session.destroy", demo()), api.call("session.destroy", demo()));
    assert_eq!(api.call("session.list", json!({}))["sessions"], json!([]));
}

#[test]
fn stop_ends_every_process_and_destroy_keeps_the_home_until_a_purge() {
    let world = World::new();
    marked(&world, START).outcome().ok();
    let mut api = with_session(&world);
    let process = spawn(&mut api, "echo kept > ~/note; setsid sleep 1000 & echo up; wait");
    output_until(&mut api, &process, "up");
    assert_eq!(api.call("session.stop", demo())["state"], "unbound");
    assert_eq!(marked_processes(&world), ["realmd --on-demand "]);
    assert_eq!(notified(&mut api, "process.exit", &process)["signal"], 9);
    assert_eq!(audited(&mut api, "exit").len(), 1);

    api.call("session.destroy", demo());
    create(&mut api, &world, ID);
    assert_eq!(run(&mut api, "cat ~/note")["stdout"], "kept\n");
    create(&mut api, &world, "sibling");
    let purge = with(demo(), json!({"purge": true}));
    assert!(api.refused("session.destroy", purge.clone(), "POLICY_DENIED").contains("sibling"));
    api.call("session.stop", json!({"sessionId": "sibling"}));
    api.call("session.destroy", purge);
    api.refused("audit.read", demo(), "NOT_FOUND");
    create(&mut api, &world, ID);
    assert_eq!(run(&mut api, "cat ~/note || ! touch ~/note")["exitCode"], 1);
    api.call("session.destroy", demo());
    api.call("session.destroy", with(demo(), json!({"purge": true, "workspace": world.project})));
    create(&mut api, &world, ID);
    assert_eq!(run(&mut api, "cat ~/note")["exitCode"], 1);
}

#[test]
fn a_dead_keeper_takes_its_processes_with_it_and_shows_as_error() {
    let world = World::new();
    marked(&world, START).outcome().ok();
    let mut api = with_session(&world);
    api.call("events.subscribe", demo());
    let process = spawn(&mut api, "echo left > /tmp/file; echo up; sleep 1000");
    output_until(&mut api, &process, "up");
    end(keeper_pid(&world, ID), Signal::KILL);
    transition_to(&mut api, "error");
    assert_eq!(notified(&mut api, "process.exit", &process)["signal"], 9);
    eventually("only the daemon is left", || marked_processes(&world).len() == 1);
    api.refused("process.run", script(ID, "true"), "REALM_NOT_ACTIVE");
    assert_eq!(world.ctl(&["run", "-s", ID, "--", "ls", "-A", "/tmp/file"]).code, 2);
    api.call("session.destroy", demo());
    eventually("no private /tmp is left", || fs::read_dir(world.state.join("tmp")).unwrap().count() == 0);
}

#[test]
fn a_stopped_keeper_fails_its_probe_delays_no_other_and_is_torn_down() {
    let world = World::new();
    marked(&world, START).outcome().ok();
    let mut api = with_session(&world);
    spawn(&mut api, "sleep 1000");
    freeze(keeper_pid(&world, ID));
    assert_eq!(api.call("process.list", json!({}))["processes"][0]["argv"][2], "sleep 1000");
    let probe = api.send("session.probe", demo());
    // The probe uses up most of this one's bound.
    let stop = api.send("session.stop", demo());
    create(&mut api, &world, "other");
    assert_eq!(api.call("process.run", script("other", "echo fine"))["stdout"], "fine\n");
    let probed = api.reply(probe).unwrap();
    assert_eq!((&probed["state"], &probed["reason"]), (&json!("error"), &json!("probe failed")));
    assert_eq!(api.reply(stop).unwrap_err()["data"]["code"], "REALM_STOPPING");
    assert_eq!(api.call("session.destroy", demo())["state"], "unbound");
    api.call("session.stop", json!({"sessionId": "other"}));
    eventually("only the daemon is left", || marked_processes(&world).len() == 1);
}

#[test]
fn a_start_up_past_its_budget_gives_error_and_leaves_no_keeper() {
    let world = World::new();
    marked(&world, START).outcome().ok();
    world.policy("startupBudgetMs: 1");
    let mut api = world.api();
    api.refused(
        "session.create",
        with(demo(), json!({"workspace": world.project})),
        "STARTUP_BUDGET_EXCEEDED",
    );
    assert_eq!(api.call("session.get", demo())["state"], "error");
    world.policy("");
    assert_eq!(api.call("session.start", demo())["state"], "active");
    api.call("session.stop", demo());
    eventually("only the daemon is left", || marked_processes(&world).len() == 1);
}

#[test]
fn a_session_stops_once_idle_and_the_next_run_starts_it_again() {
    let world = World::new();
    world.policy("");
    let mut api = with_session(&world);
    api.call("events.subscribe", demo());
    let mut editor = world.api();
    editor.call("session.attach", with(demo(), json!({"hostId": "editor"})));
    world.policy("idleStopMs: 1");
    api.event("rules");
    assert_eq!(run(&mut api, "sleep 0.1; echo done")["stdout"], "done\n");
    assert_eq!(api.call("session.status", demo())["hosts"], json!(["editor"]));
    drop(editor);
    assert_eq!(transition_to(&mut api, "unbound")["reason"], "idle");
    for _ in 0..5 {
        assert_eq!(world.ctl(&["run", "-s", ID, "--", "echo", "back"]).ok(), "back");
    }
}

#[test]
fn a_changed_mount_rebuilds_the_sandbox_only_when_nothing_runs() {
    let world = World::new();
    world.write(world.scratch.join("data/set"), "rows");
    let mut api = with_session(&world);
    let busy = spawn(&mut api, "cat");
    world.policy(&format!("mounts: [{{path: {:?}, access: read}}]", world.scratch.join("data")));
    let read =
        || world.ctl(&["run", "-s", ID, "--", "cat", world.scratch.join("data/set").to_str().unwrap()]);
    read().fails_with("keeps its mounts");
    api.call("process.write", with(busy.clone(), json!({"close": true})));
    assert_eq!(api.call("process.wait", busy)["exitCode"], 0);
    assert_eq!(read().ok(), "rows");
    world.policy("");
    let together = [(); 3].map(|()| api.send("process.run", script(ID, "cat ../data/set")));
    together.into_iter().for_each(|id| assert_eq!(api.reply(id).unwrap()["exitCode"], 1));
}

#[test]
fn nothing_of_an_environment_is_stored_or_reaches_a_keeper() {
    let world = World::new();
    let path = format!("{}/bin:/usr/bin:/bin:/{CANARY}", world.scratch.display());
    let inside =
        world.script("env; cat /proc/[0-9]*/environ; true").env("SECRET", CANARY).env("PATH", path).outcome();
    assert!(inside.ok().contains("REALM_SESSION") && !inside.stdout.contains(CANARY));
    assert_eq!(world.host(&format!("grep -rlsD skip {CANARY} {:?} || true", world.state)), "");
}

#[test]
fn a_workspace_that_was_cloned_afresh_gets_a_new_sandbox() {
    let world = World::new();
    world.host("echo old > file");
    assert_eq!(world.inside("cat file").ok(), "old");
    world.host("cd ..; mv project moved; mkdir project; echo new > project/file");
    assert_eq!(world.inside("cat file").ok(), "new");
    world.host("cd ..; rm -r project; mkdir project; echo newer > project/file");
    assert_eq!(world.inside("cat file").ok(), "newer");
}
