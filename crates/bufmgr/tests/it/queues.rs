//! Transfers that wait in their device's queue, and are begun by some other thread.

use std::{
    num::NonZero,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread::{self, ThreadId},
    time::Duration,
};

use bufmgr::{
    File, FileOptions, Pool, RateLimit, Residency,
    pageio::{Completion, Device, Engine, EngineInfo, Request, Simulator, Wait},
    pagestore::{self, DeviceId, MemoryStore, PageStore, StoreInfo, Transfer},
};

use crate::rig::*;

const PAGES: u64 = 2000;

/// A store whose transfers go to a closure, and that says which thread drops it.
struct Custom<F>(F, mpsc::Sender<ThreadId>);

impl<F: Fn(Transfer) + Send + Sync + 'static> PageStore for Custom<F> {
    fn info(&self) -> StoreInfo {
        let mut info = StoreInfo::new("custom");
        // So that the device outlives the file, as a disk does.
        info.device = Some(DeviceId::unique());
        info
    }

    fn length(&self) -> pagestore::Result<u64> {
        Ok(PAGES * PAGE as u64)
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        transfers.into_iter().for_each(&self.0);
    }
}

impl<F> Drop for Custom<F> {
    fn drop(&mut self) {
        let _ = self.1.send(thread::current().id());
    }
}

fn attach(
    pool: &Pool,
    submit: impl Fn(Transfer) + Send + Sync + 'static,
) -> (File, mpsc::Receiver<ThreadId>) {
    let (dropped, dropped_by) = mpsc::channel();
    (pool.attach(Custom(submit, dropped), FileOptions::read_only()).unwrap(), dropped_by)
}

fn memory() -> MemoryStore {
    MemoryStore::new("memory", pages(0..PAGES))
}

fn limit(file: &File, requests_per_second: u64) {
    let requests_per_second = NonZero::new(requests_per_second);
    file.device().set_rate_limit(RateLimit { requests_per_second, ..RateLimit::default() });
}

/// Starts a read of each of the first `reads` even blocks.
fn prefetch(file: &File, reads: u64) {
    let client = file.pool().client();
    (0..reads).for_each(|nth| client.prefetch(file.page(2 * nth), 1));
}

#[test]
fn a_closed_file_s_queued_reads_give_up_their_frames_and_never_reach_its_store() {
    let (rig, memory, reads) = (Rig::new(64), memory(), Arc::new(AtomicU64::new(0)));
    let counted = reads.clone();
    let (file, dropped_by) = attach(&rig.pool, move |read| {
        counted.fetch_add(1, Relaxed);
        memory.run(read);
    });
    limit(&file, 1);
    prefetch(&file, 10);
    drop(file);
    assert!(dropped_by.try_recv().is_ok(), "the queue keeps the store");
    let other = rig.file("other", 64);
    let _in_every_frame: Vec<_> = (0..64).map(|it| rig.pool.pin(other.page(it)).unwrap()).collect();
    assert_eq!(reads.load(Relaxed), 1);
}

/// Its drop may well join that thread.
#[test]
fn a_store_is_not_dropped_by_its_own_thread_as_that_begins_a_queued_read() {
    without_hanging(|| {
        let (rig, tester) = (Rig::real(4096), thread::current().id());
        let ((reads, queue), (entered, is_in_submit)) = (mpsc::channel(), mpsc::channel());
        let (go_on, gate) = mpsc::channel::<()>();
        let gate = Mutex::new(gate);
        let (file, dropped_by) = attach(&rig.pool, move |read| {
            if thread::current().id() != tester {
                let _ = (entered.send(()), gate.lock().unwrap().recv());
            }
            reads.send(read).unwrap();
        });
        prefetch(&file, 500);
        let memory = memory();
        let server = thread::spawn(move || queue.into_iter().for_each(|read| memory.run(read)));
        is_in_submit.recv().unwrap();
        drop(file);
        drop(go_on);
        assert_ne!(dropped_by.recv().unwrap(), server.thread().id());
    });
}

#[test]
fn a_store_s_panic_does_not_reach_the_thread_that_completes_an_earlier_read() {
    without_hanging(|| {
        let (rig, memory) = (Rig::real(4096), memory());
        let (reads, queue) = mpsc::channel();
        let (file, _) = attach(&rig.pool, move |read| match read.offset() as usize / PAGE {
            600 => std::panic::resume_unwind(Box::new("on purpose")),
            _ => reads.send(read).unwrap(),
        });
        prefetch(&file, 500);
        queue.try_iter().for_each(|read| memory.run(read));
        assert_eq!(rig.pool.residency(file.page(998)), Residency::Cached);
    });
}

#[test]
fn a_waker_may_wait_for_a_page_under_a_rate_limit() {
    without_hanging(|| {
        let rig = Rig::real(16);
        let file = rig.pool.attach(memory(), FileOptions::read_only()).unwrap();
        limit(&file, 4);
        let (pinned, was_pinned) = mpsc::channel();
        let pinning = |blocks: [u64; 2]| {
            let (file, pinned) = (file.clone(), pinned.clone());
            waker_of(move || pinned.send(touch(&file, blocks)).unwrap())
        };
        // First as the waker of a read that the limit has held back, and then as a timeout's.
        touch(&file, [0]);
        let mut read = pin!(rig.pool.pin_async(file.page(1)));
        if poll_once(read.as_mut(), &pinning([2, 3])).is_pending() {
            assert_eq!(was_pinned.recv().unwrap(), 0);
        }
        let _alarm = rig.pool.io().wake_after(Duration::ZERO, pinning([4, 5]));
        assert_eq!(was_pinned.recv().unwrap(), 0);
    });
}

#[test]
fn misses_that_overtake_a_queue_under_a_rate_limit_each_cost_the_same() {
    /// Counts the looks at its clock, as a measure of work.
    struct Counting(Simulator, AtomicU64);
    impl Engine for Counting {
        fn info(&self) -> EngineInfo {
            self.0.info()
        }
        fn submit(&self, requests: &mut Vec<Request>) {
            self.0.submit(requests);
        }
        fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
            self.0.collect(completions, wait);
        }
        fn now_ns(&self) -> u64 {
            self.1.fetch_add(1, Relaxed);
            self.0.now_ns()
        }
        fn skip_to(&self, time_ns: u64) {
            self.0.skip_to(time_ns);
        }
    }
    let engine = Arc::new(Counting(Simulator::new(Device::NVME), AtomicU64::new(0)));
    let pool = Pool::builder().page_size(PAGE).memory(1 << 20).engine(engine.clone());
    let file = pool.build().unwrap().attach(memory(), FileOptions::read_only()).unwrap();
    limit(&file, 1);
    prefetch(&file, 10);
    let [early, _, late] = [100, 200, 300].map(|first| {
        engine.1.store(0, Relaxed);
        touch(&file, first..first + 100);
        engine.1.load(Relaxed)
    });
    assert!(late < 2 * early, "{early}, then {late}");
}
