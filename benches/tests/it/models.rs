//! The baselines behave as they are described, and their short cuts change no figure.

use std::sync::Arc;
use std::time::Duration;

use foreread_benches::data::PAGE;
use foreread_benches::regression::disk::EngineDisk;
use foreread_benches::regression::simulated;
use foreread_benches::subject;
use pageio::{Device, Engine, Simulator};
use regression::model::{Policy, Timing};
use replay::{Fit, Pattern};

/// The time over the floor, and the average depth, on the cloud device.
fn model(policy: Policy, pattern: &str) -> (f64, f64) {
    let workload = pattern.parse::<Pattern>().unwrap().workload(Fit::file(100_000).at_most(20_000));
    let mut timing = Timing::new(Device::CLOUD, PAGE);
    policy.run(&workload, &mut timing).unwrap();
    let floor = workload.floor(Device::CLOUD, PAGE, Duration::ZERO);
    (timing.now.div_duration_f64(floor), timing.in_flight.div_duration_f64(timing.now))
}

#[test]
fn both_models_keep_the_device_busy_on_the_patterns_they_were_made_for() {
    for policy in [Policy::V18, Policy::v19(64)] {
        let (slowdown, _) = model(policy, "forward");
        assert!((1.0..1.15).contains(&slowdown), "{policy:?}: {slowdown}");
        // The device is busy at a depth of 17.
        assert!(["random", "pairs"].iter().all(|it| model(policy, it).1 > 15.0), "{policy:?}");
    }
}

#[test]
fn only_the_model_of_19_keeps_its_depth_through_hits() {
    assert!(model(Policy::V18, "rare-miss").1 < 1.1);
    assert!(model(Policy::v19(256), "rare-miss").1 > 15.0);
}

#[test]
fn neither_model_joins_descending_blocks() {
    // Sixteen reads of 62.5 us in place of one of 131 us.
    for policy in [Policy::V18, Policy::v19(64)] {
        assert!(model(policy, "backward").0 > 7.5);
    }
}

#[test]
fn the_quick_timing_agrees_with_the_simulator() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(2500 * PAGE as u64).unwrap();
    for case in regression::patterns(500, 3) {
        for policy in [Policy::V18, Policy::v19(64)] {
            let mut timing = Timing::new(Device::CLOUD, PAGE);
            policy.run(&case.workload, &mut timing).unwrap();
            let simulator = Arc::new(Simulator::new(Device::CLOUD));
            let mut disk = EngineDisk::open(simulator.clone(), file.path()).unwrap();
            policy.run(&case.workload, &mut disk).unwrap();
            assert_eq!(timing.now, Duration::from_nanos(simulator.now_ns()), "{}", case.name);
        }
    }
}

#[test]
fn the_figure_for_no_read_ahead_agrees_with_the_pool() {
    for case in regression::patterns(500, 4) {
        let (file, _) = simulated::SETUP.open_simulated(Device::CLOUD, 2500).unwrap();
        subject::pin(&file, &case.workload.warm).unwrap();
        let start_ns = file.pool().now_ns();
        subject::pin(&file, &case.workload.blocks).unwrap();
        let elapsed = Duration::from_nanos(file.pool().now_ns() - start_ns);
        let (row, _) = simulated::run(&case, ("cloud", Device::CLOUD)).unwrap();
        assert_eq!(row.no_read_ahead, elapsed, "{}", case.name);
    }
}
