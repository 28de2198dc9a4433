//! Many sessions and clients, and clients that misbehave.

use std::io::Write;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::*;

fn descriptors(daemon: Pid) -> usize {
    fs::read_dir(format!("/proc/{daemon}/fd")).unwrap().count()
}

/// Has 50 clients make the same call for 4 sessions each, all at once.
fn for_200_sessions(
    clients: &mut [Api],
    method: &str,
    params: impl Fn(&str) -> Value,
    check: impl Fn(&str, Value),
) {
    let ids: Vec<_> = (0..200).map(|index| format!("s{index}")).collect();
    let sent: Vec<_> =
        ids.iter().enumerate().map(|(index, id)| clients[index % 50].send(method, params(id))).collect();
    for (index, request) in sent.into_iter().enumerate() {
        check(&ids[index], clients[index % 50].reply(request).unwrap());
    }
}

#[test]
fn two_hundred_sessions_and_fifty_clients_lose_no_reply_and_leak_no_descriptor() {
    let world = World::new();
    world.policy("startupBudgetMs: 170000");
    let mut api = with_session(&world);
    run(&mut api, "true");
    let daemon = daemon_pid(&mut api);
    let before = descriptors(daemon);

    let mut clients: Vec<_> = (0..50).map(|_| Api::connect(&world.socket)).collect();
    let create = |id: &str| json!({"sessionId": id, "workspace": world.project});
    for_200_sessions(&mut clients, "session.create", create, |_, snapshot| {
        assert_eq!(snapshot["state"], "active")
    });
    for _ in 0..3 {
        let name = |id: &str| json!({"sessionId": id, "argv": ["printenv", "REALM_SESSION"]});
        for_200_sessions(&mut clients, "process.run", name, |id, result| {
            assert_eq!(result["stdout"], format!("{id}\n"))
        });
    }
    drop(clients);
    for index in 0..200 {
        assert_eq!(
            api.call("session.destroy", json!({"sessionId": format!("s{index}")}))["state"],
            "unbound"
        );
    }
    eventually("the descriptors are back to where they were", || descriptors(daemon) <= before);
    let children = fs::read_to_string(format!("/proc/{daemon}/task/{daemon}/children")).unwrap();
    assert_eq!(children.trim(), keeper_pid(&world, ID).to_string());
}

#[test]
fn a_slow_subscriber_and_a_half_sent_request_delay_no_one() {
    let world = World::new();
    let (mut api, mut slow, mut halting) = (with_session(&world), world.api(), world.api());
    slow.call("events.subscribe", json!({}));
    halting.stream.get_mut().write_all(br#"{"jsonrpc":"2.0","id":1,"met"#).unwrap();
    let lock = with(demo(), json!({"path": "n".repeat(200)}));
    for _ in 0..4000 {
        api.call("lock.acquire", lock.clone());
        api.call("lock.release", lock.clone());
    }
    let (mut received, mut event) = (0, slow.message(|_| true));
    while event["params"]["type"] != "dropped" {
        (received, event) = (received + 1, slow.message(|_| true));
    }
    assert_eq!(received + event["params"]["count"].as_u64().unwrap(), 8000);
    halting.stream.get_mut().write_all(b"hod\":\"daemon.info\"}\n").unwrap();
    assert_eq!(halting.reply(1).unwrap()["protocol"], 1);
}

#[test]
fn calls_and_connections_past_the_limits_are_refused() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let world = World::new();
    let (mut api, mut greedy) = (with_session(&world), world.api());
    let process = json!({"sessionId": ID, "processId": api.call("process.spawn", with(script(ID, "cat"), json!({"detach": true})))["processId"]});
    (0..1024).for_each(|_| _ = greedy.send("process.wait", process.clone()));
    greedy.refused("daemon.info", json!({}), "LIMIT_EXCEEDED");

    let crowd: Vec<_> = (0..1030).map(|_| Api::connect(&world.socket)).collect();
    Api::connect(&world.socket).refused("daemon.info", json!({}), "LIMIT_EXCEEDED");
    assert_eq!(run(&mut api, "echo fine")["stdout"], "fine\n");
    drop(crowd);
    eventually("there is room again", || world.ctl(&["list"]).code == 0);
}
