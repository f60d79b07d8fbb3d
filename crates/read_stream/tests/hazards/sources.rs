//! Sources that panic, block or call back into the pool.

use crate::support::*;
use read_stream::ReadStream;
use std::thread;

#[test]
fn a_source_reads_pages_or_blocks_on_those_it_has_just_named() {
    let table = Table::new(120);
    on_every_engine(32, |pool| {
        let file = table.open(pool);
        let read = |block| table.check(&pool.pin(file.page(block)).unwrap(), block);
        let source = (0..120).map(|block: u64| {
            // If the stream had staged reads of these without submitting them, none would return.
            let named = block.saturating_sub(3)..block;
            match block % 10 {
                3 => named.for_each(read),
                6 => thread::scope(|scope| drop(scope.spawn(|| named.for_each(read)))),
                9 => table.scan(&file, named),
                _ => {}
            }
            (file.page(block), block)
        });
        let mut stream = ReadStream::new(pool, source);
        (0..120).for_each(|block| assert_eq!(table.take(&mut stream), block));
    });
}

#[test]
fn a_source_panics_and_the_stream_goes_on() {
    let table = Table::new(200);
    on_every_engine(32, |pool| {
        let file = table.open(pool);
        let name = |block| if block % 17 == 5 { unwind() } else { (file.page(block), block) };
        let mut stream = ReadStream::new(pool, (0..200).map(name));
        for block in (0..200).filter(|block| block % 17 != 5) {
            while unwinds(|| assert_eq!(table.take(&mut stream), block)) {}
        }
    });
}
