//! Several users wanting the same pages.

use crate::support::*;
use bufmgr::{FileOptions, WritePolicy};
use read_stream::ReadStream;
use std::{
    sync::{
        Barrier, Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    task::{Context, Waker},
    thread,
};

#[test]
fn pages_of_a_stream_whose_owner_stops_blocks_or_exits_reach_other_threads() {
    let table = Table::new(60);
    on_every_engine(128, |pool| {
        for owner_exits in [false, true] {
            let file = table.open(pool);
            let (lock, started) = (Mutex::new(()), Barrier::new(2));
            let (before, held) = (pool.stats().pages_read, lock.lock().unwrap());
            thread::scope(|scope| {
                let owner = scope.spawn(|| {
                    let mut stream = ReadStream::batch(pool, wanted(&file, (0..60).step_by(2)));
                    _ = stream.poll_advance(&mut Context::from_waker(Waker::noop()));
                    started.wait();
                    drop((!owner_exits).then(|| lock.lock()));
                    stream
                });
                started.wait();
                let _idle = owner_exits.then(|| owner.join().unwrap());
                for block in (0..59).rev().step_by(2) {
                    table.check(&pool.pin(file.page(block)).unwrap(), block);
                }
                drop(held);
            });
            assert_eq!(pool.stats().pages_read - before, 30, "a page was read twice");
        }
    });
}

/// Each page holds a count that only rises. A reader must see at least the count that was
/// acknowledged before it asked, and in the end no increment may be missing.
#[test]
fn threads_stream_write_and_checkpoint_on_a_tiny_pool() {
    const PAGES: u64 = 64;
    on_every_engine(16, |pool| {
        let table = Table::segmented(PAGES, 20);
        let file = table.open_with(pool, FileOptions::writable(WritePolicy::Steal));
        let counts: Vec<_> = (0..PAGES).map(|_| AtomicU64::new(0)).collect();
        let count_in = |bytes: &[u8], block| (stamp_of(bytes) - table.stamp(block)) / PAGES;
        let work = |seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            for _ in 0..25 {
                let (start, step) = (rng.u64(..PAGES), [1, PAGES - 1, 13][rng.usize(..3)]);
                let blocks = (0..).map(|nth| (start + nth * step) % PAGES);
                let ids = blocks.map(|at| (file.page(at), (at, counts[at as usize].load(SeqCst))));
                let mut stream = ReadStream::new(pool, ids);
                for _ in 0..rng.usize(..30) {
                    let (page, (block, least)) = stream.next_page().unwrap().unwrap();
                    assert!(count_in(&page.read(), block) >= least, "block {block} is stale");
                    if rng.u8(..3) == 0 {
                        let mut bytes = page.write().unwrap();
                        let next = stamp_of(&bytes) + PAGES;
                        stamp(&mut bytes, next);
                        counts[block as usize].fetch_add(1, SeqCst);
                    }
                }
                match rng.u8(..20) {
                    0 => file.checkpoint().unwrap(),
                    1..5 => drop(file.invalidate(start..start + 8)),
                    _ => {}
                }
            }
        };
        thread::scope(|scope| (0..6).for_each(|seed| drop(scope.spawn(move || work(seed)))));
        file.close().unwrap();
        let file = table.open(pool);
        for (block, count) in (0..).zip(&counts) {
            assert_eq!(count_in(&pool.pin(file.page(block)).unwrap(), block), count.load(SeqCst));
        }
    });
}

#[test]
#[allow(unsafe_code)]
fn signals_arrive_all_through_a_scan() {
    use std::os::unix::thread::JoinHandleExt;

    thread_local!(static CAUGHT: AtomicU64 = const { AtomicU64::new(0) });
    extern "C" fn count(_: i32) {
        CAUGHT.with(|caught| caught.fetch_add(1, SeqCst));
    }
    // SAFETY: the handler only bumps an atomic. Without SA_RESTART, system calls fail with EINTR.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = count as extern "C" fn(i32) as usize;
        assert_eq!(libc::sigaction(libc::SIGPROF, &action, std::ptr::null_mut()), 0);
    }
    on_every_engine(32, |pool| {
        let pool = pool.clone();
        let scanner = thread::spawn(move || {
            let table = Table::new(128);
            let file = table.open_with(&pool, FileOptions::writable(WritePolicy::Steal));
            while CAUGHT.with(|caught| caught.load(SeqCst)) < 200 {
                table.scan(&file, table.scattered().into_iter().chain(0..128));
                drop(pool.pin(file.page(0)).unwrap().write().unwrap());
                file.checkpoint().unwrap();
            }
        });
        while !scanner.is_finished() {
            // SAFETY: the thread has not been joined, so its id is valid.
            unsafe { libc::pthread_kill(scanner.as_pthread_t() as _, libc::SIGPROF) };
            thread::sleep(std::time::Duration::from_micros(20));
        }
        scanner.join().unwrap();
    });
}
