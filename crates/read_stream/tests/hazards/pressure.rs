//! Too few frames.

use crate::support::*;
use bufmgr::Error;
use read_stream::ReadStream;
use std::time::Duration;

#[test]
fn more_streams_than_frames_finish_on_one_thread() {
    let table = Table::new(200);
    for frames in [1, 2, 16] {
        on_every_engine(frames, |pool| {
            let file = table.open(pool);
            let blocks = |nth: u64| (0..10).map(move |step| (nth * 5 + step * (nth % 3)) % 200);
            let start = |nth| ReadStream::batch(pool, wanted(&file, blocks(nth)));
            let mut streams: Vec<_> = (0..40).map(|nth| (start(nth), blocks(nth))).collect();
            for _ in 0..10 {
                for (stream, blocks) in &mut streams {
                    assert_eq!(Some(table.take(stream)), blocks.next());
                }
            }
        });
    }
}

#[test]
fn look_ahead_gives_up_the_frames_that_its_consumer_needs() {
    let (table, other) = (Table::new(60), Table::new(64));
    on_every_engine(16, |pool| {
        let (file, other_file) = (table.open(pool), other.open(pool));
        let mut stream = ReadStream::batch(pool, wanted(&file, table.scattered()));
        while let Some((page, block)) = stream.next_page().unwrap() {
            let pin = |nth| pool.pin(other_file.page((block * 15 + nth) % 64)).unwrap();
            let all_the_rest: Vec<_> = (0..15).filter(|_| block % 4 == 0).map(pin).collect();
            all_the_rest.iter().for_each(|page| other.check(page, page.id().block()));
            table.check(&page, block);
        }
    });
}

#[test]
fn pins_kept_from_a_bulk_scan_do_not_turn_it_on_the_hot_pages() {
    let (table, hot) = (Table::new(640), Table::new(24));
    on_every_engine(64, |pool| {
        let (file, hot_file) = (table.open(pool), hot.open(pool));
        (0..3).for_each(|_| hot.scan(&hot_file, 0..24));
        let (mut stream, mut kept) = (ReadStream::new(pool, wanted(&file, 0..640)), Vec::new());
        while let Some((page, block)) = stream.next_page().unwrap() {
            table.check(&page, block);
            kept.extend((block % 20 == 0).then(|| page.into_owned()));
        }
        kept.iter().for_each(|page| table.check(page, page.id().block()));

        let client = pool.client();
        (0..24).for_each(|block| drop(client.pin(hot_file.page(block)).unwrap()));
        assert!(client.stats().hits >= 22, "{}", client.stats());
    });
}

#[test]
fn a_consumer_that_keeps_every_pin_gets_an_error_and_can_go_on() {
    let table = Table::new(40);
    for_every_engine(16, |builder| {
        let pool = builder().pin_timeout(Duration::from_millis(200)).build().unwrap();
        let file = table.open(&pool);
        let mut stream = ReadStream::batch(&pool, wanted(&file, 0..40));
        let kept: Vec<_> =
            (0..16).map(|_| stream.next_page().unwrap().unwrap().0.into_owned()).collect();
        assert!(matches!(stream.next_page(), Err(Error::Exhausted { frames: 16, .. })));
        drop(kept);
        (17..40).for_each(|block| assert_eq!(table.take(&mut stream), block));
    });
}
