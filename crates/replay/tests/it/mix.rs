//! Mixed loads in virtual time, held to what the scheduler promises.

use std::{sync::Arc, time::Duration};

use bufmgr::{FileOptions, Pool, Priority, RateLimit, WritePolicy};
use pageio::{Device, Share, Simulator};
use replay::{Mix, MixOutcome, PhaseWork, ScanOrder, Stage};

/// What runs beside the point reads.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Beside {
    Scans(usize, ScanOrder),
    Checkpoints,
}

const LOADS: [Beside; 5] = [
    Beside::Scans(1, ScanOrder::Sequential),
    Beside::Scans(1, ScanOrder::Random),
    Beside::Scans(4, ScanOrder::Sequential),
    Beside::Scans(64, ScanOrder::Random),
    Beside::Checkpoints,
];

fn run(device: Device, beside: Beside, seed: u64, change: impl Fn(&mut Mix<'_>)) -> MixOutcome {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("table");
    std::fs::File::create(&path).unwrap().set_len(1 << 38).unwrap();
    let stage = Arc::new(Stage::new(Arc::new(Simulator::new(device).with_seed(seed))));
    // A scan must have room to read on while it waits for a straggler.
    let memory = if device.tail.is_some() { 1 << 30 } else { 256 << 20 };
    let pool = Pool::builder().memory(memory).engine(stage.clone()).build().unwrap();
    let mut mix = Mix { seed, scans: 0, stage: Some(&stage), ..Mix::default() };
    match beside {
        Beside::Scans(scans, order) => (mix.scans, mix.order) = (scans, order),
        Beside::Checkpoints => {
            let options = FileOptions::writable(WritePolicy::Steal).create();
            mix.checkpoint = Some(pool.open(folder.path().join("scratch"), options).unwrap());
        }
    }
    // Long enough for a hundred point reads, and for each scan to get dozens of turns.
    // A straggler holds a scan up for eight latencies, so scans then need longer to even out.
    let has_stragglers = device.tail.is_some() && mix.scans > 1;
    let point_reads =
        if device.latency > Duration::from_millis(9) && !has_stragglers { 100 } else { 400 };
    let work = PhaseWork { point_reads, requests: 60 * mix.scans as u64, bytes: 0 };
    mix.time = work.time_on(device, RateLimit::default());
    change(&mut mix);
    mix.run(&pool.open(path, FileOptions::read_only()).unwrap()).unwrap()
}

fn meets_the_targets(device: Device, seed: u64) {
    for (beside, seed) in LOADS.into_iter().zip(seed..) {
        let outcome = run(device, beside, seed, |mix| mix.others_first = seed % 2 == 0);
        let (together, slowdown) = (&outcome.together, |it| outcome.slowdown(it));
        let (busy, context) = (together.busy.unwrap(), format!("{beside:?} on {device:?}"));
        assert!(together.latencies.len() >= 50, "{context}");
        assert!(slowdown(0.5) <= 2.0, "median {:.2}x beside {context}", slowdown(0.5));
        // With stragglers, the p99 of a hundred reads says only whether one of them was among them.
        let tail = if device.tail.is_some() { 0.9 } else { 0.99 };
        assert!(slowdown(tail) <= 3.0, "tail {:.2}x beside {context}", slowdown(tail));
        // A flush that is waiting for its last straggler has nothing else to write.
        let least = if device.tail.is_some() && beside == Beside::Checkpoints { 0.8 } else { 0.85 };
        assert!(busy >= least, "busy {busy:.2} with {context}");
        assert!(together.unevenness() <= 1.3, "{:?} with {context}", together.scan_rates);
    }
}

#[test]
fn point_reads_stay_quick_and_every_named_device_stays_busy() {
    Device::NAMED.iter().for_each(|&(_, device)| meets_the_targets(device, 10));
}

#[test]
fn so_they_do_on_devices_drawn_at_random() {
    for seed in 0..4 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let latency_us = 50 << rng.u32(0..7);
        let iops = rng.u64(3..60) * 1_000_000 / latency_us;
        let device = Device::new(Duration::from_micros(latency_us), iops, iops / rng.u64(10..100));
        meets_the_targets(device, seed);
    }
}

#[test]
fn a_scan_with_room_for_one_read_gets_no_more_turns_than_the_others() {
    let outcome = run(Device::HDD, Beside::Scans(64, ScanOrder::Sequential), 0, |_| {});
    assert!(outcome.together.unevenness() <= 1.3, "{:?}", outcome.together.scan_rates);
}

#[test]
fn a_share_of_fast_reads_does_not_make_the_others_look_slow() {
    let fast_reads = Some(Share::percent(30, Duration::from_micros(15)));
    meets_the_targets(Device { fast_reads, ..Device::CLOUD }, 20);
}

#[test]
fn ten_thousand_idle_streams_cost_a_scan_little() {
    for order in [ScanOrder::Sequential, ScanOrder::Random] {
        let [without, with] = [0, 10_000].map(|idle_streams| {
            let outcome = run(Device::REMOTE, Beside::Scans(1, order), 1, |it| {
                it.idle_streams = idle_streams
            });
            outcome.others_alone.unwrap().others_rate()
        });
        assert!(with >= 0.9 * without, "{order:?}: {with} against {without}");
    }
}

#[test]
fn background_work_alone_still_fills_the_device() {
    for beside in [Beside::Scans(1, ScanOrder::Random), Beside::Checkpoints] {
        let outcome = run(Device::CLOUD, beside, 1, |mix| mix.priority = Priority::Background);
        assert!(outcome.others_alone.unwrap().busy.unwrap() >= 0.9, "{beside:?}");
    }
}
