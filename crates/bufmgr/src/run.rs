//! Pages in adjacent frames, as one slice of bytes.
#![allow(unsafe_code)]

use std::fmt;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::{
    ahead::LentPage,
    frame::Touch,
    id::Access,
    pins::{OwnedPage, Pinned},
    pool::Pool,
    sync::Relaxed,
};

/// Runs may pin one frame in this many. However many of them a program keeps, the rest of the pool
/// is then left for reading.
const FRAMES_PER_RUN_FRAME: usize = 4;

/// Pins on pages that lie one after another in memory, so that they can be read as one slice.
///
/// `read_stream`'s range streams deliver these, as [`Bytes`], and copy where they cannot have one.
pub struct PageRun<A: Access> {
    pages: SmallVec<[OwnedPage<A>; 2]>,
    /// How many pages it has room for, and counts for in the pool.
    capacity: usize,
    pool: Pool,
}

impl<A: Access> PageRun<A> {
    /// An empty run with room for `pages`. `None` if their bytes can change, or if the pool's runs
    /// would then pin more than a quarter of its frames.
    pub fn with_capacity(pool: &Pool, pages: usize) -> Option<Self> {
        // Any number of runs may pin one page, so they must also stay within one frame's count.
        let limit = (pool.frames() / FRAMES_PER_RUN_FRAME).min(1 << 18);
        let add = |taken: usize| taken.checked_add(pages).filter(|&it| it <= limit && !A::WRITABLE);
        // Relaxed, here and in `drop`: the count guards no memory.
        pool.layers.frames_in_runs.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Self { pages: SmallVec::with_capacity(pages), capacity: pages, pool: pool.clone() })
    }

    /// Pins `page` too, if there is room and its frame follows the last one. Says whether it did.
    #[must_use]
    pub fn try_push(&mut self, page: &Pinned<A>) -> bool {
        let layers = &self.pool.layers;
        let end_of = |last: &OwnedPage<A>| last.touch(Touch::Read).addr() + layers.page_size;
        let fits = self.pages.len() < self.capacity
            && std::ptr::eq(page.layers(), &**layers)
            && self.pages.last().is_none_or(|last| end_of(last) == page.touch(Touch::Read).addr());
        if fits {
            self.pages.push(OwnedPage::beside(&self.pool.anchors, page));
        }
        fits
    }
}

impl<A: Access> AsRef<[u8]> for PageRun<A> {
    fn as_ref(&self) -> &[u8] {
        let Some(first) = self.pages.first() else { return &[] };
        let len = self.pages.len() * self.pool.page_size();
        // SAFETY: the frames are adjacent in one pool's mapping, from which the pointer comes. Each
        // is pinned, and holds a page of a read-only file, which does not change while it is pinned.
        unsafe { std::slice::from_raw_parts(first.touch(Touch::Read).cast(), len) }
    }
}

impl<A: Access> Drop for PageRun<A> {
    fn drop(&mut self) {
        self.pages.clear();
        self.pool.layers.frames_in_runs.fetch_sub(self.capacity, Relaxed);
    }
}

impl<A: Access> fmt::Debug for PageRun<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PageRun").field(&self.pages).finish()
    }
}

/// Copies nothing: the pages stay pinned until the last clone or slice is dropped.
impl<A: Access> From<PageRun<A>> for Bytes {
    fn from(run: PageRun<A>) -> Self {
        Self::from_owner(run)
    }
}

/// Copies nothing: the page stays pinned until the last clone or slice is dropped.
impl From<OwnedPage> for Bytes {
    fn from(page: OwnedPage) -> Self {
        struct Owner(OwnedPage);

        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        Self::from_owner(Owner(page))
    }
}

/// As for an [`OwnedPage`].
impl From<LentPage<'_>> for Bytes {
    fn from(page: LentPage<'_>) -> Self {
        page.into_owned().into()
    }
}
