//! Pins and latches that are announced, against everything that closes a frame.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    task::{Context, Wake},
};

use bufmgr::{Error, File, Upgrade, Writable};

use crate::world::*;

type Steal = File<Writable>;

#[test]
fn a_writer_excludes_an_announced_reader_and_is_woken_by_it() {
    model(2, |world| {
        let file = world.steal();
        heat(&file, 1);
        let (seen, ()) = race(&file, |file| read(file, 1), |file| bump(file, 1).unwrap());
        assert!(matches!(seen.unwrap(), 1 | 11));
    });
}

#[test]
fn a_writer_whose_own_pin_is_announced_excludes_a_reader() {
    model(2, |world| {
        let file = world.steal();
        heat(&file, 1);
        let ((), seen) = race(&file, |file| bump(file, 1).unwrap(), |file| read(file, 1));
        assert!(matches!(seen.unwrap(), 1 | 11));
    });
}

#[test]
fn an_old_announced_pin_is_latched_while_its_frame_closes_and_opens_again() {
    model(2, |world| {
        let file = world.steal();
        heat(&file, 1);
        let page = world.pool.pin(file.page(1)).unwrap();
        let change_and_reopen = |file: &Steal| {
            bump(file, 1).unwrap();
            (0..4).for_each(|_| drop(file.pool().pin(file.page(1))));
        };
        assert!(matches!(race(&file, |_| stamp_of(&page.read()), change_and_reopen).0, 1 | 11));
    });
}

#[test]
fn the_last_of_two_announced_readers_wakes_the_writer() {
    long_model(2, |world| {
        let file = world.steal();
        heat(&file, 1);
        let client = world.pool.client();
        let first = client.pin(file.page(1)).unwrap().into_read().unwrap();
        heat(&file, 1);
        let second = world.pool.pin(file.page(1)).unwrap().into_read().unwrap();
        let second = spawn(move || stamp_of(&second));
        let (first, ()) = race(&file, move |_| stamp_of(&first), |file| bump(file, 1).unwrap());
        assert_eq!((first, second.join().unwrap()), (1, 1));
    });
}

#[test]
fn an_announced_pin_is_shared_with_a_thread_that_writes_through_it() {
    model(2, |world| {
        let file = world.steal();
        heat(&file, 1);
        let page = std::sync::Arc::new(world.pool.pin(file.page(1)).unwrap());
        let shared = page.clone();
        let write = move |_: &Steal| shared.write().unwrap().fill(50);
        assert!(matches!(race(&file, |_| stamp_of(&page.read()), write).0, 1 | 50));
    });
}

#[test]
fn eviction_spares_an_announced_pin_and_is_woken_by_it() {
    model(2, |world| {
        let file = world.read_only();
        heat(&file, 1);
        let other = world.pool.pin(file.page(3)).unwrap();
        heat_in_place(&file, 1);
        let (first, second) = race(&file, |file| read(file, 1), |file| read(file, 2));
        assert_eq!((first.unwrap(), second.unwrap(), other[0]), (1, 2, 3));
    });
}

/// Opens a page again that is still hot.
fn heat_in_place(file: &File, block: u64) {
    assert!((0..8).any(|_| file.pool().pin(file.page(block)).unwrap().is_announced()));
}

#[test]
fn an_invalidation_sees_an_announced_pin_or_the_pin_sees_it() {
    model(2, |world| {
        let file = world.read_only();
        heat(&file, 1);
        let replace = |file: &File| file.invalidate(1..2).and_then(|()| read(file, 2));
        let (seen, replaced) = race(&file, |file| read(file, 1), replace);
        assert!(matches!((seen, replaced), (Ok(1), Ok(2) | Err(Error::Pinned { .. }))));
    });
}

/// A frame looks pinned while it is being closed, here by an invalidation that then fails.
#[test]
fn a_miss_gets_a_frame_that_another_thread_closes_and_leaves() {
    model(3, |world| {
        let file = world.read_only();
        heat(&file, 1);
        let _held = [2, 3].map(|block| world.pool.pin(file.page(block)).unwrap());
        heat_in_place(&file, 1);
        let refused = |file: &File| file.invalidate(1..3).is_err();
        assert_eq!(race(&file, |file| read(file, 4).unwrap(), refused), (4, true));
    });
}

