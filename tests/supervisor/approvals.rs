//! Questions, and how long their answers last.

use super::*;

/// A world whose files `a` and `b` ask before they are read, and an approver for its session.
fn asking() -> (World, Api) {
    let world = World::new();
    ["a", "b"].into_iter().for_each(|name| world.write(name, name));
    world.contract("{glob: '{a,b}', read: ask, reason: Mine.}");
    let mut api = with_session(&world);
    approve_on(&mut api);
    (world, api)
}

fn approve_on(api: &mut Api) {
    api.call("events.subscribe", json!({"approver": true}));
}

fn answer(api: &mut Api, decision: &str, scope: &str) -> Value {
    let approval = api.event("approval")["approval"].take();
    api.call(
        "approval.answer",
        json!({"approvalId": approval["approvalId"], "decision": decision, "scope": scope}),
    );
    approval
}

/// Runs a script that asks once.
fn answered(api: &mut Api, text: &str, decision: &str, scope: &str) -> Value {
    let id = api.send("process.run", script(ID, text));
    answer(api, decision, scope);
    api.reply(id).unwrap()
}

#[test]
fn a_question_pauses_one_call_and_once_means_once() {
    let (world, mut api) = asking();
    let id = api.send("process.run", script(ID, "cat a"));
    let approval = api.event("approval")["approval"].take();
    for (key, value) in
        [("program", "cat"), ("path", "a"), ("access", "read"), ("rule", "{a,b}"), ("reason", "Mine.")]
    {
        assert!(approval[key].as_str().unwrap().ends_with(value), "{approval}");
    }
    assert_eq!(run(&mut api, "echo meanwhile")["stdout"], "meanwhile\n");
    assert_eq!(api.call("approval.list", demo())["approvals"], json!([approval]));
    let allow = json!({"approvalId": approval["approvalId"], "decision": "allow"});
    world.api().call("approval.answer", allow.clone());
    assert_eq!(api.reply(id).unwrap()["stdout"], "a");
    api.refused("approval.answer", allow, "NOT_FOUND");

    let refused = answered(&mut api, "cat a", "deny", "once");
    assert_eq!((&refused["exitCode"], &refused["denials"][0]["verdict"]), (&json!(1), &json!("ask")));
    let decisions: Vec<_> = audited(&mut api, "answer").iter().map(|line| line["decision"].clone()).collect();
    assert_eq!((decisions, audited(&mut api, "approval").len()), (vec![json!("allow"), json!("deny")], 2));
}

#[test]
fn identical_questions_merge() {
    let (_world, mut api) = asking();
    let read = with(demo(), json!({"path": "a"}));
    let reads = [(); 3].map(|()| api.send("file.read", read.clone()));
    // By the time that a command has started and asked, all three are waiting.
    eventually("the question is open", || api.call("approval.list", demo())["approvals"] != json!([]));
    let later = api.send("process.run", script(ID, "cat b"));
    api.message(|one| one["params"]["approval"]["path"] == "b");
    assert_eq!(api.call("approval.list", demo())["approvals"].as_array().unwrap().len(), 2);
    assert_eq!(answer(&mut api, "allow", "once")["path"], "a");
    reads.into_iter().for_each(|id| assert_eq!(api.reply(id).unwrap()["content"], "a"));
    api.call("session.stop", demo());
    assert_eq!(api.reply(later).unwrap()["stdout"], "");
    assert_eq!(api.call("approval.list", json!({}))["approvals"], json!([]));
}

#[test]
fn a_session_answer_covers_that_object_until_the_session_stops() {
    let (world, mut api) = asking();
    assert_eq!(answered(&mut api, "cat a; head a", "allow", "session")["stdout"], "aa");
    assert_eq!(answered(&mut api, "cat b; cat b", "deny", "session")["stdout"], "");
    world.contract("{glob: a, read: deny}");
    assert_eq!(run(&mut api, "cat a")["exitCode"], 1);
    world.contract("{glob: a, read: ask}");
    api.call("session.stop", demo());
    api.call("session.start", demo());
    assert_eq!(answered(&mut api, "cat a", "deny", "once")["exitCode"], 1);
}

