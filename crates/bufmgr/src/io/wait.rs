//! Waiting, for threads and for tasks.
//!
//! Each operation that can wait is written once, as a function that takes a [`Waiter`] and returns
//! `Poll`. For a thread it is never `Pending`.

use std::{
    sync::PoisonError,
    task::{Poll, Waker},
    time::Instant,
};

use pageio::Wait;

use super::{Obstacle, parking::Lot, requests::Collected};
use crate::{
    pool::Core,
    sync::{Arc, Condvar, MutexGuard, lock},
};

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
pub fn unwrap_ready<T>(poll: Poll<T>) -> T {
    match poll {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("a thread blocks instead"),
    }
}

pub(super) fn sleep<'a>(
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
        let known = |(other, its): &(Obstacle, Waker)| its.will_wake(&waker) && *other == obstacle;
        let spare = if let Some((seen, deadline)) = obstacle.starvation() {
            let alarm = lot.starved.alarm();
            let spare = lot.starved.add((obstacle, waker), seen, Instant::now(), deadline);
            if alarm.is_none() || lot.starved.alarm() < alarm {
                self.parking.helper.notify_one();
            }
            spare.map(|(_, waker)| waker)
        } else if lot.tasks.iter().any(known) {
            Some(waker)
        } else {
            lot.tasks.push((obstacle, waker));
            None
        };
        self.parking.call_collector(&lot);
        drop((lot, spare));
        Poll::Pending
    }

    /// Finishes the requests that the engine is done with, unless another thread is at it.
    pub(crate) fn collect_finished(&self) {
        let lot = lock(&self.parking.lot);
        if lot.lacks_collector() {
            self.collect(lot, Wait::No);
        }
    }

    pub(super) fn collect(&self, mut lot: MutexGuard<'_, Lot>, wait: Wait) {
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
                let abandoned = (std::mem::take(&mut lot.tasks), std::mem::take(&mut lot.starved));
                drop(lot);
                drop(abandoned);
                self.parking.cleaner.notify_one();
                return self.parking.helper.notify_one();
            }
            self.collect(lot, Wait::ForOne);
        }
    }
}
