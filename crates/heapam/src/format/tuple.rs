//! Heap tuples: a 23-byte header, a null bitmap if any value is null, padding, then the values.

use std::fmt;

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::decode::{Values, decode_values};
use super::schema::{Align, Schema};
use super::slotted::{HEADER_SIZE, POINTER_SIZE};
use super::value::{Value, encode_nulls, encode_values, pad};
use super::{PAGE_SIZE, aligned};
use crate::{Damage, Error, Tid, Xid};

/// The size of a tuple without values, and where the values of a tuple without nulls start.
pub(crate) const MIN_TUPLE_SIZE: usize = aligned(size_of::<TupleHeader>());

/// The largest tuple that fits on a page, header included.
pub const MAX_TUPLE_SIZE: usize = PAGE_SIZE - aligned(HEADER_SIZE + POINTER_SIZE);

/// The most columns that a stored row can have.
const MAX_COLUMNS: usize = 1600;

/// Bits of [`TupleHeader::info`].
pub(crate) mod info {
    pub const HAS_NULLS: u16 = 0x0001;
    pub const HAS_VARIABLE: u16 = 0x0002;
    pub const HAS_EXTERNAL: u16 = 0x0004;
    pub const XMAX_KEY_SHARE: u16 = 0x0010;
    pub const COMMAND_PAIR: u16 = 0x0020;
    pub const XMAX_EXCLUSIVE: u16 = 0x0040;
    pub const XMAX_LOCK_ONLY: u16 = 0x0080;
    pub const XMIN_COMMITTED: u16 = 0x0100;
    pub const XMIN_ABORTED: u16 = 0x0200;
    pub const XMIN_FROZEN: u16 = XMIN_COMMITTED | XMIN_ABORTED;
    pub const XMAX_COMMITTED: u16 = 0x0400;
    pub const XMAX_VOID: u16 = 0x0800;
    pub const XMAX_MULTI: u16 = 0x1000;
    pub const FROM_UPDATE: u16 = 0x2000;
    pub const MOVED: u16 = 0xC000;
    pub const XMAX_BITS: u16 =
        XMAX_KEY_SHARE | XMAX_EXCLUSIVE | XMAX_LOCK_ONLY | XMAX_COMMITTED | XMAX_VOID | XMAX_MULTI;
}

/// Bits of [`TupleHeader::shape`].
pub(crate) mod shape {
    pub const COLUMN_COUNT: u16 = 0x07FF;
    pub const KEYS_UPDATED: u16 = 0x2000;
    pub const HOT_UPDATED: u16 = 0x4000;
    pub const HEAP_ONLY: u16 = 0x8000;
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct TupleHeader {
    pub xmin: U32,
    pub xmax: U32,
    pub command: U32,
    /// The row's next version, or this tuple itself.
    pub next: [u8; Tid::STORED_SIZE],
    pub shape: U16,
    pub info: U16,
    pub values_at: u8,
}

/// Which of a tuple's 8-byte words holds `shape`, `info` and `values_at`.
pub(crate) const LAYOUT_WORD: usize = 2;
/// The bits of that word that say where the values are, unless some are null.
pub(crate) const LAYOUT_BITS: u64 = layout_word(shape::COLUMN_COUNT as u64, info::HAS_NULLS, 0xFF);

#[inline(always)]
pub(crate) const fn layout_word(shape: u64, info: u16, values_at: u64) -> u64 {
    shape << 16 | (info as u64) << 32 | values_at << 48
}

/// The 8-byte word `index` of a tuple's header.
#[inline(always)]
pub(crate) fn word(tuple: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(tuple.as_chunks().0[index])
}

impl TupleHeader {
    #[inline(always)]
    pub fn of(tuple: &[u8]) -> &TupleHeader {
        match TupleHeader::ref_from_prefix(tuple) {
            Ok((header, _)) => header,
            Err(_) => unreachable!("a tuple's size was checked"),
        }
    }

    #[inline]
    pub fn of_mut(tuple: &mut [u8]) -> &mut TupleHeader {
        TupleHeader::mut_from_prefix(tuple).expect("a tuple's size was checked").0
    }

    #[inline(always)]
    pub fn has(&self, info_bits: u16) -> bool {
        self.info.get() & info_bits != 0
    }

    #[inline(always)]
    pub fn is_frozen(&self) -> bool {
        self.info.get() & info::XMIN_FROZEN == info::XMIN_FROZEN
    }

    /// Whether no index points at this tuple, which is then reached through its HOT chain.
    #[inline(always)]
    pub fn is_heap_only(&self) -> bool {
        self.shape.get() & shape::HEAP_ONLY != 0
    }

    /// Whether the header leaves it possible that a heap-only tuple replaced this one.
    #[inline(always)]
    pub fn is_hot_updated(&self) -> bool {
        self.shape.get() & shape::HOT_UPDATED != 0
            && !self.has(info::XMAX_VOID)
            && self.info.get() & info::XMIN_FROZEN != info::XMIN_ABORTED
    }

    /// Whether the tuple is frozen, names no other transaction, and is in no HOT chain.
    #[inline(always)]
    pub fn is_at_rest(&self) -> bool {
        self.is_frozen() && self.xmax == 0 && self.has(info::XMAX_VOID) && !self.is_heap_only()
    }

