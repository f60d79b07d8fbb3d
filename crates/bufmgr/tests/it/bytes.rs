//! Files that are not whole pages, the decode hook, and runs of pages.

use std::io::{self, ErrorKind};

use bufmgr::{
    Error, FileOptions, PageRun, ReadOnly, Writable, WritePolicy,
    pageio::{Fault, Operation},
    pagestore::MemoryStore,
};

use crate::rig::{PAGE, Rig, page_of, pages, read_only, stamp, touch, writable};

#[test]
fn a_file_of_any_length_ends_in_zeroes_that_hooks_do_not_see() {
    for (header, is_read_ahead) in [(0, false), (0, true), (100, false), (100, true)] {
        let rig = Rig::new(8);
        // Every frame has held other bytes.
        touch(&rig.file("earlier", 20), 1..20);
        let bytes = [vec![9; header], vec![1; 2 * PAGE + 10]].concat();
        let options = read_only().any_length().header_bytes(header as u64).decode(|_, page| {
            page.iter_mut().for_each(|byte| *byte += 1);
            Ok(())
        });
        let file = rig.pool.open(rig.write("a", &bytes), options).unwrap();
        assert_eq!((file.byte_count(), file.page_count()), (2 * PAGE as u64 + 10, 3));
        if is_read_ahead {
            rig.pool.client().prefetch(file.page(0), 3);
        }
        assert_eq!(
            **rig.pool.pin(file.page(2)).unwrap(),
            [vec![2; 10], vec![0; PAGE - 10]].concat()
        );
        assert_eq!(**rig.pool.pin(file.page(1)).unwrap(), [2; PAGE]);
        assert_eq!(file.read_header().unwrap(), vec![9; header]);
    }
}

#[test]
fn a_file_that_is_cut_while_it_is_open_does_not_seem_to_end_in_zeroes() {
    let rig = Rig::new(8);
    let path = rig.write("a", &[1; PAGE + 100]);
    let file = rig.pool.open(&path, read_only().any_length()).unwrap();
    std::fs::File::options().write(true).open(path).unwrap().set_len(PAGE as u64 + 99).unwrap();
    assert!(matches!(rig.pool.pin(file.page(1)), Err(Error::PartialPage { bytes: 99, .. })));
}

#[test]
fn a_writable_files_length_in_bytes_follows_its_changes() {
    let rig = Rig::new(8);
    let path = rig.write("a", &[1; PAGE + 100]);
    let file = rig.pool.open(path, writable(WritePolicy::Steal)).unwrap();
    assert_eq!(file.byte_count(), PAGE as u64 + 100);
    file.extend(2).unwrap();
    assert_eq!(file.byte_count(), 4 * PAGE as u64);
    file.truncate(1).unwrap();
    assert_eq!(file.byte_count(), PAGE as u64);
}

#[test]
fn decode_undoes_seal_once_for_each_read_and_before_verify() {
    let flip = |page: &mut [u8]| page.iter_mut().for_each(|byte| *byte = !*byte);
    let rig = Rig::new(4);
    let options = writable(WritePolicy::Steal)
        .seal(move |_, image| flip(image))
        .decode(move |block, page| {
            flip(page);
            if block == 11 { Err("no key".into()) } else { Ok(()) }
        })
        .verify(|_, page| if page[7] == 0 { Ok(()) } else { Err("still sealed".into()) });
    let sealed: Vec<u8> = pages(0..12).iter().map(|byte| !byte).collect();
    let file = rig.pool.open(rig.write("a", &sealed), options).unwrap();
    (0..11).for_each(|block| stamp(&file, block, 100 + block));
    file.flush().unwrap();
    assert!(rig.on_disk("a").iter().map(|byte| !byte).take(11 * PAGE).eq(pages(100..111)));
    for block in (0..11).flat_map(|block| [block, block]) {
        rig.pool.client().prefetch(file.page(block), 2);
        assert_eq!(*rig.pool.pin(file.page(block)).unwrap().read(), page_of(100 + block));
    }
    let error = rig.pool.pin(file.page(11)).unwrap_err();
    assert!(matches!(error, Error::Decode { block: 11, .. }), "{error}");
}

#[test]
fn a_run_takes_only_pages_that_cannot_change_and_follow_each_other_in_its_pool() {
    let (rig, other) = (Rig::new(16), Rig::new(16));
    let (file, foreign) = (rig.file("a", 8), other.file("b", 1));
    rig.pool.client().prefetch(file.page(0), 4);
    let pin = |block| rig.pool.pin(file.page(block)).unwrap();
    assert!(PageRun::<Writable>::with_capacity(&rig.pool, 1).is_none());
    let mut run = PageRun::with_capacity(&rig.pool, 3).unwrap();
    assert!(!run.try_push(&other.pool.pin(foreign.page(0)).unwrap()));
    let taken = [0, 0, 2, 1, 2, 3].map(|block| run.try_push(&pin(block)));
    assert_eq!(taken, [true, false, false, true, true, false]);
    assert!(PageRun::<ReadOnly>::with_capacity(&rig.pool, 2).is_none());
    drop(file);
    touch(&rig.file("c", 40), 0..40);
    assert_eq!(run.as_ref(), pages(0..3));
    drop(run);
    assert!(PageRun::<ReadOnly>::with_capacity(&rig.pool, 4).is_some());
}

#[test]
fn an_error_keeps_its_kind_and_its_message_as_an_io_error() {
    let rig = Rig::new(8);
    let absent = rig.pool.open(rig.path("absent"), read_only()).unwrap_err();
    let short = rig.pool.attach(MemoryStore::new("short", [1]), FileOptions::read_only()).unwrap();
    let file = rig.writable("a", 1, WritePolicy::Steal);
    stamp(&file, 0, 5);
    rig.device.inject(Fault::no_space().on(Operation::Write).times(1));
    for (error, kind) in [
        (absent, ErrorKind::NotFound),
        (rig.pool.pin(short.page(0)).unwrap_err(), ErrorKind::UnexpectedEof),
        (file.flush().unwrap_err(), ErrorKind::StorageFull),
    ] {
        let converted = io::Error::from(error.clone());
        assert_eq!((converted.kind(), converted.to_string()), (kind, error.to_string()));
    }
}
