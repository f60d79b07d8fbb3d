//! Real threads and tasks on a tiny pool, on every engine: readers, writers, streams, checkpoints,
//! truncation, reopening, resizing and a store with its own thread, all at once. `.ci/deep` also
//! runs it under the sanitizers.
//!
//! `FOREREAD_STRESS_ROUNDS` sets how long it runs, and `FOREREAD_SEED` what each worker does; the
//! order of their steps is the scheduler's.
#![cfg(not(loom))]

use std::{
    os::unix::fs::FileExt,
    path::Path,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    task::{Context, Waker},
    thread,
    time::Duration,
};

use bufmgr::{
    EngineKind, Error, File, FileOptions, HookError, Pool, Upgrade, Writable, WritePolicy,
    pagestore::{self, MemoryStore, PageStore, StoreInfo, Transfer},
};
use fastrand::Rng;
use read_stream::{RangeStream, ReadStream};

const PAGE: usize = 512;
const FRAMES: usize = 48;
const FIXED_PAGES: u64 = 300;
const SHARED_PAGES: u64 = 40;
const CHURNED_PAGES: u64 = 24;

/// A page is one word repeated: its version above its block.
fn page_of(block: u64, version: u64) -> Vec<u8> {
    (version << 32 | block).to_le_bytes().repeat(PAGE / 8)
}

/// The version of a whole page of `block`. A page that was never written has version 0.
fn version_of(block: u64, page: &[u8]) -> u64 {
    let word = u64::from_le_bytes(page[..8].try_into().unwrap());
    assert!(page[8..] == page[..PAGE - 8], "block {block} is torn");
    assert!(word == 0 || word as u32 as u64 == block, "block {block} holds {word:x}");
    word >> 32
}

fn is_whole(block: u64, page: &[u8]) -> Result<(), HookError> {
    version_of(block, page);
    Ok(())
}

fn steal() -> FileOptions<Writable> {
    FileOptions::writable(WritePolicy::Steal).create().verify(is_whole).before_write(is_whole)
}

/// Repeats an operation that other threads' pins can refuse.
fn despite_pins(operation: impl Fn() -> bufmgr::Result<()>) {
    while let Err(error) = operation() {
        assert!(matches!(error, Error::Pinned { .. }), "{error}");
        thread::sleep(Duration::from_micros(50));
    }
}

/// A read-only store whose own thread completes its reads, the newest first.
struct Remote(mpsc::Sender<Vec<Transfer>>);

impl Remote {
    fn new(bytes: Vec<u8>) -> Self {
        let (memory, (reads, queue)) = (MemoryStore::new("remote", bytes), mpsc::channel());
        thread::spawn(move || {
            while let Ok(first) = queue.recv() {
                let batch: Vec<Transfer> =
                    [first].into_iter().chain(queue.try_iter()).flatten().collect();
                batch.into_iter().rev().for_each(|read| memory.run(read));
            }
        });
        Self(reads)
    }
}

impl PageStore for Remote {
    fn info(&self) -> StoreInfo {
        StoreInfo::new("remote")
    }

