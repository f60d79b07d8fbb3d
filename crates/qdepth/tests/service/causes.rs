//! Each verdict, on a run whose cause is known: in virtual time, and on the real disk.

use std::future::Future;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, RwLock};
use std::task::{Context, Waker};
use std::thread;

use bufmgr::observe::{OpenClient, open_clients};
use bufmgr::{Access, Cause, File, FileOptions, Label, WritePolicy};
use qdepth::{Limit, Report};
use read_stream::{Depth, Options, Pages, ReadStream, Source};

use crate::rig::{PAGE, PAGES, Rig, label, scattered, show};

/// Makes two tests of each case.
macro_rules! on_both_devices {
    ($($case:ident($frames:expr)),* $(,)?) => {
        mod simulated {
            $(#[test] fn $case() { super::$case(&super::Rig::simulated($frames)); })*
        }
        mod real {
            $(#[test] fn $case() { super::$case(&super::Rig::real($frames)); })*
        }
    };
}

on_both_devices!(
    a_slow_consumer(1024),
    a_shallow_stream(1024),
    a_full_device(2048),
    one_client_waits_beside_sixteen_idle_ones(1024),
    a_client_that_has_gone_idle_is_judged_by_its_work(1024),
    point_reads_behind_a_deep_scan(2048),
    a_scan_waits_for_a_latch(1024),
    a_pin_waits_for_a_frame(16),
    a_slow_verify_hook(1024),
    a_scan_waits_for_before_write(64),
    commits(1024),
    a_shrinking_and_a_dropped_file_write(256),
    scans_that_stop_early(2048),
);

#[track_caller]
fn assert_limit(report: &Report, limit: Limit) {
    assert_eq!(report.verdict.limited_by, limit, "{}", show(report));
}

fn stream<A: Access>(
    file: &File<A>,
    blocks: impl Iterator<Item = u64>,
    options: Options,
) -> ReadStream<impl Source<Access = A, Payload = (), Error = bufmgr::Error>> {
    let pages = Pages::new(blocks.map(|block| (file.page(block), ())));
    ReadStream::with_options(file.pool(), pages, options)
}

fn scan(file: &File, pages: usize, options: Options, mut each: impl FnMut()) {
    let mut stream = stream(file, scattered().take(pages), options);
    while stream.advance().unwrap().is_some() {
        each();
    }
}

fn fixed(depth: usize) -> Options {
    Options::default().depth(Depth::Fixed(depth))
}

fn a_slow_consumer(rig: &Rig) {
    let (file, sleep) = (rig.open(FileOptions::read_only()), rig.sleeper());
    let report = rig.record(|| scan(&file, 100, fixed(16), || sleep(4)));
    assert_limit(&report, Limit::Consumer);
    assert!(report.verdict.findings[0].contains("cannot tell"));
}

fn a_shallow_stream(rig: &Rig) {
    let file = rig.open(FileOptions::read_only());
    assert_limit(&rig.record(|| scan(&file, 1000, fixed(1), || {})), Limit::Depth);
}

fn a_full_device(rig: &Rig) {
    let file = rig.open(FileOptions::read_only());
    // However fast the disk is, it is slower than the consumer now.
    let requests_per_second = std::num::NonZero::new(5_000);
    file.device().set_rate_limit(bufmgr::RateLimit { requests_per_second, ..<_>::default() });
    assert_limit(&rig.record(|| scan(&file, 2000, fixed(128), || {})), Limit::Device);
}

fn one_client_waits_beside_sixteen_idle_ones(rig: &Rig) {
    let file = rig.open(FileOptions::read_only());
    let report = rig.record(|| {
        let client = || thread::scope(|scope| scope.spawn(|| rig.pool.client()).join().unwrap());
        let (idle, busy) = ([(); 16].map(|()| client()), client());
        scattered().take(4000).for_each(|block| drop(busy.pin(file.page(block)).unwrap()));
        drop((busy, idle));
    });
    assert_limit(&report, Limit::Source);
    assert!(rig.simulator.is_none() || report.wait_share == 1.0, "{}", show(&report));
}

fn a_client_that_has_gone_idle_is_judged_by_its_work(rig: &Rig) {
    let file = rig.open(FileOptions::read_only());
    let idle_ms = if rig.simulator.is_some() { 3_600_000 } else { 1_000 };
    let report = rig.record(|| {
        let client = rig.pool.client();
        scattered().take(1000).for_each(|block| drop(client.pin(file.page(block)).unwrap()));
        rig.sleeper()(idle_ms);
    });
    assert_limit(&report, Limit::Source);
    assert!(report.idle_ns > idle_ms * 500_000, "{}", show(&report));
}

fn point_reads_behind_a_deep_scan(rig: &Rig) {
    let file = rig.open(FileOptions::read_only());
    let (gets, blocks) = (rig.pool.labelled_client("gets"), scattered().map(|block| block / 2));
    let mut points = blocks.clone().map(|block| file.page(PAGES / 2 + block));
    let mut get = || drop(gets.pin(points.next().unwrap()).unwrap());
    (0..200).for_each(|_| get());
    let report = rig.record(|| {
        let mut report = stream(&file, blocks, fixed(256).label("report"));
        for _ in 0..40 {
            // The scan uses what has arrived, which fills the queue again.
            report.advance().unwrap();
            (0..256).for_each(|_| assert!(!report.is_ready() || report.advance().is_ok()));
            get();
        }
    });
    let gets = label(&report, "gets");
    assert!(gets.lost.neighbours_ns > 0, "{}", show(&report));
    assert_limit(gets, Limit::Neighbours);
    assert!(gets.verdict.reason.contains("reads of report"), "{}", show(&report));
    let fillers = &report.devices[0].fillers;
    assert_eq!(fillers[0].label.as_deref(), Some("report"));
    assert_eq!((fillers.len(), fillers[1].requests), (2, gets.counters.reads));
}

fn a_scan_waits_for_a_latch(rig: &Rig) {
    let (file, sleep) = (rig.open(FileOptions::writable(WritePolicy::Steal)), rig.sleeper());
    let held = rig.pool.pin(file.page(5)).unwrap();
    let report = rig.record(|| {
        let mut guard = Some(held.write().unwrap());
        let mut scan = stream(&file, 0..20, Options::default().label("scan"));
        while let Some((page, _)) = scan.next_page().unwrap() {
            let (mut read, cx) = (pin!(page.read_async()), &mut Context::from_waker(Waker::noop()));
            while read.as_mut().poll(cx).is_pending() {
                sleep(500);
                guard = None;
            }
        }
        assert!(guard.is_none());
    });
    assert_limit(&report, Limit::Latches);
    assert!(report.verdict.headline.starts_with("scan: "));
    assert!(report.lost.latches_ns >= 500_000_000);
    assert_eq!(rig.pool.totals().all.waits(Cause::Latch).count, 1);
}

fn a_pin_waits_for_a_frame(rig: &Rig) {
    let file = rig.open(FileOptions::read_only());
    let held: Vec<_> = (0..16).map(|block| rig.pool.pin(file.page(block)).unwrap()).collect();
    let report = rig.record(|| {
        let mut miss = pin!(Label::new("task").scope_async(rig.pool.pin_async(file.page(99))));
        assert!(miss.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        rig.sleeper()(500);
        drop(held);
        rig.pool
            .io()
            .block_on(|waker| miss.as_mut().poll(&mut Context::from_waker(waker)))
            .map(drop)
            .unwrap();
    });
    assert_limit(label(&report, "task"), Limit::Pins);
    assert!(report.lost.frames_ns >= 500_000_000, "{}", show(&report));
}

fn a_slow_verify_hook(rig: &Rig) {
    let sleep = rig.sleeper();
    let file = rig.open(FileOptions::read_only().verify(move |_, _| {
        sleep(4);
        Ok(())
    }));
    let report = rig.record(|| scan(&file, 100, Options::default(), || {}));
    assert_limit(&report, Limit::Hooks);
    assert!((400_000_000..=report.elapsed_ns).contains(&report.lost.hooks_ns), "{}", show(&report));
    assert_eq!(rig.pool.totals().all.waits(Cause::Hook).ns, report.lost.hooks_ns);
}

fn a_scan_waits_for_before_write(rig: &Rig) {
    let sleep = rig.sleeper();
    let file = rig.open(FileOptions::writable(WritePolicy::Steal).before_write(move |_, _| {
        sleep(4);
        Ok(())
    }));
    let report = rig.record(|| {
        let mut scan = stream(&file, 0..200, Options::default());
        while let Some((page, _)) = scan.next_page().unwrap() {
            page.write().unwrap()[0] = 2;
        }
    });
    assert_limit(&report, Limit::Hooks);
    assert!(report.lost_ns <= report.elapsed_ns, "{}", show(&report));
    assert!(report.devices[0].fillers.iter().any(|it| it.eviction), "{}", show(&report));
}

fn commits(rig: &Rig) {
    let file = rig.open(FileOptions::writable(WritePolicy::Steal));
    let report = rig.record(|| {
        Label::new("commit").scope(|| {
            let client = rig.pool.client();
            for block in 0..100 {
                drop(client.overwrite(file.page(block), |bytes| bytes[0] = 2).unwrap());
                file.flush().and_then(|()| file.sync()).unwrap();
            }
        });
    });
    assert_limit(&report, Limit::WriteBack);
    assert_eq!((label(&report, "commit").writes, report.labels.len()), (100, 1));
    let filler = &report.devices[0].fillers[0];
    assert_eq!(
        (filler.writes, filler.label.as_deref(), filler.bytes),
        (true, Some("commit"), 409_600)
    );
}

fn a_shrinking_and_a_dropped_file_write(rig: &Rig) {
    let (file, client) = (rig.open(FileOptions::writable(WritePolicy::Steal)), rig.pool.client());
    let change = |file: &File<_>, pages| {
        (0..pages).for_each(|it| drop(client.overwrite(file.page(it), |_| {}).unwrap()));
    };
    change(&file, 100);
    let report = rig.record(|| Label::new("shrink").scope(|| rig.pool.resize(32 * PAGE)).unwrap());
    assert_limit(label(&report, "shrink"), Limit::WriteBack);
    change(&file, 2);
    let report = rig.record(|| Label::new("drop").scope(|| drop(file)));
    assert_limit(label(&report, "drop"), Limit::WriteBack);
    assert_eq!(report.engines[0].frames, 32, "an older client's pool has its size of today");
}

fn scans_that_stop_early(rig: &Rig) {
    let file = rig.open(FileOptions::read_only());
    let report = rig.record(|| {
        for first in (0..PAGES as usize).step_by(256) {
            let mut scan = stream(&file, scattered().skip(first), fixed(64));
            (0..32).for_each(|_| assert!(scan.advance().unwrap().is_some()));
        }
    });
    assert!(report.counters.pages_unused * 2 > report.counters.pages_read, "{}", show(&report));
    assert_limit(&report, Limit::Unused);
}

#[test]
fn labels_are_ranked_by_time_lost_and_the_worst_is_the_headline() {
    let rig = Rig::simulated(1024);
    let (file, sleep) = (rig.open(FileOptions::read_only()), rig.sleeper());
    let report = rig.record(|| {
        let mut blocks = scattered();
        for (name, pins, work_ms) in [("few", 10, 0), ("slow", 20, 1000), ("many", 300, 0)] {
            let client = rig.pool.labelled_client(name);
            for block in blocks.by_ref().take(pins) {
                drop(client.pin(file.page(block)).unwrap());
                sleep(work_ms);
            }
        }
        drop(rig.pool.labelled_client("idle"));
    });
    let ranked =
        report.labels.iter().map(|it| (it.label.as_deref().unwrap(), it.verdict.limited_by));
    let (source, consumer) = (Limit::Source, Limit::Consumer);
    let expected =
        [("many", source), ("slow", consumer), ("few", source), ("idle", Limit::Unknown)];
    assert_eq!(Vec::from_iter(ranked), expected);
    assert!(report.verdict.headline.starts_with("many: Waited 100%"), "{}", show(&report));
    assert_eq!(report.lost_ns, report.labels.iter().map(|it| it.lost_ns).sum::<u64>());
}

#[test]
fn scans_that_take_turns_on_a_device_do_not_blame_each_other() {
    let rig = Rig::simulated(1024);
    let file = rig.open(FileOptions::read_only());
    let report = rig.record(|| {
        for (turn, name) in ["a", "b"].into_iter().cycle().take(40).enumerate() {
            let blocks = scattered().skip(turn * 200).take(200);
            let mut scan = stream(&file, blocks, fixed(64).label(name));
            while scan.advance().unwrap().is_some() {}
        }
    });
    assert_eq!(report.lost.neighbours_ns, 0, "{}", show(&report));
}

#[test]
fn pages_that_one_client_reads_for_another_are_not_unused() {
    let rig = Rig::simulated(4096);
    let file = rig.open(FileOptions::read_only());
    let report = rig.record(|| {
        rig.pool.labelled_client("warmer").prefetch(file.page(0), 500);
        let user = rig.pool.labelled_client("user");
        (0..500).for_each(|block| drop(user.pin(file.page(block)).unwrap()));
    });
    let warmer = label(&report, "warmer").counters;
    assert_eq!((warmer.pages_read, warmer.pages_unused, report.counters.pages_unused), (500, 0, 0));
}

#[test]
fn a_loader_s_new_pages_do_not_hide_what_a_scan_read_in_vain() {
    let rig = Rig::simulated(4096);
    let file = rig.open(FileOptions::writable(WritePolicy::Steal));
    let load = |client: &bufmgr::Client, blocks: std::ops::Range<u64>| {
        blocks.for_each(|it| drop(client.overwrite(file.page(it), |_| {}).unwrap()));
    };
    let lasting = rig.pool.labelled_client("load");
    let report = rig.record(|| {
        rig.pool.labelled_client("scan").prefetch(file.page(0), 300);
        load(&lasting, 1000..1300);
        load(&rig.pool.labelled_client("load"), 2000..2300);
    });
    assert_eq!(label(&report, "scan").counters.pages_unused, 300);
}

#[test]
fn a_thread_that_blocks_for_a_latch_past_the_end_of_the_trace_is_seen() {
    let rig = Rig::real(64);
    let file = rig.open(FileOptions::writable(WritePolicy::Steal));
    let (held, has_read) = (rig.pool.pin(file.page(0)).unwrap(), AtomicBool::new(false));
    let guard = held.write().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            drop(rig.pool.labelled_client("stuck").pin(file.page(0)).unwrap().read());
            has_read.store(true, Relaxed);
        });
        while open_clients().iter().all(|client| client.waiting.is_none()) {
            thread::yield_now();
        }
        let report = rig.record(|| rig.sleeper()(50));
        assert!(!has_read.load(Relaxed));
        drop(guard);
        assert_limit(label(&report, "stuck"), Limit::Latches);
        assert_eq!(report.lost.latches_ns, report.elapsed_ns);
    });
}

