//! The table of files that the host runs by itself: which names it holds, and which keys ask.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use realm_contract::autorun::{Row, Table};

fn table() -> &'static Table {
    Table::get(false)
}

fn row(path: &str) -> Row {
    table().row(path.as_bytes()).unwrap_or_else(|| panic!("{path} has no row"))
}

/// Also holds that a byte order mark and Windows line breaks change nothing.
#[track_caller]
fn settings(path: &str, content: &str) -> Option<Vec<String>> {
    let clean = row(path).settings(content.as_bytes());
    let from_windows = format!("\u{feff}{}", content.replace('\n', "\r\n"));
    assert_eq!(row(path).settings(from_windows.as_bytes()), clean, "{path}: {content}");
    clean
}

#[track_caller]
fn assert_reports(path: &str, content: &str, expected: &[&str]) {
    assert_eq!(settings(path, content).expect("it parses"), expected, "{path}: {content}");
}

#[track_caller]
fn assert_asks_as_a_whole(path: &str, content: &str) {
    assert_eq!(settings(path, content), None, "{path}: {content}");
}

const SKILL: &str = ".claude/skills/review/SKILL.md";

/// A file as people write it, for each list of harmless keys.
const EVERYDAY: &[(&str, &str)] = &[
    ("mise.toml", "min_version = '2025.1.0'\n[tools]\nnode = \"22\"\npython = ['3.12', '3.13']\n"),
    ("mise.local.toml", "[tools]\njava = { version = 'temurin-21.0.1+12' }\n"),
    (".config/mise/config.toml", "[tools]\n"),
    (".tool-versions", "# pinned\nnodejs 22.1.0 20.0.0 # both\nruby system\n"),
    (".nvmrc", "lts/*\n"),
    (".gitattributes", "* text=auto\n*.png filter=lfs -text\n*.ps1 working-tree-encoding=UTF-16 eol=crlf\n"),
    (".node-version", "v22.1.0"),
    (".python-version", "3.13\npypy@3.10\n"),
    (".sdkmanrc", "# sdk env\njava=21.0.2-tem\n"),
    ("rust-toolchain", "nightly-2025-01-01\n"),
    ("rust-toolchain", "[toolchain]\nchannel = 'stable'\n"),
    (
        "rust-toolchain.toml",
        "[toolchain]\nchannel = \"1.95\"\ncomponents = [\"clippy\"]\ntargets = ['wasm32-wasip1']\nprofile = 'minimal'\n",
    ),
    (
        ".cargo/config.toml",
        "[build]\njobs = 4\ntarget = 'thumbv8m.main-none-eabi'\nrustflags = '-D warnings --cfg tokio_unstable'\n\
         [target.'cfg(target_os = \"linux\")']\nlinker = 'clang'\n\
         rustflags = ['-C', 'link-arg=-fuse-ld=mold', '-Ctarget-feature=+avx2,-sse4a']\n\
         [profile.dev.package.'*']\nopt-level = 3\n[net]\ngit-fetch-with-cli = true\n",
    ),
    (
        ".npmrc",
        "; pnpm\nsave-exact = true\nsave-prefix='~'\npublic-hoist-pattern[]=*a*\npublic-hoist-pattern[]=*b*\n",
    ),
    (".yarnrc.yml", "nodeLinker: node-modules\nsupportedArchitectures:\n  os:\n  - linux\n"),
    (".yarnrc.yml", "# nothing yet\n"),
    (".yarnrc", "save-prefix \"\"\nnetwork-timeout 600000\n"),
    (
        ".vscode/settings.json",
        "{\n// ours\n\"editor.tabSize\": 2, \"files.exclude\": {\"**/.cache\": true},\n\
         \"[python]\": {\"editor.defaultFormatter\": \"charliermarsh.ruff\", \"editor.codeActionsOnSave\": {}},\n}\n",
    ),
    (".vscode/settings.json", "// nothing yet\n"),
    (".zed/settings.json", r#"{"tab_size": 2, "languages": {"Go": {"hard_tabs": true}}}"#),
    (
        SKILL,
        "---\nname: review\ndescription: >\n  Reviews\n  code.\nmetadata:\n  a: 1\n---\nUse `println!` for $1.\n---\n",
    ),
    (
        ".claude/commands/fix.md",
        "---\nargument-hint: [file] [line]\ndescription: Fix: one line\n---\nFix it.\n",
    ),
    (".claude/agents/tester.md", "---\nname: tester\ntools: Read, Bash\nmodel: inherit\n---\nTest.\n"),
    (".claude/skills/review/notes.md", "# Notes\n\nPlain text.\n"),
];

#[test]
fn files_that_can_run_anything_ask_for_any_bytes_but_blanks() {
    let paths = "
        .envrc .envrc.local .miserc.toml mise.lock flake.nix devenv.nix .flox/env/manifest.toml devbox.json
        .shadowenv.d/1.lisp .rvmrc .pnpmfile.cjs .yarn/releases/yarn.cjs .mvn/jvm.config
        lefthook.yml lefthook-local.yml .config/lefthook.toml .lefthook/pre-push/a.sh .pre-commit-config.yaml
        prek.toml .husky/pre-commit .husky/_/h .husky/.nvmrc .githooks/commit-msg .lintstagedrc.mjs hk.pkl
        .vscode/tasks.json .vscode/mcp.json a.code-workspace .zed/tasks.json .idea/workspace.xml
        .idea/watcherTasks.xml .idea/startup.xml .exrc .nvimrc .nvim.lua .lazy.lua .dir-locals.el .gdbinit
        .helix/languages.toml .devcontainer.json .devcontainer/devcontainer.json .devcontainer/a/compose.yml
        .mcp.json .claude/settings.json .claude/settings.local.json .claude/hooks/a .claude/statusline.sh
        .claude/skills/a/check.sh .claude/skills/a/scripts/check .claude/skills/a/hooks/hooks.json
        .claude/skills/a/.claude-plugin/plugin.json .github/hooks/a.json .codex/config.toml .codex/hooks.json
        .cursor/mcp.json .cursor/hooks.json .cursor/hooks/a.sh .deepcode/settings.json
        .deepcode/settings.local.json .gemini/settings.json .gemini/hooks/a.js .qwen/settings.json
        opencode.json opencode.jsonc .opencode/plugin/a.ts .opencode/tools/a.ts .aider.conf.yml
        .windsurf/hooks.json .clinerules/hooks/TaskStart .kiro/settings/mcp.json .crushrc
        .lfsconfig .lazygit.yml .sl/config";
    for path in paths.split_whitespace().flat_map(|path| [path.to_owned(), format!("home/me/app/{path}")]) {
        assert!(!row(&path).is_read_by_key(), "{path}");
        assert_asks_as_a_whole(&path, "# a comment\n");
        assert_reports(&path, " \n", &[]);
    }
}

#[test]
fn ordinary_files_have_no_row() {
    let paths = "
        package.json Makefile Cargo.toml config.toml settings.json CLAUDE.md AGENTS.md .claude/CLAUDE.md
        .envrc.example .venv/bin/pre-commit src/hooks/pre-commit .githooks/README.md promise.toml
        .github/workflows/ci.yml .github/copilot-instructions.md .cursor/rules/a.mdc .vscode/extensions.json
        .claude/skills/a/logo.png .claude/skills/a/SKILL.md.tmp.12.34 .claude/worktrees/a/build.sh
        .yarn/cache/a.zip .mvn/wrapper/maven-wrapper.properties i18n/hk.json
        node_modules/a/.envrc .venv/lib/site-packages/a/mise.toml vendor/a/b/.husky/pre-commit
        .opencode/node_modules/a/.vscode/tasks.json";
    for path in paths.split_whitespace() {
        assert!(table().row(path.as_bytes()).is_none(), "{path}");
    }
}

#[test]
fn a_vendored_name_hides_nothing_in_a_folder_that_a_tool_loads_whole() {
    assert!(row(".claude/skills/node_modules/SKILL.md").is_read_by_key());
    assert_eq!(row(".husky/vendor/a.sh").tool, "husky");
}

#[test]
fn case_counts_unless_the_file_system_ignores_it() {
    assert!(table().row(b"Mise.TOML").is_none());
    assert_eq!(Table::get(true).row(b"Mise.TOML").unwrap().tool, "mise");
}

#[test]
fn folders_on_the_way_to_a_guarded_file_are_told_from_others() {
    for folder in
        [".vscode", "a/.cargo", ".claude", ".claude/skills", ".claude/skills/a", ".claude/commands/a/b"]
    {
        assert!(table().row_below(folder.as_bytes()).is_some(), "{folder}");
        assert!(!table().alike_below(folder.as_bytes(), b"lib"), "{folder}");
    }
    for folder in ["lib", "src/hooks", ".github/workflows", "node_modules", "node_modules/a/.vscode"] {
        assert!(table().row_below(folder.as_bytes()).is_none(), "{folder}");
    }
    assert!(table().alike_below(b"lib", b"a/b"));
    assert!(table().alike_below(b"node_modules/a", b"vendor/b/.vscode"));
    assert!(!table().alike_below(b"node_modules/a", b"a"));
}

#[test]
fn a_reason_names_the_tool() {
    assert_eq!(row(".envrc").reason(), "On the host, direnv runs this file when a shell enters its folder.");
}

#[test]
fn everyday_settings_are_harmless() {
    for (path, content) in EVERYDAY {
        assert!(row(path).is_read_by_key(), "{path}");
        assert_reports(path, content, &[]);
    }
}

#[test]
fn mise_reports_all_but_plain_versions_under_each_of_its_names() {
    let names = "mise.toml mise.local.toml .mise.ci.local.toml .rtx.toml .config/mise.toml mise/config.ci.toml \
                 .mise/conf.d/a.toml .config/mise/mise.local.toml";
    for path in names.split_whitespace() {
        assert_reports(path, "[tools]\nnode = '22'\n[hooks]\nenter = './x'\n", &[r#"hooks.enter = "./x""#]);
    }
    for setting in [
        r#"env._.source = "x.sh""#,
        r#"tools.node = "path:x""#,
        r#"tools.node = ["22","{{exec(command='x')}}"]"#,
        r#"tools.node.postinstall = "x""#,
        r#"tools."npm:x" = "1""#,
        r#"tools."npm:x" = {}"#,
        r#""tools/node" = "1""#,
        r#"tasks.a.run = "x""#,
    ] {
        assert_reports("mise.toml", setting, &[setting]);
    }
}

#[test]
fn a_version_file_reports_a_path() {
    assert_reports(".tool-versions", "go 1.24\nnodejs 22 path:x\n", &[r#"nodejs = ["22","path:x"]"#]);
    assert_asks_as_a_whole(".tool-versions", "# {{ exec(command='x') }}\n");
    for path in [".nvmrc", ".node-version", ".python-version", ".java-version", ".ruby-version"] {
        assert_reports(path, "lts/../../x\n", &[r#"version = ["lts/../../x"]"#]);
        assert_reports(path, "..", &[r#"version = [".."]"#]);
    }
    assert_reports(".sdkmanrc", "java=../x\n", &[r#"java = "../x""#]);
}

#[test]
fn a_toolchain_file_reports_a_path() {
    for path in ["rust-toolchain", "rust-toolchain.toml"] {
        assert_reports(path, "[toolchain]\npath = '/x'\n", &[r#"toolchain.path = "/x""#]);
        assert_reports(path, "[toolchain]\nchannel = '/x'\n", &[r#"toolchain.channel = "/x""#]);
    }
    assert_reports("rust-toolchain", "/x\n", &[r#"toolchain.channel = "/x""#]);
}

#[test]
fn cargo_reports_programs_paths_and_unknown_flags() {
    for setting in [
        r#"build.rustc-wrapper = "./x""#,
        r#"build.target-dir = "../x""#,
        r#"build.rustflags = ["-C","linker=x"]"#,
        r#"build.rustflags = "-Dwarnings -Zcodegen-backend=x.so""#,
        r#"build.rustflags = ["-D","@x"]"#,
        r#"build.rustflags = ["-D"]"#,
        r#"build.rustflags = ["-Clink-arg=-fuse-ld=./x"]"#,
        r#"target."cfg(all())".runner = "x""#,
        r#"target.a.linker = "x""#,
        r#"profile.dev.codegen-backend = "x.so""#,
        r#"alias.b = "run""#,
        r#"env.LD_PRELOAD = "x""#,
        r#"include = ["x.toml"]"#,
    ] {
        assert_reports(".cargo/config.toml", setting, &[setting]);
        assert_reports(".cargo/config", setting, &[setting]);
    }
}

#[test]
fn package_managers_report_programs_and_registries() {
    assert_reports(".npmrc", "fund=false\nnode-options=-r ./x\n", &[r#"node-options = "-r ./x""#]);
    assert_reports(".npmrc", "@a:registry=http://x.test\n", &[r#""@a:registry" = "http://x.test""#]);
    assert_reports(".npmrc", "ignore-scripts=false\n", &[r#"ignore-scripts = "false""#]);
    assert_reports(".yarnrc", "yarn-path \"./x.js\"\n", &[r#"yarn-path = "./x.js""#]);
    assert_reports(
        ".yarnrc.yml",
        "yarnPath: x.js\nplugins:\n  - path: y.js\n",
        &[r#"plugins = [{"path":"y.js"}]"#, r#"yarnPath = "x.js""#],
    );
}

#[test]
fn editors_report_all_but_plain_preferences() {
    let vs_code = ".vscode/settings.json";
    assert_reports(vs_code, r#"{"editor.tabSize": 2, "git.path": "x"}"#, &[r#"git.path = "x""#]);
    assert_reports(vs_code, r#"{"[go]": {"go.goroot": "x"}}"#, &[r#""[go]".go.goroot = "x""#]);
    assert_reports(vs_code, r#"{"editor.a": "./x"}"#, &[r#"editor.a = "./x""#]);
    assert_reports(
        ".zed/settings.json",
        r#"{"formatter": {"external": {"command": "x"}}}"#,
        &[r#"formatter.external.command = "x""#],
    );
}

#[test]
fn a_skill_reports_hooks_and_permissions() {
    let hooks = "---\nname: a\nhooks:\n  Stop:\n    - command: ./x\n---\nText.\n";
    for path in [SKILL, ".claude/agents/a.md", ".claude/commands/a/b.md", ".github/agents/a.agent.md"] {
        assert_reports(path, hooks, &[r#"hooks.Stop = [{"command":"./x"}]"#]);
    }
    assert_reports(SKILL, "---\nallowed-tools: Bash\n---\n", &[r#"allowed-tools = "Bash""#]);
    assert_reports(SKILL, "---\nname: a: b\nallowed-tools: Bash\n---\n", &[r#"allowed-tools = "Bash""#]);
    assert_reports(SKILL, "---\npermissionMode: dontAsk\n---\n", &[r#"permissionMode = "dontAsk""#]);
}

#[test]
fn a_skill_with_inline_shell_asks_as_a_whole() {
    for text in
        ["!`x`", "Diff: !`x`\n", "```!\nx\n```\n", "!$ARGUMENTS`x`", "$1!`x`", "``$ARGUMENTS[1]`!\nx\n```"]
    {
        assert_asks_as_a_whole(SKILL, text);
    }
}

#[test]
fn spelling_does_not_change_a_setting() {
    for text in
        ["build.rustc = 'x'", "[build]\n\"rustc\" = \"\\u0078\" # why\n", "build = { rustc = '''x''' }"]
    {
        assert_reports(".cargo/config.toml", text, &[r#"build.rustc = "x""#]);
    }
    for text in [r#"{"git.path": "x"}"#, r#"{"git": {"p\u0061th": /* why */ "x",}}"#] {
        assert_reports(".vscode/settings.json", text, &[r#"git.path = "x""#]);
    }
    for text in ["git=x", "  git = \"x\"\n", "'git'='x'"] {
        assert_reports(".npmrc", text, &[r#"git = "x""#]);
    }
}

#[test]
fn what_two_parsers_could_read_differently_asks_as_a_whole() {
    for (path, content) in [
        (".vscode/settings.json", r#"{"editor.tabSize": 2, "editor.tabSize": 4}"#),
        (".vscode/settings.json", "{// a\u{2028}\"git.path\": \"x\"\n}"),
        (".vscode/settings.json", r#"{"editor.__proto__.path": "x"}"#),
        (".vscode/settings.json", r#"{} {"git.path": "x"}"#),
        (".vscode/settings.json", "{'editor.tabSize': 2}"),
        (".npmrc", "# a\rgit=x\n"),
        (".npmrc", "fund=true\nfund=false\n"),
        (".npmrc", "[a]\nfund=true\n"),
        (".yarnrc.yml", "nodeLinker: pnp\n---\nyarnPath: x\n"),
        (".yarnrc.yml", "<<: {yarnPath: x}\n"),
        ("mise.toml", "[tools]\n[tools]\n"),
        (SKILL, "---js\n{}\n---\n"),
        (SKILL, "\n---\nhooks: x\n---\n"),
        (SKILL, "---\nname: a --- b\nhooks: x\n---\n"),
        (SKILL, "---\nname: a\nname: b\n---\n"),
        (SKILL, "---\nname: \"a\nhooks:\n  Stop: x\"\n---\n"),
    ] {
        assert_asks_as_a_whole(path, content);
    }
    assert_eq!(row("mise.toml").settings(b"\xff\xfe#\0"), None);
}

#[test]
fn huge_or_deep_files_ask_as_a_whole_and_fit_a_small_stack() {
    let nested = |levels: usize, dots: usize| {
        let key = vec!["a"; dots + 1].join(".");
        format!("[{key}]\n{}1{}", format!("{key} = {{").repeat(levels) + "a = ", "}".repeat(levels))
    };
    let check = move || {
        assert!(settings("mise.toml", &nested(8, 8)).is_some());
        assert_asks_as_a_whole("mise.toml", &nested(78, 78));
        assert_asks_as_a_whole("mise.toml", &"#".repeat(300 << 10));
        assert_asks_as_a_whole("mise.toml", &format!("{} = 1", "a".repeat(600)));
        assert_asks_as_a_whole(".npmrc", &(0..2000).map(|n| format!("a{n}=1\n")).collect::<String>());
        assert_asks_as_a_whole(".zed/settings.json", &"{\"]\":".repeat(500));
        assert_asks_as_a_whole(".yarnrc.yml", &format!("a: {}", "[".repeat(10_000)));
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(check).unwrap().join().unwrap();
}

const PIECES: [&str; 28] = [
    "{",
    "}",
    "[",
    "]",
    "\"",
    "'",
    "\\",
    ":",
    "=",
    ",",
    ".",
    "#",
    "\n",
    " ",
    "\t",
    "---",
    "/*",
    "//",
    "&a ",
    "*a",
    "!",
    "`",
    "$",
    "é",
    "\\ud800",
    "1e999",
    "1979-05-27",
    "- ",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_gives_no_panic_and_only_one_line_settings(
        (path, content) in prop::sample::select(EVERYDAY),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..3_usize, prop::sample::select(&PIECES[..])), 1..5),
    ) {
        let mut content = content.as_bytes().to_vec();
        for (at, removed, piece) in edits {
            let at = at.index(content.len() + 1);
            content.splice(at..content.len().min(at + removed), piece.bytes());
        }
        for setting in row(path).settings(&content).unwrap_or_default() {
            prop_assert!(setting.contains(" = ") && !setting.contains('\n'), "{setting}");
        }
    }
}
