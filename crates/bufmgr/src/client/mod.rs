//! Clients: the owners of pins.
#![allow(unsafe_code)]

mod fetch;
mod generations;
mod ledger;
pub(crate) mod owner;
mod pins;
mod reads;
pub(crate) mod refcounts;
mod scope;
mod simd;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt,
    ops::Range,
};

use self::ledger::{Ledger, Origin, ROOT_SCOPE};
pub use self::scope::{Leak, LeakKind, Scope};
pub(crate) use self::{
    fetch::{Fetch, Fill, Miss, Step, Unproven},
    ledger::Receipt,
    owner::Slot,
    reads::{ReadLog, Stager},
};
use crate::{
    Access, Page, PageId, Pool, ReadStats, Result, Waiter, Writable, cpu,
    file::PageKey,
    frames::{Descriptor, Frame, FrameId, Need},
    io::{Staged, unwrap_ready},
};

/// A client remembers this many leaks until they are taken; all are logged and counted.
const MOST_LEAKS_KEPT: usize = 1024;

struct Prefetch {
    file: u64,
    blocks: Range<u64>,
    origin: Origin,
}

/// Pins pages for one thread or task at a time. Made by [`Pool::client`].
///
/// It counts repeat pins of a page privately, and knows every pin that it has handed out. It can
/// move between threads, but not be shared by them.
pub struct Client {
    pub(crate) pool: Pool,
    ledger: Ledger,
    /// Pins that were a page's first use since it was read.
    first_uses: Cell<u64>,
    log: RefCell<ReadLog>,
    /// Reads that `prefetch` has in flight, by their numbers.
    prefetches: RefCell<BTreeMap<u64, Prefetch>>,
    leaks: RefCell<Vec<Leak>>,
}

impl Client {
    pub(crate) fn new(pool: Pool) -> Self {
        Self {
            log: RefCell::new(ReadLog::new(&pool.core)),
            pool,
            ledger: Ledger::default(),
            first_uses: Cell::new(0),
            prefetches: RefCell::default(),
            leaks: RefCell::default(),
        }
    }

