//! The guards of a page's latch. Each has a pin, which it owns or borrows.
#![allow(unsafe_code)]

use std::{
    fmt,
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
};

use super::{
    latching::Hold,
    pinned::Pinned,
    reentry::{self, Share},
};
use crate::{
    error::Result,
    frame::{Header, Latch, State, Touch},
    id::{Access, PageId, Writable},
};

pub(crate) mod sealed {
    pub trait Sealed {}
}

/// What keeps a latched page in its frame: a [`Page`](crate::Page), an
/// [`OwnedPage`](crate::OwnedPage), a [`LentPage`](crate::LentPage), or a borrow of any of them.
pub trait PagePin: sealed::Sealed + Deref<Target = Pinned<Self::Access>> {
    /// Whether the page can change.
    type Access: Access;
}

impl<A: Access> sealed::Sealed for &Pinned<A> {}
impl<A: Access> PagePin for &Pinned<A> {
    type Access = A;
}

/// A shared latch that borrows its pin.
pub type ReadGuard<'p, A = Writable> = ReadLatched<&'p Pinned<A>>;

/// An exclusive latch that borrows its pin.
pub type WriteGuard<'p> = WriteLatched<&'p Pinned<Writable>>;

const ONLY_UPGRADES_ARE_REFUSED: &str = "only an upgrade can be refused";

/// A page's bytes, under its shared latch.
///
/// With a pin of its own, from `into_read`, it can be returned, stored, or replaced by its child's:
///
/// ```
/// use bufmgr::{Client, Page, PageId, ReadLatched, Result, Writable};
///
/// /// Follows the link at the start of each page, and never lets go of both ends of one.
/// fn last(client: &Client, first: PageId<Writable>) -> Result<ReadLatched<Page<'_, Writable>>> {
///     let mut page = client.pin(first)?.into_read()?;
///     while let next @ 1.. = u64::from_le_bytes(page.as_chunks().0[0]) {
///         page = client.pin(first.with_block(next))?.into_read()?;
///     }
///     Ok(page)
/// }
/// ```
///
/// A guard that is forgotten holds its latch until the page's last pin has gone, at the latest.
#[must_use]
pub struct ReadLatched<P: PagePin> {
    page: P,
    share: Share,
}

impl<P: PagePin> ReadLatched<P> {
    #[inline(always)]
    fn hold(&self) -> &Hold {
        self.page.hold()
    }

    #[inline(always)]
    pub(crate) fn take(page: P) -> Result<Self> {
        if !P::Access::WRITABLE || page.hold().announce_latch() {
            return Ok(Self { page, share: Share::ANNOUNCED });
        }
        let state = page.hold().latch(Latch::Shared)?.expect(ONLY_UPGRADES_ARE_REFUSED);
        Self::counted_by_thread(page, state)
    }

    pub(crate) async fn take_async(page: P) -> Result<Self> {
        let hold = page.hold();
        if !P::Access::WRITABLE || hold.announce_latch() {
            return Ok(Self { page, share: Share::ANNOUNCED });
        }
        let state = hold.latch_async(Latch::Shared).await?.expect(ONLY_UPGRADES_ARE_REFUSED);
        Self::counted(page, Share::BY_TASK, state)
    }

    #[inline]
    pub(crate) fn try_take(page: P) -> Result<Option<Self>> {
        if !P::Access::WRITABLE || page.hold().announce_latch() {
            return Ok(Some(Self { page, share: Share::ANNOUNCED }));
        }
        let state = page.hold().try_latch(Latch::Shared)?;
        state.map(|state| Self::counted_by_thread(page, state)).transpose()
    }

    #[inline(always)]
    fn counted_by_thread(page: P, state: State) -> Result<Self> {
        let share = reentry::note_latch(page.header());
        Self::counted(page, share, state)
    }

    /// Guards a counted latch that was just taken on a frame in `state`.
    #[inline(always)]
    fn counted(page: P, share: Share, state: State) -> Result<Self> {
        let guard = Self { page, share };
        if !state.is_valid() {
            guard.hold().check_readable(state)?;
        }
        Ok(guard)
    }

    #[inline(always)]
    fn unlatch(&self) {
        if P::Access::WRITABLE {
            self.hold().unlatch_shared(self.share);
        }
    }

    /// Gives the pin, and leaves the latch to the caller.
    #[inline(always)]
    fn into_pin_alone(self) -> P {
        // SAFETY: the guard is never used or dropped again.
        unsafe { std::ptr::read(&raw const ManuallyDrop::new(self).page) }
    }

    /// Which page this is.
    #[inline]
    pub fn id(&self) -> PageId<P::Access> {
        self.page.id()
    }

    /// Releases the latch, and keeps the pin.
    #[inline]
    pub fn into_page(self) -> P {
        // The pin goes first, so that a waker's panic cannot have the latch released twice.
        let (share, page) = (self.share, self.into_pin_alone());
        if P::Access::WRITABLE {
            page.hold().unlatch_shared(share);
        }
        page
    }
}

