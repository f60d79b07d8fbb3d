//! What every pin gives access to, and the latches that guard a writable page's bytes.
#![allow(unsafe_code)]

use std::{
    fmt,
    future::poll_fn,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    task::{Poll, ready},
};

use super::fetch::Unproven;
use crate::{
    error::{Error, Result},
    frame::{Awaited, Frame, FrameId, Header, Latch, State, Touch},
    id::{Access, PageId, ReadOnly, Writable},
    layers::Layers,
    waiting::{Obstacle, Place, Waiter, unwrap_ready},
};

/// Most latches are held for less time than it takes to sleep, so a waiter looks this often first.
const SPINS: usize = if cfg!(loom) { 0 } else { 100 };

/// A page that stays in its frame for as long as this is borrowed.
///
/// [`Page`](crate::Page), [`OwnedPage`](crate::OwnedPage) and [`LentPage`](crate::LentPage) all
/// dereference to it. A read-only file's page dereferences further, to its bytes. A writable
/// file's bytes are reached through a latch, which is a reader-writer lock. Those who wait for it
/// are woken in order, but a newcomer may pass them. Take latches on several pages in a fixed
/// order, and hold none while waiting for another page.
pub struct Pinned<A = ReadOnly> {
    layers: NonNull<Layers>,
    header: NonNull<Header>,
    start: *mut u8,
    access: PhantomData<A>,
}

// SAFETY: it stands for `&Layers`, which is `Sync`, and for bytes that are immutable or latched.
unsafe impl<A: Access> Send for Pinned<A> {}
// SAFETY: as above.
unsafe impl<A: Access> Sync for Pinned<A> {}

impl<A: Access> Pinned<A> {
    /// # Safety
    /// For as long as the value is used, `layers` must live and its `frame` be pinned, holding a
    /// page of a file of `A` that has been valid. Users may get it only by shared reference.
    #[inline(always)]
    pub(crate) unsafe fn new(layers: &Layers, frame: Frame<'_>) -> Self {
        Self {
            layers: layers.into(),
            header: frame.header.into(),
            start: frame.start,
            access: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn layers(&self) -> &Layers {
        // SAFETY: promised to `new`.
        unsafe { self.layers.as_ref() }
    }

    fn frame(&self) -> FrameId {
        self.layers().cache.frames().id_of(self.header())
    }

    #[inline(always)]
    pub(crate) fn header(&self) -> &Header {
        // SAFETY: the layers own it.
        unsafe { self.header.as_ref() }
    }

    #[inline(always)]
    #[cfg_attr(loom, track_caller)]
    pub(crate) fn touch(&self, touch: Touch) -> *mut [u8] {
        if cfg!(loom) {
            self.layers().cache.frames().memory.witness(self.frame(), touch);
        }
        std::ptr::slice_from_raw_parts_mut(self.start, self.layers().page_size)
    }

    /// Which page this is.
    #[inline]
    pub fn id(&self) -> PageId<A> {
        PageId::new(self.header().key())
    }

    /// Takes the shared latch, waiting for a writer. For a read-only file it does nothing.
    ///
    /// # Panics
    /// Where [`read_checked`](Self::read_checked) would fail: the bytes are not a page.
    #[inline]
    #[track_caller]
    pub fn read(&self) -> ReadGuard<'_, A> {
        match self.read_checked() {
            Ok(guard) => guard,
            Err(error) => refuse_to_read(&error),
        }
    }

    /// As [`read`](Self::read), with an error in place of the panic.
    ///
    /// # Errors
    /// [`Error::Poisoned`] if a writer has panicked since the page was pinned.
    #[inline]
    pub fn read_checked(&self) -> Result<ReadGuard<'_, A>> {
        let state = if A::WRITABLE { Some(self.latch(Latch::Shared)?) } else { None };
        self.read_guard(state)
    }

