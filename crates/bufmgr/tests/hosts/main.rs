//! Hosts that refuse things. A test that needs a limit runs itself again in a child process.
#![cfg(all(target_os = "linux", not(loom)))]

mod child;
#[path = "../support/mod.rs"]
mod support;

use bufmgr::{EngineKind, Error, FileOptions, Pool, WritePolicy};
use child::*;
use pageio::{Device, Simulator};
use read_stream::{Depth, Options, Pages, ReadStream};
use rustix::process::Resource;
use std::{io::ErrorKind, sync::Arc};
use support::*;

/// Reads a table in three orders and from a task, changes all of it, and checks the disk.
fn exercise(pool: &Pool, table: &Table) {
    let file = table.open_with(pool, FileOptions::writable(WritePolicy::Steal));
    let all = 0..table.pages;
    table.scan(&file, all.clone().chain(all.clone().rev()).chain(table.scattered()));

    let mut stream = ReadStream::new(pool, wanted(&file, table.scattered()));
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        while let Some((page, block)) = stream.next_page_async().await.unwrap() {
            stamp(&mut page.write_async().await.unwrap(), !table.stamp(block));
        }
    });
    file.close().unwrap();

    let segments = (0..).map_while(|nth| std::fs::read(segment_path(&table.path, nth)).ok());
    let on_disk = segments.collect::<Vec<_>>().concat();
    assert!(on_disk.chunks(PAGE).map(stamp_of).eq(all.map(|block| !table.stamp(block))));
}

/// Checks that `auto` works on worker threads and gives `reason`, and that the rings are errors.
fn falls_back(reason: &str) {
    let pool = pool_of(64).build().unwrap();
    assert_eq!(pool.engine().name, "threads");
    assert!(pool.engine().to_string().contains(reason), "{}", pool.engine());
    exercise(&pool, &Table::new(300));
    let error = pool_of(64).io(EngineKind::Uring).build().unwrap_err();
    assert!(error.to_string().contains(reason), "{error}");
}

#[test]
fn an_ordinary_user_with_no_lockable_memory() {
    in_child(|| {
        limit(Resource::Memlock, 0);
        become_ordinary();
        // Only some kernels charge rings to the limit.
        match EngineKind::Uring.start() {
            Ok(_) => exercise(&pool_of(64).build().unwrap(), &Table::new(300)),
            Err(_) => falls_back("memlock"),
        }
    });
}

#[test]
fn an_ordinary_user_with_64_kib_of_lockable_memory() {
    in_child(|| {
        limit(Resource::Memlock, 64 << 10);
        let alone = become_ordinary();
        let pools = [0; 8].map(|_| pool_of(64).build().unwrap());
        assert!(!alone || pools[0].engine().name == "uring", "{}", pools[0].engine());
        for pool in &pools {
            println!("{} at depth {}", pool.engine(), pool.engine().max_depth);
            exercise(pool, &Table::new(100));
        }
    });
}

#[test]
fn io_uring_is_forbidden_as_under_docker() {
    in_child(|| {
        refuse(libc::SYS_io_uring_setup, libc::EPERM);
        falls_back("policy");
        assert!(pool_of(64).io(EngineKind::TokioUring).build().is_err());
    });
}

#[test]
fn io_uring_is_missing_as_under_gvisor() {
    in_child(|| {
        refuse(libc::SYS_io_uring_setup, libc::ENOSYS);
        falls_back("sandbox");
    });
}

#[test]
fn no_ring_fits_in_lockable_memory() {
    in_child(|| {
        refuse(libc::SYS_io_uring_setup, libc::ENOMEM);
        falls_back("memlock");
    });
}

#[test]
fn a_ring_may_be_made_but_not_entered() {
    in_child(|| {
        refuse(libc::SYS_io_uring_enter, libc::EPERM);
        falls_back("policy");
        assert!(pool_of(64).io(EngineKind::TokioUring).build().is_err());
    });
}

#[test]
fn io_uring_is_forbidden_after_the_pool_has_started() {
    in_child(|| {
        let pool = pool_of(64).io(EngineKind::Uring).build().unwrap();
        refuse(libc::SYS_io_uring_enter, libc::EPERM);
        exercise(&pool, &Table::new(300));
        assert!(pool.engine().to_string().contains("blocking calls"), "{}", pool.engine());
    });
}

#[test]
fn no_more_threads_may_start() {
    in_child(|| {
        become_ordinary();
        limit(Resource::Nproc, 0);
        assert!(std::thread::Builder::new().spawn(|| ()).is_err());
        for kind in [EngineKind::Auto, EngineKind::Threads] {
            exercise(&pool_of(64).io(kind).build().unwrap(), &Table::new(100));
        }
    });
}