/// What came of asking for the exclusive latch in exchange for a shared one.
#[must_use]
#[derive(Debug)]
pub enum Upgrade<P: PagePin<Access = Writable>> {
    /// Nobody has changed the page since the shared latch was taken.
    Granted(WriteLatched<P>),
    /// The shared latch is still held. Another thread may be waiting for it to go.
    Refused(ReadLatched<P>),
}

impl<P: PagePin<Access = Writable>> ReadLatched<P> {
    /// Exchanges this for the exclusive latch, once the other readers have gone. It goes ahead of
    /// waiting writers, and is refused if another reader is waiting to upgrade.
    ///
    /// # Errors
    /// As for [`Pinned::write`]. The latch is then released.
    pub fn upgrade(mut self) -> Result<Upgrade<P>> {
        let state = if self.make_counted(reentry::note_latch)? {
            self.hold().latch(Latch::Upgrade)?
        } else {
            None
        };
        self.conclude_upgrade(state)
    }

    /// As [`upgrade`](Self::upgrade), without blocking the executor. If the future is dropped, the
    /// shared latch is released.
    ///
    /// # Errors
    /// As for `upgrade`.
    pub async fn upgrade_async(mut self) -> Result<Upgrade<P>> {
        let is_counted = self.make_counted(|_| Share::BY_TASK)?;
        let hold = self.hold();
        let state = if is_counted { hold.latch_async(Latch::Upgrade).await? } else { None };
        Ok(match self.conclude_upgrade(state)? {
            Upgrade::Granted(guard) => Upgrade::Granted(guard.of_task()),
            refused => refused,
        })
    }

    /// As [`upgrade`](Self::upgrade), but it is refused wherever that would wait.
    ///
    /// # Errors
    /// As for `upgrade`.
    pub fn try_upgrade(mut self) -> Result<Upgrade<P>> {
        let state = if self.make_counted(reentry::note_latch)? {
            self.hold().try_latch(Latch::Upgrade)?
        } else {
            None
        };
        self.conclude_upgrade(state)
    }

    /// Only a counted latch can be exchanged. False if this cannot become one.
    fn make_counted(&mut self, count: fn(&Header) -> Share) -> Result<bool> {
        if self.share == Share::ANNOUNCED && self.hold().count_announced_latch()? {
            self.share = count(self.page.header());
        }
        Ok(self.share != Share::ANNOUNCED)
    }

    /// `upgraded` is the frame's state before the exchange, if there was one.
    fn conclude_upgrade(self, upgraded: Option<State>) -> Result<Upgrade<P>> {
        let Some(state) = upgraded else { return Ok(Upgrade::Refused(self)) };
        reentry::note_unlatch(self.page.header(), self.share);
        WriteLatched::guarding(self.into_pin_alone(), state).map(Upgrade::Granted)
    }
}

impl<P: PagePin> Deref for ReadLatched<P> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the page is read-only, or the shared latch keeps writers out.
        unsafe { &*self.hold().bytes(Touch::Read) }
    }
}

impl<P: PagePin> Drop for ReadLatched<P> {
    #[inline(always)]
    fn drop(&mut self) {
        self.unlatch();
    }
}

impl<P: PagePin> fmt::Debug for ReadLatched<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReadLatched").field(&self.id()).finish()
    }
}

/// A page's bytes, under its exclusive latch. To borrow them mutably is to change the page.
#[must_use]
pub struct WriteLatched<P: PagePin<Access = Writable>> {
    page: P,
    /// One byte, so that the guard of a client's page fits in two registers.
    flags: u8,
}

/// The page was clean. It was made dirty in advance, since a change has no way to report an error.
const WAS_CLEAN: u8 = 1;
const IS_CHANGED: u8 = 2;
/// A change that is made during unwinding is a finished one.
const WAS_PANICKING: u8 = 4;
/// A task took it, so no thread will be counted as its holder after a downgrade.
const IS_OF_TASK: u8 = 8;

impl<P: PagePin<Access = Writable>> WriteLatched<P> {
    #[inline(always)]
    pub(crate) fn take(page: P) -> Result<Self> {
        let state = page.hold().latch(Latch::Exclusive)?.expect(ONLY_UPGRADES_ARE_REFUSED);
        Self::guarding(page, state)
    }

    pub(crate) async fn take_async(page: P) -> Result<Self> {
        let hold = page.hold();
        let state = hold.latch_async(Latch::Exclusive).await?.expect(ONLY_UPGRADES_ARE_REFUSED);
        Self::guarding(page, state).map(Self::of_task)
    }

    fn of_task(mut self) -> Self {
        self.flags |= IS_OF_TASK;
        self
    }

    #[inline]
    pub(crate) fn try_take(page: P) -> Result<Option<Self>> {
        page.hold().try_latch(Latch::Exclusive)?.map(|it| Self::guarding(page, it)).transpose()
    }

    /// Takes the latch and clears the page. A frame that is unproven is the caller's.
    pub(crate) fn zeroed(page: P) -> Result<Self> {
        let mut guard = if page.header().state().is_unproven() {
            page.hold().accept_as_dirty()?;
            Self::new(page)
        } else {
            Self::take(page)?
        };
        guard.fill(0);
        Ok(guard)
    }

