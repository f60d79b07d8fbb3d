//! How much is read, and when; in counts and virtual time.

use std::{sync::Arc, task::Waker, time::Duration};

use bufmgr::{
    FileOptions, Pool,
    pageio::{Completion, Device, Engine, EngineInfo, Request, Simulator, Wait},
    pagestore::{Driven, MemoryStore},
};
use read_stream::{Depth, Options, ReadStream};

use crate::rig::*;

const FRAMES: usize = 1 << 16;
const NO_WORK: Duration = Duration::ZERO;

fn average_depth<T>(
    stream: &mut ReadStream<Blocks>,
    run: impl FnOnce(&mut ReadStream<Blocks>) -> T,
) -> f64 {
    let (before, start) = (stream.stats(), stream.pool().now_ns());
    run(stream);
    (stream.stats() - before).depth_ns as f64 / (stream.pool().now_ns() - start) as f64
}

/// The time that `device` needs for `reads` small reads.
fn floor(device: Device, reads: u32) -> Duration {
    Duration::from_secs(1) * reads / device.iops as u32
}

#[test]
fn a_scan_stopped_after_n_pages_has_cost_the_device_at_most_2n_plus_2_single_reads() {
    let orders: [fn(u64) -> u64; 5] =
        [|it| it, |it| it << 13, |it| it % 8 * 5000 + it / 8, |it| 3 * it, |it| 40 * (9000 - it)];
    for (name, device) in Device::NAMED {
        let rig = Rig::new(device, FRAMES);
        let file = rig.sparse();
        let mut firsts = (0..).step_by(1 << 19);
        // The pool knows nothing of the device at first, and more with each scan.
        for pages in [1, 2, 3, 5, 30, 100, 1000, 1, 2, 7, 200] {
            for order in orders {
                let (first, before_ns) = (firsts.next().unwrap(), rig.device.counters().busy_ns);
                let mut stream = stream(&file, (0..9000).map(|it| first + order(it)));
                rig.consume(&mut stream, pages, NO_WORK);
                while matches!(rig.pool.io().drive(Waker::noop()), Driven::Moved) {}
                let cost = Duration::from_nanos(rig.device.counters().busy_ns - before_ns);
                let most = floor(device, if pages == 1 { 1 } else { 2 * pages as u32 + 2 });
                assert!(cost <= most.mul_f64(1.001), "{name}, {pages}: {cost:?}, {most:?}");
            }
        }
    }
}

#[test]
fn scans_of_one_length_on_a_reused_stream_read_no_more_than_they_use() {
    let rig = Rig::new(Device::CLOUD, FRAMES);
    let (file, mut blocks) = (rig.sparse(), scattered());
    let mut stream = stream(&file, []);
    let read = [3; 5].map(|pages| {
        stream.reset();
        *stream.source_mut() = source(&file, blocks.by_ref().take(100));
        let before = stream.stats();
        rig.consume(&mut stream, pages, NO_WORK);
        (stream.stats() - before).pages_read
    });
    assert_eq!(read, [8, 8, 3, 3, 3]);
}

#[test]
fn a_slow_consumer_keeps_the_queue_shallow_and_hardly_waits() {
    for (_, device) in Device::PROFILES {
        for need in [0.1, 1.0, 3.0, 10.0] {
            let rig = Rig::new(device, FRAMES);
            let file = rig.sparse();
            let mut stream = stream(&file, scattered().take(3000));
            let work = (device.latency + floor(device, 1)).div_f64(need);
            let mut elapsed = Duration::ZERO;
            let depth =
                average_depth(&mut stream, |stream| elapsed = rig.consume(stream, 2000, work));
            assert!(depth <= 2.0 * need + 2.0, "{device:?}: {depth} for {need}");
            assert!(
                stream.stats().pages_unused as f64 <= 2.0 * need + 2.0,
                "{need}: {}",
                stream.stats()
            );
            assert!(elapsed <= work * 2000 + device.latency * 10, "{device:?} {need}: {elapsed:?}");
        }
    }
}

