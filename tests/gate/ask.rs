//! A rule can pause one call while a person decides.

use crate::support::{Api, CANARY, Run, World};

fn asking() -> (World, Api) {
    let world = World::new();
    world.contract("{glob: 'ci/**', write: ask, reason: 'CI runs it.'}, {glob: 'notes', read: ask}");
    world.write("ci/job", "old\n");
    world.write("notes", "shown");
    let approver = world.approver();
    (world, approver)
}

#[test]
fn the_call_waits_and_the_rest_of_the_session_runs() {
    let (world, mut approver) = asking();
    let mut waiting = world.script("cat notes; cat notes").background();
    let first = approver.question();
    assert_eq!(
        [&first["program"], &first["action"], &first["path"], &first["rule"]],
        ["cat", "read", "notes", "notes"]
    );
    assert_eq!(world.inside("echo 1 > other; cat other").ok(), "1");
    approver.answer(&first, "allow", "once");
    let second = approver.question();
    approver.answer(&second, "deny", "once");
    assert_eq!(waiting.finish().fails_with("Permission denied").stdout, "shown");
}

#[test]
fn an_approval_is_for_the_object_that_was_shown() {
    let (world, mut approver) = asking();
    let mut waiting = world.script("cat notes").background();
    let first = approver.question();
    world.write("notes", CANARY);
    approver.answer(&first, "allow", "once");
    let second = approver.question();
    approver.answer(&second, "deny", "once");
    assert_eq!(waiting.finish().stdout, "");
}

#[test]
fn one_save_is_one_question() {
    let (world, mut approver) = asking();
    let python = "python3 -c 'import os, tempfile; fd, name = tempfile.mkstemp(dir=\"ci\"); os.write(fd, b\"py\"); os.chmod(name, 0o644); os.replace(name, \"ci/job\")'";
    for (save, content) in [
        ("sed -i s/old/sed/ ci/job", "sed\n"),
        ("echo mv > ci/job.tmp; mv ci/job.tmp ci/job", "mv\n"),
        (python, "py"),
        ("echo t > t; mv t ci/job", "t\n"),
    ] {
        let mut saving = world.script(save).background();
        let only = approver.question();
        approver.answer(&only, "allow", "once");
        saving.finish().ok();
        assert_eq!(world.read("ci/job"), content);
    }
}

#[test]
fn an_allowed_file_cannot_take_another_files_place_unasked() {
    let (world, mut approver) = asking();
    let mut moving = world.script("echo new > ci/harmless; mv ci/harmless ci/job").background();
    for decision in ["allow", "deny"] {
        let asked = approver.question();
        approver.answer(&asked, decision, "once");
    }
    moving.finish().fails_with("CI runs it.");
    assert_eq!(world.read("ci/job"), "old\n");
}

#[test]
fn an_interrupt_reaches_a_waiting_call_and_withdraws_its_question() {
    let (world, mut approver) = asking();
    let mut waiting = world.realmctl(&["run", "--", "python3", "-c", "open('notes')"]).background();
    approver.question();
    waiting.signal(rustix::process::Signal::INT);
    waiting.finish().fails_with("KeyboardInterrupt");
    assert_eq!(approver.event("answer")["by"], "withdrawn");
}

#[test]
fn a_risky_git_setting_is_named_in_its_question() {
    let (world, mut approver) = asking();
    world.host("git init -q");
    let mut waiting = world.script("git config core.pager less").background();
    let asked = approver.question();
    assert!(asked["reason"].as_str().unwrap().contains("core.pager"), "{asked}");
    approver.answer(&asked, "allow", "once");
    waiting.finish().ok();
    assert_eq!(world.host("git config core.pager"), "less");
}

#[test]
fn a_new_deny_holds_against_an_open_questions_answer() {
    let (world, mut approver) = asking();
    let mut waiting = world.script("cat notes").background();
    let asked = approver.question();
    world.contract("{glob: 'notes', read: deny}");
    approver.event("rules");
    approver.answer(&asked, "allow", "once");
    assert_eq!(waiting.finish().fails_with("Permission denied").stdout, "");
}
