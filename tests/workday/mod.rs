//! An ordinary day's work inside: git, toolchains, mounts and agents.

mod agents;
mod git;
mod home;
mod model;
mod mounts;
mod profiles;
mod toolchains;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Outcome, Run, World};

/// Runs a bash script in the sandbox, for a user with these folders of their home first on `PATH`.
#[track_caller]
fn inside_with(world: &World, folders: &[&str], script: &str) -> Outcome {
    with_path(world, folders, world.script(script)).outcome()
}

fn with_path(world: &World, folders: &[&str], mut command: Command) -> Command {
    let own = folders.iter().map(|folder| world.home.join(folder));
    let path = own.chain(["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from));
    command.env("PATH", std::env::join_paths(path).unwrap());
    command
}

/// Writes an executable shell script, at a path relative to the home.
fn program(world: &World, path: &str, body: &str) {
    let path = world.home.join(path);
    world.write(&path, format!("#!/bin/sh\n{body}\n"));
    world.host(&format!("chmod +x '{}'", path.display()));
}

/// What `tests/setup` has fetched.
fn fetched(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-tools").join(name);
    assert!(path.exists(), "{} is missing; run tests/setup", path.display());
    path
}

/// A world with real programs copied into its home. Its user may not be able to read the originals.
fn world_with(installs: &[(PathBuf, &str)]) -> World {
    const COPY: &str = r#"mkdir -p "$(dirname "$2")"; cp -alT "$1" "$2" 2>/dev/null || cp -aT "$1" "$2"
        find "$HOME" -type d -exec chown --reference="$HOME" {} +"#;
    let (sender, home) = std::sync::mpsc::channel::<PathBuf>();
    std::thread::scope(|scope| {
        // This thread starts before the world drops privileges.
        scope.spawn(move || {
            let home = home.recv().unwrap();
            for (source, place) in installs {
                let mut copy = Command::new("sh");
                copy.args(["-ec", COPY, "copy"]).arg(source).arg(home.join(place)).env("HOME", &home);
                copy.outcome().ok();
            }
        });
        let world = World::new();
        sender.send(world.home.clone()).unwrap();
        world
    })
}