    /// As [`read`](Self::read), without blocking the executor. Cancel-safe.
    ///
    /// # Panics
    /// As for `read`.
    pub async fn read_async(&self) -> ReadGuard<'_, A> {
        self.read_checked_async().await.unwrap_or_else(|error| refuse_to_read(&error))
    }

    /// As [`read_checked`](Self::read_checked), without blocking the executor. Cancel-safe.
    ///
    /// # Errors
    /// As for `read_checked`.
    pub async fn read_checked_async(&self) -> Result<ReadGuard<'_, A>> {
        let state = if A::WRITABLE { Some(self.latch_async(Latch::Shared).await?) } else { None };
        self.read_guard(state)
    }

    /// `latched` is the frame's state when the shared latch was taken, if one was.
    #[inline(always)]
    fn read_guard(&self, latched: Option<State>) -> Result<ReadGuard<'_, A>> {
        let guard = ReadGuard { page: self };
        if let Some(state) = latched.filter(|state| !state.is_valid()) {
            self.check_readable(state)?;
        }
        Ok(guard)
    }

    /// A pinned page stops being valid when it is poisoned, or when its file is dropped, which
    /// leaves it readable.
    #[cold]
    fn check_readable(&self, state: State) -> Result<()> {
        self.layers().check_process()?;
        if !state.is_poisoned() {
            return Ok(());
        }
        let key = self.header().key();
        Err(Error::Poisoned { path: self.layers().files.get(key.file)?.path(), block: key.block })
    }

    /// Takes `latch`, and gives the frame's state before.
    #[inline(always)]
    fn latch(&self, latch: Latch) -> Result<State> {
        self.header().try_latch(latch).map_or_else(|| self.await_latch(latch), Ok)
    }

    #[cold]
    fn await_latch(&self, latch: Latch) -> Result<State> {
        unwrap_ready(self.poll_latch(latch, &mut Place::default(), Waiter::Thread))
    }

    async fn latch_async(&self, latch: Latch) -> Result<State> {
        if let Some(state) = self.header().try_latch(latch) {
            return Ok(state);
        }
        let mut place = Place::default();
        poll_fn(|cx| self.poll_latch(latch, &mut place, Waiter::Task(cx.waker()))).await
    }

    fn poll_latch(
        &self,
        latch: Latch,
        place: &mut Place,
        waiter: Waiter<'_>,
    ) -> Poll<Result<State>> {
        self.layers().check_process()?;
        let cache = &self.layers().cache;
        let obstacle = Obstacle::Frame(self.frame(), Awaited::Latch(latch));
        loop {
            for _ in 0..=SPINS {
                if let Some(state) = self.header().try_latch(latch) {
                    place.redeem();
                    return Poll::Ready(Ok(state));
                }
                std::hint::spin_loop();
            }
            ready!(
                cache.waiting.wait(&cache.directory, place, obstacle, waiter, |_| Poll::Pending)
            );
        }
    }

    #[inline(always)]
    fn unlatch(&self, latch: Latch) {
        if self.header().unlatch(latch) {
            self.notify();
        }
    }

    #[cold]
    fn notify(&self) {
        if !self.layers().io().is_forked() {
            self.layers().cache.waiting.notify(self.frame(), self.header());
        }
    }
}

#[cold]
#[track_caller]
fn refuse_to_read(error: &Error) -> ! {
    panic!("a page cannot be read: {error}")
}

impl Pinned<Writable> {
    /// Takes the exclusive latch, waiting for other holders, and marks the page dirty.
    ///
    /// If the thread panics while it has the guard, the page is poisoned: it is neither read,
    /// written nor pinned again until it is [discarded](crate::File::discard).
    ///
    /// # Errors
    /// At a no-steal file's dirty limit, on a poisoned page, or if the file is closed or has failed.
    #[inline]
    pub fn write(&self) -> Result<WriteGuard<'_>> {
        self.write_guard(self.latch(Latch::Exclusive)?)
    }

    /// As [`write`](Self::write), without blocking the executor. Cancel-safe.
    ///
    /// # Errors
    /// As for `write`.
    pub async fn write_async(&self) -> Result<WriteGuard<'_>> {
        self.write_guard(self.latch_async(Latch::Exclusive).await?)
    }

    /// `latched` is the frame's state when the exclusive latch was taken.
    #[inline(always)]
    fn write_guard(&self, latched: State) -> Result<WriteGuard<'_>> {
        let guard = WriteGuard::new(self);
        // Nothing cleans a page while it is latched like this.
        if !latched.is_valid_and_dirty() {
            self.mark_dirty()?;
        }
        Ok(guard)
    }

    #[cold]
    fn mark_dirty(&self) -> Result<()> {
        let (layers, header) = (self.layers(), self.header());
        layers.check_process()?;
        layers.writer.mark_dirty(&*layers.files.get(header.key().file)?, header)
    }

    /// As `write`, with the page cleared. A frame that is unproven is the caller's.
    pub(crate) fn zeroed(&self) -> Result<WriteGuard<'_>> {
        let mut guard = if self.header().state().is_unproven() {
            let unproven =
                Unproven { cache: &self.layers().cache, frame: self.frame(), failure: None };
            self.mark_dirty()?;
            unproven.accept(Some(Latch::Exclusive));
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
            self.page.unlatch(Latch::Shared);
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
            self.page.header().poison();
        }
        self.page.unlatch(Latch::Exclusive);
    }
}
