//! What the daemon and its sessions cost while they wait.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::support::World;
use crate::table::Table;

/// A daemon's pid, then those of its keepers and their inits.
pub fn family(world: &World) -> Vec<u64> {
    let daemon = world.api().call("daemon.info", json!({}))["pid"].clone();
    let script = format!("echo {daemon}; pgrep -P {daemon}; pgrep -P $(pgrep -d, -P {daemon})");
    world.host(&script).lines().map(|pid| pid.parse().unwrap()).collect()
}

fn sum_of(file: &str, key: &str) -> f64 {
    let text = fs::read_to_string(file).unwrap();
    text.lines()
        .filter_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse::<f64>().ok())
        .sum()
}

/// In MiB.
pub fn pss(pids: &[u64]) -> f64 {
    pids.iter().map(|pid| sum_of(&format!("/proc/{pid}/smaps_rollup"), "Pss:")).sum::<f64>() / 1024.0
}

fn wake_ups(pids: &[u64]) -> f64 {
    let threads = pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).unwrap());
    threads
        .map(|thread| {
            sum_of(&format!("{}/status", thread.unwrap().path().display()), "voluntary_ctxt_switches:")
        })
        .sum()
}

pub fn measure(table: &Table) {
    let world = World::new();
    let (session, mut api) = (world.session(), world.api());
    let mut run = |session: &str, times| {
        (0..times)
            .for_each(|_| drop(api.call("process.run", json!({"sessionId": session, "argv": ["true"]}))));
    };
    if table.wants("Memory") {
        run(&session, 1000);
        let pids = family(&world);
        table.note("Memory: daemon", &format!("{:.1} MiB", pss(&pids[..1])));
        table.note("Memory: the only session", &format!("{:.1} MiB", pss(&pids[1..])));
        let before = pss(&pids);
        run(&session, 100_000);
        table.note("Memory: growth over 100,000 commands", &format!("{:.2} MiB", pss(&pids) - before));
    }
    if table.wants("200 sessions") {
        for name in (1..200).map(|number| format!("s{number}")) {
            world.ctl(&["run", "-s", &name, "--", "true"]).ok();
        }
        let pids = family(&world);
        table.note("Memory: each of 200 sessions", &format!("{:.1} MiB", pss(&pids[1..]) / 200.0));
        table.note("Memory: daemon with 200 sessions", &format!("{:.1} MiB", pss(&pids[..1])));
        // The runtime's spare threads end in this time.
        std::thread::sleep(Duration::from_secs(15));
        let before = wake_ups(&pids);
        std::thread::sleep(Duration::from_secs(20));
        table.note("Wake-ups in 20 s, 200 sessions idle", &(wake_ups(&pids) - before).to_string());
    }
}
