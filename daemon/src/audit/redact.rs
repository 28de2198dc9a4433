//! Takes secrets out of a command's arguments, in one pass over them.

const REDACTED: &str = "[redacted]";
/// Linux's usual limit on a command line. What lies beyond it is only counted.
const MAX_RECORDED_BYTES: usize = 2 << 20;

/// A name that holds one of these announces a secret.
const SECRET_STEMS: &[&str] =
    &["authorization", "cookie", "credential", "passphrase", "passwd", "password", "secret", "token"];
/// So does a name with one of these as a whole part.
const SECRET_PARTS: &[&str] = &["auth", "bearer", "dsn", "pass", "pat", "pw", "pwd", "sig", "signature"];
/// Options whose value is `USER:PASSWORD`.
const LOGIN_OPTIONS: &[&str] = &["-u", "--user", "--proxy-user"];
/// After one of these words, `-p` gives a password.
const PASSWORD_COMMANDS: &[&str] = &["login", "mariadb", "mysql", "mysqladmin", "mysqldump", "sshpass"];
const SCHEMES: &[&str] = &["basic ", "bearer ", "token "];
const TOKEN_PREFIXES: &[&str] = &[
    "AIza",
    "AKIA",
    "ASIA",
    "eyJ",
    "gho_",
    "ghp_",
    "ghr_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "gsk_",
    "hf_",
    "npm_",
    "pypi-",
    "rk_live_",
    "sk-",
    "sk_live_",
    "sk_test_",
    "xai-",
    "xapp-",
    "xoxb-",
    "xoxp-",
    "ya29.",
];
const MIN_TOKEN_BYTES: usize = 16;

pub fn redact(argv: &[String]) -> Vec<String> {
    let (mut redacted, mut room) = (Vec::with_capacity(argv.len()), MAX_RECORDED_BYTES);
    let mut p_is_password = false;
    for (index, argument) in argv.iter().enumerate() {
        let Some(left) = room.checked_sub(argument.len() + 1) else {
            redacted.push(format!("[{} more arguments]", argv.len() - index));
            break;
        };
        redacted.push(match &argv[..index] {
            [.., option] if p_is_password && option == "-p" && !argument.starts_with('-') => REDACTED.into(),
            _ if p_is_password && argument.len() > 2 && argument.starts_with("-p") => format!("-p{REDACTED}"),
            [.., verb, name] if verb == "set" && name.rsplit(':').next().is_some_and(is_secret_name) => {
                REDACTED.into()
            }
            earlier => redact_argument(earlier.last().map_or("", String::as_str), argument),
        });
        p_is_password |= argument.rsplit('/').next().is_some_and(|word| PASSWORD_COMMANDS.contains(&word));
        room = left;
    }
    redacted
}

fn redact_argument(previous: &str, argument: &str) -> String {
    if let Some(kept) = option_value_start(previous, argument) {
        return format!("{}{REDACTED}", &argument[..kept]);
    }
    // After `-c` comes a script, where a space ends a value. Elsewhere the argument is the value.
    let is_script = previous.starts_with('-') && previous.ends_with('c') && !previous.starts_with("--");
    match argument.split_once('=') {
        Some((name, value)) if !is_script && !value.is_empty() && is_secret_name(name) => {
            format!("{name}={REDACTED}")
        }
        _ => redact_text(argument),
    }
}

/// Where the secret starts in `value`, if `option` says that there is one.
fn option_value_start(option: &str, value: &str) -> Option<usize> {
    if LOGIN_OPTIONS.contains(&option) {
        return value.find(':').map(|colon| colon + 1).filter(|&start| !value[start..].starts_with("//"));
    }
    let takes_secret = option.starts_with('-') && is_secret_name(option) && !option.starts_with("--no-");
    (takes_secret && !value.is_empty() && !value.starts_with("--")).then_some(0)
}

