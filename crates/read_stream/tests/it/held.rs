//! Reading ahead in a warm pool, much of which eviction cannot have.

use std::time::Duration;

use bufmgr::{FileOptions, WritePolicy, pageio::Device, pagestore::MemoryStore};

use crate::rig::*;

const FRAMES: u64 = 1 << 13;

/// The virtual time of a scan, with so many of every hundred frames pinned or no-steal dirty.
fn scan_beside(device: Device, percent: u64, is_dirty: bool, blocks: &[u64]) -> Duration {
    let rig = Rig::new(device, FRAMES as usize);
    let options = FileOptions::writable(WritePolicy::NoSteal { dirty_limit: usize::MAX });
    let store = MemoryStore::new("held", vec![0; 2 * FRAMES as usize * PAGE]);
    let other = rig.pool.attach(store, options).unwrap();
    let pin = |block| rig.pool.pin(other.page(block)).unwrap();
    (0..3 * FRAMES).for_each(|nth| drop(pin(nth % FRAMES)));
    let mut held: Vec<_> = (FRAMES..FRAMES + FRAMES * percent / 100).map(pin).collect();
    if is_dirty {
        held.drain(..).for_each(|page| page.write().unwrap()[0] = 1);
    }
    let file = rig.sparse();
    rig.consume(&mut stream(&file, blocks.iter().copied()), usize::MAX, Duration::ZERO)
}

#[test]
fn a_scan_keeps_its_speed_with_up_to_three_quarters_of_the_pool_held() {
    for (device, blocks) in [
        (Device::NVME, Vec::from_iter(0..8 * FRAMES)),
        (Device::CLOUD, Vec::from_iter(0..8 * FRAMES)),
        (Device::CLOUD, scattered().take(FRAMES as usize).collect()),
    ] {
        let free = scan_beside(device, 0, false, &blocks);
        for (percent, is_dirty) in [(26, false), (26, true), (50, false), (75, false), (75, true)] {
            let held = scan_beside(device, percent, is_dirty, &blocks);
            assert!(held <= free.mul_f64(1.2), "{device}, {percent}%: {held:?} against {free:?}");
        }
    }
}
