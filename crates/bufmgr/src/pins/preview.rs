//! Warming the CPU's cache for a page that is not pinned yet.
#![allow(unsafe_code)]

use std::{marker::PhantomData, ptr};

use crate::{cpu, directory::Directory, frame::FrameId, id::PageKey};

/// The frame that a page is probably in. Nothing is pinned, so it serves for hints only.
#[derive(Clone, Copy, Debug)]
pub struct Preview<'p> {
    bytes: *const [u8],
    frame: FrameId,
    pool: PhantomData<&'p ()>,
}

/// What a [`Preview`] found, to spare [`Cursor::hit`](crate::ahead::Cursor::hit) a look-up. A wrong one,
/// like the default, costs only that look-up.
#[derive(Clone, Copy, Debug)]
pub struct Guess(pub(crate) FrameId);

impl Default for Guess {
    #[inline(always)]
    fn default() -> Self {
        Self(FrameId(u32::MAX))
    }
}

impl From<Preview<'_>> for Guess {
    #[inline(always)]
    fn from(preview: Preview<'_>) -> Self {
        Self(preview.frame)
    }
}

// SAFETY: it gives no access to the bytes but through the processor's own loads.
unsafe impl Send for Preview<'_> {}
// SAFETY: as above.
unsafe impl Sync for Preview<'_> {}

impl<'p> Preview<'p> {
    /// Reads the page's entry in the translation array, and prefetches the header that it leads to.
    #[inline(always)]
    pub(crate) fn of(directory: &'p Directory, key: PageKey) -> Option<Self> {
        let frame = directory.first_in_chain(key)?;
        cpu::prefetch(frame.header);
        let bytes = ptr::slice_from_raw_parts(frame.start, directory.frames.page_size());
        Some(Self { bytes, frame: frame.id, pool: PhantomData })
    }

    /// Prefetches the cache line at `offset`.
    #[inline(always)]
    pub fn prefetch(self, offset: usize) {
        cpu::prefetch_address(self.bytes.cast::<u8>().wrapping_add(offset));
    }

    /// The aligned word at `offset`, modulo the page size, to work out what to prefetch next. It
    /// may be torn, stale or another page's.
    #[inline(always)]
    pub fn peek_u32(self, offset: usize) -> u32 {
        let offset = offset & (self.bytes.len() - 4);
        // SAFETY: the page size is a power of two, so the word lies in the frame, which is mapped
        // for as long as the pool is borrowed.
        unsafe { cpu::racy_load(self.bytes.cast::<u8>().add(offset)) }
    }
}
