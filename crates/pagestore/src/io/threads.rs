//! Threads that start when they are first needed: some keep time, and others run jobs.
//!
//! None is ever joined, since a waker or a job that runs on it may own the pool.

use std::{
    collections::VecDeque,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, Weak},
    task::{Wake, Waker},
    thread,
    time::Duration,
};

use pageio::monotonic_ns;

use super::{Alarm, alarms::Alarms, wake};
use crate::lock;

/// Starts a thread, and says whether the system allowed it.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> bool {
    thread::Builder::new().name(name.into()).spawn(work).is_ok()
}

/// Wakes wakers by the real clock.
#[derive(Default)]
pub(super) struct Timer {
    clock: Arc<Clock>,
    is_running: OnceLock<bool>,
}

#[derive(Default)]
struct Clock {
    alarms: Arc<Alarms>,
    state: Mutex<ClockState>,
    changed: Condvar,
}

#[derive(Default)]
struct ClockState {
    /// The thread will look at the alarms by this time without being called.
    next_look_ns: u64,
    stopped: bool,
}

impl Timer {
    /// Starts its thread the first time, and says whether it has one.
    fn start(&self) -> bool {
        *self.is_running.get_or_init(|| {
            let clock = self.clock.clone();
            spawn("foreread-timer", move || clock.keep_time())
        })
    }

    pub(super) fn wake_after(&self, delay: Duration, waker: Waker) -> Alarm {
        let clock = &self.clock;
        if !self.start() {
            // With no thread to be had, the waiter must keep coming back to look at the clock.
            wake(waker.clone());
        }
        let delay_ns = u64::try_from(delay.as_nanos()).unwrap_or(u64::MAX);
        let due_ns = monotonic_ns().saturating_add(delay_ns);
        let alarm = clock.alarms.add(due_ns, waker);
        if due_ns < lock(&clock.state).next_look_ns {
            clock.changed.notify_one();
        }
        alarm
    }
}

impl Clock {
    fn keep_time(&self) {
        loop {
            self.alarms.ring(monotonic_ns(), wake);
            let mut state = lock(&self.state);
            if state.stopped {
                return;
            }
            state.next_look_ns = self.alarms.next_due_ns().unwrap_or(u64::MAX);
            let pause = Duration::from_nanos(state.next_look_ns.saturating_sub(monotonic_ns()));
            let (mut state, _) =
                self.changed.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner);
            state.next_look_ns = 0;
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        lock(&self.clock.state).stopped = true;
        self.clock.changed.notify_one();
    }
}

/// A timer for the alarms that I/O depends on. Any waker may come to wait for I/O, and so for the
/// next alarm. So this shares no thread with users' timeouts or jobs, and calls no waker on the
/// thread that keeps time.
#[derive(Default)]
pub(super) struct PacingTimer {
    timer: Timer,
    workers: Arc<Workers>,
}

impl PacingTimer {
    /// Starts it if need be, and says whether the system gave it a thread.
    pub(super) fn start(&self) -> bool {
        self.timer.start()
    }

    pub(super) fn wake_after(&self, delay: Duration, waker: Waker) -> Alarm {
        struct Relay(Weak<Workers>, Waker);
        impl Wake for Relay {
            fn wake(self: Arc<Self>) {
                if let Some(workers) = self.0.upgrade() {
                    workers.run(Box::new(move || self.1.wake_by_ref()));
                }
            }
        }
        self.timer.wake_after(delay, Arc::new(Relay(Arc::downgrade(&self.workers), waker)).into())
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// A job may wait for a log, whose flush is another job, so each needs a thread at once. This many
/// is more than an engine has files to flush.
const MOST_WORKERS: usize = 64;

/// Runs jobs that may block. Threads start when all others are busy, and end when this is dropped.
#[derive(Default)]
pub(super) struct Workers(Arc<Jobs>);

#[derive(Default)]
struct Jobs {
    state: Mutex<JobsState>,
    added: Condvar,
}

#[derive(Default)]
struct JobsState {
    queue: VecDeque<Job>,
    threads: usize,
    idle: usize,
    stopped: bool,
}

impl Workers {
    /// Runs `job` on one of the threads, or here if there can be none.
    pub(super) fn run(&self, job: Job) {
        let mut state = lock(&self.0.state);
        if state.queue.len() >= state.idle && state.threads < MOST_WORKERS {
            let jobs = self.0.clone();
            state.threads += usize::from(spawn("foreread-work", move || jobs.work()));
        }
        if state.threads == 0 {
            drop(state);
            return job();
        }
        state.queue.push_back(job);
        drop(state);
        self.0.added.notify_one();
    }
}

impl Jobs {
    fn work(&self) {
        wake::IS_WORKER.set(true);
        let mut state = lock(&self.state);
        loop {
            if let Some(job) = state.queue.pop_front() {
                drop(state);
                // A job's panic is its own affair, and the next job still runs.
                let _ = panic::catch_unwind(AssertUnwindSafe(job));
                state = lock(&self.state);
            } else if state.stopped {
                return;
            } else {
                state.idle += 1;
                state = self.added.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.idle -= 1;
            }
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        lock(&self.0.state).stopped = true;
        self.0.added.notify_all();
    }
}