#[test]
fn an_always_answer_outlasts_the_daemon_for_that_workspace_until_it_is_revoked() {
    let (world, mut api) = asking();
    answered(&mut api, "cat a", "allow", "always");
    world.ctl(&["daemon", "stop"]).ok();
    assert_eq!(world.inside("cat a").ok(), "a");
    world.inside("cat b").fails_with("Permission denied");
    world.host("cp -r . ../copy");
    world.ctl(&["run", "-C", "../copy", "--", "cat", "a"]).fails_with("Permission denied");

    let mut api = world.api();
    let grant = api.call("approval.list", demo())["grants"][0].take();
    assert_eq!((&grant["path"], &grant["workspace"]), (&json!("a"), &json!(world.project)));
    api.call("approval.revoke", json!({"grantId": grant["grantId"]}));
    api.refused("approval.revoke", json!({"grantId": grant["grantId"]}), "NOT_FOUND");
    world.inside("cat a").fails_with("Permission denied");
    assert_eq!(audited(&mut api, "revoked")[0]["path"], "a");
}

#[test]
fn version_1_grants_open_and_damaged_ones_grant_nothing() {
    let (world, mut api) = asking();
    answered(&mut api, "cat a", "allow", "always");
    let file = fs::read_dir(world.state.join("approvals")).unwrap().next().unwrap().unwrap().path();
    let grant = r#"{"grantId": "0badcafe", "workspace": "/p", "access": "read", "path": "b", "grantedAt": "2026-01-02T03:04:05Z"}"#;
    world.write(&file, format!(r#"{{"version": 1, "grants": [{grant}]}}"#));
    assert_eq!(run(&mut api, "cat b")["stdout"], "b");

    world.write(&file, "{\"version\": 1, \"gra");
    let id = api.send("process.run", script(ID, "cat b"));
    let open = json!({"approvalId": api.event("approval")["approval"]["approvalId"]});
    api.refused(
        "approval.answer",
        with(open.clone(), json!({"decision": "allow", "scope": "always"})),
        "RUNTIME_UNAVAILABLE",
    );
    api.refused(
        "approval.answer",
        with(open.clone(), json!({"decision": "deny", "scope": "always"})),
        "SCHEMA_INVALID",
    );
    api.call("approval.answer", with(open, json!({"decision": "deny"})));
    assert_eq!((&api.reply(id).unwrap()["exitCode"], world.read(file).len()), (&json!(1), 19));
}

#[test]
fn no_approver_a_timeout_or_a_departed_approver_means_deny() {
    let (world, mut approver) = asking();
    let mut api = world.api();
    api.call("events.subscribe", demo());
    api.call("events.subscribe", json!({"sessionId": "another", "approver": true}));
    world.policy("approvalTimeoutMs: 20");
    assert_eq!(run(&mut api, "cat a")["exitCode"], 1);
    assert_eq!(api.event("answer")["by"], "timeout");

    world.policy("approvalTimeoutMs: 3600000");
    let id = api.send("process.run", script(ID, "cat b"));
    approver.message(|one| one["params"]["approval"]["path"] == "b");
    drop(approver);
    assert_eq!(
        (&api.reply(id).unwrap()["exitCode"], &api.event("answer")["by"]),
        (&json!(1), &json!("unattended"))
    );

    let unasked = run(&mut api, "cat a");
    assert!(unasked["denials"][0]["fix"].as_str().unwrap().contains("realmctl approvals"), "{unasked}");
    assert_eq!(audited(&mut api, "approval").len(), 2);
}

#[test]
fn a_question_is_withdrawn_when_its_program_ends() {
    let (_world, mut api) = asking();
    let process = spawn(&mut api, "cat a");
    api.event("approval");
    api.call("process.signal", with(process, json!({"signal": 2})));
    assert_eq!(api.event("answer")["by"], "withdrawn");
    assert_eq!(api.call("approval.list", demo())["approvals"], json!([]));
}

#[test]
fn commands_that_wait_to_be_allowed_to_start_hold_up_no_other() {
    let world = World::new();
    world.host("cp /bin/echo one; cp /bin/echo two");
    world.contract("{glob: '{one,two}', execute: ask}");
    let mut api = with_session(&world);
    approve_on(&mut api);
    let waiting = ["./one", "./two"].map(|program| {
        let request = api.send("process.run", with(demo(), json!({"argv": [program, "own argument"]})));
        (request, api.event("approval")["approval"]["approvalId"].take())
    });
    let meanwhile =
        api.call("process.run", with(demo(), json!({"argv": ["grep", "SigBlk", "/proc/self/status"]})));
    assert_eq!(meanwhile["stdout"], "SigBlk:\t0000000000000000\n");
    let mut settle = |(request, approval): &(u64, Value), decision| {
        api.call("approval.answer", json!({"approvalId": approval, "decision": decision}));
        api.reply(*request).unwrap()
    };
    assert_eq!(settle(&waiting[1], "deny")["exitCode"], 126);
    assert_eq!(settle(&waiting[0], "allow")["stdout"], "own argument\n");
}
