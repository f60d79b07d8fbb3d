//! A file has one writer or many readers, across pools and processes.

use crate::{child::*, files::*, support::*};
use bufmgr::{Error, FileOptions, Locking, Pool};
use std::{
    fs,
    io::{Read, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    path::Path,
};

fn new_pool() -> Pool {
    pool_of(16).build().unwrap()
}

#[derive(Debug, PartialEq)]
enum Lock {
    None,
    Shared,
    Exclusive,
}

/// The `flock` that another program would find on `path`.
fn lock_on(path: &Path) -> Lock {
    let file = fs::File::open(path).unwrap();
    let found = if file.try_lock().is_ok() {
        Lock::None
    } else if file.try_lock_shared().is_ok() {
        Lock::Shared
    } else {
        Lock::Exclusive
    };
    // Closing would not be enough while another test's new process has a copy of the descriptor.
    file.unlock().unwrap();
    found
}

#[track_caller]
fn assert_locked<T: std::fmt::Debug>(opened: Result<T, Error>, name: &Path) {
    assert!(matches!(&opened, Err(Error::Locked { path }) if **path == *name), "{opened:?}");
}

#[test]
fn a_writer_shuts_out_every_other_pool_by_any_name_until_it_lets_go() {
    let (table, first, second) = (Table::segmented(6, 2), new_pool(), new_pool());
    let [hard, soft] = ["hard", "soft"].map(|name| table.directory.path().join(name));
    fs::hard_link(&table.path, &hard).unwrap();
    std::os::unix::fs::symlink(&table.path, &soft).unwrap();
    for closes in [true, false] {
        let file = table.open_with(&first, steal());
        assert_eq!(lock_on(&table.path), Lock::Exclusive);
        for name in [&table.path, &hard, &soft] {
            assert_locked(second.open(name, steal().create()), name);
            assert_locked(second.open(name, FileOptions::read_only()), name);
            assert!(matches!(first.open(name, steal()), Err(Error::AlreadyOpen { .. })));
        }
        assert_eq!(lock_on(&table.path), Lock::Exclusive, "a refused open took the lock away");
        let _closed = closes.then(move || file.close().map(|()| file).unwrap());
        assert_eq!(lock_on(&table.path), Lock::None);
        table.scan(&table.open_with(&second, steal()), 0..6);
    }
}

#[test]
fn readers_share_a_file_and_shut_out_a_writer_until_the_last_has_gone() {
    let (table, pools) = (Table::new(2), [new_pool(), new_pool(), new_pool()]);
    let mut readers = vec![table.open(&pools[0]), table.open(&pools[0]), table.open(&pools[1])];
    assert!(matches!(pools[0].open(&table.path, steal()), Err(Error::AlreadyOpen { .. })));
    while let Some(_reader) = readers.pop() {
        assert_eq!(lock_on(&table.path), Lock::Shared);
        assert_locked(pools[2].open(&table.path, steal()), &table.path);
    }
    table.open_with(&pools[2], steal());
}

#[test]
fn a_file_is_locked_from_its_creation_and_after_it_is_emptied() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("new");
    let file = new_pool().open(&path, steal().create().segment_pages(2)).unwrap();
    assert_eq!(lock_on(&path), Lock::Exclusive);
    file.extend(5).and_then(|_| file.checkpoint()).and_then(|()| file.truncate(0)).unwrap();
    assert_eq!(lock_on(&path), Lock::Exclusive);
}

#[test]
fn with_locking_off_no_lock_is_taken_or_heeded() {
    let (table, pool) = (Table::new(2), new_pool());
    let unlocked = table.open_with(&pool, steal().locking(Locking::Off));
    assert_eq!(lock_on(&table.path), Lock::None);
    let again = pool.open(&table.path, steal().locking(Locking::Off));
    assert!(matches!(again, Err(Error::AlreadyOpen { .. })));
    drop(unlocked);

    let _writer = table.open_with(&pool, steal());
    table.scan(&table.open_with(&new_pool(), FileOptions::read_only().locking(Locking::Off)), 0..2);
    assert_eq!(lock_on(&table.path), Lock::Exclusive);
}

