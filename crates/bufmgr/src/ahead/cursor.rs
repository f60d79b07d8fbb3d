//! A client that holds one page at a time.
#![allow(unsafe_code)]

use std::{fmt, ops::Deref, panic::Location, task::Poll};

use super::{FinishedRead, Obstacle, Reads, Waiter};
use crate::{
    Access, Client, OwnedPage, PageId, Pinned, Pool, ReadOnly, ReadStats, Result,
    client::{Fetch, Fill, Origin, ROOT_SCOPE, Step, owner::Slot},
    frames::FrameId,
};

/// What came of [`Cursor::fetch`].
#[must_use]
pub enum Fetched {
    /// The cursor holds the page.
    Held,
    /// Wait for this, and fetch again.
    Blocked(Obstacle),
}

/// A client of its own, with room for one pinned page.
pub struct Cursor<A: Access = ReadOnly> {
    held: Option<(Pinned<A>, Slot)>,
    fetch: Option<Fetch>,
    client: Client,
    origin: Origin,
    claim: usize,
}

impl<A: Access> Cursor<A> {
    /// A cursor that holds nothing.
    #[track_caller]
    pub fn new(pool: &Pool) -> Self {
        let origin = Origin { scope: ROOT_SCOPE, call: Location::caller() };
        Self { held: None, fetch: None, client: pool.client(), origin, claim: 0 }
    }

    /// Its pool.
    #[inline(always)]
    pub fn pool(&self) -> &Pool {
        &self.client.pool
    }

    /// The `client` field of its `tracing` events.
    pub fn id(&self) -> u64 {
        self.client.log.borrow().id
    }

    /// Its counters.
    pub fn stats(&self) -> ReadStats {
        let (pages, first_uses) = self.client.uses();
        self.client.log.borrow().stats(&self.pool().core, pages, first_uses)
    }

    /// The page that it holds.
    #[inline(always)]
    pub fn page(&self) -> Option<&Pinned<A>> {
        self.held.as_ref().map(|(page, _)| page)
    }

    /// Lends the page that it holds, and releases it when the loan ends.
    #[inline(always)]
    pub fn lend(&mut self) -> Option<LentPage<'_, A>> {
        self.held.is_some().then(|| LentPage { cursor: self })
    }

    /// Lets go of the page that it holds.
    #[inline(always)]
    pub fn release(&mut self) {
        if let Some((_, slot)) = self.held.take() && let Some(frame) = self.client.ledger.get_mut().forget(slot)
        {
            self.client.pool.core.unpin(frame);
        }
    }

    #[inline(always)]
    fn hold(&mut self, frame: FrameId, slot: Slot) {
        self.release();
        // SAFETY: the client keeps the pool alive, and the slot is a pin on a `VALID` page of `A`,
        // which `release` gives up only as it drops this value.
        self.held = Some((unsafe { Pinned::new(&self.client.pool.core, frame) }, slot));
    }

    /// Moves on to `page` if that takes no wait. A repeat of the page held is counted privately.
    #[inline(always)]
    pub fn hit(&mut self, page: PageId<A>) -> bool {
        let core = &*self.client.pool.core;
        let Some(frame) = core.frames.hint(page.key) else { return false };
        let Some(slot) = self.client.ledger.get_mut().hit(core, page.key, frame, self.origin)
        else {
            return false;
        };
        self.hold(frame, slot);
        true
    }

    /// Lets go of the page held and goes for `page`, reading it if need be, as far as is possible
    /// without waiting. Between attempts it keeps the page's frame pinned.
    ///
    /// # Errors
    /// As for [`Client::pin`].
    pub fn fetch(&mut self, page: PageId<A>, waiter: Waiter<'_>) -> Result<Fetched> {
        self.release();
        let core = &self.client.pool.core;
        // Out of the cursor while hooks run, so that a panic leaves no pin behind.
        let begun = self.fetch.take().filter(|fetch| fetch.key() == page.key);
        let mut fetch = begun.unwrap_or_else(|| Fetch::new(core.clone(), page.key, Fill::Read));
        match fetch.step(self.client.log.get_mut(), waiter)? {
            Step::Ready(frame) => {
                let slot = self.client.ledger.get_mut().adopt(core, frame, self.origin);
                self.hold(frame, slot);
                Ok(Fetched::Held)
            }
            Step::Blocked(obstacle) => {
                self.fetch = Some(fetch);
                Ok(Fetched::Blocked(obstacle))
            }
        }
    }

    /// Waits until the obstacle has moved or one of the cursor's reads has finished. Take the
    /// [`finished_reads`](Self::finished_reads) before each wait, or it ends at once.
    pub fn wait(&mut self, obstacle: Obstacle, waiter: Waiter<'_>) -> Poll<()> {
        let mailbox = self.client.log.get_mut().mailbox();
        self.client.pool.core.wait(obstacle.or_mail(mailbox), waiter)
    }

    /// Whether time is being counted as a wait.
    #[inline]
    pub fn is_waiting(&mut self) -> bool {
        self.client.log.get_mut().is_waiting()
    }

    /// Counts time as a wait from now on. A blocked fetch does this by itself.
    pub fn begin_wait(&mut self) {
        self.client.log.get_mut().begin_wait(&self.client.pool.core);
    }

    /// Ends a wait for `page`, and gives up any unfinished fetch.
    pub fn end_wait(&mut self, page: PageId<A>) {
        self.fetch = None;
        self.client.log.get_mut().end_wait(&self.client.pool.core, page.block());
    }

    /// How many of its reads are in flight, as far as it has heard.
    #[inline]
    pub fn in_flight(&mut self) -> usize {
        self.client.log.get_mut().in_flight()
    }

    /// Its reads that have finished since the last call. It never waits.
    #[inline]
    pub fn finished_reads(&mut self) -> impl Iterator<Item = FinishedRead> {
        let log = self.client.log.get_mut();
        if log.in_flight() > 0 {
            self.client.pool.core.collect_finished();
            log.open_mail();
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
        let pool = &self.client.pool;
        let (result, needs_cleaning, pages) =
            self.client.log.get_mut().submit(&pool.core, |stager| {
                let mut reads = Reads { pool, stager, needs_cleaning: false };
                (plan(&mut reads), reads.needs_cleaning, reads.stager.pages)
            });
        if needs_cleaning || (pages > 0 && pool.core.cleaning_is_due(pages)) {
            pool.core.start_cleaning(waiter);
        }
        result
    }

    /// The most pages that it should have read and not yet used: its fair part of the pool.
    #[inline]
    pub fn share(&self) -> usize {
        self.pool().core.share(self.claim)
    }

    /// Tells the pool how many pages it has read and not yet used.
    #[inline]
    pub fn claim(&mut self, pages: usize) {
        self.client.pool.core.change_claim(std::mem::replace(&mut self.claim, pages), pages);
    }
}

impl<A: Access> Drop for Cursor<A> {
    fn drop(&mut self) {
        self.release();
        self.claim(0);
    }
}

/// A pin that is lent by a stream, until this is dropped.
#[must_use]
pub struct LentPage<'s, A: Access = ReadOnly> {
    /// It holds a page for as long as this lives.
    cursor: &'s mut Cursor<A>,
}

impl<A: Access> LentPage<'_, A> {
    /// Turns this into a pin that can outlive the stream and cross threads.
    pub fn into_owned(self) -> OwnedPage<A> {
        OwnedPage::beside(self.cursor.pool(), &self)
    }
}

// SAFETY: a shared loan reaches only the `Pinned`, which is `Sync`, and never the client.
unsafe impl<A: Access> Sync for LentPage<'_, A> {}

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
