//! Wakers, and futures that are given up.

use std::{
    pin::{Pin, pin},
    task::{Context, Waker},
};

use bufmgr::{Access, File, Writable};
use loom::future::block_on;

use crate::world::*;

fn read_async<A: Access>(file: &File<A>, block: u64) -> u8 {
    block_on(async {
        stamp_of(&file.pool().pin_async(file.page(block)).await.unwrap().read_async().await)
    })
}

/// Polls `future` once, which leaves it in a queue, with a waker that does nothing.
fn queued<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    future
}

#[test]
fn a_task_is_woken_by_whoever_completes_its_read() {
    model(2, |world| {
        let store = world.store.clone();
        store.hold();
        assert_eq!(
            race(&world.read_only(), |file| read_async(file, 1), move |_| store.release()).0,
            1
        );
    });
}

#[test]
fn a_task_is_woken_when_a_frame_comes_free() {
    model(1, |world| {
        let file = world.read_only();
        let held = world.pool.pin(file.page(1)).unwrap();
        assert_eq!(race(&file, |_| drop(held), |file| read_async(file, 2)).1, 2);
    });
}

#[test]
fn a_task_is_woken_when_a_latch_comes_free() {
    model(1, |world| {
        let file = world.steal();
        read(&file, 1).unwrap();
        let write = |file: &File<Writable>| bump(file, 1).unwrap();
        assert!(matches!(race(&file, |file| read_async(file, 1), write).0, 1 | 11));
    });
}

#[test]
fn a_task_that_gives_up_its_turn_at_a_latch_passes_it_on() {
    model(1, |world| {
        let file = world.steal();
        let page = world.pool.pin(file.page(1)).unwrap();
        let latch = page.write().unwrap();
        let first = queued(page.write_async());
        race(&file, |_| drop((latch, first)), |file| bump(file, 1).unwrap());
        assert_eq!(read(&file, 1).unwrap(), 11);
    });
}

#[test]
fn a_task_gets_a_dirty_frame_cleaned() {
    long_model(1, |world| {
        let file = world.steal();
        bump(&file, 1).unwrap();
        assert_eq!(read_async(&file, 2), 2);
        assert_eq!(world.disk().pages[1], 11);
    });
}

#[test]
fn a_dropped_future_strands_no_other_waiter() {
    long_model(1, |world| {
        let give_up = |file: &File| {
            let future = pin!(file.pool().pin_async(file.page(1)));
            let _ = future.poll(&mut Context::from_waker(Waker::noop()));
        };
        assert_eq!(race(&world.read_only(), give_up, |file| read(file, 1).unwrap()).1, 1);
    });
}

#[test]
fn a_task_that_has_had_its_turn_at_a_latch_wakes_the_next() {
    model(1, |world| {
        let file = world.steal();
        let page = world.pool.pin(file.page(1)).unwrap();
        let latch = page.write().unwrap();
        let first = queued(page.write_async());
        let take_turn = |_: &File<Writable>| {
            drop(latch);
            drop(block_on(first).unwrap());
        };
        race(&file, take_turn, |file| bump(file, 1).unwrap());
    });
}

#[test]
fn a_task_that_gives_up_its_turn_for_a_frame_passes_it_on() {
    model(1, |world| {
        let file = world.read_only();
        let held = world.pool.pin(file.page(1)).unwrap();
        let first = queued(world.pool.pin_async(file.page(2)));
        assert_eq!(race(&file, |_| drop((held, first)), |file| read(file, 3).unwrap()).1, 3);
    });
}

#[test]
fn a_pin_at_the_back_of_the_queue_for_a_frame_wakes_when_another_reads_its_page() {
    long_model(1, |world| {
        let file = world.read_only();
        let held = world.pool.pin(file.page(1)).unwrap();
        // Enough to use up every turn that is given out below.
        let _ahead = [3, 4, 5].map(|block| queued(world.pool.pin_async(file.page(block))));
        let jump_the_queue = |file: &File| {
            drop(held);
            file.pool().pin(file.page(2)).unwrap()
        };
        assert_eq!(race(&file, jump_the_queue, |file| read(file, 2).unwrap()).1, 2);
    });
}