#[test]
fn a_write_hook_that_outlasts_the_trace_is_blamed_for_the_wait_for_clean_frames() {
    let rig = Rig::real(64);
    let log = Arc::new(RwLock::new(()));
    let (hook_s, is_in_hook) = (log.clone(), Arc::new(AtomicBool::new(false)));
    let has_entered = is_in_hook.clone();
    let file = rig.open(FileOptions::writable(WritePolicy::Steal).before_write(move |_, _| {
        has_entered.store(true, Relaxed);
        drop(hook_s.read());
        Ok(())
    }));
    let stuck_log = log.write().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let client = rig.pool.labelled_client("load");
            (0..200).for_each(|it| drop(client.overwrite(file.page(it), |_| {}).unwrap()));
        });
        let is_stuck = |client: &OpenClient| client.waiting.is_some();
        while !is_in_hook.load(Relaxed) || !open_clients().iter().any(is_stuck) {
            thread::yield_now();
        }
        let report = rig.record(|| rig.sleeper()(300));
        drop(stuck_log);
        assert_limit(label(&report, "load"), Limit::Hooks);
    });
}

#[test]
fn the_report_says_that_it_cannot_see_between_pins_that_have_no_client() {
    let rig = Rig::simulated(1024);
    let (file, sleep) = (rig.open(FileOptions::read_only()), rig.sleeper());
    let report = rig.record(|| {
        let client = rig.pool.labelled_client("client");
        for block in 0..50 {
            drop(Label::new("owned").scope(|| rig.pool.pin(file.page(block))).unwrap());
            drop(client.pin(file.page(100 + block)).unwrap());
            sleep(1);
        }
    });
    let says_so =
        |name| label(&report, name).verdict.findings.iter().any(|it| it.contains("lone calls"));
    assert_eq!([says_so("owned"), says_so("client")], [true, false], "{}", show(&report));
}

