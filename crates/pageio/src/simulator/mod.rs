//! An engine with real files' bytes and a simulated device's timing and faults.

mod device;
mod faults;
mod power;

pub use device::{Device, Share};
pub use faults::{Fault, Quirks};

use crate::{
    Completion, Engine, EngineInfo, FileIdentity, Operation, Request, Wait, lock, request::Step,
};
use fastrand::Rng;
use power::{Durability, Horizon, SECTOR};
use std::{
    collections::BTreeMap,
    io,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

/// A simulated [`Device`] under real files, for tests and for exact, quick measurements.
///
/// Time is virtual: it moves only by [`advance`](Self::advance) and when a collector would have to
/// wait. There is no thread, and the same seed and calls give the same result. Bytes move when a
/// request completes, and a sync never reaches the real disk.
///
/// ```
/// use pageio::{Buffer, Device, Engine, File, OpenOptions, Request, Simulator, Wait};
/// use std::sync::Arc;
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("pages");
/// # std::fs::write(&path, [7; 8192])?;
/// let disk = Simulator::new(Device::CLOUD);
/// let file = Arc::new(File::open(&path, OpenOptions::default())?);
/// disk.submit(&mut vec![Request::read(file, 0, Buffer::zeroed(8192), 0)]);
/// disk.collect(&mut Vec::new(), Wait::ForOne);
/// assert_eq!(disk.now_ns(), 62_500 + 1_000_000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Simulator {
    state: Mutex<State>,
    // Both are relaxed: they guard no data, and each only spares a poll the lock.
    now_ns: AtomicU64,
    next_due_ns: AtomicU64,
}

/// What a [`Simulator`] has been asked to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Batches submitted.
    pub submits: u64,
    /// Requests of every kind.
    pub requests: u64,
    /// Read requests.
    pub reads: u64,
    /// Write requests.
    pub writes: u64,
    /// Sync requests.
    pub syncs: u64,
    /// The length of all read requests.
    pub bytes_read: u64,
    /// The length of all write requests.
    pub bytes_written: u64,
    /// Requests submitted and not yet collected.
    pub in_flight: u64,
    /// The most that `in_flight` has been.
    pub max_in_flight: u64,
    /// The time for which the channel has been held so far. What is only queued does not count.
    pub busy_ns: u64,
}

/// One entry of [`Simulator::take_log`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoggedRequest {
    /// What it does.
    pub operation: Operation,
    /// On which file.
    pub file: FileIdentity,
    /// Where a transfer starts, or the new length.
    pub offset: u64,
    /// The bytes of a transfer.
    pub len: usize,
    /// When it was submitted.
    pub submitted_ns: u64,
    /// When the device is to answer.
    pub due_ns: u64,
}

struct State {
    device: Device,
    quirks: Quirks,
    faults: Vec<Fault>,
    rng: Rng,
    channel_free_ps: u128,
    /// The channel's time given to requests, whether it has passed or not.
    channel_booked_ps: u128,
    /// By due time, then by order of arrival.
    pending: BTreeMap<(u64, u64), Pending>,
    arrivals: u64,
    counters: Counters,
    log: Option<Vec<LoggedRequest>>,
    power: Power,
}

struct Pending {
    request: Request,
    errno: Option<i32>,
    horizon: Option<Horizon>,
}

enum Power {
    Reliable,
    /// `cut_at` is the value of `Counters::requests` during which it fails.
    Failing {
        durability: Durability,
        cut_at: Option<u64>,
    },
    Cut,
}

impl Simulator {
    /// A device that behaves perfectly, with seed 0, at time 0.
    pub fn new(device: Device) -> Self {
        let state = State {
            device,
            quirks: Quirks::default(),
            faults: Vec::new(),
            rng: Rng::with_seed(0),
            channel_free_ps: 0,
            channel_booked_ps: 0,
            pending: BTreeMap::new(),
            arrivals: 0,
            counters: Counters::default(),
            log: None,
            power: Power::Reliable,
        };
        Self { state: state.into(), now_ns: 0.into(), next_due_ns: u64::MAX.into() }
    }

