//! The pool leaves the rest of the program undisturbed.

use crate::{child::*, engines::check_hot_latch, support::*};
use bufmgr::EngineKind;
use read_stream::ReadStream;
use std::{
    io::{ErrorKind, Read},
    os::unix::net::UnixStream,
    time::Duration,
};

/// Waits a moment for a socket that stays silent. The kernel never restarts a read with a timeout.
#[track_caller]
fn wait_undisturbed() {
    let (mut socket, _silent) = UnixStream::pair().unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
    assert_eq!(socket.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_thread_with_reads_in_flight_is_not_interrupted_in_its_own_calls() {
    let (table, pool) = (Table::new(256), pool_of(32).build().unwrap());
    let file = table.open(&pool);
    let mut stream = ReadStream::new(&pool, wanted(&file, table.scattered()));
    for nth in 0..48 {
        table.take(&mut stream);
        pool.client().prefetch(file.page(255 - nth), 1);
        wait_undisturbed();
    }
}

/// The kernel closes a ring some milliseconds later, and then interrupts each thread that knew it.
#[test]
fn a_thread_that_built_a_pool_is_not_interrupted_when_the_pool_ends() {
    let table = Table::new(8);
    for_every_engine(32, |builder| {
        table.scan(&table.open(&builder().build().unwrap()), 0..8);
        (0..50).for_each(|_| wait_undisturbed());
    });
}

#[test]
fn a_variable_keeps_the_pool_from_a_filter_that_kills_on_io_uring_and_membarrier() {
    in_child_with(&[("FOREREAD_IO", "threads")], || {
        kill_on(libc::SYS_io_uring_setup);
        kill_on(libc::SYS_membarrier);
        let (pool, table) = (pool_of(16).build().unwrap(), Table::new(40));
        assert_eq!(pool.engine().name, "threads");
        table.scan(&table.open(&pool), table.scattered());
        check_hot_latch(&pool);
    });
}

#[test]
fn naming_an_engine_without_a_ring_keeps_the_pool_from_a_filter_that_kills_on_membarrier() {
    in_child(|| {
        kill_on(libc::SYS_membarrier);
        for kind in [EngineKind::Threads, EngineKind::Sync] {
            check_hot_latch(&pool_of(16).io(kind).build().unwrap());
        }
    });
}
