//! `ESC P`: questions about the terminal. Many terminals repeat a question that they do not know in
//! their answer, so only the usual ones reach them.

use super::Decision;

/// Colours, margins, the cursor's shape, protection, the emulation level, sizes, and key reports.
const SETTINGS: [&str; 10] = ["m", "r", "s", " q", "\"q", "\"p", "t", "$|", "*|", ">4m"];
/// Enough for terminfo's names, and too few for `kitty-query-...`, which reads the user's config.
const MAX_CAPABILITY_LETTERS: usize = 8;
const MAX_CAPABILITIES: usize = 64;

/// DECRQSS.
pub fn setting(name: &str) -> Decision {
    if SETTINGS.contains(&name) { Decision::Pass } else { Decision::Answer("\x1bP0$r\x1b\\".into()) }
}

/// XTGETTCAP. The names are in hexadecimal, in the answer too.
pub fn capabilities(names: &str) -> Decision {
    let is_hex = |name: &str| name.bytes().all(|byte| byte.is_ascii_hexdigit());
    if names.split(';').count() > MAX_CAPABILITIES || !names.split(';').all(is_hex) {
        Decision::Answer("\x1bP0+r\x1b\\".into())
    } else if names.split(';').all(|name| name.len() <= 2 * MAX_CAPABILITY_LETTERS) {
        Decision::Pass
    } else {
        Decision::Answer(names.split(';').map(|name| format!("\x1bP0+r{name}\x1b\\")).collect())
    }
}