    /// Seeds the quirks, the device's tail and fast reads, and the outcome of a power loss.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        lock(&self.state).rng.seed(seed);
        self
    }

    /// Starts with `quirks`.
    #[must_use]
    pub fn with_quirks(self, quirks: Quirks) -> Self {
        self.set_quirks(quirks);
        self
    }

    /// Keeps a log of requests for [`take_log`](Self::take_log).
    #[must_use]
    pub fn with_log(self) -> Self {
        lock(&self.state).log = Some(Vec::new());
        self
    }

    /// Makes [`cut_power`](Self::cut_power) possible, by keeping unsynced changes in memory.
    #[must_use]
    pub fn with_power_loss(self) -> Self {
        lock(&self.state).power =
            Power::Failing { durability: Durability::default(), cut_at: None };
        self
    }

    /// Lets `time` pass, as for the consumer's own work.
    #[inline]
    pub fn advance(&self, time: Duration) {
        let later = |now: u64| Some(now.saturating_add(saturate(time.as_nanos())));
        let _always_ok = self.now_ns.fetch_update(Relaxed, Relaxed, later);
    }

    /// Changes the timing of requests submitted from now on.
    pub fn set_device(&self, device: Device) {
        lock(&self.state).device = device;
    }

    /// Changes the quirks from now on.
    pub fn set_quirks(&self, quirks: Quirks) {
        lock(&self.state).quirks = quirks;
    }

    /// Aims `fault` at requests submitted from now on.
    pub fn inject(&self, fault: Fault) {
        lock(&self.state).faults.push(fault);
    }

    /// Removes every injected fault.
    pub fn clear_faults(&self) {
        lock(&self.state).faults.clear();
    }

    /// The counts so far.
    pub fn counters(&self) -> Counters {
        let state = lock(&self.state);
        // The channel has no gap between now and the end of its queue.
        let queued_ps = state.channel_free_ps.saturating_sub(u128::from(self.now_ns()) * 1000);
        let busy_ns = saturate((state.channel_booked_ps - queued_ps) / 1000);
        Counters { busy_ns, ..state.counters }
    }

    /// The requests submitted since the last call, in order.
    ///
    /// # Panics
    /// Without [`with_log`](Self::with_log).
    pub fn take_log(&self) -> Vec<LoggedRequest> {
        std::mem::take(lock(&self.state).log.as_mut().expect("take_log needs with_log"))
    }

    /// Cuts the power: every request in flight or to come fails with EIO, and the real files are
    /// left as they might be found afterwards. Recover from them with a new engine.
    ///
    /// Each write or change of length that no sync covered, in flight or complete, is kept or
    /// dropped regardless of its order, and a write may be torn into 512-byte sectors. What a failed
    /// sync covered is gone. A file that [`Mode::Create`](crate::Mode::Create) made and a request
    /// used may vanish unless its directory was synced. Whatever was done to the files by other
    /// means, renames and removals included, counts as durable.
    ///
    /// # Panics
    /// Without [`with_power_loss`](Self::with_power_loss), or if the real files cannot be changed.
    pub fn cut_power(&self) {
        lock(&self.state).cut_power();
    }

    /// Lets `requests` more requests start, and cuts the power while the next is in flight.
    ///
    /// # Panics
    /// Without [`with_power_loss`](Self::with_power_loss).
    pub fn cut_power_after(&self, requests: u64) {
        let state = &mut *lock(&self.state);
        match &mut state.power {
            Power::Reliable => panic!("cutting the power needs with_power_loss"),
            Power::Failing { cut_at, .. } => {
                *cut_at = state.counters.requests.saturating_add(requests).checked_add(1);
            }
            Power::Cut => {}
        }
    }

    /// Whether the power has been cut.
    pub fn power_is_cut(&self) -> bool {
        matches!(lock(&self.state).power, Power::Cut)
    }
}