#[test]
fn depth_follows_a_device_that_changes_mid_scan() {
    let disk = Device::new(Duration::from_millis(8), 150, 150);
    let rig = Rig::new(Device::NVME, FRAMES);
    let file = rig.sparse();
    let mut stream = stream(&file, scattered());
    for device in [
        Device::NVME,
        Device::REMOTE,
        Device::CLOUD,
        disk,
        Device::REMOTE,
        Device::NVME,
        Device::CLOUD,
    ] {
        rig.device.set_device(device);
        // A change shows within two round trips of the old device: 8,000 pages from remote to NVMe.
        rig.consume(&mut stream, 8000, NO_WORK);
        let mut elapsed = Duration::ZERO;
        let depth =
            average_depth(&mut stream, |stream| elapsed = rig.consume(stream, 4000, NO_WORK));
        let knee = device.latency.as_secs_f64() * device.iops as f64 + 1.0;
        assert!(elapsed <= floor(device, 4000).mul_f64(1.1), "{device:?}: {elapsed:?}");
        // A fast device gets a batch, which it drains in 2 ms.
        let batch = (0.002 * device.iops as f64).min(256.0);
        assert!(depth <= batch.max(4.0 * knee) + 2.0, "{device:?}: {depth}");
    }
}

#[test]
fn hits_do_not_collapse_the_depth() {
    for hits in [1, 7, 63, 200] {
        let rig = Rig::new(Device::CLOUD, FRAMES);
        let file = rig.sparse();
        let blocks =
            scattered().take(2000).flat_map(|block| std::iter::repeat_n(1, hits).chain([block]));
        let elapsed = rig.consume(&mut stream(&file, blocks), usize::MAX, NO_WORK);
        assert!(
            elapsed <= floor(Device::CLOUD, 2000) + 15 * Device::CLOUD.latency,
            "{hits}: {elapsed:?}"
        );
    }
}

#[test]
fn reads_are_combined_in_any_order() {
    let orders: [fn(u64) -> u64; 4] = [
        |it| it,
        |it| 50_000 - it,
        |it| it % 8 * 20_000 + it / 8,
        |it| it / 3 + [2, 0, 1][it as usize % 3],
    ];
    for order in orders {
        let rig = Rig::new(Device::CLOUD, FRAMES);
        let file = rig.sparse();
        let mut stream = stream(&file, (0..50_000).map(order));
        rig.consume(&mut stream, usize::MAX, NO_WORK);
        let stats = stream.stats();
        assert!(stats.pages_read / stats.reads >= 100 && stats.pages_unused == 0, "{stats}");
    }
}

#[test]
fn a_fixed_depth_is_kept() {
    for depth in [1, 2, 7, 100] {
        let rig = Rig::new(Device::REMOTE, FRAMES);
        let file = rig.sparse();
        let options = Options::default().depth(Depth::Fixed(depth));
        let mut stream =
            ReadStream::with_options(&rig.pool, source(&file, scattered().take(4000)), options);
        let average = average_depth(&mut stream, |stream| rig.consume(stream, 3000, NO_WORK));
        assert!(average > 0.99 * depth as f64, "{average}");
        assert_eq!(rig.device.counters().max_in_flight, depth as u64);
    }
}

#[test]
fn a_batch_or_a_hint_takes_one_round_trip() {
    let rig = Rig::new(Device::REMOTE, FRAMES);
    let file = rig.sparse();
    let mut batch =
        ReadStream::batch(&rig.pool, scattered().take(40).map(|block| (file.page(block), ())));
    assert!(rig.consume(&mut batch, usize::MAX, NO_WORK) < 2 * Device::REMOTE.latency);

    let mut hinted = stream(&file, scattered().skip(40).take(1000));
    hinted.expect_pages(30);
    assert!(rig.consume(&mut hinted, 30, NO_WORK) < 2 * Device::REMOTE.latency);
    assert_eq!(hinted.stats().pages_read, 30);
}

