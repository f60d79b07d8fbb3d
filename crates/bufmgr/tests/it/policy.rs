//! How many misses eviction causes, beside S3-FIFO.

#[path = "../support/s3fifo.rs"]
mod s3fifo;

use self::s3fifo::{Load, Void, pool_misses, s3_fifo_misses};
use crate::rig::*;

/// Fails unless each load misses at most 1.1 times as often as under S3-FIFO. The paper keeps a
/// block after two hits, and some later versions after one; the better of the two counts.
fn assert_near_s3_fifo(cases: impl IntoIterator<Item = (Load, usize)>) {
    let mut worse = Vec::new();
    for (seed, (load, frames)) in (0..).zip(cases) {
        let blocks = load.blocks(frames, seed);
        let theirs = [1, 2].map(|hits| s3_fifo_misses(&blocks, frames, hits));
        let ratio = pool_misses(&blocks, frames) as f64 / theirs[0].min(theirs[1]) as f64;
        println!("{ratio:.3} {theirs:?} in {frames} frames: {load:.2?}");
        worse.extend((ratio > 1.1).then_some((ratio, load, frames)));
    }
    assert!(worse.is_empty(), "{worse:.2?}");
}

#[test]
fn the_yardstick_is_s3_fifo() {
    // Block 0 has two hits when it leaves the small queue, and 1 has none. That comes back as a ghost.
    let start = [0, 0, 0].into_iter().chain(1..=10);
    let blocks: Vec<u64> = start.chain([1]).chain(100..200).chain([0, 1, 2]).collect();
    assert_eq!(s3_fifo_misses(&blocks, 10, 2), 11 + 1 + 100 + 1);
    assert_eq!(s3_fifo_misses(&blocks, 10, 3), 11 + 1 + 100 + 2);
}

#[test]
fn misses_are_near_s3_fifo_s_on_zipf_loops_strides_and_shifting_sets() {
    let zipf = [(2.0, 0.99), (5.0, 0.6), (5.0, 0.99), (20.0, 1.2)];
    let loops = [(1.02, 1), (1.1, 1), (1.1, 8), (1.5, 1), (1.8, 3)];
    let shifts = [(0.3, 5), (0.5, 10), (0.8, 10), (0.95, 10)];
    let loads = (zipf.map(|(size, skew)| Load::Zipf { size, skew }).into_iter())
        .chain(loops.map(|(size, stride)| Load::Loop { size, stride }))
        .chain(shifts.map(|(size, passes)| Load::ShiftingLoops { size, stride: 8, passes }))
        .chain(shifts.map(|(size, passes)| Load::ShiftingSets { size, skew: 0.0, passes }))
        .chain([Load::Sliding { size: 0.5, draws_per_step: 10 }]);
    assert_near_s3_fifo(loads.map(|load| (load, 1000)));
}

#[test]
fn misses_are_near_s3_fifo_s_on_random_parameters() {
    let mut random = fastrand::Rng::with_seed(1);
    assert_near_s3_fifo((0..24).map(|it| (Load::random(it, &mut random), random.usize(200..2000))));
}

#[test]
fn a_new_working_set_of_every_eighth_block_gets_cached_in_a_warm_pool() {
    let rig = Rig::new(1024);
    let (old, new) = (rig.file("old", 1024), rig.file("new", 8 * 600));
    touch(&old, (0..1024).cycle().take(3 * 1024));
    let set = || (0..8 * 600).step_by(8);
    (0..3).for_each(|_| _ = touch(&new, set()));
    assert!(touch(&new, set()) >= 570);
}

#[test]
fn a_working_set_that_has_just_been_loaded_outlasts_a_scan() {
    let mut random = fastrand::Rng::with_seed(1);
    let in_order = Vec::from_iter((0..700).cycle().take(2 * 700));
    for warm_up in [in_order, (0..7000).map(|_| random.u64(..700)).collect()] {
        let rig = Rig::new(1000);
        let file = rig.pool.attach(Void, read_only_store()).unwrap();
        let pin = |block| drop(rig.pool.pin(file.page(block)).unwrap());
        warm_up.into_iter().chain(10_000..15_000).for_each(pin);
        let before = rig.pool.stats().reads;
        (0..700).for_each(pin);
        assert!(rig.pool.stats().reads - before <= 20, "{}", rig.pool.stats().reads - before);
    }
}

#[test]
fn hot_pages_age_however_much_of_the_pool_is_pinned() {
    for pinned in [0, 260, 750] {
        let rig = Rig::new(1000);
        let file = rig.pool.attach(Void, read_only_store()).unwrap();
        let client = rig.pool.client();
        let pin = |block| client.pin(file.page(block)).unwrap();
        (0..3000).for_each(|nth| drop(pin(nth % 1000)));
        let _held: Vec<_> = (5000..5000 + pinned).map(pin).collect();
        let set = 10_000..10_000 + (1000 - pinned) * 2 / 3;
        (0..4).flat_map(|_| set.clone()).for_each(|block| drop(pin(block)));
        let before = rig.pool.stats().reads;
        set.clone().for_each(|block| drop(pin(block)));
        assert!(rig.pool.stats().reads - before <= 5, "with {pinned} pinned");
    }
}

fn read_only_store() -> bufmgr::FileOptions {
    bufmgr::FileOptions::read_only()
}
