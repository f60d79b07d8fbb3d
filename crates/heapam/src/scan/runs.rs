//! A batch of index entries, as runs of entries that point into the same page.

use std::ops::Range;

use crate::{Direction, Tid};

/// The most entries that a scan asks for at once.
pub(super) const MAX_BATCH_ENTRIES: usize = 1024;

/// An empty batch took work to find, so it counts as this many entries of look-ahead.
const EMPTY_BATCH_WEIGHT: usize = 64;

#[derive(Clone, Copy, Default)]
pub(super) struct Run {
    pub block: u32,
    /// The index of its first entry.
    start: u32,
    /// An index-only scan has found the page all-visible, and will not read it.
    pub skipped: bool,
}

#[derive(Default)]
pub(super) struct Runs {
    /// The runs, then one that starts past the last entry, then leftovers.
    runs: Vec<Run>,
    count: usize,
    /// How many have been looked up in the visibility map.
    pub mapped: usize,
}

impl Runs {
    /// Finds the runs without a branch for each entry, which in most orders nothing could predict:
    /// every entry is stored as the start of a run, and is kept only if its page is a new one.
    pub fn fill(&mut self, tids: &[Tid]) {
        let end = u32::try_from(tids.len()).expect("a batch has fewer than 2³² entries");
        if self.runs.len() <= tids.len() {
            self.runs.resize(tids.len() + 1, Run::default());
        }
        let (mut count, mut previous) = (0, tids.first().map_or(0, |tid| !tid.block));
        for (start, tid) in (0..end).zip(tids) {
            self.runs[count] = Run { block: tid.block, start, skipped: false };
            count += usize::from(tid.block != previous);
            previous = tid.block;
        }
        self.runs[count].start = end;
        (self.count, self.mapped) = (count, 0);
    }

    /// The runs that have not been looked up in the visibility map.
    pub fn unmapped(&mut self) -> &mut [Run] {
        &mut self.runs[self.mapped..self.count]
    }

    /// Joins neighbouring runs that are skipped, which loses their blocks.
    pub fn join_skipped(&mut self) {
        let (mut count, mut after_skipped) = (0, false);
        for index in 0..self.count {
            let run = self.runs[index];
            self.runs[count] = run;
            count += usize::from(!(run.skipped & after_skipped));
            after_skipped = run.skipped;
        }
        self.runs[count] = self.runs[self.count];
        self.count = count;
    }

    #[inline(always)]
    pub fn get(&self, index: isize) -> Option<Run> {
        self.runs[..self.count].get(index as usize).copied()
    }

    /// The entries of run `index`.
    #[inline(always)]
    pub fn entries(&self, index: isize) -> Range<isize> {
        self.runs[index as usize].start as isize..self.runs[index as usize + 1].start as isize
    }

    /// The entry at which a scan in `direction` enters run `index`.
    #[inline(always)]
    pub fn entrance(&self, index: isize, direction: Direction) -> isize {
        let backward = direction as isize;
        self.runs[(index + backward) as usize].start as isize - backward
    }

    /// The run with which a scan in `direction` starts.
    #[inline]
    pub fn first(&self, direction: Direction) -> isize {
        if direction == Direction::Forward { 0 } else { self.count as isize - 1 }
    }

    /// The run that holds `entry`.
    pub fn find(&self, entry: isize) -> isize {
        self.runs[..self.count].partition_point(|run| run.start as isize <= entry) as isize - 1
    }

    /// What the batch counts for in distances between entries.
    #[inline]
    pub fn weight(&self) -> i64 {
        (if self.count == 0 { EMPTY_BATCH_WEIGHT } else { self.runs[self.count].start as usize })
            as i64
    }
}
