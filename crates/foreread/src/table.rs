//! Tables of text, lined up for a terminal.

use unicode_width::UnicodeWidthStr;

/// Appends aligned columns, without those that are empty in every row.
pub fn push_table<const N: usize>(
    text: &mut String,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) {
    let mut rows: Vec<_> = rows.map(|row| row.map(|cell| printable(&cell))).collect();
    let used: Vec<_> = (0..N).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect();
    rows.insert(0, headings.map(String::from));
    let widths: [_; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0));
    for row in &rows {
        let cell =
            |&at: &usize| format!("  {}{}", row[at], " ".repeat(widths[at] - row[at].width()));
        *text += used.iter().map(cell).collect::<String>().trim_end();
        text.push('\n');
    }
}

/// A name may hold control characters, which a terminal would obey. `scan` takes this spelling too.
pub fn printable(text: &str) -> String {
    let spell = |character: char| match character.is_control() {
        true => character.to_string().bytes().map(|byte| format!("\\x{byte:02x}")).collect(),
        false => character.to_string(),
    };
    text.chars().map(spell).collect()
}
