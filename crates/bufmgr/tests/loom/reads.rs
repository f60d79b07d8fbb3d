//! Pinning, evicting and completing.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bufmgr::{
    Error, File, FileOptions,
    ahead::{Cursor, Fetched, Reuse, Waiter},
    pageio::Operation,
};

use crate::world::*;

#[test]
fn two_pins_of_a_missing_page_read_and_verify_it_once() {
    model(2, |world| {
        let checks = Arc::new(AtomicUsize::new(0));
        let counted = checks.clone();
        let file = world.open(FileOptions::read_only().verify(move |_, _| {
            counted.fetch_add(1, Relaxed);
            Ok(())
        }));
        let pin = |file: &File| read(file, 1).unwrap();
        assert_eq!(race(&file, pin, pin), (1, 1));
        assert_eq!((world.disk().reads, checks.load(Relaxed)), (1, 1));
    });
}

#[test]
fn a_hit_races_the_eviction_of_its_frame() {
    model(1, |world| {
        let file = world.read_only();
        read(&file, 1).unwrap();
        let owned = |file: &File| stamp_of(&file.pool().pin(file.page(1)).unwrap());
        assert_eq!(race(&file, owned, |file| read(file, 2).unwrap()), (1, 2));
    });
}

#[test]
fn a_client_s_hit_races_the_eviction_of_its_frame() {
    model(1, |world| {
        let file = world.read_only();
        read(&file, 1).unwrap();
        let pin = |block| move |file: &File| read(file, block).unwrap();
        assert_eq!(race(&file, pin(1), pin(2)), (1, 2));
    });
}

#[test]
fn a_starved_pin_wakes_though_the_frame_is_pinned_again_during_its_sweep() {
    model(1, |world| {
        let file = world.read_only();
        let held = world.pool.pin(file.page(1)).unwrap();
        let again = |file: &File| {
            drop(held);
            read(file, 1).unwrap()
        };
        assert_eq!(race(&file, again, |file| read(file, 2).unwrap()), (1, 2));
    });
}

#[test]
fn the_collector_s_role_passes_to_whoever_still_waits() {
    model(2, |world| {
        let pin = |block| move |file: &File| read(file, block).unwrap();
        assert_eq!(race(&world.read_only(), pin(1), pin(2)), (1, 2));
    });
}

#[test]
fn a_read_finishes_without_its_issuer() {
    model(4, |world| {
        let prefetch = |file: &File| file.pool().client().prefetch(file.page(1), 2);
        assert_eq!(race(&world.read_only(), |file| read(file, 2).unwrap(), prefetch).0, 2);
    });
}

#[test]
fn a_failed_read_fails_its_waiters_and_nobody_after_them() {
    model(2, |world| {
        let file = world.read_only();
        world.disk().fail_next = Some(Operation::Read);
        let outcomes = race(&file, |file| read(file, 1), |file| read(file, 1));
        let outcomes = [outcomes.0, outcomes.1];
        assert!(outcomes.iter().all(|it| matches!(it, Ok(1) | Err(Error::Read { block: 1, .. }))));
        assert!(outcomes.iter().any(Result::is_err));
        assert_eq!(read(&file, 1).unwrap(), 1);
    });
}

#[test]
fn a_refused_page_reaches_nobody() {
    model(2, |world| {
        let file = world.open(FileOptions::read_only().verify(|_, _| Err("refused".into())));
        let refused = |file: &File| matches!(read(file, 1), Err(Error::Verify { .. }));
        assert_eq!(race(&file, refused, refused), (true, true));
    });
}

#[test]
fn a_hot_page_is_moved_out_of_a_run_s_way_under_a_hit() {
    model(10, |world| {
        let file = world.read_only();
        for block in (0..10).chain([2, 2]) {
            read(&file, block).unwrap();
        }
        assert_eq!(world.pool.usage().hot, 1);
        let prefetch = |file: &File| file.pool().client().prefetch(file.page(12), 4);
        assert_eq!(race(&file, |file| read(file, 2).unwrap(), prefetch).0, 2);
        assert_eq!((read(&file, 2).unwrap(), read(&file, 13).unwrap()), (2, 13));
    });
}

#[test]
fn a_cursor_hears_of_a_read_that_another_thread_collected() {
    model(4, |world| {
        let stream = |file: &File| {
            let mut cursor = Cursor::new(file.pool());
            cursor.read_ahead(Waiter::Thread, |reads| {
                reads.read(file.page(1), 1..2, Reuse::Possible, 0);
                reads.read(file.page(3), 3..4, Reuse::Possible, 0);
            });
            while let Fetched::Blocked(it) = cursor.fetch(file.page(1), Waiter::Thread).unwrap() {
                let _ = cursor.wait(it, Waiter::Thread);
                cursor.finished_reads().for_each(drop);
            }
            stamp_of(cursor.page().unwrap())
        };
        assert_eq!(race(&world.read_only(), stream, |file| read(file, 3).unwrap()), (1, 3));
    });
}
