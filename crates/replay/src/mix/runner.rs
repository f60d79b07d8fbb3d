//! Starting and stopping actors, on threads or on a [`Stage`].

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bufmgr::{Error, File, Label, Pool, Writable, pagestore::Driven};
use fastrand::Rng;

use super::actors::{Meter, Pace, checkpoint};
use super::lock;
use super::stage::{Stage, Task};

const CHECKPOINT_LABEL: &str = "checkpoint";

/// An actor at work. Dropping it stops it.
pub(super) struct Running {
    pub(super) meter: Arc<Meter>,
    thread: Option<JoinHandle<()>>,
    task: Option<Arc<Task>>,
}

impl Running {
    pub(super) fn check(&self) -> Result<(), Error> {
        lock(&self.meter.failure).take().map_or(Ok(()), Err)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.meter.stop.store(true, Relaxed);
        self.task.iter().for_each(|task| task.cancel());
        self.thread.take().map(JoinHandle::join);
    }
}

/// Runs the actors of one mixed load.
pub(super) struct Runner<'a> {
    pub(super) pool: &'a Pool,
    pub(super) stage: Option<&'a Stage>,
    /// A checkpoint blocks, so in virtual time it is run by whoever lets time pass.
    pub(super) staged_checkpoint: Option<(File<Writable>, Rng, Arc<Meter>)>,
}

impl Runner<'_> {
    /// Starts an actor, whose work has `label` in totals and reports.
    pub(super) fn start<F>(&self, label: &str, actor: impl FnOnce(Pace, Arc<Meter>) -> F) -> Running
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let meter = Arc::new(Meter::default());
        let pace = if self.stage.is_some() { Pace::Async } else { Pace::Blocking };
        let (actor, its_meter) = (actor(pace, meter.clone()), meter.clone());
        let work = Label::new(label).scope_async(async move { its_meter.record(actor.await) });
        if let Some(stage) = self.stage {
            return Running { meter, thread: None, task: Some(stage.spawn(work)) };
        }
        // With the blocking calls, the future ends in its first poll.
        let block = || assert!(pin!(work).poll(&mut Context::from_waker(Waker::noop())).is_ready());
        Running { meter, thread: Some(thread::spawn(block)), task: None }
    }

    pub(super) fn start_checkpoints(&mut self, file: File<Writable>, mut rng: Rng) -> Running {
        if self.stage.is_some() {
            let meter = Arc::new(Meter::default());
            self.staged_checkpoint = Some((file, rng, meter.clone()));
            return Running { meter, thread: None, task: None };
        }
        self.start(CHECKPOINT_LABEL, |_, meter| async move {
            while !meter.stop.load(Relaxed) {
                checkpoint(&file, &mut rng, &meter)?;
            }
            Ok(())
        })
    }

    /// Lets the actors work for at least `time`.
    pub(super) fn pass(&mut self, time: Duration) -> Result<(), Error> {
        let Some(stage) = self.stage else {
            thread::sleep(time);
            return Ok(());
        };
        let end_ns = self.pool.now_ns().saturating_add(time.as_nanos() as u64);
        while self.pool.now_ns() < end_ns {
            self.pool.io().poll();
            if let Some((file, rng, meter)) = &mut self.staged_checkpoint {
                Label::new(CHECKPOINT_LABEL).scope(|| checkpoint(file, rng, meter))?;
            } else if let Driven::Idle(_) = self.pool.io().drive(Waker::noop()) {
                pageio::Engine::skip_to(stage, end_ns);
            }
        }
        Ok(())
    }
}
