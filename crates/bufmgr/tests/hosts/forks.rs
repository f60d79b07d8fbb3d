//! A forked child has copies of the handles, but the pool stays its parent's.

use crate::{child::*, files::*, support::*};
use bufmgr::{Error, FileOptions, pagestore::RateLimit};
use read_stream::ReadStream;
use std::{
    any::Any,
    fs,
    num::NonZero,
    task::{Context, Poll, Waker},
};

#[test]
fn dropping_everything_in_a_child_leaves_the_parent_unharmed() {
    in_child(|| {
        for_every_engine(32, |builder| {
            for first in 0..5 {
                let (table, pool) = (Table::new(40), builder().build().unwrap());
                let file = table.open_with(&pool, steal());
                put(&file, 0, 7);
                let client = pool.client();
                drop(client.pin(file.page(1)).unwrap());
                let mut stream = ReadStream::batch(&pool, wanted(&file, (2..40).step_by(2)));
                table.take(&mut stream);
                let (page, id) = (pool.pin(file.page(1)).unwrap(), file.page(0));

                let mut things: Vec<Box<dyn Any>> = vec![
                    Box::new(pool),
                    Box::new(file),
                    Box::new(client),
                    Box::new(page),
                    Box::new(stream),
                ];
                Forked::start(|| {
                    things.rotate_left(first);
                    things.clear();
                })
                .join();

                assert_eq!(on_disk(&table.path), as_made(&table), "the child wrote");
                assert!(fs::File::open(&table.path).unwrap().try_lock_shared().is_err());
                let pool: &bufmgr::Pool = things[0].downcast_ref().unwrap();
                assert_eq!(stamp_of(&pool.pin(id).unwrap().read()), 7);
                let file: &bufmgr::File<bufmgr::Writable> = things[1].downcast_ref().unwrap();
                table.scan(file, 1..40);
                things.clear();
                assert_eq!(on_disk(&table.path)[0], 7);
            }
        });
    });
}

#[test]
fn a_child_drops_borrowed_pages_and_latches() {
    in_child(|| {
        on_every_engine(16, |pool| {
            let table = Table::new(2);
            let (file, client) = (table.open_with(pool, steal()), pool.client());
            let pages = [0, 1].map(|block| client.pin(file.page(block)).unwrap());
            let mut latches = Some((pages[0].write().unwrap(), pages[1].read()));
            Forked::start(|| latches = None).join();
            drop(latches);
            let mut pages = Some(pages);
            Forked::start(|| pages = None).join();
            drop(pages);
            table.scan(&file, 0..2);
        });
    });
}

/// Ending the wait would take locks, which the pool's thread may have held at the fork.
#[test]
fn a_child_gives_up_a_waiting_stream_without_ending_the_wait() {
    in_child(|| {
        let (table, pool) = (Table::new(2), pool_of(16).build().unwrap());
        let file = table.open_with(&pool, steal());
        let one_a_second = RateLimit { requests_per_second: NonZero::new(1), ..Default::default() };
        file.device().set_rate_limit(one_a_second);
        drop(pool.pin(file.page(0)).unwrap());
        let mut stream = ReadStream::new(&pool, wanted(&file, 1..2));
        assert!(stream.poll_advance(&mut Context::from_waker(Waker::noop())).is_pending());
        let mut waits_after_giving_up = || {
            stream.stop_waiting();
            stream.stats().waits
        };
        Forked::start(|| assert_eq!(waits_after_giving_up(), 0)).join();
        assert_eq!(waits_after_giving_up(), 1);
    });
}

#[track_caller]
fn assert_forked<T>(result: Result<T, Error>) {
    let error = result.err();
    assert!(matches!(error, Some(Error::Forked)), "{error:?}");
}

#[test]
fn using_the_parents_pool_in_a_child_is_an_error() {
    in_child(|| {
        on_every_engine(16, |pool| {
            let (table, other) = (Table::new(8), Table::new(1));
            let (file, client) = (table.open_with(pool, steal()), pool.client());
            put(&file, 0, 7);
            let held = client.pin(file.page(1)).unwrap();
            let mut stream = ReadStream::batch(pool, wanted(&file, 0..8));
            table.check(&held.read(), 1);
            stream.is_ready();
            Forked::start(|| {
                // Dirty, held by the client, and not cached.
                for id in [0, 1, 7].map(|block| file.page(block)) {
                    assert_forked(pool.pin(id));
                    assert_forked(client.pin(id));
                    assert_forked(pool.client().pin(id));
                    assert_forked(client.overwrite(id, |_| ()));
                    let mut pinning = std::pin::pin!(pool.pin_async(id));
                    let polled = pinning.as_mut().poll(&mut Context::from_waker(Waker::noop()));
                    assert!(matches!(polled, Poll::Ready(Err(Error::Forked))));
                    client.prefetch(id, 1);
                }
                assert_forked(held.write());
                assert_forked(stream.next_page());
                assert_forked(ReadStream::new(pool, wanted(&file, 0..8)).next_page());
                assert_forked(pool.open(&other.path, FileOptions::read_only()));
                assert_forked(pool.checkpoint());
                assert_forked(file.extend(1));
                assert_forked(file.flush());
                assert_forked(file.flush_pages([0]));
                assert_forked(file.sync());
                assert_forked(file.read_header());
                assert_forked(file.write_header(&[]));
                assert_forked(file.discard(..));
                assert_forked(file.invalidate(..));
                assert_forked(file.truncate(0));
                assert_forked(file.close());
                assert_forked(file.remove());
            })
            .join();
            assert_eq!(on_disk(&table.path), as_made(&table));
        });
    });
}

#[test]
fn a_child_builds_a_pool_of_its_own_and_finds_its_parents_files_locked() {
    in_child(|| {
        for_every_engine(16, |builder| {
            let (table, other) = (Table::new(2), Table::new(40));
            let file = table.open_with(&builder().build().unwrap(), steal());
            table.scan(&file, 0..2);
            Forked::start(|| {
                let pool = builder().build().unwrap();
                assert!(matches!(pool.open(&table.path, steal()), Err(Error::Locked { .. })));
                let own = other.open_with(&pool, steal());
                other.scan(&own, 0..40);
                put(&own, 0, 7);
            })
            .join();
            assert_eq!(on_disk(&other.path)[0], 7);
            assert!(fs::File::open(&table.path).unwrap().try_lock_shared().is_err());
        });
    });
}
