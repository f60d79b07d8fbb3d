//! Taking and releasing a client's pins.
#![allow(unsafe_code)]

use super::{
    Client, Fetch, Fill,
    ledger::{Origin, ROOT_SCOPE, Receipt, Slot},
};
use crate::{
    Access, Page, PageId, Result, Waiter, Writable, cpu,
    file::PageKey,
    frames::{Descriptor, Frame, FrameId},
    io::unwrap_ready,
};

impl Client {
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
    pub(super) fn pin_from<A: Access>(
        &self,
        page: PageId<A>,
        origin: Origin,
    ) -> Result<Page<'_, A>> {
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
}
