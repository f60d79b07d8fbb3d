//! What a stream gets from its device's model and scheduler.

use std::{
    num::NonZero,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use bufmgr::{
    FileOptions, Priority, RateLimit, Residency, WritePolicy,
    pageio::{Device, Share},
};
use read_stream::{Options, ReadStream};

use crate::rig::{Rig, scattered, source, stream};

const FRAMES: usize = 1 << 14;

#[test]
fn no_share_of_fast_reads_slows_a_scan() {
    let time = |fast_reads| {
        let device = Device::new(Duration::from_millis(25), 5500, 1000);
        let rig = Rig::new(Device { fast_reads, ..device }, FRAMES);
        let file = rig.sparse();
        rig.consume(&mut stream(&file, scattered()), 20_000, Duration::ZERO)
    };
    let without = time(None);
    for percent in [1, 7, 30, 60, 90, 99] {
        let with = time(Some(Share::percent(percent, Duration::from_micros(15))));
        assert!(with <= without.mul_f64(1.1), "{percent}%: {with:?} against {without:?}");
    }
}

#[test]
fn a_new_stream_starts_from_what_the_pool_has_learnt() {
    let rig = Rig::new(Device::new(Duration::from_millis(20), 50_000, 1000), FRAMES);
    let file = rig.sparse();
    let batch = |nth: usize| {
        let pages = scattered().skip(nth * 8000).take(8000).map(|block| (file.page(block), ()));
        rig.consume(&mut ReadStream::batch(&rig.pool, pages), 8000, Duration::ZERO)
    };
    let (first, second) = (batch(0), batch(1));
    let least = Duration::from_millis(20 + 8000 / 50);
    assert!(second <= least.mul_f64(1.1) && first > least.mul_f64(1.2), "{first:?}, {second:?}");
}

#[test]
fn a_rate_limit_holds_streams_and_misses_until_it_is_lifted() {
    let rig = Rig::new(Device::NVME, FRAMES);
    let file = rig.sparse();
    let mut stream = stream(&file, scattered());
    let limits = [
        RateLimit { requests_per_second: NonZero::new(1000), ..RateLimit::default() },
        RateLimit { bytes_per_second: NonZero::new(512_000), ..RateLimit::default() },
    ];
    for limit in limits {
        file.device().set_rate_limit(limit);
        let seconds = rig.consume(&mut stream, 3000, Duration::ZERO).as_secs_f64();
        assert!((2.8..3.2).contains(&seconds), "{limit:?}: {seconds}");
    }
    let start_ns = rig.pool.now_ns();
    (0..2000).for_each(|nth| drop(rig.pool.pin(file.page(2 * nth + 1)).unwrap()));
    assert!(rig.pool.now_ns() - start_ns >= 1_800_000_000);

    file.device().set_rate_limit(RateLimit::default());
    assert!(rig.consume(&mut stream, 3000, Duration::ZERO) < Duration::from_millis(100));
}

#[test]
fn misses_that_use_up_a_rate_limit_do_not_starve_a_stream() {
    let rig = Rig::new(Device::NVME, FRAMES);
    let file = rig.sparse();
    let limit = RateLimit { requests_per_second: NonZero::new(1000), ..RateLimit::default() };
    file.device().set_rate_limit(limit);
    let mut stream = ReadStream::batch(&rig.pool, scattered().map(|it| (file.page(it), ())));
    let mut pages = 0;
    for nth in 0..900 {
        drop(rig.pool.pin(file.page(2 * nth + 1)).unwrap());
        while stream.is_ready() {
            pages += u32::from(stream.next_page().unwrap().is_some());
        }
    }
    assert!((250..350).contains(&pages), "{pages}");
}

#[test]
fn in_virtual_time_a_thread_s_many_misses_shorten_the_queue_and_its_first_few_do_not() {
    let rig = Rig::new(Device::NVME, FRAMES);
    let file = rig.sparse();
    let mut stream = stream(&file, scattered());
    let latencies_ns = Vec::from_iter((0..200).map(|nth| {
        rig.consume(&mut stream, 100, Duration::ZERO);
        let start_ns = rig.pool.now_ns();
        drop(rig.pool.pin(file.page(2 * nth + 1)).unwrap());
        rig.pool.now_ns() - start_ns
    }));
    let alone_ns = 85_000;
    assert!(latencies_ns[4..12].iter().all(|&it| it > 2 * alone_ns), "{latencies_ns:?}");
    assert!(latencies_ns[32..].iter().all(|&it| it <= 2 * alone_ns), "{latencies_ns:?}");
}

/// How many pages two streams deliver while their consumer takes whichever is ready.
fn race(priorities: [Priority; 2]) -> [u64; 2] {
    let rig = Rig::new(Device::CLOUD, FRAMES);
    let file = rig.sparse();
    let mut streams = [0, 1].map(|nth| {
        let blocks = source(&file, scattered().skip(nth << 18));
        ReadStream::with_options(&rig.pool, blocks, Options::default().priority(priorities[nth]))
    });
    let mut pages = [0; 2];
    while pages[0] + pages[1] < 10_000 {
        for (stream, pages) in streams.iter_mut().zip(&mut pages) {
            while stream.is_ready() {
                stream.next_page().unwrap();
                *pages += 1;
            }
        }
        rig.device.advance(Duration::from_micros(50));
    }
    pages
}

#[test]
fn priorities_decide_how_two_streams_share_a_device() {
    let [first, second] = race([Priority::Normal; 2]);
    assert!(first.abs_diff(second) < 500, "{first} and {second}");
    let [normal, background] = race([Priority::Normal, Priority::Background]);
    assert!(normal > 5 * background && background > 100, "{normal} and {background}");
    let [urgent, normal] = race([Priority::Urgent, Priority::Normal]);
    assert!(urgent > 2 * normal && normal > 100, "{urgent} and {normal}");
}

#[test]
fn a_miss_does_not_wait_its_turn_behind_the_stream_that_asked_for_its_page_first() {
    let rig = Rig::new(Device::NVME, FRAMES);
    let file = rig.sparse();
    let limit = RateLimit { requests_per_second: NonZero::new(100), ..RateLimit::default() };
    file.device().set_rate_limit(limit);
    let blocks: Vec<u64> = scattered().take(60).collect();
    let mut stream = ReadStream::batch(&rig.pool, blocks.iter().map(|&it| (file.page(it), ())));
    stream.next_page().unwrap();
    let is_asked_for = |&page: &_| rig.pool.residency(page) == Residency::Reading;
    let last = blocks.iter().map(|&it| file.page(it)).skip(20).rfind(is_asked_for).unwrap();
    let start_ns = rig.pool.now_ns();
    drop(rig.pool.pin(last).unwrap());
    assert!(rig.pool.now_ns() - start_ns < 1_000_000);
}

#[test]
fn asking_whether_a_page_is_ready_runs_no_write_hook() {
    let rig = Rig::real(32);
    let hooked = Arc::new(Mutex::new(Vec::new()));
    let threads = hooked.clone();
    let options = FileOptions::writable(WritePolicy::Steal).create().before_write(move |_, _| {
        threads.lock().unwrap().push(thread::current().id());
        Ok(())
    });
    let dirty = rig.pool.open(rig.dir.path().join("dirty"), options).unwrap();
    let client = rig.pool.client();
    dirty.extend(32).unwrap();
    let file = rig.stamped(0, 8);
    // All are pinned until the last is changed, so that none is cleaned before.
    let overwrite = |block| client.overwrite(dirty.page(block), |page| page[0] = 1).unwrap();
    drop(Vec::from_iter((0..32).map(overwrite)));
    hooked.lock().unwrap().clear();

    let mut stream = stream(&file, 0..8);
    while !stream.is_ready() {
        thread::yield_now();
    }
    let hooked = hooked.lock().unwrap().clone();
    assert!(!hooked.is_empty() && !hooked.contains(&thread::current().id()));
}
