//! JSON-RPC 2.0 as its specification has it, in both framings.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::path::Path;

use super::*;

/// Sends bytes, closes the sending side, and returns all that comes back.
fn exchange(world: &World, bytes: impl AsRef<[u8]>) -> String {
    let (mut stream, mut replies) = (Api::connect(&world.socket).stream, String::new());
    let mut sender = stream.get_ref().try_clone().unwrap();
    let bytes = bytes.as_ref();
    std::thread::scope(|scope| {
        // A daemon that has refused the start of a message does not read the rest.
        scope.spawn(move || sender.write_all(bytes).and_then(|()| sender.shutdown(Shutdown::Write)));
        let _ = stream.read_to_string(&mut replies);
    });
    replies
}

fn reply_to(world: &World, line: impl AsRef<str>) -> Value {
    serde_json::from_str(&exchange(world, format!("{}\n", line.as_ref()))).unwrap()
}

fn info(id: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"daemon.info","id":{id}}}"#)
}

#[test]
fn bad_messages_get_the_specification_s_errors() {
    let world = World::new();
    world.api();
    for (message, code, id) in [
        (r#"{"jsonrpc":"2.0","method":"a,"params":"b"]"#, -32700, json!(null)),
        (r#"[{"jsonrpc":"2.0","method":"daemon.info","id":1},{"jsonrpc"]"#, -32700, json!(null)),
        (r#"{"jsonrpc":"2.0","method":1,"params":"bar"}"#, -32600, json!(null)),
        (r#"{"jsonrpc":"1.0","method":"daemon.info","id":4}"#, -32600, json!(4)),
        (r#"{"jsonrpc":"2.0","method":"daemon.info","id":{}}"#, -32600, json!(null)),
        (r#"{"jsonrpc":"2.0","method":"daemon.info","params":3,"id":5}"#, -32600, json!(5)),
        ("[]", -32600, json!(null)),
        ("7", -32600, json!(null)),
        (r#"{"jsonrpc":"2.0","method":"nothing","id":"a"}"#, -32601, json!("a")),
        (r#"{"jsonrpc":"2.0","method":"session.get","params":["demo"],"id":1}"#, -32602, json!(1)),
        (r#"{"jsonrpc":"2.0","method":"session.get","id":1}"#, -32602, json!(1)),
    ] {
        let reply = reply_to(&world, message);
        assert_eq!((&reply["error"]["code"], &reply["id"]), (&json!(code), &id), "{message}: {reply}");
        assert_eq!(reply["error"]["data"]["code"], "SCHEMA_INVALID");
    }
    assert!(exchange(&world, b"{\"method\":\"\xff\"}\n").contains("-32700"));
}

#[test]
fn any_id_comes_back_as_it_was_sent() {
    let world = World::new();
    world.api();
    for id in ["0", "-3", "1.5", "null", r#""\"id\":null""#, "123456789012345678901234567890"] {
        let reply = exchange(&world, info(id) + "\r\n");
        assert!(reply.contains(&format!(r#""id":{id},"#)) && reply.contains(r#""protocol":1"#), "{reply}");
    }
}

#[test]
fn a_batch_runs_in_order_and_notifications_get_no_reply() {
    let world = World::new();
    world.api();
    let params = json!({"workspace": world.project, "sessionId": ID});
    let silent =
        json!([{"jsonrpc": "2.0", "method": "nothing"}, {"jsonrpc": "2.0", "method": "session.get"}]);
    assert_eq!(exchange(&world, format!("{silent}\n{}\n", silent[0])), "");
    let batch = json!([
        {"jsonrpc": "2.0", "method": "session.create", "params": params},
        {"jsonrpc": "2.0", "method": "process.run", "params": script(ID, "echo hi"), "id": 1},
        ["2.0", "daemon.info", {}, 9],
        {"jsonrpc": "2.0", "method": "session.list", "params": [], "id": 2},
    ]);
    let replies = reply_to(&world, batch.to_string());
    assert_eq!(replies.as_array().unwrap().len(), 3, "{replies}");
    assert_eq!(
        (&replies[0]["result"]["stdout"], &replies[1]["error"]["code"]),
        (&json!("hi\n"), &json!(-32600))
    );
    assert_eq!(replies[2]["result"]["sessions"][0]["state"], "active");
}

#[test]
fn content_length_frames_are_answered_in_kind() {
    let world = World::new();
    world.api();
    let body = info("\"é\"").replace(',', ",\n");
    let frame = format!("Content-Length: {}\r\nContent-Type: application/json\r\n\r\n{body}", body.len());
    let replies = exchange(&world, frame.repeat(2));
    let (header, reply) = replies[..replies.len() / 2].split_once("\r\n\r\n").unwrap();
    assert_eq!(header, format!("Content-Length: {}", reply.len()));
    assert_eq!(serde_json::from_str::<Value>(reply).unwrap()["id"], "é");
    assert!(exchange(&world, "Content-Size: 2\r\n\r\n{}").contains("-32700"));
}

#[test]
fn every_described_method_is_served_and_strict() {
    let world = World::new();
    let mut api = world.api();
    let methods = api.call("rpc.discover", json!({}))["methods"].take();
    assert!(methods.as_array().unwrap().len() > 30);
    for method in methods.as_array().unwrap() {
        let message =
            api.refused(method["name"].as_str().unwrap(), json!({"env": {"A": "1"}}), "SCHEMA_INVALID");
        assert!(message.contains("unknown field `env`"), "{message}");
    }
}

#[test]
fn the_openrpc_document_in_the_docs_is_current() {
    let served = World::new().api().call("rpc.discover", json!({}));
    let text = serde_json::to_string_pretty(&served).unwrap() + "\n";
    for reference in text.split(r##""$ref": "#"##).skip(1) {
        assert!(served.pointer(reference.split('"').next().unwrap()).is_some(), "{reference:.80}");
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/openrpc.json");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &text).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == text, "stale: run `UPDATE_DOCS=1 cargo test openrpc`");
}

#[test]
fn requests_past_the_limits_get_an_error() {
    let world = World::new();
    let mut api = world.api();
    assert!(exchange(&world, "Content-Length: 67108865\r\n\r\n").contains("LIMIT_EXCEEDED"));
    assert!(exchange(&world, vec![b'['; 65 << 20]).contains("LIMIT_EXCEEDED"));
    let batch = |count| reply_to(&world, format!("[{}]", vec![info("1"); count].join(",")));
    assert_eq!(batch(1000).as_array().unwrap().len(), 1000);
    assert_eq!(batch(1001)["error"]["data"]["code"], "LIMIT_EXCEEDED");
    let nested = "[".repeat(200_000) + &"]".repeat(200_000);
    let reply = reply_to(
        &world,
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"process.run","params":{{"argv":{nested}}}}}"#),
    );
    assert_eq!(reply["error"]["code"], -32602);
    api.call("daemon.info", json!({}));
}

#[test]
fn a_long_pipeline_of_quick_requests_loses_no_reply() {
    let world = World::new();
    world.api();
    let replies = exchange(&world, (info("1") + "\n").repeat(20_000));
    assert_eq!(replies.lines().filter(|line| line.contains("\"result\"")).count(), 20_000);
}

#[test]
fn the_manual_s_example_runs_and_it_names_every_method() {
    let manual = include_str!("../../docs/api.md");
    let (world, example) = (World::new(), manual.split("```").nth(1).unwrap());
    let replies: Value = serde_json::from_str(&world.host(example.strip_prefix("sh").unwrap())).unwrap();
    assert_eq!(replies[0]["result"]["stdout"], "hello\n");
    for method in world.api().call("rpc.discover", json!({}))["methods"].as_array().unwrap() {
        let (group, name) = method["name"].as_str().unwrap().split_once('.').unwrap();
        let names_it =
            |line: &str| line.contains(&format!("`{group}.")) && line.contains(&format!(".{name}`"));
        assert!(manual.lines().any(names_it), "{group}.{name}");
    }
}