impl Engine for Simulator {
    fn info(&self) -> EngineInfo {
        EngineInfo { name: "simulated", simulated: true, max_depth: 4096, fallback: None }
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        let mut state = lock(&self.state);
        if !requests.is_empty() {
            state.counters.submits += 1;
            self.advance(state.device.submit_cost);
        }
        for request in requests.drain(..) {
            state.accept(request, self.now_ns());
        }
        self.next_due_ns.store(state.next_due_ns(), Relaxed);
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        if wait == Wait::No && self.now_ns() < self.next_due_ns.load(Relaxed) {
            return;
        }
        let mut state = lock(&self.state);
        let before = completions.len();
        while let Some(first) = state.pending.first_entry() {
            let (due_ns, _) = *first.key();
            if due_ns > self.now_ns() && (wait == Wait::No || completions.len() > before) {
                break;
            }
            self.now_ns.fetch_max(due_ns, Relaxed);
            let pending = first.remove();
            completions.extend(state.finish(pending, due_ns));
        }
        self.next_due_ns.store(state.next_due_ns(), Relaxed);
    }

    #[inline]
    fn now_ns(&self) -> u64 {
        self.now_ns.load(Relaxed)
    }

    fn skip_to(&self, now_ns: u64) {
        self.now_ns.fetch_max(now_ns, Relaxed);
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        while self.counters().in_flight > 0 {
            self.collect(&mut Vec::new(), Wait::ForOne);
        }
    }
}

impl State {
    fn accept(&mut self, request: Request, now_ns: u64) {
        let (operation, file) = (request.operation(), request.file().identity());
        let (offset, len) = (request.offset(), request.len());
        self.counters.count(operation, len as u64);
        let (horizon, cut) = match &mut self.power {
            Power::Failing { durability, cut_at } => {
                (durability.submitted(&request), *cut_at == Some(self.counters.requests))
            }
            Power::Reliable | Power::Cut => (None, false),
        };
        let due_ns = self.schedule(request, horizon, now_ns);
        if let Some(log) = &mut self.log {
            log.push(LoggedRequest { operation, file, offset, len, submitted_ns: now_ns, due_ns });
        }
        if cut {
            self.cut_power();
        }
    }

    /// When the device finishes an attempt at `request` that starts now, quirks aside.
    fn book_device(&mut self, request: &Request, now_ns: u64) -> u128 {
        let device = self.device;
        let fast_reads = device.fast_reads.filter(|_| request.operation() == Operation::Read);
        if let Some(time) = fast_reads.and_then(|share| share.draw(&mut self.rng)) {
            return u128::from(now_ns) + time.as_nanos();
        }
        let bytes = request.remaining();
        let start_ps = self.channel_free_ps.max(u128::from(now_ns) * 1000);
        self.channel_free_ps = start_ps + device.channel_ps(bytes);
        self.channel_booked_ps += device.channel_ps(bytes);
        let tail = device.tail.and_then(|share| share.draw(&mut self.rng)).unwrap_or_default();
        let transferred_ns = (start_ps + device.transfer_ps(bytes)).div_ceil(1000);
        transferred_ns + device.latency.as_nanos() + tail.as_nanos()
    }

    /// Queues one attempt at `request`, and returns when it is due.
    fn schedule(&mut self, request: Request, horizon: Option<Horizon>, now_ns: u64) -> u64 {
        let mut finished_ns = self.book_device(&request, now_ns);
        if !self.quirks.reorder.is_zero() {
            finished_ns += self.rng.u128(..=self.quirks.reorder.as_nanos());
        }
        if self.chance(self.quirks.tail_rate) {
            finished_ns += self.quirks.tail.as_nanos();
        }
        let interval_ns = self.device.completion_interval.as_nanos().max(1);
        let due_ns = saturate(finished_ns.next_multiple_of(interval_ns));

        let errno = self.faults.iter_mut().find_map(|fault| fault.strike(&request));
        self.arrivals += 1;
        self.pending.insert((due_ns, self.arrivals), Pending { request, errno, horizon });
        due_ns
    }