#[test]
fn reset_and_drop_do_not_wait() {
    let rig = Rig::new(Device::REMOTE, FRAMES);
    let file = rig.sparse();
    let mut stream = stream(&file, scattered().take(1000));
    rig.consume(&mut stream, 100, NO_WORK);
    let now = rig.pool.now_ns();
    stream.reset();
    drop(stream);
    assert!(rig.pool.usage().under_io > 0);
    assert_eq!((rig.pool.now_ns(), rig.pool.usage().pinned), (now, 0));
}

#[test]
fn a_reset_remembers_how_scans_went() {
    let rig = Rig::new(Device::CLOUD, FRAMES);
    let file = rig.sparse();
    let mut blocks = scattered();
    let mut stream = stream(&file, []);
    let mut rescan = |offered, used| {
        stream.reset();
        *stream.source_mut() = source(&file, blocks.by_ref().take(offered));
        let before = stream.stats();
        let elapsed = rig.consume(&mut stream, used, NO_WORK);
        (elapsed, (stream.stats() - before).pages_read)
    };
    // Short scans that are used whole come to be read in one go.
    let whole: Vec<_> = (0..10).map(|_| rescan(8, usize::MAX).0).collect();
    assert!(
        whole[0] > 3 * Device::CLOUD.latency && whole[9] < 2 * Device::CLOUD.latency,
        "{whole:?}"
    );
    // After one scan that stops at once, nothing more is wasted.
    rescan(3000, usize::MAX);
    rescan(500, 1);
    assert_eq!((0..10).map(|_| rescan(500, 1).1).sum::<u64>(), 10);
}

#[test]
fn look_ahead_into_the_source_is_bounded() {
    let rig = Rig::new(Device::NVME, 4096);
    let file = rig.sparse();
    let pulled = std::cell::Cell::new(0);
    let endless = scattered().cycle().inspect(|_| pulled.update(|it| it + 1));
    let mut stream = ReadStream::new(&rig.pool, endless.map(|block| (file.page(block), ())));
    for used in 1..=30_000 {
        stream.advance().unwrap();
        assert!(pulled.get() - used <= (8 * (used - 1)).min(1 << 16));
    }
}

#[test]
fn one_miss_does_not_keep_a_stream_looking_far_ahead() {
    let rig = Rig::new(Device::NVME, 64);
    let file = rig.sparse();
    let pulled = std::cell::Cell::new(0);
    let same_page = std::iter::repeat((file.page(0), ())).inspect(|_| pulled.update(|it| it + 1));
    let mut stream = ReadStream::new(&rig.pool, same_page);
    rig.consume(&mut stream, 5000, NO_WORK);
    assert!(pulled.get() <= 5000 + 24, "{}", pulled.get());
}

#[test]
fn repeated_scans_of_a_file_that_does_not_fit_keep_their_long_reads() {
    for pages in [24_000, 40_000, 100_000] {
        let rig = Rig::new(Device::NVME, 1 << 14);
        let file = rig.sparse();
        for _ in 0..5 {
            let mut stream = stream(&file, 0..pages);
            rig.consume(&mut stream, usize::MAX, NO_WORK);
            assert!(stream.stats().reads <= pages / 200, "{}", stream.stats());
        }
    }
}

#[test]
fn no_scan_of_a_file_a_little_larger_than_the_pool_is_much_slower_than_the_first() {
    for pages in [17_200, 19_700, 27_900] {
        let rig = Rig::new(Device::NVME, 1 << 14);
        let file = rig.sparse();
        let scan = || rig.consume(&mut stream(&file, 0..pages), usize::MAX, NO_WORK);
        let first = scan();
        for pass in 2..10 {
            let later = scan();
            assert!(
                later < first.mul_f64(1.25),
                "{pages} pages, pass {pass}: {later:?}, {first:?}"
            );
        }
    }
}

