//! CPU prefetch of single tuples, above all for index scans.
//!
//! Reaching a tuple takes three loads that each depend on the last, and in a random order each
//! misses the CPU's cache. So each is prefetched some runs before the next needs its result:
//!
//! | Runs ahead | Reads | Prefetches |
//! |---|---|---|
//! | 3 × `STAGE` | | the pool's translation entry |
//! | 2 × `STAGE` | that entry | the frame's descriptor, the page header and the line pointer |
//! | `STAGE` | the line pointer | the tuple |
//!
//! That reaches the first tuple of each run. Within longer runs, each entry prefetches a later one.

use std::ops::Range;

use bufmgr::{Access, PageId, Pool};

use super::runs::Runs;
use crate::format::slotted::LinePointer;
use crate::raw::{HeapPage, MAX_SLOTS};
use crate::sweep::CACHE_LINE;
use crate::{CpuPrefetch, Direction, Tid};

const STAGE: isize = 6;

/// How many entries ahead tuples are prefetched, within runs and on pages being pruned.
pub(crate) const TUPLE_DISTANCE: isize = 16;

/// The CPU finds this many consecutive tuples by itself, and helping it costs more than it gains.
const STRIDE_ENTRIES: usize = 32;

/// The bytes from a tuple's start that are prefetched: its header and first columns.
const TUPLE_REACH: usize = 40;

pub(super) struct Stages<'a, A: Access> {
    pub pool: &'a Pool,
    pub file_start: PageId<A>,
    pub runs: &'a Runs,
    pub tids: &'a [Tid],
    pub direction: Direction,
}

impl<A: Access> Stages<'_, A> {
    /// Moves each stage on, as the consumer enters run `index`.
    #[inline(always)]
    pub fn advance(&self, index: isize) {
        let stage = STAGE * self.direction.step();
        self.translation(index + 3 * stage);
        self.pointer(index + 2 * stage);
        self.tuple(index + stage);
    }

    /// Fills the stages for a batch that the consumer is about to enter.
    pub fn warm_up(&self) {
        let (first, step) = (self.runs.first(self.direction), self.direction.step());
        let runs = |count| {
            (0..count)
                .map(|ahead| first + ahead * step)
                .take_while(|&run| self.runs.get(run).is_some())
        };
        runs(3 * STAGE).for_each(|index| self.translation(index));
        runs(2 * STAGE).for_each(|index| self.pointer(index));
        runs(STAGE).for_each(|index| self.tuple(index));
    }

    /// The entries whose tuples are worth prefetching while the consumer is among `entries`, a run.
    #[inline(always)]
    pub fn reach_of(&self, entries: Range<isize>, prefetch: CpuPrefetch) -> Range<isize> {
        let slot = |entry: isize| usize::from(self.tids[entry as usize].slot);
        let is_stride = || {
            entries.len() >= STRIDE_ENTRIES
                && slot(entries.start) + entries.len() == slot(entries.end - 1) + 1
        };
        if !prefetch.next_tuple || entries.len() == 1 || is_stride() {
            0..0
        } else if prefetch.across_pages {
            0..self.tids.len() as isize
        } else {
            entries
        }
    }

    #[inline(always)]
    fn page(&self, index: isize) -> Option<PageId<A>> {
        let run = self.runs.get(index).filter(|run| !run.skipped)?;
        Some(self.file_start.with_block(run.block.into()))
    }

    #[inline(always)]
    fn translation(&self, index: isize) {
        if let Some(page) = self.page(index) {
            self.pool.prefetch_slot(page);
        }
    }

    #[inline(always)]
    fn pointer(&self, index: isize) {
        let Some(frame) = self.page(index).and_then(|page| self.pool.preview(page)) else { return };
        let entries = self.runs.entries(index);
        let position = |entry: isize| LinePointer::position(self.tids[entry as usize].slot);
        frame.prefetch(0);
        frame.prefetch(position(entries.end - 1));
        if entries.len() > 1 {
            let mut line = position(entries.start) / CACHE_LINE * CACHE_LINE;
            while line < position(entries.end - 1).min(LinePointer::position(MAX_SLOTS as u16)) {
                frame.prefetch(line);
                line += CACHE_LINE;
            }
        }
    }

    #[inline(always)]
    fn tuple(&self, index: isize) {
        if self.page(index).is_some() {
            let tid = self.tids[self.runs.entrance(index, self.direction) as usize];
            prefetch_row(self.pool, self.file_start, tid);
        }
    }
}

/// Prefetches the tuple at `tid`, whose page need not be pinned.
#[inline(always)]
pub(super) fn prefetch_row<A: Access>(pool: &Pool, file_start: PageId<A>, tid: Tid) {
    if let Some(frame) = pool.preview(file_start.with_block(tid.block.into())) {
        let offset = LinePointer(frame.peek_u32(LinePointer::position(tid.slot))).offset();
        frame.prefetch(offset);
        frame.prefetch(offset + TUPLE_REACH - 1);
    }
}

/// Prefetches the tuple in `slot` of a page that is already pinned.
#[inline(always)]
pub(crate) fn prefetch_tuple(page: HeapPage<'_>, slot: u16) {
    if let Some(byte) =
        page.0.pointer(slot).and_then(|pointer| page.0.bytes().get(pointer.offset()))
    {
        bufmgr::prefetch(byte);
    }
}
