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

/// This many jobs get a thread at once, which is more than a device has use for.
const USUAL_WORKERS: usize = 64;
/// Those may all be waiting for one that is still queued, as flushes wait for their log's. So
/// whenever none has ended for this long, one more thread starts.
const PATIENCE_WITH_WORKERS: Duration = Duration::from_millis(20);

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
    /// How many jobs have been taken from the queue.
    begun: u64,
    /// A thread stands by in case the workers are stuck.
    has_standby: bool,
    stopped: bool,
}

impl Workers {
    /// Runs `job` on one of the threads, or here if there can be none.
    pub(super) fn run(&self, job: Job) {
        let mut state = lock(&self.0.state);
        if state.queue.len() >= state.idle && state.threads >= USUAL_WORKERS {
            self.0.start_standby(&mut state);
        } else if state.queue.len() >= state.idle {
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
    fn start_standby(self: &Arc<Self>, state: &mut JobsState) {
        if !state.has_standby {
            let jobs = self.clone();
            state.has_standby = spawn("foreread-work", move || jobs.stand_by());
        }
    }

    /// Watches the queue until it is empty, or has stood still and needs this thread.
    fn stand_by(self: &Arc<Self>) {
        let mut begun = None;
        loop {
            let mut state = lock(&self.state);
            if state.queue.is_empty() {
                state.has_standby = false;
                return;
            }
            if begun.replace(state.begun) == Some(state.begun) {
                (state.has_standby, state.threads) = (false, state.threads + 1);
                self.start_standby(&mut state);
                drop(state);
                return self.work();
            }
            drop(state);
            thread::sleep(PATIENCE_WITH_WORKERS);
        }
    }

    fn work(&self) {
        wake::IS_WORKER.set(true);
        let mut state = lock(&self.state);
        loop {
            if let Some(job) = state.queue.pop_front() {
                state.begun += 1;
                drop(state);
                // A job's panic is its own affair, and the next job still runs.
                let _ = panic::catch_unwind(AssertUnwindSafe(job));
                state = lock(&self.state);
            } else if state.stopped || state.threads > USUAL_WORKERS {
                state.threads -= 1;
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
