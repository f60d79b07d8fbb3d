//! Waiting, for threads and for tasks.
//!
//! Each operation that can wait is written once, as a function that takes a [`Waiter`] and returns
//! `Poll`. For a thread it is never `Pending`. Nothing here depends on whoever began the I/O that
//! is waited for: the store finishes it by itself, and its completion does the waking.

mod latch;
mod latch_queue;
mod line;
mod queues;

use std::{
    task::{Poll, Waker},
    time::Instant,
};

use crossbeam_utils::CachePadded;
use pagestore::{Alarm, Driven, Flow, Io};

pub(crate) use self::latch::LatchWait;
pub(crate) use self::line::Line;
use self::queues::{Queues, Sleeper, Ticket, Topic};
use crate::{
    directory::Directory,
    frame::{Awaited, FrameId, Header},
    id::PageKey,
    sync::{AcqRel, Acquire, Arc, AtomicU64},
};

/// Who is asking, and so how to wait.
#[derive(Clone, Copy, Debug)]
pub enum Waiter<'a> {
    /// Block the calling thread.
    Thread,
    /// Return `Pending`, and wake this task later.
    Task(&'a Waker),
}

impl Waiter<'_> {
    /// `flow`, as this waiter's.
    pub(crate) fn identify(self, flow: Flow) -> Flow {
        if matches!(self, Self::Thread) { flow.on_this_thread() } else { flow }
    }
}

/// The outcome of an operation that was given [`Waiter::Thread`].
///
/// # Panics
/// If it is `Pending`, which such an operation never is.
#[inline]
pub fn unwrap_ready<T>(poll: Poll<T>) -> T {
    match poll {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("a thread blocks instead"),
    }
}

/// What stands between a caller and what it wants.
#[derive(Clone, Copy)]
pub(crate) enum Obstacle {
    Frame(FrameId, Awaited),
    /// There was no frame for `page` when [`Waiting::releases`] stood at `seen`.
    NoFrame {
        page: PageKey,
        seen: u64,
        deadline: Instant,
    },
    /// A write must end; [`Waiting::writes_ended`] stood at this count.
    Writes(u64),
}

/// A waiter's standing in the queues, kept from one attempt to the next. Drop it when done.
#[derive(Default)]
pub(crate) struct Place {
    ticket: Ticket,
    /// Whoever waits for a frame also waits for somebody else to bring its page in.
    page_ticket: Ticket,
    deadline: Option<Alarm>,
    engine: Option<Alarm>,
}

/// A count of events, and in its lowest bit whether anybody waits for the next. One word, so that
/// an event and a waiter's arrival cannot miss each other.
#[derive(Default)]
struct EventCount(AtomicU64);

impl EventCount {
    /// Acquire pairs with `advance`: whoever sees the new count sees what came before the event.
    fn count(&self) -> u64 {
        self.0.load(Acquire) >> 1
    }

    fn has_waiters(&self) -> bool {
        self.0.load(Acquire) & 1 != 0
    }

    /// Says whether anybody waits.
    fn advance(&self) -> bool {
        self.0.fetch_add(2, AcqRel) & 1 != 0
    }

    /// False if the count is no longer `seen`.
    fn mark_waiting(&self, seen: u64) -> bool {
        self.0.fetch_update(AcqRel, Acquire, |word| (word >> 1 == seen).then_some(word | 1)).is_ok()
    }

    fn clear_waiting(&self) {
        self.0.fetch_and(!1, AcqRel);
    }
}

pub(crate) struct Waiting {
    pub(crate) io: Io,
    queues: Arc<Queues>,
    releases: CachePadded<EventCount>,
    writes_ended: EventCount,
}

impl Waiting {
    pub(crate) fn new(io: Io) -> Self {
        let (releases, writes_ended) = Default::default();
        Self { queues: Queues::new(io.clone()), io, releases, writes_ended }
    }

    /// Counts the times that a frame may have come free. Read it before the attempt whose failure
    /// is waited on.
    pub(crate) fn releases(&self) -> u64 {
        self.releases.count()
    }

    /// Counts the writes that have ended. Read it before the attempt whose failure is waited on.
    pub(crate) fn writes_ended(&self) -> u64 {
        self.writes_ended.count()
    }

