//! New misses that give way to one that has lost its turn twice.

use std::{
    pin::Pin,
    task::{Context, Waker},
};

use bufmgr::{File, OwnedPage, Result};
use loom::future::block_on;

use crate::world::*;

/// A pin of block 8 that has precedence, in a pool whose one frame has just come free.
fn overdue(file: &File) -> Pin<Box<impl Future<Output = Result<OwnedPage>>>> {
    let mut waiter = Box::pin(file.pool().pin_async(file.page(8)));
    for block in 0..3 {
        let _held = file.pool().pin(file.page(block)).unwrap();
        assert!(waiter.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
    waiter
}

#[test]
fn a_miss_that_gives_way_goes_on_when_the_overdue_one_has_been_served() {
    long_model(1, |world| {
        let file = world.read_only();
        let waiter = overdue(&file);
        let serve = |_: &File| stamp_of(&block_on(waiter).unwrap());
        assert_eq!(race(&file, serve, |file| read(file, 3).unwrap()), (8, 3));
    });
}

#[test]
fn a_miss_that_gives_way_goes_on_when_the_overdue_one_gives_up() {
    model(1, |world| {
        let file = world.read_only();
        let waiter = overdue(&file);
        assert_eq!(race(&file, |_| drop(waiter), |file| read(file, 3).unwrap()).1, 3);
    });
}
