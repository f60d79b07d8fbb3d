//! A tiny pool over a disk in memory. Each page is one byte repeated, at first its block number.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bufmgr::{
    Access, Caching, File, FileOptions, Pool, Result, Writable, WritePolicy,
    pageio::{Completion, Engine, EngineInfo, Operation, Request, Wait},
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
    /// The next request of this kind fails.
    pub fail_next: Option<Operation>,
    /// Each with the pages as they were when it was submitted.
    queue: VecDeque<(Request, Vec<u8>)>,
}

/// As unhelpful as a device may be: a read or a sync sees the disk as it was at the submit, and
/// nothing moves until a thread blocks for it, newest first.
pub struct Device(Mutex<Disk>);

impl Engine for Device {
    fn info(&self) -> EngineInfo {
        EngineInfo { name: "loom", simulated: false, max_depth: 8, fallback: None }
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        let mut disk = self.0.lock().unwrap();
        for request in requests.drain(..) {
            let pages = disk.pages.clone();
            disk.queue.push_back((request, pages));
        }
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        if wait == Wait::ForOne {
            let mut disk = self.0.lock().unwrap();
            let (request, before) = disk.queue.pop_back().expect("the pool waits for no request");
            completions.push(disk.run(request, before));
        }
    }

    fn now_ns(&self) -> u64 {
        0
    }
}

impl Disk {
    fn run(&mut self, mut request: Request, before: Vec<u8>) -> Completion {
        let (operation, first) = (request.operation(), request.offset() as usize / PAGE);
        if self.fail_next.take_if(|failing| *failing == operation).is_some() {
            return request.complete(Err(std::io::Error::other("injected").into()));
        }
        let is_directory = request.file().path().extension().is_none();
        let parts = request.buffer_mut().into_iter().flat_map(|buffer| buffer.parts_mut());
        let pages: Vec<_> = parts.flat_map(|part| part.chunks_mut(PAGE)).collect();
        let mut moved = 0;
        match operation {
            Operation::Read => {
                self.reads += 1;
                for (page, &stamp) in pages.into_iter().zip(before.iter().skip(first)) {
                    page.fill(stamp);
                    moved += PAGE;
                }
            }
            Operation::Write => {
                for (block, page) in (first..).zip(pages) {
                    self.pages[block] = stamp_of(page);
                    moved += PAGE;
                }
            }
            Operation::Sync if is_directory => {}
            Operation::Sync => self.durable = before,
            Operation::SetLen => self.pages.resize(first, 0),
        }
        request.complete(Ok(moved))
    }
}

pub struct World {
    pub pool: Pool,
    device: Arc<Device>,
    /// A real file, for its size only.
    path: PathBuf,
}

impl World {
    pub fn disk(&self) -> MutexGuard<'_, Disk> {
        self.device.0.lock().unwrap()
    }

    pub fn open<A: Access>(&self, options: FileOptions<A>) -> File<A> {
        self.pool.open(&self.path, options.caching(Caching::Buffered)).unwrap()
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
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file.pages");
    std::fs::write(&path, vec![0; PAGES as usize * PAGE]).unwrap();
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 100_000;
    let preemptions = builder.preemption_bound.unwrap_or(2);
    builder.preemption_bound = Some(preemptions.saturating_sub(fewer_preemptions));
    let executions = Arc::new(AtomicU64::new(0));
    let counted = executions.clone();
    builder.check(move || {
        counted.fetch_add(1, Relaxed);
        let path = path.clone();
        let run = move || {
            let pages: Vec<u8> = (0..PAGES).collect();
            let (durable, queue) = (pages.clone(), VecDeque::new());
            let disk = Disk { pages, durable, reads: 0, fail_next: None, queue };
            let device = Arc::new(Device(Mutex::new(disk)));
            let pool = Pool::builder().page_size(PAGE).memory(frames * PAGE).engine(device.clone());
            let pool = pool.pin_timeout(Duration::from_secs(3600)).build().unwrap();
            let world = World { pool, device, path };
            test(&world);
            assert_eq!(world.pool.usage().pinned, 0);
        };
        spawn(run).join().unwrap();
    });
    println!("{} executions", executions.load(Relaxed));
}

/// Loom's own stacks are too small for a pool.
fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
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

/// Adds ten to a page's stamp.
pub fn bump(file: &File<Writable>, block: u64) -> Result<()> {
    let page = file.pool().pin(file.page(block))?;
    page.write()?.iter_mut().for_each(|byte| *byte += 10);
    Ok(())
}
