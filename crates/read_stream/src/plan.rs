//! Which planned pages are missing and which have been read, by block, whatever their order.

use std::{collections::hash_map::Entry, ops::Range};

use bufmgr::{Access, PageId};
use rustc_hash::FxHashMap;

/// Sixty-four adjacent blocks.
#[derive(Clone, Copy, Default)]
struct Chunk {
    /// Missing when it was planned, and issuing has not come to it yet.
    pending: u64,
    /// Read by this stream, and not delivered yet.
    read: u64,
}

pub(crate) struct Plan<A> {
    chunks: FxHashMap<PageId<A>, Chunk>,
    ahead: usize,
    far: usize,
}

impl<A: Access> Plan<A> {
    pub(crate) fn new() -> Self {
        Self { chunks: FxHashMap::default(), ahead: 0, far: 0 }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Pages read and not yet delivered.
    #[inline]
    pub(crate) fn ahead(&self) -> usize {
        self.ahead
    }

    /// Those of them that issuing has not come to: they came along with a neighbour.
    #[inline]
    pub(crate) fn far(&self) -> usize {
        self.far
    }

    pub(crate) fn clear(&mut self) {
        self.chunks.clear();
        (self.ahead, self.far) = (0, 0);
    }

    /// Gives the chunk as it was.
    #[inline(always)]
    fn update(&mut self, key: PageId<A>, change: impl FnOnce(Chunk) -> Chunk) -> Chunk {
        let entry = self.chunks.entry(key);
        let old = if let Entry::Occupied(chunk) = &entry { *chunk.get() } else { Chunk::default() };
        let new = change(old);
        match entry {
            Entry::Occupied(chunk) if new.pending | new.read == 0 => drop(chunk.remove()),
            Entry::Vacant(_) if new.pending | new.read == 0 => {}
            entry => drop(entry.insert_entry(new)),
        }
        old
    }

    /// Sets or clears a page's bit in `pending` and in `read`; `None` leaves it.
    #[inline(always)]
    fn mark(&mut self, page: PageId<A>, pending: Option<bool>, read: Option<bool>) {
        let bit = 1 << (page.block() % 64);
        let put = |bits: u64, to| match to {
            Some(true) => bits | bit,
            Some(false) => bits & !bit,
            None => bits,
        };
        let change = |chunk: Chunk| Chunk {
            pending: put(chunk.pending, pending),
            read: put(chunk.read, read),
        };
        let old = self.update(page.with_block(page.block() / 64), change);
        let (new, count) = (change(old), |bits: u64| usize::from(bits & bit != 0));
        self.ahead = self.ahead + count(new.read) - count(old.read);
        self.far = self.far + count(new.read & new.pending) - count(old.read & old.pending);
    }

    /// A planned page is missing, even if it was read before.
    pub(crate) fn note_missing(&mut self, page: PageId<A>) {
        self.mark(page, Some(true), Some(false));
    }

    /// Issuing has come to a page that was missing when it was planned.
    pub(crate) fn note_passed(&mut self, page: PageId<A>) {
        self.mark(page, Some(false), None);
    }

    pub(crate) fn note_read(&mut self, file: PageId<A>, blocks: Range<u64>) {
        for index in blocks.start / 64..=(blocks.end - 1) / 64 {
            let from = blocks.start.saturating_sub(index * 64);
            let to = (blocks.end - index * 64).min(64);
            let bits = (u64::MAX >> (64 - (to - from))) << from;
            let old = self
                .update(file.with_block(index), |chunk| Chunk { read: chunk.read | bits, ..chunk });
            self.ahead += (bits & !old.read).count_ones() as usize;
            self.far += (bits & !old.read & old.pending).count_ones() as usize;
        }
    }

    pub(crate) fn note_delivered(&mut self, page: PageId<A>) {
        self.mark(page, None, Some(false));
    }

    /// The blocks around `page` that are planned and unread without a gap, looking at most `distance`
    /// to either side.
    pub(crate) fn run_around(&self, page: PageId<A>, distance: u64) -> Range<u64> {
        let unread = |block: u64| {
            self.chunks
                .get(&page.with_block(block / 64))
                .map_or(0, |chunk| chunk.pending & !chunk.read)
        };
        let block = page.block();
        let mut run = block..block.saturating_add(1);
        while run.end - block <= distance {
            let more = (unread(run.end) >> (run.end % 64)).trailing_ones();
            run.end = run.end.saturating_add(u64::from(more));
            if more == 0 || !run.end.is_multiple_of(64) {
                break;
            }
        }
        while run.start > 0 && block - run.start < distance {
            let before = run.start - 1;
            let more = (unread(before) << (63 - before % 64)).leading_ones();
            run.start -= u64::from(more);
            if more == 0 || !run.start.is_multiple_of(64) {
                break;
            }
        }
        run.start.max(block.saturating_sub(distance))
            ..run.end.min(block.saturating_add(distance + 1))
    }
}

/// At most `pages` of `run`, with `block` among them, cut so as to leave no splinters: flush with
/// the nearer end of the run, or else on a multiple of the length.
pub(crate) fn cut(run: Range<u64>, block: u64, pages: u64) -> Range<u64> {
    if run.end - run.start <= pages {
        return run;
    }
    let (before, after) = (block - run.start, run.end.saturating_sub(block).saturating_sub(1));
    let start = match before.min(after) {
        near if near >= pages => block - block % pages,
        _ if before <= after => run.start,
        _ => run.end - pages,
    };
    start..start + pages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_holds_its_block_and_is_as_long_as_allowed() {
        for end in 4..40 {
            for block in 3..end {
                for pages in 1..12 {
                    let part = cut(3..end, block, pages);
                    assert!(part.contains(&block) && part.start >= 3 && part.end <= end);
                    assert_eq!(part.end - part.start, pages.min(end - 3));
                }
            }
        }
    }
}
