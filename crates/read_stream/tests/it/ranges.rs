//! Streams of byte ranges, and `read_at`, against slices of the same bytes.

use std::{
    collections::VecDeque,
    io::ErrorKind,
    ops::Range,
    pin::pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

use bufmgr::{
    Bytes, Error, File, FileOptions, WritePolicy,
    pageio::Device,
    pagestore::{self, MemoryStore, PageStore, StoreInfo, Transfer},
};
use read_stream::{RangeStream, ReadAt};

use crate::rig::{PAGE, Rig};

fn slice<'b>(bytes: &'b [u8], range: &Range<u64>) -> &'b [u8] {
    &bytes[range.start as usize..range.end as usize]
}

/// Ranges of every size from none to the whole, which overlap and repeat.
fn random_ranges(len: usize, seed: u64) -> Vec<Range<u64>> {
    let (mut random, len) = (fastrand::Rng::with_seed(seed), len as u64);
    let range = |_| {
        let (start, most) = (random.u64(..=len), 1 << random.u32(..18));
        start..(start + random.u64(..most)).min(len)
    };
    (0..150).map(range).chain([0..len, len..len, len.saturating_sub(1)..len]).collect()
}

#[test]
fn ranges_match_the_file_in_pools_of_any_size_even_if_all_are_kept() {
    for (seed, frames) in (0..).zip([1, 2, 7, 64, 2048]) {
        for len in [0, 1, PAGE, 200 * PAGE + 77] {
            let rig = Rig::new(Device::CLOUD, frames);
            let ((file, bytes), ranges) = (rig.random(len), random_ranges(len, seed));
            let named = ranges.iter().map(|range| (file.range(range.clone()), range));
            let mut stream = match seed % 2 {
                0 => RangeStream::new(&rig.pool, named),
                _ => RangeStream::batch(&rig.pool, named),
            };
            let kept: Vec<_> = std::iter::from_fn(|| stream.next_range().unwrap()).collect();
            assert!(kept.iter().map(|it| it.1).eq(&ranges), "seed {seed}, {len} bytes");
            for (found, range) in &kept {
                assert!(found == slice(&bytes, range), "seed {seed}: {range:?} of {len}");
            }
            assert!(rig.pool.usage().pinned <= frames / 4);
            drop(kept);
            assert_eq!(rig.pool.usage().pinned, 0);
        }
    }
}

#[test]
fn tasks_get_the_same_ranges() {
    async fn check(file: File, bytes: Vec<u8>) {
        let ranges = random_ranges(bytes.len(), 9);
        let named = ranges.iter().map(|range| (file.range(range.clone()), range));
        let mut stream = RangeStream::new(file.pool(), named);
        for expected in &ranges {
            // A call that is given up loses nothing.
            let first_try =
                pin!(stream.next_range_async()).poll(&mut Context::from_waker(Waker::noop()));
            let delivered = match first_try {
                Poll::Ready(delivered) => delivered,
                Poll::Pending => stream.next_range_async().await,
            };
            let (found, range) = delivered.unwrap().unwrap();
            assert!(range == expected && found == slice(&bytes, range), "{range:?}");
            let mut buffer = vec![0; found.len()];
            assert_eq!(file.read_at_async(&mut buffer, range.start).await.unwrap(), found.len());
            assert!(buffer == found);
        }
        assert_eq!(stream.next_range_async().await.unwrap(), None);
    }
    let rig = Rig::real(64);
    let (file, bytes) = rig.random(300 * PAGE + 5);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
    runtime.block_on(runtime.spawn(check(file, bytes))).unwrap();
}

fn one(range: bufmgr::FileRange) -> bufmgr::Result<Bytes> {
    let pool = range.file().pool().clone();
    Ok(RangeStream::batch(&pool, [(range, ())]).next_range()?.unwrap().0)
}

