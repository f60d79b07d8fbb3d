//! An engine at work: its requests, its clock, and the threads that wait on others' behalf.
//!
//! A pool waits, keeps time and starts background work only through an [`Io`]. So it need not know
//! whether its engine is simulated: if it is, all of that happens on the caller's thread.

mod alarms;
mod driver;
mod signal;
mod slot;
mod threads;
mod wake;

use std::{
    future::poll_fn,
    io::ErrorKind,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Mutex, Weak},
    task::{Poll, Waker},
    thread,
    time::{Duration, Instant},
};

use pageio::{Completion, Engine, EngineInfo, EngineKind, PerProcess, Process, Request};

pub(crate) use self::driver::Callback;
pub use self::{
    alarms::Alarm,
    driver::Driven,
    wake::{deferring_wakes, may_be_completing, wake},
};
use self::{
    driver::Driver,
    signal::Signal,
    slot::Slot,
    threads::{PacingTimer, Timer, Workers},
};
use crate::lock;

/// Waking a core that sleeps, as measured in virtual machines. Bare hardware is quicker.
const HAND_OFF: Duration = Duration::from_micros(30);

/// The users' engines that some `Io` is running. Two would take each other's completions.
static ENGINES_IN_USE: PerProcess<Mutex<Vec<Weak<dyn Engine>>>> = PerProcess::new();

/// Runs an [`Engine`] for a pool and its local files. Clones share it.
#[derive(Clone)]
pub struct Io(Arc<Shared>);

struct Shared {
    driver: Arc<Driver>,
    origin: Origin,
    /// As it was at the start.
    info: EngineInfo,
    timer: Timer,
    pacing: PacingTimer,
    workers: Workers,
    /// For tasks' calls, of which there can be so many that the pool's own jobs must not queue with them.
    task_workers: Workers,
    process: Process,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// The engine only makes system calls, so a thread that would wait may as well make its own.
    BuiltIn,
    /// The engine must see every request.
    User,
}

impl Io {
    /// Starts one of the built-in engines.
    ///
    /// # Errors
    /// If the host or this build lacks it.
    pub fn start(kind: EngineKind) -> Result<Self, pageio::Error> {
        Ok(Self::run_engine(kind.start()?, Origin::BuiltIn))
    }

    /// Runs an engine of the caller's, such as a [`Simulator`](pageio::Simulator).
    ///
    /// # Errors
    /// If another `Io` is running it.
    pub fn with_engine(engine: Arc<dyn Engine>) -> Result<Self, pageio::Error> {
        let mut in_use = lock(ENGINES_IN_USE.get());
        if in_use.iter().any(|other| std::ptr::addr_eq(other.as_ptr(), Arc::as_ptr(&engine))) {
            let why = "the engine belongs to another pool, which has not been dropped";
            return Err(pageio::Error::new(ErrorKind::ResourceBusy, why));
        }
        in_use.push(Arc::downgrade(&engine));
        drop(in_use);
        Ok(Self::run_engine(engine, Origin::User))
    }

    fn run_engine(engine: Arc<dyn Engine>, origin: Origin) -> Self {
        let shared = Shared {
            info: engine.info(),
            driver: Arc::new(Driver::new(engine)),
            origin,
            timer: Timer::default(),
            pacing: PacingTimer::default(),
            workers: Workers::default(),
            task_workers: Workers::default(),
            process: Process::current(),
        };
        if !shared.info.simulated && !shared.runs_inline() {
            let driver = shared.driver.clone();
            let builder = thread::Builder::new().name("foreread-io".into());
            if let Ok(thread) = builder.spawn(move || drive_for_ever(&driver)) {
                shared.driver.thread.get_or_init(|| thread.thread().id());
            }
        }
        Self(Arc::new(shared))
    }

    /// Which engine it runs, and why if that has fallen back, at the start or since.
    pub fn engine(&self) -> EngineInfo {
        self.0.driver.engine.info()
    }

    /// The same, as it was at the start.
    #[inline]
    pub fn engine_at_start(&self) -> &EngineInfo {
        &self.0.info
    }

    /// The engine's clock: monotonic, and virtual on a simulated device.
    #[inline]
    pub fn now_ns(&self) -> u64 {
        self.0.driver.engine.now_ns()
    }

