//! The text of an array, as `{{1,2},{NULL,4}}` or `[0:1]={"a b",c}`.
//!
//! ```text
//! | dimensions | where the elements start | their type | lengths | lower bounds | bitmap | elements |
//! ```
//!
//! Without nulls there is no bitmap, and the start is given as zero. Offsets count the value's
//! four-byte header, which we are not given.

use std::ops::Range;

use heapam::relation::aligned;
use heapam::{Column, Value, Width};
use wide::u8x16;

use super::pen::{PIECE, Unwritten, Writer, first_piece};
use super::{ResolvedType, Type};
use crate::format::{Malformed, u32_at};

const DAMAGED: Malformed = Malformed("an array is damaged");
const MAX_DIMENSIONS: usize = 6;
const VALUE_HEADER_SIZE: usize = 4;
const LENGTHS_AT: usize = 12;

/// What an array holds.
#[derive(Debug)]
pub(super) struct Element {
    pub(super) ty: ResolvedType,
    pub(super) storage: Column,
}

/// An array's elements, in order.
#[derive(Clone, Copy)]
struct Elements<'a> {
    /// A clear bit marks a null. `None` if there is none.
    bitmap: Option<&'a [u8]>,
    data: &'a [u8],
    index: usize,
    offset: usize,
}

impl<'a> Elements<'a> {
    /// Where in `data` the next element's bytes are, or `None` for null.
    #[inline(always)]
    fn next(&mut self, storage: Column) -> Result<Option<Range<usize>>, Malformed> {
        let index = self.index;
        self.index += 1;
        if let Some(bitmap) = self.bitmap
            && bitmap.get(index / 8).ok_or(DAMAGED)? >> (index % 8) & 1 == 0
        {
            return Ok(None);
        }
        let rest = self.data.get(self.offset..).ok_or(DAMAGED)?;
        let (bytes, size) = match storage.width {
            Width::Fixed(width) => (rest.get(..width.into()).ok_or(DAMAGED)?, width.into()),
            _ => match Value::parse_variable(rest) {
                Some((Value::Bytes(bytes), size)) => (bytes, size),
                _ => return Err(DAMAGED),
            },
        };
        let end = self.offset + size;
        self.offset = storage.align.round_up(end);
        Ok(Some(end - bytes.len()..end))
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
    let mut elements = Elements { bitmap, data, index: 0, offset: 0 };
    out.nest(|room| write_dimensions(lengths, &mut elements, element, room))?;
    Ok(out.len)
}

/// Writes the next elements within braces, for each of `lengths`, none of which is zero.
fn write_dimensions(
    lengths: &[u32],
    elements: &mut Elements<'_>,
    element: &Element,
    room: &mut [u8],
) -> Result<usize, Unwritten> {
    let (count, inner) = (lengths[0], &lengths[1..]);
    let mut out = Writer::new(room);
    out.put(b"{")?;
    // The commonest types have loops of their own. Numbers never need quotes.
    macro_rules! numbers {
        ($ty:expr) => {
            put_each(
                &mut out,
                count,
                elements,
                $ty.storage(),
                #[inline(always)]
                |out, data, at| {
                    out.nest(
                        #[inline(always)]
                        |room| $ty.write(&data[at], room),
                    )
                },
            )?
        };
    }
    match element.ty.ty() {
        _ if !inner.is_empty() => {
            for _ in 0..count {
                out.nest(|room| write_dimensions(inner, elements, element, room))?;
                out.put(b",")?;
            }
        }
        Type::Int4 => numbers!(Type::Int4),
        Type::Int8 => numbers!(Type::Int8),
        Type::Float8 => numbers!(Type::Float8),
        Type::Text => put_each(&mut out, count, elements, Column::TEXT, put_text)?,
        _ => put_each(&mut out, count, elements, element.storage, |out, data, at| {
            let start = out.len;
            out.nest(|room| element.ty.write(&data[at], room))?;
            let text = out.since(start);
            if needs_quotes(text, text.len()).0 { quote(out, start) } else { Ok(()) }
        })?,
    }
    out.len -= 1;
    out.put(b"}")?;
    Ok(out.len)
}

/// Writes `count` elements, by `put` unless they are null, each with a comma after it.
#[inline(always)]
fn put_each(
    out: &mut Writer<'_>,
    count: u32,
    elements: &mut Elements<'_>,
    storage: Column,
    put: impl Fn(&mut Writer<'_>, &[u8], Range<usize>) -> Result<(), Unwritten>,
) -> Result<(), Unwritten> {
    // A copy stays in registers.
    let mut own = *elements;
    for _ in 0..count {
        match own.next(storage)? {
            Some(at) => put(out, own.data, at)?,
            None => out.put(b"NULL")?,
        }
        out.put(b",")?;
    }
    *elements = own;
    Ok(())
}

/// Whether the first `len` of `bytes` could be misread without quotes, and whether some of them
/// need a backslash too.
#[inline(always)]
fn needs_quotes(bytes: &[u8], len: usize) -> (bool, bool) {
    let (mut special, mut escaped) = (0, 0);
    for at in (0..len).step_by(PIECE) {
        let piece = u8x16::from_array(first_piece(&bytes[at..]));
        let is = |byte| piece.simd_eq(u8x16::splat(byte));
        let is_control_space =
            piece.max(u8x16::splat(b'\t')).min(u8x16::splat(b'\r')).simd_eq(piece);
        let within = (1 << PIECE.min(len - at)) - 1;
        special |=
            (is(b'{') | is(b'}') | is(b',') | is(b' ') | is_control_space).to_bitmask() & within;
        escaped |= (is(b'"') | is(b'\\')).to_bitmask() & within;
    }
    let is_null =
        bytes[..len].as_array().is_some_and(|word| word.map(|byte| byte | 0x20) == *b"null");
    ((special | escaped != 0) | (len == 0) | is_null, escaped != 0)
}

#[inline(always)]
fn put_text(out: &mut Writer<'_>, data: &[u8], at: Range<usize>) -> Result<(), Unwritten> {
    let (bytes, len) = (&data[at.start..], at.len());
    let (is_quoted, has_escapes) = needs_quotes(bytes, len);
    if has_escapes {
        let start = out.len;
        out.put(&data[at])?;
        return quote(out, start);
    }
    // Both quotes are written in any case, and passed over if they are not wanted.
    let (room, quotes) = (out.ahead(len + PIECE + 2)?, usize::from(is_quoted));
    room[0] = b'"';
    for at in (0..len).step_by(PIECE) {
        room[quotes + at..][..PIECE].copy_from_slice(&first_piece(&bytes[at..]));
    }
    room[quotes + len] = b'"';
    out.len += len + 2 * quotes;
    Ok(())
}

/// Puts what was written from `start` on in quotes.
#[inline(always)]
fn quote(out: &mut Writer<'_>, start: usize) -> Result<(), Unwritten> {
    let is_escaped = |byte: u8| byte == b'"' || byte == b'\\';
    let text = out.since(start);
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
