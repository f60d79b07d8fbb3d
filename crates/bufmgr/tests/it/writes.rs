//! Changing pages, and when and how they reach the disk.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bufmgr::{
    Error, File, Writable,
    WritePolicy::{self, Steal},
    pageio::{Fault, Operation},
};

use crate::rig::*;

const NO_STEAL: WritePolicy = WritePolicy::NoSteal { dirty_limit: 4 };

fn append(file: &File<Writable>, count: u64) {
    let client = file.pool().client();
    for _ in 0..count {
        let block = file.extend(1).unwrap();
        drop(
            client
                .overwrite(file.page(block), |bytes| bytes.copy_from_slice(&page_of(block)))
                .unwrap(),
        );
    }
}

#[test]
fn a_bulk_load_reads_nothing_combines_its_writes_and_spares_the_hot_set() {
    let rig = Rig::new(4096);
    let hot = rig.file("hot", 2048);
    touch(&hot, (0..2048).chain(0..2048));
    let file = rig.pool.open(rig.path("new"), writable(Steal).create()).unwrap();
    append(&file, 20_000);
    file.close().unwrap();
    let stats = rig.pool.stats();
    assert_eq!((stats.pages_read, stats.pages_written), (2048, 20_000));
    assert!(stats.writes <= 20_000 / 16, "{stats:?}");
    assert!(touch(&hot, 0..2048) >= 2048 * 95 / 100);
    assert_eq!(rig.on_disk("new"), pages(0..20_000));
}

#[test]
fn a_flush_is_sorted_and_combined_and_apart_from_sync() {
    let rig = Rig::new(1024);
    let file = rig.writable("a", 20, Steal);
    for block in [12, 3, 11, 2, 13, 4] {
        stamp(&file, block, 99);
    }
    rig.device.take_log();
    file.flush().unwrap();
    let log: Vec<_> =
        rig.device.take_log().iter().map(|it| (it.operation, it.offset, it.len)).collect();
    assert_eq!(
        log,
        [
            (Operation::Write, 2 * PAGE as u64, 3 * PAGE),
            (Operation::Write, 11 * PAGE as u64, 3 * PAGE)
        ]
    );
    assert_eq!(file.dirty_pages(), 0);
    file.sync().unwrap();
    assert_eq!(rig.device.counters().syncs, 2, "the file and its directory");
    file.sync().unwrap();
    assert_eq!(rig.device.counters().syncs, 2);
}

#[test]
fn nothing_is_written_before_the_log_hook_agrees_and_the_seal_is_on_the_copy() {
    let rig = Rig::new(2);
    let logged = Arc::new(AtomicBool::new(false));
    let flag = logged.clone();
    let options = writable(Steal)
        .before_write(
            move |_, _| if flag.load(Relaxed) { Ok(()) } else { Err("the log is behind".into()) },
        )
        .seal(|block, bytes| bytes[PAGE - 1] = 100 + block as u8);
    let file = rig.pool.open(rig.write("a", &pages(0..3)), options).unwrap();
    stamp(&file, 0, 7);
    stamp(&file, 1, 8);
    assert!(matches!(file.flush(), Err(Error::BeforeWrite { block: 0, .. })));
    assert!(matches!(rig.pool.pin(file.page(2)), Err(Error::BeforeWrite { .. })));
    assert!(matches!(file.close(), Err(Error::BeforeWrite { .. })));
    assert_eq!((rig.on_disk("a"), file.dirty_pages()), (pages(0..3), 2));

    logged.store(true, Relaxed);
    file.flush().unwrap();
    assert_eq!((rig.on_disk("a")[PAGE - 1], rig.on_disk("a")[2 * PAGE - 1]), (100, 101));
    assert_eq!(*rig.pool.pin(file.page(0)).unwrap().read(), page_of(7));

    logged.store(false, Relaxed);
    stamp(&file, 0, 9);
    drop(file);
    assert_eq!((rig.on_disk("a")[0], rig.pool.stats().pages_discarded), (7, 1));
}

