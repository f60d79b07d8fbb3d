//! Waiting for a latch.
//!
//! While a frame is marked as waited on, nobody takes its latch without asking its queue. The mark
//! is set, and the latch is tried, under the queue's lock. So whoever releases the latch after a
//! failed try sees the mark, and finds the waiter in the queue.

use std::task::{Poll, Waker};

use pagestore::Io;

use super::{
    Waiter, Waiting,
    latch_queue::{LatchQueue, Standing, Wish},
    queues::Topic,
};
use crate::{
    frame::{Announcement, FrameId, Frames, Header, Latch, Request, State, Turn},
    sync::thread,
};

/// Most latches are held for less time than it takes to sleep, so a waiter looks this often first.
const SPINS: usize = if cfg!(loom) { 0 } else { 100 };
/// With more threads than cores, a reader gives way this often before it sleeps. If all slept at
/// each write, the queue would never empty, and every latch would cost a switch of threads.
const READER_YIELDS: usize = if cfg!(loom) { 0 } else { 8 };

/// One attempt to get a latch. Dropping it gives up its place.
pub(crate) struct LatchWait<'a> {
    waiting: &'a Waiting,
    frames: &'a Frames,
    frame: FrameId,
    header: &'a Header,
    /// The caller's pin, if that is announced.
    pin: Option<Announcement<'a>>,
    request: Request,
    /// The caller has the shared latch already, so a writer in the queue is waiting for it.
    is_holder: bool,
    ticket: Option<u64>,
    /// How many pauses it has to answer a call in, if it is a task.
    pauses: u32,
}

impl<'a> LatchWait<'a> {
    pub(crate) fn new(
        waiting: &'a Waiting,
        frames: &'a Frames,
        frame: FrameId,
        pin: Option<Announcement<'a>>,
        latch: Latch,
    ) -> Self {
        let request = Request::new(latch, pin.is_some());
        let (header, is_holder) = (frames.header(frame), latch == Latch::Upgrade);
        Self { waiting, frames, frame, header, pin, request, is_holder, ticket: None, pauses: 1 }
    }

    /// For a caller who has the shared latch already.
    pub(crate) fn pass_the_queue(&mut self) {
        self.is_holder = true;
    }

    fn close(&self) {
        self.frames.announcements.close(self.frames.get(self.frame), self.pin);
    }

    /// Takes the latch if that takes no wait, and gives the state before.
    pub(crate) fn try_now(&mut self) -> Option<State> {
        match self.try_unqueued(0) {
            Ok(state) => Some(state),
            Err(state) if state.has_waiters() || state.may_be_announced() => {
                super::unwrap_ready(self.ask_queue(None))
            }
            Err(_) => None,
        }
    }

    /// Takes the latch, and gives the state before. `None` is an upgrade that was refused.
    pub(crate) fn poll(&mut self, waiter: Waiter<'_>) -> Poll<Option<State>> {
        if self.ticket.is_none()
            && let Some(state) = self.try_before_queueing(waiter)
        {
            return Poll::Ready(Some(state));
        }
        if let Waiter::Task(waker) = waiter {
            return self.ask_queue(Some((waker, Some(self.pauses))));
        }
        let mut outcome = Poll::Pending;
        while outcome.is_pending() {
            Io::sleep_without_io(|waker| {
                let is_new_writer = self.ticket.is_none() && self.request.latch != Latch::Shared;
                outcome = self.ask_queue(Some((waker, None)));
                // Now that no more readers come, those on other cores are about to leave.
                if outcome.is_pending() && is_new_writer && self.comes_free_soon() {
                    return Poll::Ready(());
                }
                outcome.map(drop)
            });
        }
        outcome
    }

