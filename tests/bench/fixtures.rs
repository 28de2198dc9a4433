//! The inputs. Each is made at first use.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Run, World};

/// A folder that every user can read: the peers, packages to install, and for a real build, Rust and Realm's own sources.
pub struct Tools(TempDir);

impl Tools {
    pub fn gather() -> Self {
        let folder =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir().unwrap();
        let script = r#"copy() { cp -al "$1" "$2" 2> /dev/null || cp -aT "$1" "$2"; }
            [ ! -d target/test-tools/peers ] || copy target/test-tools/peers "$0/peers"
            copy "$(rustc --print sysroot)" "$0/rust"
            mkdir -p "$0/sources/.cargo"; git ls-files -z | xargs -0 cp --parents -t "$0/sources"
            cd "$0/sources"; cargo vendor --locked 2> /dev/null > .cargo/config.toml; chmod -R a+rX ."#;
        Command::new("bash")
            .args(["-ec", script])
            .arg(folder.path())
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .outcome()
            .ok();
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

pub fn build_probe(world: &World, at: &Path) {
    world.write("../probe.c", include_str!("probe.c"));
    world.host(&format!("cc -O2 -Wall -Wextra -Werror ../probe.c -o {}", at.display()));
}

/// A hundred files to a folder.
pub fn name(number: usize) -> String {
    format!("package{}/module{}/component{number}.ts", number / 2000, number / 100 % 20)
}

pub fn contract(rules: usize) -> String {
    const SHAPES: [&str; 4] =
        ["**/*.secret#", "src/package#/private/**", "**/generated#/*.{js,ts}", "docs/#/**/*.md"];
    let glob = |number: usize| SHAPES[number % SHAPES.len()].replace('#', &number.to_string());
    let rules: String =
        (0..rules).map(|number| format!("- {{glob: '{}', read: deny}}\n", glob(number))).collect();
    format!("version: 1\nrules:\n{rules}")
}

/// Files of source-like text.
pub fn fill(folder: &Path, files: usize, lines: usize) {
    for number in 0..files {
        let path = folder.join(name(number));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text: String = (0..lines)
            .map(|line| format!("export const value{line} = compute({number}, {line});\n"))
            .collect();
        fs::write(path, text).unwrap();
    }
}

/// A git repository of that many files, with a `.env`, the probe and the starter contract.
/// Past 100,000 the files are empty.
pub fn repository(world: &World, files: usize) -> PathBuf {
    let top = world.scratch.join(format!("repository{files}"));
    if !top.exists() {
        fill(&top.join("src"), files, if files > 100_000 { 0 } else { 60 });
        world.host(&format!(
            "cd {}; cp ../probe .; echo KEY=1 > .env; printf '.env\\nwork\\n*.tar\\n' > .gitignore; git init -q; git config gc.auto 0
             realmctl contract init; git add .; git commit -qm first; sync; git status",
            top.display()
        ));
    }
    top
}
