//! Combined reads that must be split, or that fail in part.

use crate::support::*;
use bufmgr::{
    Error, File, FileOptions,
    pageio::{Device, Fault, Simulator},
};
use read_stream::ReadStream;
use std::{sync::Arc, thread};

#[test]
fn a_read_is_split_by_a_cached_page() {
    let table = Table::new(40);
    on_every_engine(256, |pool| {
        for backward in [false, true] {
            let file = table.open(pool);
            table.scan(&file, [0, 13, 14, 30]);
            let blocks = (0..40).map(|block| if backward { 39 - block } else { block });
            let mut stream = ReadStream::batch(pool, wanted(&file, blocks));
            (0..40).for_each(|_| _ = table.take(&mut stream));
            // A real disk that seems slow may have the reads span the cached pages instead.
            let stats = stream.stats();
            let spanned_gaps = [0, 1, 1, 2][stats.gap_pages as usize];
            assert_eq!((stats.reads + spanned_gaps, stats.pages_read), (3, 36));
        }
    });
}

#[test]
fn a_read_is_split_by_a_segments_end_and_the_files_end() {
    let table = Table::segmented(25, 10);
    on_every_engine(256, |pool| {
        let file = table.open(pool);
        let mut stream = ReadStream::batch(pool, wanted(&file, 0..30));
        (0..25).for_each(|_| _ = table.take(&mut stream));
        for at in 25..30 {
            assert!(matches!(stream.next_page(), Err(Error::PastEnd { block, .. }) if block == at));
        }
        assert_eq!((stream.stats().reads, stream.stats().pages_read), (3, 25));
    });
}

#[test]
fn reads_stay_right_as_the_queue_and_the_frames_wrap_around() {
    let table = Table::new(211);
    for frames in [7, 37, 150] {
        on_every_engine(frames, |pool| {
            let file = table.open(pool);
            // Runs of every length up to 40 fall on every place in the stream's queue and the pool.
            let runs = (1..=40).flat_map(|len| (0..len).map(move |nth| (len * 53 + nth) % 211));
            table.scan(&file, runs);
        });
    }
}

/// Three streams and a thread wait on one combined read, of which block 9 is bad.
fn only_the_bad_page_fails(table: &Table, file: &File, is_its_error: fn(&Error) -> bool) {
    let pool = file.pool();
    let mut stops_short = ReadStream::batch(pool, wanted(file, 0..20));
    let mut streams = [0, 1].map(|_| ReadStream::batch(pool, wanted(file, 0..20)));
    stops_short.is_ready();
    streams.iter_mut().for_each(|stream| _ = stream.is_ready());
    thread::scope(|scope| {
        scope.spawn(|| assert!(is_its_error(&pool.pin(file.page(9)).unwrap_err())));
        for stream in &mut streams {
            scope.spawn(move || {
                for block in 0..20 {
                    match block {
                        9 => assert!(is_its_error(&stream.next_page().unwrap_err())),
                        _ => assert_eq!(table.take(stream), block),
                    }
                }
            });
        }
        (0..9).for_each(|_| _ = table.take(&mut stops_short));
    });
}

#[test]
fn a_page_that_fails_verification_fails_alone_for_each_waiter_when_reached() {
    let table = Table::new(20);
    on_every_engine(128, |pool| {
        let verify = |block, _: &[u8]| if block == 9 { Err("bad sum".into()) } else { Ok(()) };
        let file = table.open_with(pool, FileOptions::read_only().verify(verify));
        only_the_bad_page_fails(&table, &file, |it| matches!(it, Error::Verify { block: 9, .. }));
    });
}

#[test]
fn a_bad_sector_fails_its_page_alone_for_each_waiter_when_reached() {
    let table = Table::new(20);
    let disk = Arc::new(Simulator::new(Device::CLOUD));
    disk.inject(Fault::io_error().bytes(9 * PAGE as u64..9 * PAGE as u64 + 512));
    let pool = pool_of(128).engine(disk).build().unwrap();
    let file = table.open(&pool);
    only_the_bad_page_fails(&table, &file, |it| matches!(it, Error::Read { block: 9, .. }));
}
