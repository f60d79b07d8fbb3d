//! Waiting, for threads and for tasks.
//!
//! Each operation that can wait is written once, as a function that takes a [`Waiter`] and returns
//! `Poll`. For a thread it is never `Pending`.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{PoisonError, Weak},
    task::{Poll, Waker},
    time::Instant,
};

use pageio::Wait;

use super::{
    Obstacle,
    parking::{Lot, Parking},
    requests::Collected,
};
use crate::{
    pool::Core,
    sync::{Arc, Condvar, MutexGuard, lock, thread},
};

/// Hooks and wakers run on the pool's threads, so these have the stack of any other.
const STACK_BYTES: usize = 2 << 20;

/// Who is asking, and so how to wait.
#[derive(Clone, Copy, Debug)]
pub enum Waiter<'a> {
    /// Block the calling thread.
    Thread,
    /// Return `Pending`, and wake this task later.
    Task(&'a Waker),
}

/// The outcome of an operation that was given [`Waiter::Thread`].
#[inline]
pub(crate) fn unwrap_ready<T>(poll: Poll<T>) -> T {
    match poll {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("a thread blocks instead"),
    }
}

fn sleep<'a>(
    signal: &Condvar,
    lot: MutexGuard<'a, Lot>,
    deadline: Option<Instant>,
) -> MutexGuard<'a, Lot> {
    match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
        Some(left) => signal.wait_timeout(lot, left).unwrap_or_else(PoisonError::into_inner).0,
        None => signal.wait(lot).unwrap_or_else(PoisonError::into_inner),
    }
}

impl Core {
    /// `Ready` when it is worth looking again.
    pub(crate) fn wait(&self, obstacle: Obstacle, waiter: Waiter<'_>) -> Poll<()> {
        match waiter {
            Waiter::Thread => {
                self.block(obstacle);
                Poll::Ready(())
            }
            Waiter::Task(waker) => self.register(obstacle, waker.clone()),
        }
    }

    pub(crate) fn block(&self, obstacle: Obstacle) {
        let mut lot = lock(&self.parking.lot);
        let mut own_signal = None;
        while !obstacle.has_moved(self) {
            if obstacle.needs_io() && lot.lacks_collector() {
                return self.collect(lot, Wait::ForOne);
            }
            let signal: &Arc<Condvar> = own_signal.get_or_insert_default();
            lot.threads.push((obstacle.clone(), signal.clone()));
            lot = sleep(signal, lot, obstacle.deadline());
            lot.threads.retain(|(_, other)| !Arc::ptr_eq(other, signal));
        }
        // This thread may have been called to collect, and now has no reason to.
        self.parking.call_collector(&lot);
    }

    fn register(&self, obstacle: Obstacle, waker: Waker) -> Poll<()> {
        self.collect_finished();
        let mut lot = lock(&self.parking.lot);
        if obstacle.has_moved(self) {
            return Poll::Ready(());
        }
        if self.info.simulated && obstacle.needs_io() && lot.lacks_collector() {
            // Virtual time passes in an instant, and needs no thread.
            self.collect(lot, Wait::ForOne);
            return Poll::Ready(());
        }
        if obstacle.needs_io() && !self.start_helper(&mut lot) {
            // The system is out of threads, so the task must come back and collect by itself.
            drop(lot);
            waker.wake();
            return Poll::Pending;
        }
        if obstacle.deadline().is_some() {
            self.parking.helper.notify_one();
        }
        let known =
            |(other, its): &(Obstacle, Waker)| its.will_wake(&waker) && other.same_as(&obstacle);
        if !lot.tasks.iter().any(known) {
            lot.tasks.push((obstacle, waker));
        }
        self.parking.call_collector(&lot);
        Poll::Pending
    }

    /// Finishes the requests that the engine is done with, unless another thread is at it.
    pub(crate) fn collect_finished(&self) {
        let lot = lock(&self.parking.lot);
        if lot.lacks_collector() {
            self.collect(lot, Wait::No);
        }
    }

