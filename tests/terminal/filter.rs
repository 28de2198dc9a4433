//! What of a command's output reaches the user's terminal.

use std::time::{Duration, Instant};

use serde_json::json;

use super::*;
use crate::support::Run;

/// For `printf`: a paste, a download, a file shown as an image, and remote control.
const REACHING: &str = r"\e]52;c;?\a\e]1337;File=name=YQ==:AAAA\a\e_Ga=T,t=f;L2V0Yw==\e\\\eP@kitty-cmd{}\e\\";

fn transcript(pty: &Pty) -> String {
    String::from_utf8_lossy(&pty.transcript).into_owned()
}

#[test]
fn a_command_can_copy_and_cannot_reach_into_the_host() {
    let world = World::new();
    let mut pty = Pty::start(&world.script(&format!(r"stty -echo; printf 'a{REACHING}\e]52;c;aGk=\az'")));
    assert_eq!((pty.finish(), transcript(&pty)), (0, "a\x1b]52;c;aGk=\x07z".into()));
}

#[test]
fn a_program_that_asks_for_the_clipboard_finds_it_empty() {
    let world = World::new();
    let script = r"stty -echo -icanon; printf '\e]52;c;?\a' >/dev/tty; read -rd $'\a' reply; echo ${reply#?}";
    let mut pty = Pty::start(&world.script(script));
    assert_eq!((pty.finish(), transcript(&pty)), (0, "]52;c;\r\n".into()));
}

#[test]
fn a_terminal_of_the_api_is_filtered_too() {
    let world = World::new();
    let mut api = world.api();
    let session = api.call("session.create", json!({"workspace": world.project}))["sessionId"].take();
    let argv = ["bash", "-c", &format!("stty -echo; printf 'a{REACHING}z'")];
    api.call(
        "process.spawn",
        json!({"sessionId": session, "argv": argv, "terminal": {"rows": 24, "columns": 80}}),
    );
    let mut shown = String::new();
    while !shown.ends_with('z') {
        shown +=
            api.message(|message| message["method"] == "process.output")["params"]["data"].as_str().unwrap();
    }
    assert_eq!(shown, "az");
}

#[test]
fn attach_restores_nothing_that_was_dropped_and_finishes_no_sequence() {
    let world = World::new();
    let script = r"stty -echo; printf '\e]7;file:///dropped\a\e]8;;file:///dropped\a\e]2;kept\aready\e]52;c;'
        read; printf '?\aover'";
    let mut first = Pty::start(&world.script(script));
    first.wait_for("ready");
    first.send(DETACH);
    assert_eq!(first.finish(), 0);
    let mut second = Pty::start(&world.realmctl(&["attach"]));
    second.wait_for("ready");
    second.send("\r");
    assert_eq!((second.finish(), second.text().trim()), (0, "readyover"));
    let both = transcript(&first) + &transcript(&second);
    assert!(
        transcript(&second).contains("kept") && !both.contains("dropped") && !both.contains("]52"),
        "{both:?}"
    );
}

#[test]
fn an_envelope_for_tmux_opens_no_sequence_under_screen() {
    let world = World::new();
    world.write("draw", r"printf '\ePtmux;\e\e]2;a\e\e\\\e\\]52;c;?\aover'; read");
    world.host("mkdir -m 700 ~/screens");
    let mut screen = world.command("screen");
    screen.env("SCREENDIR", world.home.join("screens")).args(["realmctl", "run", "--", "bash", "draw"]);
    let mut pty = Pty::start(&screen);
    pty.wait_for("over");
    pty.send("\r");
    pty.finish();
    assert!(!transcript(&pty).contains("\x1b]52"), "{:?}", transcript(&pty));
}

#[test]
fn a_large_image_arrives_whole() {
    let world = World::new();
    let image = format!("\x1b]1337;File=inline=1:{}\x07", "AAAA".repeat(500_000));
    world.write("image", &image);
    let mut pty = Pty::start(&world.script("cat image"));
    assert!(pty.finish() == 0 && transcript(&pty) == image);
}

#[test]
fn output_that_is_costly_to_draw_holds_up_no_other_command() {
    let world = World::new();
    world.write("flood", "x\x1b[65535b".repeat(2000) + "\x1b[2;23r\x1b[23H" + &"\n".repeat(2000));
    world
        .realmctl(&["run", "-d", "--", "sh", "-c", "cat flood; touch drawn; while cat flood; do :; done"])
        .outcome()
        .ok();
    crate::support::eventually("the flood is drawn", || world.exists("drawn"));
    let started = Instant::now();
    world.inside("true").ok();
    assert!(started.elapsed() < Duration::from_secs(5));
}