#[test]
fn files_are_on_tmpfs() {
    on_every_engine(64, |pool| {
        let directory = tempfile::tempdir_in("/dev/shm").unwrap();
        exercise(pool, &Table::new_in(directory, 300, Some(70)));
    });
}

#[test]
fn thirty_two_descriptors_serve_many_files_and_segments() {
    in_child(|| {
        limit(Resource::Nofile, 32);
        let tables = [0; 50].map(|_| Table::segmented(12, 2));
        for_every_engine(256, |builder| {
            let pool = builder().build().unwrap();
            let files = tables.each_ref().map(|table| table.open(&pool));
            let ids = (0..600).map(|nth| (files[nth % 50].page(nth as u64 / 50), nth));
            let mut stream = ReadStream::batch(&pool, ids);
            for nth in 0..600 {
                let (page, _) = stream.next_page().unwrap().unwrap();
                tables[nth % 50].check(&page, nth as u64 / 50);
            }
            exercise(&pool, &Table::new_in(directory_in_memory(), 400, Some(5)));
        });
    });
}

#[test]
fn the_rest_of_the_process_has_taken_nearly_every_descriptor() {
    in_child(|| {
        limit(Resource::Nofile, 32);
        for_every_engine(64, |builder| {
            let table = Table::new_in(directory_in_memory(), 200, Some(5));
            let pool = builder().build().unwrap();
            let mut taken: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/").ok()).collect();
            taken.truncate(taken.len() - 4);
            exercise(&pool, &table);
        });
    });
}

#[test]
fn the_only_descriptor_to_be_had_is_busy_with_a_read() {
    in_child(|| {
        limit(Resource::Nofile, 32);
        let (first, second) = (Table::new(10), Table::new(10));
        // Its reads stay in flight until someone waits for them.
        let pool = pool_of(16).engine(Arc::new(Simulator::new(Device::NVME))).build().unwrap();
        let file = first.open(&pool);
        pool.client().prefetch(file.page(0), 4);
        let _taken: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/").ok()).collect();
        second.scan(&second.open(&pool), 0..10);
        first.scan(&file, 0..10);
    });
}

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

/// Overwrites and extends `table` while `block` denies it room, and again after `relieve`.
fn runs_out_of_room(pool: &Pool, table: &Table, block: impl Fn(), relieve: impl Fn(), says: &str) {
    let file = table.open_with(pool, FileOptions::writable(WritePolicy::Steal));
    let client = pool.client();
    let put = |block| client.overwrite(file.page(block), |bytes| stamp(bytes, block)).map(drop);
    file.extend(60 - table.pages).unwrap();

    block();
    let mut attempts = (0..60).map(|block| (block, put(block)));
    let (accepted, refusal) = attempts.find(|(_, result)| result.is_err()).unwrap();
    for error in [refusal, file.checkpoint(), file.close()].map(Result::unwrap_err) {
        let text = error.to_string();
        assert!(text.contains(says) && text.contains("table"), "{text}");
    }

    relieve();
    (accepted..60).for_each(|block| put(block).unwrap());
    file.close().unwrap();
    assert!(std::fs::read(&table.path).unwrap().chunks(PAGE).map(stamp_of).eq(0..60));
}

/// Where the host allows no mount, only the limit on a file's size is tried.
#[test]
fn a_full_disk_or_a_size_limit_is_a_clear_error_and_loses_nothing() {
    in_child(|| {
        ignore_signal(libc::SIGXFSZ);
        let small_disk = SmallDisk::mount().inspect_err(|why| println!("no small disk: {why}"));
        on_every_engine(16, |pool| {
            let size = |bytes| move || limit(Resource::Fsize, bytes);
            runs_out_of_room(
                pool,
                &Table::new(20),
                size(10 * PAGE as u64),
                size(1 << 30),
                "too large",
            );

            let Ok(SmallDisk(root)) = &small_disk else { return };
            let table = Table::new_in(tempfile::tempdir_in(root).unwrap(), 20, None);
            let ballast = table.directory.path().join("ballast");
            let fill = || drop(std::fs::write(&ballast, vec![1; 2 << 20]).unwrap_err());
            runs_out_of_room(
                pool,
                &table,
                fill,
                || std::fs::remove_file(&ballast).unwrap(),
                "No space",
            );
        });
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
        let file = table.open_with(pool, FileOptions::writable(WritePolicy::Steal));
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
