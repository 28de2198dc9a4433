use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::DirBuilderExt;

use serde_json::{Value, json};

use crate::support::{Run, World};

#[test]
fn status_stop_and_doctor_start_no_daemon() {
    let world = World::new();
    assert_eq!(world.ctl(&["daemon", "status"]).fails_with("not running").code, 1);
    assert_eq!(world.ctl(&["daemon", "stop"]).ok(), "realmd was not running");
    assert!(world.ctl(&["doctor"]).stdout.contains("policy-file"));
    assert!(!world.socket.exists() && !world.state.exists());

    let started = world.ctl(&["daemon", "start", "--json"]).json();
    assert_eq!(world.ctl(&["daemon", "status", "--json"]).json(), started);
    world.ctl(&["daemon", "stop"]).ok();
    world.ctl(&["daemon", "status"]).fails_with("not running");
}

#[test]
fn the_daemon_holds_nothing_of_the_client_that_started_it() {
    let world = World::new();
    world.host("flock held realmctl daemon start; flock --nonblock held true");
}

#[test]
fn a_missing_realmd_is_named() {
    let world = World::new();
    std::fs::remove_file(world.scratch.join("bin/realmd")).unwrap();
    assert_eq!(world.inside("true").fails_with("bin/realmd").fails_with("same folder").code, 125);
}

/// Answers as a daemon of protocol 99 would, for as many connections as are given.
fn later_daemon(world: &World, connections: usize) -> std::thread::JoinHandle<()> {
    std::fs::create_dir(world.socket.parent().unwrap()).unwrap();
    let listener = realm_proto::socket::bind(&world.socket).unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(connections).flatten() {
            for line in BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok) {
                let request: Value = serde_json::from_str(&line).unwrap();
                let mut reply = json!({"jsonrpc": "2.0", "id": request["id"]});
                match request["method"].as_str().unwrap() {
                    "daemon.info" => reply["result"] = json!({"version": "9.0.0", "protocol": 99, "pid": 1}),
                    "daemon.stop" => reply["result"] = json!({}),
                    _ => reply["error"] = json!({"code": -32601, "message": "Method not found"}),
                }
                writeln!(stream, "{reply}").unwrap();
                if request["method"] == "daemon.stop" {
                    break;
                }
            }
        }
    })
}

#[test]
fn another_protocol_is_explained_and_its_daemon_can_be_stopped() {
    let world = World::new();
    let daemon = later_daemon(&world, 4);
    world.ctl(&["list"]).fails_with("protocol 99").fails_with("realmctl daemon stop");
    assert_eq!(world.inside("true").fails_with("protocol 99").code, 125);
    world.ctl(&["daemon", "stop"]).ok();
    daemon.join().unwrap();
    world.inside("true").ok();
}

/// Stands in for a user manager, which CI has not. `packaging/stock-system` tries a real one.
fn fake_systemctl(world: &World, script: &str) {
    world.write(world.scratch.join("bin/systemctl"), format!("#!/bin/sh\n{script}\n"));
    world.host("chmod +x ../bin/systemctl");
}

#[test]
fn service_install_writes_units_that_systemd_accepts() {
    let world = World::new();
    fake_systemctl(&world, r#"echo "$*" >>~/calls"#);
    world.host("mkdir ~/'100% mine'; ln ../bin/realm* ~/'100% mine' || cp ../bin/realm* ~/'100% mine'");
    world.host("~/'100% mine'/realmctl service install");
    let units = world.home.join(".config/systemd/user");
    let mut verify = world.command("systemd-analyze");
    let verified = verify.args(["--user", "verify", "--man=no"]).arg(units.join("realm.service")).outcome();
    assert!(verified.code == 0 && !verified.stderr.contains("realm."), "{verified:#?}");
    assert!(world.read(units.join("realm.service")).contains("/100%% mine/realmd\"\n"));
    assert!(world.read(world.home.join("calls")).contains("--user enable realm.socket"));

    world.ctl(&["service", "uninstall"]).ok();
    assert_eq!(world.host("ls ~/.config/systemd/user"), "");
    assert_eq!(world.ctl(&["service", "uninstall"]).ok(), "the service was not installed");
}

#[test]
fn without_a_user_manager_service_install_changes_nothing() {
    let world = World::new();
    fake_systemctl(&world, "echo Failed to connect to bus >&2; exit 1");
    world.ctl(&["daemon", "start"]).ok();
    world
        .ctl(&["service", "install"])
        .fails_with("connect to bus")
        .fails_with("any command starts the daemon");
    assert!(!world.home.join(".config/systemd").exists());
    world.ctl(&["daemon", "status"]).ok();
}

#[test]
fn a_request_that_a_dying_daemon_never_read_goes_to_the_next() {
    let world = World::new();
    std::fs::DirBuilder::new().mode(0o700).create(world.socket.parent().unwrap()).unwrap();
    for args in
        [&["run", "--", "sh", "-c", "echo >>ran"][..], &["run", "-d", "true"], &["list"], &["daemon", "stop"]]
    {
        let _ = std::fs::remove_file(&world.socket);
        let listener = realm_proto::socket::bind(&world.socket).unwrap();
        let mut client = world.realmctl(args).background();
        let (mut stream, _) = listener.accept().unwrap();
        stream.read_exact(&mut [0]).unwrap();
        drop((listener, stream));
        client.finish().ok();
        world.ctl(&["daemon", "stop"]).ok();
    }
    assert_eq!(world.read("ran"), "\n");
}
