//! Taking and releasing a client's pins.
#![allow(unsafe_code)]

use super::{
    Client, Fetch, Fill,
    ledger::{Origin, ROOT_SCOPE, Receipt},
};
use crate::{
    Access, Page, PageId, Result, Waiter, Writable, cpu,
    file::PageKey,
    frames::{Descriptor, Frame, FrameId, state::*},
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
        let (frame, receipt) = match self.pin_hot(page.key, origin) {
            Some(pin) => pin,
            None => {
                cpu::seldom();
                let (frame, receipt) = self.pin_any(page.key, origin)?;
                (self.pool.core.frames.frame(frame), receipt)
            }
        };
        // SAFETY: this is a new pin, on a frame that holds a `VALID` page of `A`.
        Ok(unsafe { Page::new(self, frame, receipt) })
    }

    /// The commonest case of [`pin_any`](Self::pin_any), by itself so that it calls nothing: the
    /// first pin on a hot page that is first in line in the translation array.
    #[inline(always)]
    fn pin_hot(&self, key: PageKey, origin: Origin) -> Option<(Frame<'_>, Receipt<'_>)> {
        let core = &*self.pool.core;
        let frame = core.frames.first_in_line(key)?;
        // Whoever pins a page nearly always reads its header next.
        cpu::prefetch_address(frame.start);
        let lane = self.ledger.vacancy(frame.id, origin)?;
        // Read first, the line would have to come from another core twice.
        cpu::prefetch_to_write(frame.descriptor);
        if frame.descriptor.key() != key {
            return None;
        }
        core.pin_seen(frame, key, VALID | REFERENCED)?;
        Some((frame, self.ledger.occupy(lane, frame.id, origin)))
    }

    #[inline(never)]
    fn pin_any(&self, key: PageKey, origin: Origin) -> Result<(FrameId, Receipt<'_>)> {
        let core = &*self.pool.core;
        if let Some(frame) = core.frames.hint(key) {
            if self.ledger.holds(frame.id) {
                if core.hit_again(frame, key) {
                    return Ok((frame.id, self.ledger.enter_in_slot(frame.id, origin).0));
                }
            } else if let Some(is_first_use) = core.hit(frame, key) {
                self.count_use(is_first_use);
                return Ok((frame.id, self.ledger.enter(frame.id, origin).0));
            }
        }
        self.fetch(key, Fill::Read, origin)
    }

    fn count_use(&self, is_first_use: bool) {
        self.first_uses.update(|uses| uses + u64::from(is_first_use));
    }

    #[cold]
    fn fetch(&self, key: PageKey, fill: Fill, origin: Origin) -> Result<(FrameId, Receipt<'_>)> {
        let core = &self.pool.core;
        let frame = self.with_log(|log| {
            unwrap_ready(Fetch::new(core.clone(), key, fill).poll(log, Waiter::Thread))
        })?;
        self.count_use(core.use_fetched(frame));
        let (receipt, is_first) = self.ledger.enter(frame, origin);
        if !is_first {
            core.unpin(frame);
        }
        Ok((frame, receipt))
    }

    /// Gives up the pin that `receipt` stands for.
    #[inline(always)]
    pub(crate) fn release(&self, frame: &Descriptor, receipt: Receipt<'_>) {
        match receipt {
            Receipt::Lane(sole) if sole.try_release() => self.pool.core.unpin_at(frame),
            _ => {
                cpu::seldom();
                self.release_counted(frame, receipt);
            }
        }
    }

    #[inline(never)]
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
        let (frame, receipt) = self.fetch(page.key, Fill::Later, Origin::caller(ROOT_SCOPE))?;
        // SAFETY: the receipt stands for a pin on this frame. If the page is not `VALID`, the fetch
        // made it `BUSY` for this thread, and `zeroed` is the first thing done with it.
        let page = unsafe { Page::new(self, self.pool.core.frames.frame(frame), receipt) };
        fill(&mut page.zeroed()?);
        Ok(page)
    }
}