#[test]
fn a_range_in_adjacent_frames_is_not_copied_and_one_in_scattered_frames_is() {
    let rig = Rig::new(Device::NVME, 256);
    let (file, bytes) = rig.random(100 * PAGE + 9);
    let address = |block| rig.pool.pin(file.page(block)).unwrap().as_ptr();
    let range = PAGE as u64 + 3..20 * PAGE as u64 + 1;
    // Each is dropped in turn, so together they may pass the quarter of the pool that can be lent.
    for _ in 0..10 {
        let found = one(file.range(range.clone())).unwrap();
        assert_eq!(found.as_ptr(), address(1).wrapping_add(3));
        assert_eq!(rig.pool.usage().pinned, 20);
    }
    assert_eq!(Bytes::from(rig.pool.pin(file.page(1)).unwrap()).as_ptr(), address(1));

    for block in [97, 98, 50, 99, 100] {
        address(block);
    }
    let found = one(file.run(97..)).unwrap();
    assert!(found == bytes[97 * PAGE..]);
    assert_eq!(rig.pool.usage().pinned, 0);
}

#[test]
fn a_range_that_fails_costs_only_itself() {
    let rig = Rig::new(Device::NVME, 64);
    let bytes: Vec<u8> = (0..40 * PAGE).map(|at| (at / PAGE) as u8).collect();
    let check = |block, _: &[u8]| if block == 5 { Err("bad".into()) } else { Ok(()) };
    let store = MemoryStore::new("table", bytes.clone());
    let file = rig.pool.attach(store, FileOptions::read_only().verify(check)).unwrap();
    let backwards = Range { start: 9, end: 3 };
    let ranges =
        [file.run(0..2), file.run(3..30), file.run(39..41), file.range(backwards), file.run(6..9)];
    let mut stream = RangeStream::batch(&rig.pool, ranges.into_iter().zip(0..));
    assert_eq!(stream.next_range().unwrap(), Some((bytes[..2 * PAGE].to_vec().into(), 0)));
    assert!(matches!(stream.next_range(), Err(Error::Verify { block: 5, .. })));
    let past = stream.next_range().unwrap_err();
    assert_eq!(past.to_string(), "bytes 19968..20992 are not within table, which has 20480");
    assert_eq!(past.kind(), ErrorKind::UnexpectedEof);
    assert_eq!(stream.next_range().unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(stream.next_range().unwrap(), Some((bytes[6 * PAGE..9 * PAGE].to_vec().into(), 4)));
    assert_eq!(stream.next_range().unwrap(), None);
}

#[test]
fn a_range_that_cannot_fit_in_memory_is_refused_before_any_read() {
    struct Vast;
    impl PageStore for Vast {
        fn info(&self) -> StoreInfo {
            StoreInfo::new("vast")
        }
        fn length(&self) -> pagestore::Result<u64> {
            Ok(1 << 62)
        }
        fn submit(&self, _: Vec<Transfer>) {}
    }
    let rig = Rig::new(Device::NVME, 8);
    let file = rig.pool.attach(Vast, FileOptions::read_only()).unwrap();
    assert!(matches!(one(file.range(..)), Err(Error::RangeTooLong { .. })));
    assert_eq!(rig.pool.stats().reads, 0);
}

#[test]
fn an_endless_supply_of_empty_ranges_holds_nothing_up() {
    let rig = Rig::new(Device::NVME, 8);
    let (file, bytes) = rig.random(4 * PAGE);
    let ranges = [file.range(..)].into_iter().chain(std::iter::repeat(file.range(7..7)));
    let mut stream = RangeStream::batch(&rig.pool, ranges.zip(0..));
    assert_eq!(stream.next_range().unwrap(), Some((bytes.into(), 0)));
    assert_eq!(stream.next_range().unwrap(), Some((Bytes::new(), 1)));
}

#[test]
fn pushed_ranges_come_in_order_until_they_are_cleared() {
    let rig = Rig::new(Device::CLOUD, 64);
    let (file, bytes) = rig.random(30 * PAGE);
    let mut stream = RangeStream::queue(&rig.pool);
    for round in 0..3 {
        assert_eq!(stream.next_range().unwrap(), None);
        let ranges = [round..2000, 9000..9001, 3000..15000];
        ranges.iter().for_each(|range| stream.push(file.range(range.clone()), range.clone()));
        for range in &ranges[..round as usize + 1] {
            let expected = (slice(&bytes, range).to_vec().into(), range.clone());
            assert_eq!(stream.next_range().unwrap(), Some(expected));
        }
        stream.clear();
    }
}

#[test]
fn small_ranges_overlap_their_waits() {
    let rig = Rig::new(Device::CLOUD, 4096);
    let file = rig.sparse();
    let starts = crate::rig::scattered().take(1000).map(|block| block * PAGE as u64 + 500);
    let mut stream = RangeStream::new(&rig.pool, starts.map(|at| (file.range(at..at + 100), ())));
    while stream.next_range().unwrap().is_some() {}
    let latencies = rig.pool.now_ns() / 1_000_000;
    assert!(latencies < 100, "1,000 ranges took {latencies} latencies");
}

#[test]
fn a_writable_file_is_read_with_its_changes_and_keeps_no_pin() {
    let rig = Rig::new(Device::NVME, 64);
    let options = FileOptions::writable(WritePolicy::Steal);
    let file = rig.pool.attach(MemoryStore::new("values", [1; 3 * PAGE]), options).unwrap();
    let page = rig.pool.pin(file.page(1)).unwrap();
    let mut stream = RangeStream::new(&rig.pool, [(file.run(..), ())]);
    let mut latched = page.write().unwrap();
    let cx = &mut Context::from_waker(Waker::noop());
    assert!(pin!(stream.next_range_async()).poll(cx).is_pending());
    latched.fill(2);
    drop(latched);
    let (found, ()) = stream.next_range().unwrap().unwrap();
    page.write().unwrap().fill(3);
    assert!(found == [[1; PAGE], [2; PAGE], [1; PAGE]].concat());
    assert_eq!(rig.pool.usage().pinned, 1);
    let mut buffer = [0; 2];
    assert_eq!(file.read_at(&mut buffer, PAGE as u64 - 1).unwrap(), 2);
    assert_eq!(buffer, [1, 3]);
}

#[test]
fn read_at_stops_where_the_file_ends() {
    for frames in [1, 512] {
        let rig = Rig::new(Device::CLOUD, frames);
        let (file, bytes) = rig.random(90 * PAGE + 13);
        for range in random_ranges(bytes.len() + 2000, 3) {
            let mut buffer = vec![0; (range.end - range.start) as usize];
            let count = file.read_at(&mut buffer, range.start).unwrap();
            let expected = bytes.get(range.start as usize..).unwrap_or_default();
            assert!(buffer[..count] == expected[..buffer.len().min(expected.len())], "{range:?}");
        }
        assert_eq!(file.read_at(&mut [0; 9], u64::MAX).unwrap(), 0);
    }
}

#[test]
fn read_at_waits_once_and_reads_only_its_own_pages() {
    let rig = Rig::new(Device::CLOUD, 512);
    let (file, _) = rig.random(90 * PAGE);
    file.read_at(&mut [0; 10 * PAGE], 3 * PAGE as u64 + 1).unwrap();
    let latencies = rig.pool.now_ns() / 1_000_000;
    assert_eq!((latencies, rig.pool.usage().cached), (1, 11));
}

/// A store that keeps its reads until the test lets them finish.
pub struct Gated {
    store: MemoryStore,
    /// `None` while reads pass straight through.
    held: Mutex<Option<Vec<Transfer>>>,
}

impl Gated {
    /// Finishes some of the reads that it keeps, in any order.
    pub fn finish_some(&self, random: &mut fastrand::Rng) {
        let mut held = self.held.lock().unwrap();
        let some = held.as_mut().unwrap().extract_if(.., |_| random.bool()).collect();
        drop(held);
        self.store.submit(some);
    }

    fn while_open<T>(&self, work: impl FnOnce() -> T) -> T {
        let all = self.held.lock().unwrap().take();
        self.store.submit(all.unwrap());
        let outcome = work();
        *self.held.lock().unwrap() = Some(Vec::new());
        outcome
    }
}

impl PageStore for Gated {
    fn info(&self) -> StoreInfo {
        StoreInfo::new("gated")
    }

    fn length(&self) -> pagestore::Result<u64> {
        self.store.length()
    }

    fn submit(&self, mut reads: Vec<Transfer>) {
        self.held.lock().unwrap().iter_mut().for_each(|held| held.append(&mut reads));
        self.store.submit(reads);
    }
}

/// A file whose pages are stored with their block added to each byte, its store, and its plain
/// bytes. The pages for which `is_bad` holds cannot be decoded.
pub fn encoded(rig: &Rig, len: usize, is_bad: fn(u64) -> bool) -> (File, Arc<Gated>, Vec<u8>) {
    let (_, mut bytes) = rig.random(len);
    let store = MemoryStore::new("encoded", bytes.clone());
    let gate = Arc::new(Gated { store, held: Some(Vec::new()).into() });
    let decode = move |block: u64, page: &mut [u8]| {
        page.iter_mut().for_each(|byte| *byte = byte.wrapping_sub(block as u8));
        if is_bad(block) { Err("bad".into()) } else { Ok(()) }
    };
    (0..).zip(bytes.chunks_mut(PAGE)).for_each(|(block, page)| drop(decode(block, page)));
    let options = FileOptions::read_only().any_length().decode(decode);
    (rig.pool.attach(gate.clone(), options).unwrap(), gate, bytes)
}

/// Its pages are decoded, one in 23 fails, and the last is partial.
#[test]
fn pushes_clears_failures_and_cancelled_calls_leave_every_range_right() {
    let is_bad = |block: u64| block % 23 == 22;
    for (seed, frames) in (0..).zip([2, 9, 64, 1024].repeat(3)) {
        let (rig, mut random) = (Rig::new(Device::CLOUD, frames), fastrand::Rng::with_seed(seed));
        let (file, gate, bytes) = encoded(&rig, 150 * PAGE + 77, is_bad);
        let mut stream = RangeStream::queue(&rig.pool);
        if seed % 3 == 0 {
            stream.expect_all();
        }
        let (mut pushed, mut kept, mut cancelled) = (VecDeque::new(), Vec::new(), 0);
        for step in 0..1500 {
            let delivered = match random.u8(..20) {
                0 => {
                    stream.clear();
                    pushed.clear();
                    continue;
                }
                1..=8 => {
                    let (start, most) = (random.u64(..78_000), 1 << random.u32(..15));
                    let range = start..start + random.u64(..most);
                    stream.push(file.range(range.clone()), range.clone());
                    pushed.push_back(range);
                    continue;
                }
                9..=10 => gate.while_open(|| stream.next_range()),
                _ => match pin!(stream.next_range_async())
                    .poll(&mut Context::from_waker(Waker::noop()))
                {
                    Poll::Ready(delivered) => delivered,
                    Poll::Pending => {
                        gate.finish_some(&mut random);
                        cancelled += 1;
                        continue;
                    }
                },
            };
            let expected = pushed.pop_front().map(|range| {
                let is_sound =
                    file.range(range.clone()).blocks().is_ok_and(|mut it| !it.any(is_bad));
                is_sound.then(|| (Bytes::copy_from_slice(slice(&bytes, &range)), range))
            });
            let found = delivered.transpose().map(Result::ok);
            assert!(found == expected, "seed {seed}, step {step}");
            kept.extend(found.flatten().filter(|_| random.bool()));
        }
        assert!(kept.len() > 50 && kept.iter().all(|(it, range)| it == slice(&bytes, range)));
        assert!(cancelled > 0, "seed {seed}");
        gate.while_open(|| drop((stream, kept)));
        assert_eq!(rig.pool.usage().pinned, 0);
    }
}
