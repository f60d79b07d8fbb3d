//! Taking and releasing the latch of a pinned page, for every kind of guard.
#![allow(unsafe_code)]

use std::{future::poll_fn, ptr::NonNull, task::Poll};

use super::{
    fetch::Unproven,
    reentry::{self, Share},
};
use crate::{
    cpu,
    error::{Error, Result},
    frame::{Announcement, Frame, FrameId, Header, Latch, Request, State, Touch, Turn},
    layers::Layers,
    observe::{Account, LatchTimer},
    waiting::{LatchWait, Waiter, unwrap_ready},
};

/// What a pin knows of its frame.
pub(super) struct Hold {
    layers: NonNull<Layers>,
    header: NonNull<Header>,
    start: *mut u8,
    /// `None` if the pin is counted. It lives as long as `layers`.
    announcement: Option<Announcement<'static>>,
    /// Where its waits are counted, if it is a client's.
    account: Option<NonNull<Account>>,
}

// SAFETY: it stands for `&Layers`, which is `Sync`, and for bytes that are immutable or latched.
unsafe impl Send for Hold {}
// SAFETY: as above.
unsafe impl Sync for Hold {}

impl Hold {
    /// # Safety
    /// For as long as the value is used, `layers` and `account` must live and its `frame` be pinned: by
    /// `announcement` if there is one, or else by a counted pin.
    #[inline(always)]
    pub(super) unsafe fn new(
        layers: &Layers,
        frame: Frame<'_>,
        announcement: Option<Announcement<'_>>,
        account: Option<&Account>,
    ) -> Self {
        Self {
            account: account.map(NonNull::from),
            layers: layers.into(),
            header: frame.header.into(),
            start: frame.start,
            // SAFETY: only the lifetime changes, and the layers own what it refers to.
            announcement: unsafe {
                std::mem::transmute::<Option<Announcement<'_>>, Option<Announcement<'static>>>(
                    announcement,
                )
            },
        }
    }

    #[inline(always)]
    pub(super) fn layers(&self) -> &Layers {
        // SAFETY: promised to `new`.
        unsafe { self.layers.as_ref() }
    }

    #[inline(always)]
    pub(super) fn header(&self) -> &Header {
        // SAFETY: the layers own it.
        unsafe { self.header.as_ref() }
    }

