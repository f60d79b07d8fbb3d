//! Index tuples: a tuple id, a word of size and flags, a null bitmap if any key is null, the keys.
//!
//! | Kind | The tuple id's block | Its slot | After the keys |
//! |---|---|---|---|
//! | Entry | the row's | the row's | |
//! | Posting list | where the list starts | a flag, and the list's length | the rows' tuple ids |
//! | Pivot | the child | how many keys are kept | a tuple id, if the keys alone do not separate |

use heapam::relation::{aligned, decode_values, encode_nulls, encode_values};
use heapam::{Column, Damage, Error, Schema, Tid, Value, Values};

pub(crate) const TUPLE_HEADER_SIZE: usize = 8;
/// The most columns that an index can have.
pub const MAX_COLUMNS: usize = 32;
/// The largest entry: three, grown into pivots, must fit on a page.
pub const MAX_ENTRY_SIZE: usize = 2704;
/// What a pivot's tuple id adds to its size.
pub(crate) const TIE_BREAK_SIZE: usize = aligned(Tid::STORED_SIZE);

const HEADER_AND_BITMAP_SIZE: usize = aligned(TUPLE_HEADER_SIZE + MAX_COLUMNS / 8);

// In the word of size and flags.
const SIZE: u16 = 0x1FFF;
const NOT_PLAIN: u16 = 0x2000;
const HAS_VARIABLE: u16 = 0x4000;
const HAS_NULLS: u16 = 0x8000;

// In the slot of a tuple that is not a plain entry.
const COUNT: u16 = 0x0FFF;
const HAS_TIE_BREAK: u16 = 0x1000;
const POSTING: u16 = 0x2000;

/// An entry, a posting list or a pivot.
#[derive(Clone, Copy, Debug)]
pub struct IndexTuple<'a> {
    header: &'a [u8; TUPLE_HEADER_SIZE],
    bytes: &'a [u8],
    place: Tid,
}

impl<'a> IndexTuple<'a> {
    /// Checks the tuple `bytes`, found at `place` in the index.
    #[inline(always)]
    pub(crate) fn parse(bytes: &'a [u8], place: Tid) -> Result<Self, Damage> {
        if let Some(header) = bytes.first_chunk() {
            let tuple = IndexTuple { header, bytes, place };
            if usize::from(tuple.info() & SIZE) == bytes.len() {
                return Ok(tuple);
            }
        }
        Err(Damage::at(place, "the tuple and its line pointer differ in size"))
    }

    /// The tuple at the start of `bytes`, which was checked or made by us.
    #[inline]
    pub(crate) fn at_start_of(bytes: &'a [u8], place: Tid) -> Self {
        let header = bytes.first_chunk().expect("a tuple has a header");
        let size = IndexTuple { header, bytes, place }.info() & SIZE;
        IndexTuple { header, bytes: &bytes[..size.into()], place }
    }

    #[inline(always)]
    fn info(&self) -> u16 {
        u16::from_le_bytes([self.header[6], self.header[7]])
    }

    #[inline(always)]
    fn id(&self) -> Tid {
        let [tid @ .., _, _] = *self.header;
        Tid::from_bytes(tid)
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Where in the index the tuple is.
    #[inline(always)]
    pub fn place(&self) -> Tid {
        self.place
    }

    #[inline(always)]
    pub(super) fn is_pivot(&self) -> bool {
        self.info() & NOT_PLAIN != 0 && self.id().slot & POSTING == 0
    }

    /// The page that a pivot of an inner page leads to.
    #[inline]
    pub(super) fn child(&self) -> u32 {
        self.id().block
    }

    /// Appends the tuple ids of an entry's or a posting list's rows.
    #[inline(always)]
    pub(super) fn append_tids(&self, tids: &mut Vec<Tid>) -> Result<(), Damage> {
        if self.info() & NOT_PLAIN == 0 {
            tids.push(self.id());
            return Ok(());
        }
        let Tid { block: start, slot } = self.id();
        let size = usize::from(slot & COUNT) * Tid::STORED_SIZE;
        match self.bytes.get(start as usize..) {
            Some(list) if size > 0 && start >= 8 && list.len() == aligned(size) => {
                tids.extend(list[..size].as_chunks().0.iter().map(|&tid| Tid::from_bytes(tid)));
                Ok(())
            }
            _ => Err(Damage::at(self.place, "the posting list does not fill its tuple")),
        }
    }

    /// The first key, which is `width` bytes wide, if no walk over the values is needed to find it.
    #[inline(always)]
    pub(crate) fn first_key(&self, width: usize) -> Option<&'a [u8]> {
        let is_stored = self.info() & HAS_NULLS == 0
            && (self.info() & NOT_PLAIN == 0 || self.id().slot & COUNT != 0);
        self.bytes.get(TUPLE_HEADER_SIZE..TUPLE_HEADER_SIZE + width).filter(|_| is_stored)
    }

