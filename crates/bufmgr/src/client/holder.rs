//! Taking and releasing pins, for a client and all its scopes.
//!
//! A pin of an open frame is announced, in a lane of its own. Any other is counted: in the frame's
//! state once for the whole client, and in the client's private counts each time.
#![allow(unsafe_code)]

use std::{
    cell::{Cell, RefCell},
    cmp::Reverse,
    ptr,
};

use pagestore::Flow;

use super::{
    leak::{Leak, LeakKind},
    owner::{Entry, Owner},
    prefetch::ClientReads,
    record::{Origin, Record, ScopePins, name_of},
    refcounts::{RefCounts, Search, Sole},
};
use crate::{
    cache::Cache,
    error::Result,
    frame::{Announcement, Frame, FrameId, Header, Lanes, Readiness},
    id::PageKey,
    layers::Layers,
    loading::ReadLog,
    observe::Account,
    pins::{Fetch, Fill, Pinned, fetch_if_cached},
    pool::Pool,
    stats::ReadStats,
    sync::Arc,
    waiting::{Waiter, unwrap_ready},
};

/// A client remembers this many leaks until they are taken; all are logged and counted.
const MOST_LEAKS_KEPT: usize = 1024;

/// A pin, which lasts until it is given to [`Holder::release`] or its scope ends.
pub(super) type Held<'c> = Entry<'c, Record<Holder>>;

pub(super) struct Holder {
    /// The pool's, one step nearer for a hit.
    cache: Arc<Cache>,
    owner: Owner<Record<Holder>>,
    /// The lanes that none of its pins is announced in, which saves it trying the others.
    lanes: Cell<Lanes>,
    counts: RefCounts,
    /// That of `reads`, one step nearer for a hit.
    account: Arc<Account>,
    reads: ClientReads,
    leaks: RefCell<Vec<Leak>>,
    pub(super) pool: Pool,
}

impl Holder {
    pub(super) fn new(pool: Pool) -> Self {
        let reads = ClientReads::new(&pool.layers.loader);
        Self {
            cache: pool.layers.cache.clone(),
            owner: Owner::default(),
            lanes: Cell::new(Lanes::ALL),
            counts: RefCounts::default(),
            account: reads.with_log(&pool.layers.loader, |log| log.meter.account.clone()),
            reads,
            leaks: RefCell::default(),
            pool,
        }
    }

    /// Pins a page that is cached and valid.
    #[inline(always)]
    pub(super) fn hit<'c>(&'c self, key: PageKey, origin: Origin<'c>) -> Option<Held<'c>> {
        let frame = self.cache.directory.hint(key)?;
        // Whoever pins a page nearly always reads its start next.
        crate::cpu::prefetch_address(frame.start);
        if let Some(announcement) = self.cache.announce(frame, key, self.lanes.get()) {
            self.lanes.update(|lanes| lanes.without(announcement));
            return Some(self.enter(frame, Some(announcement), None, origin));
        }
        let sole = match self.counts.search(frame.id.0) {
            Search::Vacant(way) => {
                let state = self.cache.pin_seen(frame, key, Readiness::Valid)?;
                let sole = way.occupy(frame.id.0);
                self.count_use(self.cache.use_counted(frame.header, state));
                Some(sole)
            }
            Search::Held(way) => {
                self.cache.hit_again(frame, key).then(|| way.count_again())?;
                None
            }
            Search::Crowded => return self.hit_crowded(frame.id, key, origin),
        };
        Some(self.enter(frame, None, sole, origin))
    }

