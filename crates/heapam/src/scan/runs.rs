//! A batch of index entries, as runs of entries that point into the same page.

use std::ops::Range;

use bufmgr::{Access, Client, File, Page};
use rustc_hash::FxHashSet;

use crate::format::map::MapEntry;
use crate::format::slotted::SlottedPage;
use crate::{Direction, Error, Tid};

/// The most entries that a scan asks for at once.
pub(super) const MAX_BATCH_ENTRIES: usize = 1024;

/// An empty batch took work to find, so it counts as this many entries of look-ahead.
const EMPTY_BATCH_WEIGHT: usize = 64;

/// The most pages of the visibility map that are pinned at once, and the pool that each takes.
const PINNED_MAP_PAGES: usize = 16;
const FRAMES_PER_MAP_PIN: usize = 64;

/// One scan's way to a visibility map.
pub(super) struct MapReader<A: Access> {
    file: File<A>,
    pub client: Client,
    /// The map is only a short cut, so a damaged page of it is no error: it vouches for no heap
    /// page. These are remembered so that each is read once.
    damaged: FxHashSet<u32>,
}

impl<A: Access> MapReader<A> {
    pub fn new(file: &File<A>) -> Self {
        Self { file: file.clone(), client: file.pool().client(), damaged: FxHashSet::default() }
    }
}

/// Pins a page of a visibility map, unless it is damaged.
fn pin_if_sound<'c, A: Access>(
    map: &File<A>,
    client: &'c Client,
    block: u32,
) -> Result<Option<Page<'c, A>>, Error> {
    let page = match client.pin(map.page(block.into())) {
        Err(bufmgr::Error::Verify { .. } | bufmgr::Error::PartialPage { .. }) => return Ok(None),
        pinned => pinned?,
    };
    let is_sound = SlottedPage::parse(&page.read_checked()?, block, 0).is_ok();
    Ok(is_sound.then_some(page))
}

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
    pub fn skip_all_visible<A: Access>(&mut self, map: &mut MapReader<A>) -> Result<(), Error> {
        let MapReader { file, client, damaged } = map;
        // In a random order a batch goes to and fro between the map's pages, so several stay pinned.
        let mut pinned: [Option<(u32, Page<'_, A>)>; PINNED_MAP_PAGES] = Default::default();
        let ways = (file.pool().frames() / FRAMES_PER_MAP_PIN).clamp(1, PINNED_MAP_PAGES);
        let (mask, pages) = ((1 << ways.ilog2()) - 1, file.page_count());
        for run in &mut self.runs[..self.count] {
            let entry = MapEntry::of(run.block);
            let page = match &mut pinned[entry.block as usize & mask] {
                Some((block, page)) if *block == entry.block => page,
                _ if u64::from(entry.block) >= pages || damaged.contains(&entry.block) => continue,
                way => {
                    *way = None;
                    let Some(page) = pin_if_sound(file, client, entry.block)? else {
                        damaged.insert(entry.block);
                        continue;
                    };
                    &mut way.insert((entry.block, page)).1
                }
            };
            run.skipped = entry.is_all_visible(&page.read_checked()?);
        }
        Ok(())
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
