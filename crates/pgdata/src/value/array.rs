//! The text of an array, as `{{1,2},{NULL,4}}` or `[0:1]={"a b",c}`.
//!
//! ```text
//! | dimensions | where the elements start | their type | lengths | lower bounds | bitmap | elements |
//! ```
//!
//! Without nulls there is no bitmap, and the start is given as zero. Offsets count the value's
//! four-byte header, which we are not given.

use heapam::relation::aligned;
use heapam::{Column, Value, Width};

use super::pen::{Unwritten, Writer};
use super::{ResolvedType, Type};
use crate::format::{Malformed, u32_at};

const DAMAGED: Malformed = Malformed("an array is damaged");
const MAX_DIMENSIONS: usize = 6;
const VALUE_HEADER_SIZE: usize = 4;
const LENGTHS_AT: usize = 12;

/// The bytes that put an element in quotes.
static NEEDS_QUOTES: [bool; 256] = {
    let (mut table, mut rest): (_, &[u8]) = ([false; 256], b"\"\\{}, \t\n\r\x0B\x0C");
    while let [byte, others @ ..] = rest {
        (table[*byte as usize], rest) = (true, others);
    }
    table
};

/// What an array holds.
#[derive(Debug)]
pub(super) struct Element {
    pub(super) ty: ResolvedType,
    pub(super) storage: Column,
}

/// An array's elements, in order.
struct Elements<'a> {
    /// A clear bit marks a null. `None` if there is none.
    bitmap: Option<&'a [u8]>,
    data: &'a [u8],
    storage: Column,
    index: usize,
    offset: usize,
}

impl<'a> Elements<'a> {
    /// The next element's bytes, or `None` for null.
    #[inline(always)]
    fn next(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        let index = self.index;
        self.index += 1;
        if let Some(bitmap) = self.bitmap
            && bitmap.get(index / 8).ok_or(DAMAGED)? >> (index % 8) & 1 == 0
        {
            return Ok(None);
        }
        let rest = self.data.get(self.offset..).ok_or(DAMAGED)?;
        let (bytes, size) = match self.storage.width {
            Width::Fixed(width) => (rest.get(..width.into()).ok_or(DAMAGED)?, width.into()),
            _ => match Value::parse_variable(rest) {
                Some((Value::Bytes(bytes), size)) => (bytes, size),
                _ => return Err(DAMAGED),
            },
        };
        self.offset = self.storage.align.round_up(self.offset + size);
        Ok(Some(bytes))
    }
}

#[inline(never)]
pub(super) fn write(element: &Element, array: &[u8], room: &mut [u8]) -> Result<usize, Unwritten> {
    let mut out = Writer::new(room);
    let dimensions = u32_at(array, 0)? as usize;
    if dimensions > MAX_DIMENSIONS {
        return Err(DAMAGED.into());
    }
    let (mut lengths, mut lower_bounds) = ([0; MAX_DIMENSIONS], [1; MAX_DIMENSIONS]);
    for dimension in 0..dimensions {
        lengths[dimension] = u32_at(array, LENGTHS_AT + 4 * dimension)?;
        let lower_bound = u32_at(array, LENGTHS_AT + 4 * (dimensions + dimension))?;
        lower_bounds[dimension] = lower_bound.cast_signed();
    }
    let lengths = &lengths[..dimensions];
    if lengths.is_empty() || lengths.contains(&0) {
        return out.put(b"{}").map(|()| out.len);
    }
    if lower_bounds != [1; MAX_DIMENSIONS] {
        for (&length, lower) in lengths.iter().zip(lower_bounds) {
            let upper = i64::from(lower) + i64::from(length) - 1;
            out.put(format!("[{lower}:{upper}]").as_bytes())?;
        }
        out.put(b"=")?;
    }
    let header_end = LENGTHS_AT + 8 * dimensions;
    let (bitmap, start) = match u32_at(array, 4)? as usize {
        0 => (None, aligned(VALUE_HEADER_SIZE + header_end) - VALUE_HEADER_SIZE),
        offset => {
            let start = offset.saturating_sub(VALUE_HEADER_SIZE);
            (Some(array.get(header_end..start).ok_or(DAMAGED)?), start)
        }
    };
    let data = array.get(start..).ok_or(DAMAGED)?;
    let mut elements = Elements { bitmap, data, storage: element.storage, index: 0, offset: 0 };
    put_dimensions(&mut out, lengths, &mut elements, &element.ty)?;
    Ok(out.len)
}

/// Writes the next elements within braces, for each of `lengths`, none of which is zero.
fn put_dimensions(
    out: &mut Writer<'_>,
    lengths: &[u32],
    elements: &mut Elements<'_>,
    ty: &ResolvedType,
) -> Result<(), Unwritten> {
    use Type::{Bool, Float4, Float8, Int2, Int4, Int8, Numeric, Oid, Uuid};
    let is_bare =
        matches!(ty.ty(), Bool | Int2 | Int4 | Int8 | Oid | Float4 | Float8 | Numeric | Uuid);
    out.put(b"{")?;
    for _ in 0..lengths[0] {
        if lengths.len() > 1 {
            put_dimensions(out, &lengths[1..], elements, ty)?;
        } else if let Some(bytes) = elements.next()? {
            let start = out.len;
            out.nest(|room| ty.write(bytes, room))?;
            if !is_bare {
                quote_if_needed(out, start)?;
            }
        } else {
            out.put(b"NULL")?;
        }
        out.put(b",")?;
    }
    out.len -= 1;
    out.put(b"}")
}

/// Puts what was written from `start` on in quotes, if it could be misread without them.
#[inline(always)]
fn quote_if_needed(out: &mut Writer<'_>, start: usize) -> Result<(), Unwritten> {
    let text = out.since(start);
    let has_special = text.iter().fold(false, |any, &byte| any | NEEDS_QUOTES[usize::from(byte)]);
    if !has_special && !text.is_empty() && !text.eq_ignore_ascii_case(b"NULL") {
        return Ok(());
    }
    let is_escaped = |byte: u8| byte == b'"' || byte == b'\\';
    let (mut unmoved, mut escapes) = (text.len(), text.iter().filter(|&&b| is_escaped(b)).count());
    out.ahead(escapes + 2)?;
    out.len += escapes + 2;
    // From the end, each byte moves right by the opening quote and the backslashes up to it.
    let text = out.since(start);
    text[unmoved + escapes + 1] = b'"';
    while escapes > 0 {
        unmoved -= 1;
        let byte = text[unmoved];
        text[unmoved + escapes + 1] = byte;
        if is_escaped(byte) {
            text[unmoved + escapes] = b'\\';
            escapes -= 1;
        }
    }
    text.copy_within(..unmoved, 1);
    text[0] = b'"';
    Ok(())
}
