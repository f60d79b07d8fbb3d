//! A tiny pool over a store in memory. Each page is one byte repeated, at first its block number.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bufmgr::{
    Access, File, FileOptions, Pool, Result, Writable, WritePolicy,
    pageio::{Device, Simulator},
    pagestore::{self, Direction, Estimate, PageStore, StoreInfo, Transfer},
};
use loom::{
    sync::{Mutex, MutexGuard},
    thread::{self, JoinHandle},
};

const PAGE: usize = 512;
const PAGES: u8 = 24;

pub struct Disk {
    pub pages: Vec<u8>,
    /// What a power loss would leave.
    pub durable: Vec<u8>,
    pub reads: usize,
    /// The next transfer of this kind fails.
    pub fail_next: Option<Direction>,
    /// What a pool is told of its speed, when it opens a file.
    pub guess: Option<Estimate>,
    /// While this is `Some`, transfers wait in it, each with the pages as they were when it came.
    held: Option<Vec<(Transfer, Vec<u8>)>>,
}

/// As unhelpful as a store may be: a read or a sync sees the pages as they were when it began, a
/// write lands only as it ends, and other threads may run in between.
#[derive(Clone)]
pub struct Store(Arc<Mutex<Disk>>);

impl Store {
    fn disk(&self) -> MutexGuard<'_, Disk> {
        self.0.lock().unwrap()
    }

    /// Keeps transfers in flight from now on, until [`release`](Self::release).
    pub fn hold(&self) {
        self.disk().held = Some(Vec::new());
    }

    /// Completes them on this thread, newest first.
    pub fn release(&self) {
        let held = self.disk().held.take();
        held.into_iter().flatten().rev().for_each(|(it, before)| self.finish(it, &before));
    }

    /// Completes the newest of them on this thread, and goes on holding the others.
    pub fn release_newest(&self) {
        let (transfer, before) = self.disk().held.as_mut().and_then(Vec::pop).unwrap();
        self.finish(transfer, &before);
    }

    pub fn transfers_held(&self) -> usize {
        self.disk().held.as_ref().map_or(0, Vec::len)
    }

    fn finish(&self, mut transfer: Transfer, before: &[u8]) {
        let result = self.disk().carry_out(&mut transfer, before);
        transfer.complete(result);
    }
}

impl PageStore for Store {
    fn info(&self) -> StoreInfo {
        let mut info = StoreInfo::new("loom").writable();
        info.first_guess = self.disk().guess;
        info
    }

    fn length(&self) -> pagestore::Result<u64> {
        Ok((self.disk().pages.len() * PAGE) as u64)
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        let mut disk = self.disk();
        let begun: Vec<_> = transfers.into_iter().map(|it| (it, disk.pages.clone())).collect();
        if let Some(held) = &mut disk.held {
            return held.extend(begun);
        }
        drop(disk);
        begun.into_iter().rev().for_each(|(it, before)| self.finish(it, &before));
    }

    fn resize(&self, bytes: u64) -> pagestore::Result<()> {
        self.disk().pages.resize(bytes as usize / PAGE, 0);
        Ok(())
    }

    fn sync(&self) -> pagestore::Result<()> {
        let before = self.disk().pages.clone();
        self.disk().durable = before;
        Ok(())
    }
}

impl Disk {
    fn carry_out(&mut self, transfer: &mut Transfer, before: &[u8]) -> pagestore::Result<usize> {
        let (direction, first) = (transfer.direction(), transfer.offset() as usize / PAGE);
        if self.fail_next.take_if(|failing| *failing == direction).is_some() {
            return Err(std::io::Error::other("injected").into());
        }
        self.reads += usize::from(direction == Direction::Read);
        let mut moved = 0;
        for (block, page) in (first..).zip(transfer.parts_mut().flat_map(|it| it.chunks_mut(PAGE)))
        {
            match (direction, before.get(block)) {
                (Direction::Read, Some(&stamp)) => page.fill(stamp),
                (Direction::Read, None) => break,
                (Direction::Write, _) => self.pages[block] = stamp_of(page),
            }
            moved += PAGE;
        }
        Ok(moved)
    }
}