#[test]
fn a_log_hook_may_write_its_log_through_the_same_pool() {
    let rig = Rig::new(64);
    let log = rig.writable("log", 1, NO_STEAL);
    let tail = rig.pool.pin(log.page(0)).unwrap();
    let hook = move |block, _: &[u8]| {
        tail.write()?.copy_from_slice(&page_of(block));
        Ok(log.checkpoint()?)
    };
    let file = rig.pool.open(rig.path("a"), writable(Steal).create().before_write(hook)).unwrap();
    append(&file, 300);
    file.close().unwrap();
    assert_eq!((rig.on_disk("a"), rig.on_disk("log")), (pages(0..300), page_of(299)));
}

#[test]
fn no_steal_pages_are_written_only_when_told() {
    let rig = Rig::new(8);
    let (file, flood) = (rig.writable("a", 6, NO_STEAL), rig.file("flood", 100));
    (0..4).for_each(|block| stamp(&file, block, 50));
    let fifth = rig.pool.pin(file.page(4)).unwrap();
    assert!(matches!(fifth.write(), Err(Error::DirtyLimit { limit: 4, .. })));
    drop(fifth);
    assert!(matches!(
        rig.pool.client().overwrite(file.page(5), |_| ()),
        Err(Error::DirtyLimit { .. })
    ));
    touch(&file, 4..6);
    touch(&flood, 0..100);
    rig.pool.checkpoint().unwrap();
    assert!(matches!(file.close(), Err(Error::Dirty { .. })));
    assert!(matches!(file.invalidate(..), Err(Error::Dirty { .. })));
    assert_eq!(rig.on_disk("a"), pages(0..6));

    file.discard(0..1).unwrap();
    touch(&file, [0]);
    file.flush_pages([1]).unwrap();
    drop(file);
    assert_eq!(rig.on_disk("a"), [page_of(0), page_of(50), pages(2..6)].concat());
    assert_eq!(rig.pool.stats().pages_discarded, 2);
}

#[test]
fn dropping_a_steal_file_saves_it() {
    let rig = Rig::new(8);
    stamp(&rig.writable("a", 1, Steal), 0, 4);
    assert_eq!((rig.on_disk("a"), rig.pool.stats().pages_discarded), (page_of(4), 0));
}

#[test]
fn a_failed_write_leaves_the_page_dirty_and_reaches_the_caller() {
    for fault in [Fault::no_space(), Fault::io_error()] {
        let rig = Rig::new(2);
        let file = rig.writable("a", 3, Steal);
        rig.device.inject(fault.on(Operation::Write));
        stamp(&file, 0, 7);
        // Eviction gets by on the clean frame.
        touch(&file, [1, 2, 1]);
        stamp(&file, 1, 8);
        assert!(matches!(file.flush(), Err(Error::Write { block: 0, .. })));
        assert!(matches!(rig.pool.pin(file.page(2)), Err(Error::Write { .. })));
        rig.device.clear_faults();
        touch(&file, [2]);
        file.close().unwrap();
        assert_eq!(rig.on_disk("a"), [7, 8, 2].map(page_of).concat());
    }
}

#[test]
fn a_failed_sync_stays_failed() {
    let rig = Rig::new(8);
    let file = rig.writable("a", 2, Steal);
    stamp(&file, 0, 7);
    rig.device.inject(Fault::io_error().on(Operation::Sync).times(1));
    for result in [
        file.checkpoint(),
        file.sync(),
        file.flush(),
        file.close(),
        rig.pool.pin(file.page(1)).map(drop),
    ] {
        assert!(matches!(result, Err(Error::Sync { .. })), "{result:?}");
    }
}