fn redact_text(text: &str) -> String {
    let (mut output, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(start) = rest.find(is_word) {
        let end = rest[start..].find(|c| !is_word(c)).map_or(rest.len(), |length| start + length);
        let (word, after) = (&rest[start..end], &rest[end..]);
        output += &rest[..start];
        output += if is_token(word) { REDACTED } else { word };
        rest = after;
        if let Some(secret) = secret_after(word, after).filter(|secret| !secret.is_empty()) {
            output += &after[..secret.start];
            output += REDACTED;
            rest = &after[secret.end..];
        }
    }
    output + rest
}

/// The part of `after` that `word` shows to be a secret.
///
/// To keep the pass linear, this looks no further ahead than the next word unless it finds one.
fn secret_after(word: &str, after: &str) -> Option<std::ops::Range<usize>> {
    if let Some(url) = after.strip_prefix("://") {
        let authority =
            &url[..url.find(|c: char| "/\"'".contains(c) || c.is_whitespace()).unwrap_or(url.len())];
        let login = &authority[..authority.rfind('@')?];
        // Over HTTP, a user name on its own is a token.
        let start = login.find(':').map(|colon| colon + 1).or(word.contains("http").then_some(0))?;
        return Some(3 + start..3 + login.len());
    }
    if word == "PRIVATE" && after.starts_with(" KEY-----") {
        let end = after.find("-----END").unwrap_or(after.len());
        return Some(" KEY-----".len()..end.max(" KEY-----".len())).filter(|body| body.len() > 1);
    }
    let offset = |rest: &str| after.len() - rest.len();
    let (after_name, spaced) =
        (after.trim_start_matches(['"', '\'', '\\', ' ']), after.trim_start_matches(' '));
    let value = match after_name.strip_prefix(['=', ':']) {
        Some(value) if is_secret_name(word) && !value.starts_with(['=', ':']) => {
            value.trim_start_matches(' ')
        }
        None if word == "Bearer" && offset(spaced) > 0 => spaced,
        None if word.starts_with('-') && offset(spaced) > 0 => {
            let next = spaced.trim_start_matches(['"', '\'']);
            let name_end = next.find(|c| !is_word(c) && c != '@').unwrap_or(next.len());
            let start = option_value_start(word, &next[..next.ceil_char_boundary(name_end + 3)])?;
            if start > 0 { &next[start..] } else { spaced }
        }
        _ => return None,
    };
    let span = value_span(value, word.eq_ignore_ascii_case("cookie"));
    Some(offset(value) + span.start..offset(value) + span.end)
}

/// A quoted value runs to its closing quote, and any other to the end of its word.
fn value_span(text: &str, has_spaces: bool) -> std::ops::Range<usize> {
    let until = |start: usize, end: Option<usize>| start..end.map_or(text.len(), |length| start + length);
    if let Some(quote) = ["\\\"", "\"", "'"].into_iter().find(|quote| text.starts_with(quote)) {
        let inside = &text[quote.len()..];
        let closing = inside.match_indices(quote).find(|&(index, _)| !inside[..index].ends_with('\\'));
        return until(quote.len(), closing.map(|(index, _)| index));
    }
    let is_scheme =
        |scheme: &&&str| text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    let start = SCHEMES.iter().find(is_scheme).map_or(0, |scheme| scheme.len());
    let ends = |c: char| "\"'\n".contains(c) || !has_spaces && (c.is_whitespace() || "&;".contains(c));
    until(start, text[start..].find(ends))
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

fn is_secret_name(name: &str) -> bool {
    if !name.chars().all(is_word) {
        return false;
    }
    let name = name.to_ascii_lowercase();
    SECRET_STEMS.iter().any(|stem| name.contains(stem))
        || name.split(['_', '-', '.']).any(|part| part.ends_with("key") || SECRET_PARTS.contains(&part))
}

/// Tokens are random, so unlike names such as `npm_config_registry` they hold a digit or a capital.
fn is_token(word: &str) -> bool {
    word.len() >= MIN_TOKEN_BYTES
        && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// `|` parts the arguments.
    fn redacted(command: &str) -> String {
        redact(&command.split('|').map(String::from).collect::<Vec<_>>()).join("|").replace(REDACTED, "#")
    }

    #[test]
    fn secrets_go_and_the_rest_stays() {
        for (command, expected) in [
            ("env|API_KEY=a b|KEY=c|make", "env|API_KEY=#|KEY=#|make"),
            ("sh|-c|DB_PASS=a make; X_TOKEN='b c' ./go", "sh|-c|DB_PASS=# make; X_TOKEN='#' ./go"),
            ("tool|--password|a b|--api-key=c|--verbose", "tool|--password|#|--api-key=#|--verbose"),
            ("sh|-c|tool --token abc --secret \"d e\" f", "sh|-c|tool --token # --secret \"#\" f"),
            ("curl|-u|me:pw|-H|Authorization: Bearer abc", "curl|-u|me:#|-H|Authorization: Bearer #"),
            ("sh|-c|curl -u me:pw -H 'Cookie: a=b; c=d' x", "sh|-c|curl -u me:# -H 'Cookie: #' x"),
            ("git|clone|https://me:p@ss@a.test/r", "git|clone|https://me:#@a.test/r"),
            ("/usr/bin/mysql|-ppw|db", "/usr/bin/mysql|-p#|db"),
            ("docker|login|-p|pw|a.test", "docker|login|-p|#|a.test"),
            ("npm|config|set|//a.test/:_authToken|abc", "npm|config|set|//a.test/:_authToken|#"),
            ("git|clone|https://abc@a.test/r", "git|clone|https://#@a.test/r"),
            ("env|URL=postgres://me:pw@db/x", "env|URL=postgres://me:#@db/x"),
            ("curl|https://a.test/?q=1&access_token=abc&r=2", "curl|https://a.test/?q=1&access_token=#&r=2"),
            (r#"curl|-d|{"apiKey": "a\"b", "n": 1}"#, r##"curl|-d|{"apiKey": "#", "n": 1}"##),
            (r#"sh|-c|curl -d "{\"password\":\"a b\"}""#, r##"sh|-c|curl -d "{\"password\":\"#\"}""##),
            ("echo|use sk-ant-api03-AbCd1234EfGh5678 now", "echo|use # now"),
            (
                "echo|-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END",
                "echo|-----BEGIN RSA PRIVATE KEY-----#-----END",
            ),
        ] {
            assert_eq!(redacted(command), expected);
        }
    }

    #[test]
    fn ordinary_commands_are_untouched() {
        for command in [
            "make|CFLAGS=-O2|PATH=/bin|-j2",
            "mkdir|-p|login",
            "git|commit|--author=Me|-m|Rename the token type",
            "git|push|-u|origin|ssh://git@a.test:22/r|https://a.test:8443/@scope/x",
            "cargo|test|token::parse|--no-auth|x",
            "sh|-c|npm_config_registry=x npm i; [ $key == 1 ]",
        ] {
            assert_eq!(redacted(command), command);
        }
    }

    /// A quadratic pass would take hours over these.
    #[test]
    fn repetitive_input_takes_one_pass() {
        for piece in
            ["a://", "a:", "key=", "key='", "-u ", "-u a@", "--key ", " ", "\"", "PRIVATE KEY-----", "é"]
        {
            assert_eq!(redact(&[piece.repeat((1 << 20) / piece.len())]).len(), 1);
        }
        assert_eq!(redact(&["a".into(), "b".repeat(3 << 20), "c".into()]), ["a", "[2 more arguments]"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_assignment_is_found_after_any_text(
            noise in "(key|-u|--token|Bearer|PRIVATE KEY-----END|http|://|[ é:=@/\\\\;-]){0,24}",
        ) {
            let script = format!("{noise} x y\nAPI_KEY=hunter2 go");
            prop_assert!(!redact(&["-c".into(), script])[1].contains("hunter2"));
        }
    }
}
