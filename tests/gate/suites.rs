//! Suites written elsewhere: what passes natively passes inside.

use std::collections::BTreeSet;
use std::path::Path;

use crate::support::{Run, World};

/// `docs/semantics.md` gives the reason for each.
const EXCEPTIONS: [&str; 2] = ["test_group", "test_user"];

/// Runs a suite natively and inside at once, each in a folder of its own, and compares what `passed` finds.
fn compare(world: &World, script: &str, at_least: usize, passed: impl Fn(&str) -> Option<&str>) {
    world.host("mkdir native inside");
    let mut native = world.command("bash").args(["-c", &format!("cd native; {script} 2>&1")]).background();
    let [inside, native] = [world.inside(&format!("cd inside; {script} 2>&1")), native.finish()];
    let [passed_inside, passed_natively] =
        [&inside, &native].map(|run| run.stdout.lines().filter_map(&passed).collect::<BTreeSet<_>>());
    assert!(passed_natively.len() >= at_least, "is it installed? Run tests/setup.\n{}", native.stdout);
    let is_excepted =
        |name: &&&str| EXCEPTIONS.iter().any(|exception| name.split(' ').next() == Some(exception));
    let lost: Vec<_> = passed_natively.difference(&passed_inside).filter(|name| !is_excepted(name)).collect();
    assert!(lost.is_empty(), "these pass only natively: {lost:#?}");
}

#[test]
fn cpython() {
    let modules =
        "test_os test_posix test_shutil test_tempfile test_pathlib test_glob test_fileio test_subprocess";
    let script = format!("/usr/bin/python3 -m test -v {modules}");
    compare(&World::new(), &script, 1000, |line| line.strip_suffix(" ... ok"));
    let manual = include_str!("../../docs/semantics.md");
    assert!(EXCEPTIONS.iter().all(|name| manual.contains(name)));
}

#[test]
fn pjdfstest() {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-tools/pjdfstest/bin/pjdfstest");
    let program = std::fs::read(program).expect("run tests/setup");
    let world = World::new();
    world.write("pjdfstest", program);
    world.write("config.toml", "[features]\nposix_fallocate = {}\nutime_now = {}\nutimensat = {}\nrename_ctime = {}\n[settings]\nnaptime = 0.02\nallow_remount = false\n[dummy_auth]\nentries = [['nobody', 'nogroup'], ['nobody', 'nogroup']]");
    world.host("chmod +x pjdfstest");
    compare(&world, "../pjdfstest -c ../config.toml -p $PWD", 100, |line| {
        Some(line.strip_suffix(" ok")?.trim_end())
    });
}
