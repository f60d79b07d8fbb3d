//! Mixed loads: point reads beside scans, checkpoints and idle streams.

mod actors;
mod runner;
mod stage;
mod work;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use bufmgr::{Error, File, Label, Priority, Writable};
use fastrand::Rng;

use self::actors::{Scan, point_reads};
use self::runner::{Runner, Running};
pub use self::stage::Stage;
pub use self::work::PhaseWork;

/// An idle stream has used this many pages, and so has as many again read ahead.
const PAGES_BEFORE_IDLING: usize = 8;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

/// The order in which a scan takes a file's pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ScanOrder {
    /// From a place of its own, forwards.
    #[default]
    Sequential,
    /// Each page once, at random.
    Random,
}

/// One reader of single random pages, and what runs beside it.
#[derive(Clone)]
pub struct Mix<'a> {
    /// How many scans. They start in turn.
    pub scans: usize,
    /// Their order.
    pub order: ScanOrder,
    /// Their priority, and the checkpoints'.
    pub priority: Priority,
    /// A scratch file in the same pool, to change and flush again and again.
    pub checkpoint: Option<File<Writable>>,
    /// Streams that have read ahead, and then stand still.
    pub idle_streams: usize,
    /// How long each phase is measured for. It first has half as long to settle.
    pub time: Duration,
    /// Whether the others run by themselves before the point reads join them. If not, the point
    /// reads are there from the start, and the pool never sees the others alone.
    pub others_first: bool,
    /// Chooses the pages.
    pub seed: u64,
    /// The pool's engine, if it is simulated. Actors are then tasks; otherwise they are threads.
    pub stage: Option<&'a Stage>,
}

/// What was measured while some of the actors ran.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Phase {
    /// How long it lasted, on the pool's clock.
    pub elapsed: Duration,
    /// What each point read took, in ascending order.
    pub latencies: Vec<Duration>,
    /// Pages a second, for each scan.
    pub scan_rates: Vec<f64>,
    /// Pages a second, while a checkpoint was writing.
    pub checkpoint_rate: f64,
    /// The part of the time that a simulated device was busy.
    pub busy: Option<f64>,
}

/// The phases of a mixed load.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MixOutcome {
    /// The point reads by themselves.
    pub point_reads_alone: Phase,
    /// The scans and checkpoints by themselves, if they came first.
    pub others_alone: Option<Phase>,
    /// All of them.
    pub together: Phase,
}

impl MixOutcome {
    /// A point read's [latency](Phase::latency) beside the others, as a multiple of the same alone.
    pub fn slowdown(&self, quantile: f64) -> f64 {
        self.together.latency(quantile).div_duration_f64(self.point_reads_alone.latency(quantile))
    }
}

impl Phase {
    /// The latency that this part of the point reads stayed within; zero if there were none.
    pub fn latency(&self, quantile: f64) -> Duration {
        let index = (self.latencies.len().saturating_sub(1) as f64 * quantile).round();
        self.latencies.get(index as usize).copied().unwrap_or_default()
    }

    /// Point reads a second.
    pub fn point_read_rate(&self) -> f64 {
        self.latencies.len() as f64 / self.elapsed.as_secs_f64()
    }

    /// Pages a second of all scans and checkpoints together.
    pub fn others_rate(&self) -> f64 {
        self.scan_rates.iter().sum::<f64>() + self.checkpoint_rate
    }

    /// The fastest scan's rate as a multiple of the slowest's; 1 if there are none.
    pub fn unevenness(&self) -> f64 {
        let rates = || self.scan_rates.iter().copied();
        rates()
            .reduce(f64::max)
            .zip(rates().reduce(f64::min))
            .map_or(1.0, |(most, least)| most / least)
    }
}

impl Default for Mix<'_> {
    fn default() -> Self {
        Self {
            scans: 1,
            order: ScanOrder::default(),
            priority: Priority::default(),
            checkpoint: None,
            idle_streams: 0,
            time: Duration::from_secs(1),
            others_first: true,
            seed: 0,
            stage: None,
        }
    }
}

/// The actors that are at work.
#[derive(Default)]
struct Actors {
    point_reads: Option<Running>,
    scans: Vec<Running>,
    checkpoints: Option<Running>,
}

