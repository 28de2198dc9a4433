//! Only some of the streams are the terminal, or the job is in the background.

use super::*;
use crate::support::eventually;

fn pipeline(world: &World, script: &str) -> Pty {
    Pty::start(world.command("bash").args(["-c", script]))
}

#[test]
fn a_pager_keeps_the_keys_and_the_terminal_is_left_as_it_was() {
    let world = World::new();
    let script =
        "a=$(stty -g); realmctl run -- seq -f line%g 1000000 | less; [ $a = $(stty -g) ] && echo same";
    let mut pty = pipeline(&world, script);
    pty.wait_for("line23");
    for page in 2..6 {
        pty.send(" ");
        pty.wait_for(&format!("line{}", 23 * page));
    }
    pty.send("q");
    assert_eq!(pty.finish(), 0);
    assert_eq!(pty.text().trim(), "same");
}

#[test]
fn piped_input_is_not_echoed_and_output_is_a_terminal() {
    let world = World::new();
    let mut pty = pipeline(&world, "echo abc | realmctl run -- bash -c 'test -t 1 -a ! -t 0 && tr a-c A-C'");
    assert_eq!((pty.finish(), pty.text().trim()), (0, "ABC"));
}

#[test]
fn typed_lines_reach_a_command_that_feeds_a_pipe_and_are_echoed_once() {
    let world = World::new();
    let mut pty = pipeline(&world, "realmctl run -- bash -c 'echo ready >&2; tr a-c A-C' | cat");
    pty.wait_for("ready");
    pty.send(format!("abc\r{CTRL_D}"));
    assert_eq!((pty.finish(), pty.text().trim()), (0, "ready\nabc\nABC"));
}

#[test]
fn a_pager_inside_gets_the_keys_though_its_input_is_a_pipe() {
    let world = World::new();
    let mut pty = pipeline(&world, "seq -f line%g 100 | realmctl run -- less");
    pty.wait_for("line23");
    pty.send(" ");
    pty.wait_for("line46");
    pty.send("q");
    assert_eq!(pty.finish(), 0);
}

#[test]
fn a_password_is_not_echoed_in_a_pipeline() {
    let world = World::new();
    let ask = "import getpass; print(len(getpass.getpass()))";
    let mut pty = pipeline(&world, &format!("realmctl run -- python3 -c '{ask}' | cat"));
    pty.wait_for("Password:");
    pty.send("hunter2\r");
    assert_eq!((pty.finish(), pty.text().split_whitespace().collect()), (0, vec!["Password:", "7"]));
}

#[test]
fn a_background_job_leaves_the_terminal_alone_until_it_is_brought_forward() {
    let world = World::new();
    world.write("job", "echo started; read -r line; echo got $line");
    let mut pty = Pty::shell(&world);
    pty.send("realmctl run -- bash job &\r");
    pty.wait_for("started");
    pty.send("jobs\r");
    pty.wait_for("Running");
    pty.send("fg\r");
    pty.wait_until("the job's name", |screen| screen.contents().contains("\nrealmctl run -- bash job"));
    pty.send("this\r");
    pty.wait_for("got this");
}

#[test]
fn ctrl_z_and_ctrl_c_act_on_the_command_of_a_pipeline() {
    let world = World::new();
    world.write("job", "echo started; exec sleep 1000");
    let mut pty = Pty::shell(&world);
    pty.send("realmctl run -- bash job | cat\r");
    pty.wait_for("started");
    let is_stopped = || world.inside("cat /proc/[0-9]*/stat").stdout.contains(") T ");
    pty.send(CTRL_Z);
    pty.wait_for("Stopped");
    eventually("the command stops", is_stopped);
    pty.send("fg\r");
    eventually("the command goes on", || !is_stopped());
    pty.send(CTRL_C);
    eventually("the command ends", || !world.ctl(&["ps"]).stdout.contains("job"));
}

#[test]
fn two_commands_at_once_leave_the_terminal_as_it_was() {
    let world = World::new();
    let script = r#"a=$(stty -g)
        realmctl run -- sh -c 'until [ -e second ]; do sleep 0.05; done' </dev/tty &
        while [ $a = $(stty -g) ]; do sleep 0.05; done
        realmctl run -- sh -c 'touch second; until [ -e over ]; do sleep 0.05; done' </dev/tty &
        wait %1; touch over; wait; [ $a = $(stty -g) ]"#;
    assert_eq!(pipeline(&world, script).finish(), 0);
}
