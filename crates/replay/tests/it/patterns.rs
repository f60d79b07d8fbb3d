use std::collections::BTreeMap;
use std::time::Duration;

use replay::{Fit, Pattern, Workload};

fn workload(name: &str, fit: Fit) -> Workload {
    name.parse::<Pattern>().unwrap().workload(fit)
}

fn copies(blocks: &[u64]) -> BTreeMap<u64, usize> {
    let mut copies = BTreeMap::new();
    blocks.iter().for_each(|&block| *copies.entry(block).or_default() += 1);
    copies
}

#[test]
fn every_pattern_fits_every_file() {
    for (name, pattern) in Pattern::NAMED {
        for pages in (0..100).chain([997, 4096]) {
            for at_most in [1, 2, 3, 7, 50, u64::MAX] {
                let fit = Fit::file(pages).at_most(at_most).seed(pages);
                let workload = pattern.workload(fit);
                let case = format!("{name} {fit:?}");
                assert_eq!(workload.blocks.len() as u64, pattern.count(fit), "{case}");
                assert_eq!(workload.missing().is_empty(), pages == 0, "{case}");
                assert!(workload.missing().len() as u64 <= at_most, "{case}");
                assert!(workload.blocks.iter().chain(&workload.warm).all(|&b| b < pages), "{case}");
            }
        }
    }
}

#[test]
fn a_file_five_times_as_large_gives_the_pages_asked_for() {
    for (name, pattern) in Pattern::NAMED {
        let missing = pattern.workload(Fit::file(25_000).at_most(5_000)).missing().len();
        assert!((4_500..=5_000).contains(&missing), "{name}: {missing}");
    }
}

#[test]
fn a_huge_file_costs_nothing_up_front() {
    for (name, pattern) in Pattern::NAMED {
        let first = pattern.blocks(Fit::file(1 << 50)).take(100);
        assert_eq!(first.filter(|&block| block < 1 << 50).count(), 100, "{name}");
    }
}

#[test]
fn fixed_orders_are_exact() {
    assert_eq!(workload("forward", Fit::file(4)).blocks, [0, 1, 2, 3]);
    assert_eq!(workload("backward", Fit::file(4)).blocks, [3, 2, 1, 0]);
    assert_eq!(workload("revisit", Fit::file(5)).blocks, [2, 0, 1, 3, 1, 2, 4, 2, 3]);
    let interleaved = Pattern::Interleaved { runs: 3 }.workload(Fit::file(8));
    assert_eq!(interleaved.blocks, [0, 3, 6, 1, 4, 7, 2, 5]);
}

#[test]
fn random_places_are_apart_unordered_and_seeded() {
    for (name, run) in [("random", 1), ("pairs", 2)] {
        let fit = Fit::file(40_000);
        let random = workload(name, fit);
        let missing = random.missing();
        assert_eq!(missing.len(), random.blocks.len());
        assert!(missing.chunk_by(|a, b| a + 1 == *b).all(|found| found.len() == run));
        let starts: Vec<u64> = random.blocks.iter().copied().step_by(run).collect();
        let steps: u64 = starts.windows(2).map(|pair| pair[0].abs_diff(pair[1])).sum();
        let mean_step = steps / starts.len() as u64;
        assert!((12_500..14_200).contains(&mean_step), "a third of the file, not {mean_step}");
        assert_eq!(random, workload(name, fit));
        assert_ne!(random, workload(name, fit.seed(1)));
    }
}

#[test]
fn jitter_stays_in_its_band() {
    for (name, band) in [("jitter", 21), ("jitter-back", 21), ("wide-jitter", 680)] {
        let mut blocks = workload(name, Fit::file(5_000)).blocks;
        assert!(copies(&blocks).into_iter().eq((0..5_000).map(|block| (block, 3))));
        if name == "jitter-back" {
            blocks.reverse();
        }
        let behind = blocks.iter().scan(0, |front, &block| {
            *front = block.max(*front);
            Some(*front - block)
        });
        assert!((band * 9 / 10..band).contains(&behind.max().unwrap()), "{name}");
    }
}

#[test]
fn hits_fall_on_the_warm_set() {
    for (name, period) in [("miss-hit", 2), ("rare-miss", 64)] {
        let Workload { blocks, warm } = workload(name, Fit::file(2_000));
        for (index, block) in blocks.iter().enumerate() {
            assert_eq!(warm.contains(block), index % period != 0, "{name} at {index}");
        }
    }
}

#[test]
fn dense_random_takes_three_pages_in_five() {
    let copies = copies(&workload("dense-random", Fit::file(1_000)).blocks);
    assert_eq!(copies.len(), 600);
    assert!(copies.values().all(|&rows| rows == 4));
}

#[test]
fn phases_come_in_turn() {
    let Workload { blocks, warm } = Pattern::Phases { stretch: 50 }.workload(Fit::file(1_100));
    assert_eq!(blocks.len(), 4 * 150);
    for round in blocks.chunks(150) {
        assert_eq!(round[..50], warm);
        assert!(round[50..100].windows(2).all(|pair| pair[0] + 1 == pair[1]));
        assert!(round[100..].windows(2).all(|pair| pair[0].abs_diff(pair[1]) > 1));
    }
}

#[test]
fn the_floor_is_the_cheapest_cover_or_the_work() {
    let blocks = (0..40).rev().chain([100, 100, 7, 103, 110]).collect();
    let workload = Workload { blocks, warm: vec![20] };
    // A page takes 16 us, and no read less than 100.
    let device = "1ms,10000,512".parse().unwrap();
    // 0..20 and 21..40, since the gap costs more than nothing; and 100..=110, gaps and all.
    assert_eq!(
        workload.floor(device, 8192, Duration::ZERO),
        Duration::from_micros(39 * 16 + 11 * 16)
    );
    assert_eq!(workload.floor(device, 8192, Duration::from_millis(1)), Duration::from_millis(45));
}