    fn collect(&self, mut lot: MutexGuard<'_, Lot>, wait: Wait) {
        /// Hands the role on, even if the user's engine panics.
        struct Collector<'a>(&'a Core, Collected);
        impl Drop for Collector<'_> {
            fn drop(&mut self) {
                let (core, finished) = (self.0, self.1.requests);
                let mut lot = lock(&core.parking.lot);
                lot.collecting = false;
                if finished == 0 {
                    return core.parking.call_collector(&lot);
                }
                lot.outstanding -= finished.cast_signed();
                core.parking.advance();
                core.wake(lot);
            }
        }
        lot.collecting = true;
        drop(lot);
        let mut collector = Collector(self, Collected::default());
        self.finish_requests(wait, &mut collector.1);
    }

    /// Records that the engine has taken `requests` more.
    pub(super) fn submitted(&self, requests: usize) {
        let mut lot = lock(&self.parking.lot);
        lot.outstanding += requests.cast_signed();
        self.parking.call_collector(&lot);
    }

    /// Waits out all I/O and ends the pool's threads. Nobody else has the pool any more.
    pub(crate) fn shut_down(&self) {
        loop {
            let mut lot = lock(&self.parking.lot);
            if lot.outstanding <= 0 {
                lot.pool_dropped = true;
                let abandoned = std::mem::take(&mut lot.tasks);
                drop(lot);
                drop(abandoned);
                self.parking.cleaner.notify_one();
                return self.parking.helper.notify_one();
            }
            self.collect(lot, Wait::ForOne);
        }
    }

    /// Has the cleaner thread clean pages, and says whether it will.
    pub(crate) fn clean_in_background(&self) -> bool {
        let mut lot = lock(&self.parking.lot);
        lot.cleaner_started = lot.cleaner_started || self.spawn("foreread-clean", clean);
        lot.cleaning_wanted = lot.cleaner_started;
        self.parking.cleaner.notify_one();
        lot.cleaning_wanted
    }

    fn start_helper(&self, lot: &mut Lot) -> bool {
        lot.helper_started = lot.helper_started || self.spawn("foreread-wake", help);
        lot.helper_started
    }

    /// Starts a thread that holds the pool only while it works. It is never joined, since the
    /// pool's last owner may be a waker or a hook that it drops.
    fn spawn(&self, name: &str, work: fn(&Weak<Self>, &Parking)) -> bool {
        let (core, parking) = (self.weak.clone(), self.parking.clone());
        let thread = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
        thread.spawn(move || work(&core, &parking)).is_ok()
    }
}

/// The helper thread: collects and keeps time for sleeping tasks.
fn help(core: &Weak<Core>, parking: &Parking) {
    let mut lot = lock(&parking.lot);
    while !lot.pool_dropped {
        let deadline = lot.tasks.iter().filter_map(|(obstacle, _)| obstacle.deadline()).min();
        let overdue = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let collect = lot.lacks_collector() && lot.tasks_need_io();
        if !(overdue || collect) {
            lot = sleep(&parking.helper, lot, deadline);
            continue;
        }
        let Some(core) = core.upgrade() else { return };
        // Should the user's engine panic, the thread must live on for the other tasks.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| {
            if overdue {
                core.wake(lot);
            } else {
                core.collect(lot, Wait::ForOne);
            }
        }));
        drop(core);
        lot = lock(&parking.lot);
    }
}

/// The cleaner thread: starts write-back for tasks. It is apart from the helper because a log hook
/// may wait for a task, which may wait for a read.
fn clean(core: &Weak<Core>, parking: &Parking) {
    let mut lot = lock(&parking.lot);
    while !lot.pool_dropped {
        if !std::mem::take(&mut lot.cleaning_wanted) {
            lot = sleep(&parking.cleaner, lot, None);
            continue;
        }
        drop(lot);
        // A hook's panic leaves its pages dirty, and the thread lives on.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| core.upgrade().map(|core| core.clean())));
        lot = lock(&parking.lot);
    }
}
