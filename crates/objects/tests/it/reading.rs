//! Objects that behave.

use std::{
    io::ErrorKind,
    pin::pin,
    sync::{Arc, mpsc},
    task::{Context, Waker},
    time::Duration,
};

use bufmgr::{FileOptions, WritePolicy, pagestore::conformance};
use foreread_objects::{
    Location,
    object_store::{
        ObjectStoreExt,
        memory::InMemory,
        throttle::{ThrottleConfig, ThrottledStore},
    },
};
use object_rig::{Fault, Origin, Server, bucket_at};
use read_stream::{RangeStream, ReadAt};
use tokio::runtime::Builder;

use crate::rig::{Rig, attach, pool, random_bytes, read_all};

pub fn an_object_is_a_store(server: &dyn Server) {
    let location = bucket_at(server.address()).join("conforming").unwrap();
    let make = |bytes: &[u8]| {
        server.put("conforming", bytes.to_vec());
        location.open().unwrap()
    };
    conformance::check(make).unwrap();
}

pub fn objects_and_local_files_share_a_stream(server: &dyn Server) {
    let (rig, pool) = (Rig::new(server, 3_000_001), pool());
    let (local, local_bytes) = (tempfile::NamedTempFile::new().unwrap(), random_bytes(70_001, 2));
    std::fs::write(&local, &local_bytes).unwrap();
    let (options, location) = (FileOptions::read_only().any_length(), rig.location());
    let files = [
        (pool.attach(location.open().unwrap(), options.clone()).unwrap(), &rig.bytes),
        (pool.open(&local, options).unwrap(), &local_bytes),
    ];
    let mut random = fastrand::Rng::with_seed(3);
    let ranges = files.iter().cycle().take(200).map(|(file, bytes)| {
        let start = random.usize(..bytes.len());
        let end = bytes.len().min(start + random.usize(..50_000));
        (file.range(start as u64..end as u64), &bytes[start..end])
    });
    let (mut stream, mut count) = (RangeStream::new(&pool, ranges), 0);
    while let Some((found, expected)) = stream.next_range().unwrap() {
        assert!(found == expected, "range {count}");
        count += 1;
    }
    assert_eq!(count, 200);
    assert!(read_all(&files[0].0) == rig.bytes);
}

pub fn a_missing_object_is_not_found(server: &dyn Server) {
    let error = bucket_at(server.address()).join("no/such").unwrap().open().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    let start = "cannot open s3://bucket/no/such: the server answered 404 Not Found";
    assert!(error.to_string().starts_with(start), "{error}");
}

#[test]
fn any_object_store_will_do_from_a_task_or_by_blocking_in_one() {
    let (store, bytes) = (Arc::new(InMemory::new()), random_bytes(100_000, 1));
    // It has neither timers nor sockets, and its one thread is the one that blocks.
    Builder::new_current_thread().build().unwrap().block_on(async {
        store.put(&"a/b".into(), bytes.clone().into()).await.unwrap();
        let location = Location::new(store, "a").unwrap().join("b").unwrap();
        assert!(read_all(&attach(&location)) == bytes);
        let (object, options) = (location.open_async().await.unwrap(), FileOptions::read_only());
        let (file, mut found) = (pool().attach(object, options).unwrap(), vec![0; 50_000]);
        file.read_at_async(&mut found, 77).await.unwrap();
        assert!(found == bytes[77..50_077]);
    });
}

#[test]
fn traffic_is_what_the_server_sees() {
    let origin = Origin::start().unwrap();
    let rig = Rig::new(&origin, 100_000);
    let location = rig.location();
    let file = attach(&location);
    drop(file.pool().pin(file.page(3)).unwrap());
    let (traffic, seen) = (location.traffic(), rig.proxy.take_counts());
    assert_eq!((traffic.requests - traffic.hedges, traffic.bytes), (2, 4096));
    assert!((2..=traffic.requests).contains(&seen.requests), "{seen:?}");
}

#[test]
fn an_object_cannot_be_attached_for_writing() {
    let origin = Origin::start().unwrap();
    let rig = Rig::new(&origin, 4096);
    let options = FileOptions::writable(WritePolicy::Steal);
    let error = pool().attach(rig.location().open().unwrap(), options).unwrap_err();
    assert!(error.to_string().ends_with("the store is read-only"), "{error}");
}

#[test]
fn closing_a_file_cancels_its_requests() {
    let origin = Origin::start().unwrap();
    let rig = Rig::new(&origin, 8192);
    let (file, (asked, requests)) = (attach(&rig.location()), mpsc::channel());
    rig.proxy.set_rule(move |_| asked.send(()).ok().map(|()| Fault::StallBody));
    let pool = file.pool().clone();
    assert!(
        pin!(pool.pin_async(file.page(0)))
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_pending()
    );
    requests.recv().unwrap();
    file.close().unwrap();
    // The client would give up by itself after 30 seconds, and then try again.
    let has_ended = |_| {
        std::thread::sleep(Duration::from_millis(10));
        pool.usage().under_io == 0
    };
    assert!((0..2000).any(has_ended));
}

#[test]
fn opens_stay_within_the_limit_on_connections() {
    let never =
        ThrottleConfig { wait_get_per_call: Duration::from_secs(3600), ..Default::default() };
    let store = Arc::new(ThrottledStore::new(InMemory::new(), never));
    let location = Location::new(store, "name").unwrap();
    let mut opens: Vec<_> = (0..300).map(|_| Box::pin(location.open_async())).collect();
    for open in &mut opens {
        assert!(open.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
    // The last sleep gives any requests past the limit time to show.
    let mut requests = 0;
    while requests < 256 {
        requests = location.traffic().requests;
        std::thread::sleep(Duration::from_millis(50));
    }
    assert_eq!(location.traffic().requests, 256);
}
