//! Many tasks under one virtual clock.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Wake, Waker};

use pageio::{Completion, Engine, EngineInfo, Request, Simulator, Wait};

use super::lock;

/// A simulated device together with the tasks that use it, as a pool's engine.
///
/// Time moves on only when every task is waiting, as if each had a core of its own. So what one
/// waits for is the device and the others' requests, and a seed gives the same run every time.
pub struct Stage {
    simulator: Arc<Simulator>,
    ready: Arc<Ready>,
}

type Ready = Mutex<VecDeque<Arc<Task>>>;

/// A future on a [`Stage`]. It runs until it ends or is cancelled.
pub(super) struct Task {
    future: Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>,
    is_ready: AtomicBool,
    ready: Weak<Ready>,
}

impl Stage {
    /// A stage with no tasks.
    pub fn new(simulator: Arc<Simulator>) -> Self {
        Self { simulator, ready: Arc::default() }
    }

    /// Its device.
    pub fn simulator(&self) -> &Arc<Simulator> {
        &self.simulator
    }

    /// The task first runs when somebody next waits for the device, or polls it.
    pub(super) fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) -> Arc<Task> {
        let future = Mutex::new(Some(Box::pin(future) as _));
        let task =
            Arc::new(Task { future, is_ready: false.into(), ready: Arc::downgrade(&self.ready) });
        task.wake_by_ref();
        task
    }

    /// Runs tasks until all are waiting, and says whether any ran.
    fn run_tasks(&self) -> bool {
        let mut any = false;
        while let Some(task) = self.ready.lock().map_or(None, |mut ready| ready.pop_front()) {
            any = true;
            task.is_ready.store(false, Relaxed);
            let waker = Waker::from(task.clone());
            let mut future = task.future.lock().expect("a task's panic ends the run");
            future.take_if(|it| it.as_mut().poll(&mut Context::from_waker(&waker)).is_ready());
        }
        any
    }
}

impl Task {
    pub(super) fn cancel(&self) {
        drop(self.future.lock().map(|mut future| future.take()));
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        if !self.is_ready.swap(true, Relaxed)
            && let Some(ready) = self.ready.upgrade()
        {
            lock(&ready).push_back(self);
        }
    }
}

impl Engine for Stage {
    fn info(&self) -> EngineInfo {
        self.simulator.info()
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        self.simulator.submit(requests);
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        // What the tasks have just done may be what the caller is waiting for.
        let wait = if self.run_tasks() { Wait::No } else { wait };
        self.simulator.collect(completions, wait);
    }

    fn now_ns(&self) -> u64 {
        self.simulator.now_ns()
    }

    fn skip_to(&self, now_ns: u64) {
        if !self.run_tasks() {
            self.simulator.skip_to(now_ns);
        }
    }
}
