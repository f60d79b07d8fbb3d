//! The process keeps its POSIX locks, and no descriptor that it need not.
#![cfg(target_os = "linux")]

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use crate::rig::*;

/// The descriptors of this process that are of `database`.
fn descriptors(database: &Database) -> Vec<String> {
    let inode = database.path.metadata().unwrap().ino();
    let all = fs::read_dir("/proc/self/fd").unwrap().map(Result::unwrap);
    all.filter(|entry| fs::metadata(entry.path()).is_ok_and(|it| it.is_file() && it.ino() == inode))
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect()
}

/// It asks the kernel without opening the file, whose close would release the lock.
fn has_write_lock(database: &Database) -> bool {
    descriptors(database).iter().any(|descriptor| {
        let info = fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}"));
        info.unwrap_or_default().lines().any(|it| it.contains("POSIX") && it.contains("WRITE"))
    })
}

#[test]
fn closing_keeps_a_writers_lock_and_the_descriptor_goes_once_it_is_the_last() {
    let (database, vfs) = (Database::aged("", 3000), register(|vfs| vfs));
    let scan = || {
        let ours = database.open(&vfs, "");
        rows(&ours, SCAN);
        assert!(count(&ours, "foretold") > 0);
    };
    scan();
    assert_eq!(descriptors(&database), [""; 0]);

    let writer = database.stock();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    (0..5).for_each(|_| scan());
    assert!(has_write_lock(&database));
    // The writer's, one that SQLite keeps for our connections, and ours.
    assert_eq!(descriptors(&database).len(), 3);
    writer.execute_batch("COMMIT").unwrap();
    assert!(!has_write_lock(&database));

    // The writer has no lock now, but could take one at any moment.
    scan();
    assert_eq!(descriptors(&database).len(), 2);
    drop(writer);
    scan();
    assert_eq!(descriptors(&database), [""; 0]);
}

#[test]
fn a_connection_that_opens_while_our_descriptor_is_closed_keeps_its_lock() {
    let [database, other] = [(); 2].map(|()| Database::aged("", 300));
    let (vfs, is_done) = (register(|vfs| vfs), AtomicBool::new(false));
    // More descriptors to look through leave more time between the look and the close.
    let _crowd: Vec<_> = (0..200).map(|_| File::open("/dev/null").unwrap()).collect();
    let lost_locks = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                drop(rusqlite::Connection::open(other.uri(&vfs, "")));
            }
        });
        let loses_lock = |round: &u64| {
            let holder = database.stock();
            rows(&database.open(&vfs, ""), SCAN);
            drop(holder);
            // Our descriptor is now the last, and the other thread's next close takes it along.
            thread::sleep(Duration::from_micros(round * 10));
            let writer = database.stock();
            writer.execute_batch("BEGIN IMMEDIATE").unwrap();
            thread::sleep(Duration::from_millis(2));
            !has_write_lock(&database)
        };
        let lost_locks = (0..100).filter(loses_lock).count();
        is_done.store(true, Relaxed);
        lost_locks
    });
    assert_eq!(lost_locks, 0);
}

#[test]
fn the_pool_takes_no_flock() {
    let (database, vfs) = (Database::aged("", 3000), register(|vfs| vfs));
    let ours = database.open(&vfs, "");
    rows(&ours, SCAN);
    File::open(&database.path).unwrap().try_lock().unwrap();
}
