//! Write-back in the background, and checkpoints of many files.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use bufmgr::{
    Error, File, FileOptions, Writable,
    WritePolicy::Steal,
    pageio::{Device, Fault, FileIdentity, Operation},
    pagestore::MemoryStore,
};

use crate::rig::*;

/// A log that is flushed whole whenever a page is ahead of it. A page's stamp is its position.
#[derive(Default)]
struct Log {
    end: AtomicU64,
    durable: AtomicU64,
    flushes: AtomicU64,
    /// The fewest records that have come between a page's change and its write.
    youngest: Mutex<Option<u64>>,
}

impl Log {
    fn open(self: &Arc<Self>, rig: &Rig, count: usize) -> File<Writable> {
        let log = self.clone();
        let options = writable(Steal).before_write(move |_, page| {
            let position = u64::from_le_bytes(*page.first_chunk().unwrap());
            let (end, mut youngest) = (log.end.load(Relaxed), log.youngest.lock().unwrap());
            *youngest = Some(youngest.unwrap_or(u64::MAX).min(end - position));
            if position > log.durable.load(Relaxed) {
                log.durable.store(end, Relaxed);
                log.flushes.fetch_add(1, Relaxed);
            }
            Ok(())
        });
        rig.pool.open(rig.write("table", &vec![0; count * PAGE]), options).unwrap()
    }

    fn change(&self, file: &File<Writable>, block: u64) {
        let page = file.pool().pin(file.page(block)).unwrap();
        page.write().unwrap().copy_from_slice(&page_of(self.end.fetch_add(1, Relaxed) + 1));
    }
}

#[test]
fn a_small_pool_writes_its_oldest_pages_and_seldom_forces_the_log() {
    for frames in [256, 1024, 8192] {
        let (rig, log) = (Rig::new(frames), Arc::new(Log::default()));
        let hot = rig.file("hot", frames as u64 * 3 / 4);
        (0..3).for_each(|_| _ = touch(&hot, 0..hot.page_count()));
        let (file, changes) = (log.open(&rig, 4 * frames), 4 * frames as u64);
        (0..changes).for_each(|nth| log.change(&file, nth * 7919 % changes));
        // A quarter of the pool is cold, and the oldest third of that is kept clean.
        let youngest = log.youngest.lock().unwrap().unwrap();
        assert!(youngest >= frames as u64 / 8, "{youngest} in {frames} frames");
        assert!(log.flushes.load(Relaxed) <= 32, "{:?} in {frames} frames", log.flushes);
    }
}

#[test]
fn a_round_takes_all_its_images_before_it_asks_for_the_log() {
    let (rig, log) = (Rig::new(1024), Arc::new(Log::default()));
    let file = Arc::new(std::sync::OnceLock::<File<Writable>>::new());
    let (its_log, its_file) = (log.clone(), Arc::downgrade(&file));
    // Each flush of the log takes so long that every page is changed again meanwhile.
    let options = writable(Steal).before_write(move |_, page| {
        if u64::from_le_bytes(*page.first_chunk().unwrap()) > its_log.durable.load(Relaxed) {
            its_log.durable.store(its_log.end.load(Relaxed), Relaxed);
            if its_log.flushes.fetch_add(1, Relaxed) < 10 {
                let file = its_file.upgrade().unwrap();
                (0..60).step_by(2).for_each(|it| its_log.change(file.get().unwrap(), it));
            }
        }
        Ok(())
    });
    let file = file.get_or_init(|| rig.pool.open(rig.write("a", &pages(0..60)), options).unwrap());
    (0..60).step_by(2).for_each(|block| log.change(file, block));
    file.flush().unwrap();
    assert_eq!(log.flushes.swap(10, Relaxed), 1);
}

#[test]
fn no_pin_runs_a_write_hook_on_its_own_thread() {
    let rig = Rig::real(64);
    let (own, calls) = (thread::current().id(), Arc::new([AtomicU64::new(0), AtomicU64::new(0)]));
    let counted = calls.clone();
    let options = FileOptions::writable(Steal).before_write(move |_, _| {
        counted[usize::from(thread::current().id() == own)].fetch_add(1, Relaxed);
        Ok(())
    });
    let store = MemoryStore::new("a", pages(0..2000));
    let file = rig.pool.attach(store.clone(), options).unwrap();
    (0..2000).for_each(|block| stamp(&file, block, block + 1));
    assert!(calls[0].load(Relaxed) >= 2000 - 64 && calls[1].load(Relaxed) == 0, "{calls:?}");
    file.close().unwrap();
    assert_eq!(store.to_vec(), pages(1..2001));
}

/// The 99.9th percentile of a get's virtual time, where each other operation may be an update.
fn tail_of_gets(device: Device, frames: usize, updates: bool) -> u64 {
    let rig = Rig::on(device, frames);
    let (count, mut random) = (5 * frames as u64, fastrand::Rng::with_seed(7));
    let (file, client) = (rig.writable("a", count, Steal), rig.pool.client());
    let mut times = Vec::new();
    for nth in 0..10 * frames {
        let start_ns = rig.pool.now_ns();
        let page = client.pin(file.page(random.u64(..count))).unwrap();
        if updates && random.bool() {
            page.write().unwrap()[0] = 1;
        } else if nth > 2 * frames {
            times.push(rig.pool.now_ns() - start_ns);
        }
    }
    assert_eq!(rig.pool.stats().pages_written > frames as u64, updates);
    times.sort_unstable();
    times[times.len() * 999 / 1000]
}

