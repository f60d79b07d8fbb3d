//! Many streams on one pool, on threads and in tasks.

use std::{
    pin::pin,
    task::{Context, Waker},
    time::Duration,
};

use bufmgr::{File, pageio::Device};

use crate::rig::*;

fn blocks(stream: u64) -> impl Iterator<Item = u64> {
    (0..120).map(move |index| (stream * 37 + index * (stream % 3 + 1)) % 2000)
}

#[test]
fn a_hundred_streams_take_turns_on_sixteen_frames() {
    let rig = Rig::new(Device::NVME, 16);
    let file = rig.stamped(0, 2000);
    let mut streams: Vec<_> = (0..100).map(|index| stream(&file, blocks(index))).collect();
    for _ in 0..120 {
        for stream in &mut streams {
            let (page, block) = stream.next_page().unwrap().unwrap();
            assert_eq!(stamp_of(&page), block);
        }
    }
    assert!(rig.pool.stats().pages_read <= 2 * 100 * 120);
}

#[test]
fn a_hundred_threads_finish_on_a_small_pool() {
    let rig = Rig::real(32);
    let file = rig.stamped(0, 2000);
    std::thread::scope(|threads| {
        for index in 0..100 {
            let mut stream = stream(&file, blocks(index));
            threads.spawn(move || assert_eq!(drain(&mut stream), Vec::from_iter(blocks(index))));
        }
    });
    assert_eq!(rig.pool.usage().pinned, 0);
}

#[test]
fn streams_share_fairly_and_an_idle_one_holds_nobody_up() {
    let rig = Rig::new(Device::REMOTE, 256);
    let file = rig.sparse();
    let mut idle = stream(&file, scattered().take(3000));
    rig.consume(&mut idle, 1000, Duration::ZERO);
    assert!(idle.stats().pages_unused > 100);

    let mut pair = [1, 2].map(|index| stream(&file, scattered().skip(index * 3000).take(3000)));
    for _ in 0..2000 {
        pair.iter_mut().for_each(|stream| _ = stream.next_page().unwrap());
    }
    for stream in &pair {
        assert!((30..=64).contains(&stream.stats().pages_unused), "{}", stream.stats());
    }
    rig.consume(&mut idle, usize::MAX, Duration::ZERO);
    assert_eq!(idle.stats().pages, 3000);
}

#[test]
fn a_stream_shrinks_to_the_frames_that_pins_leave() {
    let rig = Rig::new(Device::CLOUD, 1024);
    let file = rig.sparse();
    let _held: Vec<_> =
        (0..1000).map(|index| rig.pool.pin(file.page(2 * index + 1)).unwrap()).collect();
    let mut stream = stream(&file, scattered().take(5000));
    let elapsed = rig.consume(&mut stream, usize::MAX, Duration::ZERO);
    assert!(stream.stats().pages_read <= 5500, "{}", stream.stats());
    assert!(elapsed < 5000 * Device::CLOUD.latency / 8, "{elapsed:?}");
}

async fn scan(file: File, index: u64) {
    // A closure that takes a reference is the kind that rustc has trouble proving `Send`.
    let list: Vec<u64> = blocks(index).collect();
    let pages = list.iter().map(|&block| (file.page(block), block));
    let mut stream = read_stream::ReadStream::new(file.pool(), pages);
    for expected in blocks(index) {
        let (page, block) = stream.next_page_async().await.unwrap().unwrap();
        // A page can be held across an await, in a task that moves between threads.
        if block % 16 == 0 {
            tokio::task::yield_now().await;
        }
        assert_eq!((stamp_of(&page), block), (expected, expected));
    }
    assert!(stream.next_page_async().await.unwrap().is_none());
}

async fn scan_in_many_tasks(file: File) {
    for task in (0..100).map(|index| tokio::spawn(scan(file.clone(), index))).collect::<Vec<_>>() {
        task.await.unwrap();
    }
    assert_eq!(file.pool().usage().pinned, 0);
}

#[test]
fn a_hundred_tasks_finish_on_multi_thread_tokio() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(3).build().unwrap();
    for rig in [Rig::real(32), Rig::real(4096), Rig::new(Device::CLOUD, 200)] {
        runtime.block_on(scan_in_many_tasks(rig.stamped(0, 2000)));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_hundred_tasks_finish_inside_tokio_uring() {
    let rig = Rig::real(32);
    tokio_uring::start(scan_in_many_tasks(rig.stamped(0, 2000)));
}

#[test]
fn a_cancelled_call_loses_no_page_and_keeps_no_pin() {
    let rig = Rig::real(64);
    let file = rig.stamped(0, 2000);
    let mut stream = stream(&file, (0..2000).step_by(5));
    let mut stamps = Vec::new();
    while !stream.is_finished() {
        let poll = pin!(stream.next_page_async()).poll(&mut Context::from_waker(Waker::noop()));
        if let std::task::Poll::Ready(Some((page, _))) = poll.map(Result::unwrap) {
            stamps.push(stamp_of(&page));
        }
        assert_eq!(rig.pool.usage().pinned, 0);
    }
    assert_eq!(stamps, Vec::from_iter((0..2000).step_by(5)));
}

#[test]
fn a_scan_that_outgrows_the_pool_stops_evicting_other_pages() {
    let rig = Rig::new(Device::NVME, 1 << 16);
    let file = rig.sparse();
    rig.consume(&mut stream(&file, 0..200_000), usize::MAX, Duration::ZERO);
    // Look-ahead may have half of the pool, and goes round a little more than it has.
    let mut again = stream(&file, 0..24_000);
    rig.consume(&mut again, usize::MAX, Duration::ZERO);
    assert_eq!(again.stats().hits, 24_000);
}
