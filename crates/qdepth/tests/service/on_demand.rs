//! Recording a service that is running already, again and again.

use std::io::{ErrorKind, sink};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bufmgr::FileOptions;
use qdepth::{Limit, Stop, WhenBehind};
use read_stream::{Depth, Options, Pages, ReadStream};

use crate::rig::{Rig, label, scattered, show};

#[test]
fn each_recording_has_just_its_own_part_of_clients_that_outlive_it() {
    let rig = Rig::simulated(1024);
    let file = rig.open(FileOptions::read_only());
    let cached = rig.pool.labelled_client("cached");
    let pages = Pages::new(scattered().skip(1).map(|block| (file.page(block), ())));
    let options = Options::default().depth(Depth::Fixed(2)).label("scan");
    let mut scan = ReadStream::with_options(&rig.pool, pages, options);
    let _held = cached.pin(file.page(0)).unwrap();
    let mut work = |pages| {
        for _ in 0..pages {
            drop(cached.pin(file.page(0)).unwrap());
            scan.advance().unwrap();
        }
    };
    for pages in [100, 200, 300] {
        work(50);
        let report = rig.record(|| work(pages));
        let (cached, scan) = (label(&report, "cached"), label(&report, "scan"));
        assert_eq!((cached.counters.pages, cached.counters.hits), (pages, pages));
        assert_eq!(
            (scan.counters.pages, scan.counters.hits, scan.counters.reads),
            (pages, 0, pages)
        );
        assert_eq!((scan.counters.pages_unused, scan.files[0].reads), (0, pages));
        assert_eq!(scan.stops.iter().max_by_key(|it| it.wait_ns).unwrap().reason, Stop::Depth);
        assert_eq!(report.verdict.limited_by, Limit::Depth, "{}", show(&report));
        assert_eq!(report.warnings(), [""; 0]);
    }
}

#[test]
fn nothing_is_emitted_between_recordings_and_one_runs_at_a_time() {
    let rig = Rig::simulated(16);
    let is_heard = || tracing::event_enabled!(target: "foreread", tracing::Level::DEBUG);
    assert!(!is_heard());
    let first = rig.recorder.start(sink(), WhenBehind::Drop).unwrap();
    let refused = rig.recorder.start(sink(), WhenBehind::Drop).map(drop).unwrap_err();
    assert_eq!((refused.kind(), is_heard()), (ErrorKind::ResourceBusy, true));
    drop(first);
    assert!(!is_heard());

    let full = std::io::Cursor::new([0; 4]);
    assert!(rig.recorder.start(full, WhenBehind::Drop).is_err());
    let idle = rig.recorder.report(Duration::ZERO).unwrap();
    assert_eq!((idle.verdict.limited_by, idle.cut_short), (Limit::Unknown, false));
}

#[test]
fn a_report_of_the_next_moments_needs_no_file() {
    let rig = Rig::real(256);
    let (file, is_over) = (rig.open(FileOptions::read_only()), AtomicBool::new(false));
    let client = rig.pool.labelled_client("gets");
    let reports = std::thread::scope(|scope| {
        let (file, is_over) = (&file, &is_over);
        scope.spawn(move || {
            for block in scattered().take_while(|_| !is_over.load(Relaxed)) {
                drop(client.pin(file.page(block)).unwrap());
            }
        });
        let reports = [(); 3].map(|()| rig.recorder.report(Duration::from_millis(300)));
        is_over.store(true, Relaxed);
        reports.map(Result::unwrap)
    });
    for report in &reports {
        let gets = label(report, "gets").counters;
        assert!(gets.reads > 0 && gets.reads.abs_diff(gets.pages - gets.hits) <= 2, "{gets:?}");
        assert_eq!(report.verdict.limited_by, Limit::Source, "{}", show(report));
    }
}