#[test]
fn the_lock_stays_while_the_pool_has_given_up_the_descriptor() {
    in_child(|| {
        with_few_descriptors(|pool, crowd_out| {
            let (written, read) = (Table::new(2), Table::new(2));
            let files = (written.open_with(pool, steal()), read.open(pool));
            let locks = || [&written, &read].map(|table| lock_on(&table.path));
            for _ in 0..2 {
                crowd_out();
                assert_eq!(locks(), [Lock::Exclusive, Lock::Shared]);
                written.scan(&files.0, 0..2);
                read.scan(&files.1, 0..2);
                assert_eq!(locks(), [Lock::Exclusive, Lock::Shared]);
            }
            crowd_out();
            drop(files);
            assert_eq!(locks(), [Lock::None, Lock::None]);
        });
    });
}

/// Sets or asks about a write lock on the whole of `file`, and gives the type in the answer.
#[allow(unsafe_code)]
fn fcntl_lock(file: &fs::File, command: i32) -> i32 {
    // SAFETY: all zeroes is a valid `flock`, and it outlives the call.
    unsafe {
        let mut lock = libc::flock { l_type: libc::F_WRLCK as _, ..std::mem::zeroed() };
        assert_eq!(libc::fcntl(file.as_raw_fd(), command, &raw mut lock), 0);
        lock.l_type.into()
    }
}

/// A process loses its `fcntl` locks on a file when it closes any descriptor of that file.
#[test]
fn the_programs_own_fcntl_locks_survive() {
    in_child(|| {
        with_few_descriptors(|pool, crowd_out| {
            let table = Table::new(2);
            let own = fs::File::options().write(true).open(&table.path).unwrap();
            fcntl_lock(&own, libc::F_SETLK);
            let survived = |what| {
                // This kind of question sees even the asking process's locks.
                assert_eq!(fcntl_lock(&own, libc::F_OFD_GETLK), libc::F_WRLCK, "lost by {what}");
            };
            let file = table.open_with(pool, steal());
            survived("an open");
            pool.open(&table.path, steal()).unwrap_err();
            survived("an open that the same pool refused");
            new_pool().open(&table.path, steal()).unwrap_err();
            survived("an open that another pool refused");
            crowd_out();
            put(&file, 0, 7);
            survived("giving up descriptors");
            file.close().unwrap();
            survived("a close");
            pool.open(&table.path, steal().header_bytes(1 << 20)).unwrap_err();
            survived("an open with the wrong layout");
            drop(table.open_with(&new_pool(), steal()));
            survived("dropping a pool");
        });
    });
}

#[test]
fn of_two_processes_that_write_at_once_one_is_refused_until_the_other_has_gone() {
    in_child(|| {
        let table = Table::new(2);
        let (mut here, mut there) = UnixStream::pair().unwrap();
        let first = Forked::start(|| {
            let file = table.open_with(&new_pool(), steal());
            put(&file, 0, 1);
            there.write_all(b"o").and_then(|()| there.read_exact(&mut [0])).unwrap();
            file.checkpoint().unwrap();
            // As in a crash, only the process's end lets go of the lock.
            std::mem::forget(file);
        });
        drop(there);
        here.read_exact(&mut [0]).unwrap();
        let pool = new_pool();
        let refused = pool.open(&table.path, steal());
        here.write_all(b"g").unwrap();
        first.join();
        assert_locked(refused, &table.path);

        // The kernel takes a dead process's io_uring apart a moment later, and its files with it.
        fs::File::open(&table.path).unwrap().lock().unwrap();
        put(&table.open_with(&pool, steal()), 1, 2);
        assert_eq!(on_disk(&table.path), [1, 2]);
    });
}

/// Any program that starts another has such a child for a moment.
#[test]
fn a_child_that_has_copies_of_the_descriptors_does_not_keep_a_closed_file_locked() {
    in_child(|| {
        let table = Table::new(2);
        let file = table.open_with(&new_pool(), steal());
        let (mut here, mut there) = UnixStream::pair().unwrap();
        let child = Forked::start(|| there.read_exact(&mut [0]).unwrap());
        let before = lock_on(&table.path);
        file.close().unwrap();
        let after = lock_on(&table.path);
        here.write_all(b"g").unwrap();
        child.join();
        assert_eq!([before, after], [Lock::Exclusive, Lock::None]);
    });
}
