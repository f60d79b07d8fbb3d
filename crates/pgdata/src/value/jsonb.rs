//! The text of a `jsonb`.
//!
//! ```text
//! container:  | header: kind, count | an entry for each child | the children's bytes |
//! entry:      | is an offset (1 bit) | type (3) | the child's length, or where it ends (28) |
//! ```
//!
//! An object's children are all its keys and then all its values. A number or a container starts
//! at a multiple of four, and its length counts the padding. A document that is one scalar is an
//! array with a flag.
//!
//! Documents nest deeper than a thread's stack allows, so the walk keeps a stack of its own. No two
//! children may overlap, which keeps the work in proportion to the bytes.

use heapam::Value;
use smallvec::SmallVec;
use wide::u8x16;

use super::numeric::Numeric;
use super::pen::{PIECE, Unwritten, Writer, first_piece};
use crate::format::{Malformed, u32_at};

const DAMAGED: Malformed = Malformed("a jsonb value is damaged");

// In a header and in an entry.
const NUMBER_MASK: u32 = (1 << 28) - 1;
const ENDS_AT: u32 = 1 << 31;

// The top four bits of a header.
const OBJECT: u32 = 2;
const ARRAY: u32 = 4;
const LONE_SCALAR: u32 = 5;

// An entry's type.
const STRING: u32 = 0;
const NUMBER: u32 = 1;
const FALSE: u32 = 2;
const TRUE: u32 = 3;
const NULL: u32 = 4;
const CONTAINER: u32 = 5;

/// A child's type, and where in the document its bytes are.
struct Child {
    kind: u32,
    start: usize,
    end: usize,
}

/// A run of a container's children: the next entry, and where that child starts.
#[derive(Clone, Copy)]
struct Children {
    entry: usize,
    start: usize,
}

/// A container that is being printed. Its places are in the whole document.
#[derive(Clone, Copy)]
struct Container {
    kind: u32,
    left: u32,
    keys: Children,
    values: Children,
    /// Where the children's bytes start, and where they must end.
    data: usize,
    end: usize,
}

impl Container {
    #[inline(always)]
    fn open(document: &[u8], start: usize, end: usize) -> Result<Self, Malformed> {
        let header = u32_at(document, start)?;
        let (kind, count) = (header >> 28, header & NUMBER_MASK);
        let entries = match (kind, count) {
            (OBJECT, _) => 2 * count as usize,
            (ARRAY, _) => count as usize,
            (LONE_SCALAR, 1) if start == 0 => 1,
            _ => return Err(DAMAGED),
        };
        let data = start + 4 + 4 * entries;
        if data > end {
            return Err(DAMAGED);
        }
        let first = Children { entry: start + 4, start: data };
        let mut container = Self { kind, left: count, keys: first, values: first, data, end };
        if kind == OBJECT {
            let mut values = first;
            for _ in 0..count {
                container.take(document, &mut values)?;
            }
            container.values = values;
        }
        Ok(container)
    }

    #[inline(always)]
    fn take(&self, document: &[u8], children: &mut Children) -> Result<Child, Malformed> {
        let (entry, start) = (u32_at(document, children.entry)?, children.start);
        let end =
            (entry & NUMBER_MASK) as usize + if entry & ENDS_AT == 0 { start } else { self.data };
        if end < start || end > self.end {
            return Err(DAMAGED);
        }
        *children = Children { entry: children.entry + 4, start: end };
        Ok(Child { kind: entry >> 28 & 7, start, end })
    }

    /// Its opening and its closing bracket, if it shows any.
    #[inline(always)]
    fn brackets(&self) -> Option<&'static [u8; 2]> {
        (self.kind != LONE_SCALAR).then_some(if self.kind == OBJECT { b"{}" } else { b"[]" })
    }
}

#[inline(never)]
pub(super) fn write(document: &[u8], room: &mut [u8]) -> Result<usize, Unwritten> {
    let mut out = Writer::new(room);
    let mut outer = SmallVec::<[Container; 8]>::new();
    let mut current = Container::open(document, 0, document.len())?;
    current.brackets().map_or(Ok(()), |&[open, _]| out.put(&[open]))?;
    loop {
        if current.left == 0 {
            current.brackets().map_or(Ok(()), |&[_, close]| out.put(&[close]))?;
            let Some(parent) = outer.pop() else { return Ok(out.len) };
            current = parent;
        } else {
            let Container { mut keys, mut values, .. } = current;
            if current.kind == OBJECT {
                let key = current.take(document, &mut keys)?;
                if key.kind != STRING {
                    return Err(DAMAGED.into());
                }
                put_string(&mut out, document, key)?;
                out.put(b"\": ")?;
            }
            let value = current.take(document, &mut values)?;
            current = Container { left: current.left - 1, keys, values, ..current };
            let aligned = value.start.next_multiple_of(4);
            match value.kind {
                STRING => {
                    put_string(&mut out, document, value)?;
                    out.put(b"\"")?;
                }
                NUMBER => match document.get(aligned..value.end).and_then(Value::parse_variable) {
                    Some((Value::Bytes(bytes), _)) => {
                        let number = Numeric::parse(bytes)?;
                        out.len += number.write(out.ahead(number.room())?);
                    }
                    _ => return Err(DAMAGED.into()),
                },
                FALSE => out.put(b"false")?,
                TRUE => out.put(b"true")?,
                NULL => out.put(b"null")?,
                CONTAINER => {
                    outer.push(current);
                    current = Container::open(document, aligned, value.end)?;
                    current.brackets().map_or(Ok(()), |&[open, _]| out.put(&[open]))?;
                    continue;
                }
                _ => return Err(DAMAGED.into()),
            }
        }
        if current.left > 0 {
            out.put(b", ")?;
        }
    }
}

/// Writes a string but for its closing quote, a vector at a time up to each byte that needs an
/// escape.
#[inline(always)]
fn put_string(out: &mut Writer<'_>, document: &[u8], string: Child) -> Result<(), Unwritten> {
    let Child { start: mut at, end, .. } = string;
    out.put(b"\"")?;
    loop {
        let piece = first_piece(&document[at..]);
        out.ahead(PIECE)?.copy_from_slice(&piece);
        let bytes = u8x16::from_array(piece);
        let escaped = bytes.simd_eq(u8x16::splat(b'"'))
            | bytes.simd_eq(u8x16::splat(b'\\'))
            | bytes.min(u8x16::splat(0x1F)).simd_eq(bytes);
        let (plain, left) =
            ((escaped.to_bitmask() | 1 << PIECE).trailing_zeros() as usize, end - at);
        // Here the next place follows from the length alone, and does not wait for the search.
        if plain >= left {
            out.len += left;
            return Ok(());
        }
        (out.len, at) = (out.len + plain, at + plain);
        if plain < PIECE {
            put_escape(out, document[at])?;
            at += 1;
        }
    }
}

#[inline(always)]
fn put_escape(out: &mut Writer<'_>, byte: u8) -> Result<(), Unwritten> {
    let letter = match byte {
        b'"' | b'\\' => byte,
        0x08 => b'b',
        0x0C => b'f',
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        _ => {
            let [high, low] =
                [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[digit as usize]);
            return out.put(&[b'\\', b'u', b'0', b'0', high, low]);
        }
    };
    out.put(&[b'\\', letter])
}
