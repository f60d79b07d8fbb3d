//! Closing and flushing a file while something else is going on.

use std::{
    sync::{Arc, Barrier, Mutex},
    thread,
    time::Duration,
};

use bufmgr::{
    WritePolicy::{NoSteal, Steal},
    pageio::Operation,
};

use crate::rig::*;

/// Long enough for another thread to get as far as it can. Only a fault could be missed by it.
const HEAD_START: Duration = Duration::from_millis(100);

#[test]
fn a_truncation_never_reaches_the_file_that_was_opened_next() {
    without_hanging(|| {
        // The truncation starts while the close syncs, and is slow to get to the disk.
        let syncing = Arc::new(Barrier::new(2));
        let pause = Mutex::new(Some(syncing.clone()));
        let rig = Rig::watched(8, move |request| match request.operation() {
            Operation::Sync if request.file().path().is_dir() => {
                let first = pause.lock().unwrap().take();
                if let Some(syncing) = first {
                    syncing.wait();
                    thread::sleep(HEAD_START);
                }
            }
            Operation::SetLen => thread::sleep(3 * HEAD_START),
            _ => {}
        });
        let file = rig.writable("a", 4, Steal);
        thread::scope(|scope| {
            scope.spawn(|| {
                syncing.wait();
                file.truncate(1)
            });
            file.close().unwrap();
            let at_close = rig.on_disk("a");
            thread::sleep(4 * HEAD_START);
            assert_eq!(rig.on_disk("a").len(), at_close.len(), "a closed file has changed");
        });
    });
}

#[test]
fn a_flush_gets_past_a_forgotten_latch_when_its_pin_goes() {
    without_hanging(|| {
        let rig = Rig::real(2);
        let file = rig.writable("a", 1, Steal);
        let page = rig.pool.pin(file.page(0)).unwrap();
        let mut bytes = page.write().unwrap();
        bytes.copy_from_slice(&page_of(5));
        std::mem::forget(bytes);
        thread::scope(|scope| {
            scope.spawn(|| file.flush().unwrap());
            thread::sleep(HEAD_START);
            drop(page);
        });
        assert_eq!(rig.on_disk("a"), page_of(5));
    });
}

/// A checkpoint of the pool no longer knows of the file, so nothing later would sync it.
#[test]
fn dropping_a_no_steal_file_syncs_what_was_flushed_and_writes_nothing_more() {
    let operations = Arc::new(Mutex::new(Vec::new()));
    let seen = operations.clone();
    let rig = Rig::watched(4, move |request| seen.lock().unwrap().push(request.operation()));
    let file = rig.writable("a", 2, NoSteal { dirty_limit: 2 });
    file.sync().unwrap();
    stamp(&file, 0, 7);
    file.flush().unwrap();
    stamp(&file, 1, 8);
    operations.lock().unwrap().clear();
    drop(file);
    assert_eq!(*operations.lock().unwrap(), [Operation::Sync]);
}
