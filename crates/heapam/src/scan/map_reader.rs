//! How an index-only scan reads the visibility map.

use std::task::{Poll, ready};

use bufmgr::{Access, File, OwnedPage, ReadStats};
use read_stream::{LatchWait, Options, Queue, ReadStream, Waiter};
use rustc_hash::FxHashSet;

use super::runs::Runs;
use crate::Error;
use crate::format::map::MapEntry;
use crate::format::slotted::SlottedPage;

/// The most pages of the visibility map that are pinned at once, and the pool that each takes.
const PINNED_MAP_PAGES: usize = 16;
const FRAMES_PER_MAP_PIN: usize = 64;

/// One scan's way to a visibility map.
pub(super) struct MapReader<A: Access> {
    file: File<A>,
    /// Only holds pages, and waits for them.
    stream: Box<ReadStream<Queue<(), A>>>,
    latch: LatchWait<A>,
    /// The map is only a short cut, so a damaged page of it is no error: it vouches for no heap
    /// page. These are remembered so that each is read once.
    damaged: FxHashSet<u32>,
}

impl<A: Access> MapReader<A> {
    pub fn new(file: &File<A>) -> Self {
        Self {
            file: file.clone(),
            stream: ReadStream::with_options(file.pool(), Queue::new(), Options::default()).into(),
            latch: LatchWait::default(),
            damaged: FxHashSet::default(),
        }
    }

    pub fn stats(&self) -> ReadStats {
        self.stream.stats()
    }

    pub fn stop_waiting(&mut self) {
        self.latch.stop_waiting();
        self.stream.stop_waiting();
    }

    /// Marks the runs whose pages are all-visible. If it is pending or fails, the next call goes on
    /// from the run that it had come to.
    ///
    /// The answer stays good for a snapshot taken before now: whoever changes such a page later is
    /// not visible to that snapshot.
    pub fn skip_all_visible(
        &mut self,
        runs: &mut Runs,
        waiter: Waiter<'_>,
    ) -> Poll<Result<(), Error>> {
        // In a random order a batch goes to and fro between the map's pages, so several stay pinned.
        let mut pinned: [Option<(u32, OwnedPage<A>)>; PINNED_MAP_PAGES] = Default::default();
        let ways = (self.file.pool().frames() / FRAMES_PER_MAP_PIN).clamp(1, PINNED_MAP_PAGES);
        let (mask, pages) = ((1 << ways.ilog2()) - 1, self.file.page_count());
        let (first, mut reached) = (runs.mapped, 0);
        let mut mark_runs = || {
            for (index, run) in runs.unmapped().iter_mut().enumerate() {
                reached = index;
                let entry = MapEntry::of(run.block);
                let way = &mut pinned[entry.block as usize & mask];
                let is_new = way.as_ref().is_none_or(|(block, _)| *block != entry.block);
                if is_new {
                    if u64::from(entry.block) >= pages || self.damaged.contains(&entry.block) {
                        continue;
                    }
                    *way = None;
                    *way = ready!(self.pin(entry.block, waiter))?.map(|page| (entry.block, page));
                }
                if let Some((_, page)) = way {
                    let bytes = ready!(self.latch.read(self.file.pool(), page, waiter))?;
                    if !is_new || SlottedPage::parse(&bytes, entry.block, 0).is_ok() {
                        run.skipped = entry.is_all_visible(&bytes);
                        continue;
                    }
                }
                *way = None;
                self.damaged.insert(entry.block);
            }
            Poll::Ready(Ok(()))
        };
        let marked = mark_runs();
        runs.mapped = first + reached;
        marked
    }

    /// Pins a page of the map, unless it fails verification.
    fn pin(&mut self, block: u32, waiter: Waiter<'_>) -> Poll<Result<Option<OwnedPage<A>>, Error>> {
        let (pool, id) = (self.file.pool(), self.file.page(block.into()));
        match ready!(self.stream.hold_with(id, waiter)) {
            Err(bufmgr::Error::Verify { .. } | bufmgr::Error::PartialPage { .. }) => {
                return Poll::Ready(Ok(None));
            }
            held => held?,
        }
        // The stream holds the page, so this does not wait.
        let page = pool.pin(id);
        self.stream.release();
        Poll::Ready(Ok(Some(page?)))
    }
}
