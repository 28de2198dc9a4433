//! Columns that fit the terminal. In a pipe nothing is folded.

use anstyle::Style;
use realm_proto::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::output::{BOLD, PLAIN};

const GAP: usize = 2;
/// Past this, a table overflows rather than fold a column further.
const NARROWEST: usize = 8;

pub struct Cell {
    text: String,
    style: Style,
}

pub fn styled(style: Style, text: impl ToString) -> Cell {
    Cell { text: printable(&text.to_string()).into_owned(), style }
}

pub fn cell(text: impl ToString) -> Cell {
    styled(PLAIN, text)
}

pub fn maybe(text: Option<impl ToString>) -> Cell {
    text.map_or_else(|| cell("-"), cell)
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) -> String {
    columns(std::iter::once(header.map(|title| styled(BOLD, title))).chain(rows))
}

/// A table with no header.
pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [Cell; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let mut widths =
        std::array::from_fn(|index| rows.iter().map(|row| row[index].text.width()).max().unwrap_or(0));
    if let Ok(size) = rustix::termios::tcgetwinsize(rustix::stdio::stdout())
        && size.ws_col > 0
    {
        narrow(&mut widths, usize::from(size.ws_col).saturating_sub(GAP * (N - 1)));
    }
    rows.iter().map(|row| lay_out(row, widths)).collect()
}

/// Takes from the widest column until all fit.
fn narrow(widths: &mut [usize], room: usize) {
    widths.iter_mut().for_each(|width| *width = (*width).min(room.max(NARROWEST)));
    while widths.iter().sum::<usize>() > room
        && let Some(widest) = widths.iter_mut().max().filter(|width| **width > NARROWEST)
    {
        *widest -= 1;
    }
}

fn lay_out<const N: usize>(row: &[Cell; N], widths: [usize; N]) -> String {
    let mut rest = row.each_ref().map(|cell| cell.text.as_str());
    let mut lines = String::new();
    while rest.iter().any(|text| !text.is_empty()) {
        let mut line = String::new();
        for ((text, Cell { style, .. }), width) in rest.iter_mut().zip(row).zip(widths) {
            let (piece, later) = fold(text, width);
            if !piece.is_empty() {
                line += &format!("{style}{piece}{style:#}");
            }
            line += &" ".repeat((width + GAP).saturating_sub(piece.width()));
            *text = later;
        }
        lines += line.trim_end();
        lines.push('\n');
    }
    lines
}

/// What fits in `width`, cut after a space or a slash if there is one, and the rest.
pub fn fold(text: &str, width: usize) -> (&str, &str) {
    let mut used = 0;
    let overflow = text.char_indices().find(|&(index, c)| {
        used += c.width().unwrap_or(0);
        used > width && index > 0
    });
    let Some((end, _)) = overflow else { return (text, "") };
    let at_break = text[..end].rfind([' ', '/']).filter(|&index| index > 0 && !text[end..].starts_with(' '));
    let (piece, rest) = text.split_at(at_break.map_or(end, |index| index + 1));
    (piece, rest.trim_start_matches(' '))
}
