//! Opening files, their layouts, and the errors of reading them.

use std::{
    os::unix::fs::FileExt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bufmgr::{Error, FileOptions, LayoutProblem, Pool, WritePolicy, pageio::Fault};
use rustix::io::Errno;

use crate::rig::*;

#[test]
fn every_page_size_reads_the_right_bytes_behind_any_header() {
    let rig = Rig::new(1);
    let mut random = fastrand::Rng::with_seed(1);
    for page_size in (9..=16).map(|bits| 1 << bits) {
        for header in [0, 100, 4096] {
            let bytes: Vec<u8> =
                std::iter::repeat_with(|| random.u8(..)).take(header + 5 * page_size).collect();
            let pool = Pool::builder().page_size(page_size).memory(2 * page_size).build().unwrap();
            let options = FileOptions::read_only().header_bytes(header as u64);
            let file = pool.open(rig.write("a", &bytes), options).unwrap();
            assert_eq!(file.page_count(), 5);
            assert_eq!(file.is_direct(), file.why_buffered().is_none());
            for (block, expected) in (0..).zip(bytes[header..].chunks(page_size)) {
                assert_eq!(pool.pin(file.page(block)).unwrap()[..], *expected);
            }
        }
    }
}

#[test]
fn absurd_sizes_are_refused() {
    for bytes in [0, 256, 1000, 128 << 10] {
        assert!(matches!(Pool::builder().page_size(bytes).build(), Err(Error::PageSize { .. })));
    }
    for bytes in [0, 8191, usize::MAX] {
        assert!(matches!(Pool::builder().memory(bytes).build(), Err(Error::PoolSize { .. })));
    }
}

#[test]
fn segments_read_as_one_file_and_a_gap_is_refused() {
    let rig = Rig::new(64);
    let options = || read_only().segment_pages(4);
    let path = rig.write("t", &pages(0..4));
    rig.write("t.1", &pages(4..8));
    rig.write("t.2", &pages(8..10));
    rig.write("t.3", &[]);
    let file = rig.pool.open(&path, options()).unwrap();
    assert_eq!(file.page_count(), 10);
    rig.pool.client().prefetch(file.page(1), 9);
    touch(&file, 1..10);
    assert_eq!(rig.pool.stats().reads, 3);

    let problem = || match rig.pool.open(&path, options()) {
        Err(Error::Layout { path, problem }) => (path.to_path_buf(), problem),
        other => panic!("{other:?}"),
    };
    rig.write("t.1", &pages(4..9));
    assert_eq!(problem(), (rig.path("t.1"), LayoutProblem::LongSegment));
    rig.write("t.1", &pages(4..7));
    assert_eq!(problem(), (rig.path("t.1"), LayoutProblem::ShortSegment));
    std::fs::remove_file(rig.path("t.1")).unwrap();
    assert_eq!(problem(), (rig.path("t.1"), LayoutProblem::ShortSegment));
}

#[test]
fn errors_name_the_file_and_the_block() {
    let rig = Rig::new(8);
    let message = rig.pool.open(rig.path("absent"), read_only()).unwrap_err().to_string();
    assert!(message.contains("absent") && message.contains("No such file"), "{message}");

    let file =
        rig.pool.open(rig.write("cut", &pages(0..3)[..2 * PAGE + 100]), read_only()).unwrap();
    rig.pool.client().prefetch(file.page(0), 3);
    touch(&file, 0..2);
    let error = |block| rig.pool.pin(file.page(block)).unwrap_err();
    assert!(matches!(error(2), Error::PartialPage { block: 2, bytes: 100, .. }));
    assert!(matches!(error(3), Error::PastEnd { block: 3, pages: 3, .. }));
    assert!(matches!(error(u64::MAX), Error::PastEnd { .. }));
    assert!(error(2).to_string().contains("cut"));
}

#[test]
fn the_verify_hook_runs_once_per_read_and_fails_its_own_page_only() {
    let rig = Rig::new(16);
    let calls = Arc::new(AtomicU64::new(0));
    let counter = calls.clone();
    let options = read_only().verify(move |block, bytes| {
        counter.fetch_add(1, Relaxed);
        if bytes == page_of(block) { Ok(()) } else { Err("wrong stamp".into()) }
    });
    let path = rig.write("a", &[pages(0..3), page_of(77), pages(4..6)].concat());
    let file = rig.pool.open(path, options).unwrap();
    rig.pool.client().prefetch(file.page(0), 6);
    touch(&file, [0, 1, 2, 4, 5, 0, 1, 2, 4, 5]);
    assert_eq!(calls.load(Relaxed), 5);
    let error = rig.pool.pin(file.page(3)).unwrap_err();
    assert!(
        matches!(error, Error::Verify { block: 3, .. })
            && error.to_string().contains("wrong stamp")
    );

    std::fs::File::options()
        .write(true)
        .open(rig.path("a"))
        .unwrap()
        .write_at(&page_of(3), 3 * PAGE as u64)
        .unwrap();
    touch(&file, [3]);
}

#[test]
fn pages_that_share_a_slot_of_the_translation_array_stay_apart() {
    let rig = Rig::new(256);
    let sparse = std::fs::File::create(rig.path("sparse")).unwrap();
    sparse.set_len(1 << 40).unwrap();
    let blocks: Vec<u64> = (0..256).map(|index| index << 23).collect();
    for &block in &blocks {
        sparse.write_at(&page_of(block), block * PAGE as u64).unwrap();
    }
    let file = rig.pool.open(rig.path("sparse"), read_only()).unwrap();
    assert_eq!(touch(&file, blocks.iter().chain(&blocks).copied()), 256);
}

#[test]
fn ids_of_closed_files_and_other_pools_name_nothing() {
    let (rig, other) = (Rig::new(8), Rig::new(8));
    let (file, foreign) = (rig.file("a", 2), other.file("a", 2));
    assert!(matches!(rig.pool.pin(foreign.page(0)), Err(Error::Closed)));
    let (id, kept) = (file.page(0), rig.pool.pin(file.page(1)).unwrap());
    assert!(matches!(file.close(), Err(Error::Pinned { block: 1, .. })));
    drop(file);
    let successor = rig.file("b", 100);
    touch(&successor, 0..100);
    assert!(matches!(rig.pool.pin(id), Err(Error::Closed)));
    assert_eq!(kept[..], page_of(1));
}

#[test]
fn a_writable_file_is_open_only_once() {
    let rig = Rig::new(8);
    let file = rig.writable("a", 1, WritePolicy::Steal);
    std::fs::hard_link(rig.path("a"), rig.path("b")).unwrap();
    assert!(matches!(rig.pool.open(rig.path("b"), read_only()), Err(Error::AlreadyOpen { .. })));
    file.close().unwrap();
    let twice = [(); 2].map(|()| rig.pool.open(rig.path("b"), read_only()).unwrap());
    assert!(rig.pool.open(rig.path("a"), writable(WritePolicy::Steal)).is_err());
    drop(twice);
    rig.pool.open(rig.path("a"), writable(WritePolicy::Steal)).unwrap();
}

#[test]
fn invalidated_pages_are_read_again() {
    let rig = Rig::new(8);
    let file = rig.file("a", 4);
    touch(&file, 0..4);
    let pinned = rig.pool.pin(file.page(2)).unwrap();
    assert!(matches!(file.invalidate(..), Err(Error::Pinned { block: 2, .. })));
    assert_eq!(touch(&file, 0..4), 4);
    drop(pinned);
    file.invalidate(1..=2).unwrap();
    assert_eq!(touch(&file, 0..4), 2);
}

#[test]
#[ignore = "needs a temporary directory with direct I/O"]
fn a_file_that_leaves_direct_io_at_a_later_read_says_so() {
    let rig = Rig::new(4);
    let file = rig.pool.open(rig.write("a", &pages(0..2)), FileOptions::read_only()).unwrap();
    assert!(file.is_direct());
    rig.device.inject(Fault::new(Errno::INVAL.raw_os_error()).times(1));
    touch(&file, 0..2);
    assert!(!file.is_direct());
    assert!(file.why_buffered().unwrap().contains("refused a direct transfer"));
}

#[test]
fn a_truncation_takes_back_a_growth_that_failed_half_way() {
    let rig = Rig::new(4);
    let options = writable(WritePolicy::Steal).segment_pages(4);
    let file = rig.pool.open(rig.write("a", &pages(0..2)), options).unwrap();
    std::fs::create_dir(rig.path("a.1")).unwrap();
    file.extend(10).unwrap();
    assert!(matches!(file.sync(), Err(Error::Open { .. })));
    file.truncate(2).and(file.close()).unwrap();
    assert_eq!(rig.on_disk("a").len(), 2 * PAGE);
}

#[test]
fn a_pinned_page_is_cached_however_many_files_fold_over_its_slot() {
    let rig = Rig::new(256);
    let files = Vec::from_iter((0..100).map(|nth| rig.file(&nth.to_string(), 512)));
    let _pins = Vec::from_iter(files.iter().map(|file| rig.pool.pin(file.page(0)).unwrap()));
    assert!(files.iter().all(|it| rig.pool.residency(it.page(0)) == bufmgr::Residency::Cached));
}