pub struct World {
    pub pool: Pool,
    pub store: Store,
}

impl World {
    pub fn disk(&self) -> MutexGuard<'_, Disk> {
        self.store.disk()
    }

    pub fn open<A: Access>(&self, options: FileOptions<A>) -> File<A> {
        self.pool.attach(self.store.clone(), options).unwrap()
    }

    pub fn read_only(&self) -> File {
        self.open(FileOptions::read_only())
    }

    pub fn steal(&self) -> File<Writable> {
        self.open(FileOptions::writable(WritePolicy::Steal))
    }
}

/// Runs `test` in every order, on a pool of `frames`, and checks that it leaves no pin.
pub fn model(frames: usize, test: fn(&World)) {
    explore(0, frames, test);
}

/// As `model`, with one preemption less, for a test whose many waits give it switches enough.
pub fn long_model(frames: usize, test: fn(&World)) {
    explore(1, frames, test);
}

fn explore(fewer_preemptions: usize, frames: usize, test: fn(&World)) {
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 100_000;
    let preemptions = builder.preemption_bound.unwrap_or(2);
    builder.preemption_bound = Some(preemptions.saturating_sub(fewer_preemptions));
    let executions = Arc::new(AtomicU64::new(0));
    let counted = executions.clone();
    builder.check(move || {
        counted.fetch_add(1, Relaxed);
        let run = move || {
            let pages: Vec<u8> = (0..PAGES).collect();
            let disk = Disk {
                durable: pages.clone(),
                pages,
                reads: 0,
                fail_next: None,
                guess: None,
                held: None,
            };
            // On a simulated engine the pool starts no real thread, which loom could not see.
            let engine = Arc::new(Simulator::new(Device::NVME));
            let pool = Pool::builder().page_size(PAGE).memory(frames * PAGE).engine(engine);
            let pool = pool.pin_timeout(Duration::from_secs(3600)).build().unwrap();
            let world = World { pool, store: Store(Arc::new(Mutex::new(disk))) };
            test(&world);
            assert_eq!(world.pool.usage().pinned, 0);
        };
        spawn(run).join().unwrap();
    });
    println!("{} executions", executions.load(Relaxed));
}

/// Loom's own stacks are too small for a pool.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 15).spawn(work).unwrap()
}

/// Runs `first` and `second` on two threads, each with a handle of `file`.
pub fn race<A: Access, T, U: Send + 'static>(
    file: &File<A>,
    first: impl FnOnce(&File<A>) -> T,
    second: impl FnOnce(&File<A>) -> U + Send + 'static,
) -> (T, U) {
    let other = file.clone();
    let second = spawn(move || second(&other));
    (first(file), second.join().unwrap())
}

pub fn stamp_of(page: &[u8]) -> u8 {
    assert!(page.iter().all(|&byte| byte == page[0]), "the page is torn");
    page[0]
}

pub fn read<A: Access>(file: &File<A>, block: u64) -> Result<u8> {
    Ok(stamp_of(&file.pool().client().pin(file.page(block))?.read()))
}

/// Uses a page until its pins are announced. Others are read in between, so that it proves hot.
pub fn heat<A: Access>(file: &File<A>, block: u64) {
    assert!(try_to_heat(file, block));
}

/// As `heat`, where another thread may get in the way. Says whether it has worked.
pub fn try_to_heat<A: Access>(file: &File<A>, block: u64) -> bool {
    let is_announced = |other| {
        read(file, other).unwrap();
        (0..4).any(|_| file.pool().pin(file.page(block)).unwrap().is_announced())
    };
    (12..u64::from(PAGES)).any(is_announced)
}

/// Adds ten to a page's stamp.
pub fn bump(file: &File<Writable>, block: u64) -> Result<()> {
    let page = file.pool().pin(file.page(block))?;
    page.write()?.iter_mut().for_each(|byte| *byte += 10);
    Ok(())
}
