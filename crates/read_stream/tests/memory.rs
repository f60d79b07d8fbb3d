//! What streams hold outside their pool. It has a program to itself, to count the heap.

use std::{alloc::System, sync::Arc};

use bufmgr::{
    FileOptions, Pool,
    pageio::{Device, Simulator},
};
use read_stream::ReadStream;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[test]
fn streams_share_a_bound_on_their_memory_and_give_it_back_when_reset() {
    const POOL_BYTES: usize = 64 << 20;
    let engine = Arc::new(Simulator::new(Device::NVME));
    let pool = Pool::builder().page_size(512).memory(POOL_BYTES).engine(engine).build().unwrap();
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(1 << 40).unwrap();
    let file = pool.open(sparse.path(), FileOptions::read_only()).unwrap();

    let region = Region::new(HEAP);
    let held = || region.change().bytes_allocated.saturating_sub(region.change().bytes_deallocated);
    let mut streams = Vec::from_iter((0..40).map(|seed| {
        let (mut rng, page) = (fastrand::Rng::with_seed(seed), file.page(0));
        let pages = std::iter::repeat_with(move || (page.with_block(rng.u64(..1 << 31)), ()));
        let mut stream = ReadStream::new(&pool, pages);
        (0..6000).for_each(|_| assert!(stream.advance().unwrap().is_some()));
        stream
    }));
    assert!(held() < POOL_BYTES / 16 + streams.len() * (256 << 10), "{}", held());
    streams.iter_mut().for_each(ReadStream::reset);
    let after_reset = held();
    streams.clear();
    assert!(after_reset - held() < 40 * (32 << 10), "{after_reset}, then {}", held());
}
