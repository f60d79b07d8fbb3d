//! File systems that are in memory or out of room.

use crate::{child::*, files::*, support::*};
use bufmgr::Pool;
use rustix::process::Resource;

#[test]
fn files_are_on_tmpfs() {
    on_every_engine(64, |pool| {
        let directory = tempfile::tempdir_in("/dev/shm").unwrap();
        exercise(pool, &Table::new_in(directory, 300, Some(70)));
    });
}

/// Overwrites and extends `table` while `block` denies it room, and again after `relieve`.
fn runs_out_of_room(pool: &Pool, table: &Table, block: impl Fn(), relieve: impl Fn(), says: &str) {
    let file = table.open_with(pool, steal());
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

#[test]
fn a_size_limit_is_a_clear_error_and_loses_nothing() {
    in_child(|| {
        ignore_signal(libc::SIGXFSZ);
        on_every_engine(16, |pool| {
            let size = |bytes| move || limit(Resource::Fsize, bytes);
            runs_out_of_room(
                pool,
                &Table::new(20),
                size(10 * PAGE as u64),
                size(1 << 30),
                "too large",
            );
        });
    });
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_is_a_clear_error_and_loses_nothing() {
    in_child(|| {
        let small_disk = Mount::new("tmpfs", "tmpfs", c"size=1m").unwrap();
        on_every_engine(16, |pool| {
            let table = Table::new_in(tempfile::tempdir_in(&small_disk.0).unwrap(), 20, None);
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
