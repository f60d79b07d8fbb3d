//! One model and one scheduler for each device.
//!
//! Streams come and go, and what is learnt of their device stays. Every transfer passes through
//! here on its way to a store. Those that must wait are begun by whichever thread completes an
//! earlier one, so none depends on the thread that asked for it.

mod costs;
mod flow;
mod knee;
mod lone_reads;
mod model;
mod probe;
mod rate;
mod round;
mod scheduler;
mod shared_store;
mod traffic;
mod urgency;

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Wake,
    thread::{self, ThreadId},
    time::Duration,
};

use rustc_hash::FxHashMap;

use self::scheduler::{Begun, Next, Request, Scheduler};
pub use self::{
    costs::{Estimate, ReadCosts},
    flow::{Flow, Priority},
    rate::RateLimit,
    scheduler::Allowance,
    shared_store::SharedStore,
    traffic::{Served, Traffic},
};
use crate::{DeviceId, Direction, Io, PageStore, StoreInfo, Transfer, deferring_wakes, lock};

/// The devices that one pool's stores are on.
pub struct Devices {
    io: Io,
    by_id: Mutex<FxHashMap<DeviceId, Device>>,
    /// Those with and without an id, and how many there have ever been.
    all: Mutex<(Vec<Weak<Shared>>, u64)>,
}

impl Devices {
    /// None so far. They will keep the time of `io`.
    pub fn new(io: &Io) -> Self {
        Self { io: io.clone(), by_id: Mutex::default(), all: Mutex::default() }
    }

    /// Makes `store` ready to be given transfers through its device.
    pub fn share(&self, store: Arc<dyn PageStore>) -> SharedStore {
        SharedStore::new(store, &self.io)
    }

    /// The device of a store.
    pub fn of(&self, store: &StoreInfo) -> Device {
        let new = || {
            let state = State {
                scheduler: Scheduler::new(store.first_guess, self.io.engine_at_start().simulated),
                dispatchers: Vec::new(),
                alarm_ns: None,
            };
            let latency_ns = store.first_guess.map_or(0, |it| it.latency.as_nanos() as u64).into();
            let (all, made) = &mut *lock(&self.all);
            *made += 1;
            let (io, name) = (self.io.clone(), self.name(store, *made));
            let device = Arc::new(Shared { io, name, state: Mutex::new(state), latency_ns });
            if all.len() == all.capacity() {
                all.retain(|device| device.strong_count() > 0);
                all.reserve(all.len());
            }
            all.push(Arc::downgrade(&device));
            Device(device)
        };
        store.device.map_or_else(new, |id| lock(&self.by_id).entry(id).or_insert_with(new).clone())
    }

    fn name(&self, first_store: &StoreInfo, ordinal: u64) -> String {
        match first_store.device.and_then(DeviceId::major_and_minor) {
            Some(_) if self.io.engine_at_start().simulated => "simulated disk".into(),
            Some((major, minor)) => format!("disk {major}:{minor}"),
            None => format!("{} #{ordinal}", first_store.name.display()),
        }
    }

    /// Those that still exist, oldest first.
    pub fn all(&self) -> Vec<Device> {
        lock(&self.all).0.iter().filter_map(Weak::upgrade).map(Device).collect()
    }
}

/// Something that serves transfers at a limited rate, for one store or several. Clones share it.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    io: Io,
    name: String,
    state: Mutex<State>,
    /// The model's latency for reads, or 0. It is a copy for those who need no lock, so Relaxed.
    latency_ns: AtomicU64,
}

type Job = (SharedStore, Transfer);

struct State {
    scheduler: Scheduler<Job>,
    /// Threads that are handing transfers to stores, and will look for more afterwards.
    dispatchers: Vec<ThreadId>,
    /// When the rate limit's timer will fire.
    alarm_ns: Option<u64>,
}

impl Device {
    /// What metrics and reports call it: `disk 259:1` after the system's numbers for a local file
    /// system, and otherwise its first store's name with a serial number.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its depth now, and what it has served.
    pub fn traffic(&self) -> Traffic {
        self.0.state_unless_forked().map(|it| it.scheduler.traffic()).unwrap_or_default()
    }

