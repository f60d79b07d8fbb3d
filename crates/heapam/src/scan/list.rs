//! Tuple ids that are already in memory.

use std::ops::Range;

use crate::{BatchRequest, Direction, Error, Supply, Tid, TidBatch, TidSource};

/// Tuple ids that are in memory, as a [`TidSource`].
///
/// They are those that an index entry would have. A version that a HOT update made is reached through
/// the first tuple id of its chain, and its own gives no row.
#[derive(Clone, Debug, Default)]
pub struct TidList(Vec<Tid>);

/// A stretch of a [`TidList`] or of a [`TidBitmap`](crate::TidBitmap).
#[derive(Clone, Debug, Default)]
pub struct ListBatch {
    pub(super) tids: Vec<Tid>,
    span: Range<usize>,
}

impl TidBatch for ListBatch {
    #[inline]
    fn tids(&self) -> &[Tid] {
        &self.tids
    }
}

impl ListBatch {
    /// Becomes the empty batch for up to `wanted` of a list's `len` items, and says for which.
    pub(super) fn start(
        &mut self,
        request: &BatchRequest<'_, ListBatch>,
        wanted: usize,
        len: usize,
    ) -> Option<Range<usize>> {
        self.tids.clear();
        self.span = match request.direction {
            Direction::Forward => {
                let start = request.after.map_or(0, |after| after.span.end);
                start..len.min(start.saturating_add(wanted))
            }
            Direction::Backward => {
                let end = request.after.map_or(len, |after| after.span.start);
                end.saturating_sub(wanted)..end
            }
        };
        (!self.span.is_empty()).then(|| self.span.clone())
    }
}

impl TidList {
    /// The source that gives `tids`, in this order.
    pub fn new(tids: Vec<Tid>) -> TidList {
        TidList(tids)
    }
}

impl TidSource for TidList {
    type Batch = ListBatch;

    fn read_batch(
        &mut self,
        request: BatchRequest<'_, ListBatch>,
        batch: &mut ListBatch,
    ) -> Result<Supply, Error> {
        let Some(span) = batch.start(&request, request.entries, self.0.len()) else {
            return Ok(Supply::End);
        };
        batch.tids.extend_from_slice(&self.0[span]);
        Ok(Supply::Batch)
    }
}
