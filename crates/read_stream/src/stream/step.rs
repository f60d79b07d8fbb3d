//! Moving a stream on by one page.
//!
//! While everything is cached a stream holds a few page ids, for CPU prefetch, and does nothing
//! else. A missing page starts the issuer, which runs until misses have stopped.

use std::task::{Poll, ready};

use bufmgr::{
    Access, PageId,
    ahead::{Fetched, Waiter},
};

use super::ReadStream;
use crate::{
    CpuPrefetch, Order, Source,
    feed::Entry,
    issue::{Caller, Head},
};

/// At least this many entries have had their frame headers and first cache lines prefetched.
const NEAREST: usize = 8;
/// CPU prefetch takes this many entries at a time, so that their misses in the TLB overlap.
const BATCH: usize = 8;
/// While all pages hit, a stream holds this many entries. The last batch has only had its
/// translations prefetched.
const NEAR: usize = NEAREST + 2 * BATCH;
/// A read that a thread makes itself takes one submit, sleep and waking. A read ahead goes through the
/// pool's thread, so two threads do all that.
const OWN_READS_PER_HAND_OFF: u64 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// The issuer is at rest.
    AllHits,
    /// It is waiting for one page, and cannot afford to look ahead yet.
    HoldingBack,
    /// The issuer is at work.
    LookingAhead,
}

impl<S: Source> ReadStream<S> {
    #[inline(always)]
    pub(super) fn is_all_hits(&self) -> bool {
        self.phase == Phase::AllHits
    }

    #[inline(always)]
    pub(super) fn prefetches(&self) -> bool {
        self.options.cpu_prefetch == CpuPrefetch::On
    }

    /// Moves on to the next page, if the issuer is at rest and the page is there. Each caller wraps
    /// this apart from [`step`](Self::step), so that a hit's result stays in registers.
    #[inline(always)]
    pub(crate) fn step_on_hit(&mut self) -> Option<S::Payload> {
        if self.warmed <= NEAREST && self.is_all_hits() {
            self.fill_near();
        }
        let entry = self.feed.entries.front().filter(|_| self.is_all_hits())?;
        if !self.cursor.hit(entry.page, entry.frame) {
            return None;
        }
        self.pop_first().map(|entry| entry.payload)
    }

    #[inline(always)]
    fn pop_first(&mut self) -> Option<Entry<S::Access, S::Payload>> {
        self.warmed = self.warmed.saturating_sub(1);
        self.issuer.ramp.note_use();
        self.feed.entries.pop_front()
    }

    /// Takes a batch from the source, and starts the first stage of CPU prefetch for it.
    #[inline(never)]
    fn fill_near(&mut self) {
        self.give_back_memory();
        let is_held_back = !self.hold_back.is_over() && self.issuer.ramp.is_held_back();
        let wanted = if is_held_back { 1 } else { self.issuer.ramp.ids().min(NEAR) };
        while self.feed.entries.len() < wanted
            && let Some(page) = self.feed.pull()
        {
            if self.prefetches() {
                self.pool().prefetch_slot(page);
            }
        }
        self.warm();
    }

    /// The second stage of CPU prefetch, which is also where a miss is first seen coming.
    #[inline(always)]
    fn warm(&mut self) {
        let end = self.feed.entries.len().min(NEAREST + BATCH);
        let start = std::mem::replace(&mut self.warmed, end);
        if !self.prefetches() {
            return;
        }
        let (pool, mut all_cached) = (self.cursor.pool(), true);
        self.feed.entries.range_mut(start..end).for_each(|entry| match pool.preview(entry.page) {
            Some(preview) => {
                preview.prefetch(0);
                entry.frame = preview.into();
            }
            None => all_cached = false,
        });
        if !all_cached && self.hold_back.is_over() {
            self.phase = Phase::LookingAhead;
        }
    }

    /// Shrinks a queue that was long and is short again. Nothing may be planned.
    #[inline(always)]
    pub(super) fn give_back_memory(&mut self) {
        if self.feed.is_oversized() {
            self.feed.shrink();
            self.issuer.give_back_memory(&mut self.cursor);
        }
    }

    /// There must be a first entry.
    pub(super) fn look_ahead(&mut self, caller: Caller<'_>) -> Head {
        self.phase = Phase::LookingAhead;
        self.issuer.look_ahead(&mut self.cursor, &mut self.feed, caller)
    }

