//! The engine that makes blocking calls on worker threads.
//!
//! A submitter calls one worker, and each worker that takes a request calls the next if more are
//! queued. So a batch costs its submitter one wake-up, and threads start only while the ones
//! already running are all busy.

use crate::{Completion, Engine, EngineInfo, Request, Wait, lock, mailbox::Mailbox};
use std::{
    collections::VecDeque,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
};

const MAX_WORKERS: usize = 256;
const STACK_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(crate) struct Threads {
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    crew: Mutex<Crew>,
    called: Condvar,
    mailbox: Mailbox,
}

#[derive(Default)]
struct Crew {
    queue: VecDeque<Request>,
    workers: Vec<JoinHandle<()>>,
    asleep: usize,
    /// A worker has been woken or started and has yet to look at the queue.
    on_the_way: bool,
    closing: bool,
}

impl Shared {
    /// Gets a worker to look at the queue. False if there is none and none can be started.
    fn call_worker(self: &Arc<Self>, mut crew: MutexGuard<'_, Crew>) -> bool {
        if crew.queue.is_empty() || crew.on_the_way {
            return true;
        }
        if crew.asleep > 0 {
            crew.on_the_way = true;
            drop(crew);
            self.called.notify_one();
            return true;
        }
        if crew.workers.len() < MAX_WORKERS && !crew.closing {
            let shared = Arc::clone(self);
            let builder = thread::Builder::new().name("pageio".into()).stack_size(STACK_BYTES);
            if let Ok(worker) = builder.spawn(move || shared.work()) {
                crew.workers.push(worker);
                crew.on_the_way = true;
            }
        }
        !crew.workers.is_empty()
    }

    fn work(self: Arc<Self>) {
        let mut crew = lock(&self.crew);
        crew.on_the_way = false;
        loop {
            if let Some(request) = crew.queue.pop_front() {
                self.call_worker(crew);
                self.mailbox.deliver(request.run());
                crew = lock(&self.crew);
            } else if crew.closing {
                return;
            } else {
                crew.asleep += 1;
                crew = self.called.wait(crew).unwrap_or_else(PoisonError::into_inner);
                crew.asleep -= 1;
                crew.on_the_way = false;
            }
        }
    }
}

impl Engine for Threads {
    fn info(&self) -> EngineInfo {
        EngineInfo { name: "threads", simulated: false, max_depth: MAX_WORKERS, fallback: None }
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        let shared = &self.shared;
        shared.mailbox.expect(requests.len());
        let mut crew = lock(&shared.crew);
        crew.queue.extend(requests.drain(..));
        if !shared.call_worker(crew) {
            let stranded = std::mem::take(&mut lock(&shared.crew).queue);
            stranded.into_iter().for_each(|request| shared.mailbox.deliver(request.run()));
        }
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        self.shared.mailbox.collect(completions, wait);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let mut crew = lock(&self.shared.crew);
        crew.closing = true;
        let workers = std::mem::take(&mut crew.workers);
        drop(crew);
        self.shared.called.notify_all();
        for worker in workers {
            // A worker runs no code that panics, and a drop could not report it.
            let _ = worker.join();
        }
    }
}
