//! Pins that are announced hold their pages as counted ones do.

use std::{pin::pin, sync::mpsc, task::Waker, thread};

use bufmgr::{Error, Residency, WritePolicy};

use crate::rig::*;

#[test]
fn announced_pins_keep_their_pages_through_a_flood_and_are_seen() {
    let rig = Rig::new(64);
    let (file, flood) = (rig.file("a", 40), rig.file("flood", 200));
    heat(&file, 0..24);
    let client = rig.pool.client();
    // More than a thread has lanes for, with repeats.
    let owned: Vec<_> = (0..10).map(|block| rig.pool.pin(file.page(block)).unwrap()).collect();
    let held: Vec<_> = (5..24).map(|block| client.pin(file.page(block)).unwrap()).collect();
    assert_eq!(rig.pool.usage().pinned, 24);
    heat(&flood, 0..60);
    let mut pages = owned.iter().map(|it| &**it).chain(held.iter().map(|it| &**it));
    assert!(pages.all(|page| page[..] == page_of(page.id().block())));
    drop((owned, held));
    assert_eq!(rig.pool.usage().pinned, 0);
    let all: Vec<_> = (0..64).map(|block| client.pin(flood.page(block)).unwrap()).collect();
    assert_eq!(rig.pool.usage().pinned, all.len());
}

#[test]
fn an_announced_pin_stops_whatever_would_drop_its_page() {
    let rig = Rig::new(16);
    let file = rig.writable("a", 2, WritePolicy::NoSteal { dirty_limit: 2 });
    stamp(&file, 0, 9);
    let attempts: [&dyn Fn() -> bufmgr::Result<()>; 5] = [
        &|| file.invalidate(1..),
        &|| file.discard(..),
        &|| file.truncate(0),
        &|| file.close(),
        &|| file.remove(),
    ];
    for attempt in attempts {
        heat(&file, 1..2);
        let _page = rig.pool.pin(file.page(1)).unwrap();
        assert!(matches!(attempt(), Err(Error::Pinned { block: 1, .. })));
    }
    heat(&file, 0..2);
    file.truncate(0).unwrap();
    assert_eq!(rig.pool.usage().cached, 0);
}

#[test]
fn the_last_announced_pin_to_go_wakes_whoever_wants_its_frame() {
    let rig = Rig::real(2);
    let file = rig.file("a", 3);
    heat(&file, 0..1);
    let pin = |block| rig.pool.pin(file.page(block)).unwrap();
    let (first, second, _other) = (pin(0), pin(0), pin(1));
    let (sender, wakings) = mpsc::channel();
    let waker = waker_of(move || _ = sender.send(()));
    let mut wanting = pin!(rig.pool.pin_async(file.page(2)));
    assert!(poll_once(wanting.as_mut(), &waker).is_pending());
    drop(first);
    assert!(poll_once(wanting.as_mut(), &waker).is_pending());
    wakings.try_iter().for_each(drop);
    drop(second);
    assert!(wakings.try_recv().is_ok());
    assert_eq!(rig.pool.io().block_on(|it| poll_once(wanting.as_mut(), it)).unwrap()[0], 2);
}

#[test]
fn an_announced_pin_outlives_its_thread_its_file_and_its_pool_s_handles() {
    let rig = Rig::new(8);
    let (file, flood) = (rig.writable("a", 2, WritePolicy::Steal), rig.file("flood", 50));
    heat(&file, 1..2);
    let take = || {
        heat(&file, 1..2);
        rig.pool.pin(file.page(1)).unwrap().into_read().unwrap()
    };
    // The second thread gets the row of the first, with a latch still in it.
    let guards = [(); 2].map(|()| thread::scope(|threads| threads.spawn(take).join().unwrap()));
    let mut writer = Box::pin(rig.pool.pin(file.page(1)).unwrap().into_write_async());
    assert!(poll_once(writer.as_mut(), Waker::noop()).is_pending());
    drop((writer, file));
    touch(&flood, 0..50);
    drop((flood, rig));
    for guard in guards {
        assert_eq!(*guard.into_page().read(), page_of(1));
    }
}

#[test]
fn a_client_that_has_moved_between_threads_releases_what_it_forgot_on_each() {
    let rig = Rig::new(8);
    let file = rig.file("a", 2);
    heat(&file, 0..2);
    let mut client = rig.pool.client();
    std::mem::forget(client.pin(file.page(0)));
    let (moved, file) = (&mut client, &file);
    thread::scope(|threads| {
        threads.spawn(move || (0..3).for_each(|_| std::mem::forget(moved.pin(file.page(1)))));
    });
    assert_eq!(rig.pool.usage().pinned, 2);
    drop(Box::new(client));
    assert_eq!((rig.pool.usage().pinned, rig.pool.stats().pins_leaked), (0, 4));
}

#[test]
fn a_try_pin_reads_nothing_and_waits_for_nothing_but_verifies_what_was_read_ahead() {
    let rig = Rig::new(16);
    let refuse_2 = |block, _: &[u8]| if block == 2 { Err("refused".into()) } else { Ok(()) };
    let file = rig.pool.open(rig.write("a", &pages(0..4)), read_only().verify(refuse_2)).unwrap();
    let client = rig.pool.client();
    assert!(client.try_pin(file.page(0)).unwrap().is_none());
    assert_eq!(rig.pool.residency(file.page(0)), Residency::Missing);
    client.prefetch(file.page(0), 4);
    assert!(rig.pool.try_pin(file.page(1)).unwrap().is_none());
    touch(&file, [0]);
    assert_eq!(client.try_pin(file.page(1)).unwrap().unwrap()[0], 1);
    assert!(matches!(rig.pool.try_pin(file.page(2)), Err(Error::Verify { block: 2, .. })));
    assert_eq!(rig.pool.try_pin(file.page(3)).unwrap().unwrap()[0], 3);
    assert_eq!((rig.pool.stats().reads, rig.pool.usage().pinned), (1, 0));
}