    /// Moves on to the next page, where [`step_on_hit`](Self::step_on_hit) has just failed to.
    #[inline(never)]
    pub(crate) fn step(
        &mut self,
        waiter: Waiter<'_>,
    ) -> Poll<Result<Option<S::Payload>, S::Error>> {
        if let Some(retry) = self.retry.take()
            && let Some(error) = self.feed.entries.front().and_then(|it| retry.into_error(it.page))
        {
            self.cursor.release();
            self.end_wait();
            self.take_first();
            return Poll::Ready(Err(error.into()));
        }
        if self.issuer.allows_skip()
            && let Some(entry) = self.feed.entries.front()
            && self.cursor.hit(entry.page, entry.frame)
        {
            self.issuer.pace.note_skip();
            return Poll::Ready(Ok(Some(self.take_first())));
        }
        // If all pages were hits, the source has just been asked.
        if self.feed.entries.is_empty() && (self.is_all_hits() || self.feed.pull().is_none()) {
            self.cursor.release();
            return Poll::Ready(self.feed.ending().map(|()| None));
        }
        if self.phase != Phase::LookingAhead {
            let page = self.feed.entries[0].page;
            self.hold_back.note_miss(page.block(), self.cursor.device_latency(page));
            if !self.hold_back.is_over() {
                self.issuer.note_held_back(&self.cursor);
                self.phase = Phase::HoldingBack;
                let result = ready!(self.fetch_alone(page, waiter));
                self.phase = Phase::AllHits;
                let payload = self.pop_first().map(|entry| entry.payload);
                self.issuer.ramp.spend(1.0);
                self.issuer.ramp.earn();
                if !self.hold_back.is_over() {
                    self.issuer.ramp.note_held_back();
                }
                return Poll::Ready(result.map(|()| payload).map_err(S::Error::from));
            }
        }
        if !self.cursor.is_waiting() {
            self.issuer.pace.begin_turn(self.cursor.pool().now_ns());
        }
        let order = self.options.order;
        let blocks_for_head = matches!(waiter, Waiter::Thread) && order == Order::Source;
        let result = loop {
            if self.look_ahead(Caller { waiter, blocks_for_head, order }) == Head::Ready
                && self.cursor.hit(self.feed.entries[0].page, self.feed.entries[0].frame)
            {
                break Ok(());
            }
            match self.cursor.fetch(self.feed.entries[0].page, waiter) {
                Ok(Fetched::Blocked) => ready!(self.cursor.wait(waiter)),
                done => break done.map(drop),
            }
        };
        self.end_wait();
        let payload = self.take_first();
        self.issuer.pace.end_turn(self.cursor.pool().now_ns());
        if self.issuer.try_rest(&mut self.cursor) {
            self.phase = Phase::AllHits;
        }
        if self.feed.entries.is_empty() {
            self.give_back_memory();
        }
        Poll::Ready(result.map(|()| Some(payload)).map_err(S::Error::from))
    }

    #[inline(always)]
    fn take_first(&mut self) -> S::Payload {
        if self.warmed <= NEAREST {
            self.warm();
        }
        let entry = self.pop_first().expect("there is a first entry");
        self.issuer.note_delivered(&mut self.cursor, &entry);
        entry.payload
    }

    /// Goes for `page` without looking ahead.
    #[cold]
    pub(super) fn fetch_alone(
        &mut self,
        page: PageId<S::Access>,
        waiter: Waiter<'_>,
    ) -> Poll<bufmgr::Result<()>> {
        let result = loop {
            self.issuer.absorb_finished_reads(&mut self.cursor);
            let (in_flight, start_ns) = (self.cursor.in_flight(), self.pool().now_ns());
            let worked_ns = self.hold_back.wants_timing().then(|| self.pool().io().work_ns());
            let fetched = self.cursor.fetch(page, waiter);
            if let Some(worked_ns) = worked_ns.filter(|_| self.cursor.in_flight() > in_flight) {
                let io = self.pool().io();
                let was_read_here = matches!(waiter, Waiter::Thread) && io.allows_own_calls();
                let factor = if was_read_here { OWN_READS_PER_HAND_OFF } else { 1 };
                self.hold_back.note_submit(start_ns, (io.work_ns() - worked_ns) * factor);
            }
            match fetched {
                Ok(Fetched::Blocked) => ready!(self.cursor.wait(waiter)),
                done => break done.map(drop),
            }
        };
        self.cursor.end_wait(page);
        self.hold_back.note_arrival(page.block());
        self.hold_back.judge(self.pool().now_ns());
        Poll::Ready(result)
    }
}

impl<S: Source, A: Access, T, E> ReadStream<S, A, T, E> {
    #[inline(always)]
    pub(crate) fn end_wait(&mut self) {
        if self.cursor.is_waiting()
            && let Some(entry) = self.feed.entries.front()
        {
            self.cursor.end_wait(entry.page);
        }
    }
}
