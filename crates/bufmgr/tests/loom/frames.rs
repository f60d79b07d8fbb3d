//! Sweeps, cleaning and resizing.

use bufmgr::{Error, File, FileOptions, WritePolicy, pagestore::Direction};

use crate::world::*;

#[test]
fn two_sweeps_that_find_one_frame_both_get_a_page() {
    long_model(2, |world| {
        let file = world.read_only();
        read(&file, 1).unwrap();
        let _held = world.pool.pin(file.page(2)).unwrap();
        let seen = race(&file, |file| read(file, 3).unwrap(), |file| read(file, 4).unwrap());
        assert_eq!(seen, (3, 4));
    });
}

#[test]
fn a_page_whose_cleaning_failed_is_tried_again_by_the_miss_that_needs_its_frame() {
    long_model(1, |world| {
        let file = world.steal();
        bump(&file, 1).unwrap();
        world.disk().fail_next = Some(Direction::Write);
        let miss = |block| move |file: &_| read(file, block);
        for outcome in <[_; 2]>::from(race(&file, miss(2), miss(3))) {
            assert!(matches!(outcome, Ok(2 | 3) | Err(Error::Write { .. })), "{outcome:?}");
        }
        assert_eq!((read(&file, 4).unwrap(), world.disk().pages[1]), (4, 11));
    });
}

#[test]
fn shrinking_takes_no_frame_from_under_a_reader_or_a_miss() {
    model(2, |world| {
        let file = world.read_only();
        read(&file, 1).and(read(&file, 2)).unwrap();
        let shrink = |_: &_| world.pool.resize(512).is_ok();
        let (has_shrunk, seen) =
            race(&file, shrink, |file| [2, 3].map(|it| read(file, it).unwrap()));
        assert_eq!((world.pool.frames(), seen), (if has_shrunk { 1 } else { 2 }, [2, 3]));
    });
}

#[test]
fn a_flush_finds_a_no_steal_page_that_shrinking_is_moving() {
    model(3, |world| {
        let file = world.open(FileOptions::writable(WritePolicy::NoSteal { dirty_limit: 1 }));
        read(&file, 1).and(read(&file, 2)).unwrap();
        bump(&file, 3).unwrap();
        race(&file, |_| world.pool.resize(2 * 512).unwrap(), |file| file.flush().unwrap());
        assert_eq!((world.disk().pages[3], file.dirty_pages()), (13, 0));
    });
}

#[test]
fn a_flush_outlasts_a_forgotten_latch_on_a_page_that_shrinking_would_move() {
    long_model(3, |world| {
        let file = world.open(FileOptions::writable(WritePolicy::NoSteal { dirty_limit: 1 }));
        read(&file, 1).and(read(&file, 2)).unwrap();
        let page = world.pool.pin(file.page(3)).unwrap();
        let mut bytes = page.write().unwrap();
        bytes.fill(50);
        std::mem::forget(bytes);
        let flushing = file.clone();
        let flush = spawn(move || flushing.flush().unwrap());
        loom::thread::yield_now();
        race(&file, |_| drop(page), |file| file.pool().resize(2 * 512).unwrap());
        flush.join().unwrap();
        assert_eq!(world.disk().pages[3], 50);
    });
}

#[test]
fn growing_reaches_a_miss_that_has_no_frame() {
    model(1, |world| {
        let file = world.read_only();
        let _held = world.pool.pin(file.page(1)).unwrap();
        let grow = |_: &_| world.pool.resize(2 * 512).unwrap();
        assert_eq!(race(&file, grow, |file| read(file, 2).unwrap()).1, 2);
    });
}

#[test]
fn a_frame_is_not_given_back_under_a_miss_that_growing_has_given_it_to() {
    model(2, |world| {
        let file = world.read_only();
        read(&file, 1).and(read(&file, 2)).unwrap();
        let grow_and_miss = |file: &File| {
            file.pool().resize(3 * 512).unwrap();
            [3, 4].map(|block| read(file, block).unwrap())
        };
        assert_eq!(race(&file, |_| world.pool.resize(512).is_ok(), grow_and_miss).1, [3, 4]);
    });
}

#[test]
fn shrinking_waits_for_a_read_into_a_frame_that_it_gives_back() {
    model(4, |world| {
        let (file, store) = (world.read_only(), world.store.clone());
        (4..7).for_each(|block| _ = read(&file, block).unwrap());
        store.hold();
        world.pool.client().prefetch(file.page(1), 1);
        race(&file, |_| world.pool.resize(3 * 512).unwrap(), move |_| store.release());
        assert_eq!((world.pool.usage().cached, read(&file, 1).unwrap()), (3, 1));
    });
}

#[test]
fn a_miss_is_woken_for_its_frame_while_a_pin_holds_up_a_shrinking() {
    long_model(3, |world| {
        let file = world.read_only();
        read(&file, 1).and(read(&file, 2)).unwrap();
        let _outside = world.pool.pin(file.page(3)).unwrap();
        world.pool.resize(2 * 512).unwrap();
        let [_kept, released] = [1, 2].map(|block| world.pool.pin(file.page(block)).unwrap());
        assert_eq!(race(&file, |file| read(file, 4).unwrap(), |_| drop(released)).0, 4);
    });
}

#[test]
fn a_miss_gives_back_a_frame_outside_the_pool_as_its_page_is_changed() {
    long_model(3, |world| {
        let file = world.steal();
        read(&file, 1).and(read(&file, 2)).unwrap();
        let outside = world.pool.pin(file.page(3)).unwrap();
        world.pool.resize(2 * 512).unwrap();
        drop(outside);
        let (seen, ()) = race(&file, |file| read(file, 4).unwrap(), |file| bump(file, 3).unwrap());
        assert_eq!((seen, read(&file, 3).unwrap()), (4, 13));
    });
}
