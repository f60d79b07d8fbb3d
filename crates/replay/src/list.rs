//! Block lists as people save them.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::memory;

/// The most lines that [`read_list`] takes. Their blocks fill 800 MB.
pub const MAX_LIST_LINES: u64 = 100_000_000;
const MAX_LINE_BYTES: usize = 64 << 10;
/// How much of a bad line an error quotes.
const QUOTED_CHARS: usize = 60;
/// Names that are taken for a header even with no rule under them, as in CSV.
const COLUMN_NAMES: [&str; 8] =
    ["ctid", "tid", "block", "blocks", "blkno", "block_number", "page", "pages"];

/// Why a block list could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ListError {
    /// A line is neither a block nor part of a table's frame.
    #[error(
        "line {line}: expected a lone block number or a leading tuple id such as (12,3), found {text:?}"
    )]
    BadLine {
        /// Its number, from 1.
        line: u64,
        /// How it starts.
        text: String,
    },
    /// A line is longer than any list's.
    #[error("line {line}: longer than {MAX_LINE_BYTES} bytes, so this is not a block list")]
    LongLine {
        /// Its number, from 1.
        line: u64,
    },
    /// The list has more lines than were allowed, and may have no end.
    #[error("the list goes on past {max_lines} lines")]
    TooLong {
        /// How many were allowed.
        max_lines: u64,
    },
    /// The blocks do not fit in memory.
    #[error("line {line}: the list is too long for the memory that is free, at 8 bytes a block")]
    OutOfMemory {
        /// The number of the first line that did not fit, from 1.
        line: u64,
    },
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Reads a list with a block number, or a tuple id such as `(12,3)`, on each line.
///
/// It may be what psql prints or a CSV file: headers, rules, row counts, quotes, and the columns
/// after a tuple id are passed over, as are blank lines and comments that start with `#`.
/// A list is refused past [`MAX_LIST_LINES`], or when memory has no room for it.
///
/// ```
/// let psql = "  ctid\n--------\n (12,3)\n (7,1)\n(2 rows)\n";
/// assert_eq!(replay::read_list(psql.as_bytes())?, [12, 7]);
/// # Ok::<(), replay::ListError>(())
/// ```
pub fn read_list(input: impl Read) -> Result<Vec<u64>, ListError> {
    read_list_up_to(input, MAX_LIST_LINES)
}

/// As [`read_list`], with another limit on lines. Input that is sure to end needs none.
pub fn read_list_up_to(input: impl Read, max_lines: u64) -> Result<Vec<u64>, ListError> {
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(input);
    let mut input = BufReader::with_capacity(64 << 10, decoded);
    let (mut blocks, mut bytes) = (Vec::new(), Vec::new());
    // The error for a line of words, unless a rule follows and makes it a header.
    let mut unless_header = None;
    for line in 1.. {
        read_line(&mut input, &mut bytes)?;
        match bytes.len() {
            0 => break,
            _ if line > max_lines => return Err(ListError::TooLong { max_lines }),
            1..=MAX_LINE_BYTES => {}
            _ => return Err(unless_header.unwrap_or(ListError::LongLine { line })),
        }
        let text = || String::from_utf8_lossy(&bytes);
        let quote = || text().trim().chars().take(QUOTED_CHARS).collect();
        let bad = || ListError::BadLine { line, text: quote() };
        let kind = classify_plain(bytes.trim_ascii()).unwrap_or_else(|| classify(text().trim()));
        match (kind, unless_header.take()) {
            (Line::Rule, _) | (Line::Other, None) => {}
            (_, Some(error)) => return Err(error),
            (Line::Block(block), None) => {
                if blocks.len() == blocks.capacity() {
                    memory::grow(&mut blocks).map_err(|_| ListError::OutOfMemory { line })?;
                }
                blocks.push(block);
            }
            (Line::Words, None) => unless_header = Some(bad()),
            (Line::Bad, None) => return Err(bad()),
        }
    }
    unless_header.map_or(Ok(blocks), Err)
}

