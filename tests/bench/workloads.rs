//! Work that is timed inside each sandbox.

use std::io::Read;
use std::path::Path;
use std::process::Stdio;

use crate::contenders::Contender;
use crate::fixtures::{Tools, fill, repository};
use crate::support::{Run, World};
use crate::table::{Table, seconds};

struct Workload {
    name: &'static str,
    files: usize,
    rounds: usize,
    /// Runs on the host before each sample, in the repository, with `work` empty.
    before: &'static str,
    script: &'static str,
}

const C_FILES: &str = r"cd work; for i in {1..40}; do printf '#include <stdio.h>\nint f%d(void) { return puts(__FILE__); }\n' $i > f$i.c; done
    echo 'int main(void) { return 0; }' > main.c; echo 'main: $(patsubst %.c,%.o,$(wildcard *.c))' > Makefile";
const JAVA_FILES: &str = r#"cd work; for i in {1..300}; do echo "class C$i { java.util.List<C$((i % 300 + 1))> next; }" > C$i.java; done"#;

#[rustfmt::skip]
const WORKLOADS: &[Workload] = &[
    Workload { name: "`git status`, 50,000 files", files: 50_000, rounds: 15, before: "", script: "git status" },
    Workload { name: "`rg`, 50,000 files", files: 50_000, rounds: 9, before: "", script: "rg absent . || [ $? = 1 ]" },
    Workload { name: "`tar x`, 5,000 files", files: 50, rounds: 9, before: "sync", script: "tar xf files.tar -C work" },
    Workload { name: "`rm -r`, 5,000 files", files: 50, rounds: 9, before: "tar xf files.tar -C work", script: "rm -r work/*" },
    Workload { name: "`make -j2`, 41 tiny C files", files: 50, rounds: 9, before: C_FILES, script: "make -j2 -C work" },
    Workload { name: "200 × `true` from a shell", files: 50, rounds: 15, before: "", script: "for i in {1..200}; do /usr/bin/true; done" },
    Workload { name: "Python start, 4 imports", files: 50, rounds: 31, before: "", script: "/usr/bin/python3 -c 'import json, re, subprocess, argparse'" },
    Workload { name: "1 GB written to a file", files: 50, rounds: 5, before: "sync", script: "dd if=/dev/zero of=work/large bs=1M count=1000 status=none" },
];

/// The peers sit these out.
#[rustfmt::skip]
const LONG_WORKLOADS: &[Workload] = &[
    Workload { name: "CPython's tests, 5 modules", files: 50, rounds: 3, before: "", script: "cd work; /usr/bin/python3 -m test test_json test_re test_pathlib test_zipfile test_argparse" },
    Workload { name: "`git checkout`, 5,000 files", files: 5_000, rounds: 5, before: "rm -r src; sync", script: "git checkout -q src" },
    Workload { name: "`python -m venv`", files: 50, rounds: 3, before: "", script: "/usr/bin/python3 -m venv work/venv" },
    Workload { name: "`javac`, 300 files", files: 50, rounds: 3, before: JAVA_FILES, script: "javac -d work/out work/*.java" },
];

fn probe(world: &World, contender: &Contender, workspace: &Path, args: &[&str]) -> Option<f64> {
    let outcome = contender.command(world, workspace, &[&["./probe"], args].concat()).outcome();
    if outcome.code != 0 && contender.is_peer() {
        eprintln!("{} fails {args:?}: {:.200}", contender.name, outcome.stderr);
        return None;
    }
    Some(outcome.ok().parse().unwrap())
}

pub fn measure(world: &World, table: &Table, tools: &Tools) {
    let small = repository(world, 50);
    let open = ["open", "src/package0/module0/component7.ts", "20000"];
    table.row("open + close", 9, |contender| probe(world, contender, &small, &open));
    table.row("open + close, system file", 9, |contender| {
        probe(world, contender, &small, &["open", "/usr/include/stdio.h", "20000"])
    });
    for (count, label) in [(5, "5"), (1000, "1,000")] {
        let workspace = repository(world, 51 + count);
        let rule = |number: usize| {
            ["**/*.secret#", "src/package#/private/**", "**/generated#/*.{js,ts}", "docs/#/**/*.md"]
                [number % 4]
                .replace('#', &number.to_string())
        };
        let rules: String =
            (0..count).map(|number| format!("- {{glob: '{}', read: deny}}\n", rule(number))).collect();
        world.write(workspace.join(".realm/file-contract.yaml"), format!("version: 1\nrules:\n{rules}"));
        table.row(&format!("open + close, {label} rules"), 15, |contender| {
            (!contender.is_peer()).then(|| probe(world, contender, &workspace, &open))?
        });
    }

    fill(&world.scratch.join("archived"), 5000, 60);
    world.host(&format!("tar cf {}/files.tar -C ../archived .", small.display()));
    let all = WORKLOADS
        .iter()
        .map(|workload| (workload, true))
        .chain(LONG_WORKLOADS.iter().map(|workload| (workload, false)));
    for (Workload { name, files, rounds, before, script }, with_peers) in all {
        table.row(name, *rounds, |contender| {
            (with_peers || !contender.is_peer()).then_some(())?;
            let workspace = repository(world, *files);
            world.host(&format!("cd {}; rm -rf work; mkdir work; {before}", workspace.display()));
            probe(world, contender, &workspace, &["run", "bash", "-c", script])
        });
    }

    table.row("1 GB through stdout", 5, |contender| {
        let mut command = contender.command(
            world,
            &small,
            &["bash", "-c", "echo; dd if=/dev/zero bs=64K count=16000 status=none"],
        );
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut buffer) = (child.stdout.take().unwrap(), vec![0; 1 << 16]);
        output.read_exact(&mut [0]).unwrap();
        let taken = seconds(|| while output.read(&mut buffer).unwrap() > 0 {});
        child.wait().unwrap().success().then_some(taken)
    });
    cargo_build(world, table, tools);
}

fn cargo_build(world: &World, table: &Table, tools: &Tools) {
    let (sources, tools) = (world.scratch.join("sources"), tools.path().display());
    world.policy(&format!("mounts: [{{path: {tools}/rust, access: read}}]"));
    let script = format!(
        "PATH={tools}/rust/bin:$PATH CARGO_HOME=$PWD/target/home cargo build -q --offline -p realm-contract"
    );
    table.row("`cargo build`, Realm's contract crate", 3, |contender| {
        (!contender.is_peer()).then_some(())?;
        world.host(&format!(
            "cd ..; [ -d sources ] || cp -r {tools}/sources .; cp probe sources; rm -rf sources/target"
        ));
        probe(world, contender, &sources, &["run", "bash", "-c", &script])
    });
}
