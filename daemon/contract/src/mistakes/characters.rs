//! What chat programs, word processors and input methods put into text.

use super::{Mistake, mistake};

const STRAIGHT_QUOTES: [char; 3] = ['"', '\'', '`'];
const CURLY_QUOTES: [char; 9] = ['“', '”', '„', '‘', '’', '‚', '´', '＂', '＇'];

/// Each with the characters that pass for it.
const LOOK_ALIKES: [(&str, &str); 8] = [
    ("*", "＊∗⁎✱﹡"),
    ("/", "／∕⁄⧸＼"),
    ("?", "？"),
    ("{", "｛"),
    ("}", "｝"),
    (",", "，"),
    (".", "．․"),
    ("...", "…"),
];

pub fn unseen_or_alike(text: &str) -> Option<Mistake> {
    text.char_indices().filter(|(_, c)| !c.is_ascii_graphic() && *c != ' ').find_map(|(index, c)| {
        let (before, after) = (&text[..index], &text[index + c.len_utf8()..]);
        let code = format!("U+{:04X}", u32::from(c));
        if belongs_in_a_name(before, c, after) {
            None
        } else if c.is_whitespace() {
            let what = if c == '\u{a0}' { "a no-break space" } else { "an unusual blank" };
            mistake(format!("holds {what} ({code})"), "remove it, or retype it as a plain space")
        } else if is_invisible(c) {
            mistake(format!("holds an invisible character ({code})"), "retype it")
        } else {
            let (meant, _) = LOOK_ALIKES.iter().find(|(_, alikes)| alikes.contains(c))?;
            mistake(format!("holds `{c}` ({code}), which is taken literally"), format!("write `{meant}`"))
        }
    })
}

fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{2069}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
}

/// Where ordinary file names have one of these characters.
fn belongs_in_a_name(before: &str, c: char, after: &str) -> bool {
    let follows_other_script = before.ends_with(|c: char| !c.is_ascii());
    let ends_the_name = after.is_empty() || after.starts_with('/');
    match c {
        // The time in the name of a Mac's screenshot.
        '\u{202f}' => after.starts_with("AM") || after.starts_with("PM"),
        // Persian words, emoji, and the space of Chinese and Japanese.
        '\u{200c}' | '\u{200d}' | '\u{3000}' => follows_other_script && !ends_the_name,
        '\u{fe00}'..='\u{fe0f}' | '？' => follows_other_script,
        '，' => follows_other_script && before.matches('{').count() == before.matches('}').count(),
        // Only Next.js's `[...slug]` is likely to have been changed by autocorrection.
        '…' => !before.ends_with('['),
        // Punctuation between two words of such a script.
        '／' | '＊' | '．' => {
            follows_other_script && after.starts_with(|c: char| !c.is_ascii() && c.is_alphanumeric())
        }
        _ => false,
    }
}

/// An apostrophe inside a name is fine.
pub fn quotes(text: &str) -> Option<Mistake> {
    let is_at_an_end = |quotes: &[char]| text.starts_with(quotes) || text.ends_with(quotes);
    if is_at_an_end(&CURLY_QUOTES) || text.starts_with('«') && text.ends_with('»') {
        mistake("has curly quotes, which YAML takes as part of the name", "retype them as straight ones")
    } else if is_at_an_end(&STRAIGHT_QUOTES) {
        mistake("has a quote as part of the name", "leave just one pair of `\"` around it")
    } else {
        None
    }
}

pub fn is_quoted(text: &str) -> bool {
    text.starts_with(STRAIGHT_QUOTES) || text.starts_with(CURLY_QUOTES)
}

pub fn blanks(text: &str) -> Option<Mistake> {
    text.split('/').find(|name| name.starts_with(' ') || name.ends_with(' '))?;
    mistake("has a space at the start or end of a name", "remove it")
}
