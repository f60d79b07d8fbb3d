//! More files than descriptors.

use crate::{child::*, files::*, support::*};
use bufmgr::{
    EngineKind,
    pagestore::{Direction, Io, LocalFile, LocalOptions, PageStore, Transfer, wake},
};
use pageio::{Buffer, Device, Simulator};
use read_stream::ReadStream;
use rustix::process::Resource;
use std::{
    sync::{Arc, OnceLock},
    task::Wake,
};

#[test]
fn a_moment_without_descriptors_loses_no_page_and_shrinks_nothing() {
    in_child(|| {
        limit(Resource::Nofile, 64);
        for_every_engine(16, |builder| {
            let pool = builder().build().unwrap();
            let descriptors_kept = || {
                let crowd = Crowd::open(&pool, 100);
                crowd.read();
                crowd.descriptors()
            };
            let (before, other) = (descriptors_kept(), Table::new(1));
            let tables = [0; 4].map(|_| Table::new(1));
            let [dropped_meanwhile, files @ ..] = tables.each_ref().map(|table| {
                let file = table.open_with(&pool, steal());
                put(&file, 0, 7);
                file
            });

            // The program takes each descriptor that the pool lets go of. Opens may fail meanwhile.
            let mut taken = take_every_descriptor();
            for _ in 0..8 {
                drop(pool.open(&other.path, steal()));
                taken.extend(take_every_descriptor());
            }
            drop(dropped_meanwhile);
            drop(taken);

            pool.checkpoint().unwrap();
            tables.iter().for_each(|table| assert_eq!(on_disk(&table.path), [7]));
            drop(files);
            assert_eq!(descriptors_kept(), before);
        });
    });
}

#[test]
fn two_pools_of_600_files_leave_the_program_half_of_its_descriptors() {
    in_child(|| {
        limit(Resource::Nofile, 1024);
        let pools = [0; 2].map(|_| pool_of(16).build().unwrap());
        let free_at_first = take_every_descriptor().len();
        let crowds = pools.each_ref().map(|pool| Crowd::open(pool, 600));
        for crowd in crowds.iter().chain(&crowds) {
            crowd.read();
            let held = free_at_first - take_every_descriptor().len();
            assert!(held <= 512, "the pools hold {held}");
        }
    });
}

#[test]
fn an_idle_pool_that_holds_the_whole_budget_does_not_starve_another() {
    in_child(|| {
        with_few_descriptors(|_, crowd_out| {
            crowd_out();
            Crowd::open(&pool_of(16).build().unwrap(), 100).read();
        });
    });
}

fn refuse_syncs() {
    refuse(libc::SYS_fsync, libc::EIO);
    refuse(libc::SYS_fdatasync, libc::EIO);
}

#[test]
fn reading_across_more_writable_files_than_descriptors_syncs_none() {
    in_child(|| {
        limit(Resource::Nofile, 48);
        let disk = Arc::new(Simulator::new(Device::NVME));
        let crowd = Crowd::open(&pool_of(16).engine(disk.clone()).build().unwrap(), 100);
        // A sync that bypasses the engine fails, and so does every later read of its file.
        refuse_syncs();
        (0..3).for_each(|_| crowd.read());
        assert_eq!(disk.counters().syncs, 0);
    });
}

#[test]
fn a_file_that_was_written_once_is_not_synced_each_time_that_it_is_given_up() {
    in_child(|| {
        limit(Resource::Nofile, 48);
        let crowd = Crowd::open(&pool_of(16).io(EngineKind::Sync).build().unwrap(), 100);
        (0..).zip(&crowd.files).for_each(|(number, file)| put(file, 0, number));
        crowd.files.iter().for_each(|file| file.flush().unwrap());
        crowd.read();
        crowd.files[0].pool().checkpoint().unwrap();
        refuse_syncs();
        (0..3).for_each(|_| crowd.read());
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
fn a_read_that_waits_for_a_descriptor_starts_before_any_waker_is_called() {
    /// Notes how many requests the disk has had when it is woken.
    struct Watcher(Arc<Simulator>, OnceLock<usize>);
    impl Wake for Watcher {
        fn wake(self: Arc<Self>) {
            self.1.get_or_init(|| self.0.take_log().len());
        }
    }
    in_child(|| {
        limit(Resource::Nofile, 32);
        let (tables, disk) =
            ([Table::new(1), Table::new(1)], Arc::new(Simulator::new(Device::NVME).with_log()));
        let io = Io::with_engine(disk.clone()).unwrap();
        let open =
            |table: &Table| LocalFile::open(&io, &table.path, LocalOptions::new(4096)).unwrap();
        let waits = open(&tables[0]);
        let _taken: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/").ok()).collect();
        let has_the_descriptor = open(&tables[1]);

        let watcher = Arc::new(Watcher(disk, OnceLock::new()));
        let waker = watcher.clone().into();
        let page = || Buffer::zeroed(4096);
        has_the_descriptor
            .submit(vec![Transfer::new(Direction::Read, 0, page(), |_, _| wake(waker))]);
        let moved = io.await_callback(|done| {
            waits.submit(vec![Transfer::new(Direction::Read, 0, page(), |moved, _| done(moved))]);
        });
        moved.unwrap();
        assert_eq!(watcher.1.get(), Some(&2));
    });
}
