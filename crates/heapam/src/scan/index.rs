//! Index and index-only scans.

use bufmgr::{Access, ReadStats};

use super::walk::Walk;
use crate::{Direction, Error, Heap, ScanOptions, Snapshot, TidSource, Tuple};

/// Visits the rows that a source's entries lead to and a snapshot sees, in the source's order.
///
/// Rows of a read-only heap are lent from the pool. A writable heap's row, or its page, is
/// copied under the latch, so no latch is held between calls or while the source runs.
pub struct IndexScan<A: Access, S: TidSource>(Walk<A, S>);

/// Visits those of a source's entries that lead to a row that a snapshot sees. It reads only the
/// heap pages that the visibility map does not vouch for.
pub struct IndexOnlyScan<A: Access, S: TidSource>(Walk<A, S>);

impl<A: Access> Heap<A> {
    /// A scan of the rows that `source` points at.
    pub fn index_scan<S: TidSource>(
        &self,
        source: S,
        snapshot: &Snapshot,
        options: &ScanOptions,
    ) -> IndexScan<A, S> {
        IndexScan(Walk::new(source, &self.file, None, snapshot, options))
    }

    /// A scan of the entries of `source` that are visible.
    pub fn index_only_scan<S: TidSource>(
        &self,
        source: S,
        snapshot: &Snapshot,
        options: &ScanOptions,
    ) -> IndexOnlyScan<A, S> {
        IndexOnlyScan(Walk::new(source, &self.file, self.map.as_ref(), snapshot, options))
    }
}

impl<A: Access, S: TidSource> IndexScan<A, S> {
    /// The row next to the last one in `direction`, which may change from call to call.
    ///
    /// The first call starts at the end that `direction` leads away from. After `None` the scan
    /// stands just past that end. After an error it has passed no row, and may be tried again.
    #[inline(always)]
    pub fn next_row(&mut self, direction: Direction) -> Result<Option<Tuple<'_>>, Error> {
        Ok(self.0.advance(direction)?.then(|| self.0.tuple()))
    }

    /// As [`next_row`](Self::next_row), without blocking the executor, whichever it is.
    /// Cancel-safe: a call that is dropped has passed no row, like one that fails.
    #[inline(always)]
    pub fn next_row_async(
        &mut self,
        direction: Direction,
    ) -> impl Future<Output = Result<Option<Tuple<'_>>, Error>> {
        self.0.advance_async(direction, Walk::tuple)
    }

    /// The row that [`next_row`](Self::next_row) has just given, for a caller that merges scans.
    ///
    /// # Panics
    /// It may, if the last call gave no row.
    pub fn row(&self) -> Tuple<'_> {
        self.0.tuple()
    }
}

impl<A: Access, S: TidSource> IndexOnlyScan<A, S> {
    /// The next visible entry, as its batch and its index there. It moves as
    /// [`IndexScan::next_row`] does.
    #[inline(always)]
    pub fn next_entry(
        &mut self,
        direction: Direction,
    ) -> Result<Option<(&S::Batch, usize)>, Error> {
        Ok(self.0.advance(direction)?.then(|| self.0.entry()))
    }

    /// As [`next_entry`](Self::next_entry), in the way of [`IndexScan::next_row_async`].
    #[inline(always)]
    pub fn next_entry_async(
        &mut self,
        direction: Direction,
    ) -> impl Future<Output = Result<Option<(&S::Batch, usize)>, Error>> {
        self.0.advance_async(direction, Walk::entry)
    }
}

macro_rules! positioning {
    ($scan:ident) => {
        impl<A: Access, S: TidSource> $scan<A, S> {
            /// The entry that led to the row just given, as its batch and its index there. It
            /// means nothing if the last call gave no row.
            pub fn entry(&self) -> (&S::Batch, usize) {
                self.0.entry()
            }

            /// Remembers where the scan stands, in place of any earlier mark.
            pub fn mark(&mut self) {
                self.0.mark();
            }

            /// Goes back to the mark, which stays; or, with none, to before the first call.
            pub fn restore(&mut self) {
                self.0.restore();
            }

            /// Starts again, after `change` has had the chance to give the source a new range. It
            /// forgets the mark, waits for no read, and keeps what was learnt about the device.
            pub fn rescan<R>(&mut self, change: impl FnOnce(&mut S) -> R) -> R {
                self.0.rescan(change)
            }

            /// What has been read so far, of the heap, its visibility map and the index.
            pub fn stats(&self) -> ReadStats {
                self.0.stats()
            }
        }
    };
}

positioning!(IndexScan);
positioning!(IndexOnlyScan);
