//! The table of tools, and of the files that each acts on.

pub(super) const VENDORED: &[&str] = &["node_modules", "site-packages"];

pub(super) const GLOBS: &[&str] = &[
    "**/.envrc",
    "**/.vscode/{tasks,settings,mcp}.json",
    "**/*.code-workspace",
    "**/.zed/{tasks,settings}.json",
    "**/.idea/{workspace,watcherTasks,startup}.xml",
    "**/.{exrc,nvimrc,nvim.lua}",
    "**/.mcp.json",
    "**/.claude/settings{,.local}.json",
    "**/.claude/hooks/**",
    "**/.codex/{config.toml,hooks.json}",
    "**/.cursor/{mcp,hooks}.json",
    "**/.deepcode/settings{,.local}.json",
    "**/.gemini/settings.json",
    "**/opencode.json{,c}",
    "**/.opencode/{plugin,tool}{,s}/**",
    "**/.aider.conf.yml",
    "**/mise{,.local}.toml",
    "**/.envrc.local",
];
