//! The io_uring engine: one ring that any thread may submit to and any thread may collect from.
//!
//! ```text
//! submit -> backlog -> slot + submission queue -> kernel -> completion queue -> collect
//!              ^                                                   |
//!              +----------------- short or interrupted ------------+
//! ```
//!
//! 1. A request stays in its slot until its own completion arrives, and a drop waits for them all.
//! 2. There are no more slots than the completion queue has entries, so it never overflows.
//! 3. Whoever holds `submitting` leaves the submission queue empty, so no request waits for a
//!    later submit. If the kernel keeps refusing, or may start no workers, the ring is retired:
//!    nothing is submitted to it again, which makes the entries left in it inert, and requests run
//!    as blocking calls.
//! 4. One collector at a time reaps and sleeps, and only when the kernel holds a request, so the
//!    completion that it waits for cannot be taken from it.
//! 5. The ring has neither `DEFER_TASKRUN` nor `COOP_TASKRUN`: a completion must not wait for its
//!    submitter to make a system call.
//! 6. Requests on FUSE are marked `IOSQE_ASYNC`, which hands them to the kernel's workers. Many FUSE
//!    servers would otherwise run each inside the submit, one at a time. No other first attempt is:
//!    it helps large buffered reads of cold data but slows those of cached data.
//! 7. A request whose last attempt got nowhere goes to a worker too. An unmarked attempt may not
//!    wait for room in the device's queue, and some kernels pass the `EAGAIN` on to us. Repeating
//!    it unmarked could use up every retry while the queue stays full.
//!
//! Locks are taken in the order `collecting`, `submitting`, `table`, and `table` is never held
//! across a call that blocks.
#![allow(unsafe_code)]

mod doorbell;
pub(crate) mod setup;
mod table;

use crate::{Completion, Doorbell, Engine, EngineInfo, Error, Operation, Request, Wait, lock};
use doorbell::Bell;
use io_uring::IoUring;
use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
    sync::{
        Mutex, OnceLock, TryLockError,
        atomic::{AtomicIsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};
use table::Table;

/// Submits in a row that may fail before the ring is retired. The pauses add up to 0.4 s.
const MAX_REFUSALS: u32 = 20;

/// The boundary with the kernel, at which tests inject faults.
pub(crate) trait Kernel: Send + Sync + 'static {
    /// Offers the kernel `count` entries of the submission queue, by way of `enter`.
    fn submit(&self, count: u32, enter: impl Fn(u32) -> io::Result<usize>) -> io::Result<usize> {
        enter(count)
    }

    /// Sleeps until there is a completion or the doorbell rings, by way of `enter`.
    fn wait(&self, enter: impl Fn() -> io::Result<usize>) -> io::Result<usize> {
        enter()
    }

    /// Decodes a completion's result.
    #[inline]
    fn outcome(&self, _request: &mut Request, result: i32) -> io::Result<usize> {
        usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
    }
}

pub(crate) struct Linux;

impl Kernel for Linux {}

pub(crate) struct Uring<K: Kernel = Linux> {
    ring: IoUring,
    kernel: K,
    bell: Bell,
    /// Guards the completion queue.
    collecting: Mutex<()>,
    /// Guards the submission queue, and holds the slots of the entries in it.
    submitting: Mutex<Vec<u32>>,
    table: Mutex<Table>,
    /// Entries that the kernel has taken, less those reaped. It is raised after the fact, so it may
    /// be too low while `submitting` is held, but never too high. Relaxed, as it guards no data.
    in_kernel: AtomicIsize,
    retired: OnceLock<Error>,
}

impl Uring {
    pub(crate) fn start() -> Result<Self, Error> {
        Self::new(setup::on_passing_thread(|| setup::largest(setup::ring))?, Linux)
    }
}

impl<K: Kernel> Uring<K> {
    pub(crate) fn new(ring: IoUring, kernel: K) -> Result<Self, Error> {
        Ok(Self {
            bell: Bell::new().map_err(setup::explain)?,
            table: Mutex::new(Table::new(ring.params().cq_entries() as usize)),
            ring,
            kernel,
            collecting: Mutex::default(),
            submitting: Mutex::default(),
            in_kernel: AtomicIsize::new(0),
            retired: OnceLock::new(),
        })
    }

    /// Starts the backlog and then `requests`, as far as there are slots; the rest join the backlog.
    fn start_requests(&self, mut requests: impl Iterator<Item = Request>) {
        let mut batch = lock(&self.submitting);
        while self.retired.get().is_none() {
            let mut table = lock(&self.table);
            // SAFETY: `submitting` is held, so this is the only view of the submission queue.
            let mut queue = unsafe { self.ring.submission_shared() };
            while !queue.is_full()
                && let Some((slot, entry)) = table.admit(&mut requests)
            {
                // SAFETY: what the entry points to belongs to its slot until its completion (rule 1).
                unsafe { queue.push(&entry) }.expect("the queue is not full");
                batch.push(slot);
            }
            let more = queue.is_full();
            if !more {
                table.defer(&mut requests);
            }
            drop((queue, table));
            self.flush(&mut batch);
            if !more && self.retired.get().is_none() {
                return;
            }
        }
        let backlog = lock(&self.table).take_backlog();
        for request in backlog.into_iter().chain(requests) {
            let completion = request.run();
            lock(&self.table).finished.push(completion);
        }
    }

