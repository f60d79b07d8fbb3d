//! The visible tuples of one page.

use std::slice::RChunksExact;

use crate::format::aligned;
use crate::format::slotted::LinePointer;
use crate::format::tuple::MIN_TUPLE_SIZE;
use crate::raw::{HeapPage, MAX_SLOTS};
use crate::simd::vectorised;
use crate::{Damage, PAGE_SIZE, Tid, Tuple};

/// A tuple's slot and checked line pointer, in a word that vectors hold eight of: from the top, 13
/// bits of size, 9 of slot, and 10 that count the page's 8-byte words before the tuple.
#[derive(Clone, Copy, Default)]
pub(crate) struct Found(u32);

const WORDS: usize = PAGE_SIZE / 8;
const SLOT_SHIFT: u32 = WORDS.ilog2();
const SIZE_SHIFT: u32 = u32::BITS - PAGE_SIZE.ilog2();
const _: () = assert!(MAX_SLOTS < 1 << (SIZE_SHIFT - SLOT_SHIFT));

impl Found {
    #[inline(always)]
    pub fn new(slot: u32, pointer: LinePointer) -> Found {
        Found(
            (pointer.size() as u32) << SIZE_SHIFT
                | slot << SLOT_SHIFT
                | (pointer.offset() as u32 / 8),
        )
    }

    #[inline(always)]
    pub fn offset(self) -> usize {
        self.0 as usize % WORDS * 8
    }

    #[inline(always)]
    pub fn size(self) -> u32 {
        self.0 >> SIZE_SHIFT
    }

    #[inline(always)]
    pub fn slot(self) -> u16 {
        ((self.0 % (1 << SIZE_SHIFT)) >> SLOT_SHIFT) as u16
    }

    /// The 8-byte word `index` of the tuple. It wraps round the page, so as to need no bounds check.
    #[inline(always)]
    pub fn word(self, page: &[u8; PAGE_SIZE], index: usize) -> u64 {
        u64::from_le_bytes(page.as_chunks().0[(self.0 as usize + index) % WORDS])
    }

    #[inline(always)]
    pub fn tuple(self, page: &[u8; PAGE_SIZE], block: u32) -> Tuple<'_> {
        let size = self.size() as usize;
        // One check here spares several in the caller's loop.
        assert!(size >= MIN_TUPLE_SIZE);
        Tuple::new(&page[self.offset()..self.offset() + size], Tid::new(block, self.slot()))
    }
}

/// Where the visible tuples of a page are, as [`Judge::collect`](crate::raw::Judge::collect) found
/// them.
#[derive(Clone)]
pub struct PageRows {
    pub(crate) found: [Found; MAX_SLOTS],
    pub(crate) count: usize,
    /// Whether they are an array: all of one size, and each just below the one in the slot before.
    /// So is a page of fixed-width rows that only took inserts, and a loop over it needs no look-up.
    pub(crate) is_array: bool,
}

impl Default for PageRows {
    fn default() -> Self {
        PageRows { found: [Found(0); MAX_SLOTS], count: 0, is_array: false }
    }
}

impl PageRows {
    /// The tuples, in the order of their slots.
    ///
    /// # Panics
    /// May panic if `page` is not the one that they were collected from.
    pub fn tuples<'a>(&self, page: HeapPage<'a>) -> impl ExactSizeIterator<Item = Tuple<'a>> {
        self.as_slice().iter().map(move |found| found.tuple(page.0.bytes(), page.block()))
    }

    /// Becomes all the tuples of `page`, without reading any.
    pub(crate) fn fill(&mut self, page: HeapPage<'_>) -> Result<(), Damage> {
        let slots = usize::from(page.slot_count());
        let tuples = vectorised(
            #[inline(always)]
            || {
                self.is_array = self.fill_as_array(page);
                if self.is_array { slots } else { self.fill_every_slot(page) }
            },
        );
        if tuples < slots {
            let (mut count, mut sound) = (0, true);
            for (index, &pointer) in page.0.pointers().iter().enumerate() {
                let pointer = LinePointer::from_bytes(pointer);
                self.found[count] = self.found[index];
                count += usize::from(page.is_tuple(pointer));
                sound &= page.is_tuple(pointer) | page.is_placeholder(pointer);
            }
            if !sound {
                page.check_pointers()?;
            }
        }
        self.count = tuples;
        Ok(())
    }

    /// If the line pointers step evenly from one sound pointer to another, all are sound.
    #[inline(always)]
    fn fill_as_array(&mut self, page: HeapPage<'_>) -> bool {
        let (Some(first), Some(last)) = (page.0.pointer(1), page.0.pointer(page.slot_count()))
        else {
            return false;
        };
        let (pointers, stride) = (page.0.pointers(), aligned(first.size()));
        if last.offset() + (pointers.len() - 1) * stride != first.offset()
            || !page.is_tuple(first)
            || !page.is_tuple(last)
        {
            return false;
        }
        let (mut expected, mut next, mut differences) = (first.0, Found::new(1, first).0, 0);
        let (stride, step) = (stride as u32, (1u32 << SLOT_SHIFT) - stride as u32 / 8);
        for (&pointer, found) in pointers.iter().zip(&mut self.found) {
            differences |= LinePointer::from_bytes(pointer).0 ^ expected;
            *found = Found(next);
            (expected, next) = (expected.wrapping_sub(stride), next.wrapping_add(step));
        }
        differences == 0
    }

    /// Takes every slot to hold a tuple, which makes a vector loop, and counts those that do.
    #[inline(always)]
    fn fill_every_slot(&mut self, page: HeapPage<'_>) -> usize {
        let mut tuples = 0u32;
        for (index, (&pointer, found)) in page.0.pointers().iter().zip(&mut self.found).enumerate()
        {
            let pointer = LinePointer::from_bytes(pointer);
            *found = Found::new(index as u32 + 1, pointer);
            tuples += u32::from(page.is_tuple(pointer));
        }
        tuples as usize
    }

    #[inline]
    pub(crate) fn as_slice(&self) -> &[Found] {
        &self.found[..self.count]
    }

    pub(crate) fn clear(&mut self) {
        (self.count, self.is_array) = (0, false);
    }

    pub(crate) fn reverse(&mut self) {
        self.found[..self.count].reverse();
    }
}

/// The `count` tuples of an [array](PageRows::is_array) from `top` down, each with its padding.
#[inline(always)]
pub(crate) fn array_from(page: &[u8; PAGE_SIZE], top: Found, count: usize) -> RChunksExact<'_, u8> {
    let stride = aligned(top.size() as usize);
    assert!(stride >= MIN_TUPLE_SIZE);
    let end = top.offset() + stride;
    page[end - count * stride..end].rchunks_exact(stride)
}