#[test]
fn a_wait_for_the_frame_of_a_prefetch_is_not_put_down_to_write_back() {
    let rig = Rig::simulated(16);
    let (file, client) = (rig.open(FileOptions::read_only()), rig.pool.client());
    let report = rig.record(|| {
        let _held = Vec::from_iter((0..15).map(|it| rig.pool.pin(file.page(it)).unwrap()));
        client.prefetch(file.page(200), 1);
        drop(client.pin(file.page(300)).unwrap());
    });
    assert!(report.lost.frames_ns > 0 && report.lost.write_back_ns == 0, "{:?}", report.lost);
}

#[test]
fn a_flush_that_waits_for_a_latch_is_limited_by_latches() {
    let rig = Rig::real(64);
    let file = rig.open(FileOptions::writable(WritePolicy::Steal));
    let [held, other] = [0, 9].map(|block| rig.pool.pin(file.page(block)).unwrap());
    [&held, &other].iter().for_each(|page| page.write().unwrap()[0] = 2);
    let guard = held.write().unwrap();
    let report = rig.record(|| {
        thread::scope(|scope| {
            scope.spawn(|| Label::new("flush").scope(|| file.flush()).unwrap());
            while file.dirty_pages() > 1 {
                thread::yield_now();
            }
            rig.sleeper()(1000);
            drop(guard);
        });
    });
    assert_limit(label(&report, "flush"), Limit::Latches);
}
