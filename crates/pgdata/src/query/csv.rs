//! Rows as `COPY ... (FORMAT csv)` prints them.

use heapam::{Schema, Value, Values};

use super::row::{Reader, Row};
use crate::Type;
use crate::error::Fault;
use crate::toast::Unpacker;
use crate::value::Text;

/// The columns to print.
pub(super) struct Csv {
    columns: Vec<Reader>,
    /// Unless one walk along a row meets them in order, how many values are collected first.
    collected: usize,
}

impl Csv {
    pub(super) fn new(columns: Vec<Reader>) -> Self {
        let in_order = columns.is_sorted_by(|left, right| left.position < right.position);
        let reach = columns.iter().map(|column| column.position + 1).max().unwrap_or(0);
        Self { columns, collected: if in_order { 0 } else { reach } }
    }

    #[inline(always)]
    pub(super) fn push<'r>(
        &self,
        row: impl Row<'r>,
        schema: &Schema,
        unpacker: &mut Unpacker<'_>,
        text: &mut Text<'_>,
    ) -> Result<(), Fault> {
        let start = text.len;
        let (mut values, mut position) = (row.values(schema), 0);
        let collected = match self.collected {
            0 => Vec::new(),
            count => collect(row.values(schema), count)?,
        };
        for column in &self.columns {
            let value = match collected.get(column.position) {
                Some(&value) => value,
                None => loop {
                    let value = values.next().expect("the schema has the column")?;
                    position += 1;
                    if position > column.position {
                        break value;
                    }
                },
            };
            push_field(column, value, unpacker, text)?;
        }
        // The last comma goes. Alone on a line, `\.` would mark the end of the data.
        text.len -= usize::from(!self.columns.is_empty());
        if text.len - start == 2 && text.buffer[start..text.len] == *b"\\." {
            text.len = quote(text.buffer, start, text.len);
        }
        text.push(b"\n");
        Ok(())
    }
}

#[inline(never)]
fn collect<'r>(values: Values<'r, '_>, count: usize) -> Result<Vec<Value<'r>>, Fault> {
    let mut collected = Vec::with_capacity(count);
    for value in values.take(count) {
        collected.push(value?);
    }
    Ok(collected)
}

/// Appends a field and a comma.
#[inline(always)]
fn push_field(
    column: &Reader,
    value: Value<'_>,
    unpacker: &mut Unpacker<'_>,
    text: &mut Text<'_>,
) -> Result<(), Fault> {
    if let Some(bytes) = unpacker.unpack(value, column.missing.as_deref())? {
        let start = text.len;
        column.ty.write(bytes, text)?;
        // Only text can be empty or hold one of CSV's special characters.
        let special = match column.ty {
            Type::Text | Type::PaddedText => needs_quotes(bytes),
            Type::Name | Type::Char => needs_quotes(&text.buffer[start..text.len]),
            _ => false,
        };
        if special {
            text.len = quote(text.buffer, start, text.len);
        }
    }
    text.push(b",");
    Ok(())
}

/// Empty text is quoted to tell it from null.
#[inline]
fn needs_quotes(text: &[u8]) -> bool {
    let special = |byte: u8| (byte == b',') | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
    // With no early exit and a constant length, this is a handful of vector instructions.
    let any = |chunk: &[u8; 16]| chunk.iter().fold(false, |found, &byte| found | special(byte));
    match (text.last_chunk(), text.first_chunk::<8>().zip(text.last_chunk::<8>())) {
        (Some(last), _) => any(last) || text.as_chunks().0.iter().any(any),
        (None, Some((first, last))) => any([*first, *last].as_flattened().as_array().expect("16")),
        (None, None) => text.is_empty() || text.iter().any(|&byte| special(byte)),
    }
}

/// Puts quotes around `out[start..end]`, doubles those within it, and returns its new end.
fn quote(out: &mut Vec<u8>, start: usize, mut end: usize) -> usize {
    let mut added = 1 + memchr::memchr_iter(b'"', &out[start..end]).count();
    let closing = end + added;
    out.resize(out.len().max(closing + 1), 0);
    out[closing] = b'"';
    // From the back, each stretch that begins with a quote moves by the quotes added before it.
    while added > 1 {
        let found = memchr::memrchr(b'"', &out[start..end]).expect("the quotes were counted");
        out.copy_within(start + found..end, start + found + added);
        added -= 1;
        end = start + found;
        out[end + added] = b'"';
    }
    out.copy_within(start..end, start + 1);
    out[start] = b'"';
    closing + 1
}