    #[inline(always)]
    pub(super) fn announcement(&self) -> Option<Announcement<'_>> {
        self.announcement
    }

    fn frame(&self) -> FrameId {
        self.layers().cache.frames().id_of(self.header())
    }

    /// The page's bytes, for a caller who is about to `touch` them.
    #[inline(always)]
    #[cfg_attr(loom, track_caller)]
    pub(super) fn bytes(&self, touch: Touch) -> *mut [u8] {
        if cfg!(loom) {
            self.layers().cache.frames().memory.witness(self.frame(), touch);
        }
        std::ptr::slice_from_raw_parts_mut(self.start, self.layers().page_size)
    }

    /// Announces a shared latch, if the pin is announced and its frame is still open.
    #[inline(always)]
    pub(super) fn announce_latch(&self) -> bool {
        let Some(state) = self.announcement.and_then(|it| it.latch(self.header())) else {
            return false;
        };
        if !state.is_open() {
            cpu::seldom();
            self.unlatch_shared(Share::ANNOUNCED);
        }
        state.is_open()
    }

    /// Takes a counted latch if nothing at all is in the way, and gives the state before.
    #[inline(always)]
    fn latch_at_once(&self, latch: Latch) -> Option<State> {
        let request = Request::new(latch, self.announcement.is_some());
        self.header().try_latch(request, Turn::AfterWaiters).ok()
    }

    fn wait_for(&self, latch: Latch) -> Result<LatchWait<'_>> {
        self.layers().check_process()?;
        let cache = &self.layers().cache;
        Ok(LatchWait::new(&cache.waiting, cache.frames(), self.frame(), self.announcement, latch))
    }

    fn time_wait(&self) -> LatchTimer<'_> {
        // SAFETY: promised to `new`.
        self.layers().cache.observer.time_latch(self.account.map(|it| unsafe { it.as_ref() }))
    }

    /// Takes a counted latch, and gives the state before. `None` is an upgrade that was refused.
    #[inline(always)]
    pub(super) fn latch(&self, latch: Latch) -> Result<Option<State>> {
        match self.latch_at_once(latch) {
            Some(state) => Ok(Some(state)),
            None => self.block_for(latch),
        }
    }

    #[cold]
    fn block_for(&self, latch: Latch) -> Result<Option<State>> {
        let mut wait = self.wait_for(latch)?;
        let announcements = &self.layers().cache.frames().announcements;
        if latch == Latch::Shared
            && (reentry::may_hold(self.header())
                || announcements.is_latched_by_this_thread(self.frame()))
        {
            wait.pass_the_queue();
        }
        let _timer = self.time_wait();
        Ok(unwrap_ready(wait.poll(Waiter::Thread)))
    }

    /// As [`latch`](Self::latch), for a task.
    pub(super) async fn latch_async(&self, latch: Latch) -> Result<Option<State>> {
        if let Some(state) = self.latch_at_once(latch) {
            return Ok(Some(state));
        }
        let mut wait = self.wait_for(latch)?;
        let _timer = self.time_wait();
        poll_fn(|cx| -> Poll<_> { wait.poll(Waiter::Task(cx.waker())) }).await.map(Ok).transpose()
    }

    /// As [`latch`](Self::latch), with `None` in place of a wait.
    #[inline]
    pub(super) fn try_latch(&self, latch: Latch) -> Result<Option<State>> {
        match self.latch_at_once(latch) {
            Some(state) => Ok(Some(state)),
            None => Ok(self.wait_for(latch)?.try_now()),
        }
    }

    /// Puts an announced shared latch into the frame's count. False if the count is full.
    pub(super) fn count_announced_latch(&self) -> Result<bool> {
        let mut wait = self.wait_for(Latch::Shared)?;
        wait.pass_the_queue();
        let is_counted = wait.try_now().is_some();
        if is_counted {
            self.unlatch_shared(Share::ANNOUNCED);
        }
        Ok(is_counted)
    }

    #[inline(always)]
    pub(super) fn unlatch_shared(&self, share: Share) {
        if let (Share::ANNOUNCED, Some(announcement)) = (share, self.announcement) {
            if announcement.unlatch(self.header()) {
                self.layers().cache.settle(self.header());
            }
            return;
        }
        reentry::note_unlatch(self.header(), share);
        self.unlatch(Latch::Shared);
    }

    #[inline(always)]
    pub(super) fn unlatch(&self, latch: Latch) {
        if self.header().unlatch(latch) {
            notify(self.layers(), self.header());
        }
    }

    pub(super) fn downgrade(&self) {
        if self.header().downgrade().has_waiters() {
            notify(self.layers(), self.header());
        }
    }

    /// A pinned page stops being valid when it is poisoned, or when its file is dropped, which
    /// leaves it readable.
    #[cold]
    pub(super) fn check_readable(&self, state: State) -> Result<()> {
        self.layers().check_process()?;
        if !state.is_poisoned() {
            return Ok(());
        }
        let key = self.header().key();
        Err(Error::Poisoned { path: self.layers().files.get(key.file)?.path(), block: key.block })
    }

    #[cold]
    pub(super) fn mark_dirty(&self) -> Result<()> {
        let (layers, header) = (self.layers(), self.header());
        layers.check_process()?;
        layers.writer.mark_dirty(&*layers.files.get(header.key().file)?, header)
    }

    /// Decides about a page that was made dirty only because its exclusive latch was taken.
    #[cold]
    pub(super) fn settle_dirt(&self, is_changed: bool) {
        let (layers, header) = (self.layers(), self.header());
        let is_undone = !is_changed && !layers.io().is_forked();
        match is_undone.then(|| layers.files.get(header.key().file)) {
            Some(Ok(file)) => layers.writer.unmark_dirty(&file, header),
            _ => header.keep_dirty(),
        }
    }

    /// Makes a frame that is unproven, and the caller's, a dirty page under the exclusive latch.
    pub(super) fn accept_as_dirty(&self) -> Result<()> {
        let unproven = Unproven { cache: &self.layers().cache, frame: self.frame(), failure: None };
        self.mark_dirty()?;
        unproven.accept(Some(Latch::Exclusive));
        Ok(())
    }
}

#[cold]
fn notify(layers: &Layers, header: &Header) {
    if !layers.io().is_forked() {
        layers.cache.waiting.notify(layers.cache.frames().id_of(header), header);
    }
}
