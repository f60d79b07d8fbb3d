//! More users than frames.

use std::{
    pin::{Pin, pin},
    sync::{
        Arc, Barrier,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::{Poll, Waker},
    thread,
    time::Duration,
};

use bufmgr::{
    File, FileOptions, OwnedPage, Pool, RateLimit,
    WritePolicy::Steal,
    pageio::{Device, Simulator},
    pagestore::MemoryStore,
};
use read_stream::ReadStream;

use crate::rig::*;

#[test]
fn a_thousand_threads_share_sixty_four_frames() {
    let pool = Pool::builder().page_size(PAGE).memory(64 * PAGE).build().unwrap();
    let file = Rig { pool, ..Rig::new(1) }.file("a", 5000);
    let start = Barrier::new(1000);
    thread::scope(|scope| {
        for first in 0..1000 {
            let (file, start) = (&file, &start);
            scope.spawn(move || {
                start.wait();
                for block in (first..5000).step_by(1000) {
                    let page = file.pool().pin(file.page(block)).unwrap();
                    thread::yield_now();
                    assert_eq!(**page, page_of(block));
                }
            });
        }
    });
    assert_eq!(file.pool().stats().reads, 5000);
}

/// A file in a pool of one frame, whose pins never give up. Its clock stands still.
fn file_in_one_frame() -> File {
    let device = Arc::new(Simulator::new(Device::NVME));
    let pool = Rig::builder(1).engine(device).pin_timeout(Duration::MAX).build().unwrap();
    pool.attach(MemoryStore::new("a", pages(0..9)), FileOptions::read_only()).unwrap()
}

/// A pin that has lost its turn twice. The frame has just come free again.
fn overdue(file: &File) -> Pin<Box<impl Future<Output = bufmgr::Result<OwnedPage>>>> {
    let mut waiter = Box::pin(file.pool().pin_async(file.page(8)));
    for block in 0..3 {
        let _held = file.pool().pin(file.page(block)).unwrap();
        assert!(poll_once(waiter.as_mut(), Waker::noop()).is_pending());
    }
    waiter
}

#[test]
fn new_misses_give_way_to_one_that_has_lost_its_turn_twice() {
    let file = file_in_one_frame();
    let mut waiter = overdue(&file);
    let mut newcomer = pin!(file.pool().pin_async(file.page(3)));
    assert!(poll_once(newcomer.as_mut(), Waker::noop()).is_pending());
    assert!(matches!(poll_once(waiter.as_mut(), Waker::noop()), Poll::Ready(Ok(_))));
    assert!(matches!(poll_once(newcomer, Waker::noop()), Poll::Ready(Ok(_))));
}

#[test]
fn new_misses_do_not_give_way_for_long_to_a_task_that_is_not_polled() {
    without_hanging(|| {
        let file = file_in_one_frame();
        let _waiter = overdue(&file);
        touch(&file, [3]);
    });
}

#[test]
fn point_reads_get_their_turns_beside_sixty_four_streams_in_sixteen_frames() {
    let pool = Pool::builder().page_size(PAGE).memory(16 * PAGE).build().unwrap();
    let file = Rig { pool, ..Rig::new(1) }.file("a", 6500);
    let (is_done, streamed) = (AtomicBool::new(false), AtomicU64::new(0));
    thread::scope(|scope| {
        for first in (0..6400).step_by(100) {
            let (file, is_done, streamed) = (&file, &is_done, &streamed);
            scope.spawn(move || {
                let blocks = (first..first + 100).cycle().map(|it| (file.page(it), it));
                let mut stream = ReadStream::new(file.pool(), blocks);
                while !is_done.load(Relaxed) {
                    let (page, block) = stream.next_page().unwrap().unwrap();
                    thread::yield_now();
                    assert_eq!(**page, page_of(block));
                    streamed.fetch_add(1, Relaxed);
                }
            });
        }
        while streamed.load(Relaxed) < 1000 {
            thread::yield_now();
        }
        let passed_by = |block| {
            let before = streamed.load(Relaxed);
            file.pool().pin(file.page(block)).map(|_| streamed.load(Relaxed) - before)
        };
        let passed: Result<Vec<u64>, _> = (6400..6500).map(passed_by).collect();
        is_done.store(true, Relaxed);
        let mut passed = passed.unwrap();
        passed.sort_unstable();
        assert!(passed[50] <= 64 * 10, "{passed:?}");
    });
}

#[test]
fn a_pin_outlasts_its_timeout_for_io_that_a_rate_limit_holds_back() {
    let pool = Rig::builder(2).pin_timeout(Duration::from_millis(1)).build().unwrap();
    let file =
        pool.attach(MemoryStore::new("a", pages(0..12)), FileOptions::writable(Steal)).unwrap();
    file.device().set_rate_limit(RateLimit {
        requests_per_second: 10.try_into().ok(),
        ..RateLimit::default()
    });
    // First for writes, and then for the reads of others who hold every frame.
    (0..4).for_each(|block| stamp(&file, 2 * block, 1));
    file.flush().unwrap();
    thread::scope(|scope| {
        for block in 7..12 {
            let file = &file;
            scope.spawn(move || assert_eq!(touch(file, [block]), 0));
        }
    });
}

#[test]
fn a_hundred_blocking_calls_may_wait_for_a_later_one() {
    without_hanging(|| {
        let rig = Rig::real(16);
        let (file, all) = (rig.writable("a", 101, Steal), Arc::new(Barrier::new(70)));
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let call = |block| {
            let (file, all) = (file.clone(), all.clone());
            let work = move |file: &bufmgr::File<_>| {
                stamp(file, block, 7);
                if block < 70 {
                    all.wait();
                }
                Ok(())
            };
            runtime.spawn(async move { file.unblocked(work).await })
        };
        for task in (0..101).map(call).collect::<Vec<_>>() {
            runtime.block_on(task).unwrap().unwrap();
        }
    });
}
