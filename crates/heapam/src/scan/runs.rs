//! A batch of index entries, as runs of entries that point into the same page.

use std::ops::Range;

use bufmgr::{Access, Client, File};

use crate::format::map::MapEntry;
use crate::format::slotted::SlottedPage;
use crate::{Direction, Error, Tid};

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
        self.count = count;
    }

    /// Marks the runs whose pages `map` says are all-visible.
    ///
    /// The answer stays good for a snapshot taken before now: whoever changes such a page later is
    /// not visible to that snapshot.
    pub fn skip_all_visible<A: Access>(
        &mut self,
        map: &File<A>,
        client: &Client,
    ) -> Result<(), Error> {
        let (mut left, pages) = (&mut self.runs[..self.count], map.page_count());
        while let Some(first) = left.first() {
            let block = MapEntry::of(first.block).block;
            let count =
                left.iter().take_while(|run| MapEntry::of(run.block).block == block).count();
            let same_page = left.split_off_mut(..count).expect("they were just counted");
            if u64::from(block) < pages {
                let page = client.pin(map.page(block.into()))?;
                let bytes = page.read();
                SlottedPage::parse(&bytes, block, 0)
                    .map_err(|damage| damage.in_file(map.path()))?;
                for run in same_page {
                    run.skipped = MapEntry::of(run.block).is_all_visible(&bytes);
                }
            }
        }
        Ok(())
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
