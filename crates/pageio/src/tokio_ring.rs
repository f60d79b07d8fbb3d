//! The engine that runs requests as tasks of a tokio-uring runtime.
//!
//! That runtime is not `Send` and submits only when its thread parks, so it gets a thread of its
//! own, on which nothing else runs.
#![allow(unsafe_code)]

use crate::{
    Completion, Engine, EngineInfo, Error, File, Operation, Request, Wait,
    mailbox::Mailbox,
    request::Step,
    uring::setup::{explain, on_passing_thread, probe, ring},
};
use std::{
    collections::HashMap,
    io,
    mem::ManuallyDrop,
    os::fd::{AsRawFd, FromRawFd, RawFd},
    ptr::NonNull,
    rc::Rc,
    sync::{Arc, mpsc::sync_channel},
    thread::{self, JoinHandle},
    time::Duration,
};
use tokio::sync::{Semaphore, mpsc};
use tokio_uring::{
    Runtime,
    buf::{IoBuf, IoBufMut},
    fs,
};

/// No more than the submission queue holds, since tokio-uring panics if it cannot make room in it.
const DEPTH: u32 = 256;
/// tokio-uring ignores a failed submit until it next parks, so it is woken this often while busy.
const NUDGE: Duration = Duration::from_millis(50);

pub(crate) struct TokioUring {
    mailbox: Arc<Mailbox>,
    /// Taken by the drop.
    runtime: Option<(mpsc::UnboundedSender<Request>, JoinHandle<()>)>,
}

impl TokioUring {
    pub(crate) fn start() -> Result<Self, Error> {
        // tokio-uring would wait for ever on a ring that it may make but not enter.
        drop(on_passing_thread(|| ring(1).and_then(probe)).map_err(explain)?);
        let mailbox = Arc::<Mailbox>::default();
        let (sender, requests) = mpsc::unbounded_channel();
        let (report, started) = sync_channel(1);
        let run = {
            let mailbox = Arc::clone(&mailbox);
            move || match Runtime::new(tokio_uring::builder().entries(DEPTH)) {
                Ok(runtime) => {
                    let _ = report.send(Ok(()));
                    runtime.block_on(serve(requests, mailbox));
                }
                Err(cause) => drop(report.send(Err(cause))),
            }
        };
        let thread = thread::Builder::new().name("pageio-tokio".into()).spawn(run)?;
        started.recv().map_err(io::Error::other).flatten().map_err(explain)?;
        Ok(Self { mailbox, runtime: Some((sender, thread)) })
    }
}

impl Engine for TokioUring {
    fn info(&self) -> EngineInfo {
        EngineInfo { name: "tokio-uring", simulated: false, max_depth: DEPTH as _, fallback: None }
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        let (sender, _) = self.runtime.as_ref().expect("only the drop takes it");
        self.mailbox.expect(requests.len());
        for request in requests.drain(..) {
            if let Err(unsent) = sender.send(request) {
                self.mailbox.deliver(unsent.0.run());
            }
        }
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        self.mailbox.collect(completions, wait);
    }
}

impl Drop for TokioUring {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.runtime.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

/// Runs requests until the engine is dropped and all of them have finished.
async fn serve(mut requests: mpsc::UnboundedReceiver<Request>, mailbox: Arc<Mailbox>) {
    let slots = Arc::new(Semaphore::new(DEPTH as usize));
    let mut handles = Handles::default();
    loop {
        let next = if slots.available_permits() == DEPTH as usize {
            requests.recv().await
        } else {
            nudged(async || requests.recv().await).await
        };
        let Some(request) = next else { break };
        let slot = nudged(async || Arc::clone(&slots).acquire_owned().await).await;
        let (handle, mailbox) = (handles.of(request.file()), Arc::clone(&mailbox));
        tokio_uring::spawn(async move {
            mailbox.deliver(run(request, handle).await);
            drop(slot);
        });
    }
    let _all_finished = nudged(async || slots.acquire_many(DEPTH).await).await;
}

/// Awaits `event`, waking the runtime every [`NUDGE`].
async fn nudged<T>(mut event: impl AsyncFnMut() -> T) -> T {
    loop {
        if let Ok(value) = tokio::time::timeout(NUDGE, event()).await {
            return value;
        }
    }
}

/// tokio-uring's names for descriptors, by number.
///
/// It closes a descriptor when its name is dropped, and closing even a duplicate would release the
/// process's `fcntl` locks. So names are never dropped, and each serves whichever file has its number.
#[derive(Default)]
struct Handles(HashMap<RawFd, Handle>);

type Handle = Rc<ManuallyDrop<fs::File>>;

impl Handles {
    fn of(&mut self, file: &File) -> Handle {
        let number = file.as_std().as_raw_fd();
        // SAFETY: the name never closes the descriptor, and is used only for requests that keep a
        // file with this number open.
        let name = || Rc::new(ManuallyDrop::new(unsafe { fs::File::from_raw_fd(number) }));
        Rc::clone(self.0.entry(number).or_insert_with(name))
    }
}

async fn run(mut request: Request, handle: Handle) -> Completion {
    loop {
        // Were this task dropped mid-transfer, the memory would leak rather than be freed.
        let mut lent = ManuallyDrop::new(request);
        let outcome = attempt(&mut lent, &handle).await;
        match ManuallyDrop::into_inner(lent).step(outcome) {
            Step::Again(rest) => request = rest,
            Step::Done(completion) => return completion,
        }
    }
}

async fn attempt(request: &mut Request, file: &fs::File) -> io::Result<usize> {
    // tokio-uring cannot send a retry to a worker, as rule 7 of the `uring` engine asks.
    if request.has_stalled() {
        return request.attempt();
    }
    let (operation, position) = (request.operation(), request.position());
    let parts = request.window().map(|bytes| Part {
        filled: if operation == Operation::Write { bytes.len() } else { 0 },
        bytes: bytes.into(),
    });
    let parts = parts.collect();
    match operation {
        Operation::Read => file.readv_at(parts, position).await.0,
        Operation::Write => file.writev_at(parts, position).await.0,
        Operation::Sync => file.sync_data().await.map(|()| 0),
        Operation::SetLen => request.attempt(),
    }
}

/// One part of a request's buffer. tokio-uring writes from its first `filled` bytes, and reads into
/// the rest.
struct Part {
    bytes: NonNull<[u8]>,
    filled: usize,
}

// SAFETY: the bytes are initialised, do not move, and belong to a request that `run` neither uses
// nor frees before the transfer has completed.
unsafe impl IoBuf for Part {
    fn stable_ptr(&self) -> *const u8 {
        self.bytes.as_ptr().cast()
    }

    fn bytes_init(&self) -> usize {
        self.filled
    }

    fn bytes_total(&self) -> usize {
        self.bytes.len()
    }
}

// SAFETY: as above, and the parts of a buffer are writable and disjoint.
unsafe impl IoBufMut for Part {
    fn stable_mut_ptr(&mut self) -> *mut u8 {
        self.bytes.as_ptr().cast()
    }

    unsafe fn set_init(&mut self, filled: usize) {
        self.filled = filled;
    }
}
