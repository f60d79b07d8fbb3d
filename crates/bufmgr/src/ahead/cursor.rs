//! A client that holds one page at a time.
#![allow(unsafe_code)]

use std::{fmt, ops::Deref, task::Poll, time::Duration};

use pagestore::{Device, Direction, Flow, Priority, ReadCosts};

use super::reads::{LONGEST_READ_BYTES, Reads};
use crate::{
    cache::Cache,
    error::Result,
    id::{Access, PageId, ReadOnly, Writable},
    loading::{Bounce, Claim, FinishedRead, ReadLog},
    pins::{
        Fetch, Fill, Guess, OwnedPage, PagePin, Pinned, ReadLatched, Step, WriteLatched,
        latch_by_value, sealed,
    },
    pool::Pool,
    stats::ReadStats,
    sync::Arc,
    waiting::{Obstacle, Waiter},
    write_back::Demand,
};

/// A claim lasts for this many round trips of the cursor's reads. One at work renews it in each.
const CLAIM_ROUND_TRIPS: u64 = 4;
/// And at least this long, since a thread can lose its core for about as much.
const SHORTEST_CLAIM_NS: u64 = 10_000_000;

/// What came of [`Cursor::fetch`].
#[must_use]
pub enum Fetched {
    /// The cursor holds the page.
    Held,
    /// [`Cursor::wait`], and fetch again.
    Blocked,
}

/// A client with room for one pinned page. A repeat can only be of that page, and its pin cannot
/// be lost, so it needs neither counts nor a resource owner.
pub struct Cursor<A: Access = ReadOnly> {
    held: Option<Pinned<A>>,
    /// A fetch that is under way, and what it is waiting for.
    fetch: Option<(Fetch, Obstacle)>,
    /// The pool's, one step nearer for a hit.
    cache: Arc<Cache>,
    pool: Pool,
    log: ReadLog,
    flow: Flow,
    /// The file that it last asked about, for its device.
    last_file: Option<FileFacts>,
    claim: Claim,
    /// What its last read took, queueing included.
    round_trip_ns: u64,
    reserved_bytes: usize,
}

struct FileFacts {
    id: u64,
    device: Device,
    max_depth: usize,
}

/// What a device and a store allow a cursor just now.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeviceLimits {
    /// Its part of the device: more reads than this would only wait in the scheduler.
    pub reads: usize,
    /// The most reads that the store can work on at once.
    pub max_depth: usize,
    /// The most pages that a read should have, so that urgent requests are not stuck behind it.
    pub longest_read: usize,
    /// The most pages that a read should span if it has gaps, which takes memory beside the pool.
    pub longest_with_gaps: usize,
    /// What reads cost, once anything is known of that.
    pub costs: Option<ReadCosts>,
}

impl<A: Access> Cursor<A> {
    /// A cursor that holds nothing.
    pub fn new(pool: &Pool) -> Self {
        Self::with_flow(pool, Flow::new(Priority::Normal))
    }

    /// One whose reads rank on their devices as `flow` says.
    pub fn with_flow(pool: &Pool, flow: Flow) -> Self {
        let (pool, cache, log) =
            (pool.clone(), pool.layers.cache.clone(), pool.layers.loader.new_log());
        Self {
            held: None,
            fetch: None,
            cache,
            pool,
            log,
            flow,
            last_file: None,
            claim: Claim::default(),
            round_trip_ns: 0,
            reserved_bytes: 0,
        }
    }

    /// Its pool.
    #[inline(always)]
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// The `client` field of its `tracing` events.
    pub fn id(&self) -> u64 {
        self.log.id
    }

    /// A number that changes when events that are emitted only on a change should be repeated:
    /// see [`restate`](crate::observe::restate).
    #[inline]
    pub fn restatements(&self) -> u32 {
        self.log.meter.restatements()
    }

    /// Its counters.
    pub fn stats(&self) -> ReadStats {
        self.log.stats()
    }

    /// The page that it holds.
    #[inline(always)]
    pub fn page(&self) -> Option<&Pinned<A>> {
        self.held.as_ref()
    }

