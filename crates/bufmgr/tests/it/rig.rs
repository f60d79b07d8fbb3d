//! A small pool on a simulated device, and files whose pages say which they are.

use std::{
    path::PathBuf,
    pin::Pin,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    thread,
    time::Duration,
};

use bufmgr::{
    Caching, File, FileOptions, Pool, Writable, WritePolicy,
    pageio::{
        Completion, Device, Engine, EngineInfo, EngineKind, Operation, Request, Simulator, Wait,
    },
    pagestore::{self, MemoryStore, PageStore, StoreInfo, Transfer},
};

pub const PAGE: usize = 512;

pub fn page_of(stamp: u64) -> Vec<u8> {
    stamp.to_le_bytes().repeat(PAGE / 8)
}

pub fn pages(blocks: std::ops::Range<u64>) -> Vec<u8> {
    blocks.flat_map(page_of).collect()
}

pub struct Rig {
    pub pool: Pool,
    pub device: Arc<Simulator>,
    pub dir: tempfile::TempDir,
}

impl Rig {
    pub fn new(frames: usize) -> Self {
        Self::on(Device::NVME, frames)
    }

    pub fn on(device: Device, frames: usize) -> Self {
        let device = Arc::new(Simulator::new(device).with_log());
        let pool = Self::builder(frames).engine(device.clone()).build().unwrap();
        Self { pool, device, dir: tempfile::tempdir().unwrap() }
    }

    /// The pool is on the default engine, and `device` is unused.
    pub fn real(frames: usize) -> Self {
        let pool = Self::builder(frames).pin_timeout(Duration::from_secs(20)).build().unwrap();
        Self { pool, ..Self::new(1) }
    }

    /// As `real`, on an engine that shows each request to `watch` first. A request finishes only
    /// for a thread that blocks for it.
    pub fn watched(frames: usize, watch: impl Fn(&Request) + Send + Sync + 'static) -> Self {
        let engine = Arc::new(Watched(EngineKind::Sync.start().unwrap(), watch));
        let pool = Self::builder(frames).pin_timeout(Duration::from_secs(20)).engine(engine);
        Self { pool: pool.build().unwrap(), ..Self::new(1) }
    }

    pub fn builder(frames: usize) -> bufmgr::PoolBuilder {
        Pool::builder().page_size(PAGE).memory(frames * PAGE).pin_timeout(Duration::from_millis(20))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn on_disk(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn file(&self, name: &str, count: u64) -> File {
        self.pool.open(self.write(name, &pages(0..count)), read_only()).unwrap()
    }

    pub fn writable(&self, name: &str, count: u64, policy: WritePolicy) -> File<Writable> {
        self.pool.open(self.write(name, &pages(0..count)), writable(policy)).unwrap()
    }
}

struct Watched<F>(Arc<dyn Engine>, F);

impl<F: Fn(&Request) + Send + Sync + 'static> Engine for Watched<F> {
    fn info(&self) -> EngineInfo {
        self.0.info()
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        requests.iter().for_each(&self.1);
        self.0.submit(requests);
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        if wait == Wait::ForOne {
            self.0.collect(completions, wait);
        }
    }
}

/// A store in memory that calls `F` before each resize and sync, and fails if that does.
pub struct Asking<F>(pub MemoryStore, pub F);

impl<F: Fn(Operation) -> pagestore::Result<()> + Send + Sync + 'static> PageStore for Asking<F> {
    fn info(&self) -> StoreInfo {
        self.0.info()
    }

    fn length(&self) -> pagestore::Result<u64> {
        self.0.length()
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        self.0.submit(transfers);
    }

    fn resize(&self, bytes: u64) -> pagestore::Result<()> {
        self.1(Operation::SetLen).and_then(|()| self.0.resize(bytes))
    }

    fn sync(&self) -> pagestore::Result<()> {
        self.1(Operation::Sync)
    }
}

/// Turns a deadlock into a failure.
pub fn without_hanging(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        test();
    });
    let outcome = ended.recv_timeout(Duration::from_secs(15));
    assert_eq!(outcome, Err(mpsc::RecvTimeoutError::Disconnected), "the test hangs");
    thread.join().unwrap();
}

pub fn poll_once<F: Future>(future: Pin<&mut F>, waker: &Waker) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(waker))
}

/// A waker that calls `work`.
pub fn waker_of(work: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Calling<F>(F);
    impl<F: Fn()> Wake for Calling<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    Arc::new(Calling(work)).into()
}

pub fn read_only() -> FileOptions {
    FileOptions::read_only().caching(Caching::Buffered)
}

pub fn writable(policy: WritePolicy) -> FileOptions<Writable> {
    FileOptions::writable(policy).caching(Caching::Buffered)
}

/// Pins each block, checks that it holds its own number, and gives the count of hits.
pub fn touch<A: bufmgr::Access>(file: &File<A>, blocks: impl IntoIterator<Item = u64>) -> u64 {
    let client = file.pool().client();
    for block in blocks {
        assert_eq!(*client.pin(file.page(block)).unwrap().read(), page_of(block));
    }
    client.stats().hits
}

/// Uses pages so often that their next pins are announced.
pub fn heat<A: bufmgr::Access>(file: &File<A>, blocks: std::ops::Range<u64>) {
    let client = file.pool().client();
    for block in blocks.clone().cycle().take(1000 * blocks.count()) {
        drop(client.pin(file.page(block)).unwrap());
    }
}

pub fn stamp(file: &File<Writable>, block: u64, stamp: u64) {
    file.pool().pin(file.page(block)).unwrap().write().unwrap().copy_from_slice(&page_of(stamp));
}
