//! Images pass if the sequence itself holds their data, and if they are shown and not saved.

use super::{Decision, is_base64, is_numeric, is_word, pairs, split, value_of};

/// `NUMBERS q PIXELS`. The numbers are checked, since `1000 q` starts tmux's control mode in WezTerm.
pub fn sixel(body: &str) -> Decision {
    let Some((numbers, pixels)) = body.split_once('q') else { return Decision::Drop };
    let is_header = is_numeric(numbers, ";") && split(numbers, ';').0.len() <= 1;
    Decision::pass_if(is_header && pixels.is_ascii())
}

/// `G KEY=VALUE,... ; DATA`. With any medium but `t=d`, the data names a file or shared memory of the
/// host, which the terminal would read and perhaps delete.
pub fn kitty(body: &str) -> Decision {
    let Some((keys, data)) = body.strip_prefix('G').map(|rest| split(rest, ';')) else {
        return Decision::Drop;
    };
    let is_well_formed =
        |(key, value): (&str, &str)| key.len() == 1 && is_word(key, "") && is_word(value, "-");
    if !pairs(keys, ',').all(is_well_formed) || !is_base64(data) {
        return Decision::Drop;
    }
    if pairs(keys, ',').all(|(key, value)| key != "t" || value == "d") {
        return Decision::Pass;
    }
    // Programs try each medium, and on an error send the data themselves.
    let wants_errors = value_of(keys, ',', "q") != Some("2");
    match pairs(keys, ',').find(|(key, _)| matches!(*key, "i" | "I")).filter(|_| wants_errors) {
        Some((key, id)) => Decision::Answer(format!("\x1b_G{key}={id};EPERM:send the data directly\x1b\\")),
        None => Decision::Drop,
    }
}

/// The arguments of iTerm2's `File=`. Without `inline=1` the file is saved among the user's downloads.
pub fn is_shown_inline(arguments: &str) -> bool {
    let is_allowed = |(key, value)| match key {
        "inline" => value == "1",
        "name" => is_base64(value),
        "size" | "width" | "height" | "preserveAspectRatio" | "doNotMoveCursor" | "type" => {
            is_word(value, "%/.+-")
        }
        _ => false,
    };
    value_of(arguments, ';', "inline").is_some() && pairs(arguments, ';').all(is_allowed)
}
