//! Where an index scan's tuple ids come from.

use std::task::Poll;

use bufmgr::ReadStats;
use read_stream::{Urgency, Waiter};

use crate::{Direction, Error, Tid};

/// Consecutive entries of an index, and whatever its source needs to find their neighbours.
pub trait TidBatch: Default {
    /// Where the entries point, in the index's own order whichever way the scan moves.
    fn tids(&self) -> &[Tid];
}

/// What a scan wants of its source.
pub struct BatchRequest<'a, B> {
    /// The batch next to the one wanted. `None` asks for the first in `direction`.
    pub after: Option<&'a B>,
    /// On which side of `after`.
    pub direction: Direction,
    /// Whether the consumer is waiting, or the scan is only looking ahead.
    pub urgency: Urgency,
    /// About how many entries would do; at least 1.
    pub entries: usize,
}

/// What a source did about a [`BatchRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    /// It filled in a batch, which may be empty.
    Batch,
    /// It would have had to wait. Allowed only as the answer to [`Urgency::Ahead`].
    NotYet,
    /// There are no entries on that side.
    End,
}

/// An ordered sequence of tuple ids, such as a range of an index.
///
/// A source has no position. The scan keeps the batches, and names a neighbour when it wants
/// another, so reading ahead, turning round and going back to a mark need nothing more of it.
pub trait TidSource {
    /// What it delivers.
    type Batch: TidBatch;

    /// Replaces `batch`, whose allocations are there to be reused.
    fn read_batch(
        &mut self,
        request: BatchRequest<'_, Self::Batch>,
        batch: &mut Self::Batch,
    ) -> Result<Supply, Error>;

    /// [`read_batch`](Self::read_batch) for a thread or a task. The default is that method, which
    /// suits a source that never waits; any other needs this for the async forms of scans.
    ///
    /// After `Pending` the request is made again, perhaps with another `batch`.
    #[inline]
    fn read_batch_with(
        &mut self,
        request: BatchRequest<'_, Self::Batch>,
        batch: &mut Self::Batch,
        waiter: Waiter<'_>,
    ) -> Poll<Result<Supply, Error>> {
        let _ = waiter;
        Poll::Ready(self.read_batch(request, batch))
    }

    /// Whether it gives each batch only once, and only going forward. A scan that turns round then
    /// keeps the batches that it has read ahead.
    #[inline]
    fn is_forward_only(&self) -> bool {
        false
    }

    /// A request that was pending, if there is one, has been given up.
    #[inline]
    fn stop_waiting(&mut self) {}

    /// No snapshot will ever see a row through these entries of `batch`, so they may be left out
    /// from now on. Later batches may have been read already, and an entry may be reported again.
    fn report_dead(&mut self, batch: &Self::Batch, dead: &[Tid]) {
        let _ = (batch, dead);
    }

    /// What the source has read.
    fn stats(&self) -> ReadStats {
        ReadStats::default()
    }
}

pub(super) fn unwilling_source() -> Error {
    Error::invalid("a source of tuple ids answered NotYet to a request that cannot wait")
}
