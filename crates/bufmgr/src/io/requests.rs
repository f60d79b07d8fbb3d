//! The table of requests in flight, and what each one's completion sets off.

use std::sync::OnceLock;

use pageio::{Completion, Request, Wait};

use super::{Cause, read::Read};
use crate::{
    file::FileState,
    pool::Core,
    sync::{Arc, Mutex, lock},
    write::Write,
};

pub(crate) type Outcome = Result<usize, pageio::Error>;

pub(crate) enum Operation {
    Read(Read),
    Write(Write),
    /// A sync or a change of length, which its issuer waits for.
    Awaited(Arc<OnceLock<Outcome>>),
}

#[derive(Default)]
struct Table {
    /// By tag: the operation, and the address of its buffer.
    slots: Vec<Option<(Operation, Option<usize>)>>,
    vacant: Vec<usize>,
}

#[derive(Default)]
pub(crate) struct Requests {
    table: Mutex<Table>,
    /// The collector's list, kept for its capacity.
    completions: Mutex<Vec<Completion>>,
}

/// Requests that go to the engine together, when this is dropped.
pub(crate) struct Batch<'a> {
    core: &'a Core,
    requests: &'a mut Vec<Request>,
    notifies: bool,
}

/// What a collector has done.
#[derive(Default)]
pub(super) struct Collected {
    pub(super) requests: usize,
    /// Closed files that only their writes still held. Dropping their hooks runs the user's code,
    /// which may wait for I/O, so it comes after the collector has stood down.
    files: Vec<FileState>,
}

impl<'a> Batch<'a> {
    /// `requests` is an empty list, lent for its capacity.
    pub(crate) fn new(core: &'a Core, requests: &'a mut Vec<Request>) -> Self {
        Self { core, requests, notifies: false }
    }

    pub(crate) fn len(&self) -> usize {
        self.requests.len()
    }

    /// Adds the request that `make` builds from a tag; `address` is that of its buffer.
    pub(crate) fn push(
        &mut self,
        operation: Operation,
        address: Option<usize>,
        make: impl FnOnce(u64) -> Request,
    ) {
        let mut table = lock(&self.core.requests.table);
        let tag = table.vacant.pop().unwrap_or_else(|| {
            table.slots.push(None);
            table.slots.len() - 1
        });
        table.slots[tag] = Some((operation, address));
        self.requests.push(make(tag as u64));
    }

    /// Notifies progress once the requests are submitted: a waker might wait for one of them.
    pub(crate) fn notify_afterwards(&mut self) {
        self.notifies = true;
    }

    pub(crate) fn submit(&mut self) {
        let count = self.requests.len();
        if count > 0 {
            self.core.engine.submit(self.requests);
            self.core.submitted(count);
        }
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.submit();
        if self.notifies {
            self.core.notify_progress();
        }
    }
}

impl Core {
    /// Collects from the engine. Only the collector calls this.
    pub(super) fn finish_requests(&self, wait: Wait, collected: &mut Collected) {
        let mut completions = lock(&self.requests.completions);
        self.engine.collect(&mut completions, wait);
        if completions.is_empty() {
            return;
        }
        let now_ns = self.engine.now_ns();
        for completion in completions.drain(..) {
            collected.requests += 1;
            let tag = completion.tag() as usize;
            let (outcome, buffer) = completion.into_parts();
            let mut table = lock(&self.requests.table);
            // A buffer cannot be copied, so the one at this address coming back proves that the
            // engine is done with these frames, whatever else a user's engine gets wrong.
            let address = buffer.map(|buffer| buffer.address());
            let entry =
                table.slots.get_mut(tag).and_then(|slot| slot.take_if(|it| it.1 == address));
            let (operation, _) =
                entry.expect("the engine completed a request that is not this pool's");
            table.vacant.push(tag);
            drop(table);
            match operation {
                Operation::Read(read) => self.finish_read(read, &outcome, now_ns),
                Operation::Write(write) => {
                    let file = self.finish_write(write, outcome.err());
                    collected.files.extend(Arc::into_inner(file));
                }
                Operation::Awaited(result) => drop(result.set(outcome)),
            }
        }
    }

    /// Blocks until `done` gives a value. It is asked again whenever a request has finished.
    pub(crate) fn block_until<T>(&self, mut done: impl FnMut() -> Option<T>) -> T {
        loop {
            let seen = self.parking.progress();
            if let Some(value) = done() {
                return value;
            }
            self.block(Cause::Progress(seen).into());
        }
    }

    /// Runs a request that has no buffer, and waits for it.
    pub(crate) fn run(&self, make: impl FnOnce(u64) -> Request) -> Result<(), pageio::Error> {
        let result = Arc::new(OnceLock::new());
        Batch::new(self, &mut Vec::new()).push(Operation::Awaited(result.clone()), None, make);
        self.block_until(|| result.get().cloned()).map(drop)
    }
}
