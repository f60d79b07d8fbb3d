//! Other users wanting the pages that a stream has planned.

use crate::support::*;
use read_stream::ReadStream;
use std::thread;

#[test]
fn another_thread_loads_planned_pages_first() {
    let table = Table::new(200);
    on_every_engine(512, |pool| {
        let file = table.open(pool);
        let mut stream = ReadStream::new(pool, wanted(&file, 0..200));
        for block in 0..200 {
            if block % 10 == 0 {
                let load = |ahead| drop(pool.pin(file.page((block + ahead) % 200)).unwrap());
                thread::scope(|scope| drop(scope.spawn(|| [1, 7, 30, 90].map(load))));
            }
            assert_eq!(table.take(&mut stream), block);
        }
        assert_eq!(pool.stats().pages_read, 200);
    });
}

#[test]
fn one_streams_reset_leaves_anothers_completions_alone() {
    let table = Table::new(120);
    on_every_engine(512, |pool| {
        let file = table.open(pool);
        let mut steady = ReadStream::batch(pool, wanted(&file, (0..120).step_by(2)));
        let again = (0..120).cycle().step_by(7).map(|block| (file.page(block), block));
        let mut restless = ReadStream::new(pool, again);
        for block in (0..120).step_by(2) {
            restless.expect_pages(3);
            table.take(&mut restless);
            restless.reset();
            assert_eq!(table.take(&mut steady), block);
        }
        assert!(pool.stats().pages_read <= 120, "a page was read twice");
    });
}