/// Reads through the next LF, CR LF or CR, or until the line is too long.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    line.clear();
    let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
    while line.len() <= MAX_LINE_BYTES && !line.last().is_some_and(is_end) {
        let Some(part) = input.fill_buf()?.split_inclusive(is_end).next() else { break };
        line.extend_from_slice(part);
        let bytes = part.len();
        input.consume(bytes);
    }
    if line.ends_with(b"\r") && input.fill_buf()?.starts_with(b"\n") {
        input.consume(1);
    }
    Ok(())
}

enum Line {
    Block(u64),
    /// The line under a table's header, or around the table.
    Rule,
    /// Blank, a comment, a known header or a footer.
    Other,
    Words,
    Bad,
}

/// Recognises the lines of which long lists are made, blank or all digits, at far less cost.
fn classify_plain(line: &[u8]) -> Option<Line> {
    let add_digit = |number: u64, &byte: &u8| {
        number.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    };
    if line.is_empty() {
        Some(Line::Other)
    } else {
        line.iter().try_fold(0, add_digit).map(Line::Block)
    }
}

fn classify(line: &str) -> Line {
    // Table borders, CSV quotes, and the empty columns that a spreadsheet adds.
    let padding = |c: char| c.is_whitespace() || matches!(c, '|' | '│' | '"');
    let cell = line.trim_start_matches(padding);
    let cell = cell.trim_end_matches(|c| padding(c) || matches!(c, ',' | ';'));
    let is_rule = |c| matches!(c, '-' | '+' | '─'..='╿');
    let is_separator = |c: char| padding(c) || matches!(c, ',' | ';');
    let first_column = cell.split(is_separator).next().unwrap_or(cell);
    let tuple_id = || {
        let (inside, rest) = cell.strip_prefix('(')?.split_once(')')?;
        let (block, offset) = inside.split_once(',')?;
        offset.trim().parse::<u16>().ok()?;
        // A second tuple id on the line may be one more block, so it is not passed over.
        let more_columns = rest.starts_with(is_separator) && !has_tuple_id(rest);
        block.trim().parse().ok().filter(|_| rest.is_empty() || more_columns)
    };
    if let Some(block) = cell.parse().ok().or_else(tuple_id) {
        Line::Block(block)
    } else if line.chars().count() >= 3 && line.chars().all(is_rule) {
        Line::Rule
    } else if cell.is_empty()
        || cell.starts_with('#') && !is_spreadsheet_error(first_column)
        || is_footer(cell)
        // It tells a spreadsheet what separates the columns.
        || cell == "sep="
        || COLUMN_NAMES.iter().any(|name| name.eq_ignore_ascii_case(first_column))
            && !cell.contains(|c: char| c.is_ascii_digit())
    {
        Line::Other
    } else if cell.starts_with(|c: char| c.is_alphabetic() || matches!(c, '_' | '?')) {
        Line::Words
    } else {
        Line::Bad
    }
}

fn has_tuple_id(text: &str) -> bool {
    text.split('(').skip(1).any(|after| {
        let inside = after.split_once(')').and_then(|(inside, _)| inside.split_once(','));
        inside.is_some_and(|(block, _)| block.trim().parse::<u64>().is_ok())
    })
}

/// `#N/A`, `#REF!` and the like stand where a block should, so they are not comments.
fn is_spreadsheet_error(cell: &str) -> bool {
    // Most languages write "not available" as two letters around a slash.
    let is_missing = cell == "#NV" || cell.chars().count() == 4 && cell.chars().nth(2) == Some('/');
    (is_missing || cell.ends_with(['!', '?']) && cell.len() > 2) && cell == cell.to_uppercase()
}

/// psql's `(12 rows)`, in any language, or the time that `\timing` prints.
fn is_footer(text: &str) -> bool {
    let inside = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    let is_count = |(count, rows): (&str, &str)| {
        // Korean puts a word for counting straight after the number.
        count.trim_end_matches('개').parse::<u64>().is_ok() && rows.chars().all(char::is_alphabetic)
    };
    inside.and_then(|text| text.split_once(' ')).is_some_and(is_count) || text.starts_with("Time: ")
}
