//! One seed's files, and the lives of the pools that use them.

use crate::{
    model::Model,
    readers::{Side, now},
    subject::Subject,
    support::{descriptors_in, directory_in_memory, stamp},
};
use bufmgr::{
    Error, FileOptions, Pool, RateLimit, ReadOnly, Writable, WritePolicy,
    pageio::{Device, Engine, Fault, Operation, Quirks, Simulator},
    pagestore,
};
use fastrand::Rng;
use std::{
    borrow::Cow, collections::BTreeMap, fmt, num::NonZero, ops::Range, path::Path, sync::Arc,
    time::Duration,
};

/// The most pins that each side holds between steps.
pub const MOST_PINS: usize = 2;
const MOST_DIRTY: usize = 3;
/// Just enough for all that can be held at once, a source's pin and the consumer's included, so
/// that a pin which finds no frame is always the pool's fault.
const LEAST_FRAMES: usize = 2 * MOST_PINS + MOST_DIRTY + 2;

/// What a run came to. Equal seeds give equal records.
#[derive(Default, PartialEq)]
pub struct Record {
    pub events: BTreeMap<Cow<'static, str>, u64>,
    /// The requests made and the virtual time, at the end of each life.
    lives: Vec<(u64, u64)>,
}

/// What may go wrong in one life. Any other error is a failure of the test.
#[derive(Debug)]
pub struct Troubles {
    pub reads: bool,
    pub writes: bool,
    pub syncs: bool,
}

pub struct World {
    pub rng: Rng,
    pub subjects: Vec<Subject>,
    pub troubles: Troubles,
    /// A file has failed for good, so the engine above would restart.
    pub doomed: bool,
    pub disk: Arc<Simulator>,
    page_size: usize,
    last_stamp: u64,
    narrate: bool,
    record: Record,
}

fn any_frames(rng: &mut Rng) -> usize {
    let spare = [0, 4, 20, 100][rng.usize(..4)];
    LEAST_FRAMES + rng.usize(..=spare)
}

/// A named device, which may also charge for each submit or complete in batches.
fn any_device(rng: &mut Rng) -> Device {
    let device = Device::NAMED[rng.usize(..Device::NAMED.len())].1;
    let mut seldom = |micros| Duration::from_micros(if rng.u8(..6) == 0 { micros } else { 0 });
    Device { submit_cost: seldom(30), completion_interval: seldom(500), ..device }
}

impl World {
    pub fn run(seed: u64, narrate: bool) -> Record {
        let directory = directory_in_memory();
        let mut rng = Rng::with_seed(seed);
        let mut world = Self {
            page_size: [512, 1024, 2048][rng.usize(..3)],
            rng,
            subjects: Vec::new(),
            troubles: Troubles { reads: false, writes: false, syncs: false },
            doomed: false,
            disk: Arc::new(Simulator::new(Device::NVME)),
            last_stamp: 0,
            narrate,
            record: Record::default(),
        };
        let no_steal = WritePolicy::NoSteal { dirty_limit: MOST_DIRTY };
        let third = [None, Some(WritePolicy::Steal), Some(no_steal)][world.rng.usize(..3)];
        for policy in [None, Some(WritePolicy::Steal), third] {
            world.add_subject(directory.path(), policy);
        }
        for _ in 0..world.rng.usize(1..=3) {
            world.live();
            assert_eq!(Arc::strong_count(&world.disk), 1, "the pool is left");
            assert_eq!(world.disk.counters().in_flight, 0, "a request is left");
            world.record.lives.push((world.disk.counters().requests, world.disk.now_ns()));
        }
        assert_eq!(descriptors_in(directory.path()), 0, "a descriptor is left");
        world.record
    }

    fn add_subject(&mut self, directory: &Path, policy: Option<WritePolicy>) {
        let exists = policy.is_none() || self.rng.u8(..4) > 0;
        let pages = if exists { self.rng.usize(1..80) } else { 0 };
        let mut bytes = vec![0; pages * self.page_size];
        bytes.chunks_mut(self.page_size).for_each(|page| stamp(page, self.new_stamp()));
        let path = directory.join(format!("file{}", self.subjects.len()));
        let subject = Subject::new(path, policy, bytes, self.page_size, &mut self.rng);
        self.note(subject.kind());
        self.subjects.push(subject);
    }