    #[cold]
    fn hit_crowded<'c>(
        &'c self,
        frame: FrameId,
        key: PageKey,
        origin: Origin<'c>,
    ) -> Option<Held<'c>> {
        self.count_use(self.cache.hit_counted(self.cache.frames().get(frame), key)?);
        Some(self.enter_counted(frame, origin))
    }

    #[inline(always)]
    fn count_use(&self, is_first_use: bool) {
        if is_first_use {
            self.account.first_uses.add(1);
        }
    }

    /// Pins any page, and waits for it if need be.
    #[cold]
    pub(super) fn fetch<'c>(
        &'c self,
        key: PageKey,
        fill: Fill,
        origin: Origin<'c>,
    ) -> Result<Held<'c>> {
        let layers = &self.pool.layers;
        let frame = self.reads.with_log(&layers.loader, |log| {
            unwrap_ready(
                Fetch::new(layers.clone(), key, fill, Flow::MISS).poll(log, Waiter::Thread),
            )
        })?;
        self.count_use(self.cache.use_fetched(frame));
        Ok(self.enter_counted(frame, origin))
    }

    /// As [`fetch`](Self::fetch), if that takes no read and no wait.
    #[cold]
    pub(super) fn fetch_if_cached<'c>(
        &'c self,
        key: PageKey,
        origin: Origin<'c>,
    ) -> Result<Option<Held<'c>>> {
        Ok(fetch_if_cached(&self.pool.layers, key)?.map(|frame| {
            self.count_use(self.cache.use_fetched(frame));
            self.enter_counted(frame, origin)
        }))
    }

    /// Takes over a pin that has just been counted in the frame's state.
    #[inline(never)]
    fn enter_counted<'c>(&'c self, frame: FrameId, origin: Origin<'c>) -> Held<'c> {
        if !self.counts.acquire(frame.0) {
            self.cache.unpin_frame(frame);
        }
        self.enter(self.cache.frames().get(frame), None, None, origin)
    }

    /// Records a pin that is `announcement`, or else is in the private counts.
    #[inline(always)]
    fn enter<'c>(
        &'c self,
        frame: Frame<'_>,
        announcement: Option<Announcement<'_>>,
        sole: Option<Sole<'c>>,
        origin: Origin<'c>,
    ) -> Held<'c> {
        origin.scope.inspect(|pins| pins.update(|pins| pins + 1));
        let account = &*self.account;
        self.owner.remember(Record {
            // SAFETY: the holder keeps the pool and the account, and the pin lasts as long as the record.
            pinned: unsafe { Pinned::new(&self.pool.layers, frame, announcement, Some(account)) },
            holder: self,
            // SAFETY: only the lifetime changes. The counts keep every way that they have had.
            sole: unsafe { std::mem::transmute::<Option<Sole<'c>>, Option<Sole<'static>>>(sole) },
            scope: origin.scope.map_or(ptr::null(), ptr::from_ref),
            serial: account.pages.add(1),
            taken_at: origin.call,
        })
    }

    /// Gives up one of this holder's pins.
    #[inline(always)]
    pub(super) fn release(&self, held: Held<'_>) {
        // SAFETY: a scope releases its pins as it ends, so this pin's has not ended.
        unsafe { held.scope.as_ref() }.inspect(|pins| pins.update(|pins| pins - 1));
        let Some(announcement) = held.pinned.announcement() else {
            return self.release_counted(held);
        };
        self.lanes.update(|lanes| lanes.with(announcement));
        let is_draining = announcement.withdraw(held.pinned.header());
        if is_draining {
            return self.settle(held);
        }
        held.forget();
    }

    #[cold]
    fn settle(&self, held: Held<'_>) {
        let frame = self.cache.frames().id_of(held.pinned.header());
        held.forget();
        self.cache.settle(self.cache.frames().header(frame));
    }

    #[inline(always)]
    fn release_counted(&self, held: Held<'_>) {
        // SAFETY: the cache owns it. The record goes first, since an unpin may call a waker.
        let (header, sole) = (unsafe { &*ptr::from_ref(held.pinned.header()) }, held.sole);
        held.forget();
        if sole.is_some_and(Sole::try_release) {
            self.cache.unpin(header);
        } else {
            self.count_out(header);
        }
    }

    #[inline(never)]
    fn count_out(&self, header: &Header) {
        if self.counts.release(self.cache.frames().id_of(header).0) {
            self.cache.unpin(header);
        }
    }

    pub(super) fn prefetch(&self, first: PageKey, pages: u64, origin: Origin<'_>) {
        self.reads.prefetch(&self.pool.layers.loader, first, pages, origin);
    }

    /// Releases the pins that are left in `scope`, and reports them and its reads in flight.
    ///
    /// # Safety
    /// No guard of a pin in `scope` is used again.
    #[inline]
    pub(super) unsafe fn end_scope(&self, scope: &ScopePins) {
        if scope.get() > 0 || self.reads.has_prefetches() {
            // SAFETY: passed on to the caller.
            unsafe { self.clean_up(Some(scope)) };
        }
    }

    /// # Safety
    /// As for `end_scope`. `None` is what lies outside any scope.
    #[cold]
    unsafe fn clean_up(&self, scope: Option<&ScopePins>) {
        let Layers { cache, files, loader, .. } = &*self.pool.layers;
        if self.pool.io().is_forked() {
            return;
        }
        let mut leaks = Vec::new();
        let mut note = |kind, file, blocks, taken_at| {
            let path = files.get(file).ok().map(|file| file.path());
            leaks.push(Leak { kind, path, blocks, taken_at });
        };
        let mut left = Vec::new();
        if scope.is_none_or(|pins| pins.get() > 0) {
            // SAFETY: passed on to the caller.
            left = unsafe { self.owner.recover(|record| record.scope.addr() == name_of(scope)) };
        }
        left.sort_unstable_by_key(|held| Reverse(held.serial));
        for held in left {
            let key = held.pinned.header().key();
            note(LeakKind::Pin, key.file, key.block..key.block + 1, held.taken_at);
            cache.counters.note_leaked_pin();
            self.release(held);
        }
        if scope.is_some() {
            for read in self.reads.take_in_flight(loader, name_of(scope)) {
                note(LeakKind::Read, read.file, read.blocks, read.taken_at);
            }
        }
        for leak in leaks {
            tracing::warn!(name: "leak", target: "foreread", "a scope ended with {leak}");
            let mut kept = self.leaks.borrow_mut();
            if kept.len() < MOST_LEAKS_KEPT {
                kept.push(leak);
            }
        }
    }

    pub(super) fn take_leaks(&self) -> Vec<Leak> {
        self.leaks.take()
    }

    pub(super) fn stats(&self) -> ReadStats {
        self.reads.with_log(&self.pool.layers.loader, |log| log.stats())
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        // SAFETY: every guard borrows the holder.
        unsafe { self.clean_up(None) };
        self.reads.with_log(&self.pool.layers.loader, ReadLog::finish);
    }
}