    /// Whether this is a forked child of the process that started it. Its threads are not there,
    /// so nothing else may be called.
    #[inline]
    pub fn is_forked(&self) -> bool {
        self.0.process.is_forked()
    }

    /// Finishes the requests that are due, if the engine has no thread to do it. It never waits.
    #[inline]
    pub fn poll(&self) {
        if !self.is_forked() {
            self.0.driver.poll();
        }
    }

    /// For a task that is about to wait for I/O: if the engine has no thread, lets time pass until
    /// a request finishes. `waker` is woken when that becomes possible again.
    pub fn drive(&self, waker: &Waker) -> Driven {
        let driver = &self.0.driver;
        if driver.thread.get().is_none() && driver.is_driven_here() {
            driver.step(waker)
        } else {
            Driven::Idle(None)
        }
    }

    /// Calls `register` with a waker. If that gives `Pending`, blocks until the waker is woken or
    /// the deadline has passed, or returns early for no reason. Meanwhile it drives an engine that
    /// has no thread.
    pub fn sleep(&self, deadline: Option<Instant>, register: impl FnOnce(&Waker) -> Poll<()>) {
        self.0.sleep(deadline, register);
    }

    /// As [`sleep`](Self::sleep), for something that no I/O can bring about.
    pub fn sleep_without_io(register: impl FnOnce(&Waker) -> Poll<()>) {
        let signal = Arc::new(Signal::default());
        if register(&signal.clone().into()).is_pending() {
            signal.sleep(None);
        }
    }

    /// Blocks until `poll` is ready.
    pub fn block_on<T>(&self, mut poll: impl FnMut(&Waker) -> Poll<T>) -> T {
        loop {
            let mut outcome = None;
            self.sleep(None, |waker| poll(waker).map(|value| outcome = Some(value)));
            if let Some(value) = outcome {
                return value;
            }
        }
    }

    /// Calls `start` with a callback, and blocks until that has been given a value, on any thread.
    pub fn await_callback<T: Send + 'static>(
        &self,
        start: impl FnOnce(Box<dyn FnOnce(T) + Send>),
    ) -> T {
        let (slot, done) = Slot::new();
        start(done);
        self.block_on(|waker| slot.poll(waker))
    }

    /// Wakes `waker` after `delay` by the real clock, whatever the engine's.
    pub fn wake_after(&self, delay: Duration, waker: Waker) -> Alarm {
        self.0.timer.wake_after(delay, waker)
    }

    /// Wakes `waker` when the engine's clock comes to `due_ns`, even if other wakers are blocked.
    pub(crate) fn wake_at(&self, due_ns: u64, waker: Waker) -> Alarm {
        if !self.0.info.simulated && self.0.pacing.start() {
            let delay = Duration::from_nanos(due_ns.saturating_sub(self.now_ns()));
            return self.0.pacing.wake_after(delay, waker);
        }
        let alarm = self.0.driver.alarms.add(due_ns, waker);
        self.0.driver.wake_idle();
        alarm
    }

    /// A clock that runs only while the calling thread works, and not while it waits. In virtual
    /// time no call waits but [`sleep`](Self::sleep), so that is the engine's clock.
    pub fn work_ns(&self) -> u64 {
        if self.0.info.simulated {
            return self.now_ns();
        }
        let worked = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        worked.tv_sec as u64 * 1_000_000_000 + worked.tv_nsec as u64
    }

    /// Runs a job that blocks in the background, for a task. It goes on if the future is dropped,
    /// and its panic is the future's.
    pub async fn unblock<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (slot, done) = Slot::new();
        self.run_on(&self.0.task_workers, move || done(panic::catch_unwind(AssertUnwindSafe(job))));
        poll_fn(|cx| slot.poll(cx.waker())).await.unwrap_or_else(|it| panic::resume_unwind(it))
    }

    /// Runs a job that may block on another thread, or at once if time is virtual.
    pub fn in_background(&self, job: impl FnOnce() + Send + 'static) {
        self.run_on(&self.0.workers, job);
    }

    fn run_on(&self, workers: &Workers, job: impl FnOnce() + Send + 'static) {
        if self.0.info.simulated { job() } else { workers.run(Box::new(job)) }
    }

    /// Waits for the requests in flight, fails all later ones, and leaves the engine free for
    /// another pool. Dropping the last clone does the same.
    pub fn shut_down(&self) {
        self.0.shut_down();
    }

    pub(crate) fn tag(&self) -> u64 {
        self.0.driver.tag()
    }

    /// Starts requests whose tags came from [`tag`](Self::tag).
    pub(crate) fn submit(&self, batch: Vec<(Request, Callback)>) {
        if self.0.runs_inline() {
            batch.into_iter().for_each(|(request, done)| done(request.run()));
        } else if !batch.is_empty() {
            self.0.driver.submit(batch);
        }
    }

    /// Whether a thread that would wait for a local file's request carries it out by itself. With
    /// an engine of the user's, or a simulated one, it does not.
    pub fn allows_own_calls(&self) -> bool {
        self.0.origin == Origin::BuiltIn
    }

    /// About what it takes to pass requests to the engine's thread, beside their own time. It is
    /// nothing if the engine has no thread.
    pub fn hand_off(&self) -> Duration {
        self.0.driver.thread.get().map_or(Duration::ZERO, |_| HAND_OFF)
    }

    /// Carries out the request that `make` builds from a tag, and waits for it.
    pub(crate) fn run(&self, make: impl FnOnce(u64) -> Request) -> Result<(), pageio::Error> {
        let completion: Completion = if self.allows_own_calls() {
            make(0).run()
        } else {
            self.await_callback(|done| self.submit(vec![(make(self.tag()), done)]))
        };
        completion.into_parts().0.map(drop)
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.0.driver.is_busy()
    }

    /// Keeps `waker` until a request has finished. False if none is in flight.
    pub(crate) fn wake_after_completion(&self, waker: &Waker) -> bool {
        self.0.driver.wake_after_completion(waker)
    }

    /// Blocks until a request has finished, unless none is in flight.
    pub(crate) fn await_completion(&self) {
        self.0.await_completion();
    }
}