    /// The value of each column of `schema`, which is the [index's](crate::BTree::schema). The
    /// columns that a pivot has dropped are [`Value::Missing`].
    #[inline(always)]
    pub fn values<'s>(&self, schema: &'s Schema) -> Values<'a, 's> {
        let stored = if self.is_pivot() { (self.id().slot & COUNT).into() } else { usize::MAX };
        let start =
            if self.info() & HAS_NULLS == 0 { TUPLE_HEADER_SIZE } else { HEADER_AND_BITMAP_SIZE };
        let bitmap = self.bytes.get(TUPLE_HEADER_SIZE..start).unwrap_or_default();
        let data = self.bytes.get(start..).unwrap_or_default();
        decode_values(schema.columns(), stored, bitmap, data, self.place)
    }
}

/// The tuple id in a tuple's header, if that is a plain entry of `size` bytes.
#[inline(always)]
pub(crate) fn plain_entry(header: [u8; TUPLE_HEADER_SIZE], size: usize) -> Option<Tid> {
    let word = u64::from_le_bytes(header);
    let tid = Tid::new((word as u32).rotate_left(16), (word >> 32) as u16);
    // No item is so large that its size has the flag's bit.
    (usize::from((word >> 48) as u16 & (SIZE | NOT_PLAIN)) == size).then_some(tid)
}

/// Replaces `out` with the entry that has these keys and points at `tid`.
#[inline]
pub(crate) fn encode_entry(
    columns: &[Column],
    keys: &[Value<'_>],
    tid: Tid,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    out.clear();
    out.extend([0; TUPLE_HEADER_SIZE]);
    let mut flags = 0;
    if encode_nulls(keys, out) {
        out.resize(HEADER_AND_BITMAP_SIZE, 0);
        flags |= HAS_NULLS;
    }
    if encode_values(columns, keys, MAX_ENTRY_SIZE, out)?.variable {
        flags |= HAS_VARIABLE;
    }
    close(out, tid, flags);
    Ok(())
}

/// Turns the entry in `tuple` into a posting list of `tids`.
pub(crate) fn make_posting_list(tuple: &mut Vec<u8>, tids: impl ExactSizeIterator<Item = Tid>) {
    let id = Tid::new(tuple.len() as u32, tids.len() as u16 | POSTING);
    tuple.extend(tids.flat_map(Tid::to_bytes));
    close(tuple, id, NOT_PLAIN);
}

/// Turns the entry in `tuple`, which has `keys` keys, into a pivot.
pub(crate) fn make_pivot(tuple: &mut Vec<u8>, keys: usize, tie_break: Option<Tid>) {
    let mut count = keys as u16;
    if let Some(tid) = tie_break {
        tuple.extend([0; TIE_BREAK_SIZE - Tid::STORED_SIZE]);
        tuple.extend(tid.to_bytes());
        count |= HAS_TIE_BREAK;
    }
    close(tuple, Tid::new(0, count), NOT_PLAIN);
}

/// The pivot without keys, with which an inner page starts.
pub(crate) fn lowest_pivot() -> Vec<u8> {
    let mut tuple = vec![0; TUPLE_HEADER_SIZE];
    make_pivot(&mut tuple, 0, None);
    tuple
}

pub(crate) fn set_child(pivot: &mut [u8], child: u32) {
    pivot[..4].copy_from_slice(&Tid::new(child, 0).to_bytes()[..4]);
}

/// Pads `tuple`, and stores its tuple id, its size and further `flags`.
#[inline]
fn close(tuple: &mut Vec<u8>, id: Tid, flags: u16) {
    tuple.resize(aligned(tuple.len()), 0);
    let info = u16::from_le_bytes([tuple[6], tuple[7]]) & !SIZE | flags | tuple.len() as u16;
    tuple[..6].copy_from_slice(&id.to_bytes());
    tuple[6..8].copy_from_slice(&info.to_le_bytes());
}
