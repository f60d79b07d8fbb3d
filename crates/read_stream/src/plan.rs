//! The planned pages that take room in the pool, by block, whatever their order in the queue.

use std::{collections::hash_map::Entry, ops::Range};

use bufmgr::{Access, PageId};
use rustc_hash::FxHashMap;

/// What an emptied plan keeps of each table, so that short scans allocate nothing.
const KEPT_CAPACITY: usize = 64;

/// Sixty-four adjacent blocks.
#[derive(Clone, Copy, Default)]
struct Chunk {
    /// An entry of the queue wants it.
    held: u64,
    /// Those of them that are missing.
    unread: u64,
}

pub(crate) struct Plan<A> {
    chunks: FxHashMap<PageId<A>, Chunk>,
    /// For a page that several entries want: how many besides the first.
    repeats: FxHashMap<PageId<A>, usize>,
    held: usize,
    unread: usize,
}

/// What [`Plan::release`] has left of a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Released {
    Wholly,
    WantedAgain,
}

/// The key of a page's chunk, and its bit there.
#[inline(always)]
fn locate<A: Access>(page: PageId<A>) -> (PageId<A>, u64) {
    (page.with_block(page.block() / 64), 1 << (page.block() % 64))
}

impl<A: Access> Plan<A> {
    pub(crate) fn new() -> Self {
        Self { chunks: FxHashMap::default(), repeats: FxHashMap::default(), held: 0, unread: 0 }
    }

    /// How many different pages it holds.
    #[inline]
    pub(crate) fn held(&self) -> usize {
        self.held
    }

    /// Those of them that are missing.
    #[inline]
    pub(crate) fn unread(&self) -> usize {
        self.unread
    }

    /// Forgets every page, and gives back the memory.
    pub(crate) fn clear(&mut self) {
        self.chunks.clear();
        self.chunks.shrink_to(KEPT_CAPACITY);
        self.repeats.clear();
        self.repeats.shrink_to(KEPT_CAPACITY);
        (self.held, self.unread) = (0, 0);
    }

    /// One more entry wants `page`, which may be missing. Says whether it is the first.
    #[inline]
    pub(crate) fn hold(&mut self, page: PageId<A>, is_missing: bool) -> bool {
        let (key, bit) = locate(page);
        let chunk = self.chunks.entry(key).or_default();
        if chunk.held & bit != 0 {
            *self.repeats.entry(page).or_default() += 1;
            return false;
        }
        chunk.held |= bit;
        chunk.unread |= if is_missing { bit } else { 0 };
        self.held += 1;
        self.unread += usize::from(is_missing);
        true
    }

    /// One entry fewer wants `page`.
    #[inline]
    pub(crate) fn release(&mut self, page: PageId<A>) -> Released {
        if !self.repeats.is_empty()
            && let Some(repeats) = self.repeats.get_mut(&page)
        {
            *repeats -= 1;
            if *repeats == 0 {
                self.repeats.remove(&page);
            }
            return Released::WantedAgain;
        }
        let (key, bit) = locate(page);
        let Entry::Occupied(mut entry) = self.chunks.entry(key) else {
            unreachable!("{page:?} was released without being held");
        };
        let chunk = entry.get_mut();
        debug_assert!(chunk.held & bit != 0, "{page:?} was released without being held");
        self.held -= 1;
        self.unread -= usize::from(chunk.unread & bit != 0);
        (chunk.held, chunk.unread) = (chunk.held & !bit, chunk.unread & !bit);
        if chunk.held == 0 {
            entry.remove();
        }
        Released::Wholly
    }

    #[inline]
    pub(crate) fn is_unread(&self, page: PageId<A>) -> bool {
        let (key, bit) = locate(page);
        self.chunks.get(&key).is_some_and(|chunk| chunk.unread & bit != 0)
    }

