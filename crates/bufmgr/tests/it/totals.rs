//! A pool's totals, against what its clients and its device have counted for themselves.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::Waker,
    thread,
};

use bufmgr::ahead::{Cursor, Fetched, Waiter};
use bufmgr::{Activity, Cause, EngineKind, FileOptions, Label, Pool, Totals, WritePolicy};
use read_stream::{Options, Pages, ReadStream};

use crate::rig::{PAGE, Rig};

fn of(totals: &Totals, name: &str) -> Activity {
    totals.labels.iter().find(|(label, _)| label.name() == name).unwrap().1
}

#[test]
fn open_and_dropped_clients_and_owned_pins_all_count_under_their_labels() {
    let rig = Rig::new(1024);
    let file = rig.file("a", 500);
    let gets = rig.pool.labelled_client("gets");
    [0, 1, 0, 1, 0].into_iter().for_each(|block| drop(gets.pin(file.page(block)).unwrap()));
    let pages = Pages::new((100..500).map(|block| (file.page(block), ())));
    let mut scan = ReadStream::with_options(&rig.pool, pages, Options::default().label("scan"));
    (0..50).for_each(|_| assert!(scan.advance().unwrap().is_some()));
    [0, 1, 2].into_iter().for_each(|block| drop(rig.pool.pin(file.page(block)).unwrap()));

    let (open, stats) = (rig.pool.totals(), [gets.stats(), scan.stats()]);
    drop((gets, scan));
    assert_eq!(rig.pool.totals().labels, open.labels);
    for (activity, stats) in [of(&open, "gets"), of(&open, "scan")].iter().zip(stats) {
        let reads = activity.waits(Cause::Read);
        assert_eq!((activity.hits, activity.misses), (stats.hits, stats.pages - stats.hits));
        assert_eq!((reads.count, reads.ns), (stats.waits, stats.wait_ns));
        assert_eq!(activity.pages_unused(), stats.pages_unused);
    }
    assert_eq!((of(&open, "").hits, of(&open, "").misses), (2, 1));
    assert_eq!((open.all.hits, open.all.misses), (5, 53));
    assert!(open.all.pages_unused() > 0);
}

#[test]
fn a_cursor_that_is_dropped_while_it_waits_has_its_wait_counted() {
    let rig = Rig::new(64);
    let (file, task) = (rig.file("a", 10), Waiter::Task(Waker::noop()));
    let mut cursor = Label::new("scan").scope(|| Cursor::new(&rig.pool));
    let start_ns = rig.pool.now_ns();
    assert!(matches!(cursor.fetch(file.page(1), task).unwrap(), Fetched::Blocked));
    drop(rig.pool.pin(file.page(5)).unwrap());
    drop(cursor);
    let waits = of(&rig.pool.totals(), "scan").waits(Cause::Read);
    assert_eq!((waits.count, waits.ns), (1, rig.pool.now_ns() - start_ns));
}

#[test]
fn dirty_pages_flushes_and_the_device_s_traffic_are_counted() {
    let rig = Rig::new(64);
    let (file, client) = (rig.writable("a", 40, WritePolicy::Steal), rig.pool.client());
    for block in [0, 2, 4] {
        drop(client.overwrite(file.page(block), |bytes| bytes[0] = 1).unwrap());
    }
    client.prefetch(file.page(10), 4);
    let totals = rig.pool.totals();
    assert_eq!((totals.dirty_pages, totals.all.pages_unused()), (3, 4));
    assert_eq!(
        (&*totals.devices[0].name, totals.devices[0].traffic.in_flight),
        ("simulated disk", 1)
    );

    let start_ns = rig.pool.now_ns();
    Label::new("checkpoint").scope(|| rig.pool.checkpoint()).unwrap();
    let totals = rig.pool.totals();
    let (waits, traffic) =
        (of(&totals, "checkpoint").waits(Cause::WriteBack), totals.devices[0].traffic);
    assert_eq!((waits.count, waits.ns), (1, rig.pool.now_ns() - start_ns));
    assert_eq!((totals.dirty_pages, traffic.outstanding()), (0, 0));
    assert_eq!((traffic.reads.bytes, traffic.writes.requests), (4 * PAGE as u64, 3));
    assert!((80_000..90_000).contains(&traffic.reads.latency_ns), "{traffic:?}");
}

