//! The requests that an engine has, and the loop that finishes them.
//!
//! An engine does nothing unless somebody calls `collect`. Whoever does so *drives* it.
//!
//! 1. A real engine is driven by one thread of ours. If it has a doorbell, that thread makes its
//!    submits too. io_uring finishes a request on the thread that submitted it, so a user's thread
//!    would be interrupted, and would hold up others whenever it blocked.
//! 2. A simulated engine is driven by whoever waits, so that a seeded run repeats. So is a real
//!    one where no thread can be started.
//! 3. A driver that finds nothing in flight leaves a waker, which the next submit wakes.
//! 4. Callbacks run under no lock, and wakers after all callbacks of a batch.
//! 5. The requests that a batch's callbacks start are submitted together, after the last callback.
//!    But a device that has finished nearly everything would stand idle for that long, so they go
//!    at once whenever they outnumber those in the engine: one, then two, then four.
//! 6. For the same reason a long list is submitted in parts, none much longer than what the engine
//!    has. Submitting a request takes about as long as a fast device needs to serve one.

use std::{
    cell::Cell,
    collections::VecDeque,
    io::ErrorKind,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Waker,
    thread::{self, ThreadId},
};

use pageio::{Completion, Engine, Request, Wait};
use rustc_hash::FxHashMap;

use super::{Alarm, alarms::Alarms, deferring_wakes, wake};
use crate::lock;

/// Rule 6: submitting this many requests takes about a fast device's latency.
const SHORTEST_PART: isize = 8;

/// What is done with a request's completion.
pub(crate) type Callback = Box<dyn FnOnce(Completion) + Send>;

/// What came of [`Io::drive`](super::Io::drive).
#[derive(Debug)]
#[must_use]
pub enum Driven {
    /// Something may have finished: look again.
    Moved,
    /// There is nothing for the caller to do. It should sleep, and keep the alarm meanwhile.
    Idle(Option<Alarm>),
}