    /// Starts a pool, uses it, and ends it by a power loss or a clean shutdown.
    fn live(&mut self) {
        let pool = self.start();
        let mut fixed = Side::<ReadOnly>::open(self, &pool, Subject::read_only);
        let mut changing = Side::<Writable>::open(self, &pool, Subject::writable);
        for _ in 0..self.rng.usize(20..250) {
            match self.rng.u8(..100) {
                0..5 => self.disturb(),
                5 => self.limit_rate(fixed.files[0].1.device()),
                6 => self.limit_rate(changing.files[0].1.device()),
                7..9 => self.resize(&pool),
                9 => fixed.use_a_reader(self),
                10..35 => fixed.read(self),
                35..65 => changing.read(self),
                _ => changing.write(self),
            }
            if self.is_over() {
                break;
            }
            self.assert_no_violation();
        }

        let clean = !self.is_over() && !self.troubles.syncs && self.rng.bool();
        if clean {
            self.disk.cut_power_after(u64::MAX);
            self.disk.clear_faults();
            self.disk.set_quirks(Quirks::default());
            if self.troubles.writes {
                // A request that is bound to fail must end now. A late store could give its failure
                // to a write of the shutdown's.
                self.disk.advance(Duration::from_secs(60));
                pool.io().poll();
            }
            drop(fixed);
            changing.shut_down(self);
            self.assert_no_violation();
            self.assert_every_frame_is_free(&pool);
        } else {
            self.disk.cut_power();
            drop((fixed, changing));
            assert_eq!(pool.usage().pinned, 0, "a pin is left");
        }
        drop(pool);
        self.disk.cut_power();
        self.note(if clean { "clean shutdown" } else { "power loss" });
        self.recover();
    }

    fn start(&mut self) -> Pool {
        let rng = &mut self.rng;
        let mut one_in = |count| rng.u8(..count) == 0;
        self.troubles = Troubles { reads: one_in(3), writes: one_in(3), syncs: one_in(6) };
        let mut rate = |on: bool| if on { [0.0, 0.03, 0.3][rng.usize(..3)] } else { 0.0 };
        let quirks = Quirks {
            read_error_rate: rate(self.troubles.reads),
            write_error_rate: rate(self.troubles.writes),
            short_rate: rate(true),
            tail_rate: rate(true),
            tail: Duration::from_millis(50),
            reorder: Duration::from_millis(rng.u64(..3)),
        };
        let device = any_device(rng);
        let disk = Simulator::new(device).with_seed(rng.u64(..)).with_quirks(quirks);
        (self.disk, self.doomed) = (Arc::new(disk.with_power_loss()), false);
        if rng.u8(..3) == 0 {
            self.disk.cut_power_after(rng.u64(..300));
        }
        let frames = any_frames(rng);
        self.say(format_args!("{frames} frames on {device}, {:?}, {quirks:?}", self.troubles));
        let pool = Pool::builder().page_size(self.page_size).memory(frames * self.page_size);
        pool.engine(self.disk.clone()).build().unwrap()
    }

    fn disturb(&mut self) {
        let rng = &mut self.rng;
        let aimed = |fault: Fault, operation, rng: &mut Rng| {
            fault.on(operation).after(rng.u64(..4)).times(rng.u64(1..8))
        };
        match rng.u8(..8) {
            0 => self.disk.set_device(any_device(rng)),
            1 if self.troubles.reads => {
                let start = rng.u64(..30) * self.page_size as u64;
                let fault = Fault::io_error().bytes(start..start + 1);
                self.disk.inject(aimed(fault, Operation::Read, rng));
            }
            2 if self.troubles.writes => {
                let operation = [Operation::Write, Operation::SetLen][rng.usize(..2)];
                self.disk.inject(aimed(Fault::no_space(), operation, rng));
            }
            3 if self.troubles.writes => self.subjects[rng.usize(1..3)].model().refusals += 2,
            4 if self.troubles.syncs => {
                self.disk.inject(aimed(Fault::io_error(), Operation::Sync, rng).times(1));
            }
            _ => self.disk.advance(Duration::from_micros(1 << rng.u8(..16))),
        }
    }

    /// Sets a limit, or lifts one.
    fn limit_rate(&mut self, device: &pagestore::Device) {
        let mut rate = |rates: [u64; 4]| NonZero::new(rates[self.rng.usize(..4)]);
        let (requests_per_second, bytes_per_second) =
            (rate([0, 0, 5, 2000]), rate([0, 0, 0, 100_000]));
        device.set_rate_limit(RateLimit { requests_per_second, bytes_per_second });
        self.note("rate limit");
    }