#[test]
fn a_counted_pin_that_goes_while_its_frame_is_being_closed_wakes_a_miss() {
    model(3, |world| {
        let file = world.read_only();
        heat(&file, 1);
        let _held = [2, 3].map(|block| world.pool.pin(file.page(block)).unwrap());
        heat_in_place(&file, 1);
        let counted = world.pool.pin(file.page(1)).unwrap().clone();
        let wakings = std::sync::Arc::new(Wakings::default());
        let mut miss = Box::pin(world.pool.pin_async(file.page(4)));
        let waker = wakings.clone().into();
        assert!(miss.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        race(&file, |file| file.invalidate(1..3).unwrap_err(), |_| drop(counted));
        assert!(wakings.0.load(Relaxed) > 0);
    });
}

#[derive(Default)]
struct Wakings(AtomicUsize);

impl Wake for Wakings {
    fn wake(self: std::sync::Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[test]
fn an_announced_latch_is_upgraded_beside_another_reader() {
    model(2, |world| {
        let file = world.steal();
        heat(&file, 1);
        let upgrade = |file: &Steal| {
            let page = file.pool().pin(file.page(1)).unwrap();
            let Upgrade::Granted(mut bytes) = page.read().upgrade().unwrap() else { panic!() };
            bytes.fill(50);
        };
        assert!(matches!(race(&file, upgrade, |file| read(file, 1)).1.unwrap(), 1 | 50));
    });
}

#[test]
fn shrinking_neither_moves_nor_gives_back_the_frame_of_an_announced_pin() {
    model(2, |world| {
        let file = world.read_only();
        let first_frame = world.pool.pin(file.page(3)).unwrap();
        read(&file, 1).unwrap();
        drop(first_frame);
        heat(&file, 1);
        let shrink = |_: &File| world.pool.resize(512).is_ok();
        assert_eq!(race(&file, shrink, |file| read(file, 1).unwrap()).1, 1);
    });
}

#[test]
fn a_file_is_dropped_under_an_announced_pin_and_its_frame_is_used_again() {
    model(2, |world| {
        let (file, other) = (world.read_only(), world.read_only());
        heat(&file, 1);
        let _held = world.pool.pin(other.page(3)).unwrap();
        heat_in_place(&file, 1);
        let page = file.page(1);
        let pin = |other: &File| other.pool().pin(page).map(|page| stamp_of(&page));
        let replace = move |other: &File| {
            drop(file);
            read(other, 2).unwrap()
        };
        assert!(matches!(race(&other, pin, replace), (Ok(1) | Err(Error::Closed), 2)));
    });
}

#[test]
fn a_try_for_the_exclusive_latch_never_gets_past_an_announced_reader() {
    model(2, |world| {
        let file = world.steal();
        heat(&file, 1);
        let try_to_write = |file: &Steal| {
            let page = file.pool().pin(file.page(1)).unwrap();
            page.try_into_write().unwrap().map(|mut bytes| bytes.fill(50)).is_some()
        };
        let (seen, has_written) = race(&file, |file| read(file, 1).unwrap(), try_to_write);
        assert!(seen == 1 || (seen == 50 && has_written));
    });
}

#[test]
fn two_threads_that_read_through_one_announced_pin_each_have_a_latch() {
    model(2, |world| {
        let file = world.steal();
        heat(&file, 1);
        let page = std::sync::Arc::new(world.pool.pin(file.page(1)).unwrap());
        let shared = page.clone();
        let (_still_held, _) = race(&file, |_| page.read(), move |_| stamp_of(&shared.read()));
        assert!(page.try_write().unwrap().is_none());
    });
}

#[test]
fn a_pin_is_not_announced_on_a_frame_that_has_opened_for_another_page_since_the_look_up() {
    long_model(8, |world| {
        let file = world.read_only();
        heat(&file, 1);
        let replace = |file: &File| {
            file.invalidate(1..2).is_ok() && read(file, 2).is_ok() && try_to_heat(file, 2)
        };
        assert_eq!(race(&file, |file| read(file, 1).unwrap(), replace).0, 1);
    });
}

#[test]
fn a_counted_latch_of_an_announced_pin_is_never_taken_for_a_forgotten_one() {
    model(2, |world| {
        let file = world.steal();
        heat(&file, 1);
        let page = world.pool.pin(file.page(1)).unwrap();
        // This leaves the frame closed, so that the latch is counted unless it opens first.
        file.invalidate(1..2).unwrap_err();
        let reopen = |file: &Steal| (0..5).for_each(|_| drop(file.pool().pin(file.page(1))));
        let (_still_held, ()) = race(&file, |_| page.read(), reopen);
        assert!(world.pool.pin(file.page(1)).unwrap().try_write().unwrap().is_none());
    });
}
