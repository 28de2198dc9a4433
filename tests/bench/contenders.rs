//! The sandboxes that are compared. Each denies reading `**/.env*`, as far as it can.

use std::path::Path;
use std::process::Command;

use crate::fixtures::Tools;
use crate::support::World;

pub struct Contender {
    pub name: &'static str,
    pub most_rounds: usize,
    /// Up to the command, with `$W` for the workspace.
    prefix: Vec<String>,
}

const BUBBLEWRAP: &str = "bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp \
    --bind $W $W --ro-bind /dev/null $W/.env --";

const SRT_SETTINGS: &str = r#"{"network": {"allowedDomains": [], "deniedDomains": []},
    "filesystem": {"denyRead": ["**/.env*"], "allowWrite": ["."], "denyWrite": []}}"#;

const CODEX_SETTINGS: &str = r#"
check_for_update_on_startup = false
default_permissions = "ws"
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", metrics_exporter = "none" }
permissions.ws = { extends = ":workspace", filesystem.":workspace_roots"."**/.env*" = "deny" }
"#;

/// syd at its lightest: it governs reads and renames, and no writes.
fn syd_settings(more: &str) -> String {
    let relaxed = "exec_nopie exec_memory exec_speculative filename stat_bdev stat_cdev".split(' ');
    let relaxed: String = relaxed.map(|check| format!("trace/allow_unsafe_{check}:1\n")).collect();
    let rules = "sandbox/read,rename:on\nallow/read,rename+/***\ndeny/read,rename+${SYD_PWD}/**/.env*\n";
    format!("include_profile off\n{relaxed}{more}{rules}lock:on\n")
}

impl Contender {
    /// Native and Realm come first. A peer that is not installed is left out.
    pub fn all(world: &World, tools: &Tools) -> Vec<Self> {
        let home = world.home.display();
        world.write(world.home.join("srt.json"), SRT_SETTINGS);
        world.write(world.home.join(".codex/config.toml"), CODEX_SETTINGS);
        world.write(world.home.join("plain.syd-3"), syd_settings(""));
        world.write(world.home.join("sync.syd-3"), syd_settings("trace/sync_seccomp:1\n"));
        let peers = tools.path().join("peers/bin");
        let candidates = [
            ("native", usize::MAX, String::new()),
            ("Realm", usize::MAX, format!("{}/bin/realmctl run --", world.scratch.display())),
            ("bubblewrap", usize::MAX, format!("/usr/bin/{BUBBLEWRAP}")),
            ("sandbox-runtime", 3, format!("{}/srt --settings {home}/srt.json --", peers.display())),
            ("Codex", 5, format!("{}/codex sandbox --", peers.display())),
            ("syd", 3, format!("{}/syd -P {home}/plain.syd-3 --", peers.display())),
            ("syd, sync", 3, format!("{}/syd -P {home}/sync.syd-3 --", peers.display())),
        ];
        let contender = |(name, most_rounds, prefix): (_, _, String)| {
            let prefix: Vec<String> = prefix.split_whitespace().map(Into::into).collect();
            let is_installed = prefix.first().is_none_or(|program| Path::new(program).exists());
            if !is_installed {
                eprintln!("{name} is left out: run tests/bench/install-peers");
            }
            is_installed.then_some(Self { name, most_rounds, prefix })
        };
        candidates.into_iter().filter_map(contender).collect()
    }

    pub fn is_native(&self) -> bool {
        self.prefix.is_empty()
    }

    pub fn is_realm(&self) -> bool {
        self.name == "Realm"
    }

    pub fn is_peer(&self) -> bool {
        !self.is_native() && !self.is_realm()
    }

    pub fn command(&self, world: &World, workspace: &Path, argv: &[&str]) -> Command {
        let prefix = self.prefix.iter().map(|word| word.replace("$W", workspace.to_str().unwrap()));
        let mut words = prefix.chain(argv.iter().map(|&word| word.into()));
        let mut command = world.command(words.next().unwrap());
        if self.name.starts_with("syd") {
            command.env("LD_LIBRARY_PATH", Path::new(&self.prefix[0]).with_file_name("../seccomp/lib"));
        }
        command.args(words).current_dir(workspace);
        command
    }
}