    /// Lends the page that it holds, and releases it when the loan ends.
    #[inline(always)]
    pub fn lend(&mut self) -> Option<LentPage<'_, A>> {
        self.held.is_some().then(|| LentPage { cursor: self })
    }

    /// Lets go of the page that it holds.
    #[inline(always)]
    pub fn release(&mut self) {
        if let Some(page) = self.held.take() {
            page.release(&self.cache);
        }
    }

    /// Takes over a shared pin on a ready page.
    #[inline(always)]
    fn hold(&mut self, page: Pinned<A>, is_first_use: bool) {
        self.log.account().pages.add(1);
        if is_first_use {
            self.log.account().first_uses.add(1);
        }
        if let Some(last) = self.held.replace(page) {
            last.release(&self.cache);
        }
    }

    /// Moves on to `page` if that takes no wait. A repeat of the page held takes no second pin.
    #[inline(always)]
    pub fn hit(&mut self, page: PageId<A>, guess: Guess) -> bool {
        let cache = &*self.cache;
        let Some(frame) = cache.directory.confirm(page.key, guess.0) else { return false };
        if self.held.as_ref().is_some_and(|held| std::ptr::eq(held.header(), frame.header)) {
            let is_ready = cache.hit_again(frame, page.key);
            self.log.account().pages.add(is_ready.into());
            return is_ready;
        }
        let Some(hit) = cache.hit(frame, page.key) else { return false };
        let account = Some(self.log.account());
        // SAFETY: the cursor keeps the pool and the account, and the pin is on a valid page of `A`, which
        // is given up only as this value is dropped.
        let page = unsafe { Pinned::new(&self.pool.layers, frame, hit.announcement, account) };
        self.hold(page, hit.is_first_use);
        true
    }

    /// Lets go of the page held and goes for `page`, reading it if need be, as far as is possible
    /// without waiting for others; a thread may do the read itself. Between attempts it keeps the page's frame pinned.
    ///
    /// # Errors
    /// As for [`Client::pin`](crate::Client::pin).
    pub fn fetch(&mut self, page: PageId<A>, waiter: Waiter<'_>) -> Result<Fetched> {
        self.release();
        let layers = &self.pool.layers;
        // Out of the cursor while hooks run, so that a panic leaves no pin behind.
        let begun =
            self.fetch.take().map(|(fetch, _)| fetch).filter(|fetch| fetch.key() == page.key);
        // A cursor that is not reading ahead is making point reads, like any client.
        let is_point_read = self.claim.pages == 0
            && self.log.in_flight() == 0
            && self.flow.priority() != Priority::Background;
        let flow = if is_point_read { self.flow.miss() } else { self.flow };
        let mut fetch =
            begun.unwrap_or_else(|| Fetch::new(layers.clone(), page.key, Fill::Read, flow));
        match fetch.step(&mut self.log, waiter)? {
            Step::Ready(frame) => {
                let account = Some(self.log.account());
                // SAFETY: as in `hit`.
                let page =
                    unsafe { Pinned::new(layers, self.cache.frames().get(frame), None, account) };
                self.hold(page, self.cache.use_fetched(frame));
                Ok(Fetched::Held)
            }
            Step::Blocked(obstacle) => {
                self.fetch = Some((fetch, obstacle));
                Ok(Fetched::Blocked)
            }
        }
    }

    /// Waits until a blocked fetch is worth trying again, or one of the cursor's reads has finished. Take the
    /// [`finished_reads`](Self::finished_reads) before each wait, or it ends at once.
    pub fn wait(&mut self, waiter: Waiter<'_>) -> Poll<()> {
        let Some((fetch, obstacle)) = &mut self.fetch else { return Poll::Ready(()) };
        fetch.wait(*obstacle, waiter, |waker| self.log.await_mail(waker))
    }

    /// Whether time is being counted as a wait.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.log.is_waiting()
    }

    /// Ends a wait for `page`, and gives up any unfinished fetch.
    pub fn end_wait(&mut self, page: PageId<A>) {
        self.fetch = None;
        self.log.end_wait(page.block());
    }

    /// How many of its reads are in flight, as far as it has heard.
    #[inline]
    pub fn in_flight(&self) -> usize {
        self.log.in_flight()
    }

    /// Whether all its reads have finished. It does not ask the engine for news, so just after
    /// [`read_ahead`](Self::read_ahead) this tells of a store that answers at once.
    pub fn has_finished_all(&self) -> bool {
        self.log.has_finished_all()
    }

    /// Its reads that have finished since the last call. It never waits.
    #[inline]
    pub fn finished_reads(&mut self) -> impl Iterator<Item = FinishedRead> {
        let log = &mut self.log;
        if log.in_flight() > 0 {
            self.pool.io().poll();
            log.open_mail();
        }
        if let Some(last) = log.finished.last() {
            self.round_trip_ns = last.collected_ns.saturating_sub(last.issued_ns);
        }
        log.finished.drain(..)
    }

    /// Submits, together, the reads that `plan` asks for. Others may wait on them from the moment
    /// they are asked for, so `plan` must not block.
    pub fn read_ahead<T>(
        &mut self,
        waiter: Waiter<'_>,
        plan: impl FnOnce(&mut Reads<'_, '_>) -> T,
    ) -> T {
        let (pool, layers) = (&self.pool, &self.pool.layers);
        let (result, pages, needs_cleaning) =
            self.log.submit(&layers.cache, &layers.files, waiter.identify(self.flow), |batch| {
                let mut reads = Reads { pool, batch, needs_cleaning: false };
                let result = plan(&mut reads);
                (result, reads.batch.pages, reads.needs_cleaning)
            });
        if needs_cleaning {
            layers.cleaner.clean_in_background(Demand::Short);
        } else if pages > 0 {
            layers.cleaner.note_allocated(pages);
        }
        result
    }

    /// What the device of `page` allows it, for reads of about `pages` pages.
    pub fn device_limits(&mut self, page: PageId<A>, pages: usize) -> DeviceLimits {
        let page_size = self.pool.page_size();
        let longest = LONGEST_READ_BYTES / page_size;
        // Two can then be in flight.
        let longest_with_gaps = Bounce::capacity(self.pool_bytes()) / 2 / page_size;
        let in_flight = self.in_flight();
        let (flow, Some(file)) = (self.flow, self.facts_of(page)) else {
            // No read will come of it, so nothing need hold it back.
            return DeviceLimits {
                reads: usize::MAX,
                max_depth: usize::MAX,
                longest_read: longest,
                longest_with_gaps,
                costs: None,
            };
        };
        let allowed = file.device.allowance(flow, Direction::Read, pages.max(1) * page_size);
        // Its reads on other devices, and those that it has not heard of yet, take nothing here.
        let elsewhere = in_flight.saturating_sub(allowed.outstanding);
        DeviceLimits {
            reads: allowed.requests.saturating_add(elsewhere),
            max_depth: file.max_depth,
            longest_read: (allowed.longest_bytes / page_size).clamp(1, longest),
            longest_with_gaps,
            costs: allowed.read_costs,
        }
    }

    /// What one read takes on the device of `page`, once that is known.
    #[inline]
    pub fn device_latency(&mut self, page: PageId<A>) -> Option<Duration> {
        self.facts_of(page)?.device.latency()
    }

    /// `None` if the page's file cannot be read.
    fn facts_of(&mut self, page: PageId<A>) -> Option<&FileFacts> {
        let layers = &self.pool.layers;
        layers.check_process().ok()?;
        if self.last_file.as_ref().is_none_or(|file| file.id != page.key.file) {
            self.last_file = layers.files.get(page.key.file).ok().map(|it| FileFacts {
                id: it.id,
                device: it.device.clone(),
                max_depth: it.info.max_depth.max(1),
            });
        }
        self.last_file.as_ref()
    }

    /// The most pages that it should have read and not yet used: its fair part of the pool.
    #[inline]
    pub fn share(&self) -> usize {
        self.pool.layers.loader.budget.share(&self.cache.directory, self.claim.pages)
    }

    fn pool_bytes(&self) -> usize {
        self.pool.frames() * self.pool.page_size()
    }

    /// Asks for `bytes` in all for the caller's plans, and says how many it has. A pool's cursors
    /// together get a sixteenth of its size, and one call at most half of what is left of that.
    pub fn reserve(&mut self, bytes: usize) -> usize {
        let budget = &self.pool.layers.loader.budget;
        if bytes < self.reserved_bytes {
            budget.unreserve(std::mem::replace(&mut self.reserved_bytes, bytes) - bytes);
        } else if bytes > self.reserved_bytes {
            self.reserved_bytes += budget.reserve(bytes - self.reserved_bytes, self.pool_bytes());
        }
        self.reserved_bytes
    }

    /// Tells the pool how many pages it has read and not yet used. Unless this is repeated every few
    /// round trips, the pool takes the cursor to be idle and gives its share to others.
    #[inline]
    pub fn claim(&mut self, pages: usize) {
        if pages + self.claim.pages > 0 && !self.pool.io().is_forked() {
            let now_ns = self.pool.now_ns();
            let lasts_ns =
                self.round_trip_ns.saturating_mul(CLAIM_ROUND_TRIPS).max(SHORTEST_CLAIM_NS);
            let new = Claim { pages, lapses_ns: now_ns.saturating_add(lasts_ns) };
            let old = std::mem::replace(&mut self.claim, new);
            self.pool.layers.loader.budget.renew(self.log.id, old, new, now_ns);
        }
    }
}

