//! The table: each tool that acts on a project's files by itself, and the names of those files.
//!
//! A name belongs here if the tool acts with no command aimed at that file, and if the name is the
//! tool's own. `package.json` and `Makefile` run code too, but to edit them is ordinary work.

use super::harmless;
use super::keys::Keys;

pub(super) struct Tool {
    pub name: &'static str,
    /// What it does and when. Completes "On the host, NAME ...".
    pub acts: &'static str,
    /// A URL, or `OWNER/REPOSITORY: PATH` on GitHub.
    pub source: &'static str,
    /// Files in which any content could run something.
    pub opaque: &'static [&'static str],
    /// Files in which only some keys can.
    pub by_key: &'static [(&'static str, &'static Keys)],
}

/// Folders that package managers fill. Packages ship their authors' editor and hook settings, and
/// nobody works in there.
pub(super) const VENDORED: &[&str] =
    &["node_modules", "site-packages", "dist-packages", "vendor", "_deps", ".terraform"];

const STARTS_AGENT: &str = "takes hooks, servers or permissions from this file when it starts";
const RUNS_HOOKS: &str = "runs what this file names when git commits or pushes";

pub(super) const TOOLS: &[Tool] = &[
    //
    // Shells.
    //
    Tool {
        name: "direnv",
        acts: "runs this file when a shell enters its folder",
        source: "direnv/direnv: stdlib.sh",
        opaque: &["**/.envrc{,.custom,.local,.override,.private,.secret,.secrets,.user}"],
        by_key: &[],
    },
    Tool {
        name: "nix-direnv",
        acts: "runs this file again, with no new `direnv allow`, when a shell enters its folder",
        source: "nix-community/nix-direnv: direnvrc",
        opaque: &["**/{flake.{nix,lock},shell.nix}", "**/.direnv/{*.rc,bin/*}"],
        by_key: &[],
    },
    // A lock file holds the URLs from which a missing tool is installed at its first use.
    Tool {
        name: "mise",
        acts: "applies this file when a shell enters its folder",
        source: "jdx/mise: src/config/mod.rs",
        opaque: &["**/{.,.config/}miserc.toml", "**/{,.}mise{,.*,/*}.lock"],
        by_key: &[
            ("**/{mise,.mise,.rtx}{,.*}.toml", &harmless::MISE),
            ("**/{,.}mise/{config{,.*},conf.d/*}.toml", &harmless::MISE),
        ],
    },
    // The autoenv for bash runs `.env`, which is too common a name. It asks by itself about new bytes.
    Tool {
        name: "autoenv",
        acts: "runs this file when a shell enters its folder or leaves it",
        source: "Tarrasch/zsh-autoenv: README.md",
        opaque: &["**/.autoenv{,_leave}.zsh"],
        by_key: &[],
    },
    Tool {
        name: "Shadowenv",
        acts: "applies this file when a shell enters its folder",
        source: "Shopify/shadowenv: README.md",
        opaque: &["**/.shadowenv.d/**"],
        by_key: &[],
    },
    Tool {
        name: "devenv",
        acts: "runs what this file names when a shell enters its folder",
        source: "cachix/devenv: docs/src/auto-activation.md",
        opaque: &["**/devenv{.lock,{,.local}.{nix,yaml}}"],
        by_key: &[],
    },
    Tool {
        name: "Flox",
        acts: "runs what this file names when a shell enters its folder",
        source: "flox/flox: cli/flox/doc/flox-activate.md",
        opaque: &["**/.flox/env{.json,/**}"],
        by_key: &[],
    },
    Tool {
        name: "Devbox",
        acts: "runs what this file names when a shell enters its folder",
        source: "jetify-com/devbox: internal/devbox/generate/tmpl/envrcContent.tmpl",
        opaque: &["**/devbox.{json,lock}"],
        by_key: &[],
    },
    //
    // Version managers, and the tools that a prompt or an editor starts.
    //
    Tool {
        name: "rustup",
        acts: "runs the toolchain that this file names whenever a prompt or an editor calls rustc",
        source: "rust-lang/rustup: doc/user-guide/src/overrides.md",
        opaque: &[],
        by_key: &[
            ("**/rust-toolchain.toml", &harmless::RUSTUP),
            ("**/rust-toolchain", &harmless::RUSTUP_WITHOUT_EXTENSION),
        ],
    },
    Tool {
        name: "Cargo",
        acts: "runs the programs that this file names as soon as an editor opens the project",
        source: "rust-lang/cargo: doc/book/src/reference/config.md",
        opaque: &[],
        by_key: &[("**/.cargo/config{,.toml}", &harmless::CARGO)],
    },
    Tool {
        name: "asdf or mise",
        acts: "runs the version that this file names whenever a prompt calls that tool",
        source: "asdf-vm/asdf: docs/manage/configuration.md",
        opaque: &[],
        by_key: &[("**/.tool-versions", &harmless::TOOL_VERSIONS)],
    },
    Tool {
        name: "fnm",
        acts: "puts the folder that this file names on PATH when a shell enters its folder",
        source: "Schniz/fnm: src/choose_version_for_user_input.rs",
        opaque: &[],
        by_key: &[("**/.{nvmrc,node-version}", &harmless::VERSION_FILE)],
    },
    // Releases without the fix for CVE-2022-35861 take a path for a version.
    Tool {
        name: "pyenv",
        acts: "runs the version that this file names whenever a prompt calls python",
        source: "pyenv/pyenv: libexec/pyenv-version-file-read",
        opaque: &[],
        by_key: &[("**/.python-version", &harmless::VERSION_FILE)],
    },
    Tool {
        name: "jenv",
        acts: "runs the version that this file names whenever a prompt calls java",
        source: "jenv/jenv: libexec/jenv-version-name",
        opaque: &[],
        by_key: &[("**/.java-version", &harmless::VERSION_FILE)],
    },
    Tool {
        name: "RVM",
        acts: "applies this file when a shell enters its folder",
        source: "rvm/rvm: scripts/functions/rvmrc_project",
        opaque: &["**/.{rvmrc,versions.conf,ruby-env,rbenv-vars}"],
        by_key: &[("**/.ruby-{version,gemset}", &harmless::VERSION_FILE)],
    },
    Tool {
        name: "SDKMAN",
        acts: "puts the folders that this file names on PATH when a shell enters its folder",
        source: "sdkman/sdkman-cli: src/main/bash/sdkman-env.sh",
        opaque: &[],
        by_key: &[("**/.sdkmanrc", &harmless::SDKMAN)],
    },
    Tool {
        name: "npm",
        acts: "uses the programs and servers that this file names whenever an editor or a hook calls it",
        source: "https://manpages.ubuntu.com/manpages/jammy/en/man5/npmrc.5.html",
        opaque: &[],
        by_key: &[("**/.npmrc", &harmless::NPM)],
    },
    Tool {
        name: "pnpm",
        acts: "runs this file at every install, even with scripts turned off",
        source: "pnpm/pnpm.io: docs/pnpmfile.md",
        opaque: &["**/.pnpmfile.{cjs,mjs}"],
        by_key: &[],
    },
    Tool {
        name: "Yarn",
        acts: "runs the release and plugins that the project names, even to print its version",
        source: "https://yarnpkg.com/configuration/yarnrc",
        opaque: &["**/.yarn/{plugins,releases}/**"],
        by_key: &[("**/.yarnrc.yml", &harmless::YARN)],
    },
    Tool {
        name: "Yarn 1",
        acts: "applies this file to every command, even to print its version",
        source: "yarnpkg/yarn: src/rc.js",
        opaque: &[],
        by_key: &[("**/.yarnrc", &harmless::YARN_CLASSIC)],
    },
    Tool {
        name: "Corepack",
        acts: "downloads and runs a package manager from where this file says",
        source: "nodejs/corepack: README.md",
        opaque: &["**/.corepack.env"],
        by_key: &[],
    },
    Tool {
        name: "Maven",
        acts: "loads the code that this file names whenever a prompt or an editor starts it",
        source: "https://maven.apache.org/configure",
        opaque: &["**/.mvn/{extensions.xml,jvm.config,maven.config}"],
        by_key: &[],
    },
    //
    // Hook runners.
    //
    Tool {
        name: "git",
        acts: "runs this hook once a setup script has installed its folder",
        source: "git/git: Documentation/githooks.adoc",
        opaque: &[
            "**/{.githooks,githooks,git-hooks,.hooks}/{pre-*,post-*,*-msg,reference-transaction}{,/**}",
        ],
        by_key: &[],
    },
    Tool {
        name: "git",
        acts: "changes the encoding of the files that this one names when it checks them out",
        source: "git/git: convert.c",
        opaque: &[],
        by_key: &[("**/.gitattributes", &harmless::GIT_ATTRIBUTES)],
    },
    Tool {
        name: "husky",
        acts: "runs this file when git commits or pushes",
        source: "typicode/husky: husky",
        opaque: &["**/.husky/**"],
        by_key: &[],
    },
    Tool {
        name: "Lefthook",
        acts: RUNS_HOOKS,
        source: "evilmartians/lefthook: internal/config/loader.go",
        opaque: &["**/{,.}lefthook{,-local}.{json,jsonc,toml,yaml,yml}", "**/.lefthook{,-local}/**"],
        by_key: &[],
    },
    Tool {
        name: "pre-commit or prek",
        acts: RUNS_HOOKS,
        source: "j178/prek: crates/prek-consts/src/lib.rs",
        opaque: &["**/.pre-commit-config.{yaml,yml}", "**/prek.toml"],
        by_key: &[],
    },
    Tool {
        name: "Overcommit",
        acts: RUNS_HOOKS,
        source: "sds/overcommit: lib/overcommit/constants.rb",
        opaque: &["**/.{,local-}overcommit.yml", "**/.git-hooks/**"],
        by_key: &[],
    },
    Tool {
        name: "lint-staged",
        acts: "runs what this file names when git commits",
        source: "lint-staged/lint-staged: lib/configFiles.js",
        opaque: &[
            "**/.lintstagedrc{,.json,.yaml,.yml}",
            "**/{.lintstagedrc,lint-staged.config}.{,c,m}{js,ts}",
        ],
        by_key: &[],
    },
    Tool {
        name: "simple-git-hooks",
        acts: RUNS_HOOKS,
        source: "toplenboren/simple-git-hooks: simple-git-hooks.js",
        opaque: &["**/{,.}simple-git-hooks.{cjs,js,json,mjs}"],
        by_key: &[],
    },
    // Its older `hk.json` and `hk.yml` are left out: many projects keep Hong Kong's data under those names.
    Tool {
        name: "hk",
        acts: RUNS_HOOKS,
        source: "jdx/hk: src/config.rs",
        opaque: &["**/{hk,hk.local,.hkrc}.pkl"],
        by_key: &[],
    },
    //
    // Editors and debuggers.
    //
    // Cursor, Windsurf and the other forks read the same files.
    Tool {
        name: "VS Code",
        acts: "runs the tasks, servers and programs that this file names when it opens the folder",
        source: "microsoft/vscode-docs: docs/editing/workspaces/workspace-trust.md",
        opaque: &["**/.vscode/{mcp,tasks}.json", "**/*.code-workspace"],
        by_key: &[("**/.vscode/settings.json", &harmless::VS_CODE)],
    },
    Tool {
        name: "Zed",
        acts: "starts the servers and programs that this file names when it opens the folder",
        source: "zed-industries/zed: docs/src/worktree-trust.md",
        opaque: &["**/.zed/tasks.json"],
        by_key: &[("**/.zed/settings.json", &harmless::ZED)],
    },
    Tool {
        name: "a JetBrains IDE",
        acts: "runs the tasks that this file names when it opens the project",
        source: "https://jetbrains.com/help/idea/project-security.html",
        opaque: &["**/.idea/{startup,watcherTasks,workspace}.xml"],
        by_key: &[],
    },
    Tool {
        name: "Helix",
        acts: "starts the servers and formatters that this file names when it opens a file",
        source: "helix-editor/helix: book/src/configuration.md",
        opaque: &["**/.helix/{config,languages}.toml"],
        by_key: &[],
    },
    Tool {
        name: "Vim or Neovim",
        acts: "runs this file when it starts in the folder",
        source: "neovim/neovim: runtime/lua/vim/_core/exrc.lua",
        opaque: &["**/.{exrc,nvim.lua,nvimrc,vimrc}"],
        by_key: &[],
    },
    Tool {
        name: "lazy.nvim",
        acts: "runs this file when Neovim starts in the folder",
        source: "folke/lazy.nvim: lua/lazy/core/plugin.lua",
        opaque: &["**/.lazy.lua"],
        by_key: &[],
    },
    Tool {
        name: "neoconf or coc.nvim",
        acts: "configures language servers from this file when the editor starts",
        source: "folke/neoconf.nvim: README.md",
        opaque: &["**/.neoconf.json", "**/coc-settings.json"],
        by_key: &[],
    },
    Tool {
        name: "Emacs",
        acts: "applies this file when it visits any file in the folder",
        source: "https://gnu.org/software/emacs/manual/html_node/elisp/Directory-Local-Variables.html",
        opaque: &["**/.dir-locals{,-2}.el"],
        by_key: &[],
    },
    Tool {
        name: "Sublime Text",
        acts: "starts the language servers that this file names when it opens the project",
        source: "sublimelsp/LSP: docs/src/client_configuration.md",
        opaque: &["**/*.sublime-project"],
        by_key: &[],
    },
    Tool {
        name: "an editor",
        acts: "takes commands and mounts from this file when it opens the dev container",
        source: "devcontainers/spec: docs/specs/devcontainer-reference.md",
        opaque: &["**/.devcontainer{.json,/**}"],
        by_key: &[],
    },
    Tool {
        name: "GDB",
        acts: "runs this file when it starts in the folder",
        source: "https://man7.org/linux/man-pages/man5/gdbinit.5.html",
        opaque: &["**/.gdbinit"],
        by_key: &[],
    },
    Tool {
        name: "LLDB",
        acts: "runs this file when it starts in the folder",
        source: "llvm/llvm-project: lldb/docs/man/lldb.rst",
        opaque: &["**/.lldbinit"],
        by_key: &[],
    },
    //
    // Agents. rulesync writes the settings of many agents, and so tracks where each keeps them.
    //
    Tool {
        name: "an agent",
        acts: "starts the servers that this file names when it starts",
        source: "ericbuess/claude-code-docs: docs/plugins-reference.md",
        opaque: &["**/.mcp.json"],
        by_key: &[],
    },
    Tool {
        name: "Claude Code",
        acts: STARTS_AGENT,
        source: "ericbuess/claude-code-docs: docs/desktop.md",
        opaque: &[
            "**/.claude/{launch,scheduled_tasks,settings,settings.local}.json",
            "**/.claude/{hooks,workflows}/**",
        ],
        by_key: &[],
    },
    Tool {
        name: "Claude Code",
        acts: "runs the hooks, scripts and inline shell of a skill, command or subagent when it loads one",
        source: "ericbuess/claude-code-docs: docs/skills.md",
        opaque: &[
            "**/.claude/skills/*/{.claude-plugin/**,.lsp.json,settings.json,{bin,hooks,scripts}/**}",
            "**/.claude/{,{agents,commands,scripts,skills}/**/}*.{sh,bash,py,rb,{,c,m}js,ts}",
        ],
        by_key: &[("**/.claude/{agents,commands,skills}/**/*.md", &harmless::AGENT_MARKDOWN)],
    },
    Tool {
        name: "an agent",
        acts: "takes hooks, servers or permissions from this shared folder when it starts",
        source: "dyoshikawa/rulesync: src/constants/antigravity-paths.ts",
        opaque: &["**/.agents/{hooks,mcp_config}.json"],
        by_key: &[("**/.agents/skills/**/SKILL.md", &harmless::AGENT_MARKDOWN)],
    },
    Tool {
        name: "Codex",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/codexcli-paths.ts",
        opaque: &["**/.codex/{config.toml,hooks.json,{agents,hooks,rules}/**}"],
        by_key: &[],
    },
    Tool {
        name: "Copilot",
        acts: STARTS_AGENT,
        source: "https://docs.github.com/en/copilot/how-tos/copilot-cli/customize-copilot/use-hooks",
        opaque: &["**/.github/{hooks/**,mcp.json,copilot/settings{,.local}.json}"],
        by_key: &[("**/.github/{agents/**/*,skills/**/SKILL}.md", &harmless::AGENT_MARKDOWN)],
    },
    Tool {
        name: "Gemini CLI",
        acts: STARTS_AGENT,
        source: "google-gemini/gemini-cli: docs/reference/configuration.md",
        opaque: &["**/.gemini/{.env,settings.json,sandbox.*,{hooks,policies}/**}"],
        by_key: &[("**/.gemini/agents/*.md", &harmless::AGENT_MARKDOWN)],
    },
    Tool {
        name: "Qwen Code",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/qwencode-paths.ts",
        opaque: &["**/.qwen/{settings.json,hooks/**}"],
        by_key: &[("**/.qwen/{agents,commands,skills}/**/*.md", &harmless::AGENT_MARKDOWN)],
    },
    Tool {
        name: "Cursor",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/cursor-paths.ts",
        opaque: &["**/.cursor/{{cli,hooks,mcp}.json,hooks/**}"],
        by_key: &[],
    },
    Tool {
        name: "DeepCode",
        acts: STARTS_AGENT,
        source: "oratis/deepcode: packages/core/src/config/loader.ts",
        opaque: &["**/.deepcode/settings{,.local}.json"],
        by_key: &[],
    },
    // Its commands are opaque, since it takes even the end of `println!` in backticks for inline shell.
    Tool {
        name: "opencode",
        acts: "takes plugins, tools, servers or permissions from this file when it starts",
        source: "dyoshikawa/rulesync: src/constants/opencode-paths.ts",
        opaque: &["**/opencode.json{,c}", "**/.opencode/{command,plugin,tool}{,s}/**"],
        by_key: &[("**/.opencode/agent{,s}/**/*.md", &harmless::AGENT_MARKDOWN)],
    },
    Tool {
        name: "aider",
        acts: "runs the commands that this file names when it starts or edits",
        source: "Aider-AI/aider: aider/website/docs/config/aider_conf.md",
        opaque: &["**/.aider.conf.yml"],
        by_key: &[],
    },
    Tool {
        name: "Goose",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/goose-paths.ts",
        opaque: &["**/.agents/plugins/**"],
        by_key: &[],
    },
    Tool {
        name: "Windsurf",
        acts: STARTS_AGENT,
        source: "https://docs.windsurf.com/windsurf/cascade/hooks.md",
        opaque: &["**/.windsurf/hooks{.json,/**}"],
        by_key: &[],
    },
    Tool {
        name: "Devin",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/devin-paths.ts",
        opaque: &["**/.devin/*.json"],
        by_key: &[],
    },
    Tool {
        name: "Cline",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/cline-paths.ts",
        opaque: &["**/.{cline,clinerules}/hooks/**", "**/.cline/command-permissions.json"],
        by_key: &[],
    },
    Tool {
        name: "Roo Code",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/roo-paths.ts",
        opaque: &["**/.roo/mcp.json"],
        by_key: &[],
    },
    Tool {
        name: "Kilo Code",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/kilo-paths.ts",
        opaque: &["**/kilo.json{,c}", "**/.kilo/{command,plugin,tool}{,s}/**", "**/.kilocode/mcp.json"],
        by_key: &[],
    },
    Tool {
        name: "Kiro",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/kiro-paths.ts",
        opaque: &["**/.kiro/{agents,hooks,settings}/**"],
        by_key: &[],
    },
    Tool {
        name: "Amp",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/amp-paths.ts",
        opaque: &["**/.amp/{settings.json{,c},plugins/**}"],
        by_key: &[],
    },
    Tool {
        name: "Crush",
        acts: "runs the commands in this file when it starts",
        source: "charmbracelet/crush: README.md",
        opaque: &["**/{,.}crush{rc,.json}"],
        by_key: &[],
    },
    Tool {
        name: "Continue",
        acts: "starts the servers that this file names when it starts",
        source: "https://github.com/continuedev/continue/pull/8021/files",
        opaque: &["**/.continue/mcpServers/**"],
        by_key: &[],
    },
    Tool {
        name: "Factory's Droid",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/factorydroid-paths.ts",
        opaque: &["**/.factory/{*.json,hooks/**}"],
        by_key: &[],
    },
    Tool {
        name: "Augment",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/augmentcode-paths.ts",
        opaque: &["**/.augment/settings{,.local}.json"],
        by_key: &[],
    },
    Tool {
        name: "Junie",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/junie-paths.ts",
        opaque: &["**/.junie/{*.json,mcp/**}"],
        by_key: &[],
    },
    Tool {
        name: "Pi",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/pi-paths.ts",
        opaque: &["**/.pi/{settings.json,extensions/**}"],
        by_key: &[],
    },
    Tool {
        name: "Grok",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/grokcli-paths.ts",
        opaque: &["**/.grok/{config.toml,hooks/**}"],
        by_key: &[],
    },
    Tool {
        name: "Kimi Code",
        acts: STARTS_AGENT,
        source: "dyoshikawa/rulesync: src/constants/kimi-code-paths.ts",
        opaque: &["**/.kimi-code/{config.toml,mcp.json}"],
        by_key: &[],
    },
    //
    // Version control, outside `.git`, `.jj` and `.hg`. Fossil's versioned settings name no program.
    //
    Tool {
        name: "Git LFS",
        acts: "sends files to the server that this file names when git pushes",
        source: "git-lfs/git-lfs: docs/man/git-lfs-config.adoc",
        opaque: &["**/.lfsconfig"],
        by_key: &[],
    },
    Tool {
        name: "lazygit",
        acts: "runs the commands that this file names in every repository below its folder",
        source: "jesseduffield/lazygit: docs/Config.md",
        opaque: &["**/.lazygit.yml"],
        by_key: &[],
    },
    Tool {
        name: "Sapling",
        acts: "runs the hooks that this file names whenever a prompt calls it",
        source: "facebook/sapling: eden/scm/lib/identity/src/lib.rs",
        opaque: &["**/.sl/config"],
        by_key: &[],
    },
];