    /// Now and then it first tries a size that what is held may not fit in.
    pub fn resize(&mut self, pool: &Pool) {
        let tiny = (self.rng.u8(..4) == 0).then(|| self.rng.usize(1..LEAST_FRAMES));
        for frames in tiny.into_iter().chain([any_frames(&mut self.rng)]) {
            self.say(format_args!("resize to {frames}"));
            let (before, bytes) = (pool.frames(), frames * self.page_size);
            let outcome =
                if self.rng.bool() { pool.resize(bytes) } else { now(pool.resize_async(bytes)) };
            assert_eq!(pool.frames(), if outcome.is_ok() { frames } else { before });
            let Err(error) = outcome else {
                self.note("pool resized");
                continue;
            };
            self.note_error(&error);
            match error {
                // A page whose write has failed is held too.
                Error::Shrink { held, .. } => assert!(
                    (frames..LEAST_FRAMES).contains(&held)
                        || self.troubles.writes
                        || self.troubles.syncs
                        || self.disk.power_is_cut()
                ),
                _ => self.excuse(&error),
            }
        }
    }

    /// Checks what is on the disk, which is then all that there is.
    fn recover(&mut self) {
        for index in 0..self.subjects.len() {
            let subject = &self.subjects[index];
            let bytes = subject.stored();
            if let (None, Some(bytes)) = (subject.policy, &bytes) {
                subject.model().check(0, bytes);
                subject.model().check_length(bytes.len() as u64);
                continue;
            }
            subject.model().check_remains(bytes.as_deref(), self.page_size);
            *subject.model() = Model::of(bytes.as_deref(), self.page_size);
            if subject.model().pages.iter().any(|page| page.is_torn()) {
                self.note("torn page");
            }
        }
    }

    fn assert_every_frame_is_free(&self, pool: &Pool) {
        let usage = pool.usage();
        assert_eq!((usage.cached, usage.pinned, usage.dirty), (0, 0, 0), "{usage:?}");
        let options = FileOptions::writable(WritePolicy::NoSteal { dirty_limit: 0 }).create();
        let file = pool.open(self.subjects[0].path.with_file_name("filler"), options).unwrap();
        let first = file.extend(pool.frames() as u64).unwrap();
        let pin = |block| pool.pin(file.page(block)).expect("a frame is lost");
        drop((first..file.page_count()).map(pin).collect::<Vec<_>>());
    }

    fn assert_no_violation(&self) {
        self.subjects.iter().for_each(|subject| assert_eq!(subject.model().violation, None));
    }

    pub fn is_over(&self) -> bool {
        self.doomed || self.disk.power_is_cut()
    }

    pub fn page_size(&self) -> usize {
        self.page_size
    }

    /// The blocks that hold `bytes`.
    pub fn blocks_of(&self, bytes: &Range<u64>) -> Range<u64> {
        let page_size = self.page_size as u64;
        if bytes.is_empty() { 0..0 } else { bytes.start / page_size..bytes.end.div_ceil(page_size) }
    }

    pub fn new_stamp(&mut self) -> u64 {
        self.last_stamp += 1;
        self.last_stamp
    }

    /// Passes an error that this life's troubles explain, and fails on any other.
    #[track_caller]
    pub fn excuse(&mut self, error: &Error) {
        let trouble = match error {
            Error::Lost { cause, .. } => return self.excuse(cause),
            Error::Read { .. } => self.troubles.reads,
            Error::Write { .. } | Error::BeforeWrite { .. } | Error::Resize { .. } => {
                self.troubles.writes
            }
            Error::Header { .. } => self.troubles.reads || self.troubles.writes,
            Error::Sync { .. } => self.troubles.syncs,
            _ => panic!("unexpected: {error}"),
        };
        assert!(trouble || self.disk.power_is_cut(), "without a cause: {error}");
        self.doomed |= matches!(error, Error::Sync { .. });
    }

    pub fn note(&mut self, event: impl Into<Cow<'static, str>>) {
        *self.record.events.entry(event.into()).or_default() += 1;
    }

    /// Counts an error by the name of its variant.
    pub fn note_error(&mut self, error: &Error) {
        self.say(format_args!("  {error}"));
        let text = format!("{error:?}");
        self.note(format!("error: {}", text.split(' ').next().unwrap()));
    }

    pub fn say(&self, step: fmt::Arguments<'_>) {
        if self.narrate {
            println!("{step}");
        }
    }
}
