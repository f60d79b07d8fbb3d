//! The stream, as its consumer sees it.

mod step;
mod visit;
mod wait;

use std::{
    fmt,
    task::{Context, Poll, Waker, ready},
};

use bufmgr::{
    Access, LentPage, PageId, Pinned, Pool, Preview, ReadStats, Residency,
    ahead::{Cursor, Guess, Waiter, unwrap_ready},
    pagestore::Flow,
};

use self::{step::Phase, visit::Visits};
use crate::{
    Depth, NextPage, Options, Pages, Queue, Source,
    feed::Feed,
    issue::{Caller, Head, Issuer},
    policy::{Ending, HoldBack},
    retry::Retry,
    trace,
};

/// A page with its payload; nothing; or an error.
pub(crate) type Delivery<'s, S> = Result<
    Option<(LentPage<'s, <S as Source>::Access>, <S as Source>::Payload)>,
    <S as Source>::Error,
>;

/// Delivers the pages that a [`Source`] names, and has them ready by the time they are asked for.
///
/// It pins only the page that it has delivered last. Dropping it never waits: reads in flight
/// belong to the pool. It is `Send` if its source is.
///
/// Write its type as `ReadStream<S>`. The other parameters only repeat the source's types: without
/// them, rustc cannot prove a task `Send` whose stream is over `keys.iter().map(..)`.
pub struct ReadStream<
    S: Source,
    A: Access = <S as Source>::Access,
    T = <S as Source>::Payload,
    E = <S as Source>::Error,
> {
    cursor: Cursor<A>,
    feed: Feed<S, A, T, E>,
    hold_back: HoldBack,
    phase: Phase,
    /// Entries before this one have been through CPU prefetch.
    warmed: usize,
    options: Options,
    issuer: Issuer<A>,
    visits: Visits,
    /// The page that a task is waiting for out of turn.
    awaited: Option<PageId<A>>,
    /// Of the first entry's page, for a consumer that does not wait.
    retry: Option<Retry<A>>,
}

impl<A: Access, T, I: Iterator<Item = (PageId<A>, T)>> ReadStream<Pages<I>> {
    /// A stream over an iterator of page ids, each with a payload.
    pub fn new(pool: &Pool, pages: impl IntoIterator<IntoIter = I>) -> Self {
        Self::with_options(pool, Pages::new(pages), Options::default())
    }

    /// A stream over pages that will all be used, as in a multi-get: their reads start together,
    /// with no ramp-up.
    pub fn batch(pool: &Pool, pages: impl IntoIterator<IntoIter = I>) -> Self {
        let mut stream = Self::new(pool, pages);
        stream.expect_pages(u64::MAX);
        stream
    }
}

impl<T, A: Access> ReadStream<Queue<T, A>> {
    /// Adds a page to those that are wanted. Its read starts with the next call for a page.
    ///
    /// A delivered page borrows the stream, and `while let` keeps that borrow for its whole body.
    /// So loop with `let ... else`, and drop the page, or make it
    /// [owned](LentPage::into_owned), before pushing.
    pub fn push(&mut self, page: PageId<A>, payload: T) {
        self.feed.source.push(page, payload);
    }

    /// Forgets every page that was pushed and not delivered, to start a new search. It is
    /// [`Queue::clear`] and [`reset`](Self::reset).
    pub fn clear(&mut self) {
        self.feed.source.clear();
        self.reset();
    }
}

impl<T, A: Access> Extend<(PageId<A>, T)> for ReadStream<Queue<T, A>> {
    fn extend<I: IntoIterator<Item = (PageId<A>, T)>>(&mut self, pages: I) {
        pages.into_iter().for_each(|(page, payload)| self.push(page, payload));
    }
}

impl<S: Source> ReadStream<S> {
    /// A stream over any source: a [`Queue`], your own, or an iterator in [`Pages::new`].
    pub fn with_options(pool: &Pool, source: S, options: Options) -> Self {
        let flow = Flow::new(options.priority);
        let flow = if options.depth == Depth::Auto { flow } else { flow.unpaced() };
        let label = options.label.unwrap_or_else(bufmgr::Label::current);
        Self {
            cursor: label.scope(|| Cursor::with_flow(pool, flow)),
            feed: Feed::new(source),
            hold_back: if options.depth == Depth::Auto {
                HoldBack::Unknown
            } else {
                HoldBack::Over
            },
            phase: Phase::AllHits,
            warmed: 0,
            options,
            issuer: Issuer::new::<S::Payload>(pool, options.depth),
            visits: Visits::default(),
            awaited: None,
            retry: None,
        }
    }

    /// The next page, pinned until it is dropped, and its payload. `None` if the source has
    /// finished or has nothing yet; [`is_finished`](Self::is_finished) tells which.
    ///
    /// # Errors
    /// This page's own error, or the source's. The next call carries on after it.
    #[inline(always)]
    pub fn next_page(&mut self) -> Delivery<'_, S> {
        let payload = match self.step_on_hit() {
            None => self.step_blocking()?,
            payload => payload,
        };
        Ok(self.lend(payload))
    }

    /// As [`next_page`](Self::next_page), without blocking the executor, whichever it is.
    /// Cancel-safe: the page is delivered by the next call.
    ///
    /// # Errors
    /// As for `next_page`.
    #[inline(always)]
    pub fn next_page_async(&mut self) -> NextPage<'_, S> {
        NextPage(Some(self))
    }

    /// The `poll` form of [`next_page`](Self::next_page). While it is pending, the page's frame is
    /// pinned.
    #[inline(always)]
    pub fn poll_next_page(&mut self, cx: &mut Context<'_>) -> Poll<Delivery<'_, S>> {
        let payload = ready!(self.poll_advance(cx))?;
        Poll::Ready(Ok(self.lend(payload)))
    }

    #[inline(always)]
    pub(crate) fn lend(
        &mut self,
        payload: Option<S::Payload>,
    ) -> Option<(LentPage<'_, S::Access>, S::Payload)> {
        payload.and_then(|payload| Some((self.cursor.lend()?, payload)))
    }

    /// As [`next_page`](Self::next_page), but the stream keeps the pin, as [`page`](Self::page),
    /// until it next moves. That suits a scan which gives out a page's rows one by one.
    ///
    /// # Errors
    /// As for `next_page`.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<Option<S::Payload>, S::Error> {
        self.step_on_hit().map_or_else(|| self.step_blocking(), |payload| Ok(Some(payload)))
    }

    #[inline(always)]
    fn step_blocking(&mut self) -> Result<Option<S::Payload>, S::Error> {
        unwrap_ready(self.step(Waiter::Thread))
    }

    /// The `poll` form of [`advance`](Self::advance).
    #[inline(always)]
    pub fn poll_advance(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<S::Payload>, S::Error>> {
        match self.step_on_planned_hit() {
            None => self.step_in_task(cx),
            payload => Poll::Ready(Ok(payload)),
        }
    }

    /// The page that [`advance`](Self::advance) or [`hold`](Self::hold) came to.
    #[inline(always)]
    pub fn page(&self) -> Option<&Pinned<S::Access>> {
        self.cursor.page()
    }

    /// Lets go of [`page`](Self::page).
    #[inline]
    pub fn release(&mut self) {
        self.cursor.release();
    }

    /// Makes `page` the current [`page`](Self::page), out of turn, leaving look-ahead as it is.
    ///
    /// # Errors
    /// As for [`Client::pin`](bufmgr::Client::pin).
    #[inline(always)]
    pub fn hold(&mut self, page: PageId<S::Access>) -> bufmgr::Result<()> {
        unwrap_ready(self.hold_with(page, Waiter::Thread))
    }

    /// As [`hold`](Self::hold), if the page is cached and ready for use. Otherwise does nothing.
    #[inline(always)]
    pub fn try_hold(&mut self, page: PageId<S::Access>) -> bool {
        self.cursor.hit(page, Guess::default())
    }

    /// Looks ahead and starts reads, without waiting, and says whether the next call for a page
    /// would find one, an error or the end at once.
    ///
    /// Where submits have proved costly, an unhinted stream starts no read here in its first moments.
    /// After a read has failed, it may keep the next page's frame pinned until it is called again,
    /// or [`stop_waiting`](Self::stop_waiting) is.
    pub fn is_ready(&mut self) -> bool {
        if self.feed.entries.is_empty() {
            match self.feed.poll_pull(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Some(_)) => {}
                Poll::Ready(None) => return true,
                Poll::Pending => {
                    self.feed.source.stop_waiting();
                    return false;
                }
            }
        }
        if self.is_all_hits()
            && self.pool().residency(self.feed.entries[0].page) == Residency::Cached
        {
            return true;
        }
        self.hold_back.judge(self.pool().now_ns());
        if self.phase != Phase::LookingAhead && matches!(self.hold_back, HoldBack::Holding { .. }) {
            return self.pool().residency(self.feed.entries[0].page) == Residency::Cached;
        }
        if self.retry_head() {
            return true;
        }
        let order = self.options.order;
        self.look_ahead(Caller { waiter: Waiter::Thread, blocks_for_head: false, order })
            == Head::Ready
    }

    /// Sees to it that the first entry's page is read again if it has been lost. Says whether it
    /// turns out that the page cannot be had.
    fn retry_head(&mut self) -> bool {
        self.issuer.absorb_finished_reads(&mut self.cursor);
        let (pool, page) = (self.cursor.pool(), self.feed.entries[0].page);
        self.retry = match self.retry.take().filter(|it| it.is_for(page)) {
            Some(retry) => retry.step(),
            None if pool.residency(page) == Residency::Missing && self.issuer.take_failure() => {
                Retry::start(pool, page)
            }
            None => None,
        };
        if self.retry.is_none() {
            self.issuer.recover_head(pool, page);
        }
        self.retry.as_ref().is_some_and(Retry::has_failed)
    }

    /// Whether the source has finished and every page has been delivered.
    pub fn is_finished(&self) -> bool {
        self.feed.is_finished()
    }

    /// The frame and the payload of the page that is `distance` after the next, to prefetch more of
    /// it than its first line. `None` unless it is planned and probably cached, or if CPU prefetch
    /// is off. Distances up to 7 find its first line already on its way.
    #[inline(always)]
    pub fn upcoming(&self, distance: usize) -> Option<(Preview<'_>, &S::Payload)> {
        let entry = self.feed.entries.get(distance).filter(|_| self.prefetches())?;
        Some((self.pool().preview(entry.page)?, &entry.payload))
    }

    /// Says that `pages` more will be wanted. The stream reads that far with no ramp-up, and no
    /// further until they have been used.
    pub fn expect_pages(&mut self, pages: u64) {
        self.hold_back = HoldBack::Over;
        self.issuer.ramp.expect(pages);
    }

    /// Forgets the pages that it has taken from the source, and the hint, to start a new scan. It
    /// never waits, and keeps what it has learnt of the consumer and the length of scans.
    ///
    /// The source is left as it is: reposition it with [`source_mut`](Self::source_mut), or for a
    /// [`Queue`] call [`clear`](Self::clear) instead.
    pub fn reset(&mut self) {
        let used_everything = self.visits.restart() || self.feed.is_finished();
        self.start_again(if used_everything {
            Ending::UsedEverything
        } else {
            Ending::StoppedEarly
        });
    }

    fn start_again(&mut self, ending: Ending) {
        self.stop_waiting();
        self.cursor.release();
        self.issuer.ramp.restart(ending);
        self.issuer.restart(&mut self.cursor);
        self.feed.clear();
        self.give_back_memory();
        (self.phase, self.warmed) = (Phase::AllHits, 0);
        trace::reset(&self.cursor);
    }

    /// The source.
    #[inline]
    pub fn source(&self) -> &S {
        &self.feed.source
    }

    /// The source, to feed or reposition it. One that had finished is asked again.
    #[inline]
    pub fn source_mut(&mut self) -> &mut S {
        self.feed.reopen();
        &mut self.feed.source
    }

    /// The stream's counters, over all its scans.
    pub fn stats(&self) -> ReadStats {
        self.cursor.stats()
    }

    /// The pool that it reads into.
    #[inline(always)]
    pub fn pool(&self) -> &Pool {
        self.cursor.pool()
    }
}

impl<S: Source> fmt::Debug for ReadStream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadStream")
            .field("planned", &self.feed.entries.len())
            .field("stats", &self.stats())
            .finish_non_exhaustive()
    }
}
