//! Bitmap scans: gather the tuple ids first, then visit each page once, in the order of the heap.

use std::task::{Poll, ready};

use bufmgr::Access;
use read_stream::{Urgency, Waiter, in_task, unwrap_ready};
use rustc_hash::FxHashMap;

use super::runs::MAX_BATCH_ENTRIES;
use super::source::unwilling_source;
use crate::raw::MAX_SLOTS;
use crate::{
    BatchRequest, Direction, Error, Heap, IndexScan, ListBatch, ScanOptions, Snapshot, Supply, Tid,
    TidBatch, TidSource,
};

/// A bit for each slot of a page.
type Slots = [u64; (MAX_SLOTS + 1).div_ceil(64)];

/// An exact set of tuple ids. It takes at most about 100 bytes for each heap page that it touches,
/// so it never needs to turn lossy, and its rows need no recheck.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TidBitmap {
    pages: FxHashMap<u32, Slots>,
}

impl TidBitmap {
    /// Everything that `source` has.
    pub fn from_source<S: TidSource>(source: &mut S) -> Result<TidBitmap, Error> {
        unwrap_ready(Gathering::default().run(source, Waiter::Thread))
    }

    /// As [`from_source`](Self::from_source), without blocking the executor. If it is dropped, what
    /// it has gathered is dropped too, and the source is left with nothing pinned.
    pub async fn from_source_async<S: TidSource>(source: &mut S) -> Result<TidBitmap, Error> {
        let mut gathering = Gathering::default();
        let gather = |source: &mut S, waiter: Waiter<'_>| gathering.run(source, waiter);
        in_task(source, gather, |_, bitmap| bitmap, S::stop_waiting).await
    }

    /// How many tuple ids it holds.
    pub fn len(&self) -> u64 {
        self.pages.values().flatten().map(|word| u64::from(word.count_ones())).sum()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// Adds those of `other`.
    pub fn union(&mut self, other: &TidBitmap) {
        for (&block, theirs) in &other.pages {
            let ours = self.pages.entry(block).or_default();
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours |= theirs);
        }
    }

    /// Keeps only those that `other` has too.
    pub fn intersect(&mut self, other: &TidBitmap) {
        self.pages.retain(|block, ours| {
            let theirs = other.pages.get(block).copied().unwrap_or_default();
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours &= theirs);
            *ours != Slots::default()
        });
    }
}

/// A bitmap that is being filled from a source, and the batch that was added last.
#[derive(Default)]
struct Gathering<B> {
    bitmap: TidBitmap,
    last: Option<B>,
    next: B,
}

impl<B: TidBatch> Gathering<B> {
    fn run(
        &mut self,
        source: &mut impl TidSource<Batch = B>,
        waiter: Waiter<'_>,
    ) -> Poll<Result<TidBitmap, Error>> {
        loop {
            let request = BatchRequest {
                after: self.last.as_ref(),
                direction: Direction::Forward,
                urgency: Urgency::Now,
                entries: MAX_BATCH_ENTRIES,
            };
            match ready!(source.read_batch_with(request, &mut self.next, waiter))? {
                Supply::Batch => self.bitmap.extend(self.next.tids().iter().copied()),
                Supply::NotYet => return Poll::Ready(Err(unwilling_source())),
                Supply::End => return Poll::Ready(Ok(std::mem::take(&mut self.bitmap))),
            }
            std::mem::swap(self.last.get_or_insert_default(), &mut self.next);
        }
    }
}

impl Extend<Tid> for TidBitmap {
    /// A slot that no page can have is stored as slot 0, which a scan reports as damage.
    fn extend<I: IntoIterator<Item = Tid>>(&mut self, tids: I) {
        let mut tids = tids.into_iter().peekable();
        while let Some(&Tid { block, .. }) = tids.peek() {
            let slots = self.pages.entry(block).or_default();
            while let Some(tid) = tids.next_if(|tid| tid.block == block) {
                let slot = if usize::from(tid.slot) <= MAX_SLOTS { tid.slot } else { 0 };
                slots[usize::from(slot / 64)] |= 1 << (slot % 64);
            }
        }
    }
}

impl FromIterator<Tid> for TidBitmap {
    fn from_iter<I: IntoIterator<Item = Tid>>(tids: I) -> TidBitmap {
        let mut bitmap = TidBitmap::default();
        bitmap.extend(tids);
        bitmap
    }
}

/// A [`TidBitmap`] in the order of the heap, as a [`TidSource`].
#[derive(Clone, Debug)]
pub struct SortedBitmap {
    pages: Vec<(u32, Slots)>,
    /// The average, at least 1.
    tids_per_page: usize,
}

impl From<TidBitmap> for SortedBitmap {
    fn from(bitmap: TidBitmap) -> SortedBitmap {
        let tids_per_page = (bitmap.len() as usize).checked_div(bitmap.pages.len()).unwrap_or(1);
        let mut pages: Vec<_> = bitmap.pages.into_iter().collect();
        pages.sort_unstable_by_key(|&(block, _)| block);
        SortedBitmap { pages, tids_per_page }
    }
}

impl TidSource for SortedBitmap {
    type Batch = ListBatch;

    fn read_batch(
        &mut self,
        request: BatchRequest<'_, ListBatch>,
        batch: &mut ListBatch,
    ) -> Result<Supply, Error> {
        let wanted = request.entries.div_ceil(self.tids_per_page);
        let Some(span) = batch.start(&request, wanted, self.pages.len()) else {
            return Ok(Supply::End);
        };
        for &(block, slots) in &self.pages[span] {
            for (mut word, first) in slots.into_iter().zip((0..).step_by(64)) {
                while word != 0 {
                    batch.tids.push(Tid::new(block, first + word.trailing_zeros() as u16));
                    word &= word - 1;
                }
            }
        }
        Ok(Supply::Batch)
    }
}

impl<A: Access> Heap<A> {
    /// A scan of the rows that the index entries in `bitmap` lead to, in the order of the heap.
    pub fn bitmap_scan(
        &self,
        bitmap: TidBitmap,
        snapshot: &Snapshot,
        options: &ScanOptions,
    ) -> IndexScan<A, SortedBitmap> {
        self.index_scan(bitmap.into(), snapshot, options)
    }
}
