//! What every engine must do.

use super::*;
use crate::{Device, EngineKind, Quirks, Simulator};
use std::{
    io,
    os::unix::{fs::FileExt, thread::JoinHandleExt},
    sync::{
        Barrier, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

type Subject = Arc<dyn Engine>;
const BOTH: [Caching; 2] = [Caching::Auto, Caching::Buffered];

macro_rules! suite {
    ($($(#[$condition:meta])* $engine:ident: $start:expr;)*) => {$(
        $(#[$condition])*
        mod $engine {
            use super::*;
            suite!(@cases $start =>
                reads_fill_every_part_in_order
                a_read_stops_only_at_the_end_of_the_file
                writes_lengths_and_syncs_reach_the_file
                failures_come_back_with_their_buffer
                a_failed_sync_stays_failed
                a_refused_direct_read_falls_back_unless_insisted_on
                more_requests_than_the_queues_hold_all_finish
                transfers_too_long_for_the_devices_queue_finish
                waiting_with_nothing_outstanding_returns
                polling_alone_finishes_requests
                requests_outlive_their_submitter
                a_blocked_submitter_holds_nobody_up
                threads_submit_and_collect_at_once
                signals_change_nothing
                a_drop_drains_and_releases
            );
        }
    )*};
    (@cases $start:expr => $($case:ident)*) => {$(
        #[test]
        fn $case() {
            super::$case($start);
        }
    )*};
}

suite! {
    sync: EngineKind::Sync.start().unwrap();
    threads: EngineKind::Threads.start().unwrap();
    #[cfg(target_os = "linux")]
    uring: EngineKind::Uring.start().unwrap();
    #[cfg(target_os = "linux")]
    uring_with_faults: ring::unreliable(1);
    #[cfg(target_os = "linux")]
    uring_retired: ring::retiring();
    #[cfg(all(target_os = "linux", feature = "tokio-uring"))]
    tokio_uring: EngineKind::TokioUring.start().unwrap();
    simulated: Arc::new(Simulator::new(Device::NVME).with_power_loss().with_quirks(Quirks {
        short_rate: 0.5,
        reorder: Duration::from_millis(1),
        ..Quirks::default()
    }));
}

fn reads_fill_every_part_in_order(engine: Subject) {
    let sample = Sample::new(1200 * PAGE);
    for caching in BOTH {
        let file = sample.open(Mode::Read, caching);
        // The last has more parts than one system call takes.
        for buffer in [scattered(1), Buffer::zeroed(64 * PAGE), scattered(7), scattered(1100)] {
            let len = buffer.len();
            let read = run(&*engine, Request::read(file.clone(), 3 * PAGE as u64, buffer, 42));
            assert_eq!((read.tag, read.result.unwrap()), (42, len));
            assert!(read.bytes == sample.bytes[3 * PAGE..][..len]);
        }
    }
}

fn a_read_stops_only_at_the_end_of_the_file(engine: Subject) {
    for len in [3 * PAGE, 3 * PAGE + 512, 3 * PAGE + 77] {
        let sample = Sample::new(len);
        for caching in BOTH {
            let file = sample.open(Mode::Read, caching);
            let was_direct = file.is_direct();
            for (page, pages) in [(0, 8), (2, 1), (3, 1), (4, 2), (1 << 30, 1), (0, 0)] {
                let offset = page * PAGE;
                let read =
                    run(&*engine, Request::read(file.clone(), offset as _, scattered(pages), 0));
                let expected = &sample.bytes[offset.min(len)..(offset + pages * PAGE).min(len)];
                assert_eq!(read.result.unwrap(), expected.len());
                assert!(read.bytes.starts_with(expected));
            }
            assert_eq!(file.is_direct(), was_direct, "it went back to an unaligned place");
        }
    }
}

fn writes_lengths_and_syncs_reach_the_file(engine: Subject) {
    let source = Sample::new(9 * PAGE).bytes;
    for caching in BOTH {
        let sample = Sample::new(4 * PAGE);
        let file = sample.open(Mode::Write, caching);
        let gathered =
            Request::write(file.clone(), 2 * PAGE as u64, filled(scattered(9), &source), 0);
        assert_eq!(run(&*engine, gathered).result.unwrap(), 9 * PAGE);
        assert_eq!(run(&*engine, write(&file, 0, &source[..PAGE])).result.unwrap(), PAGE);
        let mut expected = [&source[..PAGE], &sample.bytes[PAGE..2 * PAGE], &source].concat();
        for len in [11 * PAGE, 5 * PAGE, 20 * PAGE] {
            run(&*engine, Request::set_len(file.clone(), len as u64, 0)).result.unwrap();
            expected.resize(len, 0);
            assert!(sample.on_disk() == expected);
            assert_eq!(file.size().unwrap(), len as u64);
        }
        let directory = Arc::new(File::open_directory(sample.directory.path()).unwrap());
        for target in [file, directory] {
            assert_eq!(run(&*engine, Request::sync(target, 0)).result.unwrap(), 0);
        }
    }
}

fn failures_come_back_with_their_buffer(engine: Subject) {
    let sample = Sample::new(PAGE);
    let file = sample.open(Mode::Read, Caching::Auto);
    let was_direct = file.is_direct();

    let refused = run(&*engine, write(&file, 0, &[9; PAGE]));
    assert!(refused.bytes == [9; PAGE]);
    assert_eq!(refused.errno(), Some(libc::EBADF));
    run(&*engine, Request::set_len(file.clone(), 0, 0)).result.unwrap_err();
    // To io_uring the last of these offsets would mean "wherever the file stands".
    for offset in [i64::MAX as u64, u64::MAX] {
        run(&*engine, Request::read(file.clone(), offset, scattered(1), 0)).result.unwrap_err();
    }
    assert_eq!(file.is_direct(), was_direct);
    assert!(sample.on_disk() == sample.bytes);
}

fn a_failed_sync_stays_failed(engine: Subject) {
    let sample = Sample::new(PAGE);
    let file = sample.open(Mode::Write, Caching::Auto);
    Request::sync(file.clone(), 0).complete(Err(io::Error::from_raw_os_error(libc::EIO).into()));
    assert_eq!(run(&*engine, Request::sync(file, 0)).errno(), Some(libc::EIO));
}

fn a_refused_direct_read_falls_back_unless_insisted_on(engine: Subject) {
    let sample = Sample::new(4 * PAGE);
    let unaligned = |file: &Arc<File>, tag| Request::read(file.clone(), 100, scattered(1), tag);
    let file = sample.open(Mode::Read, Caching::Auto);
    let kernel_refuses = file.as_std().read_at(&mut [0; 10], 100).is_err();

    engine.submit(&mut (0..4).map(|tag| unaligned(&file, tag)).collect());
    for read in finish(&*engine, 4) {
        assert_eq!(read.result.unwrap(), PAGE);
        assert!(read.bytes == sample.bytes[100..][..PAGE]);
    }
    if kernel_refuses {
        assert!(!file.is_direct() && file.why_buffered().unwrap().contains("refused"));
        let insisted = sample.open(Mode::Read, Caching::Direct);
        let error = run(&*engine, unaligned(&insisted, 0)).result.unwrap_err();
        assert!(error.to_string().contains("direct") && insisted.is_direct());
    }
}

/// The kernel cuts each into many requests, of which some find a short queue full.
fn transfers_too_long_for_the_devices_queue_finish(engine: Subject) {
    const PAGES: usize = 1024;
    let sample = Sample::new(PAGES * PAGE);
    sample.evict();
    let file = sample.open(Mode::Read, Caching::Auto);
    let read = |buffer| Request::read(file.clone(), 0, buffer, 0);
    engine.submit(&mut (0..8).map(|_| read(Buffer::zeroed(PAGES * PAGE))).collect());
    for read in finish(&*engine, 8) {
        assert_eq!(read.result.unwrap(), PAGES * PAGE);
        assert!(read.bytes == sample.bytes);
    }
}

fn more_requests_than_the_queues_hold_all_finish(engine: Subject) {
    let sample = Sample::new(64 * PAGE);
    let count = 2 * engine.info().max_depth + 100;
    let mut requests = sample.page_reads(&sample.open(Mode::Read, Caching::Buffered), count);
    engine.submit(&mut requests);
    assert!(requests.is_empty());
    sample.check_page_reads(finish(&*engine, count), count);
    waiting_with_nothing_outstanding_returns(engine);
}

fn waiting_with_nothing_outstanding_returns(engine: Subject) {
    let (mut completions, before) = (Vec::new(), engine.now_ns());
    engine.submit(&mut Vec::new());
    engine.collect(&mut completions, Wait::ForOne);
    engine.collect(&mut completions, Wait::No);
    assert!(completions.is_empty() && engine.now_ns() >= before);
}

fn polling_alone_finishes_requests(engine: Subject) {
    let sample = Sample::new(64 * PAGE);
    engine.submit(&mut sample.page_reads(&sample.open(Mode::Read, Caching::Auto), 40));
    let mut completions = Vec::new();
    if engine.info().simulated {
        engine.collect(&mut completions, Wait::No);
        return assert!(completions.is_empty(), "virtual time passed by itself");
    }
    while completions.len() < 40 {
        thread::sleep(Duration::from_micros(100));
        engine.collect(&mut completions, Wait::No);
    }
    sample.check_page_reads(completions.into_iter().map(unpack).collect(), 40);
}

fn requests_outlive_their_submitter(engine: Subject) {
    let sample = Sample::new(512 * PAGE);
    for caching in BOTH {
        sample.evict();
        let mut requests = sample.page_reads(&sample.open(Mode::Read, caching), 200);
        let submitter = engine.clone();
        thread::spawn(move || submitter.submit(&mut requests)).join().unwrap();
        sample.check_page_reads(finish(&*engine, 200), 200);
    }
}

fn a_blocked_submitter_holds_nobody_up(engine: Subject) {
    let sample = Sample::new(512 * PAGE);
    for caching in BOTH {
        sample.evict();
        let mut requests = sample.page_reads(&sample.open(Mode::Read, caching), 100);
        let meeting = Barrier::new(2);
        let finished = thread::scope(|scope| {
            scope.spawn(|| {
                engine.submit(&mut requests);
                meeting.wait();
                meeting.wait();
            });
            meeting.wait();
            let finished = finish(&*engine, 100);
            meeting.wait();
            finished
        });
        sample.check_page_reads(finished, 100);
    }
}

fn threads_submit_and_collect_at_once(engine: Subject) {
    let sample = Sample::new(64 * PAGE);
    let file = sample.open(Mode::Read, Caching::Auto);
    let finished = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut completions = Vec::new();
                for count in 1..=20 {
                    engine.submit(&mut sample.page_reads(&file, count));
                    engine.collect(&mut completions, [Wait::No, Wait::ForOne][count % 2]);
                }
                finished.lock().unwrap().extend(completions.into_iter().map(unpack));
            });
        }
    });
    let mut finished = finished.into_inner().unwrap();
    finished.extend(finish(&*engine, 4 * 210 - finished.len()));
    sample.check_page_reads(finished, 4 * 210);
}

