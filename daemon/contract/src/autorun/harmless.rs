//! For each file that is read by key, the keys that run nothing, send nothing and name no path.
//!
//! These are allow-lists. A key that is missing here costs a question, never safety.

use super::keys::Keys;
use super::keys::Values::{self, Any, OneOf, RustFlags, Versions, Words};
use super::{formats, markdown};

const fn keys(parse: fn(&str) -> Option<formats::Tree>, harmless: &'static [(&str, Values)]) -> Keys {
    Keys { parse, dots_nest: false, harmless }
}

/// Tasks are not here, since a hook that runs on entering the folder can name one.
pub(super) const MISE: Keys =
    keys(formats::toml, &[("tools.*{,.version}", Versions), ("min_version{,.hard,.soft}", Words)]);

pub(super) const TOOL_VERSIONS: Keys = keys(formats::tool_versions, &[("*", Versions)]);
pub(super) const VERSION_FILE: Keys = keys(formats::versions, &[("version", Versions)]);
pub(super) const SDKMAN: Keys = keys(formats::assignments, &[("*", Versions)]);

pub(super) const GIT_ATTRIBUTES: Keys = keys(formats::encodings, &[]);

const TOOLCHAIN: &[(&str, Values)] = &[("toolchain.{channel,components,profile,targets}", Words)];
pub(super) const RUSTUP: Keys = keys(formats::toml, TOOLCHAIN);
pub(super) const RUSTUP_WITHOUT_EXTENSION: Keys = keys(formats::channel_or_toml, TOOLCHAIN);

pub(super) const CARGO: Keys = keys(
    formats::toml,
    &[
        ("build.{build-dir,incremental,jobs,target,target-dir,warnings}", Words),
        ("build.rustc-wrapper", OneOf(&["", "sccache"])),
        ("target.*.linker", OneOf(&["cc", "clang", "gcc", "rust-lld"])),
        (
            "{build,target.*}.{rustflags,rustdocflags}",
            RustFlags(&[
                "-A",
                "-D",
                "-F",
                "-W",
                "--cfg",
                "-Ccodegen-units=",
                "-Cdebuginfo=",
                "-Cforce-frame-pointers=",
                "-Clink-arg=-fuse-ld=",
                "-Copt-level=",
                "-Cpanic=",
                "-Csymbol-mangling-version=",
                "-Ctarget-cpu=",
                "-Ctarget-feature=",
            ]),
        ),
        (
            "profile.*.{,build-override.,package.*.}{codegen-units,debug,debug-assertions,incremental,\
             inherits,lto,opt-level,overflow-checks,panic,rpath,split-debuginfo,strip}",
            Words,
        ),
        ("{net.{git-fetch-with-cli,offline,retry},http.{low-speed-limit,multiplexing,timeout}}", Words),
        ("{cargo-new.vcs,future-incompat-report.frequency,registries.crates-io.protocol}", Words),
        ("{resolver.incompatible-rust-versions,term.**}", Words),
    ],
);

/// pnpm's keys too. No registry is here: the host would send its tokens there.
pub(super) const NPM: Keys = keys(
    formats::assignments,
    &[
        (
            "{audit,audit-level,color,engine-strict,fund,legacy-peer-deps,lockfile-version,loglevel,\
             package-lock,prefer-offline,progress,save,save-exact,strict-peer-deps,update-notifier}",
            Words,
        ),
        (
            "{auto-install-peers,dedupe-peer-dependents,hoist,link-workspace-packages,lockfile,node-linker,\
             prefer-workspace-packages,resolution-mode,shamefully-hoist,strict-peer-dependencies}",
            Words,
        ),
        ("{hoist-pattern,public-hoist-pattern,save-prefix}", Any),
        ("ignore-scripts", OneOf(&["true"])),
    ],
);

pub(super) const YARN: Keys = keys(
    formats::yaml,
    &[
        (
            "{compressionLevel,enableColors,enableGlobalCache,enableImmutableInstalls,enableProgressBars,\
             enableTelemetry,httpRetry,httpTimeout,nmHoistingLimits,nmMode,nodeLinker,pnpMode,\
             preferInteractive,supportedArchitectures.*}",
            Words,
        ),
        ("{defaultSemverRangePrefix,logFilters}", Any),
    ],
);

pub(super) const YARN_CLASSIC: Keys = keys(
    formats::pairs,
    &[("{,--}{ignore-engines,network-timeout,prefer-offline,save-exact}", Words), ("save-prefix", Any)],
);

/// `[*]` is a block for one language, such as `"[python]": {...}`.
pub(super) const VS_CODE: Keys = Keys {
    parse: formats::json,
    dots_nest: true,
    harmless: &[
        ("{,[*].}{editor.{fontFamily,rulers,wordSeparators},files.eol}", Any),
        ("{,[*].}{breadcrumbs,diffEditor,editor,search}.**", Words),
        (
            "{,[*].}files.{autoSave,encoding,insertFinalNewline,trimFinalNewlines,trimTrailingWhitespace}",
            Words,
        ),
        ("files.{associations,exclude,readonlyInclude,watcherExclude}{,.**}", Any),
        ("{explorer.fileNesting,workbench.colorCustomizations}{,.**}", Any),
        ("{workbench.{colorTheme,iconTheme},window.title,cSpell.{ignoreWords,language,words}}", Any),
        ("{java,type}script.{format,inlayHints,preferences,suggest,updateImportsOnFileMove}.**", Words),
        ("{css,less,scss}.{lint.*,validate}", Words),
        ("{eslint.validate,python.analysis.{autoImportCompletions,typeCheckingMode}}", Words),
    ],
};

pub(super) const ZED: Keys = keys(
    formats::json,
    &[
        (
            "{,languages.*.}{ensure_final_newline_on_save,format_on_save,hard_tabs,preferred_line_length,\
             remove_trailing_whitespace_on_save,show_whitespaces,soft_wrap,tab_size,wrap_guides}",
            Words,
        ),
        ("{,languages.*.}formatter", OneOf(&["auto", "language_server", "prettier"])),
        ("{file_scan_exclusions,file_types.*}", Any),
    ],
);

/// Skills, commands and subagents. `tools` narrows what a subagent may use, while `allowed-tools`
/// lifts the agent's own questions, and so is not here.
pub(super) const AGENT_MARKDOWN: Keys = keys(
    markdown::front_matter,
    &[
        (
            "{argument-hint,author,compatibility,description,disallowed-tools,disallowedTools,license,\
             metadata{,.**},model,name,paths,skills,tags,tools,version,when_to_use}",
            Any,
        ),
        (
            "{agent,arguments,background,color,context,disable-model-invocation,effort,maxTurns,mode,\
             temperature,user-invocable}",
            Words,
        ),
        ("permissionMode", OneOf(&["default", "plan"])),
    ],
);
