//! The slotted page that heaps, B-trees and visibility maps share.
//!
//! ```text
//! 0        24              lower          upper            special    8192
//! | header | line pointers ->|    free     |<- items        | the index's |
//! ```

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{PAGE_SIZE, aligned};
use crate::{Damage, Lsn};

/// The size of the page header in bytes.
pub const HEADER_SIZE: usize = size_of::<Header>();
/// The size of a line pointer in bytes.
pub const POINTER_SIZE: usize = 4;

pub(crate) const HAS_UNUSED: u16 = 0x1;
pub(crate) const FULL: u16 = 0x2;
pub(crate) const ALL_VISIBLE: u16 = 0x4;
const KNOWN_FLAGS: u16 = HAS_UNUSED | FULL | ALL_VISIBLE;
const SIZE_AND_VERSION: u16 = PAGE_SIZE as u16 | 4;

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct Header {
    pub lsn_high: U32,
    pub lsn_low: U32,
    pub checksum: U16,
    pub flags: U16,
    pub lower: U16,
    pub upper: U16,
    pub special: U16,
    pub size_and_version: U16,
    pub prune_xid: U32,
}

impl Header {
    #[inline]
    pub fn of(page: &[u8; PAGE_SIZE]) -> &Header {
        Header::ref_from_prefix(page).expect("a page is longer than its header").0
    }

    #[inline]
    pub fn of_mut(page: &mut [u8; PAGE_SIZE]) -> &mut Header {
        Header::mut_from_prefix(page).expect("a page is longer than its header").0
    }

    pub fn lsn(&self) -> Lsn {
        Lsn(u64::from(self.lsn_high.get()) << 32 | u64::from(self.lsn_low.get()))
    }

    pub fn set_lsn(&mut self, Lsn(lsn): Lsn) {
        self.lsn_high.set((lsn >> 32) as u32);
        self.lsn_low.set(lsn as u32);
    }

    #[inline]
    pub fn set_flag(&mut self, flag: u16, on: bool) {
        self.flags.set(self.flags.get() & !flag | if on { flag } else { 0 });
    }
}

/// Whether the header says that the page was never initialised.
#[inline]
pub(crate) fn is_new(page: &[u8; PAGE_SIZE]) -> bool {
    Header::of(page).upper == 0
}

/// What a line pointer stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Nothing; free for a new item.
    Unused = 0,
    /// An item.
    Normal = 1,
    /// Another slot, whose number is in the offset.
    Redirect = 2,
    /// An item that nobody can see. A heap has freed its bytes; an index has not.
    Dead = 3,
}

/// A slot's entry: 15 bits of offset, 2 of state and 15 of length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinePointer(pub(crate) u32);

impl LinePointer {
    pub(crate) const OFFSET_MASK: u32 = 0x7FFF;

    #[inline]
    pub(crate) const fn new(state: State, offset: usize, size: usize) -> LinePointer {
        LinePointer(offset as u32 | (state as u32) << 15 | (size as u32) << 17)
    }

    /// Reads the stored form.
    #[inline(always)]
    pub const fn from_bytes(bytes: [u8; POINTER_SIZE]) -> LinePointer {
        LinePointer(u32::from_le_bytes(bytes))
    }

    /// Where on its page the line pointer of `slot` is.
    #[inline(always)]
    pub const fn position(slot: u16) -> usize {
        HEADER_SIZE - POINTER_SIZE + slot as usize * POINTER_SIZE
    }

    /// Where on the page the item starts.
    #[inline(always)]
    pub const fn offset(self) -> usize {
        (self.0 & Self::OFFSET_MASK) as usize
    }

    /// The item's size in bytes.
    #[inline(always)]
    pub const fn size(self) -> usize {
        (self.0 >> 17) as usize
    }

    /// What the pointer stands for.
    #[inline(always)]
    pub const fn state(self) -> State {
        match self.0 >> 15 & 3 {
            0 => State::Unused,
            1 => State::Normal,
            2 => State::Redirect,
            _ => State::Dead,
        }
    }
}

/// The part of a page that holds its items.
#[derive(Clone, Copy, Debug, Default)]
pub struct ItemSpace {
    start: i32,
    end: i32,
}

impl ItemSpace {
    #[inline(always)]
    fn misfit(self, pointer: LinePointer, min_size: usize) -> i32 {
        let (offset, size) = (pointer.offset() as i32, pointer.size() as i32);
        (offset - self.start)
            | (self.end - offset - size)
            | (size - min_size as i32)
            | -(offset & 7)
    }

    /// Negative unless `pointer` is normal, and names at least `min_size` aligned bytes in this
    /// space. A number and not a `bool`, because a loop that ORs these together vectorises well.
    #[inline(always)]
    pub fn fault(self, pointer: LinePointer, min_size: usize) -> i32 {
        let state = LinePointer::new(State::Dead, 0, 0).0 & pointer.0;
        self.misfit(pointer, min_size) | -((state ^ LinePointer::new(State::Normal, 0, 0).0) as i32)
    }
}

/// A page whose header has been checked. An all-zero page parses, and has no slots.
#[derive(Clone, Copy)]
pub struct SlottedPage<'a> {
    bytes: &'a [u8; PAGE_SIZE],
    pointers: &'a [[u8; POINTER_SIZE]],
    block: u32,
    upper: u16,
    special: u16,
}