impl Shared {
    /// The `sync` engine would do the work inside `submit`, so there is nothing to collect.
    fn runs_inline(&self) -> bool {
        self.origin == Origin::BuiltIn && self.info.max_depth == 1
    }

    fn sleep(&self, deadline: Option<Instant>, register: impl FnOnce(&Waker) -> Poll<()>) {
        let signal = Arc::new(Signal::default());
        let waker = signal.clone().into();
        if register(&waker).is_ready() {
            return;
        }
        if !self.driver.is_driven_here() {
            return signal.await_io(deadline);
        }
        while !signal.is_woken() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            if let Driven::Idle(_alarm) = self.driver.step(&waker) {
                return signal.sleep(deadline);
            }
            // In a store's `run` this thread's own wake is put aside, so the caller must look.
            if wake::is_deferring() {
                return;
            }
        }
    }

    fn await_completion(&self) {
        self.sleep(None, |waker| match self.driver.wake_after_completion(waker) {
            true => Poll::Pending,
            false => Poll::Ready(()),
        });
    }

    fn shut_down(&self) {
        // A callback that drops the last clone is itself one of the unfinished requests.
        while self.driver.is_busy() && !wake::is_deferring() {
            self.await_completion();
        }
        if self.driver.stop() && self.origin == Origin::User {
            let own = Arc::as_ptr(&self.driver.engine);
            lock(ENGINES_IN_USE.get()).retain(|other| !std::ptr::addr_eq(other.as_ptr(), own));
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.process.is_forked() {
            // The engine would wait for requests and threads that only the parent has.
            std::mem::forget(self.driver.clone());
            std::mem::forget((std::mem::take(&mut self.timer), std::mem::take(&mut self.workers)));
            std::mem::forget((
                std::mem::take(&mut self.pacing),
                std::mem::take(&mut self.task_workers),
            ));
        } else {
            self.shut_down();
        }
    }
}

/// The body of the thread that drives a real engine.
fn drive_for_ever(driver: &Driver) {
    let signal = Arc::new(Signal::default());
    let waker = signal.clone().into();
    loop {
        // Should a user's engine or store panic, the other requests must still finish.
        let driven = panic::catch_unwind(AssertUnwindSafe(|| driver.step(&waker)));
        if let Ok(Driven::Idle(_alarm)) = driven {
            if driver.is_stopped() {
                return;
            }
            signal.await_io(None);
        }
    }
}

impl std::fmt::Debug for Io {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Io").field(&self.0.info.name).finish()
    }
}
