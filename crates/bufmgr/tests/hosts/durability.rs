//! What a sync covers: a file's length, its header, and its name in a folder that is hard to sync.

use crate::{child::*, files::*, support::*};
use bufmgr::{Error, File, FileOptions, Pool, Writable};
use pageio::{Device, Fault, FileIdentity, Operation, Simulator};
use std::{fs, os::unix::fs::PermissionsExt, path::Path, sync::Arc};

/// Runs `work` on a simulated disk and cuts the power, with each of several seeds, before `check`.
fn with_power_cut(work: impl Fn(&Pool, &Path) -> File<Writable>, check: impl Fn(&Path)) {
    for seed in 0..20 {
        println!("seed {seed}");
        let directory = directory_in_memory();
        let path = directory.path().join("table");
        let disk = Arc::new(Simulator::new(Device::NVME).with_power_loss().with_seed(seed));
        let file = work(&pool_of(16).engine(disk.clone()).build().unwrap(), &path);
        disk.cut_power();
        drop(file);
        check(&path);
    }
}

#[test]
fn a_sync_or_a_checkpoint_makes_an_extension_durable_under_either_policy() {
    let ways: [Act; 2] = [File::sync, |file| file.pool().checkpoint()];
    for options in [no_steal(), no_steal().segment_pages(4), steal()] {
        for make_durable in ways {
            let extend = |pool: &Pool, path: &Path| {
                let file = pool.open(path, options.clone().create()).unwrap();
                file.extend(10).and_then(|_| make_durable(&file)).unwrap();
                file
            };
            with_power_cut(extend, |path| assert_eq!(on_disk(path), [0; 10]));
        }
    }
}

#[test]
fn a_sync_lengthens_a_no_steal_file_and_writes_none_of_its_pages() {
    on_every_engine(16, |pool| {
        let table = Table::new(1);
        let file = table.open_with(pool, no_steal());
        file.extend(2).unwrap();
        (0..2).for_each(|block| put(&file, block, 7));
        file.sync().unwrap();
        assert_eq!(on_disk(&table.path), [table.stamp(0), 0, 0]);
    });
}

/// Does all that changes a folder: makes a file, adds and removes segments, and removes the file.
fn live_and_die_in(pool: &Pool, folder: &Path) {
    let path = folder.join("table");
    let file = pool.open(&path, steal().create().segment_pages(2)).unwrap();
    file.extend(5).unwrap();
    (0..5).for_each(|block| put(&file, block, block));
    pool.checkpoint().unwrap();
    file.truncate(3).and_then(|()| file.checkpoint()).unwrap();
    assert_eq!(on_disk(&path), [0, 1, 2]);
    file.remove().unwrap();
    assert!(!path.exists());
}

/// The owner's bits here are what mode 0711, or 0733, gives to everyone else.
#[test]
fn checkpoints_work_in_a_folder_that_may_not_be_listed() {
    in_child(|| {
        become_ordinary();
        on_every_engine(16, |pool| {
            let (table, empty) = (Table::segmented(4, 2), tempfile::tempdir().unwrap());
            let set_mode = |folder: &Path, mode| {
                fs::set_permissions(folder, fs::Permissions::from_mode(mode)).unwrap();
            };
            set_mode(table.directory.path(), 0o111);
            set_mode(empty.path(), 0o311);
            fs::read_dir(&empty).unwrap_err();

            let file = table.open_with(pool, steal());
            (0..4).for_each(|block| put(&file, block, block));
            pool.checkpoint().and_then(|()| file.close()).unwrap();
            assert_eq!(on_disk(&table.path), [0, 1, 2, 3]);
            live_and_die_in(pool, empty.path());
            set_mode(table.directory.path(), 0o700);
            set_mode(empty.path(), 0o700);
        });
    });
}

fn pool_whose_sync_fails(folder: &Path, errno: i32) -> Pool {
    let disk = Arc::new(Simulator::new(Device::NVME));
    let identity = FileIdentity::from(&fs::metadata(folder).unwrap());
    disk.inject(Fault::new(errno).on(Operation::Sync).file(identity));
    pool_of(16).engine(disk).build().unwrap()
}

#[test]
fn checkpoints_work_where_folders_cannot_be_synced() {
    for errno in [libc::EINVAL, libc::EBADF, libc::ENOTSUP] {
        let folder = tempfile::tempdir().unwrap();
        live_and_die_in(&pool_whose_sync_fails(folder.path(), errno), folder.path());
    }
}

#[test]
fn a_folders_sync_that_fails_for_another_reason_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let pool = pool_whose_sync_fails(folder.path(), libc::EIO);
    let file = pool.open(folder.path().join("table"), steal().create()).unwrap();
    assert!(matches!(file.checkpoint(), Err(Error::Sync { .. })));
}

#[test]
fn a_header_of_any_size_is_read_and_written_beside_the_pages() {
    on_every_engine(16, |pool| {
        for bytes in [1, 100, 512, PAGE, 3 * PAGE + 512] {
            let directory = tempfile::tempdir().unwrap();
            let path = directory.path().join("table");
            write_segments(&path, bytes, &[3; 2 * PAGE], 2 * PAGE);
            let header = Vec::from_iter((0..bytes).map(|nth| nth as u8));
            let file = pool.open(&path, steal().header_bytes(bytes as u64)).unwrap();
            assert_eq!(file.read_header().unwrap(), vec![0xAA; bytes]);

            put(&file, 0, 0);
            file.write_header(&header).unwrap();
            for wrong in [0, bytes - 1, bytes + 1] {
                file.write_header(&vec![9; wrong]).unwrap_err();
            }
            assert_eq!(file.read_header().unwrap(), header);
            file.close().unwrap();
            assert!(fs::read(&path).unwrap() == [&header[..], &[0; PAGE], &[3; PAGE]].concat());
            assert!(matches!(file.read_header(), Err(Error::Closed)));
            assert!(matches!(file.write_header(&header), Err(Error::Closed)));

            let options = FileOptions::read_only().header_bytes(bytes as u64);
            assert_eq!(pool.open(&path, options).unwrap().read_header().unwrap(), header);
        }
    });
}

#[test]
fn a_file_without_a_header_has_an_empty_one() {
    let table = Table::new(1);
    let file = table.open_with(&pool_of(16).build().unwrap(), steal());
    file.write_header(&[]).unwrap();
    assert_eq!(file.read_header().unwrap(), []);
}

#[test]
fn a_header_survives_a_power_cut_after_the_next_sync() {
    let write = |pool: &Pool, path: &Path| {
        let file = pool.open(path, steal().create().header_bytes(1024)).unwrap();
        assert_eq!(file.read_header().unwrap(), [0; 1024]);
        // The second sync has nothing but the header to make it necessary.
        for version in [1, 2] {
            file.write_header(&[version; 1024]).and_then(|()| file.sync()).unwrap();
        }
        file
    };
    with_power_cut(write, |path| assert_eq!(fs::read(path).unwrap(), [2; 1024]));
}
