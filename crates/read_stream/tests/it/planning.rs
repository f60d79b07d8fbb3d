//! Which pages share a read, and what a stream holds meanwhile; in counts and virtual time.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bufmgr::{
    File, FileOptions, Pool, ReadStats, Residency,
    pageio::{Device, Fault, Simulator},
};
use read_stream::{Options, Order, ReadStream};

use crate::rig::{PAGE, Rig, drain, scattered, source, stream};

const NO_WORK: Duration = Duration::ZERO;

/// A sparse file of 1 GiB in pages of 8 KiB, in a new pool of `mib` mebibytes.
fn large_pages(device: Device, mib: usize) -> (Rig, File) {
    let device = Arc::new(Simulator::new(device));
    let pool = Pool::builder().memory(mib << 20).engine(device.clone()).build().unwrap();
    let dir = tempfile::tempdir().unwrap();
    std::fs::File::create(dir.path().join("table")).unwrap().set_len(1 << 30).unwrap();
    let file = pool.open(dir.path().join("table"), FileOptions::read_only()).unwrap();
    (Rig { pool, device, dir }, file)
}

fn scan(
    device: Device,
    mib: usize,
    blocks: impl IntoIterator<Item = u64>,
) -> (Duration, ReadStats) {
    let (rig, file) = large_pages(device, mib);
    let mut stream = stream(&file, blocks);
    (rig.consume(&mut stream, usize::MAX, NO_WORK), stream.stats())
}

#[test]
fn pages_in_a_gap_take_no_frame_and_meet_no_hook() {
    let rig = Rig::new(Device::REMOTE, 1 << 15);
    drop(rig.stamped(0, 3000));
    let seen = Arc::new(Mutex::new(Vec::new()));
    let hook = seen.clone();
    let options = FileOptions::read_only().verify(move |block, _| {
        hook.lock().unwrap().push(block);
        Ok(())
    });
    let file = rig.pool.open(rig.dir.path().join("0"), options).unwrap();
    let wanted = Vec::from_iter((0..3000).filter(|block| block % 7 < 2).rev());
    let mut stream = stream(&file, wanted.clone());
    assert_eq!((&drain(&mut stream), &*seen.lock().unwrap()), (&wanted, &wanted));
    let stats = stream.stats();
    assert!(stats.reads < 15 && stats.gap_pages > 2000, "{stats:?}");
    assert_eq!((stats.pages_read, rig.pool.usage().cached), (wanted.len() as u64, wanted.len()));
}

#[test]
fn a_bad_sector_in_a_gap_fails_no_page() {
    let rig = Rig::new(Device::REMOTE, 1 << 13);
    let file = rig.stamped(0, 1000);
    rig.device.inject(Fault::io_error().bytes(501 * PAGE as u64..502 * PAGE as u64));
    let wanted = Vec::from_iter((0..1000).step_by(4));
    assert_eq!(drain(&mut stream(&file, wanted.clone())), wanted);
}

#[test]
fn a_read_across_gaps_that_meets_the_end_of_a_shrunken_file_gives_the_pages_before_it() {
    let rig = Rig::new(Device::REMOTE, 1 << 13);
    let file = rig.stamped(0, 200);
    let stored = std::fs::File::options().write(true).open(rig.dir.path().join("0")).unwrap();
    stored.set_len(101 * PAGE as u64 + 100).unwrap();
    let mut stream = stream(&file, (0..200).step_by(5));
    for block in (0..200).step_by(5) {
        let stamp = stream.next_page().ok().map(|it| crate::rig::stamp_of(&it.unwrap().0));
        assert_eq!(stamp, (block <= 100).then_some(block));
    }
}

#[test]
fn every_other_page_takes_about_as_long_as_all_of_them() {
    for device in [Device::CLOUD, Device::HDD] {
        let [all, half] = [1, 2].map(|step| scan(device, 128, (0..30_000).step_by(step)).0);
        assert!(half < all.mul_f64(1.15), "{device}: {half:?} against {all:?}");
    }
}

#[test]
fn gaps_are_left_alone_where_requests_are_cheap_whatever_the_latency() {
    for device in [Device::NVME, Device::new(Duration::from_millis(20), 50_000, 1000)] {
        let (rig, file) = large_pages(device, 256);
        let mut stream = stream(&file, (0..).step_by(8).take(16_000));
        rig.consume(&mut stream, 10_000, NO_WORK);
        let before = stream.stats();
        rig.consume(&mut stream, usize::MAX, NO_WORK);
        let later = stream.stats() - before;
        assert!(later.reads > 2000 && later.gap_pages == 0, "{device}: {later:?}");
    }
}

#[test]
fn a_short_scan_of_a_distant_store_takes_few_round_trips() {
    let (elapsed, _) = scan(Device::new(Duration::from_millis(30), 3500, 1000), 64, 0..1024);
    assert!(elapsed < Duration::from_millis(3 * 30 + 15), "{elapsed:?}");
}

#[test]
fn a_range_is_one_read_however_many_distant_ones_overlap_it() {
    for mib in [16, 256] {
        let mut rng = fastrand::Rng::with_seed(1);
        let starts = std::iter::repeat_with(|| (rng.u64(..131_000), rng.u64(8..=23)));
        let blocks = starts.take(4000).flat_map(|(start, len)| start..start + len);
        let (_, stats) = scan(Device::CLOUD, mib, blocks);
        assert!(stats.reads < 4400, "{mib} MiB: {stats}");
    }
}

#[test]
fn a_batch_in_any_order_is_read_in_the_order_of_the_file() {
    let (rig, file) = large_pages(Device::HDD, 64);
    let mut blocks = Vec::from_iter(0..24_000);
    fastrand::Rng::with_seed(1).shuffle(&mut blocks);
    let options = Options::default().order(Order::Completion);
    let mut batch = ReadStream::with_options(&rig.pool, source(&file, blocks), options);
    batch.expect_pages(u64::MAX);
    let mut delivered = Vec::new();
    while let Some((page, block)) = batch.next_page().unwrap() {
        assert_eq!(page.id().block(), block);
        delivered.push(block);
    }
    delivered.sort_unstable();
    assert_eq!(delivered, Vec::from_iter(0..24_000));
    assert!(batch.stats().reads < 300, "{}", batch.stats());
}

#[test]
fn a_hint_on_a_batch_in_any_order_delivers_just_the_pages_that_it_names() {
    let rig = Rig::new(Device::CLOUD, 1 << 12);
    let file = rig.sparse();
    let options = Options::default().order(Order::Completion);
    let mut batch = ReadStream::with_options(&rig.pool, source(&file, scattered()), options);
    batch.expect_pages(100);
    rig.consume(&mut batch, 100, NO_WORK);
    let is_cached = |block| rig.pool.residency(file.page(block)) == Residency::Cached;
    assert!(scattered().take(100).all(is_cached) && batch.stats().pages_read == 100);
}

#[test]
fn no_page_is_read_twice_while_the_working_set_fits_in_half_the_pool() {
    // The pool has 2,048 frames. Each page is used three times, within `band` pages of its place.
    for band in [30, 300, 680, 850] {
        let mut rng = fastrand::Rng::with_seed(band);
        let mut uses = Vec::from_iter((0..36_000).map(|nth| (nth / 3 + rng.u64(..band), nth / 3)));
        uses.sort_unstable();
        let (_, stats) = scan(Device::CLOUD, 16, uses.into_iter().map(|(_, block)| block));
        assert_eq!(stats.pages_read, 12_000, "a band of {band}");
    }
}
