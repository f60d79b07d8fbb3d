//! Rows as `COPY ... (FORMAT csv)` prints them.

use heapam::{Schema, Value};
use smallvec::SmallVec;

use super::row::{Reader, Row};
use crate::Type;
use crate::error::Fault;
use crate::toast::Unpacker;

/// The columns to print.
pub(super) struct Csv {
    columns: Vec<Reader>,
    /// Whether one walk along a row meets them in order.
    ascending: bool,
    /// How many of a row's values that walk covers.
    reach: usize,
}

impl Csv {
    pub(super) fn new(columns: Vec<Reader>) -> Self {
        let ascending = columns.is_sorted_by(|left, right| left.position < right.position);
        let reach = columns.iter().map(|column| column.position + 1).max().unwrap_or(0);
        Self { columns, ascending, reach }
    }

    #[inline(always)]
    pub(super) fn push<'r>(
        &self,
        row: impl Row<'r>,
        schema: &Schema,
        unpacker: &mut Unpacker<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let start = out.len();
        let values = row.values(schema);
        if self.ascending {
            let (mut values, mut position) = (values, 0);
            for column in &self.columns {
                let value = loop {
                    let value = values.next().expect("the schema has the column")?;
                    position += 1;
                    if position > column.position {
                        break value;
                    }
                };
                push_field(column, value, unpacker, out)?;
            }
        } else {
            let values: SmallVec<[Value<'_>; 32]> =
                values.take(self.reach).collect::<Result<_, _>>()?;
            for column in &self.columns {
                push_field(column, values[column.position], unpacker, out)?;
            }
        }
        match &mut out[start..] {
            // Alone on a line, this would mark the end of the data.
            [b'\\', b'.', b','] => {
                out.truncate(start);
                out.extend_from_slice(b"\"\\.\"\n");
            }
            [.., comma] => *comma = b'\n',
            [] => out.push(b'\n'),
        }
        Ok(())
    }
}

/// Appends a field and a comma.
#[inline(always)]
fn push_field(
    column: &Reader,
    value: Value<'_>,
    unpacker: &mut Unpacker<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    if let Some(bytes) = unpacker.unpack(value, column.missing.as_deref())? {
        // Where an arm names the type, the match inside `print` is compiled away. Only text can be
        // empty or hold one of CSV's special characters.
        match column.ty {
            Type::Int4 => Type::Int4.print(bytes, out)?,
            Type::Int8 => Type::Int8.print(bytes, out)?,
            Type::Text | Type::PaddedText if !needs_quotes(bytes) => out.extend_from_slice(bytes),
            ty @ (Type::Text | Type::PaddedText | Type::Name | Type::Char) => {
                push_quoted_if_needed(ty, bytes, out)?;
            }
            ty => ty.print(bytes, out)?,
        }
    }
    out.push(b',');
    Ok(())
}

fn push_quoted_if_needed(ty: Type, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    let start = out.len();
    ty.print(bytes, out)?;
    if needs_quotes(&out[start..]) {
        quote(out, start);
    }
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

/// Puts quotes around the end of `out`, from `start`, and doubles those within it.
fn quote(out: &mut Vec<u8>, start: usize) {
    let mut end = out.len();
    let mut added = 1 + memchr::memchr_iter(b'"', &out[start..]).count();
    out.resize(end + added + 1, b'"');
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
}