impl Mix<'_> {
    /// Runs the phases in turn on `file`, which should be several times as large as its pool.
    /// The actors' [labels](Label) are `point reads`, `scans`, `checkpoint` and `idle`.
    ///
    /// # Errors
    /// The first that any actor meets. An empty file is [`Error::PastEnd`].
    pub fn run(&self, file: &File) -> Result<MixOutcome, Error> {
        drop(Label::new("point reads").scope(|| file.pool().pin(file.page(0)))?);
        let mut rng = Rng::with_seed(self.seed);
        let mut scan =
            || Scan { order: self.order, priority: self.priority, first: 0, seed: rng.u64(..) };
        let mut idle = Vec::new();
        for _ in 0..self.idle_streams {
            let scan = Scan { order: ScanOrder::Random, ..scan() };
            let mut stream = Label::new("idle").scope(|| scan.stream(file));
            (0..PAGES_BEFORE_IDLING).try_for_each(|_| stream.next_page().map(drop))?;
            idle.push(stream);
        }

        let mut runner = Runner { pool: file.pool(), stage: self.stage, staged_checkpoint: None };
        let start_point_reads =
            |runner: &Runner<'_>, seed| {
                Some(runner.start("point reads", |pace, meter| {
                    point_reads(file.clone(), seed, pace, meter)
                }))
            };
        let mut actors =
            Actors { point_reads: start_point_reads(&runner, !self.seed), ..Actors::default() };
        let point_reads_alone = self.measure(&mut runner, &actors)?;
        actors.point_reads.take_if(|_| self.others_first);

        for nth in 0..self.scans as u64 {
            let scan = Scan { first: file.page_count() / self.scans as u64 * nth, ..scan() };
            actors
                .scans
                .push(runner.start("scans", |pace, meter| scan.run(file.clone(), pace, meter)));
            runner.pass(self.time / 4 / self.scans as u32)?;
        }
        let scratch = self.checkpoint.as_ref().map(|it| it.with_priority(self.priority));
        actors.checkpoints =
            scratch.map(|it| runner.start_checkpoints(it, Rng::with_seed(self.seed)));
        let mut others_alone = None;
        if self.others_first {
            others_alone = Some(self.measure(&mut runner, &actors)?);
            actors.point_reads = start_point_reads(&runner, self.seed ^ 1);
        }
        let together = self.measure(&mut runner, &actors)?;
        Ok(MixOutcome { point_reads_alone, others_alone, together })
    }

    fn measure(&self, runner: &mut Runner<'_>, actors: &Actors) -> Result<Phase, Error> {
        let all = || actors.point_reads.iter().chain(&actors.scans).chain(&actors.checkpoints);
        let take_latencies = || {
            let take = |it: &Running| std::mem::take(&mut *lock(&it.meter.latencies));
            actors.point_reads.as_ref().map(take).unwrap_or_default()
        };
        let busy_ns = || self.stage.map(|stage| stage.simulator().counters().busy_ns);
        runner.pass(self.time / 2)?;
        take_latencies();
        for Running { meter, .. } in all() {
            meter.pages.store(0, Relaxed);
            meter.busy_ns.store(0, Relaxed);
        }
        let (start_ns, busy_before_ns) = (runner.pool.now_ns(), busy_ns());
        runner.pass(self.time)?;
        let elapsed = Duration::from_nanos(runner.pool.now_ns() - start_ns);
        let rate = |it: &Running, time: Duration| {
            it.meter.pages.load(Relaxed) as f64 / time.as_secs_f64().max(1e-9)
        };
        let writing = |it: &Running| rate(it, Duration::from_nanos(it.meter.busy_ns.load(Relaxed)));
        let mut phase = Phase {
            elapsed,
            scan_rates: actors.scans.iter().map(|it| rate(it, elapsed)).collect(),
            checkpoint_rate: actors.checkpoints.as_ref().map_or(0.0, writing),
            busy: busy_ns()
                .zip(busy_before_ns)
                .map(|(now, then)| (now - then) as f64 / elapsed.as_nanos() as f64),
            latencies: take_latencies(),
        };
        phase.latencies.sort_unstable();
        all().try_for_each(Running::check)?;
        Ok(phase)
    }
}
