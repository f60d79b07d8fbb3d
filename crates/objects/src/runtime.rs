//! The threads that requests run on.
//!
//! They are never the caller's, whose runtime may be of another kind, or blocked in a pin. And they
//! last as long as the process, since a client's idle connections are tasks on them.

use std::{
    io,
    num::NonZero,
    sync::{Mutex, mpsc},
    thread,
};

use bufmgr::pageio::{PerProcess, Process};
use tokio::runtime::{Builder, Handle};

use crate::lock;

/// Each thread decrypts and copies about a gigabyte a second, so this many fill any usual network.
const MOST_THREADS: usize = 16;

#[derive(Clone)]
pub(crate) struct Runtime {
    handle: Handle,
    process: Process,
}

impl Runtime {
    /// This process's. A forked child has none of its parent's threads, and starts its own.
    pub(crate) fn get() -> io::Result<Self> {
        static STARTED: PerProcess<Mutex<Option<Runtime>>> = PerProcess::new();
        let mut started = lock(STARTED.get());
        if let Some(runtime) = &*started {
            return Ok(runtime.clone());
        }
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("foreread-object")
            .enable_all()
            .build()?;
        let handle = Box::leak(Box::new(runtime)).handle().clone();
        Ok(started.insert(Self { handle, process: Process::current() }).clone())
    }

    /// False in a forked child.
    pub(crate) fn is_ours(&self) -> bool {
        !self.process.is_forked()
    }

    /// Starts `work`. In a forked child it is dropped instead.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        if self.is_ours() {
            self.handle.spawn(work);
        }
    }

    /// Waits for `work`, which tokio's own ways of blocking would refuse to do inside a task.
    /// `None` if it was dropped or has panicked.
    pub(crate) fn wait_for<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let (sender, outcome) = mpsc::channel();
        self.spawn(async move { drop(sender.send(work.await)) });
        outcome.recv().ok()
    }

    /// As [`wait_for`](Self::wait_for), for a task on any executor.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let (sender, outcome) = tokio::sync::oneshot::channel();
        self.spawn(async move { drop(sender.send(work.await)) });
        outcome.await.ok()
    }
}
