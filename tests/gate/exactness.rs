//! Random sequences of file operations: they do inside what they do outside, and break no contract.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::support::{CANARY, Run, World, seeds};

const OPERATIONS: &str = include_str!("operations.py");

fn clear(world: &World) {
    world.host("chmod -R u+rwx .; find . -mindepth 1 -delete");
}

#[test]
fn allowed_operations_give_the_results_and_the_tree_that_they_give_natively() {
    let world = World::new();
    for seed in seeds(24).map(|seed| seed.to_string()) {
        let argv = ["python3", "-c", OPERATIONS, &seed, "600"];
        let native = world.command(argv[0]).args(&argv[1..]).outcome();
        clear(&world);
        let inside = world.realmctl(&["run", "--"]).args(argv).outcome();
        clear(&world);
        for (step, (native, inside)) in native.ok().lines().zip(inside.stdout.lines()).enumerate() {
            assert_eq!(native.replace("x/", ""), inside.replace("x/", ""), "seed {seed}, step {step}");
        }
        assert_eq!(native.ok(), inside.ok(), "seed {seed}");
    }
}

/// Each file that is not a folder, with its mode, links and content, if that axis denies it.
fn denied(world: &World, axis: &str) -> BTreeMap<String, String> {
    let script = r#"find . -path ./.realm -prune -o -type d ! -perm -700 -exec chmod u+rwx {} \; -o -type f -printf '%P %m %i ' \
        -exec bash -c 'tr -d "\0\n" < "$0"; echo' {} \;"#;
    let listing = world.host(&format!("{script} > /dev/null 2>&1; {script}"));
    let files: BTreeMap<&str, &str> = listing.lines().filter_map(|line| line.split_once(' ')).collect();
    let checked = world.api().call(
        "contract.check",
        json!({"workspace": world.project, "paths": files.keys().collect::<Vec<_>>()}),
    );
    let verdicts = checked["results"].as_array().unwrap().iter().map(|result| &result[axis]["verdict"]);
    files
        .iter()
        .zip(verdicts)
        .filter(|(_, verdict)| *verdict == "deny")
        .map(|((path, facts), _)| (path.to_string(), facts.to_string()))
        .collect()
}

#[test]
fn no_sequence_reveals_a_denied_file_or_changes_a_protected_one() {
    let world = World::new();
    let globs =
        select(&["a", "a/**", "a/b", "b/*/c", "*/c", "**/c", "**/a/b", "c/**/d", "{a,b}/d", "b/?"][..]);
    let decisions =
        select(&["read: deny", "write: deny", "read: deny, write: deny", "read: allow, write: allow"][..]);
    let (contracts, mut runner) =
        (prop::collection::vec((globs, decisions), 1..5), TestRunner::deterministic());
    let mut protected = 0;
    for seed in seeds(16) {
        let rules = contracts.new_tree(&mut runner).unwrap().current();
        let rules = rules
            .iter()
            .map(|(glob, decision)| format!("{{glob: '{glob}', {decision}}}"))
            .collect::<Vec<_>>()
            .join(", ");
        world.contract(&rules);
        world.host("mkdir -p {a,b,c}/a; for file in d {a,b,c}/{b,c,d} {a,b,c}/a/{b,c,d}; do echo $file > $file; done");
        denied(&world, "read").keys().for_each(|path| world.write(path, CANARY));
        let before = denied(&world, "write");
        protected += before.len();

        let argv = ["run", "--", "python3", "-c", OPERATIONS, &seed.to_string(), "2500", "a", "b", "c", "d"];
        assert!(!world.ctl(&argv).ok().contains("CANARY"), "seed {seed} read a secret under {rules}");
        world.command("chmod").arg("u+rwx").arg(&world.project).current_dir("/").outcome().ok();
        // A folder may move whole, where one rule covers its files in both places.
        let facts =
            |files: BTreeMap<String, String>| files.into_values().collect::<std::collections::BTreeSet<_>>();
        assert_eq!(facts(denied(&world, "write")), facts(before), "seed {seed} under {rules}");
        let unreadable = denied(&world, "read");
        let secrets = world.host("grep -rlsD skip 7f3a9c . | cut -c3- || true");
        assert!(
            secrets.lines().all(|path| unreadable.contains_key(path)),
            "seed {seed} freed a secret under {rules}"
        );
        clear(&world);
    }
    assert!(protected > 0);
}