thread_local! {
    /// This thread is inside an engine's `collect`, which may poll simulated tasks.
    static IS_COLLECTING: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Driver {
    pub(super) engine: Arc<dyn Engine>,
    /// Set if the engine has a thread of ours (rule 1).
    pub(super) thread: OnceLock<ThreadId>,
    /// Wakers that are due by the engine's clock, if that is virtual or no thread keeps time.
    pub(super) alarms: Arc<Alarms>,
    /// Drivers that found nothing to do (rule 3).
    idle: Arc<Alarms>,
    /// Held while collecting, so that each driver sees what the last one took.
    collecting: Mutex<()>,
    state: Mutex<State>,
    next_tag: AtomicU64,
}

#[derive(Default)]
struct State {
    callbacks: FxHashMap<u64, Callback>,
    /// Requests for our thread to submit.
    unsent: VecDeque<Request>,
    /// Requests that the engine has. They are counted after it has taken them, so that no driver
    /// waits for one that is not there yet; the count can therefore dip below zero.
    in_engine: isize,
    /// Requests whose callbacks have not returned.
    unfinished: usize,
    /// A driver is asleep in the engine, and its doorbell has not been rung.
    needs_doorbell: bool,
    after_next_completion: Vec<Waker>,
    stopped: bool,
}

impl State {
    /// Whether the engine has fewer requests than are waiting for it (rule 5).
    fn is_running_dry(&self) -> bool {
        self.in_engine < self.unsent.len().cast_signed()
    }
}

impl Driver {
    pub(super) fn new(engine: Arc<dyn Engine>) -> Self {
        Self {
            engine,
            thread: OnceLock::new(),
            alarms: Arc::default(),
            idle: Arc::default(),
            collecting: Mutex::default(),
            state: Mutex::default(),
            next_tag: AtomicU64::new(0),
        }
    }

    /// A tag that no other request has.
    pub(super) fn tag(&self) -> u64 {
        self.next_tag.fetch_add(1, Relaxed)
    }

    pub(super) fn submit(&self, batch: Vec<(Request, Callback)>) {
        let mut state = lock(&self.state);
        if state.stopped {
            drop(state);
            let gone = pageio::Error::new(ErrorKind::NotConnected, "its pool has been dropped");
            return batch.into_iter().for_each(|(it, done)| done(it.complete(Err(gone.clone()))));
        }
        state.unfinished += batch.len();
        let mut requests = Vec::with_capacity(batch.len());
        for (request, callback) in batch {
            state.callbacks.insert(request.tag(), callback);
            requests.push(request);
        }
        match self.engine.doorbell().filter(|_| self.thread.get().is_some()) {
            Some(doorbell) => {
                state.unsent.extend(requests);
                if state.is_running_dry() && self.is_driven_here() {
                    self.send_unsent(state);
                } else if std::mem::take(&mut state.needs_doorbell) {
                    drop(state);
                    doorbell.ring();
                } else {
                    drop(state);
                }
            }
            None => self.send(state, requests),
        }
        self.wake_idle();
    }

    fn send(&self, state: MutexGuard<'_, State>, mut requests: Vec<Request>) {
        drop(state);
        let count = requests.len().cast_signed();
        self.engine.submit(&mut requests);
        lock(&self.state).in_engine += count;
    }

    /// Submits the oldest part of the unsent requests (rule 6).
    fn send_unsent(&self, mut state: MutexGuard<'_, State>) {
        let count = state.unsent.len().min(state.in_engine.max(SHORTEST_PART).cast_unsigned());
        let requests = state.unsent.drain(..count).collect();
        self.send(state, requests);
    }

    pub(super) fn wake_idle(&self) {
        // Our own thread's waker is no user's code, and is needed at once.
        self.idle.ring(0, if self.thread.get().is_some() { Waker::wake } else { wake });
    }

    /// Whether it is for the calling thread to drive the engine while it waits. Our own thread
    /// waits when a waker that it has called uses the pool.
    pub(super) fn is_driven_here(&self) -> bool {
        self.thread.get().is_none_or(|&ours| ours == thread::current().id()) && !IS_COLLECTING.get()
    }

    /// Takes one step, which blocks if the engine has a request.
    pub(super) fn step(&self, waker: &Waker) -> Driven {
        let waker = waker.clone();
        let collecting = lock(&self.collecting);
        let mut state = lock(&self.state);
        if !state.unsent.is_empty() {
            self.send_unsent(state);
            self.collect(collecting, Wait::No);
        } else if state.in_engine > 0 {
            state.needs_doorbell = true;
            drop(state);
            self.collect(collecting, Wait::ForOne);
        } else {
            // Left before the alarms are looked at, so that a new alarm finds this driver.
            let alarm = self.idle.add(0, waker);
            drop((state, collecting));
            match self.alarms.next_due_ns() {
                Some(due_ns) => self.engine.skip_to(due_ns),
                None => return Driven::Idle(Some(alarm)),
            }
            // Our own thread rings them only here, since it seldom has any.
            self.alarms.ring(self.engine.now_ns(), wake);
            return Driven::Moved;
        }
        self.ring_alarms();
        Driven::Moved
    }

    /// Finishes what the engine is done with, if no thread of ours would.
    pub(super) fn poll(&self) {
        if self.thread.get().is_none() && !IS_COLLECTING.get() {
            if let Ok(collecting) = self.collecting.try_lock() {
                self.collect(collecting, Wait::No);
            }
            self.ring_alarms();
        }
    }

    fn ring_alarms(&self) {
        if self.thread.get().is_none() {
            self.alarms.ring(self.engine.now_ns(), wake);
        }
    }

    fn collect(&self, collecting: MutexGuard<'_, ()>, wait: Wait) {
        struct Collecting;
        impl Drop for Collecting {
            fn drop(&mut self) {
                IS_COLLECTING.set(false);
            }
        }
        let mut completions = Vec::new();
        {
            IS_COLLECTING.set(true);
            let _collecting = Collecting;
            self.engine.collect(&mut completions, wait);
        }
        if completions.is_empty() && wait == Wait::No {
            return;
        }
        let mut state = lock(&self.state);
        state.needs_doorbell = false;
        // A completion that is not ours can only come from a faulty engine, and is ignored.
        let finished: Vec<_> = completions
            .into_iter()
            .filter_map(|it| Some((state.callbacks.remove(&it.tag())?, it)))
            .collect();
        let count = finished.len();
        state.in_engine -= count.cast_signed();
        drop((state, collecting));
        deferring_wakes(|| {
            finished.into_iter().for_each(|(callback, completion)| callback(completion));
            let mut state = lock(&self.state);
            state.unfinished -= count;
            let wakers = std::mem::take(&mut state.after_next_completion);
            drop(state);
            // These are ours, and start transfers that a user's waker may be about to wait for.
            wakers.into_iter().for_each(Waker::wake);
        });
    }

    pub(super) fn is_busy(&self) -> bool {
        lock(&self.state).unfinished > 0
    }

    /// Keeps `waker` until a request has finished. False if none is in flight.
    pub(super) fn wake_after_completion(&self, waker: &Waker) -> bool {
        let mut state = lock(&self.state);
        if state.unfinished > 0 {
            state.after_next_completion.push(waker.clone());
        }
        state.unfinished > 0
    }

    /// Fails every later request, and says whether this was the first call.
    pub(super) fn stop(&self) -> bool {
        let was_stopped = std::mem::replace(&mut lock(&self.state).stopped, true);
        self.wake_idle();
        !was_stopped
    }

    pub(super) fn is_stopped(&self) -> bool {
        lock(&self.state).stopped
    }
}
