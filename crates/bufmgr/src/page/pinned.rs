//! What every pin gives access to, and the latches that guard a writable page's bytes.

use std::{
    fmt,
    future::poll_fn,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    task::{Poll, ready},
};

use crate::{
    Access, PageId, ReadOnly, Result, Waiter, Writable,
    client::Unproven,
    frames::{Descriptor, Frame, FrameId, Touch, state::*},
    io::unwrap_ready,
    pool::Core,
};

/// A page that stays in its frame for as long as this is borrowed.
///
/// [`Page`](crate::Page), [`OwnedPage`](crate::OwnedPage) and [`LentPage`](crate::LentPage) all
/// dereference to it. A read-only file's page dereferences further, to its bytes. A writable
/// file's bytes are reached through a latch, which is a reader-writer lock that favours nobody:
/// take latches on several pages in a fixed order, and hold none while waiting for another page.
pub struct Pinned<A = ReadOnly> {
    core: NonNull<Core>,
    descriptor: NonNull<Descriptor>,
    start: *mut u8,
    access: PhantomData<A>,
}

// SAFETY: it stands for `&Core`, which is `Sync`, and for bytes that are immutable or latched.
unsafe impl<A: Access> Send for Pinned<A> {}
// SAFETY: as above.
unsafe impl<A: Access> Sync for Pinned<A> {}

impl<A: Access> Pinned<A> {
    /// # Safety
    /// For as long as the value is used, `core` must live and its `frame` be pinned, holding a page
    /// of a file of `A` that has been `VALID`. Users may get it only by shared reference.
    #[inline(always)]
    pub(crate) unsafe fn new(core: &Core, frame: Frame<'_>) -> Self {
        Self {
            core: core.into(),
            descriptor: frame.descriptor.into(),
            start: frame.start,
            access: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn core(&self) -> &Core {
        // SAFETY: promised to `new`.
        unsafe { self.core.as_ref() }
    }

    #[inline(always)]
    pub(crate) fn frame(&self) -> FrameId {
        self.core().frames.id_of(self.descriptor())
    }

    #[inline(always)]
    pub(crate) fn descriptor(&self) -> &Descriptor {
        // SAFETY: it is part of the core.
        unsafe { self.descriptor.as_ref() }
    }

    #[inline(always)]
    #[cfg_attr(loom, track_caller)]
    fn touch(&self, touch: Touch) -> *mut [u8] {
        let memory = &self.core().frames.memory;
        if cfg!(loom) {
            memory.witness(self.frame(), touch);
        }
        std::ptr::slice_from_raw_parts_mut(self.start, memory.page_size())
    }

    /// Which page this is.
    #[inline]
    pub fn id(&self) -> PageId<A> {
        PageId::new(self.descriptor().key())
    }

    /// Takes the shared latch, waiting for a writer. For a read-only file it does nothing.
    #[inline]
    pub fn read(&self) -> ReadGuard<'_, A> {
        unwrap_ready(self.poll_read(Waiter::Thread))
    }

    /// As [`read`](Self::read), without blocking the executor. Cancel-safe.
    pub async fn read_async(&self) -> ReadGuard<'_, A> {
        poll_fn(|cx| self.poll_read(Waiter::Task(cx.waker()))).await
    }

    #[inline(always)]
    fn poll_read(&self, waiter: Waiter<'_>) -> Poll<ReadGuard<'_, A>> {
        if A::WRITABLE {
            ready!(self.latch(ONE_SHARER, EXCLUSIVE, waiter));
        }
        Poll::Ready(ReadGuard { page: self })
    }

    /// Adds `latch` to the frame's state once it has none of `conflicts`, and gives the state.
    #[inline(always)]
    fn latch(&self, latch: u64, conflicts: u64, waiter: Waiter<'_>) -> Poll<u64> {
        let take =
            |state| (state & conflicts == 0 && state & SHARERS != SHARERS).then_some(state + latch);
        loop {
            match self.descriptor().update(take) {
                Ok(state) => return Poll::Ready(state),
                Err(state) => ready!(self.await_latch(state, conflicts, waiter)),
            }
        }
    }

    #[cold]
    fn await_latch(&self, state: u64, conflicts: u64, waiter: Waiter<'_>) -> Poll<()> {
        /// Most latches are held for less time than it takes to sleep.
        const SPINS: usize = if cfg!(loom) { 0 } else { 100 };
        let conflicts = if state & SHARERS == SHARERS { conflicts | SHARERS } else { conflicts };
        for _ in 0..SPINS {
            std::hint::spin_loop();
            if self.descriptor().state() & conflicts == 0 {
                return Poll::Ready(());
            }
        }
        let obstacle = self.core().obstacle(self.frame(), conflicts);
        obstacle.map_or(Poll::Ready(()), |obstacle| self.core().wait(obstacle, waiter))
    }

    #[inline(always)]
    fn unlatch(&self, latch: u64) {
        if self.descriptor().unlatch(latch) {
            self.core().release(self.frame(), 0, 0);
        }
    }
}

impl Pinned<Writable> {
    /// Takes the exclusive latch, waiting for other holders, and marks the page dirty.
    ///
    /// If the thread panics while it has the guard, the page is poisoned: it is neither written nor
    /// pinned again until it is [discarded](crate::File::discard).
    ///
    /// # Errors
    /// At a no-steal file's dirty limit, on a poisoned page, or if the file is closed or has failed.
    #[inline]
    pub fn write(&self) -> Result<WriteGuard<'_>> {
        unwrap_ready(self.poll_write(Waiter::Thread))
    }

