//! Streams and their futures going away while reads are in flight.

use crate::support::*;
use read_stream::ReadStream;
use std::task::{Context, Waker};

#[test]
fn a_stream_is_dropped_forgotten_or_unwound_at_any_point_and_its_frames_are_reused() {
    let (table, other) = (Table::new(100), Table::new(40));
    on_every_engine(32, |pool| {
        let (file, other_file) = (table.open(pool), other.open(pool));
        for taken in 0..12 {
            for ending in 0..3 {
                let blocks = if taken % 2 == 0 { table.scattered() } else { (0..100).collect() };
                let mut stream = ReadStream::batch(pool, wanted(&file, blocks));
                stream.is_ready();
                (0..taken).for_each(|_| _ = table.take(&mut stream));
                match ending {
                    0 => drop(stream),
                    1 => std::mem::forget(stream),
                    _ => assert!(unwinds(move || {
                        let _page = stream.next_page().unwrap();
                        unwind()
                    })),
                }
                other.scan(&other_file, 0..40);
            }
        }
    });
}

#[test]
fn a_future_is_dropped_or_forgotten_at_any_point_and_no_page_is_lost() {
    let (table, other) = (Table::new(60), Table::new(20));
    on_every_engine(16, |pool| {
        let (file, other_file) = (table.open(pool), other.open(pool));
        let mut cx = Context::from_waker(Waker::noop());
        let mut stream = ReadStream::new(pool, wanted(&file, table.scattered()));
        for (nth, block) in table.scattered().into_iter().enumerate() {
            let mut future = Box::pin(async {
                let (page, block) = stream.next_page_async().await.unwrap().unwrap();
                table.check(&page, block);
                block
            });
            let early = future.as_mut().poll(&mut cx);
            if nth % 2 == 0 {
                drop(future)
            } else {
                std::mem::forget(future)
            }
            drop(Box::pin(pool.pin_async(other_file.page(block % 20))).as_mut().poll(&mut cx));
            other.scan(&other_file, (0..20).filter(|_| nth % 5 == 0));
            match early {
                std::task::Poll::Ready(early) => assert_eq!(early, block),
                std::task::Poll::Pending => assert_eq!(table.take(&mut stream), block),
            }
        }
    });
}