impl<A: Access> Drop for Cursor<A> {
    fn drop(&mut self) {
        self.release();
        if let Some(block) = self.fetch.as_ref().map(|(fetch, _)| fetch.key().block) {
            self.log.end_wait(block);
        }
        self.claim(0);
        self.reserve(0);
        self.log.finish();
    }
}

/// A pin that is lent by a stream, until this is dropped.
#[must_use]
pub struct LentPage<'s, A: Access = ReadOnly> {
    /// It holds a page for as long as this lives.
    cursor: &'s mut Cursor<A>,
}

latch_by_value!(LentPage<'_>);

impl<A: Access> LentPage<'_, A> {
    /// Turns this into a pin that can outlive the stream and cross threads.
    pub fn into_owned(self) -> OwnedPage<A> {
        OwnedPage::beside(&self.cursor.pool.anchors, &self)
    }
}

impl<A: Access> Deref for LentPage<'_, A> {
    type Target = Pinned<A>;

    #[inline(always)]
    fn deref(&self) -> &Pinned<A> {
        self.cursor.page().expect("held while lent")
    }
}

impl<A: Access> Drop for LentPage<'_, A> {
    #[inline(always)]
    fn drop(&mut self) {
        self.cursor.release();
    }
}

impl<A: Access> fmt::Debug for LentPage<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
