//! What is delivered, and in what order.

use std::time::Duration;

use bufmgr::{
    Error, File, ReadOnly,
    pageio::{Device, Fault, Quirks},
};
use read_stream::{
    CpuPrefetch, Depth, Next, Options, Order, Pages, Queue, ReadStream, Source, Urgency,
};

use crate::rig::*;

#[test]
fn any_list_over_several_files_arrives_whole_under_any_options() {
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rig = Rig::new(Device::NVME, [1, 2, 16, 100, 2000][random.usize(..5)]);
        rig.device.set_quirks(Quirks {
            reorder: Duration::from_micros(300),
            short_rate: 0.1,
            ..Quirks::default()
        });
        let files = [rig.stamped(0, 300), rig.stamped(1000, 300)];
        let mut wanted = Vec::new();
        while wanted.len() < 800 {
            let (file, start, step) =
                (random.usize(..2), random.u64(..300), [1, 299, 0, 2][random.usize(..4)]);
            let blocks = (0..random.u64(1..40)).map(|index| (start + index * step) % 300);
            wanted
                .extend(blocks.map(|block| (files[file].page(block), file as u64 * 1000 + block)));
        }
        let order = if seed % 3 == 0 { Order::Completion } else { Order::Source };
        let options = Options::default()
            .order(order)
            .depth(if seed % 4 == 0 { Depth::Fixed(random.usize(..20)) } else { Depth::Auto })
            .cpu_prefetch(if seed % 5 == 0 { CpuPrefetch::Off } else { CpuPrefetch::On });
        let mut expected: Vec<u64> = wanted.iter().map(|&(_, stamp)| stamp).collect();
        let mut stream = ReadStream::with_options(&rig.pool, Pages::new(wanted), options);
        let mut stamps = drain(&mut stream);
        if order == Order::Completion {
            stamps.sort_unstable();
            expected.sort_unstable();
        }
        assert_eq!(stamps, expected, "seed {seed}");
        assert!(stream.is_finished());
        assert_eq!(
            (stream.stats().pages, rig.pool.usage().pinned),
            (expected.len() as u64, 0),
            "seed {seed}"
        );
        if rig.pool.frames() > 600 {
            expected.sort_unstable();
            expected.dedup();
            assert_eq!(stream.stats().pages_read, expected.len() as u64, "seed {seed}");
        }
    }
}