    /// Whether `xmax` only locks the row. A bare exclusive bit is how old releases said so.
    #[inline]
    pub fn is_only_locked(&self) -> bool {
        let kind = info::XMAX_MULTI | info::XMAX_EXCLUSIVE | info::XMAX_KEY_SHARE;
        self.has(info::XMAX_LOCK_ONLY) || self.info.get() & kind == info::XMAX_EXCLUSIVE
    }
}

/// One version of a row, borrowed from its page.
#[derive(Clone, Copy)]
pub struct Tuple<'a> {
    /// At least [`MIN_TUPLE_SIZE`] long.
    bytes: &'a [u8],
    tid: Tid,
}

impl<'a> Tuple<'a> {
    #[inline(always)]
    pub(crate) fn new(bytes: &'a [u8], tid: Tid) -> Self {
        Tuple { bytes, tid }
    }

    #[inline(always)]
    pub(crate) fn header(&self) -> &'a TupleHeader {
        TupleHeader::of(self.bytes)
    }

    /// Where this version is.
    #[inline(always)]
    pub fn tid(&self) -> Tid {
        self.tid
    }

    /// The tuple as stored, header included.
    #[inline(always)]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The transaction that wrote this version.
    #[inline(always)]
    pub fn xmin(&self) -> Xid {
        Xid(self.header().xmin.get())
    }

    /// The stored `xmax`: a deleter, a locker, a multixact or [`Xid::INVALID`].
    #[inline(always)]
    pub fn xmax(&self) -> Xid {
        Xid(self.header().xmax.get())
    }

    /// How many columns the table had when this version was written.
    #[inline(always)]
    fn column_count(&self) -> usize {
        usize::from(self.header().shape.get() & shape::COLUMN_COUNT)
    }

    /// The value of every column of `schema`, in order. An error is the last item.
    #[inline(always)]
    pub fn values<'s>(&self, schema: &'s Schema) -> Values<'a, 's> {
        let header = self.header();
        let stored = self.column_count();
        let bitmap_size = if header.has(info::HAS_NULLS) { stored.div_ceil(8) } else { 0 };
        let values_at = usize::from(header.values_at);
        let columns = schema.columns();
        if values_at != aligned(size_of::<TupleHeader>() + bitmap_size)
            || values_at > self.bytes.len()
        {
            return Values::damaged(columns, self.tid, "the tuple header has the wrong length");
        }
        let bitmap = &self.bytes[size_of::<TupleHeader>()..][..bitmap_size];
        decode_values(columns, stored, bitmap, &self.bytes[values_at..], self.tid)
    }

    /// Whether the tuple stores column `index`, has no nulls, and has the header length that goes
    /// with that. The three fields share a word, so this is one load and one comparison.
    #[inline(always)]
    pub(super) fn is_plain_through(&self, index: usize) -> bool {
        let least = layout_word(index as u64 + 1, 0, MIN_TUPLE_SIZE as u64);
        (word(self.bytes, LAYOUT_WORD) & LAYOUT_BITS).wrapping_sub(least)
            <= layout_word(shape::COLUMN_COUNT.into(), 0, 0)
    }

    /// How far a null bitmap pushes the values back, if it shows no null up to column `index`.
    #[inline(always)]
    pub(super) fn bitmap_overhang(&self, index: usize) -> Option<usize> {
        let (header, bitmap) = (self.header(), &self.bytes[size_of::<TupleHeader>()..]);
        let bits = bitmap.first_chunk().map_or(bitmap[0].into(), |&word| u64::from_le_bytes(word));
        let values_at = aligned(size_of::<TupleHeader>() + self.column_count().div_ceil(8));
        let present = header.has(info::HAS_NULLS)
            && usize::from(header.values_at) == values_at
            && index < self.column_count().min(bits.trailing_ones() as usize);
        present.then(|| values_at - MIN_TUPLE_SIZE)
    }

    #[cold]
    pub(crate) fn damage(&self, problem: &'static str) -> Damage {
        Damage::at(self.tid, problem)
    }
}

impl fmt::Debug for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tuple")
            .field("tid", &self.tid)
            .field("xmin", &self.xmin())
            .field("xmax", &self.xmax())
            .field("size", &self.bytes.len())
            .finish()
    }
}

/// Replaces `tuple` with a tuple of `values` that nobody has deleted. Its `xmin`, command and own
/// tuple id are left for the caller to set.
#[inline]
pub(crate) fn encode_tuple(
    schema: &Schema,
    values: &[Value<'_>],
    tuple: &mut Vec<u8>,
) -> Result<(), Error> {
    if values.len() > MAX_COLUMNS {
        return Err(Error::invalid(format!("a row has at most {MAX_COLUMNS} columns")));
    }
    tuple.clear();
    tuple.extend_from_slice(&[0; size_of::<TupleHeader>()]);
    let has_nulls = encode_nulls(values, tuple);
    pad(tuple, Align::Double);
    let values_at = tuple.len();
    let contents = encode_values(schema.columns(), values, MAX_TUPLE_SIZE, tuple)?;
    let header = TupleHeader::of_mut(tuple);
    header.shape.set(values.len() as u16);
    header.values_at = values_at as u8;
    header.info.set(
        info::XMAX_VOID
            | if has_nulls { info::HAS_NULLS } else { 0 }
            | if contents.variable { info::HAS_VARIABLE } else { 0 }
            | if contents.external { info::HAS_EXTERNAL } else { 0 },
    );
    Ok(())
}
