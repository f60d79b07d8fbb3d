//! Dropping a file saves its changes, or the pool says that it could not.

use crate::{files::*, support::*};
use bufmgr::Error;
use pageio::{Device, Fault, Operation, Simulator};
use std::{sync::Arc, sync::Barrier, thread};

#[test]
fn a_page_that_is_latched_when_its_file_is_dropped_is_written_as_the_latch_is_released() {
    on_every_engine(16, |pool| {
        let table = Table::new(3);
        let file = table.open_with(pool, steal());
        (0..3).for_each(|block| put(&file, block, 1));
        let (written, read) = (pool.pin(file.page(1)).unwrap(), pool.pin(file.page(2)).unwrap());
        let (step, mut at_the_drop) = (Barrier::new(2), Vec::new());
        thread::scope(|scope| {
            scope.spawn(|| {
                let (mut bytes, _shared) = (written.write().unwrap(), read.read());
                stamp(&mut bytes[..PAGE / 2], 2);
                step.wait();
                step.wait();
                stamp(&mut bytes, 2);
            });
            step.wait();
            drop(file);
            at_the_drop = std::fs::read(&table.path).unwrap();
            step.wait();
        });
        let at_the_drop = Vec::from_iter(at_the_drop.chunks(PAGE).map(stamp_of));
        assert_eq!([at_the_drop[0], at_the_drop[2]], [1, 1]);
        assert_eq!(on_disk(&table.path), [1, 2, 1]);
        assert_eq!(pool.stats().pages_discarded, 0);
        pool.checkpoint().unwrap();
        drop((written, read));
        table.open_with(pool, steal());
    });
}

#[test]
fn a_thread_drops_a_file_under_a_latch_of_its_own() {
    on_every_engine(16, |pool| {
        let table = Table::new(1);
        let file = table.open_with(pool, steal());
        let page = pool.pin(file.page(0)).unwrap();
        let mut bytes = page.write().unwrap();
        drop(file);
        stamp(&mut bytes, 7);
        drop(bytes);
        assert_eq!(on_disk(&table.path), [7]);
    });
}

#[test]
fn changes_that_a_drop_could_not_save_fail_the_next_checkpoint_and_no_later_one() {
    let (table, healthy) = (Table::new(5), Table::new(1));
    let disk = Arc::new(Simulator::new(Device::NVME));
    let pool = pool_of(16).engine(disk.clone()).build().unwrap();
    let (file, healthy_file) = (table.open_with(&pool, steal()), healthy.open_with(&pool, steal()));
    (0..3).for_each(|block| put(&file, block, 7));
    disk.inject(Fault::no_space().on(Operation::Write));
    drop(file);
    disk.clear_faults();

    put(&healthy_file, 0, 7);
    let error = pool.checkpoint().unwrap_err();
    assert!(
        matches!(&error, Error::Lost { path, pages: 3, .. } if **path == table.path),
        "{error}"
    );
    assert!(error.to_string().contains("No space"), "{error}");
    assert_eq!(on_disk(&healthy.path), [7]);
    pool.checkpoint().unwrap();
}

#[test]
fn a_sync_that_fails_in_a_drop_fails_the_next_checkpoint() {
    let table = Table::new(1);
    let disk = Arc::new(Simulator::new(Device::NVME));
    let pool = pool_of(16).engine(disk.clone()).build().unwrap();
    let file = table.open_with(&pool, steal());
    put(&file, 0, 7);
    disk.inject(Fault::io_error().on(Operation::Sync));
    drop(file);
    assert!(matches!(pool.checkpoint(), Err(Error::Lost { .. })));
    pool.checkpoint().unwrap();
}

#[test]
fn a_refusal_for_another_reason_does_not_count_as_news_of_a_failed_sync() {
    let tables = [Table::new(1), Table::new(1)];
    let disk = Arc::new(Simulator::new(Device::NVME));
    let pool = pool_of(16).engine(disk.clone()).build().unwrap();
    let files = tables.each_ref().map(|table| table.open_with(&pool, steal()));
    files.iter().for_each(|file| put(file, 0, 7));
    let pins = files.each_ref().map(|file| pool.pin(file.page(0)).unwrap());
    disk.inject(Fault::io_error().on(Operation::Sync));
    // It can name only one of the two.
    assert!(matches!(pool.checkpoint(), Err(Error::Sync { .. })));
    for file in &files {
        assert!(matches!(file.discard(..), Err(Error::Pinned { .. })));
    }
    drop((pins, files));
    assert!(matches!(pool.checkpoint(), Err(Error::Lost { .. })));
}

#[test]
fn each_lost_file_is_reported_by_a_checkpoint_of_its_own() {
    let tables = [Table::new(1), Table::new(1)];
    let disk = Arc::new(Simulator::new(Device::NVME));
    let pool = pool_of(16).engine(disk.clone()).build().unwrap();
    disk.inject(Fault::no_space().on(Operation::Write));
    tables.iter().for_each(|table| put(&table.open_with(&pool, steal()), 0, 7));
    for table in &tables {
        let error = pool.checkpoint().unwrap_err();
        assert!(matches!(&error, Error::Lost { path, .. } if **path == table.path), "{error}");
    }
    pool.checkpoint().unwrap();
}
