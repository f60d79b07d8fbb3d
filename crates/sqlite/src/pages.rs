//! A database's pages, on a pool whose own pages may be larger or smaller.

use std::ops::Range;

use bufmgr::{File, PageId, Residency};

use crate::format::Layout;

/// One version of a database in a pool. A *page* is SQLite's, and a *block* is the pool's.
#[derive(Clone)]
pub(crate) struct Pages {
    pub(crate) file: File,
    pub(crate) layout: Layout,
    count: u64,
    block_bits: u32,
}

impl Pages {
    pub(crate) fn new(file: File, layout: Layout) -> Self {
        let count = file.byte_count() / layout.page_size() as u64;
        Self { block_bits: file.pool().page_size().ilog2(), file, layout, count }
    }

    /// Whether the file has all of `page`. The first does not count, as no walk comes to it.
    pub(crate) fn contains(&self, page: u32) -> bool {
        (2..=self.count).contains(&page.into())
    }

    fn offset(&self, page: u32) -> u64 {
        u64::from(page - 1) * self.layout.page_size() as u64
    }

    /// The number of blocks that hold a part of each page.
    pub(crate) fn parts(&self) -> usize {
        (self.layout.page_size() >> self.block_bits).max(1)
    }

    pub(crate) fn block(&self, page: u32, part: usize) -> PageId {
        self.file.page((self.offset(page) >> self.block_bits) + part as u64)
    }

    /// Where in each of its blocks `page` lies.
    pub(crate) fn bytes_in_block(&self, page: u32) -> Range<usize> {
        let block_size = 1 << self.block_bits;
        let start = self.offset(page) as usize % block_size;
        start..start + self.layout.page_size().min(block_size)
    }

    /// Whether some of `page` is neither in the pool nor on its way.
    pub(crate) fn is_missing(&self, page: u32) -> bool {
        let residency = |part| self.file.pool().residency(self.block(page, part));
        (0..self.parts()).any(|part| residency(part) == Residency::Missing)
    }
}