    /// Has the kernel take every entry of `batch`, or retires the ring (rule 3).
    fn flush(&self, batch: &mut Vec<u32>) {
        let (mut taken, mut refusals) = (0, 0);
        while taken < batch.len() {
            let offered = (batch.len() - taken) as u32;
            let cause = match self.kernel.submit(offered, |count| self.enter(count)) {
                Ok(0) => io::Error::from_raw_os_error(libc::EAGAIN),
                Ok(count) => {
                    self.in_kernel.fetch_add(count as isize, Relaxed);
                    (taken, refusals) = (taken + count, 0);
                    continue;
                }
                Err(cause) => cause,
            };
            let passing = [libc::EINTR, libc::EAGAIN, libc::EBUSY, libc::ENOMEM].map(Some);
            if refusals == MAX_REFUSALS || !passing.contains(&cause.raw_os_error()) {
                self.retire("io_uring keeps refusing submits", cause);
                lock(&self.table).withdraw(&batch[taken..]);
                break;
            }
            thread::sleep(Duration::from_micros(1 << refusals.min(16)));
            refusals += 1;
        }
        batch.clear();
    }

    fn enter(&self, submit: u32) -> io::Result<usize> {
        // SAFETY: no argument is passed, and entries are submitted only by `flush`, while their
        // slots are occupied.
        unsafe { self.ring.submitter().enter::<libc::sigset_t>(submit, 0, 0, None) }
    }

    /// Sleeps until the ring has a completion or the bell rings.
    fn sleep(&self) {
        // SAFETY: `self.ring` keeps its descriptor open.
        let ring = unsafe { BorrowedFd::borrow_raw(self.ring.as_raw_fd()) };
        // Completions arrive whether or not this thread is allowed to sleep on the ring.
        let slept = self.kernel.wait(|| self.bell.sleep_on(ring));
        if slept.is_err_and(|cause| cause.kind() != io::ErrorKind::Interrupted) {
            thread::sleep(Duration::from_micros(100));
        }
    }

    /// Empties the completion queue, and refills the slots. The caller holds `collecting`.
    fn reap(&self, completions: &mut Vec<Completion>) {
        // SAFETY: `collecting` is held, so this is the only view of the completion queue.
        let queue = unsafe { self.ring.completion_shared() };
        if queue.is_empty() && self.retired.get().is_none() {
            return;
        }
        self.in_kernel.fetch_sub(queue.len() as isize, Relaxed);
        let mut table = lock(&self.table);
        for entry in queue {
            let slot = entry.user_data() as u32;
            // Since its submitter has not exited, the kernel cancelled it for want of a worker.
            if entry.result() == -libc::ECANCELED && table.was_retried_by_this_thread(slot) {
                let cause = io::Error::from_raw_os_error(libc::ECANCELED);
                self.retire("io_uring cannot start its worker threads", cause);
            }
            let outcome = |request: &mut Request| self.kernel.outcome(request, entry.result());
            completions.extend(table.settle(slot, outcome));
        }
        if table.has_backlog() {
            drop(table);
            self.start_requests(std::iter::empty());
            table = lock(&self.table);
        }
        completions.append(&mut table.finished);
    }

    #[cold]
    fn retire(&self, why: &str, cause: io::Error) {
        let context = format!("{why}, so requests run as blocking calls");
        self.retired.get_or_init(|| Error::with_context(context, cause));
    }

    /// Whether a completion is sure to arrive in the ring (rule 4). The caller holds `collecting`.
    fn kernel_has_work(&self) -> bool {
        self.in_kernel.load(Relaxed) > 0 || {
            let _no_submit_under_way = lock(&self.submitting);
            self.in_kernel.load(Relaxed) > 0
        }
    }
}

impl<K: Kernel> Engine for Uring<K> {
    fn info(&self) -> EngineInfo {
        EngineInfo {
            name: "uring",
            simulated: false,
            max_depth: self.ring.params().cq_entries() as usize,
            fallback: self.retired.get().map(Error::to_string),
        }
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        // Rings before Linux 6.9 cannot change a length. So that is done here, under no lock, and a
        // no-op carries the news to the collector.
        for request in requests.iter_mut().filter(|it| it.operation() == Operation::SetLen) {
            let errno = |cause: io::Error| cause.raw_os_error().unwrap_or(libc::EINVAL) as u16;
            request.early_errno = Some(request.attempt().map_or_else(errno, |_| 0));
        }
        self.start_requests(requests.drain(..));
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        let _collecting = match self.collecting.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::WouldBlock) if wait == Wait::No => return,
            Err(_) => lock(&self.collecting),
        };
        let before = completions.len();
        self.reap(completions);
        while wait == Wait::ForOne && completions.len() == before {
            if !self.kernel_has_work() {
                return self.reap(completions);
            }
            let rung = self.bell.rings_during(|| self.sleep());
            self.reap(completions);
            if rung {
                return;
            }
        }
    }

    fn doorbell(&self) -> Option<&dyn Doorbell> {
        Some(&self.bell)
    }
}

impl<K: Kernel> Drop for Uring<K> {
    fn drop(&mut self) {
        // Closing a ring does not wait for its I/O.
        let mut completions = Vec::new();
        while self.kernel_has_work() {
            self.collect(&mut completions, Wait::ForOne);
        }
    }
}
