use crate::support::{Pty, Run, World};

#[test]
fn colour_is_for_terminals_that_want_it() {
    let world = World::new();
    world.ctl(&["create"]).ok();
    let is_coloured = |no_color: &str| {
        let mut pty = Pty::start(world.realmctl(&["list"]).env("NO_COLOR", no_color));
        assert_eq!(pty.finish(), 0);
        pty.transcript.contains(&0x1b)
    };
    assert!(is_coloured("") && !is_coloured("1"));
    assert!(!world.ctl(&["list"]).ok().contains('\x1b'));
}

#[test]
fn a_table_folds_to_fit_and_loses_nothing() {
    let world = World::new();
    let long = "word ".repeat(30);
    world.ctl(&["run", "-s", "demo", "-d", "--", "sh", "-c", "exec cat", "日本語のことば", &long]).ok();
    let mut pty = Pty::sized(&world.realmctl(&["ps"]), 40, 70);
    assert_eq!(pty.finish(), 0);
    assert!((0..40).all(|row| !pty.screen().row_wrapped(row)), "{}", pty.text());
    assert_eq!(pty.text().matches("word").count(), 30, "{}", pty.text());
    assert_eq!(world.ctl(&["ps"]).ok().lines().count(), 2);
}

#[test]
fn text_from_a_session_stays_text() {
    let world = World::new();
    world.ctl(&["run", "-d", "--", "sh", "-c", "exec cat", "\x1b[2J\u{9b}2J\nforged"]).ok();
    for args in [&["ps"][..], &["ps", "--json"], &["audit", "show"], &["audit", "show", "--json"]] {
        let outcome = world.ctl(args);
        let shown = outcome.ok();
        assert!(shown.contains("forged") && !shown.contains("\nforged"), "{shown}");
        assert!(!shown.contains(['\x1b', '\u{9b}']), "{shown:?}");
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let world = World::new();
    world.inside("true").ok();
    for args in [&["list"][..], &["audit", "show"], &["--help"], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = world.realmctl(args).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{args:?}");
    }
    world.command("sh").args(["-c", "realmctl list >/dev/full"]).outcome().fails_with("No space left");
}

#[test]
fn wrong_usage_is_status_2() {
    let world = World::new();
    for args in [&[][..], &["lsit"], &["approve", "1", "--scope", "ever"], &["daemon", "stop", "-s", "x"]] {
        assert_eq!(world.ctl(args).fails_with("--help").code, 2, "{args:?}");
    }
}
