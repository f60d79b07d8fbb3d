//! Who waits for what, and who collects completions meanwhile.
//!
//! 1. An obstacle is tested under the parking lock before its waiter sleeps, and again by every
//!    notifier, who takes the lock after making its change. So no wake-up is lost.
//! 2. One thread at a time collects. While anyone needs I/O that is outstanding, either there is a
//!    collector or one has been called: a sleeping thread if there is one, else the helper thread.
//! 3. Wakers are cloned, called and dropped outside the lock: they are the user's code.

use std::{
    panic::{self, AssertUnwindSafe},
    task::Waker,
    time::Instant,
};

use super::{Mailbox, starved::Starved};
use crate::{
    file::PageKey,
    frames::{FrameId, state::*},
    pool::Core,
    sync::{Acquire, Arc, AtomicU64, Condvar, Mutex, MutexGuard, Release, lock},
};

/// What a wait is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The frame has some of these flags. Its `WAITERS` flag was set when they were seen.
    Frame(FrameId, u64),
    /// Something must finish or come free: [`Parking::progress`] stood at this count.
    Progress(u64),
    /// The same, to find a frame for this page.
    Starved(u64, PageKey),
}

/// What stands between a caller and its page; see [`Cursor::wait`](crate::ahead::Cursor::wait).
#[derive(Clone)]
pub struct Obstacle {
    cause: Cause,
    deadline: Option<Instant>,
    /// A finished read here ends the wait too.
    mailbox: Option<Arc<Mailbox>>,
}

impl From<Cause> for Obstacle {
    fn from(cause: Cause) -> Self {
        Self { cause, deadline: None, mailbox: None }
    }
}

/// Deadlines aside.
impl PartialEq for Obstacle {
    fn eq(&self, other: &Self) -> bool {
        let mailbox = |obstacle: &Self| obstacle.mailbox.as_ref().map(Arc::as_ptr);
        self.cause == other.cause && mailbox(self) == mailbox(other)
    }
}

