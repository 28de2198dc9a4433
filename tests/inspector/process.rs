//! The life of the process.

use std::path::Path;
use std::sync::Barrier;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::eventually;

impl Repo {
    fn newest_process(&self) -> u32 {
        *self.started.lock().unwrap().last().unwrap()
    }

    fn signal_newest(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.newest_process() as i32).unwrap(), signal).unwrap();
    }
}

/// A zombie still has its folder in `/proc`.
fn wait_until_reaped(pid: u32) {
    eventually("the process is reaped", || !Path::new(&format!("/proc/{pid}")).exists());
}

#[test]
fn one_confined_process_serves_calls_in_a_row_and_leaves_when_idle() {
    let repo = Repo::new();
    assert!(repo.started.lock().unwrap().is_empty());
    assert!(repo.has("hooks/old", "known") && repo.has("src/main.c", "code"));
    assert_eq!(repo.started.lock().unwrap().len(), 1);

    let pid = repo.newest_process();
    let status = repo.world.read(format!("/proc/{pid}/status"));
    assert!(status.contains("Name:\trealm-inspect") && status.contains("NoNewPrivs:\t1"), "{status}");
    let limits = repo.world.read(format!("/proc/{pid}/limits"));
    assert!(limits.lines().any(|line| line.starts_with("Max data size") && !line.contains("unlimited")));

    wait_until_reaped(pid);
    assert!(repo.has("hooks/old", "known"));
}

#[test]
fn a_crash_costs_one_answer() {
    let repo = Repo::new();
    let crash = |_: &Tracked| {
        repo.signal_newest(Signal::KILL);
        true
    };
    assert_refused(repo.inspector.index_entries(&repo.repository, &crash), "crashed");
    assert!(repo.has("hooks/old", "known"));
}

#[test]
fn dropping_the_inspector_ends_even_a_stopped_process() {
    let repo = Repo::new();
    assert!(repo.has("hooks/old", "known"));
    repo.signal_newest(Signal::STOP);
    let pid = repo.newest_process();
    drop(repo.inspector);
    wait_until_reaped(pid);
}

#[test]
fn calls_run_side_by_side_and_outlive_the_thread_that_started_their_process() {
    let repo = Repo::new();
    repo.sh("git rm -q src/main.c");
    let all_in_progress = Barrier::new(3);
    let call = || {
        let entries = repo.inspector.index_entries(&repo.repository, &|_| {
            all_in_progress.wait();
            true
        });
        assert_eq!(entries.unwrap().len(), 1);
    };
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(call))));
    assert!(repo.has("hooks/old", "known"));
    assert_eq!(repo.started.lock().unwrap().len(), 3);
}

#[test]
fn no_fifo_blocks_it() {
    let repo = Repo::new();
    let tip = repo.sh("aside 'put .env x; save'");
    repo.sh("cd .git; mkfifo objects/info/alternates objects/pack/a.idx objects/pack/a.pack; rm HEAD; mkfifo HEAD");
    assert_eq!(listed(repo.gains_of(&tip[..10])), [".env=x"]);
    repo.sh("mkfifo .git/packed-refs");
    assert_refused(repo.gains_of(&"12".repeat(20)), "is missing");
    assert_refused(repo.inspector.has_tracked(&repo.repository, b".env", None), "not a regular file");
    repo.sh(&format!("cd .git/objects/{}; rm -f {rest}; mkfifo {rest}", &tip[..2], rest = &tip[2..]));
    assert_refused(repo.gains_of(&tip), "not a regular file");
    let (pipe, _writer) = std::io::pipe().unwrap();
    assert_refused(repo.inspector.check_loose_object(pipe.as_fd(), &tip), "not a regular file");
}

#[test]
fn a_process_that_cannot_start_says_why() {
    let repo = Repo::new();
    repo.sh("rm ../bin/realmd");
    assert_refused(repo.gains_of("1234567"), "cannot start (No such file");
}
