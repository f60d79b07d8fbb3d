//! A store in memory that completes its transfers in any order, and holds the pool to the rules of
//! [`PageStore`].
//!
//! Nothing happens in virtual time but the simulator's requests. So each transfer starts one on a
//! small file, the clock, and each of those that ends takes along a transfer that is picked at
//! random. The store so shares the simulator's delays, errors and power losses.

use crate::{model::Model, subject::lock};
use bufmgr::{
    Locking, Pool,
    pageio::Mode,
    pagestore::{
        Buffer, Direction, LocalFile, LocalOptions, MemoryStore, PageStore, Result, StoreInfo,
        Transfer,
    },
};
use fastrand::Rng;
use std::{
    ops::Range,
    path::Path,
    sync::{Arc, Mutex},
};

const CLOCK_BYTES: usize = 512;

pub struct LateStore {
    memory: MemoryStore,
    clock: LocalFile,
    pending: Arc<Mutex<Pending>>,
    model: Arc<Mutex<Model>>,
}

struct Pending {
    reads: Vec<Transfer>,
    writes: Vec<Transfer>,
    rng: Rng,
}

impl Pending {
    fn of(&mut self, direction: Direction) -> &mut Vec<Transfer> {
        if direction == Direction::Read { &mut self.reads } else { &mut self.writes }
    }
}

fn bytes_of(transfer: &Transfer) -> Range<u64> {
    transfer.offset()..transfer.offset() + transfer.len() as u64
}

impl LateStore {
    /// Its clock is the file at `path`.
    pub fn new(
        pool: &Pool,
        path: &Path,
        memory: MemoryStore,
        model: Arc<Mutex<Model>>,
        seed: u64,
    ) -> Self {
        std::fs::write(path, [0; CLOCK_BYTES]).unwrap();
        let mut options = LocalOptions::new(CLOCK_BYTES);
        (options.mode, options.locking) = (Mode::Write, Locking::Off);
        let clock = LocalFile::open(pool.io(), path, options).unwrap();
        let pending = Pending { reads: Vec::new(), writes: Vec::new(), rng: Rng::with_seed(seed) };
        Self { memory, clock, pending: Arc::new(pending.into()), model }
    }

    fn forbid_writes_in(&self, bytes: Range<u64>, what: &str) {
        let overlaps = |it: Range<u64>| it.start < bytes.end && bytes.start < it.end;
        if lock(&self.pending).writes.iter().map(bytes_of).any(overlaps) {
            lock(&self.model).violation = Some(format!("{what} meets a write within {bytes:?}"));
        }
    }

    /// A request for the clock, whose end is that of some transfer in the same direction.
    fn tick(&self, direction: Direction) -> Transfer {
        let (memory, pending) = (self.memory.clone(), self.pending.clone());
        Transfer::new(direction, 0, Buffer::zeroed(CLOCK_BYTES), move |outcome, _| {
            let mut pending = lock(&pending);
            let (pick, way) = (pending.rng.usize(..), pending.rng.u8(..3));
            let transfers = pending.of(direction);
            let transfer = transfers.swap_remove(pick % transfers.len());
            drop(pending);
            match (outcome, way) {
                (Ok(_), _) => memory.run(transfer),
                (Err(_), 0) => drop(transfer),
                (Err(error), 1) => transfer.complete(Err(error)),
                (Err(error), _) => memory.run(transfer.then(|it, _| it.complete(Err(error)))),
            }
        })
    }
}

impl PageStore for LateStore {
    fn info(&self) -> StoreInfo {
        self.memory.info()
    }

    fn length(&self) -> Result<u64> {
        self.memory.length()
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        let mut ticks = Vec::new();
        for transfer in transfers {
            let direction = transfer.direction();
            if direction == Direction::Write {
                self.forbid_writes_in(bytes_of(&transfer), "a write");
            }
            lock(&self.pending).of(direction).push(transfer);
            ticks.push(self.tick(direction));
        }
        self.forbid_writes_in(self.length().unwrap()..u64::MAX, "the store's end");
        self.clock.submit(ticks);
    }

    fn resize(&self, bytes: u64) -> Result<()> {
        self.forbid_writes_in(bytes..u64::MAX, "a truncation");
        self.memory.resize(bytes)
    }

    fn sync(&self) -> Result<()> {
        self.clock.sync()
    }

    fn remove(&self) -> Result<()> {
        self.forbid_writes_in(0..u64::MAX, "a removal");
        self.memory.remove()
    }

    fn close(&self) {
        self.forbid_writes_in(0..u64::MAX, "a close");
    }
}