/// A simulated device whose submits take the caller's time, as a virtual disk's do.
struct CostlySubmits(Arc<Simulator>, Duration);

impl Engine for CostlySubmits {
    fn info(&self) -> EngineInfo {
        self.0.info()
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        self.0.advance(self.1 * requests.len() as u32);
        self.0.submit(requests);
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        self.0.collect(completions, wait);
    }

    fn now_ns(&self) -> u64 {
        self.0.now_ns()
    }
}

fn with_costly_submits(device: Device, submit: Duration) -> Rig {
    let rig = Rig::new(device, 1);
    let engine = Arc::new(CostlySubmits(rig.device.clone(), submit));
    Rig { pool: Pool::builder().page_size(PAGE).engine(engine).build().unwrap(), ..rig }
}

#[test]
fn where_a_read_in_vain_is_costly_no_scan_loses_by_looking_ahead() {
    let submit = Device::NVME.latency / 3;
    for pages in (1..70).chain([1000]) {
        let rig = with_costly_submits(Device::NVME, submit);
        let elapsed = rig.consume(&mut stream(&rig.sparse(), scattered()), pages, NO_WORK);
        let one_by_one = (submit + floor(Device::NVME, 1) + Device::NVME.latency) * pages as u32;
        let most = if pages < 1000 { 1.03 } else { 0.33 };
        assert!(elapsed <= one_by_one.mul_f64(most), "{pages}: {elapsed:?}, {one_by_one:?}");
    }
}

/// On the real disk the task has to wait; on the simulated one it is sure to hold back.
#[test]
fn a_task_that_cannot_afford_to_look_ahead_yet_holds_no_pin_between_pages() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for rig in [Rig::real(64), with_costly_submits(Device::NVME, Device::NVME.latency)] {
        let (file, blocks) = (rig.stamped(0, 1000), (0..30).map(|it| it * 33));
        let mut stream = stream(&file, blocks.clone());
        for block in blocks {
            let next = runtime.block_on(stream.next_page_async());
            assert_eq!(stamp_of(&next.unwrap().unwrap().0), block);
            assert_eq!(rig.pool.usage().pinned, 0);
        }
    }
}

#[test]
fn a_submit_that_is_cheap_beside_a_wait_holds_no_scan_back() {
    let waits = |submit| {
        let rig = with_costly_submits(Device::CLOUD, submit);
        let elapsed = rig.consume(&mut stream(&rig.sparse(), scattered()), 8, NO_WORK);
        elapsed.as_micros() / Device::CLOUD.latency.as_micros()
    };
    assert_eq!([Duration::ZERO, Duration::from_micros(10)].map(waits), [3, 3]);
}

#[test]
fn asking_whether_a_stream_is_ready_starts_no_read_that_it_cannot_afford_yet() {
    let submit = Device::NVME.latency / 3;
    let rig = with_costly_submits(Device::NVME, submit);
    let file = rig.sparse();
    let mut stream = stream(&file, scattered());
    rig.consume(&mut stream, 1, NO_WORK);
    assert_eq!((stream.is_ready(), stream.stats().reads), (false, 1));
    rig.device.advance(32 * submit);
    assert!(!stream.is_ready() && stream.stats().reads > 1);
}

#[test]
fn a_store_that_answers_at_once_is_read_only_a_little_ahead() {
    let rig = Rig::real(8000);
    let store = MemoryStore::new("zeroes", vec![0; 40_000 * PAGE]);
    let file = rig.pool.attach(store, FileOptions::read_only()).unwrap();
    let mut stream =
        ReadStream::new(&rig.pool, (0..4000).map(|it| (file.page(it * 7919 % 40_000), ())));
    for _ in 0..1000 {
        assert!(stream.next_page().unwrap().is_some());
    }
    assert!(stream.stats().pages_unused < 100, "{}", stream.stats());
}