    /// Pins a page, reading it if it is not cached. However many ask at once, it is read once.
    ///
    /// # Errors
    /// If the page cannot be read or fails verification, or if no frame comes free in time.
    #[inline]
    #[track_caller]
    pub fn pin<A: Access>(&self, page: PageId<A>) -> Result<Page<'_, A>> {
        self.pin_from(page, Origin::caller(ROOT_SCOPE))
    }

    #[inline(always)]
    fn pin_from<A: Access>(&self, page: PageId<A>, origin: Origin) -> Result<Page<'_, A>> {
        let (core, key) = (&*self.pool.core, page.key);
        // Loads wait for the atomic operation that pins; a prefetch ahead of it does not.
        if let Some(frame) = core.frames.hint(key).inspect(|it| cpu::prefetch_address(it.start))
            && let Some(lane) = self.ledger.vacancy(frame.id, origin)
            && let Some(is_first_use) = core.hit(frame, key)
        {
            self.count_use(is_first_use);
            // SAFETY: this is a new pin, on a frame that holds a `VALID` page of `A`.
            return Ok(unsafe {
                Page::new(self, frame, self.ledger.occupy(lane, frame.id, origin))
            });
        }
        let (frame, slot) = self.pin_in_slot(key, origin)?;
        // SAFETY: as above.
        Ok(unsafe { self.page_in_slot(frame, slot) })
    }

    /// # Safety
    /// As for [`Page::new`].
    #[inline(always)]
    unsafe fn page_in_slot<A: Access>(&self, frame: FrameId, slot: Slot) -> Page<'_, A> {
        // SAFETY: passed on to the caller.
        unsafe { Page::new(self, self.pool.core.frames.frame(frame), Receipt::Slot(slot)) }
    }

    #[inline(always)]
    fn count_use(&self, is_first_use: bool) {
        if is_first_use {
            self.first_uses.update(|uses| uses + 1);
        }
    }

    /// A repeat pin, one in a scope, or a miss.
    #[cold]
    fn pin_in_slot(&self, key: PageKey, origin: Origin) -> Result<(FrameId, Slot)> {
        let core = &*self.pool.core;
        let is_pinned = |frame: &Frame<'_>| {
            if self.ledger.holds(frame.id) {
                return core.hit_again(*frame, key);
            }
            core.hit(*frame, key).map(|is_first_use| self.count_use(is_first_use)).is_some()
        };
        match core.frames.hint(key).filter(is_pinned) {
            Some(frame) => Ok((frame.id, self.ledger.enter(frame.id, origin).0)),
            None => self.fetch(key, Fill::Read, origin),
        }
    }

    #[inline(never)]
    fn fetch(&self, key: PageKey, fill: Fill, origin: Origin) -> Result<(FrameId, Slot)> {
        let core = &self.pool.core;
        let frame = self.with_log(|log| {
            unwrap_ready(Fetch::new(core.clone(), key, fill).poll(log, Waiter::Thread))
        })?;
        self.count_use(core.use_fetched(frame));
        let (slot, is_first) = self.ledger.enter(frame, origin);
        if !is_first {
            core.unpin(frame);
        }
        Ok((frame, slot))
    }

    /// Gives up the pin that `receipt` stands for.
    #[inline(always)]
    pub(crate) fn release(&self, frame: &Descriptor, receipt: Receipt<'_>) {
        match receipt {
            Receipt::Lane(sole) if sole.try_release() => self.pool.core.unpin_at(frame),
            _ => self.release_counted(frame, receipt),
        }
    }

    #[cold]
    fn release_counted(&self, frame: &Descriptor, receipt: Receipt<'_>) {
        let core = &*self.pool.core;
        if self.ledger.strike(core.frames.id_of(frame), receipt) {
            core.unpin_at(frame);
        }
    }

    fn with_log<T>(&self, work: impl FnOnce(&mut ReadLog) -> T) -> T {
        // A hook that reaches this same client, through a thread-local, is counted apart.
        let Ok(mut log) = self.log.try_borrow_mut() else {
            return work(&mut ReadLog::new(&self.pool.core));
        };
        let result = work(&mut log);
        for read in log.finished.drain(..) {
            self.prefetches.borrow_mut().remove(&read.number);
        }
        result
    }

    /// Replaces a page without reading it: `fill` gets zeroes, under the exclusive latch, and the
    /// page is then dirty. It also mends a page that is torn on the disk.
    ///
    /// # Errors
    /// As for [`pin`](Self::pin) and [`Pinned::write`](crate::Pinned::write); nothing changes.
    #[track_caller]
    pub fn overwrite(
        &self,
        page: PageId<Writable>,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Page<'_, Writable>> {
        let (frame, slot) = self.fetch(page.key, Fill::Later, Origin::caller(ROOT_SCOPE))?;
        // SAFETY: the slot stands for a pin on this frame. If the page is not `VALID`, the fetch
        // made it `BUSY` for this thread, and `zeroed` is the first thing done with it.
        let page = unsafe { self.page_in_slot(frame, slot) };
        fill(&mut page.zeroed()?);
        Ok(page)
    }

    /// Starts reading those of `pages` pages from `first` that are missing, as far as there are
    /// frames to spare. It waits for nothing; errors come when a page is pinned.
    #[track_caller]
    pub fn prefetch<A: Access>(&self, first: PageId<A>, pages: u64) {
        self.prefetch_from(first.key, pages, Origin::caller(ROOT_SCOPE));
    }

    fn prefetch_from(&self, mut key: PageKey, pages: u64, origin: Origin) {
        let core = &*self.pool.core;
        let end = key.block.saturating_add(pages.min(core.spare_frames() as u64));
        self.with_log(|log| {
            log.open_mail();
            let mut number = log.reads();
            log.submit(core, |stager| {
                while key.block < end {
                    let blocks =
                        key.block..end.min(key.block.saturating_add(core.longest_request() as u64));
                    match stager.read(key, blocks, Need::Ahead, 0) {
                        Ok((Staged::Reading(blocks), _)) => {
                            key.block = blocks.end;
                            self.prefetches
                                .borrow_mut()
                                .insert(number, Prefetch { file: key.file, blocks, origin });
                            number += 1;
                        }
                        Ok((Staged::Present, _)) => key.block += 1,
                        Ok((Staged::Short(_), _)) | Err(_) => break,
                    }
                }
            });
        });
    }

    /// Runs `work` in a scope. When it ends, by return or by panic, pins whose guards were
    /// forgotten are released, newest first, and reported: see [`take_leaks`](Self::take_leaks).
    /// Owned pages and frames under I/O are never touched.
    ///
    /// ```
    /// # use bufmgr::{FileOptions, Pool};
    /// # let dir = tempfile::tempdir()?;
    /// # let path = dir.path().join("pages");
    /// # std::fs::write(&path, [0; 8192])?;
    /// # let pool = Pool::builder().build()?;
    /// # let file = pool.open(path, FileOptions::read_only())?;
    /// let client = pool.client();
    /// client.scope(|scope| scope.pin(file.page(0)).map(std::mem::forget))?;
    /// assert_eq!(client.take_leaks()[0].blocks, 0..1);
    /// assert_eq!(pool.usage().pinned, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn scope<T>(&self, work: impl FnOnce(&Scope<'_>) -> T) -> T {
        let id = self.ledger.begin_scope();
        work(&Scope { client: self, id })
    }

    fn end_scope(&self, scope: u32) {
        let core = &*self.pool.core;
        let mut leaks = Vec::new();
        let mut note = |kind, file, blocks, taken_at| {
            let path = core.files.get(file).ok().map(|file| file.path.clone());
            leaks.push(Leak { kind, path, blocks, taken_at });
        };
        for (frame, pin, is_last) in self.ledger.end_scope(scope) {
            let key = core.frames.get(frame).key();
            note(LeakKind::Pin, key.file, key.block..key.block + 1, pin.taken_at);
            core.counters.note_leaked_pin();
            if is_last {
                core.unpin(frame);
            }
        }
        if scope != ROOT_SCOPE && !self.prefetches.borrow().is_empty() {
            self.with_log(ReadLog::open_mail);
            let mut prefetches = self.prefetches.borrow_mut();
            for (_, read) in prefetches.extract_if(.., |_, read| read.origin.scope == scope) {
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

    /// What scopes have found left behind since the last call, in the order that it was released.
    /// Each leak is also a `tracing` warning.
    pub fn take_leaks(&self) -> Vec<Leak> {
        self.leaks.take()
    }

    /// This client's counters.
    pub fn stats(&self) -> ReadStats {
        let (pages, first_uses) = self.uses();
        self.with_log(|log| log.stats(&self.pool.core, pages, first_uses))
    }

    fn uses(&self) -> (u64, u64) {
        (self.ledger.total(), self.first_uses.get())
    }

    /// The pool that it pins in.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.end_scope(ROOT_SCOPE);
        let (pages, first_uses) = self.uses();
        self.log.get_mut().finish(&self.pool.core, pages, first_uses);
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