    fn length(&self) -> pagestore::Result<u64> {
        Ok(FIXED_PAGES * PAGE as u64)
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        self.0.send(transfers).unwrap();
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

struct World {
    pool: Pool,
    /// Read-only, at version 1.
    fixed: File,
    /// The same pages, which its store has inverted.
    remote: File,
    shared: File<Writable>,
    /// The versions in `shared`, changed under the latch. Relaxed, so as to hide no race.
    versions: Vec<AtomicU64>,
    /// In segments, and resized by one worker.
    churned: File<Writable>,
    dir: tempfile::TempDir,
}

impl World {
    fn new(engine: EngineKind) -> Self {
        let pool = Pool::builder().page_size(PAGE).memory(FRAMES * PAGE).io(engine);
        let pool = pool.pin_timeout(Duration::from_secs(60)).build().unwrap();
        let dir = tempfile::tempdir().unwrap();
        let path = |name| dir.path().join(name);
        let mut pages: Vec<u8> = (0..FIXED_PAGES).flat_map(|block| page_of(block, 1)).collect();
        std::fs::write(path("fixed"), &pages).unwrap();
        let fixed = pool.open(path("fixed"), FileOptions::read_only().verify(is_whole)).unwrap();
        invert(&mut pages);
        let decoded = FileOptions::read_only().decode(|_, page| {
            invert(page);
            Ok(())
        });
        let remote = pool.attach(Remote::new(pages), decoded.verify(is_whole)).unwrap();
        let shared = pool.open(path("shared"), steal()).unwrap();
        shared.extend(SHARED_PAGES).unwrap();
        let churned = pool.open(path("churned"), steal().segment_pages(8)).unwrap();
        let versions = (0..SHARED_PAGES).map(|_| AtomicU64::new(0)).collect();
        Self { pool, fixed, remote, shared, versions, churned, dir }
    }

    /// The page is latched.
    fn check_shared(&self, block: u64, page: &[u8]) {
        assert_eq!(version_of(block, page), self.versions[block as usize].load(Relaxed));
    }

    fn bump(&self, block: u64, page: &mut [u8]) {
        self.check_shared(block, page);
        let version = self.versions[block as usize].fetch_add(1, Relaxed) + 1;
        page.copy_from_slice(&page_of(block, version));
    }

    fn pin_pages(&self, random: &mut Rng) {
        let client = self.pool.client();
        for _ in 0..40 {
            // A few hot pages, for combined reads to move out of their way.
            let block = random.u64(..6) * 50;
            let hot = client.pin(self.fixed.page(block)).unwrap();
            let shared = random.u64(..SHARED_PAGES);
            self.check_shared(shared, &client.pin(self.shared.page(shared)).unwrap().read());
            assert_eq!(version_of(block, &hot.into_owned()), 1);
        }
    }

    fn change_pages(&self, random: &mut Rng) {
        let client = self.pool.client();
        for _ in 0..40 {
            let among = if random.bool() { 2 } else { SHARED_PAGES };
            let block = random.u64(..among);
            self.bump(block, &mut client.pin(self.shared.page(block)).unwrap().write().unwrap());
        }
    }

    /// Reads one page so often that its pins are announced, and then changes it through an upgrade.
    fn read_and_upgrade(&self, random: &mut Rng) {
        let (client, block) = (self.pool.client(), SHARED_PAGES - 1);
        let latch = || client.pin(self.shared.page(block)).unwrap().into_read().unwrap();
        (0..random.usize(..600)).for_each(|_| self.check_shared(block, &latch()));
        if let Upgrade::Granted(mut page) = latch().upgrade().unwrap() {
            self.bump(block, &mut page);
            self.check_shared(block, &page.downgrade());
        }
    }

    /// Takes ranges with gaps between them, and keeps each while it takes the next.
    fn stream_ranges(&self, random: &mut Rng) {
        let blocks = (random.u64(..FIXED_PAGES)..FIXED_PAGES - 1).step_by(3).take(20);
        let two_pages = |block| self.remote.range(block * PAGE as u64..(block + 2) * PAGE as u64);
        let mut stream = RangeStream::new(&self.pool, blocks.map(|it| (two_pages(it), it)));
        let mut last = None;
        while let Some(range) = stream.next_range().unwrap() {
            if let Some((bytes, block)) = last.replace(range) {
                assert!(bytes == [page_of(block, 1), page_of(block + 1, 1)].concat());
            }
        }
    }

    fn resize(&self, random: &mut Rng) {
        self.pool.resize(random.usize(FRAMES..2 * FRAMES) * PAGE).unwrap();
        self.pin_pages(random);
    }

    /// Mostly leaves reads in flight behind.
    fn stream_pages(&self, random: &mut Rng) {
        let blocks = random.u64(..FIXED_PAGES)..FIXED_PAGES;
        let mut stream = ReadStream::new(&self.pool, blocks.map(|it| (self.fixed.page(it), it)));
        for _ in 0..random.usize(..100) {
            let Some((page, block)) = stream.next_page().unwrap() else { break };
            assert_eq!(version_of(block, &page), 1);
        }
        let blocks = (0..SHARED_PAGES).rev();
        let mut stream = ReadStream::new(&self.pool, blocks.map(|it| (self.shared.page(it), it)));
        while let Some((page, block)) = stream.next_page().unwrap() {
            self.check_shared(block, &page.read());
        }
    }

    fn stream_churned_pages(&self, _: &mut Rng) {
        let pages = (0..CHURNED_PAGES).map(|block| (self.churned.page(block), block));
        let mut stream = ReadStream::batch(&self.pool, pages);
        loop {
            match stream.next_page() {
                Ok(Some((page, block))) => _ = version_of(block, &page.read()),
                Ok(None) => return,
                Err(error) => assert!(matches!(error, Error::PastEnd { .. }), "{error}"),
            }
        }
    }

    fn checkpoint(&self, random: &mut Rng) {
        let before: Vec<u64> = self.versions.iter().map(|it| it.load(Relaxed)).collect();
        if random.u8(..4) == 0 { self.pool.checkpoint() } else { self.shared.flush() }.unwrap();
        for (block, before) in (0..).zip(before) {
            assert!(version_on_disk(self.shared.path(), block) >= before, "block {block} lags");
        }
    }

    fn churn(&self, random: &mut Rng) {
        let (file, client) = (&self.churned, self.pool.client());
        let kept = random.u64(..=file.page_count());
        despite_pins(|| file.truncate(kept));
        assert_eq!(file.extend(CHURNED_PAGES - kept).unwrap(), kept);
        let versions: Vec<u64> = (kept..CHURNED_PAGES).map(|_| random.u64(..3)).collect();
        for (block, &version) in (kept..).zip(&versions).filter(|(_, version)| **version > 0) {
            let fill = |page: &mut [u8]| page.copy_from_slice(&page_of(block, version));
            drop(client.overwrite(file.page(block), fill).unwrap());
        }
        if random.bool() {
            file.flush().unwrap();
            despite_pins(|| file.invalidate(..));
        }
        for (block, version) in (kept..).zip(versions) {
            assert_eq!(version_of(block, &client.pin(file.page(block)).unwrap().read()), version);
        }
    }

    fn reopen(&self, random: &mut Rng) {
        let path = self.dir.path().join("reopened");
        let (file, client) = (self.pool.open(&path, steal()).unwrap(), self.pool.client());
        file.extend(8 - file.page_count()).unwrap();
        let (block, version) = (random.u64(..8), random.u64(1..1 << 20));
        let page = client.pin(file.page(block)).unwrap();
        page.write().unwrap().copy_from_slice(&page_of(block, version));
        drop(page);
        client.prefetch(file.page(0), 8);
        if random.bool() {
            despite_pins(|| file.close());
        }
        drop(file);
        assert_eq!(version_on_disk(&path, block), version);
    }

    async fn work_as_a_task(&self, random: &mut Rng) {
        let pages: Vec<_> = (0..20).map(|_| random.u64(..SHARED_PAGES)).collect();
        let pages = pages.into_iter().map(|block| (self.shared.page(block), block));
        let mut stream = ReadStream::new(&self.pool, pages);
        while let Some((page, block)) = stream.next_page_async().await.unwrap() {
            self.bump(block, &mut page.write_async().await.unwrap());
            let block = random.u64(..FIXED_PAGES);
            let mut other = pin!(self.pool.pin_async(self.fixed.page(block)));
            if random.bool() {
                assert_eq!(version_of(block, &other.await.unwrap()), 1);
            } else {
                let _given_up = other.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            }
        }
    }
}

/// Looks at the version alone, since a later write may be under way.
fn version_on_disk(path: &Path, block: u64) -> u64 {
    let mut version = [0; 4];
    let file = std::fs::File::open(path).unwrap();
    file.read_exact_at(&mut version, block * PAGE as u64 + 4).unwrap();
    u32::from_le_bytes(version).into()
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

#[test]
fn threads_and_tasks_share_a_tiny_pool() {
    let (seed, rounds) = (setting("FOREREAD_SEED", 0), setting("FOREREAD_STRESS_ROUNDS", 20));
    let mut seeds = Rng::with_seed(seed);
    for engine in EngineKind::built().filter(|engine| engine.start().is_ok()) {
        println!("seed {seed}, {rounds} rounds, engine {engine}");
        let world = Arc::new(World::new(engine));
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let tasks = [(); 3].map(|()| {
            let (world, mut random) = (world.clone(), seeds.fork());
            runtime.spawn(async move {
                for _ in 0..rounds {
                    world.work_as_a_task(&mut random).await;
                }
            })
        });
        thread::scope(|scope| {
            for work in [
                World::pin_pages,
                World::pin_pages,
                World::change_pages,
                World::change_pages,
                World::stream_pages,
                World::stream_pages,
                World::read_and_upgrade,
                World::read_and_upgrade,
                World::stream_ranges,
                World::resize,
                World::stream_churned_pages,
                World::checkpoint,
                World::churn,
                World::reopen,
            ] {
                let (world, mut random) = (&world, seeds.fork());
                scope.spawn(move || (0..rounds).for_each(|_| work(world, &mut random)));
            }
        });
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());

        world.shared.close().unwrap();
        let disk = std::fs::read(world.shared.path()).unwrap();
        (0..).zip(disk.chunks(PAGE)).for_each(|(block, page)| world.check_shared(block, page));
        assert_eq!((disk.len(), world.pool.usage().pinned), (SHARED_PAGES as usize * PAGE, 0));
    }
}
