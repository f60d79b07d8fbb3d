//! Mistakes of the program's that could have hung it or shown it wrong bytes.

use crate::{files::*, support::*};
use bufmgr::{Error, File};
use pageio::{Device, Simulator};
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    task::{Context, Waker},
    thread,
    time::Duration,
};

#[test]
fn whoever_waits_for_the_latch_of_a_thread_that_panics_never_sees_its_bytes() {
    on_every_engine(16, |pool| {
        let table = Table::new(1);
        let file = table.open_with(pool, steal());
        let page = pool.pin(file.page(0)).unwrap();
        let mut cx = Context::from_waker(Waker::noop());
        let mut task = Box::pin(page.read_async());
        thread::scope(|scope| {
            let mut bytes = page.write().unwrap();
            bytes[0] ^= 1;
            assert!(task.as_mut().poll(&mut cx).is_pending());
            let reader = scope.spawn(|| page.read()[0]);
            let careful_reader = scope.spawn(|| page.read_checked().map(|bytes| bytes[0]));
            // The outcome must be the same if they have not begun to wait by then.
            thread::sleep(Duration::from_millis(20));
            assert!(unwinds(move || {
                let _held = bytes;
                unwind()
            }));

            let panic = reader.join().expect_err("it saw the bytes");
            let message = panic.downcast_ref::<String>().unwrap();
            assert!(message.contains("block 0") && message.contains("panic"), "{message}");
            assert!(matches!(
                careful_reader.join().unwrap(),
                Err(Error::Poisoned { block: 0, .. })
            ));
        });
        assert!(catch_unwind(AssertUnwindSafe(|| task.as_mut().poll(&mut cx).is_ready())).is_err());

        // The readers that failed have left no latch behind.
        drop(task);
        drop(page);
        file.discard(..).unwrap();
        assert_eq!(stamp_of(&pool.pin(file.page(0)).unwrap().write().unwrap()), table.stamp(0));
    });
}

const ACTS: [(&str, Act); 8] = [
    ("flush", File::flush),
    ("flush_pages", |file| file.flush_pages([0])),
    ("checkpoint", File::checkpoint),
    ("the pool's checkpoint", |file| file.pool().checkpoint()),
    ("close", File::close),
    ("truncate", |file| file.truncate(0)),
    ("discard", |file| file.discard(..)),
    ("remove", File::remove),
];

#[test]
fn a_hook_that_would_wait_for_its_own_caller_gets_an_error() {
    on_every_engine(16, |pool| {
        for hook in ["before_write", "seal", "verify"] {
            for (name, act) in ACTS {
                println!("{name} in {hook}");
                let table = Table::new(2);
                let (own, outcome) = (Arc::new(Mutex::new(None)), Arc::new(Mutex::new(None)));
                let (own_in_hook, outcome_in_hook) = (own.clone(), outcome.clone());
                let call = move || {
                    let file = own_in_hook.lock().unwrap().take();
                    if let Some(file) = file {
                        *outcome_in_hook.lock().unwrap() = Some(act(&file));
                    }
                };
                let seal = call.clone();
                let check = move |_, _: &[u8]| {
                    call();
                    Ok(())
                };
                let options = match hook {
                    "before_write" => steal().before_write(check),
                    "seal" => steal().seal(move |_, _| seal()),
                    _ => steal().verify(check),
                };
                let file = table.open_with(pool, options);
                *own.lock().unwrap() = Some(file.clone());
                put(&file, 0, 7);
                file.close().unwrap();
                match outcome.lock().unwrap().take().expect("the hook did not run") {
                    Err(Error::InHook { .. }) => {}
                    // No write waits for this hook, so it may flush. Its own page is pinned.
                    Ok(()) | Err(Error::Pinned { .. }) if hook == "verify" => {}
                    other => panic!("{other:?}"),
                }
                assert_eq!(on_disk(&table.path), [7, table.stamp(1)]);
            }
        }
    });
}

#[test]
fn a_hook_may_flush_another_file() {
    on_every_engine(16, |pool| {
        let (table, log) = (Table::new(1), Table::new(1));
        let log_file = log.open_with(pool, steal());
        put(&log_file, 0, 1);
        let log_path = log.path.clone();
        let options = steal().before_write(move |_, _| {
            log_file.checkpoint()?;
            assert_eq!(on_disk(&log_path), [1]);
            Ok(())
        });
        let file = table.open_with(pool, options);
        put(&file, 0, 2);
        file.close().unwrap();
        assert_eq!(on_disk(&table.path), [2]);
    });
}

#[test]
fn an_engine_serves_one_pool_at_a_time() {
    let (table, disk) = (Table::new(4), Arc::new(Simulator::new(Device::NVME)));
    let build = || pool_of(16).engine(disk.clone()).build();
    for _ in 0..2 {
        // The file keeps its pool alive.
        let file = table.open(&build().unwrap());
        assert!(matches!(build(), Err(Error::Engine(_))));
        assert!(matches!(build(), Err(Error::Engine(_))), "a refusal freed the engine");
        table.scan(&file, 0..4);
    }
}