    /// What has been learnt of its reads or its writes, once one has finished.
    pub fn estimate(&self, direction: Direction) -> Option<Estimate> {
        self.0.state_unless_forked()?.scheduler.model().estimate(direction)
    }

    /// What a read takes when none is ahead of it. This takes no lock.
    #[inline]
    pub fn latency(&self) -> Option<Duration> {
        Some(self.0.latency_ns.load(Relaxed)).filter(|&it| it > 0).map(Duration::from_nanos)
    }

    /// Holds this pool's reads and writes to a rate. Misses are served first, and count too.
    pub fn set_rate_limit(&self, limit: RateLimit) {
        let Some(mut state) = self.0.state_unless_forked() else { return };
        state.scheduler.set_rate_limit(limit, self.0.io.now_ns());
        self.0.dispatch(state, Vec::new());
    }

    /// The limit that was set last.
    pub fn rate_limit(&self) -> RateLimit {
        self.0.state_unless_forked().map(|it| it.scheduler.rate_limit()).unwrap_or_default()
    }

    /// What `flow` should keep to, if its requests are of about `bytes`. More are taken too, but
    /// only wait here, holding their memory.
    pub fn allowance(&self, flow: Flow, direction: Direction, bytes: usize) -> Allowance {
        let now_ns = self.0.io.now_ns();
        lock(&self.0.state).scheduler.allowance(flow, direction, bytes, now_ns)
    }

    /// Hands `transfers` to `store`, now or in their turn. It does not block.
    pub fn submit(&self, flow: Flow, store: &SharedStore, transfers: Vec<Transfer>) {
        let now_ns = self.0.io.now_ns();
        let mut state = lock(&self.0.state);
        let admit =
            |transfer| state.scheduler.admit(Shared::request(flow, store, transfer), now_ns);
        let begun = transfers.into_iter().filter_map(admit).collect();
        self.0.dispatch(state, begun);
    }

    /// Admits a transfer that the calling thread will wait for anyway. Unless it must wait for its
    /// turn, it is given back, and the caller must soon pass it to [`PageStore::run`].
    #[must_use]
    pub fn admit(&self, flow: Flow, store: &SharedStore, transfer: Transfer) -> Option<Transfer> {
        let (request, now_ns) = (Shared::request(flow, store, transfer), self.0.io.now_ns());
        let mut state = lock(&self.0.state);
        let Some(((_, transfer), begun)) = state.scheduler.admit(request, now_ns) else {
            self.0.dispatch(state, Vec::new());
            return None;
        };
        drop(state);
        Some(self.0.follow(transfer, begun))
    }

    /// Somebody of `priority` needs the byte of `store` at `offset`. If a transfer of it is waiting
    /// here at a lower priority, that goes next.
    pub fn hurry(&self, priority: Priority, store: &SharedStore, offset: u64) {
        let mut state = lock(&self.0.state);
        state.scheduler.hurry(priority, |(its_store, transfer)| {
            its_store.is(store) && offset.wrapping_sub(transfer.offset()) < transfer.len() as u64
        });
        self.0.dispatch(state, Vec::new());
    }

    /// Takes back the transfers of `store` that have not begun, for the caller to complete.
    #[must_use]
    pub fn withdraw(&self, store: &SharedStore) -> Vec<Transfer> {
        let jobs = lock(&self.0.state).scheduler.withdraw(|(its_store, _)| its_store.is(store));
        jobs.into_iter().map(|(_, transfer)| transfer).collect()
    }
}

