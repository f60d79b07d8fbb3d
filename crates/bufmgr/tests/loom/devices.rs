//! Transfers that wait in their device's queue, and are begun by whoever ends an earlier one.

use std::time::Duration;

use bufmgr::{File, Residency, pagestore::Estimate};

use crate::world::*;

/// Opens a file on a slow device, and starts single reads of even blocks until one has to wait for
/// its turn. It gives that one's block.
fn fill_the_device(world: &World) -> (File, u64) {
    let latency = Duration::from_secs(1);
    world.disk().guess =
        Some(Estimate { latency, requests_per_second: 1.0, bytes_per_second: 1e6 });
    let file = world.read_only();
    world.store.hold();
    let is_queued = |&block: &u64| {
        world.pool.client().prefetch(file.page(block), 1);
        file.device().traffic().queued > 0
    };
    let last = (0..24).step_by(2).find(is_queued).expect("the device takes all of them at once");
    (file, last)
}

#[test]
fn a_queued_read_begins_once_though_a_pin_hurries_it_as_its_turn_comes() {
    model(16, |world| {
        let ((file, last), store) = (fill_the_device(world), world.store.clone());
        let (seen, ()) = race(&file, |file| read(file, last).unwrap(), move |_| store.release());
        assert_eq!((u64::from(seen), world.disk().reads as u64), (last, last / 2 + 1));
    });
}

#[test]
fn a_queued_read_ends_once_though_its_file_closes_as_its_turn_comes() {
    model(16, |world| {
        let ((file, last), store) = (fill_the_device(world), world.store.clone());
        race(&file, |file| file.close().unwrap(), move |_| store.release());
        assert_eq!(world.pool.residency(file.page(last)), Residency::Missing);
        assert_eq!((world.pool.usage().under_io, file.device().traffic().in_flight), (0, 0));
    });
}
