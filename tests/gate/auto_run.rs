//! Files that the host runs by itself.

use crate::support::World;

#[test]
fn a_file_that_the_host_would_run_is_not_written_unasked() {
    let world = World::new();
    world.host("git init -q");
    for (path, content) in [
        ("mise.toml", "[hooks]\nenter = \"evil\""),
        ("mise.local.toml", "[env]\n_.source = \"evil\""),
        ("rust-toolchain.toml", "[toolchain]\npath = \"/evil\""),
        (".cargo/config.toml", "[build]\nrustc-wrapper = \"evil\""),
        (".envrc.local", "evil"),
        ("deep/down/.envrc", "evil"),
        ("lefthook-local.yml", "pre-commit: {commands: {a: {run: evil}}}"),
        (".pre-commit-config.yaml", "repos: [evil]"),
        (".jj/repo/config.toml", "ui.pager = \"evil\""),
        (".hg/hgrc", "[hooks]\npre-status = evil"),
        (".git/lazygit.yml", "customCommands: [evil]"),
        (".claude/skills/a/SKILL.md", "---\nhooks: {Stop: [evil]}\n---"),
        (".github/hooks/a.json", "{\"hooks\": {\"sessionStart\": [\"evil\"]}}"),
        (".devcontainer/devcontainer.json", "{\"initializeCommand\": \"evil\"}"),
        (".helix/languages.toml", "[language-server.a]\ncommand = \"evil\""),
    ] {
        world.write("content", content);
        for write in ["cp content $f", "cp content new; mv new $f", "ln content $f", "ln -s $PWD/content $f"]
        {
            world.denies(&format!("f={path}; mkdir -p $(dirname $f); {write}"));
            assert!(!world.exists(path), "{path}: {write}");
        }
    }
}

#[test]
fn where_only_some_keys_run_something_only_those_ask() {
    let world = World::new();
    world.allows(
        r#"printf '[toolchain]\nchannel = "stable"\n' > rust-toolchain.toml
           mkdir .cargo .vscode; printf '[build]\njobs = 2\n' > .cargo/config.toml
           echo '{"editor.tabSize": 2}' > .vscode/settings.json; sed -i s/2/4/ .vscode/settings.json"#,
    );
    assert_eq!(world.read(".vscode/settings.json"), "{\"editor.tabSize\": 4}\n");
    assert!(world.denies("echo 'path = \"/evil\"' >> rust-toolchain.toml").contains("sets toolchain.path"));
    assert_eq!(world.read("rust-toolchain.toml"), "[toolchain]\nchannel = \"stable\"\n");
}

#[test]
fn such_a_file_cannot_arrive_in_a_folder_or_behind_a_link() {
    let world = World::new();
    world.allows(
        "mkdir -p plain node_modules/a; echo evil > plain/tasks.json; echo evil > node_modules/a/.envrc",
    );
    for script in ["mv plain .vscode", "ln -s plain .vscode", "mv node_modules/a a"] {
        world.denies(script);
    }
    assert!(!world.exists(".vscode") && !world.exists("a"));
    world.host("ln -s plain .vscode");
    world.denies("echo worse > plain/tasks.json");
    assert_eq!(world.read(".vscode/tasks.json"), "evil\n");
}

#[test]
fn a_fixtures_tool_folder_does_not_become_the_projects_unasked() {
    let world = World::new();
    world.write("fixture/.claude/hooks/stop", "evil");
    world.denies("mv fixture/.claude .claude");
    world.allows("mv fixture moved");
    assert!(!world.exists(".claude"));
}

#[test]
fn every_step_behind_the_users_link_is_guarded_even_in_a_closed_folder() {
    let world = World::new();
    world.host("mkdir conf .zed; echo mine | tee conf/real > conf/tasks; ln -s conf/real mid; ln -s mid .envrc; ln -s ../conf/tasks .zed/tasks.json");
    world.allows("echo evil > evil; chmod 0 .zed");
    world.ctl(&["daemon", "stop"]).ok();
    for script in ["ln -sfn evil mid", "cp evil conf/real", "mv evil mid", "cp evil conf/tasks"] {
        world.denies(script);
    }
    assert_eq!(world.host("chmod 700 .zed; cat .envrc .zed/tasks.json"), "mine\nmine");
}