#[test]
fn an_error_arrives_at_its_own_page_and_the_stream_goes_on() {
    let rig = Rig::new(Device::NVME, 1000);
    let file = rig.stamped(0, 200);
    rig.device.inject(Fault::io_error().bytes(150 * PAGE as u64..151 * PAGE as u64));
    let mut stream = stream(&file, (0..200).chain([200, u64::MAX, 150, 7]));
    let mut failed = Vec::new();
    for turn in 0..204 {
        match stream.next_page() {
            Ok(Some((page, block))) => assert_eq!(stamp_of(&page), block),
            Err(Error::Read { block, .. } | Error::PastEnd { block, .. }) => {
                failed.push((turn, block))
            }
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(failed, [(150, 150), (200, 200), (201, u64::MAX), (202, 150)]);
}

#[derive(Debug, PartialEq)]
enum WalkError {
    Pool,
    Broken,
}

impl From<Error> for WalkError {
    fn from(_: Error) -> Self {
        Self::Pool
    }
}

/// Reads an index page for each heap page, will not look ahead past every tenth, and fails at 45.
struct Walk {
    index: File,
    heap: File,
    next: u64,
}

impl Source for Walk {
    type Access = ReadOnly;
    type Payload = u64;
    type Error = WalkError;

    fn next(&mut self, urgency: Urgency) -> Result<Next<u64>, WalkError> {
        if self.next == 60 {
            return Ok(Next::Finished);
        }
        if self.next.is_multiple_of(10) && urgency == Urgency::Ahead {
            return Ok(Next::NotYet);
        }
        let block = stamp_of(&self.index.pool().pin(self.index.page(self.next))?) - 1000;
        self.next += 1;
        if block == 45 {
            Err(WalkError::Broken)
        } else {
            Ok(Next::Page(self.heap.page(block), block))
        }
    }
}

#[test]
fn a_source_may_read_pages_hold_back_and_fail() {
    let rig = Rig::new(Device::CLOUD, 8);
    let walk = Walk { index: rig.stamped(1000, 60), heap: rig.stamped(0, 60), next: 0 };
    let mut stream = ReadStream::with_options(&rig.pool, walk, Options::default());
    for block in 0..45 {
        assert_eq!(stream.advance(), Ok(Some(block)));
        assert_eq!(stamp_of(stream.page().unwrap()), block);
    }
    assert_eq!(stream.advance(), Err(WalkError::Broken));
    assert_eq!(drain(&mut stream), Vec::from_iter(46..60));
}

#[test]
fn a_queue_is_fed_while_reads_are_in_flight() {
    let rig = Rig::new(Device::CLOUD, 4096);
    let file = rig.stamped(0, 2048);
    let mut stream = ReadStream::with_options(
        &rig.pool,
        Queue::new(),
        Options::default().order(Order::Completion),
    );
    stream.push(file.page(1), ());
    let mut seen = Vec::new();
    while let Some(node) = stream.next_page().unwrap().map(|(page, ())| stamp_of(&page)) {
        seen.push(node);
        for child in [2 * node, 2 * node + 1].into_iter().filter(|&child| child < 2048) {
            stream.push(file.page(child), ());
        }
    }
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(1..2048));
    assert!(!stream.is_finished());
    assert!(rig.pool.now_ns() < 100_000_000, "one read at a time would take two seconds");
}

#[test]
fn completion_order_gets_past_a_slow_read() {
    let time = |order| {
        let rig = Rig::new(Device::NVME, 64);
        rig.device.set_quirks(Quirks {
            tail_rate: 0.02,
            tail: Duration::from_millis(10),
            ..Quirks::default()
        });
        let file = rig.sparse();
        let mut stream = ReadStream::with_options(
            &rig.pool,
            source(&file, scattered().take(3000)),
            Options::default().order(order),
        );
        rig.consume(&mut stream, usize::MAX, Duration::ZERO)
    };
    assert!(time(Order::Completion) * 3 < time(Order::Source));
}

#[test]
fn a_page_can_be_held_out_of_turn_and_readiness_asked_without_waiting() {
    let rig = Rig::new(Device::CLOUD, 64);
    let file = rig.stamped(0, 50);
    let mut stream = stream(&file, [3, 20, 30]);
    assert!(!stream.is_ready());
    assert_eq!((rig.pool.now_ns(), stream.stats().reads), (0, 1));
    stream.hold(file.page(40)).unwrap();
    assert_eq!(stamp_of(stream.page().unwrap()), 40);
    assert!(stream.is_ready());
    assert_eq!(drain(&mut stream), [3, 20, 30]);
}

#[test]
fn upcoming_pages_can_be_previewed() {
    let rig = Rig::new(Device::NVME, 64);
    let file = rig.stamped(0, 50);
    drain(&mut stream(&file, 0..50));
    let mut stream = stream(&file, 0..50);
    rig.consume(&mut stream, 10, Duration::ZERO);
    let (preview, &block) = stream.upcoming(3).unwrap();
    assert_eq!((block, preview.peek_u32(8), preview.peek_u32(PAGE + 9)), (13, 13, 13));
}

#[test]
fn a_cleared_queue_delivers_nothing_of_the_search_before() {
    let rig = Rig::new(Device::NVME, 256);
    let file = rig.stamped(0, 1000);
    let mut stream = ReadStream::with_options(&rig.pool, Queue::new(), Options::default());
    stream.extend((0..1000).map(|block| (file.page(block), block)));
    assert_eq!(stream.next_page().unwrap().unwrap().1, 0);
    stream.clear();
    stream.extend([7, 3].map(|block| (file.page(block), block)));
    assert_eq!(drain(&mut stream), [7, 3]);
}