#[test]
fn each_call_that_waits_for_a_file_counts_its_whole_time() {
    let rig = Rig::new(64);
    let folder = tempfile::tempdir().unwrap();
    let options = FileOptions::writable(WritePolicy::Steal).create().header_bytes(PAGE as u64);
    let file = rig.pool.open(folder.path().join("a"), options).unwrap();
    file.extend(1000).and_then(|_| file.checkpoint()).unwrap();
    let check = |name: &str, cause, call: &dyn Fn() -> bufmgr::Result<()>| {
        let start_ns = rig.pool.now_ns();
        Label::new(name).scope(call).unwrap();
        let waits = of(&rig.pool.totals(), name).waits(cause);
        assert!(waits.count > 0 && waits.ns == rig.pool.now_ns() - start_ns, "{name}: {waits:?}");
    };
    // It changes pages until eviction has some of them on their way to the device.
    let start_writes = || {
        let client = rig.pool.client();
        let has_started = |block| {
            drop(client.overwrite(file.page(block), |bytes| bytes[0] = 1).unwrap());
            rig.pool.usage().under_io > 0
        };
        assert!((0..500).any(has_started));
    };
    check("read_header", Cause::Read, &|| file.read_header().map(drop));
    start_writes();
    check("discard", Cause::WriteBack, &|| file.discard(..));
    start_writes();
    check("truncate", Cause::WriteBack, &|| file.truncate(0));
    check("remove", Cause::WriteBack, &|| file.remove());
}

#[test]
fn a_prefetch_on_the_sync_engine_is_a_wait_that_ends_with_the_call() {
    let pool = Pool::builder().page_size(PAGE).memory(64 * PAGE).io(EngineKind::Sync);
    let (pool, path) = (pool.build().unwrap(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&path, [7; 4 * PAGE]).unwrap();
    let (file, client) = (pool.open(&path, FileOptions::read_only()).unwrap(), pool.client());
    client.prefetch(file.page(0), 4);
    assert_eq!(pool.totals().all.waits(Cause::Read).count, 1);
}

#[test]
fn hits_never_go_back_and_none_is_lost_while_clients_and_threads_come_and_go() {
    const THREADS: u64 = 80;
    let rig = Rig::real(64);
    let file = rig.file("a", 1);
    drop(rig.pool.pin(file.page(0)).unwrap());
    let (is_over, all_there) = (AtomicBool::new(false), std::sync::Barrier::new(THREADS as usize));
    let work = || {
        for round in 0..100 {
            let client = rig.pool.client();
            (0..9).for_each(|_| drop(client.pin(file.page(0)).unwrap()));
            drop(rig.pool.pin(file.page(0)).unwrap());
            (round == 0).then(|| all_there.wait());
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            let hits = std::iter::repeat_with(|| rig.pool.totals().all.hits);
            assert!(hits.take_while(|_| !is_over.load(Relaxed)).is_sorted());
        });
        thread::scope(|workers| (0..THREADS).for_each(|_| drop(workers.spawn(work))));
        is_over.store(true, Relaxed);
    });
    assert_eq!(rig.pool.totals().all.hits, THREADS * 1000);
}

#[test]
fn a_scope_ends_with_its_closure_even_if_that_panics() {
    Label::new("outer").scope(|| {
        let inner = || Label::new("inner").scope(|| std::panic::resume_unwind(Box::new(())));
        assert!(std::panic::catch_unwind(inner).is_err());
        assert_eq!(Label::current().name(), "outer");
    });
    assert_eq!(Label::current(), Label::NONE);
}
