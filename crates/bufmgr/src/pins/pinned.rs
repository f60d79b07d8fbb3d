//! What every pin gives access to.
#![allow(unsafe_code)]

use std::{fmt, marker::PhantomData, ops::Deref};

use super::{
    guards::{ReadGuard, WriteGuard},
    latching::Hold,
};
use crate::{
    cache::Cache,
    error::{Error, Result},
    frame::{Announcement, Frame, Header, Touch},
    id::{Access, PageId, ReadOnly, Writable},
    layers::Layers,
    observe::Account,
};

/// A page that stays in its frame for as long as this is borrowed.
///
/// [`Page`](crate::Page), [`OwnedPage`](crate::OwnedPage) and [`LentPage`](crate::LentPage) all
/// dereference to it. A read-only file's page dereferences further, to its bytes. A writable
/// file's bytes are reached through a latch, which is a reader-writer lock. Those who wait for it
/// get it in order, and a waiting writer stops new readers. Take latches on several pages in a
/// fixed order. You may hold them while you pin another page, even if that has to be read.
#[repr(transparent)]
pub struct Pinned<A = ReadOnly> {
    hold: Hold,
    access: PhantomData<A>,
}

impl Pinned<()> {
    /// # Safety
    /// It must hold a page of a file of `A`.
    #[inline(always)]
    pub(crate) unsafe fn with_access<A: Access>(&self) -> &Pinned<A> {
        // SAFETY: both are a `Hold` and nothing else.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }
}

impl<A> Pinned<A> {
    /// # Safety
    /// For as long as the value is used, `layers` and `account` must live and its `frame` be pinned, holding a
    /// page of a file of `A` that has been valid. The pin is `announcement`, which nothing else may
    /// use, or else a counted one. Users may get the value only by shared reference.
    #[inline(always)]
    pub(crate) unsafe fn new(
        layers: &Layers,
        frame: Frame<'_>,
        announcement: Option<Announcement<'_>>,
        account: Option<&Account>,
    ) -> Self {
        // SAFETY: passed on to the caller.
        let hold = unsafe { Hold::new(layers, frame, announcement, account) };
        Self { hold, access: PhantomData }
    }

    #[inline(always)]
    pub(super) fn hold(&self) -> &Hold {
        &self.hold
    }

    #[inline(always)]
    pub(crate) fn header(&self) -> &Header {
        self.hold.header()
    }

    #[inline(always)]
    pub(crate) fn layers(&self) -> &Layers {
        self.hold.layers()
    }

    /// The page's bytes, for a caller who is about to `touch` them.
    #[inline(always)]
    #[cfg_attr(loom, track_caller)]
    pub(crate) fn touch(&self, touch: Touch) -> *mut [u8] {
        self.hold.bytes(touch)
    }

    #[inline(always)]
    pub(crate) fn announcement(&self) -> Option<Announcement<'_>> {
        self.hold.announcement()
    }

    /// Gives up a pin that no client has a record of. The value must not be used again.
    #[inline(always)]
    pub(crate) fn release(&self, cache: &Cache) {
        match self.announcement() {
            Some(announcement) => cache.withdraw(self.header(), announcement),
            None => cache.unpin(self.header()),
        }
    }
}

impl<A: Access> Pinned<A> {
    /// Whether the pin is announced, for loom's models to be sure of what they explore.
    #[cfg(loom)]
    pub fn is_announced(&self) -> bool {
        self.announcement().is_some()
    }

    /// Which page this is.
    #[inline]
    pub fn id(&self) -> PageId<A> {
        PageId::new(self.header().key())
    }

    /// Takes the shared latch. For a read-only file it does nothing.
    ///
    /// It waits for a writer that has the latch or is waiting for it. A thread that has the shared
    /// latch already does not wait.
    ///
    /// # Panics
    /// Where [`read_checked`](Self::read_checked) would fail: the bytes are not a page.
    #[inline(always)]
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
    #[inline(always)]
    pub fn read_checked(&self) -> Result<ReadGuard<'_, A>> {
        ReadGuard::take(self)
    }

    /// As [`read_checked`](Self::read_checked), but `None` while a writer has the latch or waits.
    ///
    /// # Errors
    /// As for `read_checked`.
    #[inline]
    pub fn try_read(&self) -> Result<Option<ReadGuard<'_, A>>> {
        ReadGuard::try_take(self)
    }

    /// As [`read`](Self::read), without blocking the executor. Cancel-safe.
    ///
    /// One task cannot be told from another, so a task must not ask for a latch that it has: it
    /// would wait behind a writer that waits for it.
    ///
    /// # Panics
    /// As for `read`.
    pub async fn read_async(&self) -> ReadGuard<'_, A> {
        self.read_checked_async().await.unwrap_or_else(|error| refuse_to_read(&error))
    }

    /// As [`read_async`](Self::read_async), with an error in place of the panic.
    ///
    /// # Errors
    /// As for `read_checked`.
    pub async fn read_checked_async(&self) -> Result<ReadGuard<'_, A>> {
        ReadGuard::take_async(self).await
    }
}

#[cold]
#[track_caller]
fn refuse_to_read(error: &Error) -> ! {
    panic!("a page cannot be read: {error}")
}

impl Pinned<Writable> {
    /// Takes the exclusive latch, waiting for other holders.
    ///
    /// The page is left dirty only if its bytes are borrowed mutably. While the latch is held it
    /// counts as dirty in any case, so that a change cannot fail and a checkpoint waits for it.
    ///
    /// If the thread panics while it has the guard, the page is poisoned: it is
    /// neither read, written nor pinned again until it is [discarded](crate::File::discard).
    ///
    /// # Errors
    /// On a poisoned page. On a clean one, also at a no-steal file's dirty limit, or if the file is
    /// closed or has failed.
    #[inline]
    pub fn write(&self) -> Result<WriteGuard<'_>> {
        WriteGuard::take(self)
    }

    /// As [`write`](Self::write), but `None` where that would wait.
    ///
    /// # Errors
    /// As for `write`.
    #[inline]
    pub fn try_write(&self) -> Result<Option<WriteGuard<'_>>> {
        WriteGuard::try_take(self)
    }

    /// As [`write`](Self::write), without blocking the executor. Cancel-safe.
    ///
    /// # Errors
    /// As for `write`.
    pub async fn write_async(&self) -> Result<WriteGuard<'_>> {
        WriteGuard::take_async(self).await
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
