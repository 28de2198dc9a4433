//! A glob works as its author meant, or is refused.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use realm_contract::{Contract, Evaluator, Kind, ParseError, Sources, WrittenGlob};
use realm_proto::{Access, Verdict};

fn denying(glob: &str) -> Result<Evaluator, ParseError> {
    let text = format!("version: 1\nrules:\n- glob: {}\n  read: deny", serde_json::json!(glob));
    Ok(Evaluator::new(&Sources { contract: Contract::parse(text.as_bytes())?, ..Sources::default() }))
}

#[track_caller]
fn denies(glob: &str, path: &str) -> bool {
    let evaluator = denying(glob).unwrap();
    evaluator.judge(path.as_bytes(), Kind::File).ruling(Access::Read).verdict == Verdict::Deny
}

#[test]
fn a_mistake_is_named() {
    let cases: &[(&str, &[&str])] = &[
        ("curly quotes", &["“*.pem”", "‘a’", "a”", "«a»"]),
        ("a quote", &["'*.pem'", "a\"", "`a`"]),
        ("no-break space", &["My\u{a0}Documents/"]),
        ("blank", &["a\t", "a\u{3000}b", "秘密\u{3000}", "a\u{202f}b"]),
        ("invisible", &["a\u{200b}", "\u{feff}a", "se\u{ad}crets", "a\u{200d}b", "a\u{202a}"]),
        ("taken literally", &["＊.pem", "a∕b", "秘密／**", "*．pem", "{甲，乙}", "app/[…slug]/"]),
        ("start or end", &[" a", "secrets/ ", "a /b"]),
        ("comment", &["secrets/ # mine", "secrets # mine", "*.pem #keys", "*.pem# keys"]),
        ("variable", &["$HOME/.ssh", "${workspaceFolder}/a", "$(pwd)/a", "%USERPROFILE%/a"]),
        ("drive", &["C:/Users/me"]),
        ("never closed", &["*.{pem,key", "{a,{b,c}"]),
        ("no `{`", &["*.pem,key}"]),
        ("beside a choice", &["*.{pem, key}", "{ a,b }"]),
        ("no comma", &["*.{pem|key}", "*.{pem key}"]),
        ("range", &["key{1..3}"]),
        ("??name??", &["{{cookiecutter.name}}/secrets"]),
        ("inside braces", &["{'a','b'}", "{*.pem,!a.pem}"]),
        (
            "a list",
            &["*.pem,*.key", "*.pem, *.key", "*.pem *.key", "*.pem;*.key", "a/,b/", "a.pem,b.key", "a,"],
        ),
        ("a list", &[".env .env.local", "a/**,b/**", "*.{a,b},*.c"]),
        ("regular expression", &["^secrets", ".*.pem$", "*.(pem|key)", "secrets/.+", "src/!(a)"]),
        (
            "character class",
            &["key[0-9]", "[a-zA-Z_]*", "[Ss]ecrets", "[!.]*", "**/*.py[cod]", "[[:digit:]]"],
        ),
    ];
    for (cause, globs) in cases {
        for glob in *globs {
            let error = denying(glob).expect_err(glob);
            assert!(error.line == 3 && error.cause.contains(cause), "{error}");
        }
    }
}

#[test]
fn a_yaml_error_names_what_pasting_left_behind() {
    for (text, cause) in [
        ("```yaml\nversion: 1\n```", "Markdown"),
        ("version: 1\nrules: [{glob: a, read: “deny”}]", "curly quotes"),
        ("\u{200b}version: 1", "invisible"),
    ] {
        let error = Contract::parse(text.as_bytes()).unwrap_err();
        assert!(error.cause.contains(cause), "{error}");
    }
}

#[test]
fn real_names_are_written_as_they_are() {
    #[rustfmt::skip]
    let names = [
        "app/[id]/page.tsx", "app/[[...slug]]/(shop)/[user-id].tsx", "routes/$id.tsx", "routes/$", "Outer$1.class",
        "$RECYCLE.BIN", "My Documents", "Node.js notes/a.md", "a,b.txt", "Smith, John.pdf", "v1.2,final.txt",
        "main.c,v", "John’s notes/it's", "C# notes", "Issue #12.md", "#draft.md#", "a | b.mp4", "file[1].txt",
        "Screenshot at 9.41.00\u{202f}AM.png", "会議\u{3000}資料／案？.md", "你好，世界", "می\u{200c}خواهم", "❤\u{fe0f}",
    ];
    for name in names {
        assert!(denies(name, name), "{name}");
    }
    for (glob, path) in [
        ("Screenshot *.png", "Screenshot 1.png"),
        ("report{, copy}.txt", "report copy.txt"),
        ("{My Documents,b}", "My Documents/a"),
        ("My?Documents/", "My\u{a0}Documents/a"),
        ("??name??/", "{{name}}/a"),
        ("a.pem?b.key", "a.pem,b.key"),
    ] {
        assert!(denies(glob, path), "{glob}");
    }
}

#[test]
fn a_folder_among_choices_covers_its_files() {
    assert!(denies("{secrets,*.pem}", "secrets/a"));
    assert!(!denies("*.{pem,key}", "a.pem/b"));
}

#[test]
fn an_accent_is_one_character_in_either_spelling() {
    for path in ["r\u{e9}sum\u{e9}/\u{d55c}", "re\u{301}sum\u{e9}/\u{1112}\u{1161}\u{11ab}"] {
        for glob in ["r\u{e9}sum\u{e9}", "re\u{301}sume\u{301}", "r?sum?/?", "**/\u{d55c}"] {
            assert!(denies(glob, path), "{glob} {path}");
        }
        assert!(!denies("re*/**", path));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..ProptestConfig::default() })]

    #[test]
    fn no_text_panics_the_checks(glob in "[a*{},/.$#| \\[\\]é“，\u{301}-]{0,12}") {
        let _ = WrittenGlob::try_from(glob);
    }
}