    /// A writer queues as soon as spinning has failed, since only that stops readers.
    fn try_before_queueing(&mut self, waiter: Waiter<'_>) -> Option<State> {
        let spun = self.try_unqueued(SPINS).ok();
        if spun.is_some() || matches!(waiter, Waiter::Task(_)) {
            return spun;
        }
        match self.request.latch {
            Latch::Shared => (0..READER_YIELDS).find_map(|_| {
                self.try_now().or_else(|| {
                    thread::yield_now();
                    None
                })
            }),
            // This spares a thread that may pass the queue the making of a waker.
            Latch::Exclusive if self.header.state().has_waiters() => self.try_now(),
            Latch::Exclusive | Latch::Upgrade => None,
        }
    }

    fn comes_free_soon(&self) -> bool {
        (0..SPINS).any(|_| {
            std::hint::spin_loop();
            !self.header.state().conflicts_with(self.request.latch)
        })
    }

    /// Tries for as long as nobody is in the queue, up to `spins` times more than once.
    fn try_unqueued(&self, mut spins: usize) -> Result<State, State> {
        let turn = if self.is_holder { Turn::Now } else { Turn::AfterWaiters };
        loop {
            match self.header.try_latch(self.request, turn) {
                // Closing the frame can take a system call, at whose end the thread may lose its
                // core. So that is left to `ask_queue`, which stops new readers first.
                Err(state) if state.is_open() && self.request.needs_closed_frame => {
                    return Err(state);
                }
                Err(state) if spins > 0 && !state.has_waiters() => {
                    spins -= 1;
                    std::hint::spin_loop();
                }
                done => return done,
            }
        }
    }

    /// Takes the latch if it is free and the queue allows it. If not, it joins the queue with the
    /// waker of `sleeper`, or is refused if there is none.
    fn ask_queue(&mut self, sleeper: Option<(&Waker, Option<u32>)>) -> Poll<Option<State>> {
        let Self { waiting, frame, header, request, .. } = *self;
        let latch = request.latch;
        // Wakers are the user's code, so these two are made before the lock and outlast it.
        let mut sleeper = sleeper.map(|(waker, pauses)| (waker.clone(), Wish { latch, pauses }));
        let _old_waker;
        let mut queues = waiting.queues.lock(Topic::Frame(frame));
        let queue = queues.latch_queue(frame);

        let standing = self.ticket.map(|ticket| queue.leave(ticket));
        let may_try = match standing {
            None => self.is_holder || queue.admits(latch),
            Some(Standing::Waiting(waker)) => {
                _old_waker = waker;
                false
            }
            Some(Standing::Called) => true,
            Some(Standing::Lapsed) => {
                self.pauses = self.pauses.saturating_mul(2);
                true
            }
        };
        // With the mark set the frame cannot open, and once `close` has returned, only somebody
        // who notifies changes what its state says of announcements.
        if header.mark_queueing().may_be_announced() && request.needs_closed_frame {
            self.close();
        }
        let taken = may_try.then(|| header.try_latch(request, Turn::Now).ok()).flatten();
        let is_second_upgrade = latch == Latch::Upgrade && queue.has_upgrade();
        let outcome = match sleeper.take_if(|_| taken.is_none() && !is_second_upgrade) {
            Some((waker, wish)) => {
                let new = || LatchQueue::ticket(waiting.queues.next_serial(), latch);
                queue.join(*self.ticket.get_or_insert_with(new), wish, waker);
                Poll::Pending
            }
            None => {
                match self.ticket.take() {
                    Some(ticket) => queue.note_turn(ticket),
                    None if taken.is_some() => queue.note_pass(),
                    None => {}
                }
                Poll::Ready(taken)
            }
        };
        queues.advance_latch(frame, header);
        outcome
    }
}

impl Drop for LatchWait<'_> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket.filter(|_| !self.waiting.io.is_forked()) else { return };
        let _standing;
        let mut queues = self.waiting.queues.lock(Topic::Frame(self.frame));
        _standing = queues.latch_queue(self.frame).leave(ticket);
        queues.advance_latch(self.frame, self.header);
    }
}