    /// No page of `file` in `blocks` is missing any more.
    pub(crate) fn note_read(&mut self, file: PageId<A>, blocks: Range<u64>) {
        for index in blocks.start / 64..blocks.end.div_ceil(64) {
            let from = blocks.start.saturating_sub(index * 64);
            let to = (blocks.end - index * 64).min(64);
            self.clear_unread(file.with_block(index), (u64::MAX >> (64 - (to - from))) << from);
        }
    }

    /// `page` needs no read, or can have none.
    #[inline]
    pub(crate) fn pass(&mut self, page: PageId<A>) {
        let (key, bit) = locate(page);
        self.clear_unread(key, bit);
    }

    #[inline]
    fn clear_unread(&mut self, key: PageId<A>, bits: u64) {
        if let Some(chunk) = self.chunks.get_mut(&key) {
            self.unread -= (chunk.unread & bits).count_ones() as usize;
            chunk.unread &= !bits;
        }
    }

    /// Fills `blocks`, ascending, with that of `page` and the unread ones that can be reached from
    /// it over gaps of at most `widest_gap`, up to `reach` blocks away. Gives the index of its own.
    pub(crate) fn neighbours(
        &self,
        page: PageId<A>,
        widest_gap: u64,
        reach: u64,
        blocks: &mut Vec<u64>,
    ) -> usize {
        blocks.clear();
        // Flipping every bit of the block numbers turns the walk downwards into one upwards.
        self.walk(page, u64::MAX, widest_gap, reach, blocks);
        blocks.reverse();
        let index = blocks.len();
        blocks.push(page.block());
        self.walk(page, 0, widest_gap, reach, blocks);
        index
    }

    #[inline(always)]
    fn walk(&self, page: PageId<A>, flip: u64, widest_gap: u64, reach: u64, blocks: &mut Vec<u64>) {
        let mut last = page.block() ^ flip;
        let end = last.saturating_add(reach);
        let within = |last: u64| last.saturating_add(widest_gap + 1).min(end);
        let (mut index, mut mask) = (last / 64, u64::MAX << (last % 64) << 1);
        while index <= within(last) / 64 {
            let chunk = self.chunks.get(&page.with_block(((index * 64) ^ flip) / 64));
            let unread = chunk.map_or(0, |chunk| chunk.unread);
            let mut bits = mask & if flip == 0 { unread } else { unread.reverse_bits() };
            while bits != 0 {
                let next = index * 64 + u64::from(bits.trailing_zeros());
                if next > within(last) {
                    return;
                }
                blocks.push(next ^ flip);
                (last, bits) = (next, bits & (bits - 1));
            }
            (index, mask) = (index + 1, u64::MAX);
        }
    }
}

#[cfg(test)]
mod tests {
    use bufmgr::{FileOptions, Pool, pagestore::MemoryStore};

    use super::*;

    #[test]
    fn neighbours_are_those_that_a_plain_search_finds_also_at_the_ends_of_the_block_numbers() {
        let pool = Pool::builder().page_size(512).memory(1 << 16).build().unwrap();
        let file = pool.attach(MemoryStore::new("empty", []), FileOptions::read_only()).unwrap();
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let first = [0, 1000, u64::MAX - 299][rng.usize(..3)];
            let blocks = Vec::from_iter((first..=first + 299).filter(|_| rng.u8(..8) == 0));
            let (gap, reach, own) =
                (rng.u64(..80), rng.u64(..200), blocks[rng.usize(..blocks.len())]);
            let mut plan = Plan::new();
            blocks.iter().for_each(|&block| assert!(plan.hold(file.page(block), true)));

            let mut chains = blocks.chunk_by(|left, right| right - left <= gap + 1);
            let mut expected = chains.find(|chain| chain.contains(&own)).unwrap().to_vec();
            expected.retain(|block| block.abs_diff(own) <= reach);
            let mut found = Vec::new();
            let index = plan.neighbours(file.page(own), gap, reach, &mut found);
            assert_eq!((found[index], &found), (own, &expected), "seed {seed}");
        }
    }
}
