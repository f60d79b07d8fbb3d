//! Range scans.

use std::sync::Arc;
use std::task::Poll;

use bufmgr::ReadStats;
use heapam::{BatchRequest, Error, ScanOptions, Supply, Tid, TidBatch, TidSource, Urgency, Waiter};
use read_stream::unwrap_ready;

use crate::entries::Entries;
use crate::range::Span;
use crate::tree::Tree;
use crate::walk::{Stretch, Walk, Wanted};
use crate::{EntryFilter, IndexTuple, KeyRange};

/// A range of a B-tree's entries, as a [`TidSource`]. It holds no pin between calls.
pub struct RangeScan(Walk);

/// Consecutive entries of one leaf.
#[derive(Clone, Debug, Default)]
pub struct LeafBatch {
    entries: Entries,
    stretch: Stretch,
}

impl TidBatch for LeafBatch {
    #[inline(always)]
    fn tids(&self) -> &[Tid] {
        &self.entries.tids
    }
}

impl LeafBatch {
    /// The tuple that holds the keys of entry `index`.
    ///
    /// # Panics
    /// If there is no such entry, or the scan is not [`with_keys`](RangeScan::with_keys).
    #[inline]
    pub fn entry(&self, index: usize) -> IndexTuple<'_> {
        self.entries.tuple(index, self.stretch.leaf.block)
    }
}

impl RangeScan {
    pub(crate) fn new(tree: &Arc<Tree>, options: &ScanOptions) -> RangeScan {
        RangeScan(Walk::new(tree, options))
    }

    /// Makes batches carry their keys, for [`LeafBatch::entry`].
    #[must_use]
    pub fn with_keys(mut self) -> RangeScan {
        self.0.selection.has_keys = true;
        self
    }

    /// Leaves out the entries that `filter` does not want, so that their rows are never fetched.
    #[must_use]
    pub fn with_filter(mut self, filter: Arc<EntryFilter>) -> RangeScan {
        self.0.selection.filter = Some(filter);
        self
    }

    /// Changes the range, from within a scan's `rescan`.
    pub fn set_range(&mut self, range: KeyRange) -> Result<(), Error> {
        self.0.set_span(Span::new(range, &self.0.tree().keys)?);
        Ok(())
    }
}

impl TidSource for RangeScan {
    type Batch = LeafBatch;

    fn read_batch(
        &mut self,
        request: BatchRequest<'_, LeafBatch>,
        batch: &mut LeafBatch,
    ) -> Result<Supply, Error> {
        unwrap_ready(self.read_batch_with(request, batch, Waiter::Thread))
    }

    fn read_batch_with(
        &mut self,
        BatchRequest { after, direction, urgency, entries }: BatchRequest<'_, LeafBatch>,
        batch: &mut LeafBatch,
        waiter: Waiter<'_>,
    ) -> Poll<Result<Supply, Error>> {
        batch.entries.clear();
        let wanted = Wanted { direction, slots: entries, urgency, waiter };
        let read = self.0.read(after.map(|after| &after.stretch), wanted, &mut batch.entries);
        self.0.release();
        match read? {
            Poll::Ready(Some(stretch)) => {
                batch.stretch = stretch;
                Poll::Ready(Ok(Supply::Batch))
            }
            Poll::Ready(None) => Poll::Ready(Ok(Supply::End)),
            Poll::Pending if urgency == Urgency::Ahead => Poll::Ready(Ok(Supply::NotYet)),
            Poll::Pending => Poll::Pending,
        }
    }

    fn stop_waiting(&mut self) {
        self.0.stop_waiting();
    }

    fn report_dead(&mut self, batch: &LeafBatch, dead: &[Tid]) {
        self.0.tree().dead.add(batch.stretch.leaf.block, dead);
    }

    fn stats(&self) -> ReadStats {
        self.0.stats()
    }
}