impl<'a> SlottedPage<'a> {
    /// Checks the header of a page that ends in `special_size` bytes of its owner's.
    #[inline(always)]
    pub fn parse(bytes: &'a [u8], block: u32, special_size: usize) -> Result<Self, Damage> {
        let Ok(bytes) = <&[u8; PAGE_SIZE]>::try_from(bytes) else {
            return Err(Damage::page(block, "the page is not 8192 bytes long"));
        };
        let header = Header::of(bytes);
        let (lower, upper, special) =
            (header.lower.get(), header.upper.get(), header.special.get());
        let sound = header.flags.get() & !KNOWN_FLAGS == 0
            && header.size_and_version == SIZE_AND_VERSION
            && usize::from(special) + special_size == PAGE_SIZE
            && usize::from(lower) >= HEADER_SIZE
            && usize::from(lower).is_multiple_of(POINTER_SIZE)
            && lower <= upper
            && upper <= special;
        if !sound {
            require_zeros(bytes, block)?;
            return Ok(SlottedPage { bytes, pointers: &[], block, upper: 0, special: 0 });
        }
        let pointers = bytes[HEADER_SIZE..usize::from(lower)].as_chunks().0;
        Ok(SlottedPage { bytes, pointers, block, upper, special })
    }

    /// The whole page.
    #[inline(always)]
    pub fn bytes(&self) -> &'a [u8; PAGE_SIZE] {
        self.bytes
    }

    /// The page's place in its relation.
    #[inline(always)]
    pub fn block(&self) -> u32 {
        self.block
    }

    /// Whether the page is all zeros.
    #[inline(always)]
    pub fn is_new(&self) -> bool {
        self.upper == 0
    }

    /// The stored line pointers; slot 1 is first.
    #[inline(always)]
    pub fn pointers(&self) -> &'a [[u8; POINTER_SIZE]] {
        self.pointers
    }

    /// The line pointer of `slot`, if the page has that slot.
    #[inline(always)]
    pub fn pointer(&self, slot: u16) -> Option<LinePointer> {
        self.pointers.get(usize::from(slot).wrapping_sub(1)).copied().map(LinePointer::from_bytes)
    }

    /// Where the page's items lie.
    #[inline(always)]
    pub fn item_space(&self) -> ItemSpace {
        ItemSpace { start: self.upper.into(), end: self.special.into() }
    }

    /// The bytes that `pointer` names, whatever its state, if they are at least `min_size`, aligned,
    /// and among the page's items.
    #[inline(always)]
    pub fn item(&self, pointer: LinePointer, min_size: usize) -> Option<&'a [u8]> {
        if self.item_space().misfit(pointer, min_size) < 0 {
            return None;
        }
        self.bytes.get(pointer.offset()..pointer.offset() + pointer.size())
    }
}

#[cold]
pub(crate) fn require_zeros(bytes: &[u8; PAGE_SIZE], block: u32) -> Result<(), Damage> {
    if *bytes == [0; PAGE_SIZE] {
        Ok(())
    } else {
        Err(Damage::page(block, "the page header is invalid"))
    }
}

/// Makes `page` an empty page that ends in `special_size` zero bytes.
pub fn init_page(page: &mut [u8; PAGE_SIZE], special_size: usize) {
    page.fill(0);
    let header = Header::of_mut(page);
    let special = (PAGE_SIZE - special_size) as u16;
    header.lower.set(HEADER_SIZE as u16);
    header.upper.set(special);
    header.special.set(special);
    header.size_and_version.set(SIZE_AND_VERSION);
}

/// Makes `page` an index's first page: `contents` after the header, and no items.
pub fn init_meta_page(page: &mut [u8; PAGE_SIZE], special_size: usize, contents: &[u8]) {
    init_page(page, special_size);
    page[HEADER_SIZE..][..contents.len()].copy_from_slice(contents);
    Header::of_mut(page).lower.set((HEADER_SIZE + contents.len()) as u16);
}

/// The bytes between a page's line pointers and its items.
#[inline]
pub fn free_space(page: &[u8; PAGE_SIZE]) -> usize {
    let header = Header::of(page);
    usize::from(header.upper.get().saturating_sub(header.lower.get()))
}

/// How many line pointers an initialised page has.
#[inline]
pub(crate) fn slot_count(page: &[u8; PAGE_SIZE]) -> u16 {
    (Header::of(page).lower.get() - HEADER_SIZE as u16) / POINTER_SIZE as u16
}

/// Stores `item` under a new last line pointer.
///
/// # Panics
/// If the page has no room for the two.
#[inline]
pub fn push_item(page: &mut [u8; PAGE_SIZE], item: &[u8]) {
    put_item(page, slot_count(page) + 1, item);
}

/// Stores `item` at `slot`, which is unused or one past the last, and returns the stored bytes.
#[inline]
pub(crate) fn put_item<'a>(page: &'a mut [u8; PAGE_SIZE], slot: u16, item: &[u8]) -> &'a mut [u8] {
    let header = Header::of_mut(page);
    let lower = LinePointer::position(slot + 1).max(header.lower.get().into());
    let upper = usize::from(header.upper.get()).saturating_sub(aligned(item.len()));
    assert!(lower <= upper, "no room on the page for an item of {} bytes", item.len());
    header.lower.set(lower as u16);
    header.upper.set(upper as u16);
    set_pointer(page, slot, LinePointer::new(State::Normal, upper, item.len()));
    let stored = &mut page[upper..upper + item.len()];
    stored.copy_from_slice(item);
    stored
}

#[inline]
pub(crate) fn set_pointer(page: &mut [u8; PAGE_SIZE], slot: u16, pointer: LinePointer) {
    page[LinePointer::position(slot)..][..POINTER_SIZE].copy_from_slice(&pointer.0.to_le_bytes());
}
