//! Pinning, evicting and completing.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bufmgr::{
    Error, File, FileOptions,
    ahead::{Cursor, Fetched, Issued, Reuse, Waiter},
    pagestore::Direction,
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
fn a_page_that_was_read_ahead_is_decoded_once_and_before_a_try_sees_it() {
    model(4, |world| {
        let file = world.open(FileOptions::read_only().decode(|_, page| {
            page.iter_mut().for_each(|byte| *byte += 100);
            Ok(())
        }));
        world.pool.client().prefetch(file.page(1), 1);
        let try_pin =
            |file: &File| file.pool().try_pin(file.page(1)).unwrap().map(|it| stamp_of(&it));
        let outcome = race(&file, try_pin, |file| read(file, 1).unwrap());
        assert!(matches!(outcome, (None | Some(101), 101)));
    });
}

#[test]
fn a_read_across_a_gap_is_copied_into_no_frame_that_has_another_page() {
    model(16, |world| {
        let (file, store) = (world.read_only(), world.store.clone());
        store.hold();
        let issued = Cursor::<bufmgr::ReadOnly>::new(file.pool())
            .read_ahead(Waiter::Thread, |it| it.read(file.page(1), &[1, 3], Reuse::Possible, 0));
        assert_eq!(issued, Issued::Read(1..4));
        let replace = |file: &File| {
            file.invalidate(1..2).unwrap();
            [2, 3].map(|block| read(file, block).unwrap())
        };
        assert_eq!(race(&file, replace, move |_| store.release()).0, [2, 3]);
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
fn two_misses_of_different_pages_get_different_frames() {
    model(2, |world| {
        let pin = |block| move |file: &File| read(file, block).unwrap();
        assert_eq!(race(&world.read_only(), pin(1), pin(2)), (1, 2));
    });
}

#[test]
fn a_read_finishes_without_its_issuer() {
    model(4, |world| {
        let (file, store) = (world.read_only(), world.store.clone());
        store.hold();
        world.pool.client().prefetch(file.page(1), 2);
        assert_eq!(race(&file, |file| read(file, 2).unwrap(), move |_| store.release()).0, 2);
    });
}

#[test]
fn a_pin_races_a_prefetch_of_its_page() {
    model(4, |world| {
        let prefetch = |file: &File| file.pool().client().prefetch(file.page(1), 2);
        assert_eq!(race(&world.read_only(), |file| read(file, 2).unwrap(), prefetch).0, 2);
    });
}

#[test]
fn one_freed_frame_serves_everybody_in_the_queue_for_it() {
    for pages in
        [|world: &World| queue_for_a_frame(world, 2), |world: &World| queue_for_a_frame(world, 3)]
            as [fn(&World); 2]
    {
        long_model(1, pages);
    }
}

/// Two threads want pages 2 and `other` while the only frame is held. Those who want the same page
/// keep it until both have it.
fn queue_for_a_frame(world: &World, other: u64) {
    let file = world.read_only();
    let held = world.pool.pin(file.page(1)).unwrap();
    let threads = [2, other].map(|block| {
        let file = file.clone();
        spawn(move || {
            let page = file.pool().pin(file.page(block)).unwrap();
            assert_eq!(u64::from(stamp_of(&page)), block);
            (other == 2).then_some(page)
        })
    });
    drop(held);
    drop(threads.map(|thread| thread.join().unwrap()));
}

#[test]
fn a_failed_read_fails_its_waiters_and_nobody_after_them() {
    model(2, |world| {
        let file = world.read_only();
        world.disk().fail_next = Some(Direction::Read);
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
fn a_cursor_hears_of_a_read_that_another_thread_completed() {
    model(4, |world| {
        let stream = |file: &File| {
            let mut cursor = Cursor::new(file.pool());
            cursor.read_ahead(Waiter::Thread, |reads| {
                reads.read(file.page(1), &[1], Reuse::Possible, 0);
                reads.read(file.page(3), &[3], Reuse::Possible, 0);
            });
            while let Fetched::Blocked = cursor.fetch(file.page(1), Waiter::Thread).unwrap() {
                let _ = cursor.wait(Waiter::Thread);
                cursor.finished_reads().for_each(drop);
            }
            stamp_of(cursor.page().unwrap())
        };
        let store = world.store.clone();
        store.hold();
        let other = move |file: &File| {
            store.release();
            read(file, 3).unwrap()
        };
        assert_eq!(race(&world.read_only(), stream, other), (1, 3));
    });
}

#[test]
fn a_cursor_that_waits_for_another_s_read_hears_of_its_own() {
    model(4, |world| {
        let (file, store) = (world.read_only(), world.store.clone());
        store.hold();
        let [_other, mut cursor] = [1, 3].map(|block| reading_ahead(&file, block));
        let await_own_read = |file: &File| {
            while cursor.finished_reads().count() == 0 {
                assert!(matches!(cursor.fetch(file.page(1), Waiter::Thread), Ok(Fetched::Blocked)));
                let _ = cursor.wait(Waiter::Thread);
            }
        };
        race(&file, await_own_read, move |_| store.release_newest());
        world.store.release();
    });
}

#[test]
fn the_end_of_a_read_ahead_wakes_a_pin_that_waits_for_its_frame() {
    model(1, |world| {
        let (file, store) = (world.read_only(), world.store.clone());
        store.hold();
        let _cursor = reading_ahead(&file, 1);
        assert_eq!(race(&file, move |_| store.release(), |file| read(file, 2).unwrap()).1, 2);
    });
}

fn reading_ahead(file: &File, block: u64) -> Cursor {
    let (mut cursor, blocks) = (Cursor::new(file.pool()), block..block + 1);
    let issued = cursor
        .read_ahead(Waiter::Thread, |it| it.read(file.page(block), &[block], Reuse::Possible, 0));
    assert_eq!(issued, Issued::Read(blocks));
    cursor
}
