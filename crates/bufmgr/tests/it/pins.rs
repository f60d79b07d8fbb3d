//! Pins, scopes and latches, on one thread and on many.

use std::{collections::BTreeSet, panic::AssertUnwindSafe, sync::Barrier};

use bufmgr::{Error, LeakKind, WritePolicy};

use crate::rig::*;

#[test]
fn a_page_is_read_once_however_many_threads_ask() {
    let rig = Rig::real(256);
    let file = rig.file("a", 200);
    let start = Barrier::new(8);
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                start.wait();
                touch(&file, 0..200)
            });
        }
    });
    assert_eq!(rig.pool.stats().pages_read, 200);
}

#[test]
fn thousands_of_pins_hold_their_pages_and_go_in_any_order() {
    let rig = Rig::new(4200);
    let (file, flood) = (rig.file("a", 4096), rig.file("flood", 1000));
    let client = rig.pool.client();
    let mut held: Vec<_> =
        (0..4096).chain(0..100).map(|block| client.pin(file.page(block)).unwrap()).collect();
    touch(&flood, 0..1000);
    assert_eq!(rig.pool.usage().pinned, 4096);
    fastrand::Rng::with_seed(1).shuffle(&mut held);
    for page in held {
        assert_eq!(page[..], page_of(page.id().block()));
    }
    assert_eq!(rig.pool.usage().pinned, 0);
}

#[test]
fn a_fully_pinned_pool_is_an_error_until_a_pin_goes() {
    let rig = Rig::new(4);
    let file = rig.file("a", 5);
    let mut held: Vec<_> = (0..4).map(|block| rig.pool.pin(file.page(block)).unwrap()).collect();
    assert!(matches!(rig.pool.pin(file.page(4)), Err(Error::Exhausted { frames: 4, .. })));
    held.pop();
    touch(&file, [4]);
}

#[test]
fn more_threads_than_frames_all_finish() {
    let rig = Rig::real(3);
    let file = rig.file("a", 64);
    std::thread::scope(|threads| {
        for seed in 0..16 {
            let (file, mut random) = (&file, fastrand::Rng::with_seed(seed));
            threads.spawn(move || touch(file, (0..200).map(|_| random.u64(..64))));
        }
    });
    assert_eq!(rig.pool.usage().pinned, 0);
}

#[test]
fn a_scope_releases_its_forgotten_pins_newest_first_and_says_where_they_were_taken() {
    let rig = Rig::new(16);
    let file = rig.file("a", 10);
    let client = rig.pool.client();
    let mut line = 0;
    let owned = client.scope(|outer| {
        let pin = |block| outer.pin(file.page(block)).unwrap();
        let (first, second, third) = (pin(1), pin(2), pin(3));
        drop(second);
        std::mem::forget((first, third, pin(4)));
        outer.scope(|inner| {
            line = line!() + 1;
            std::mem::forget(inner.pin(file.page(5)));
            std::mem::forget(pin(6));
        });
        let leaks = client.take_leaks();
        assert_eq!((leaks.len(), leaks[0].blocks.start), (1, 5));
        assert_eq!((leaks[0].taken_at.file(), leaks[0].taken_at.line()), (file!(), line));
        assert_eq!(rig.pool.usage().pinned, 4);
        pin(7).into_owned()
    });
    let order: Vec<_> = client.take_leaks().iter().map(|leak| leak.blocks.start).collect();
    assert_eq!(order, [6, 4, 3, 1]);
    assert_eq!((rig.pool.usage().pinned, rig.pool.stats().pins_leaked), (1, 5));
    assert_eq!(owned[..], page_of(7));
}

#[test]
fn unwinding_ends_a_scope_and_leaves_its_reads_to_the_pool() {
    let rig = Rig::new(16);
    let file = rig.file("a", 10);
    let client = rig.pool.client();
    let unwound = std::panic::catch_unwind(AssertUnwindSafe(|| {
        client.scope(|scope| {
            std::mem::forget(scope.pin(file.page(0)));
            scope.prefetch(file.page(4), 3);
            std::panic::resume_unwind(Box::new(()));
        })
    }));
    assert!(unwound.is_err());
    let leaks: Vec<_> =
        client.take_leaks().into_iter().map(|leak| (leak.kind, leak.blocks)).collect();
    assert_eq!(leaks, [(LeakKind::Pin, 0..1), (LeakKind::Read, 4..7)]);
    assert_eq!((rig.pool.usage().pinned, rig.pool.usage().under_io), (0, 3));
    touch(&file, 4..7);
    assert_eq!(rig.pool.stats().reads, 2);
}

#[test]
fn a_client_takes_its_forgotten_pins_and_latches_with_it() {
    let rig = Rig::new(4);
    let file = rig.writable("a", 1, WritePolicy::Steal);
    let client = rig.pool.client();
    let page = client.pin(file.page(0)).unwrap();
    std::mem::forget(page.write());
    std::mem::forget(page);
    drop(client);
    file.flush().unwrap();
    stamp(&file, 0, 9);
    file.close().unwrap();
    assert_eq!(rig.on_disk("a"), page_of(9));
}

#[test]
fn latches_keep_writers_apart_and_readers_whole_while_pages_come_and_go() {
    let rig = Rig::real(6);
    let file =
        rig.pool.open(rig.write("a", &[0; 12 * PAGE]), writable(WritePolicy::Steal)).unwrap();
    let value = |bytes: &[u8]| u64::from_le_bytes(bytes[..8].try_into().unwrap());
    std::thread::scope(|threads| {
        for seed in 0..4 {
            let (file, mut random) = (&file, fastrand::Rng::with_seed(seed));
            threads.spawn(move || {
                let client = file.pool().client();
                for step in 0..1000 {
                    let page = client.pin(file.page(random.u64(..12))).unwrap();
                    let mut bytes = page.write().unwrap();
                    let next = page_of(value(&bytes) + 1);
                    bytes.copy_from_slice(&next);
                    drop(bytes);
                    let bytes = page.read();
                    assert_eq!(*bytes, page_of(value(&bytes)));
                    drop(bytes);
                    if step % 100 == 0 {
                        file.flush().unwrap();
                    }
                }
            });
        }
    });
    file.close().unwrap();
    assert_eq!(rig.on_disk("a").chunks(PAGE).map(value).sum::<u64>(), 4000);
}

#[test]
fn first_pins_and_repeats_are_released_in_any_order_and_forgotten_ones_with_their_client() {
    for seed in 0..20 {
        let rig = Rig::new(512);
        let (file, mut random) = (rig.file("a", 400), fastrand::Rng::with_seed(seed));
        touch(&file, 0..400);
        let client = rig.pool.client();
        let mut held = Vec::new();
        for _ in 0..2000 {
            if random.u32(..5) < 3 || held.is_empty() {
                held.push(client.pin(file.page(random.u64(..400))).unwrap());
            } else {
                drop(held.swap_remove(random.usize(..held.len())));
            }
        }
        let blocks: BTreeSet<_> = held.iter().map(|page| page.id().block()).collect();
        assert_eq!(rig.pool.usage().pinned, blocks.len(), "seed {seed}");
        assert!(held.iter().all(|page| page[..] == page_of(page.id().block())), "seed {seed}");
        let forgotten = held.drain(..).map(std::mem::forget).count() as u64;
        drop(held);
        drop(client);
        assert_eq!((rig.pool.usage().pinned, rig.pool.stats().pins_leaked), (0, forgotten));
    }
}