#[test]
fn segments_grow_shrink_and_go() {
    let rig = Rig::new(4);
    let options = || writable(Steal).create().segment_pages(4).header_bytes(24);
    let file = rig.pool.open(rig.path("t"), options()).unwrap();
    append(&file, 10);
    file.flush().unwrap();
    assert_eq!(rig.on_disk("t"), [vec![0; 24], pages(0..4)].concat());
    assert_eq!((rig.on_disk("t.1"), rig.on_disk("t.2")), (pages(4..8), pages(8..10)));

    let pinned = rig.pool.pin(file.page(7)).unwrap();
    assert!(matches!(file.truncate(5), Err(Error::Pinned { block: 7, .. })));
    assert_eq!(file.page_count(), 10);
    drop(pinned);
    stamp(&file, 6, 66);
    rig.pool.client().prefetch(file.page(5), 1);
    file.truncate(5).unwrap();
    assert!(matches!(rig.pool.pin(file.page(5)), Err(Error::PastEnd { .. })));
    assert!(!rig.path("t.2").exists());

    assert_eq!(file.extend(2).unwrap(), 5);
    assert_eq!(*rig.pool.pin(file.page(6)).unwrap().read(), [0; PAGE]);
    file.close().unwrap();
    assert_eq!(rig.on_disk("t.1"), [page_of(4), vec![0; 2 * PAGE]].concat());

    let file = rig.pool.open(rig.path("t"), options()).unwrap();
    assert_eq!(file.page_count(), 7);
    assert!(matches!(file.extend(u64::MAX), Err(Error::Layout { .. })));
    file.remove().unwrap();
    assert!(!rig.path("t").exists() && !rig.path("t.1").exists());
    assert!(matches!(file.extend(1), Err(Error::Closed)));
}

#[test]
fn overwriting_mends_a_page_that_fails_verification() {
    let rig = Rig::new(8);
    let options = writable(Steal)
        .verify(|block, bytes| if bytes == page_of(block) { Ok(()) } else { Err("torn".into()) });
    let file = rig.pool.open(rig.write("a", &pages(5..7)), options).unwrap();
    let client = rig.pool.client();
    assert!(client.pin(file.page(0)).is_err());
    client.prefetch(file.page(1), 1);
    for block in 0..2 {
        let fill = |bytes: &mut [u8]| {
            assert_eq!(bytes, [0; PAGE]);
            bytes.copy_from_slice(&page_of(block));
        };
        drop(client.overwrite(file.page(block), fill).unwrap());
    }
    file.close().unwrap();
    assert_eq!(rig.on_disk("a"), pages(0..2));
}

#[test]
fn a_page_half_changed_by_a_panic_is_neither_written_nor_served() {
    let rig = Rig::new(8);
    let file = rig.writable("a", 2, Steal);
    stamp(&file, 1, 9);
    let unwound = std::panic::catch_unwind(AssertUnwindSafe(|| {
        let page = rig.pool.pin(file.page(0)).unwrap();
        let mut bytes = page.write().unwrap();
        bytes[0] = 1;
        std::panic::resume_unwind(Box::new(()));
    }));
    assert!(unwound.is_err());
    assert!(matches!(rig.pool.pin(file.page(0)), Err(Error::Poisoned { block: 0, .. })));
    assert!(matches!(file.flush(), Err(Error::Poisoned { block: 0, .. })));
    assert_eq!(rig.on_disk("a"), [0, 9].map(page_of).concat());
    file.discard(..1).unwrap();
    touch(&file, [0]);
    file.close().unwrap();
}

#[test]
fn a_file_of_pages_smaller_than_its_blocks_is_not_resized_under_a_write() {
    let rig = Rig::new(256);
    let file = rig.pool.open(rig.path("new"), writable(Steal).create()).unwrap();
    append(&file, 2000);
    file.truncate(1995).unwrap();
    file.close().unwrap();
    let (mut written_ns, mut resizes) = (0, 0);
    for request in rig.device.take_log() {
        if request.operation == Operation::Write {
            written_ns = written_ns.max(request.due_ns);
        } else if request.operation == Operation::SetLen {
            assert!(request.submitted_ns >= written_ns, "{request:?}");
            resizes += 1;
        }
    }
    assert!(resizes > 5, "{resizes}");
    assert_eq!(rig.on_disk("new"), pages(0..1995));
}