impl Obstacle {
    pub(crate) fn until(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    pub(crate) fn or_mail(self, mailbox: Option<Arc<Mailbox>>) -> Self {
        Self { mailbox, ..self }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// For a wait for any frame: the count of progress when there was none, and the deadline.
    pub(super) fn starvation(&self) -> Option<(u64, Instant)> {
        let Cause::Starved(seen, _) = self.cause else { return None };
        Some((seen, self.deadline?))
    }

    pub(super) fn needs_io(&self) -> bool {
        !matches!(self.cause, Cause::Frame(_, flags) if flags & UNDER_IO == 0)
    }

    fn has_mail(&self) -> bool {
        self.mailbox.as_ref().is_some_and(|mailbox| mailbox.has_mail())
    }

    /// Whether one who waits for a frame has something to do without it.
    fn needs_no_frame(&self, core: &Core) -> bool {
        self.has_mail()
            || matches!(self.cause, Cause::Starved(_, key) if core.frames.hint(key).is_some())
    }

    /// Whether the caller should look again.
    pub(super) fn has_moved(&self, core: &Core) -> bool {
        let moved = match self.cause {
            Cause::Frame(frame, flags) => {
                let state = core.frames.get(frame).state();
                without_forgotten_latches(state) & flags == 0 || state & WAITERS == 0
            }
            Cause::Progress(seen) | Cause::Starved(seen, _) => core.parking.progress() != seen,
        };
        moved || self.has_mail() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

#[derive(Default)]
pub(super) struct Lot {
    /// Each takes itself off the list.
    pub(super) threads: Vec<(Obstacle, Arc<Condvar>)>,
    /// Each is taken off the list when it is woken.
    pub(super) tasks: Vec<(Obstacle, Waker)>,
    pub(super) starved: Starved<Obstacle>,
    pub(super) collecting: bool,
    /// Requests submitted less those collected. Counted after the engine has them, so that a
    /// collector never spins on a submit; it can therefore dip below zero.
    pub(super) outstanding: isize,
    /// A task needs pages cleaned, and must not run the hooks itself.
    pub(super) cleaning_wanted: bool,
    pub(super) cleaner_started: bool,
    pub(super) helper_started: bool,
    pub(super) pool_dropped: bool,
}

impl Lot {
    pub(super) fn lacks_collector(&self) -> bool {
        !self.collecting && self.outstanding > 0
    }

    pub(super) fn tasks_need_io(&self) -> bool {
        !self.starved.is_empty() || self.tasks.iter().any(|(obstacle, _)| obstacle.needs_io())
    }
}

#[derive(Default)]
pub(crate) struct Parking {
    pub(super) lot: Mutex<Lot>,
    pub(super) helper: Condvar,
    pub(super) cleaner: Condvar,
    progress: AtomicU64,
}

impl Parking {
    /// Counts the times that a request finished or a wanted frame came free. Read it before the
    /// attempt whose failure is waited on. Acquire pairs with `advance`: whoever sees the new
    /// count sees what came free.
    pub(crate) fn progress(&self) -> u64 {
        self.progress.load(Acquire)
    }

    pub(super) fn advance(&self) {
        self.progress.fetch_add(1, Release);
    }

    pub(crate) fn has_outstanding_io(&self) -> bool {
        lock(&self.lot).outstanding > 0
    }

    /// Rule 2.
    pub(super) fn call_collector(&self, lot: &Lot) {
        if !lot.lacks_collector() {
            return;
        }
        if let Some((_, thread)) = lot.threads.iter().find(|(obstacle, _)| obstacle.needs_io()) {
            thread.notify_one();
        } else if lot.tasks_need_io() {
            self.helper.notify_one();
        }
    }
}

impl Core {
    /// Wakes whoever's obstacle has moved.
    #[cold]
    pub(crate) fn notify(&self) {
        self.wake(lock(&self.parking.lot));
    }

    /// As `notify`, when a frame or a write buffer may have come free.
    #[cold]
    pub(crate) fn notify_progress(&self) {
        self.parking.advance();
        self.notify();
    }

    pub(super) fn wake(&self, mut lot: MutexGuard<'_, Lot>) {
        for (obstacle, thread) in &lot.threads {
            if obstacle.has_moved(self) {
                thread.notify_one();
            }
        }
        let moved = lot.tasks.extract_if(.., |(obstacle, _)| obstacle.has_moved(self));
        let mut woken: Vec<_> = moved.map(|(_, waker)| waker).collect();
        if let Some(alarm) = lot.starved.alarm() {
            let needs_no_frame = |obstacle: &Obstacle| obstacle.needs_no_frame(self);
            lot.starved.take_due(
                self.parking.progress(),
                Instant::now(),
                needs_no_frame,
                &mut woken,
            );
            if lot.starved.alarm().is_some_and(|new| new < alarm) {
                self.parking.helper.notify_one();
            }
        }
        self.parking.call_collector(&lot);
        drop(lot);
        for waker in woken {
            // One task's broken waker is no reason to fail this thread or strand the other tasks.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }

    /// Clears and sets flags, wakes those who wait on the frame, and gives its state before.
    pub(crate) fn release(&self, frame: FrameId, clear: u64, set: u64) -> u64 {
        let before = self.frames.get(frame).change(clear | WAITERS, set);
        if before & WAITERS != 0 {
            self.notify();
        }
        before
    }

    /// The obstacle that `flags` of the frame are, unless it no longer has any.
    pub(crate) fn obstacle(&self, frame: FrameId, flags: u64) -> Option<Obstacle> {
        // A forgotten latch ends with the last pin, which a flush does not hold.
        let marks = if flags & LATCHES == 0 { WAITERS } else { WAITERS | WANTED };
        let mark = |state| (without_forgotten_latches(state) & flags != 0).then_some(state | marks);
        self.frames.get(frame).update(mark).ok().map(|_| Cause::Frame(frame, flags).into())
    }
}
