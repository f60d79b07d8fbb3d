//! Taking and releasing pins, for a client and all its scopes.

use std::cell::{Cell, RefCell};

use pagestore::Flow;

use super::{
    leak::{Leak, LeakKind},
    ledger::{Ledger, Origin, ROOT_SCOPE, Receipt},
    prefetch::ClientReads,
};
use crate::{
    cache::Cache,
    cpu,
    error::Result,
    frame::{Frame, FrameId, Header, Readiness},
    id::PageKey,
    layers::Layers,
    pins::{Fetch, Fill},
    stats::ReadStats,
    sync::Arc,
    waiting::{Waiter, unwrap_ready},
};

/// A client remembers this many leaks until they are taken; all are logged and counted.
const MOST_LEAKS_KEPT: usize = 1024;

pub(super) struct Holder {
    /// That of `layers`, one step nearer for a hit.
    cache: Arc<Cache>,
    ledger: Ledger,
    /// Pins that were a page's first use since it was read.
    first_uses: Cell<u64>,
    reads: ClientReads,
    leaks: RefCell<Vec<Leak>>,
    pub(super) layers: Arc<Layers>,
}

impl Holder {
    pub(super) fn new(layers: Arc<Layers>) -> Self {
        Self {
            cache: layers.cache.clone(),
            ledger: Ledger::default(),
            first_uses: Cell::new(0),
            reads: ClientReads::new(&layers.loader),
            leaks: RefCell::default(),
            layers,
        }
    }

    /// Takes a pin on a frame that holds the page, valid.
    #[inline(always)]
    pub(super) fn pin(&self, key: PageKey, origin: Origin) -> Result<(Frame<'_>, Receipt<'_>)> {
        if let Some(pin) = self.pin_hot(key, origin) {
            return Ok(pin);
        }
        cpu::seldom();
        let (frame, receipt) = self.pin_any(key, origin)?;
        Ok((self.cache.frames().get(frame), receipt))
    }

    /// The commonest case of [`pin_any`](Self::pin_any), by itself so that it calls nothing: the
    /// first pin on a hot page that is first in its chain of the translation array.
    #[inline(always)]
    fn pin_hot(&self, key: PageKey, origin: Origin) -> Option<(Frame<'_>, Receipt<'_>)> {
        let cache = &*self.cache;
        let frame = cache.directory.first_in_chain(key)?;
        // Whoever pins a page nearly always reads its start next.
        cpu::prefetch_address(frame.start);
        let way = self.ledger.vacancy(frame.id, origin)?;
        // If it were read first, the header would have to come from another core twice.
        cpu::prefetch_to_write(frame.header);
        if frame.header.key() != key {
            return None;
        }
        cache.pin_seen(frame, key, Readiness::Referenced)?;
        Some((frame, self.ledger.occupy(way, frame.id, origin)))
    }

    #[inline(never)]
    fn pin_any(&self, key: PageKey, origin: Origin) -> Result<(FrameId, Receipt<'_>)> {
        let cache = &*self.cache;
        if let Some(frame) = cache.directory.hint(key) {
            if self.ledger.holds(frame.id) {
                if cache.hit_again(frame, key) {
                    return Ok((frame.id, self.ledger.enter_in_slot(frame.id, origin).0));
                }
            } else if let Some(hit) = cache.hit(frame, key) {
                self.count_use(hit.is_first_use);
                return Ok((frame.id, self.ledger.enter(frame.id, origin).0));
            }
        }
        self.fetch(key, Fill::Read, origin)
    }

    fn count_use(&self, is_first_use: bool) {
        self.first_uses.update(|uses| uses + u64::from(is_first_use));
    }

    #[cold]
    pub(super) fn fetch(
        &self,
        key: PageKey,
        fill: Fill,
        origin: Origin,
    ) -> Result<(FrameId, Receipt<'_>)> {
        let frame = self.reads.with_log(&self.layers.loader, |log| {
            unwrap_ready(
                Fetch::new(self.layers.clone(), key, fill, Flow::MISS).poll(log, Waiter::Thread),
            )
        })?;
        self.count_use(self.cache.use_fetched(frame));
        let (receipt, is_first) = self.ledger.enter(frame, origin);
        if !is_first {
            self.cache.unpin_frame(frame);
        }
        Ok((frame, receipt))
    }

    /// Gives up the pin that `receipt` stands for.
    #[inline(always)]
    pub(super) fn release(&self, header: &Header, receipt: Receipt<'_>) {
        match receipt {
            Receipt::Way(sole) if sole.try_release() => self.cache.unpin(header),
            _ => {
                cpu::seldom();
                self.release_counted(header, receipt);
            }
        }
    }

    #[inline(never)]
    fn release_counted(&self, header: &Header, receipt: Receipt<'_>) {
        if self.ledger.strike(self.cache.frames().id_of(header), receipt) {
            self.cache.unpin(header);
        }
    }

    pub(super) fn prefetch(&self, first: PageKey, pages: u64, origin: Origin) {
        self.reads.prefetch(&self.layers.loader, first, pages, origin);
    }

    pub(super) fn begin_scope(&self) -> u32 {
        self.ledger.begin_scope()
    }

    /// Releases the pins that are left in `scope`, and reports them and its reads in flight.
    pub(super) fn end_scope(&self, scope: u32) {
        let Layers { cache, files, loader, .. } = &*self.layers;
        if self.layers.io().is_forked() {
            return;
        }
        let mut leaks = Vec::new();
        let mut note = |kind, file, blocks, taken_at| {
            let path = files.get(file).ok().map(|file| file.path());
            leaks.push(Leak { kind, path, blocks, taken_at });
        };
        for (frame, pin, is_last) in self.ledger.end_scope(scope) {
            let key = cache.frames().header(frame).key();
            note(LeakKind::Pin, key.file, key.block..key.block + 1, pin.taken_at);
            cache.counters.note_leaked_pin();
            if is_last {
                cache.unpin_frame(frame);
            }
        }
        if scope != ROOT_SCOPE {
            for read in self.reads.take_in_flight(loader, scope) {
                note(LeakKind::Read, read.file, read.blocks, read.origin.call);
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
        let (pages, first_uses) = (self.ledger.total(), self.first_uses.get());
        self.reads
            .with_log(&self.layers.loader, |log| log.stats(self.layers.io(), pages, first_uses))
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.end_scope(ROOT_SCOPE);
        let (pages, first_uses) = (self.ledger.total(), self.first_uses.get());
        self.reads
            .with_log(&self.layers.loader, |log| log.finish(self.layers.io(), pages, first_uses));
    }
}