    #[inline(always)]
    fn new(page: P) -> Self {
        Self { page, flags: if std::thread::panicking() { WAS_PANICKING } else { 0 } }
    }

    /// Guards a latch that was just taken on a frame in `state`.
    #[inline(always)]
    fn guarding(page: P, state: State) -> Result<Self> {
        let mut guard = Self::new(page);
        // Nothing cleans a page while it is latched like this.
        if !state.is_valid_and_dirty() {
            guard.flags |= WAS_CLEAN;
            guard.page.hold().mark_dirty()?;
        }
        Ok(guard)
    }

    /// What comes before the latch is given up, in whatever way.
    #[inline(always)]
    fn finish(&self) {
        if self.flags & WAS_CLEAN != 0 {
            self.page.hold().settle_dirt(self.flags & IS_CHANGED != 0);
        }
    }

    /// Gives the pin, and leaves the latch to the caller.
    fn into_pin_alone(self) -> P {
        self.finish();
        // SAFETY: the guard is never used or dropped again.
        unsafe { std::ptr::read(&raw const ManuallyDrop::new(self).page) }
    }

    /// Which page this is.
    #[inline]
    pub fn id(&self) -> PageId<Writable> {
        self.page.id()
    }

    /// Exchanges this for the shared latch, with no other writer in between.
    pub fn downgrade(self) -> ReadLatched<P> {
        let (is_of_task, page) = (self.flags & IS_OF_TASK != 0, self.into_pin_alone());
        let share = if is_of_task { Share::BY_TASK } else { reentry::note_latch(page.header()) };
        let guard = ReadLatched { share, page };
        guard.hold().downgrade();
        guard
    }

    /// Releases the latch, and keeps the pin.
    pub fn into_page(self) -> P {
        let page = self.into_pin_alone();
        page.hold().unlatch(Latch::Exclusive);
        page
    }
}

impl<P: PagePin<Access = Writable>> Deref for WriteLatched<P> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the exclusive latch keeps out other guards and write-back.
        unsafe { &*self.page.hold().bytes(Touch::Read) }
    }
}

impl<P: PagePin<Access = Writable>> DerefMut for WriteLatched<P> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.flags |= IS_CHANGED;
        // SAFETY: as for `deref`, and this is the latch's only guard.
        unsafe { &mut *self.page.hold().bytes(Touch::Write) }
    }
}

impl<P: PagePin<Access = Writable>> Drop for WriteLatched<P> {
    #[inline(always)]
    fn drop(&mut self) {
        // A page that is unchanged may still be one of several that had to change together.
        if std::thread::panicking() && self.flags & WAS_PANICKING == 0 {
            self.flags |= IS_CHANGED;
            self.page.header().poison();
        }
        self.finish();
        self.page.hold().unlatch(Latch::Exclusive);
    }
}

impl<P: PagePin<Access = Writable>> fmt::Debug for WriteLatched<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WriteLatched").field(&self.id()).finish()
    }
}

/// Makes a kind of pin a [`PagePin`], with the calls that turn it into a guard.
macro_rules! latch_by_value {
    ($pin:ident $(<$life:lifetime>)?) => {
        impl<A: Access> sealed::Sealed for $pin<$($life,)? A> {}
        impl<A: Access> PagePin for $pin<$($life,)? A> {
            type Access = A;
        }

        impl<A: Access> $pin<$($life,)? A> {
            /// As [`Pinned::read_checked`], with a guard that owns this pin.
            ///
            /// # Errors
            /// As for `read_checked`.
            #[inline(always)]
            pub fn into_read(self) -> Result<ReadLatched<Self>> {
                ReadLatched::take(self)
            }

            /// As [`into_read`](Self::into_read), without blocking the executor. Cancel-safe.
            ///
            /// # Errors
            /// As for `into_read`.
            pub async fn into_read_async(self) -> Result<ReadLatched<Self>> {
                ReadLatched::take_async(self).await
            }

            /// As [`Pinned::try_read`], with a guard that owns this pin. `None` drops the pin.
            ///
            /// # Errors
            /// As for `try_read`.
            #[inline]
            pub fn try_into_read(self) -> Result<Option<ReadLatched<Self>>> {
                ReadLatched::try_take(self)
            }
        }

        impl $pin<$($life,)? Writable> {
            /// As [`Pinned::write`], with a guard that owns this pin.
            ///
            /// # Errors
            /// As for `write`.
            #[inline]
            pub fn into_write(self) -> Result<WriteLatched<Self>> {
                WriteLatched::take(self)
            }

            /// As [`into_write`](Self::into_write), without blocking the executor. Cancel-safe.
            ///
            /// # Errors
            /// As for `into_write`.
            pub async fn into_write_async(self) -> Result<WriteLatched<Self>> {
                WriteLatched::take_async(self).await
            }

            /// As [`Pinned::try_write`], with a guard that owns this pin. `None` drops the pin.
            ///
            /// # Errors
            /// As for `try_write`.
            #[inline]
            pub fn try_into_write(self) -> Result<Option<WriteLatched<Self>>> {
                WriteLatched::try_take(self)
            }
        }
    };
}
pub(crate) use latch_by_value;
