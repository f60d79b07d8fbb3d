//! The calls that can wait, in forms that serve threads and tasks alike.
//!
//! A scan that is built on these, and passes a [`Waiter`] down, is written once. Its blocking form
//! is [`unwrap_ready`](crate::unwrap_ready) around it, and its async form [`in_task`](crate::in_task).

use std::task::{Context, Poll, Waker, ready};

use bufmgr::{Access, PageId, ahead::Waiter};

use super::ReadStream;
use crate::Source;

/// What came of moving on: a payload, nothing, or an error.
type Advanced<S> = Result<Option<<S as Source>::Payload>, <S as Source>::Error>;

impl<S: Source> ReadStream<S> {
    /// [`advance`](Self::advance) for a thread, and [`poll_advance`](Self::poll_advance) for a task.
    #[inline(always)]
    pub fn advance_with(&mut self, waiter: Waiter<'_>) -> Poll<Advanced<S>> {
        match waiter {
            Waiter::Thread => Poll::Ready(self.advance()),
            Waiter::Task(waker) => self.poll_advance(&mut Context::from_waker(waker)),
        }
    }

    /// As [`advance`](Self::advance), if that takes no wait. Otherwise it starts reads as
    /// [`is_ready`](Self::is_ready) does, and is `Pending`, with nobody to be woken.
    #[inline(always)]
    pub fn try_advance(&mut self) -> Poll<Advanced<S>> {
        match self.step_on_planned_hit() {
            None => self.step_if_ready(),
            payload => Poll::Ready(Ok(payload)),
        }
    }

    #[inline(never)]
    fn step_if_ready(&mut self) -> Poll<Advanced<S>> {
        if !self.is_ready() {
            return Poll::Pending;
        }
        // The page may have been evicted since, so this must not block either.
        let stepped = self.step_in_task(&mut Context::from_waker(Waker::noop()));
        if stepped.is_pending() {
            self.give_up();
        }
        stepped
    }

    /// [`hold`](Self::hold), for a thread or a task.
    #[inline(always)]
    pub fn hold_with(
        &mut self,
        page: PageId<S::Access>,
        waiter: Waiter<'_>,
    ) -> Poll<bufmgr::Result<()>> {
        if self.awaited.is_none() && self.try_hold(page) {
            return Poll::Ready(Ok(()));
        }
        self.fetch_out_of_turn(page, waiter)
    }

    #[cold]
    pub(super) fn fetch_out_of_turn(
        &mut self,
        page: PageId<S::Access>,
        waiter: Waiter<'_>,
    ) -> Poll<bufmgr::Result<()>> {
        self.awaited = Some(page);
        let result = ready!(self.fetch_alone(page, waiter));
        self.awaited = None;
        self.visits.note_miss();
        Poll::Ready(result)
    }

    /// Gives up a call that was pending and will not be repeated soon. Until then the stream keeps
    /// a frame pinned for it, and its turn among those who wait. No page is lost.
    ///
    /// It also gives up a second try of a failed read. So a consumer that only asks
    /// [`is_ready`](Self::is_ready) must not call this in between, or it never gets the error.
    pub fn stop_waiting(&mut self) {
        self.give_up();
        self.retry = None;
    }

    /// Whether it has met no missing page for long.
    #[inline(always)]
    pub(crate) fn is_at_rest(&self) -> bool {
        self.is_all_hits()
    }

    /// As [`step_on_hit`](Self::step_on_hit), but it never asks the source for a page that is
    /// needed now, for which the source might block.
    #[inline(always)]
    pub(crate) fn step_on_planned_hit(&mut self) -> Option<S::Payload> {
        if self.feed.entries.is_empty() { None } else { self.step_on_hit() }
    }

    /// Moves on, where [`step_on_planned_hit`](Self::step_on_planned_hit) has just failed to.
    #[inline(never)]
    pub(crate) fn step_in_task(&mut self, cx: &mut Context<'_>) -> Poll<Advanced<S>> {
        if self.feed.entries.is_empty() {
            self.cursor.release();
            if ready!(self.feed.poll_pull(cx)).is_none() {
                return Poll::Ready(self.feed.ending().map(|()| None));
            }
            if let Some(payload) = self.step_on_hit() {
                return Poll::Ready(Ok(Some(payload)));
            }
        }
        self.step(Waiter::Task(cx.waker()))
    }
}

impl<S: Source, A: Access, T, E> ReadStream<S, A, T, E> {
    /// [`stop_waiting`](ReadStream::stop_waiting), for a caller that will ask again and so keeps its
    /// retry, and for where the source's types are not known.
    pub(crate) fn give_up(&mut self) {
        match self.awaited.take() {
            Some(page) => self.cursor.end_wait(page),
            None => self.end_wait(),
        }
        self.feed.source.stop_waiting();
    }
}
