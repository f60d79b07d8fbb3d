//! Starting reads ahead of need.

use std::ops::Range;

use crate::{
    directory::{Need, Shortage},
    id::{Access, PageId},
    loading::{ReadBatch, Staged, Wanted},
    pool::Pool,
};

/// The most pages that one read combines.
#[inline]
pub fn longest_read(pool: &Pool) -> usize {
    pool.layers.cache.frames().longest_request()
}

/// Asks eviction to pass over a page once, if it is in the pool.
#[inline]
pub fn keep_if_cached<A: Access>(pool: &Pool, page: PageId<A>) -> Kept {
    let directory = &pool.layers.cache.directory;
    let Some(frame) = directory.hint(page.key) else { return Kept::Missing };
    if frame.header.state().is_hot() && !directory.heat.may_cool() {
        return Kept::Already;
    }
    match frame.header.expect() {
        Some(before) if !before.is_hot() => Kept::Now,
        _ => Kept::Already,
    }
}

/// What came of [`keep_if_cached`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    /// The page is not in the pool.
    Missing,
    /// It is hot, or was kept before.
    Already,
    /// It now takes up room for look-ahead, like a page that was read ahead.
    Now,
}

/// Whether pages might be wanted again before the pool has to evict them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// They take their turn with all other pages.
    Possible,
    /// They are part of a scan that is larger than the pool, and make way for the rest of it.
    Unlikely,
}

/// What came of [`Reads::read`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Issued {
    /// One read covers these blocks, the wanted one among them.
    Read(Range<u64>),
    /// The page needs no read, or cannot have one; pinning it will tell which.
    Nothing,
    /// No frame can be spared just now.
    NoFrames,
}

/// A batch of reads; see [`Cursor::read_ahead`](super::Cursor::read_ahead).
pub struct Reads<'b, 'a> {
    pub(super) pool: &'b Pool,
    pub(super) batch: &'b mut ReadBatch<'a>,
    pub(super) needs_cleaning: bool,
}

impl Reads<'_, '_> {
    /// The cursor's reads in flight, this batch's included.
    #[inline]
    pub fn in_flight(&self) -> usize {
        self.batch.in_flight()
    }

    /// Says that the calling thread will have nothing to do but wait for this batch's first read.
    /// It may then do that read itself, which is quicker than handing it to another.
    pub fn wait_for_first(&mut self) {
        self.batch.wait_for_first();
    }

    /// The cursor's pool.
    #[inline]
    pub fn pool(&self) -> &Pool {
        self.pool
    }

    /// Reads `page`, together with those of its neighbours in `blocks` that are missing, in its
    /// segment and find frames, up to [`longest_read`]. `distance` is for the trace: how many
    /// pages the caller has read ahead so far.
    pub fn read<A: Access>(
        &mut self,
        page: PageId<A>,
        blocks: Range<u64>,
        reuse: Reuse,
        distance: usize,
    ) -> Issued {
        let longest = longest_read(self.pool) as u64;
        let start = blocks.start.clamp(page.block().saturating_sub(longest - 1), page.block());
        let blocks = start..blocks.end.min(start.saturating_add(longest));
        let layers = &self.pool.layers;
        let passing = reuse == Reuse::Unlikely && !A::WRITABLE;
        let need = if passing {
            Need::Passing(layers.loader.budget.ring(&layers.cache.directory, self.batch.pages))
        } else {
            Need::Ahead
        };
        match self.batch.read(&Wanted { page: page.key, neighbours: blocks, need }, distance) {
            Ok(Staged::Reading(blocks, _)) => Issued::Read(blocks),
            Ok(Staged::Present | Staged::Zeroed(_)) | Err(_) => Issued::Nothing,
            Ok(Staged::Short(shortage)) => {
                self.needs_cleaning |= shortage == Shortage::Dirty;
                Issued::NoFrames
            }
        }
    }
}
