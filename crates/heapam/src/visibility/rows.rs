//! The visible tuples of one page.

use crate::format::slotted::LinePointer;
use crate::raw::{HeapPage, MAX_SLOTS};
use crate::{PAGE_SIZE, Tid, Tuple};

/// A tuple's slot and checked line pointer, in one word.
#[derive(Clone, Copy, Default)]
pub(crate) struct Found(u64);

impl Found {
    #[inline(always)]
    pub fn new(slot: u32, pointer: LinePointer) -> Found {
        Found(u64::from(slot) << 32 | u64::from(pointer.0))
    }

    #[inline(always)]
    pub fn offset(self) -> usize {
        LinePointer(self.0 as u32).offset()
    }

    #[inline(always)]
    pub fn slot(self) -> u16 {
        (self.0 >> 32) as u16
    }

    #[inline(always)]
    pub fn tuple(self, page: &[u8; PAGE_SIZE], block: u32) -> Tuple<'_> {
        let pointer = LinePointer(self.0 as u32);
        let bytes = &page[pointer.offset()..pointer.offset() + pointer.size()];
        Tuple::new(bytes, Tid::new(block, self.slot()))
    }
}

/// Where the visible tuples of a page are, as [`Judge::collect`](crate::raw::Judge::collect) found them.
#[derive(Clone)]
pub struct PageRows {
    pub(crate) found: [Found; MAX_SLOTS],
    pub(crate) count: usize,
}

impl Default for PageRows {
    fn default() -> Self {
        PageRows { found: [Found(0); MAX_SLOTS], count: 0 }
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

    #[inline]
    pub(crate) fn as_slice(&self) -> &[Found] {
        &self.found[..self.count]
    }

    pub(crate) fn clear(&mut self) {
        self.count = 0;
    }

    pub(crate) fn reverse(&mut self) {
        self.found[..self.count].reverse();
    }
}
