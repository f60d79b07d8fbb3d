//! A private copy of the rows that a run of index entries names on a writable page.
//!
//! Each part is copied to the place that it has on the page, so the code that reads a read-only page
//! reads this too. The other bytes are left over from earlier pages, and must not be looked at.

use std::ops::Range;

use crate::format::slotted::{HEADER_SIZE, LinePointer, POINTER_SIZE};
use crate::{PAGE_SIZE, Tid};

/// From this many entries on, copying the whole page is quicker than picking their rows out.
const ENTRIES_TO_COPY_PAGE: usize = 24;

#[derive(Default)]
pub(super) struct RunCopy {
    /// Allocated at the first use.
    bytes: Vec<u8>,
    is_filled: bool,
}

impl RunCopy {
    #[inline(always)]
    pub fn page(&self) -> Option<&[u8; PAGE_SIZE]> {
        self.bytes.first_chunk().filter(|_| self.is_filled)
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.is_filled = false;
    }

    /// Copies the header of `page`, and the line pointers and rows of `tids`. What points outside
    /// the page is left out, for the reader's own checks to refuse.
    #[inline]
    pub fn fill(&mut self, page: &[u8], tids: &[Tid]) {
        self.bytes.resize(page.len(), 0);
        self.is_filled = true;
        if tids.len() >= ENTRIES_TO_COPY_PAGE {
            return self.bytes.copy_from_slice(page);
        }
        let mut copy = |part: Range<usize>| {
            let bytes = page.get(part.clone())?;
            self.bytes[part].copy_from_slice(bytes);
            Some(bytes)
        };
        copy(0..HEADER_SIZE);
        for position in tids.iter().map(|tid| LinePointer::position(tid.slot)) {
            if let Some(stored) =
                copy(position..position + POINTER_SIZE).and_then(<[u8]>::first_chunk)
            {
                let pointer = LinePointer::from_bytes(*stored);
                copy(pointer.offset()..pointer.offset() + pointer.size());
            }
        }
    }
}