#[test]
fn gets_among_as_many_updates_are_about_as_quick_as_alone() {
    for (device, frames) in [(Device::NVME, 512), (Device::NVME, 4096), (Device::CLOUD, 4096)] {
        let [alone, mixed] = [false, true].map(|updates| tail_of_gets(device, frames, updates));
        assert!(mixed <= 2 * alone, "{mixed} ns against {alone} on {device} in {frames} frames");
    }
}

#[test]
fn a_full_disk_costs_reads_of_other_files_no_writes_and_its_pages_go_once_it_has_room() {
    let rig = Rig::new(1000);
    let (full, healthy) = (rig.writable("full", 300, Steal), rig.file("healthy", 20_000));
    let identity = FileIdentity::from(&rig.path("full").metadata().unwrap());
    rig.device.inject(Fault::no_space().on(Operation::Write).file(identity));
    (0..300).for_each(|block| stamp(&full, block, block + 1));
    touch(&healthy, 0..2000);
    let before = rig.device.counters().bytes_written;
    assert!((300..320).contains(&(before / PAGE as u64)), "each is tried once: {before}");
    touch(&healthy, 2000..20_000);
    let retried = (rig.device.counters().bytes_written - before) / PAGE as u64;
    assert!((1..=5).contains(&retried), "{retried} pages in a second and a half");

    rig.device.clear_faults();
    rig.device.advance(Duration::from_secs(1));
    touch(&healthy, 0..2000);
    assert_eq!((full.dirty_pages(), rig.on_disk("full")), (0, pages(1..301)));
}

#[test]
fn a_hook_that_panics_in_the_background_fails_a_pin_that_needs_its_frame() {
    let rig = Rig::real(2);
    let options = writable(Steal).seal(|_, _| std::panic::resume_unwind(Box::new(())));
    let file = rig.pool.open(rig.write("a", &pages(0..3)), options).unwrap();
    (0..2).for_each(|block| stamp(&file, block, 9));
    assert!(matches!(rig.pool.pin(file.page(2)), Err(Error::HookPanicked { .. })));
    assert_eq!(file.dirty_pages(), 2);
}

#[test]
fn a_checkpoint_of_a_thousand_files_works_on_all_at_once() {
    let rig = Rig::on(Device::CLOUD, 8192);
    let files: Vec<_> = (0..1000).map(|it| rig.writable(&it.to_string(), 1, Steal)).collect();
    // The first also syncs each file's name.
    for (round, requests) in [(1, 3000), (2, 2000)] {
        files.iter().for_each(|file| stamp(file, 0, round));
        let (start_ns, before) = (rig.pool.now_ns(), rig.device.counters().requests);
        rig.pool.checkpoint().unwrap();
        assert_eq!(rig.device.counters().requests - before, requests);
        let (took_ns, floor_ns) = (rig.pool.now_ns() - start_ns, requests * 62_500);
        assert!(took_ns <= floor_ns * 12 / 10, "{took_ns} ns against {floor_ns}");
        assert!((0..1000).all(|it| rig.on_disk(&it.to_string()) == page_of(round)));
    }
}

#[test]
fn a_checkpoint_syncs_stores_that_block_side_by_side() {
    without_hanging(|| {
        let (rig, all) = (Rig::real(64), Arc::new(std::sync::Barrier::new(20)));
        // Its sync returns only once all the others' have begun.
        let store = || {
            let all = all.clone();
            Asking(MemoryStore::new("a", pages(0..1)), move |_| {
                all.wait();
                Ok(())
            })
        };
        let attach = |_| rig.pool.attach(store(), FileOptions::writable(Steal)).unwrap();
        let files: Vec<_> = (0..20).map(attach).collect();
        rig.pool.checkpoint().unwrap();
        thread::scope(|scope| files.into_iter().for_each(|it| drop(scope.spawn(|| drop(it)))));
    });
}

#[test]
fn a_checkpoint_goes_on_past_one_file_s_failed_sync() {
    let rig = Rig::new(64);
    let files = ["a", "b", "c"].map(|name| rig.writable(name, 1, Steal));
    let identity = FileIdentity::from(&rig.path("b").metadata().unwrap());
    rig.device.inject(Fault::io_error().on(Operation::Sync).file(identity).times(1));
    files.iter().for_each(|file| stamp(file, 0, 5));
    let failure = rig.pool.checkpoint();
    assert!(
        matches!(&failure, Err(Error::Sync { path, .. }) if path.ends_with("b")),
        "{failure:?}"
    );
    let syncs = rig.device.counters().syncs;
    assert_eq!(files.map(|file| file.close().is_ok()), [true, false, true]);
    assert_eq!(rig.device.counters().syncs, syncs, "the others were durable already");
}
