//! The catalog cache, against a plain map.

use std::cell::Cell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use pgdata::cache::{Cache, Client};

use crate::seeded;

/// Looks `key` up, where each key's value is itself, and counts the loads.
fn get(client: &mut Client<u32, u32>, key: u32, loads: &Cell<usize>) {
    let load = |&key: &u32| {
        loads.set(loads.get() + 1);
        Ok::<_, Infallible>(Some(key))
    };
    assert_eq!(**client.get(&key, load).unwrap().unwrap(), key);
}

#[test]
fn every_client_sees_every_change() {
    for seed in 0..20 {
        let mut rng = seeded(seed);
        let cache = Cache::<(u8, i16, String, u64), u64>::new(rng.usize(0..300));
        let mut clients = [cache.client(), cache.client(), cache.client()];
        let mut truth = HashMap::new();
        for step in 0..20_000 {
            let key = (rng.u8(..4), rng.i16(-3..3), rng.u8(..3).to_string(), rng.u64(..3) << 40);
            match rng.u32(..1000) {
                0 => {
                    truth.clear();
                    cache.invalidate_all();
                }
                1..150 => {
                    truth.remove(&key);
                    truth.extend(rng.bool().then(|| (key.clone(), step)));
                    cache.invalidate(&key);
                }
                roll => {
                    // The last client is seldom used, and so falls far behind.
                    let client = &mut clients[if roll == 999 { 2 } else { rng.usize(..2) }];
                    let found =
                        client.get(&key, |key| Ok::<_, Infallible>(truth.get(key).copied()));
                    assert_eq!(found.unwrap().map(|value| **value), truth.get(&key).copied());
                }
            }
        }
    }
}

#[test]
fn a_key_is_loaded_once_for_all_clients_until_it_is_invalidated() {
    let (cache, loads) = (Cache::new(1000), Cell::new(0));
    let (mut first, mut second) = (cache.client(), cache.client());
    for client in [&mut first, &mut second] {
        (0..2000).for_each(|key| get(client, key % 1000, &loads));
    }
    assert_eq!(loads.get(), 1000);
    cache.invalidate(&7);
    (0..1000).for_each(|key| get(&mut second, key, &loads));
    assert_eq!(loads.get(), 1001);
}

#[test]
fn an_absence_is_cached_and_an_error_is_not() {
    let mut client = Cache::<u32, u32>::new(8).client();
    assert_eq!(client.get(&1, |_| Err("offline")), Err("offline"));
    assert_eq!(client.get(&1, |_| Ok::<_, &str>(None)), Ok(None));
    assert_eq!(client.get(&1, |_| Err("loaded again")), Ok(None));
}

#[test]
fn the_size_is_bounded_and_a_hot_key_survives_a_flood() {
    let token = Arc::new(());
    let mut client = Cache::<u32, Arc<()>>::new(100).client();
    let mut hot_loads = 0;
    for key in 1..10_000 {
        client.get(&key, |_| Ok::<_, Infallible>(Some(token.clone()))).unwrap();
        let load = |_: &_| {
            hot_loads += 1;
            Ok::<_, Infallible>(None)
        };
        client.get(&0, load).unwrap();
        assert!(Arc::strong_count(&token) <= 1 + 2 * 100);
    }
    assert_eq!(hot_loads, 1);
}

#[test]
fn a_value_that_changes_while_it_is_loaded_is_not_kept() {
    let cache = Cache::<u32, &str>::new(8);
    let mut client = cache.client();
    let overtaken = |key: &u32| {
        cache.invalidate(key);
        Ok::<_, Infallible>(Some("stale"))
    };
    client.get(&1, overtaken).unwrap();
    for mut client in [cache.client(), client] {
        let found = client.get(&1, |_| Ok::<_, Infallible>(Some("fresh")));
        assert_eq!(**found.unwrap().unwrap(), "fresh");
    }
}

#[test]
fn no_thread_reads_a_value_after_its_invalidation() {
    const CHANGES: u64 = 20_000;
    let cache = Cache::<u8, u64>::new(4);
    let (stored, invalidated) = (AtomicU64::new(0), AtomicU64::new(0));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let mut client = cache.client();
                let load = |_: &_| Ok::<_, Infallible>(Some(stored.load(Ordering::SeqCst)));
                while let floor @ ..CHANGES = invalidated.load(Ordering::SeqCst) {
                    assert!(**client.get(&0, load).unwrap().unwrap() >= floor);
                }
            });
        }
        for change in 1..=CHANGES {
            stored.store(change, Ordering::SeqCst);
            cache.invalidate(&0);
            invalidated.store(change, Ordering::SeqCst);
        }
    });
}