    fn finish(&mut self, pending: Pending, due_ns: u64) -> Option<Completion> {
        let Pending { mut request, errno, horizon } = pending;
        let file = request.file().identity();
        let errno = if matches!(self.power, Power::Cut) { Some(libc::EIO) } else { errno };
        let outcome = match errno {
            Some(errno) => Err(io::Error::from_raw_os_error(errno)),
            None => self.attempt(&mut request),
        };
        let succeeded = outcome.is_ok();
        match request.step(outcome) {
            Step::Again(request) => {
                self.schedule(request, horizon, due_ns);
                None
            }
            Step::Done(completion) => {
                if let (Some(horizon), Power::Failing { durability, .. }) =
                    (horizon, &mut self.power)
                {
                    durability.synced(file, horizon, succeeded);
                }
                self.counters.in_flight -= 1;
                Some(completion)
            }
        }
    }

    /// One attempt, with the quirks.
    fn attempt(&mut self, request: &mut Request) -> io::Result<usize> {
        let error_rate = match request.operation() {
            Operation::Read => self.quirks.read_error_rate,
            Operation::Write => self.quirks.write_error_rate,
            Operation::SetLen => 0.0,
            Operation::Sync => return Ok(0),
        };
        if self.chance(error_rate) {
            if self.rng.bool() {
                self.power.carry_out(request)?;
            }
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
        let count = self.power.carry_out(request)?;
        let unit = request.file().resume_unit().max(SECTOR);
        if count > unit && self.chance(self.quirks.short_rate) {
            return Ok(unit * self.rng.usize(1..count.div_ceil(unit)));
        }
        Ok(count)
    }

    fn cut_power(&mut self) {
        assert!(!matches!(self.power, Power::Reliable), "cutting the power needs with_power_loss");
        for Pending { request, errno, .. } in self.pending.values_mut() {
            if errno.is_none() && matches!(self.power, Power::Failing { .. }) && changes(request) {
                // A change in flight that fails is one more that did not survive.
                let _ = self.power.carry_out(request);
            }
        }
        if let Power::Failing { durability, .. } = std::mem::replace(&mut self.power, Power::Cut) {
            durability.lose_power(&mut self.rng).expect("the real files can be changed");
        }
    }

    fn chance(&mut self, rate: f64) -> bool {
        rate > 0.0 && self.rng.f64() < rate
    }

    fn next_due_ns(&self) -> u64 {
        self.pending.first_key_value().map_or(u64::MAX, |((due_ns, _), _)| *due_ns)
    }
}

impl Power {
    /// Moves the real bytes, keeping what a power loss needs.
    fn carry_out(&mut self, request: &mut Request) -> io::Result<usize> {
        match self {
            Self::Failing { durability, .. } if changes(request) => {
                durability.change(request, Request::attempt)
            }
            _ => request.attempt(),
        }
    }
}

impl Counters {
    fn count(&mut self, operation: Operation, len: u64) {
        self.requests += 1;
        self.in_flight += 1;
        self.max_in_flight = self.max_in_flight.max(self.in_flight);
        match operation {
            Operation::Read => {
                (self.reads, self.bytes_read) = (self.reads + 1, self.bytes_read + len)
            }
            Operation::Write => {
                (self.writes, self.bytes_written) = (self.writes + 1, self.bytes_written + len);
            }
            Operation::Sync => self.syncs += 1,
            Operation::SetLen => {}
        }
    }
}

fn changes(request: &Request) -> bool {
    matches!(request.operation(), Operation::Write | Operation::SetLen)
}

fn saturate(nanoseconds: u128) -> u64 {
    nanoseconds.try_into().unwrap_or(u64::MAX)
}
