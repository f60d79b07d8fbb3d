//! CPU prefetch of single tuples, above all for index scans.
//!
//! Reaching a tuple takes three loads that each depend on the last, and in a random order each
//! misses the CPU's cache. So each is prefetched some runs before the next needs its result:
//!
//! | Groups of runs ahead | Reads | Prefetches |
//! |---|---|---|
//! | 3 | | the pool's translation entry |
//! | 2 | that entry | the frame's descriptor, the page header and the line pointer |
//! | 1 | the line pointer | the tuple |
//!
//! That reaches the first tuple of each run. Within longer runs, each entry prefetches a later one.

use std::ops::Range;

use bufmgr::{Access, PageId, Pool};

use super::runs::Runs;
use crate::format::slotted::LinePointer;
use crate::raw::{HeapPage, MAX_SLOTS};
use crate::sweep::CACHE_LINE;
use crate::{CpuPrefetch, Direction, Tid};

/// The runs that move on a stage together. A prefetch that misses the TLB holds up all that
/// follows it, but several in a row wait at once. Many more would evict each other, as page
/// headers all fall into the same sets of the CPU's cache.
const GROUP: isize = 4;

/// How many entries ahead tuples are prefetched, within runs and on pages being pruned.
pub(crate) const TUPLE_DISTANCE: isize = 16;

/// The CPU finds this many consecutive tuples by itself, and helping it costs more than it gains.
const STRIDE_ENTRIES: usize = 32;

/// The bytes from a tuple's start that are prefetched: its header and first columns.
const TUPLE_REACH: usize = 40;

/// A writable heap's row is copied whole, so more of it is. Past this the CPU finds the rest itself.
const COPIED_REACH: usize = 256;

pub(super) struct Stages<'a, A: Access> {
    pub pool: &'a Pool,
    pub file_start: PageId<A>,
    pub runs: &'a Runs,
    pub tids: &'a [Tid],
    pub direction: Direction,
}

impl<A: Access> Stages<'_, A> {
    /// Whether the consumer enters a group with run `index`.
    #[inline(always)]
    pub fn is_due(&self, index: isize) -> bool {
        (index - self.runs.first(self.direction)) % GROUP == 0
    }

    /// Moves each stage on, as the consumer enters the group that starts with run `index`.
    #[inline(always)]
    pub fn advance(&self, index: isize) {
        let step = self.direction.step();
        if index == self.runs.first(self.direction) {
            self.warm_up();
        }
        let group = |stage| (0..GROUP).map(move |run| index + (stage * GROUP + run) * step);
        for index in group(3) {
            self.translation(index);
        }
        for index in group(2) {
            self.pointer(index);
        }
        for index in group(1) {
            self.tuple(index);
        }
    }

    /// Fills the stages for a batch that the consumer is about to enter.
    #[inline(never)]
    fn warm_up(&self) {
        let (first, step) = (self.runs.first(self.direction), self.direction.step());
        let runs = |count| {
            (0..count)
                .map(|ahead| first + ahead * step)
                .take_while(|&run| self.runs.get(run).is_some())
        };
        runs(3 * GROUP).for_each(|index| self.translation(index));
        runs(2 * GROUP).for_each(|index| self.pointer(index));
        runs(GROUP).for_each(|index| self.tuple(index));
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
        frame.prefetch(0);
        let entries = self.runs.entries(index);
        let position = |entry: isize| LinePointer::position(self.tids[entry as usize].slot);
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
        let pointer = LinePointer(frame.peek_u32(LinePointer::position(tid.slot)));
        let offset = pointer.offset();
        frame.prefetch(offset);
        if A::WRITABLE {
            let end = offset + pointer.size().min(COPIED_REACH);
            (offset + CACHE_LINE..end).step_by(CACHE_LINE).for_each(|at| frame.prefetch(at));
            frame.prefetch(end.wrapping_sub(1));
        } else {
            frame.prefetch(offset + TUPLE_REACH - 1);
        }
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
