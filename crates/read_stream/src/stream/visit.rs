//! When to look ahead for a consumer that names each page itself.
//!
//! Such a consumer, say a cursor over an index, may stop, turn or jump at any time, and asking its
//! source for page ids costs time that cached pages do not repay. So:
//!
//! 1. A cached page is pinned directly, and the source is not asked.
//! 2. A scan's first missing page is read alone, since a scan that stops there, as under `LIMIT 1`,
//!    has no use for more. That is skipped if the scan before it ran to its end.
//! 3. The next missing page joins the stream's queue, and the source goes on from there. Visits
//!    that it foretold are ordinary deliveries, under the stream's ordinary limits.
//! 4. Once the stream has come to rest, for want of misses, the first rule holds again.
//! 5. A visit that was not foretold, as after a turn, leaves look-ahead as it is if its page is
//!    cached. If not, look-ahead starts again from that page.

use std::task::{Poll, ready};

use bufmgr::{
    PageId,
    ahead::{Waiter, unwrap_ready},
};

use super::ReadStream;
use crate::{Forecast, Next, Order, policy::Ending};

#[derive(Debug, Default)]
pub(super) struct Visits {
    /// Whether visits go through the stream's queue.
    are_queued: bool,
    /// Whether the next missing page starts look-ahead.
    expects_misses: bool,
    /// Whether this scan has run to its end.
    has_ended: bool,
}

impl Visits {
    pub(super) fn note_miss(&mut self) {
        self.expects_misses = true;
    }

    /// Starts the next scan, and says whether the last one ran to its end.
    pub(super) fn restart(&mut self) -> bool {
        let has_ended = self.has_ended;
        *self = Self { expects_misses: has_ended, ..Self::default() };
        has_ended
    }
}

/// How a visit gets its page.
enum Route {
    /// It has it already.
    Held,
    /// It reads the page alone.
    Alone,
    /// The page is first in the queue.
    Queue,
}

impl<S: Forecast> ReadStream<S> {
    /// Makes `page` the current [`page`](Self::page), for a consumer that is at `place` in its walk.
    /// The stream decides whether to ask the source what follows, and to read that ahead.
    ///
    /// Use a stream either with this or with [`advance`](Self::advance) and its like.
    ///
    /// # Errors
    /// This page's own. It may be visited again.
    #[inline(always)]
    pub fn visit(&mut self, page: PageId<S::Access>, place: S::Payload) -> bufmgr::Result<()> {
        unwrap_ready(self.visit_with(page, |_| place, Waiter::Thread))
    }

    /// [`visit`](Self::visit), for a thread or a task. `place` is called only if it is needed.
    #[inline(always)]
    pub fn visit_with(
        &mut self,
        page: PageId<S::Access>,
        place: impl FnOnce(&mut S) -> S::Payload,
        waiter: Waiter<'_>,
    ) -> Poll<bufmgr::Result<()>> {
        if !self.visits.are_queued && self.awaited.is_none() && self.try_hold(page) {
            return Poll::Ready(Ok(()));
        }
        let place = place(&mut self.feed.source);
        self.visit_slowly(page, place, waiter)
    }

    #[inline(never)]
    fn visit_slowly(
        &mut self,
        page: PageId<S::Access>,
        place: S::Payload,
        waiter: Waiter<'_>,
    ) -> Poll<bufmgr::Result<()>> {
        match self.route(page, place) {
            Route::Held => Poll::Ready(Ok(())),
            Route::Alone => self.fetch_out_of_turn(page, waiter),
            Route::Queue => {
                let delivered = ready!(self.advance_with(waiter));
                self.leave_queue_if_at_rest();
                Poll::Ready(delivered.map(drop))
            }
        }
    }

    /// As [`visit`](Self::visit) if that takes no wait, and says whether it did. It is for a walk
    /// that is itself only looking ahead, for another stream. A page that is missing is read in the
    /// background, if the scan has earned that.
    ///
    /// # Errors
    /// As for `visit`.
    pub fn try_visit(
        &mut self,
        page: PageId<S::Access>,
        place: S::Payload,
    ) -> bufmgr::Result<bool> {
        if !self.visits.are_queued && self.try_hold(page) {
            return Ok(true);
        }
        match self.route(page, place) {
            Route::Held => Ok(true),
            Route::Alone => Ok(false),
            Route::Queue => {
                let Poll::Ready(delivered) = self.try_advance() else { return Ok(false) };
                self.leave_queue_if_at_rest();
                delivered.map(|_| true)
            }
        }
    }

    /// Says that the walk has run to its end, and lets go of its page. After a
    /// [`reset`](Self::reset), the next one is then trusted to use what is read for it.
    #[inline]
    pub fn end_visits(&mut self) {
        self.visits.has_ended = true;
        self.cursor.release();
    }

    fn route(&mut self, page: PageId<S::Access>, place: S::Payload) -> Route {
        match self.awaited {
            Some(awaited) if awaited == page => return Route::Alone,
            Some(_) => self.stop_waiting(),
            None => {}
        }
        if let Some(first) = self.feed.entries.front() {
            if first.page == page && first.payload == place {
                return Route::Queue;
            }
            self.end_wait();
            if self.try_hold(page) {
                return Route::Held;
            }
            self.start_again(Ending::StoppedEarly);
        }
        self.visits.are_queued =
            self.visits.expects_misses && self.feed.source.resume_after(&place);
        if !self.visits.are_queued {
            return if self.try_hold(page) { Route::Held } else { Route::Alone };
        }
        self.feed.clear();
        // A visit wants its own page, and not whichever is ready.
        self.options.order = Order::Source;
        self.feed.accept(Ok(Next::Page(page, place)));
        Route::Queue
    }

    /// What the scan has earned of the ramp stays, for when misses come back.
    fn leave_queue_if_at_rest(&mut self) {
        if self.is_all_hits() {
            self.feed.clear();
            (self.visits.are_queued, self.warmed) = (false, 0);
        }
    }
}
