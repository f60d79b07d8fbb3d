//! Hosts that limit memory, and sizes that no host has.

use crate::{child::*, files::*, support::*};
use bufmgr::{Error, FileOptions, Pool};
use read_stream::{Depth, Options, Pages, ReadStream};
use rustix::process::Resource;
use std::io::ErrorKind;

#[test]
fn huge_pages_are_off() {
    in_child(|| {
        rustix::thread::disable_transparent_huge_pages(true).unwrap();
        on_every_engine(1024, |pool| exercise(pool, &Table::new(1100)));
    });
}

#[test]
fn under_a_memory_cap_a_pool_that_fits_works_and_a_larger_one_is_refused() {
    in_child(|| {
        let used = std::fs::read_to_string("/proc/self/statm").unwrap();
        let used = used.split(' ').next().unwrap().parse::<usize>().unwrap();
        limit(Resource::As, (used * rustix::param::page_size() + (200 << 20)) as u64);
        let error = Pool::builder().memory(1 << 30).build().unwrap_err();
        assert!(
            matches!(&error, Error::Memory { cause, .. } if cause.kind() == ErrorKind::OutOfMemory)
        );
        exercise(&pool_of(4096).build().unwrap(), &Table::new(300));
    });
}

#[test]
fn absurd_sizes_are_refused_and_absurd_depths_held_to_what_is_possible() {
    for bytes in [0, 511, 1 << 60, usize::MAX] {
        assert!(matches!(Pool::builder().memory(bytes).build(), Err(Error::PoolSize { .. })));
        assert!(matches!(Pool::builder().page_size(bytes).build(), Err(Error::PageSize { .. })));
    }
    let table = Table::new(100);
    on_every_engine(32, |pool| {
        let options = FileOptions::read_only;
        for absurd in [options().header_bytes(u64::MAX), options().segment_pages(u64::MAX)] {
            assert!(matches!(pool.open(&table.path, absurd), Err(Error::Layout { .. })));
        }
        let file = table.open_with(pool, steal());
        assert!(matches!(file.extend(u64::MAX), Err(Error::Layout { .. })));
        pool.client().prefetch(file.page(u64::MAX - 1), u64::MAX);

        for depth in [Depth::Auto, Depth::Fixed(0), Depth::Fixed(usize::MAX)] {
            let blocks = [u64::MAX, u64::MAX - 1, 1 << 63].into_iter().chain(0..100);
            let source = Pages::new(wanted(&file, blocks));
            let mut stream =
                ReadStream::with_options(pool, source, Options::default().depth(depth));
            stream.expect_pages(u64::MAX);
            (0..3).for_each(|_| assert!(matches!(stream.next_page(), Err(Error::PastEnd { .. }))));
            (0..100).for_each(|block| assert_eq!(table.take(&mut stream), block));
        }
    });
}

#[test]
fn shrinking_a_pool_gives_its_memory_back_and_growing_takes_it_again() {
    in_child(|| {
        let resident_mib = || {
            let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
            let pages: usize = sizes.split(' ').nth(1).unwrap().parse().unwrap();
            (pages * rustix::param::page_size()) >> 20
        };
        let directory = tempfile::tempdir().unwrap();
        let (start, pool) = (resident_mib(), pool_of(256).build().unwrap());
        let file = pool.open(directory.path().join("a"), steal().create()).unwrap();
        file.extend(1 << 20).unwrap();
        for _ in 0..2 {
            pool.resize(64 << 20).unwrap();
            let blocks = 0..pool.frames() as u64;
            let last = blocks.map(|block| pool.pin(file.page(block)).unwrap()).reduce(|_, it| it);
            assert!(resident_mib() >= start + 63);
            pool.resize(8 << 20).unwrap();
            assert!(resident_mib() <= start + 11, "{} MiB from {start}", resident_mib());
            assert_eq!(stamp_of(&last.unwrap().read()), 0);
        }
    });
}

#[test]
fn growth_that_the_system_refuses_leaves_the_pool_as_it_was() {
    in_child(|| {
        let pool = pool_of(4096).build().unwrap();
        limit(Resource::Data, 512 << 20);
        assert!(matches!(pool.resize(1 << 30), Err(Error::Memory { .. })));
        assert_eq!(pool.frames(), 4096);
        exercise(&pool, &Table::new(300));
    });
}