fn signals_change_nothing(engine: Subject) {
    thread_local!(static CAUGHT: AtomicUsize = const { AtomicUsize::new(0) });
    extern "C" fn count(_: i32) {
        CAUGHT.with(|caught| caught.fetch_add(1, Relaxed));
    }
    // SAFETY: the handler only bumps an atomic. Without SA_RESTART, system calls fail with EINTR.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = count as extern "C" fn(i32) as usize;
        assert_eq!(libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut()), 0);
    }
    let reader = thread::spawn(move || {
        let sample = Sample::new(64 * PAGE);
        let file = sample.open(Mode::Read, Caching::Auto);
        while CAUGHT.with(|caught| caught.load(Relaxed)) < 100 {
            engine.submit(&mut sample.page_reads(&file, 8));
            sample.check_page_reads(finish(&*engine, 8), 8);
        }
    });
    while !reader.is_finished() {
        // SAFETY: the thread has not been joined, so its id is valid.
        unsafe { libc::pthread_kill(reader.as_pthread_t() as _, libc::SIGUSR1) };
        thread::sleep(Duration::from_micros(20));
    }
    reader.join().unwrap();
}

fn a_drop_drains_and_releases(engine: Subject) {
    let sample = Sample::new(300 * PAGE);
    let file = sample.open(Mode::Write, Caching::Auto);
    engine.submit(&mut (0..300).map(|page| write(&file, page * PAGE, &[1; PAGE])).collect());
    let file = Arc::downgrade(&{ file });
    drop(engine);
    assert!(file.upgrade().is_none(), "a request still holds the file");
    assert!(sample.on_disk() == [1; 300 * PAGE]);
}
