//! Things going away while reads are in flight.

use crate::support::*;
use bufmgr::{Error, FileOptions, WritePolicy};
use read_stream::ReadStream;
use std::any::Any;

#[test]
fn pool_file_stream_page_and_runtime_are_dropped_in_every_order() {
    let table = Table::new(64);
    for_every_engine(32, |builder| {
        for mut order in 0..120 {
            let pool = builder().build().unwrap();
            let file = table.open(&pool);
            let page = pool.pin(file.page(0)).unwrap();
            let mut stream = ReadStream::batch(&pool, wanted(&file, (1..64).step_by(4)));
            let mut in_task = ReadStream::batch(&pool, wanted(&file, (3..64).step_by(4)));
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            runtime.spawn(async move {
                while in_task.next_page_async().await.unwrap().is_some() {
                    tokio::task::yield_now().await;
                }
            });
            runtime.block_on(tokio::task::yield_now());
            stream.is_ready();

            let mut things: Vec<Box<dyn Any>> = vec![
                Box::new(pool),
                Box::new(file),
                Box::new(stream),
                Box::new(runtime),
                Box::new(page),
            ];
            while !things.is_empty() {
                let count = things.len();
                drop(things.remove(order % count));
                order /= count;
                let page = things.last().and_then(|it| it.downcast_ref::<bufmgr::OwnedPage>());
                page.inspect(|page| table.check(page, 0));
            }
        }
    });
    // The pool's helper thread may be the last to let go.
    while descriptors_in(table.directory.path()) > 0 {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

#[test]
fn a_file_is_closed_under_a_read_and_another_takes_its_place() {
    let (table, successor) = (Table::new(40), Table::new(40));
    on_every_engine(64, |pool| {
        for close in [true, false] {
            let file = table.open(pool);
            let mut stream = ReadStream::batch(pool, wanted(&file, (0..40).step_by(2)));
            table.take(&mut stream);
            if close {
                file.close().unwrap();
            }
            drop(file);
            // It gets the frames, and very likely the descriptor's number.
            let next = successor.open(pool);
            successor.scan(&next, 0..40);
            for _ in 1..20 {
                assert!(matches!(stream.next_page(), Err(Error::Closed)));
            }
        }
    });
}

#[test]
fn a_file_is_truncated_under_a_read_and_grows_again() {
    on_every_engine(64, |pool| {
        let table = Table::segmented(40, 16);
        let file = table.open_with(pool, FileOptions::writable(WritePolicy::Steal));
        let mut stream = ReadStream::batch(pool, wanted(&file, (0..40).step_by(2)));
        table.take(&mut stream);
        file.truncate(10).unwrap();
        file.extend(10).unwrap();
        for block in (2..40).step_by(2) {
            match stream.next_page() {
                Ok(Some((page, _))) if block < 10 => table.check(&page.read(), block),
                Ok(Some((page, _))) if block < 20 => assert_eq!(stamp_of(&page.read()), 0),
                other => assert!(block >= 20 && matches!(other, Err(Error::PastEnd { .. }))),
            }
        }
    });
}

#[test]
fn a_file_that_another_program_truncates_gives_errors_and_no_stale_bytes() {
    on_every_engine(64, |pool| {
        let table = Table::new(40);
        let file = table.open(pool);
        let outside = std::fs::File::options().write(true).open(&table.path).unwrap();
        outside.set_len(20 * PAGE as u64 + 100).unwrap();
        let mut stream = ReadStream::batch(pool, wanted(&file, 0..40));
        (0..20).for_each(|_| _ = table.take(&mut stream));
        for at in 20..40 {
            let error = stream.next_page().unwrap_err();
            assert!(matches!(error, Error::PartialPage { block, .. } if block == at), "{error}");
        }
    });
}
