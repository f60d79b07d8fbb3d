//! Hosts that refuse io_uring, `membarrier`, lockable memory or threads.

use crate::{child::*, files::*, support::*};
use bufmgr::{EngineKind, FileOptions, Pool, WritePolicy, pagestore::MemoryStore};
use rustix::process::Resource;

/// Checks that a reader keeps a writer out of a page that is hot enough to be announced.
pub fn check_hot_latch(pool: &Pool) {
    let store = MemoryStore::new("hot", vec![7; pool.page_size()]);
    let file = pool.attach(store, FileOptions::writable(WritePolicy::Steal)).unwrap();
    let pin = || pool.pin(file.page(0)).unwrap();
    (0..1000).for_each(|_| drop(pin()));
    let reader = pin().into_read().unwrap();
    assert!(pin().try_write().unwrap().is_none());
    drop(reader);
    assert_eq!(pin().write().unwrap()[0], 7);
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
fn membarrier_is_refused_before_a_pool_is_built_or_after() {
    in_child(|| {
        let before = pool_of(64).build().unwrap();
        refuse(libc::SYS_membarrier, libc::EPERM);
        check_hot_latch(&before);
        check_hot_latch(&pool_of(64).build().unwrap());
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
fn a_rate_limit_holds_where_no_thread_may_keep_time() {
    in_child(|| {
        become_ordinary();
        let pool_with_a_thread = pool_of(64).build().unwrap();
        limit(Resource::Nproc, 0);
        for pool in [pool_of(64).build().unwrap(), pool_with_a_thread] {
            let table = Table::new(3);
            let file = table.open(&pool);
            let requests_per_second = std::num::NonZero::new(4);
            let start_ns = pool.now_ns();
            file.device()
                .set_rate_limit(bufmgr::RateLimit { requests_per_second, bytes_per_second: None });
            (0..3).for_each(|block| drop(pool.pin(file.page(block)).unwrap()));
            // Two turns of 250 ms, less what a miss may run ahead.
            assert!(pool.now_ns() - start_ns >= 400_000_000);
        }
    });
}
