//! Starting reads ahead of need.

use std::ops::Range;

use crate::{
    directory::{Need, Shortage},
    id::{Access, PageId},
    loading::{ReadBatch, Staged, Wanted},
    pool::Pool,
};

/// No read is longer, whatever it is asked to cover.
pub const LONGEST_READ_BYTES: usize = 8 << 20;

/// Asks eviction to pass over a page once, if it is in the pool.
#[inline]
pub fn keep_if_cached<A: Access>(pool: &Pool, page: PageId<A>) -> Kept {
    let directory = &pool.layers.cache.directory;
    let Some(frame) = directory.hint(page.key) else { return Kept::Missing };
    if frame.header.state().is_hot() && !directory.heat.may_cool() {
        return Kept::Hot;
    }
    frame.header.expect();
    if frame.header.state().is_hot() { Kept::Hot } else { Kept::Cold }
}

/// What came of [`keep_if_cached`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    /// The page is not in the pool.
    Missing,
    /// It would stay in any case.
    Hot,
    /// It takes up room for look-ahead, like a page that was read ahead.
    Cold,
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
    /// One read spans these blocks. Those of them that were asked for are no longer missing.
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

    /// Reads `page` in one request with those of `blocks` that are missing, in its segment and find
    /// frames. Pages in the gaps between them take no frame and meet no hook. If the pool has no
    /// memory to spare for gaps, the read stops at the nearest. `distance` is for the trace: how
    /// many pages the caller has read ahead so far.
    ///
    /// # Panics
    /// Unless `blocks` ascend, hold the page's, and span at most [`LONGEST_READ_BYTES`].
    pub fn read<A: Access>(
        &mut self,
        page: PageId<A>,
        blocks: &[u64],
        reuse: Reuse,
        distance: usize,
    ) -> Issued {
        let longest = (LONGEST_READ_BYTES / self.pool.page_size()) as u64;
        assert!(
            blocks.is_sorted_by(|left, right| left < right)
                && blocks.contains(&page.block())
                && blocks[blocks.len() - 1] - blocks[0] < longest,
            "these blocks make no read of {page:?}"
        );
        let layers = &self.pool.layers;
        let passing = reuse == Reuse::Unlikely && !A::WRITABLE;
        let need = if passing {
            Need::Passing(layers.loader.budget.ring(&layers.cache.directory, self.batch.pages))
        } else {
            Need::Ahead
        };
        let bounce = Some(&layers.loader.bounce);
        let wanted = Wanted { page: page.key, neighbours: blocks, bounce, need };
        match self.batch.read(&wanted, distance) {
            Ok(Staged::Reading(blocks, _)) => Issued::Read(blocks),
            Ok(Staged::Present | Staged::Zeroed(_)) | Err(_) => Issued::Nothing,
            Ok(Staged::Short(shortage)) => {
                self.batch.log.note_shortage(shortage, layers.writer.dirty_pages());
                self.needs_cleaning |= shortage == Shortage::Dirty;
                Issued::NoFrames
            }
        }
    }
}