    /// As [`write`](Self::write), without blocking the executor. Cancel-safe.
    ///
    /// # Errors
    /// As for `write`.
    pub async fn write_async(&self) -> Result<WriteGuard<'_>> {
        poll_fn(|cx| self.poll_write(Waiter::Task(cx.waker()))).await
    }

    #[inline(always)]
    fn poll_write(&self, waiter: Waiter<'_>) -> Poll<Result<WriteGuard<'_>>> {
        let state = ready!(self.latch(EXCLUSIVE, LATCHES | BUSY, waiter));
        let guard = WriteGuard::new(self);
        // Nothing cleans a page while it is latched like this.
        if state & (VALID | DIRTY) != VALID | DIRTY {
            self.core().mark_dirty(self.frame())?;
        }
        Poll::Ready(Ok(guard))
    }

    /// As `write`, with the page cleared. A frame that is `BUSY` and not `VALID` is the caller's.
    pub(crate) fn zeroed(&self) -> Result<WriteGuard<'_>> {
        let mut guard = if self.descriptor().state() & (VALID | BUSY | WRITING) == BUSY {
            let unproven = Unproven { core: self.core(), frame: self.frame(), failure: None };
            self.core().mark_dirty(self.frame())?;
            unproven.accept(EXCLUSIVE);
            WriteGuard::new(self)
        } else {
            self.write()?
        };
        guard.fill(0);
        Ok(guard)
    }
}

impl Deref for Pinned<ReadOnly> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: a read-only file's page does not change while it is pinned.
        unsafe { &*self.touch(Touch::Read) }
    }
}

impl<A: Access> fmt::Debug for Pinned<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pinned").field(&self.id()).finish()
    }
}

/// A page's bytes, under its shared latch.
///
/// A guard that is forgotten holds its latch until the page's last pin has gone.
#[must_use]
#[derive(Debug)]
pub struct ReadGuard<'p, A: Access = Writable> {
    page: &'p Pinned<A>,
}

impl<A: Access> Deref for ReadGuard<'_, A> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the page is read-only, or the shared latch keeps writers out.
        unsafe { &*self.page.touch(Touch::Read) }
    }
}

impl<A: Access> Drop for ReadGuard<'_, A> {
    #[inline(always)]
    fn drop(&mut self) {
        if A::WRITABLE {
            self.page.unlatch(ONE_SHARER);
        }
    }
}

/// A dirty page's bytes, under its exclusive latch.
#[must_use]
#[derive(Debug)]
pub struct WriteGuard<'p> {
    page: &'p Pinned<Writable>,
    /// A change that is made during unwinding is a finished one.
    was_panicking: bool,
}

impl<'p> WriteGuard<'p> {
    #[inline(always)]
    fn new(page: &'p Pinned<Writable>) -> Self {
        Self { page, was_panicking: std::thread::panicking() }
    }
}

impl Deref for WriteGuard<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the exclusive latch keeps out other guards and write-back.
        unsafe { &*self.page.touch(Touch::Read) }
    }
}

impl DerefMut for WriteGuard<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and this is the latch's only guard.
        unsafe { &mut *self.page.touch(Touch::Write) }
    }
}

impl Drop for WriteGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if std::thread::panicking() && !self.was_panicking {
            self.page.descriptor().change(VALID, POISONED);
        }
        self.page.unlatch(EXCLUSIVE);
    }
}