    /// A frame may have come free.
    pub(crate) fn note_release(&self) {
        if self.releases.advance() {
            let mut queues = self.queues.lock(Topic::AnyFrame);
            queues.wake_first(Topic::AnyFrame);
            if queues.is_empty(Topic::AnyFrame) {
                self.releases.clear_waiting();
            }
        }
    }

    /// A write has ended, well or badly.
    pub(crate) fn note_write_ended(&self) {
        if self.writes_ended.advance() {
            let mut queues = self.queues.lock(Topic::AnyWrite);
            queues.wake_all(Topic::AnyWrite);
            self.writes_ended.clear_waiting();
        }
        self.note_release();
    }

    /// These pages have been given frames, and the directory lock has been released. Says whether
    /// that may have woken anybody.
    pub(crate) fn note_mapped(&self, pages: impl Iterator<Item = PageKey>) -> bool {
        let has_waiters = self.releases.has_waiters();
        if has_waiters {
            pages.map(Topic::Page).for_each(|topic| self.queues.lock(topic).wake_all(topic));
        }
        has_waiters
    }

    /// A frame that was marked as waited on has changed.
    #[cold]
    pub(crate) fn notify(&self, frame: FrameId, header: &Header) {
        let mut queues = self.queues.lock(Topic::Frame(frame));
        queues.wake_all(Topic::Frame(frame));
        queues.advance_latch(frame, header);
    }

    /// `Ready` when it is worth looking again. `also` is given the waker, to end the wait for a
    /// reason of its own; it is `Ready` if there is one already.
    pub(crate) fn wait(
        &self,
        directory: &Directory,
        place: &mut Place,
        obstacle: Obstacle,
        waiter: Waiter<'_>,
        also: impl FnOnce(&Waker) -> Poll<()>,
    ) -> Poll<()> {
        let deadline = match obstacle {
            Obstacle::NoFrame { deadline, .. } => Some(deadline),
            Obstacle::Frame(..) | Obstacle::Writes(_) => None,
        };
        let needs_io = !matches!(obstacle, Obstacle::Frame(_, Awaited::Check));
        let is_task = matches!(waiter, Waiter::Task(_));
        let join = |place: &mut Place, waker: &Waker| {
            let is_waiting = self.join(directory, place, obstacle, waker, is_task);
            if is_waiting { also(waker) } else { Poll::Ready(()) }
        };
        let Waiter::Task(waker) = waiter else {
            match needs_io {
                true => self.io.sleep(deadline, |waker| join(place, waker)),
                false => Io::sleep_without_io(|waker| join(place, waker)),
            }
            return Poll::Ready(());
        };
        if needs_io {
            match self.io.drive(waker) {
                Driven::Moved => return Poll::Ready(()),
                Driven::Idle(alarm) => place.engine = alarm,
            }
        }
        let delay = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        place.deadline = delay.map(|delay| self.io.wake_after(delay, waker.clone()));
        join(place, waker)
    }

    /// Blocks the calling thread until it is worth looking again.
    pub(crate) fn block(&self, directory: &Directory, obstacle: Obstacle) {
        let place = &mut Place::default();
        unwrap_ready(self.wait(directory, place, obstacle, Waiter::Thread, |_| Poll::Pending));
    }

    /// Has `waker` woken when the obstacle moves. False if it has moved already.
    pub(crate) fn join(
        &self,
        directory: &Directory,
        place: &mut Place,
        obstacle: Obstacle,
        waker: &Waker,
        is_task: bool,
    ) -> bool {
        let join_if = |ticket: &mut Ticket, topic, is_blocked: &dyn Fn() -> bool| {
            let sleeper = Sleeper { waker: waker.clone(), is_task };
            ticket.join_if(&self.queues, topic, sleeper, is_blocked)
        };
        let ticket = &mut place.ticket;
        match obstacle {
            Obstacle::Frame(frame, awaited) => {
                let header = directory.frames.header(frame);
                join_if(ticket, Topic::Frame(frame), &|| header.mark_waiting(awaited))
            }
            Obstacle::Writes(seen) => {
                join_if(ticket, Topic::AnyWrite, &|| self.writes_ended.mark_waiting(seen))
            }
            // Whoever maps the page after the last look-up here finds both marks in place.
            Obstacle::NoFrame { page, seen, .. } => {
                join_if(&mut place.page_ticket, Topic::Page(page), &|| true)
                    && join_if(ticket, Topic::AnyFrame, &|| self.releases.mark_waiting(seen))
                    && directory.lock().find(page).is_none()
            }
        }
    }
}
