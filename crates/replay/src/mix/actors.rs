//! The *actors* of a mixed load: point reads, scans and checkpoints. Each reader is written once, as
//! a future, and waits as its [`Pace`] says.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bufmgr::{Error, File, Priority, Residency, Writable};
use fastrand::Rng;
use read_stream::{Options, Pages, ReadStream};

use super::{ScanOrder, lock};
use crate::shuffle::Permutation;

/// Whether an actor uses the blocking calls or the async ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    Blocking,
    Async,
}

/// What an actor shares with whoever measures it.
#[derive(Default)]
pub(super) struct Meter {
    pub(super) pages: AtomicU64,
    /// For a checkpoint, the time that it has spent writing those pages.
    pub(super) busy_ns: AtomicU64,
    pub(super) latencies: Mutex<Vec<Duration>>,
    pub(super) failure: Mutex<Option<Error>>,
    pub(super) stop: AtomicBool,
}

impl Meter {
    pub(super) fn record(&self, outcome: Result<(), Error>) {
        *lock(&self.failure) = outcome.err();
    }
}

/// Reads random pages that are not cached, one after another.
pub(super) async fn point_reads(
    file: File,
    seed: u64,
    pace: Pace,
    meter: Arc<Meter>,
) -> Result<(), Error> {
    let (pool, mut rng) = (file.pool(), Rng::with_seed(seed));
    while !meter.stop.load(Relaxed) {
        let block = rng.u64(..file.page_count());
        if pool.residency(file.page(block)) == Residency::Cached {
            // In a file that fits in the pool there would soon be nothing left to read.
            let _may_be_pinned = file.invalidate(block..=block);
        }
        let start_ns = pool.now_ns();
        let page = match pace {
            Pace::Blocking => pool.pin(file.page(block))?,
            Pace::Async => pool.pin_async(file.page(block)).await?,
        };
        std::hint::black_box(page[0]);
        let latency = Duration::from_nanos(pool.now_ns() - start_ns);
        lock(&meter.latencies).push(latency);
        meter.pages.fetch_add(1, Relaxed);
    }
    Ok(())
}

/// One scan of a mixed load.
#[derive(Clone, Copy)]
pub(super) struct Scan {
    pub(super) order: ScanOrder,
    pub(super) priority: Priority,
    pub(super) first: u64,
    pub(super) seed: u64,
}

impl Scan {
    /// Goes round `file` for ever.
    pub(super) fn stream(
        self,
        file: &File,
    ) -> ReadStream<Pages<impl Iterator<Item = (bufmgr::PageId, ())> + Send + use<>>> {
        let (pages, page) = (file.page_count(), file.page(0));
        let shuffled = Permutation::new(pages, &mut Rng::with_seed(self.seed));
        let blocks =
            (0..pages).cycle().skip(self.first as usize).map(move |nth| match self.order {
                ScanOrder::Sequential => nth,
                ScanOrder::Random => shuffled.get(nth),
            });
        let source = Pages::new(blocks.map(move |block| (page.with_block(block), ())));
        ReadStream::with_options(file.pool(), source, Options::default().priority(self.priority))
    }

    pub(super) async fn run(self, file: File, pace: Pace, meter: Arc<Meter>) -> Result<(), Error> {
        let mut stream = self.stream(&file);
        while !meter.stop.load(Relaxed) {
            let delivered = match pace {
                Pace::Blocking => stream.next_page()?,
                Pace::Async => stream.next_page_async().await?,
            };
            std::hint::black_box(delivered.map(|(page, ())| page[0]));
            meter.pages.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}

/// Changes a quarter of a pool's worth of pages, in runs of up to 16, and flushes them.
pub(super) fn checkpoint(file: &File<Writable>, rng: &mut Rng, meter: &Meter) -> Result<(), Error> {
    let (pool, client) = (file.pool(), file.pool().client());
    let pages = (pool.frames() as u64 / 4).max(1);
    file.extend((2 * pages).saturating_sub(file.page_count()))?;
    let mut block = 0;
    while block < 2 * pages {
        let run = block..(block + rng.u64(1..=16)).min(2 * pages);
        block = run.end + rng.u64(1..=16);
        for block in run {
            drop(client.overwrite(file.page(block), |page| page[0] = 1)?);
        }
    }
    let (dirty, start_ns) = (file.dirty_pages() as u64, pool.now_ns());
    file.flush()?;
    meter.pages.fetch_add(dirty, Relaxed);
    meter.busy_ns.fetch_add(pool.now_ns() - start_ns, Relaxed);
    Ok(())
}