impl Shared {
    /// In a forked child, the lock may be held by a thread that is no longer there.
    fn state_unless_forked(&self) -> Option<MutexGuard<'_, State>> {
        (!self.io.is_forked()).then(|| lock(&self.state))
    }

    fn request(flow: Flow, store: &SharedStore, transfer: Transfer) -> Request<Job> {
        let (direction, bytes) = (transfer.direction(), transfer.len());
        Request { flow, direction, bytes, payload: (store.clone(), transfer) }
    }

    /// Has the scheduler told when `transfer` finishes.
    fn follow(self: &Arc<Self>, transfer: Transfer, begun: Begun) -> Transfer {
        let device = self.clone();
        transfer.then(move |transfer, result| {
            let now_ns = device.io.now_ns();
            deferring_wakes(|| {
                let mut state = lock(&device.state);
                state.scheduler.finish(begun, result.is_ok(), now_ns);
                let latency_ns =
                    state.scheduler.model().latency_ns(Direction::Read).unwrap_or(0.0) as u64;
                if device.latency_ns.load(Relaxed) != latency_ns {
                    device.latency_ns.store(latency_ns, Relaxed);
                }
                device.dispatch(state, Vec::new());
                transfer.complete(result);
            });
        })
    }

    /// Hands `begun` to their stores, and then whatever else may begin.
    fn dispatch(self: &Arc<Self>, state: MutexGuard<'_, State>, mut begun: Vec<(Job, Begun)>) {
        if begun.is_empty() && !state.scheduler.has_waiting() {
            return;
        }
        let (mut state, thread) = (state, thread::current().id());
        // A store that completes inside its `submit` comes back here. Were each completion to begin
        // the next transfer, the stack would grow with the queue.
        if begun.is_empty() && state.dispatchers.contains(&thread) {
            return;
        }
        deferring_wakes(move || {
            loop {
                let alarm_ns = self.take_next(&mut state, &mut begun);
                let is_done = begun.is_empty();
                state.dispatchers.extend((!is_done).then_some(thread));
                drop(state);
                if let Some(due_ns) = alarm_ns {
                    let alarm = Alarm { device: Arc::downgrade(self), due_ns };
                    self.io.wake_at(due_ns, Arc::new(alarm).into()).detach();
                }
                if is_done {
                    return;
                }
                self.hand_over(std::mem::take(&mut begun));
                state = lock(&self.state);
                let own = state.dispatchers.iter().position(|&it| it == thread);
                state.dispatchers.swap_remove(own.expect("it was listed above"));
            }
        });
    }

    /// Moves to `begun` all that may begin now. It gives the time for a new alarm, if one is needed.
    fn take_next(&self, state: &mut State, begun: &mut Vec<(Job, Begun)>) -> Option<u64> {
        let now_ns = self.io.now_ns();
        loop {
            match state.scheduler.next(now_ns) {
                Next::Begin(job, its) => begun.push((job, its)),
                Next::NotBefore(due_ns) if state.alarm_ns.is_none_or(|it| due_ns < it) => {
                    return Some(*state.alarm_ns.insert(due_ns));
                }
                Next::NotBefore(_) | Next::Nothing => return None,
            }
        }
    }

    fn hand_over(self: &Arc<Self>, begun: Vec<(Job, Begun)>) {
        let follow = |((store, transfer), begun)| (store, self.follow(transfer, begun));
        let mut jobs = begun.into_iter().map(follow).collect::<Vec<Job>>().into_iter().peekable();
        while let Some((store, first)) = jobs.next() {
            let rest = std::iter::from_fn(|| jobs.next_if(|(its, _)| its.is(&store)));
            let transfers = [first].into_iter().chain(rest.map(|(_, transfer)| transfer)).collect();
            // A panic drops these transfers, which fails them. It must go no further: this thread may
            // be another store's, or be unwinding already, and the rest of the queue depends on it.
            let _ = panic::catch_unwind(AssertUnwindSafe(move || store.submit(transfers)));
        }
    }
}

/// Fires when the rate limit lets the next transfer begin.
struct Alarm {
    device: Weak<Shared>,
    due_ns: u64,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        if let Some(device) = self.device.upgrade() {
            let mut state = lock(&device.state);
            // One that has been replaced must not set a successor too, or alarms would multiply.
            if state.alarm_ns.take_if(|it| *it == self.due_ns).is_some() {
                device.dispatch(state, Vec::new());
            }
        }
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Device").field(&self.estimate(Direction::Read)).finish()
    }
}
