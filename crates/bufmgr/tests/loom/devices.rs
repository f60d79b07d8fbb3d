//! Transfers that wait in their device's queue, and are begun by whoever ends an earlier one.

use std::{
    pin::pin,
    task::{Context, Waker},
    time::Duration,
};

use bufmgr::{File, Residency, pagestore::Estimate};

use crate::world::*;

const QUEUED: u64 = 4;

/// Opens a file on a slow device, which has two reads in flight and that of [`QUEUED`] waiting.
fn file_with_a_queue(world: &World) -> File {
    let latency = Duration::from_secs(1);
    world.disk().guess =
        Some(Estimate { latency, requests_per_second: 1.0, bytes_per_second: 1e6 });
    let (file, client) = (world.read_only(), world.pool.client());
    world.store.hold();
    client.prefetch(file.page(0), 1);
    // A miss that meets other reads has the device keep few in flight.
    let miss = pin!(world.pool.pin_async(file.page(2)));
    assert!(miss.poll(&mut Context::from_waker(Waker::noop())).is_pending());
    client.prefetch(file.page(QUEUED), 1);
    assert_eq!((world.store.transfers_held(), file.device().traffic().queued), (2, 1));
    file
}

#[test]
fn a_queued_read_begins_when_those_before_it_have_ended() {
    model(8, |world| {
        let (file, store) = (file_with_a_queue(world), world.store.clone());
        race(&file, |file| read(file, 0).unwrap(), move |_| store.release());
        assert_eq!(world.pool.residency(file.page(QUEUED)), Residency::Cached);
    });
}

#[test]
fn a_queued_read_begins_once_though_a_pin_hurries_it_as_its_turn_comes() {
    model(8, |world| {
        let (file, store) = (file_with_a_queue(world), world.store.clone());
        let (seen, ()) = race(&file, |file| read(file, QUEUED).unwrap(), move |_| store.release());
        assert_eq!((u64::from(seen), world.disk().reads), (QUEUED, 3));
    });
}

#[test]
fn a_queued_read_ends_once_though_its_file_closes_as_its_turn_comes() {
    model(8, |world| {
        let (file, store) = (file_with_a_queue(world), world.store.clone());
        race(&file, |file| file.close().unwrap(), move |_| store.release());
        assert_eq!(world.pool.residency(file.page(QUEUED)), Residency::Missing);
        assert_eq!((world.pool.usage().under_io, file.device().traffic().in_flight), (0, 0));
    });
}
