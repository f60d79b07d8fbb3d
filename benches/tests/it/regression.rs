//! The simulated half of the regression benchmark, as a gate.

use foreread_benches::regression::{restraint, simulated, table};
use pageio::Device;
use regression::Case;
use replay::{Direction, Fit, Pattern};

/// Every case meets its target, and reads no page twice and none in vain.
fn assert_on_target(cases: &[Case], seed: u64) -> Vec<foreread_benches::regression::Row> {
    let mut rows = Vec::new();
    for device in Device::NAMED {
        for case in cases {
            let (row, stats) = simulated::run(case, device).unwrap();
            let place = format!("{} on {}, seed {seed}", case.name, device.0);
            assert_eq!(stats.pages, case.workload.blocks.len() as u64, "{place}");
            assert_eq!(stats.pages_read, case.workload.missing().len() as u64, "{place}");
            rows.push(row);
        }
    }
    let missed = rows.iter().filter(|row| row.limit.is_some_and(|limit| row.foreread > limit));
    let missed: Vec<_> = missed.cloned().collect();
    assert!(missed.is_empty(), "seed {seed}\n{}", table(&missed));
    rows
}

#[test]
fn every_pattern_is_near_its_floor_and_twice_as_fast_as_the_model_of_19() {
    let seed = 20;
    let mean =
        simulated::geometric_mean(&assert_on_target(&regression::patterns(30_000, seed), seed));
    assert!(Some(2 * mean.foreread) <= mean.model_19, "seed {seed}\n{}", table(&[mean]));
}

#[test]
fn so_are_patterns_with_other_parameters() {
    let seed = 21;
    let patterns = [
        Pattern::Random { run: 5 },
        Pattern::Interleaved { runs: 37 },
        Pattern::Jitter { band: 150, repeats: 5, direction: Direction::Backward },
        Pattern::Revisit { ahead: 7 },
        Pattern::MissHit { hits: 11, hot_pages: 300 },
        Pattern::Phases { stretch: 333 },
        Pattern::Stride { step: 7, direction: Direction::Forward },
        Pattern::Sample { percent: 9 },
        Pattern::Clusters { width: 17 },
    ];
    let fit = Fit::file(200_000).at_most(simulated::PAGES).seed(seed);
    let cases = |pattern| Case::new(&format!("{pattern:?}"), pattern, fit).and_as_batch();
    assert_on_target(&Vec::from_iter(patterns.into_iter().flat_map(cases)), seed);
}

#[test]
fn so_are_short_scans() {
    assert_on_target(&simulated::short_scans(), 0);
}

#[test]
fn hits_between_misses_collapse_the_depth_of_the_model_of_18_and_not_ours() {
    let case =
        regression::patterns(5_000, 0).into_iter().find(|case| case.name == "rare-miss").unwrap();
    let (model, ours) = simulated::run(&case, ("cloud", Device::CLOUD)).unwrap().0.depths.unwrap();
    assert!(model < 1.1, "{model}");
    // The device is busy at a depth of 17.
    assert!(ours > 15.0, "{ours}");
}

#[test]
fn a_stream_stopped_early_has_read_little() {
    for wanted in [1, 2, 5, 100] {
        let (read, limit) = restraint::stopped_after(wanted).unwrap();
        assert!(read <= limit, "{read} pages were read for {wanted}");
    }
}

#[test]
fn a_slow_consumer_keeps_the_queue_shallow() {
    for (name, device) in Device::PROFILES {
        for work in [device.latency * 2, device.latency / 10] {
            let (depth, limit) = restraint::slow_consumer(device, work).unwrap();
            assert!(depth <= limit, "{name} at {work:?} a page: {depth} > {limit}");
        }
    }
}
