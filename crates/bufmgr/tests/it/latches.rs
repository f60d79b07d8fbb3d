//! Who gets a latch when, and what its guards can do. Each test runs on a page whose pins are
//! counted, and on one whose pins are announced.

use std::{
    collections::VecDeque,
    pin::pin,
    sync::{
        Arc, Barrier, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::{Poll, Waker},
    thread,
    time::Duration,
};

use bufmgr::{
    Error, File, Pinned, Upgrade, Writable, WritePolicy,
    pageio::{Fault, Operation},
};

use crate::rig::*;

fn on_cold_and_hot_pages(test: fn(&Rig, &File<Writable>)) {
    for is_hot in [false, true] {
        without_hanging(move || {
            let rig = Rig::new(16);
            let file = rig.writable("a", 4, WritePolicy::Steal);
            if is_hot {
                heat(&file, 0..4);
            }
            test(&rig, &file);
            assert_eq!(rig.pool.usage().pinned, 0);
        });
    }
}

/// Returns once a writer on another thread waits for a latch that the caller shares.
fn await_writer(page: &Pinned<Writable>) {
    while page.try_read().unwrap().is_some() {
        thread::yield_now();
    }
}

#[test]
fn a_waiting_writer_stops_readers_who_would_overlap_for_ever() {
    on_cold_and_hot_pages(|rig, file| {
        let read = || Box::pin(rig.pool.pin(file.page(0)).unwrap().into_read_async());
        let mut readers = [(); 3].map(|()| poll_once(read().as_mut(), Waker::noop())).into_iter();
        let mut writer = pin!(rig.pool.pin(file.page(0)).unwrap().into_write_async());
        let mut later = Vec::new();
        while let Some(Poll::Ready(reader)) = readers.next() {
            assert!(poll_once(writer.as_mut(), Waker::noop()).is_pending());
            later.push(read());
            assert!(poll_once(later.last_mut().unwrap().as_mut(), Waker::noop()).is_pending());
            drop(reader);
        }
        assert_eq!(later.len(), 3);
        rig.pool.io().block_on(|waker| poll_once(writer.as_mut(), waker)).unwrap().fill(9);
        for mut reader in later {
            assert_eq!(rig.pool.io().block_on(|it| poll_once(reader.as_mut(), it)).unwrap()[0], 9);
        }
    });
}

#[test]
fn a_thread_that_has_the_shared_latch_takes_it_again_past_a_waiting_writer() {
    on_cold_and_hot_pages(|rig, file| {
        let client = rig.pool.client();
        let page = client.pin(file.page(1)).unwrap();
        thread::scope(|threads| {
            let first = page.read();
            threads.spawn(|| stamp(file, 1, 7));
            await_writer(&page);
            let newcomer = threads.spawn(|| rig.pool.pin(file.page(1)).unwrap().read()[0]);
            assert_eq!((first[0], page.read()[0]), (1, 1));
            assert_eq!(rig.pool.pin(file.page(1)).unwrap().read()[0], 1);
            drop(first);
            assert_eq!(newcomer.join().unwrap(), 7);
        });
    });
}

#[test]
fn dropping_another_thread_s_guard_does_not_cost_a_thread_its_way_past_a_writer() {
    on_cold_and_hot_pages(|rig, file| {
        let page = rig.pool.pin(file.page(1)).unwrap();
        thread::scope(|threads| {
            let own = page.read();
            drop(threads.spawn(|| page.read()).join().unwrap());
            threads.spawn(|| stamp(file, 1, 7));
            await_writer(&page);
            assert_eq!((own[0], page.read()[0]), (1, 1));
        });
    });
}

#[test]
fn write_back_copies_a_page_past_a_waiting_writer() {
    on_cold_and_hot_pages(|rig, file| {
        stamp(file, 1, 5);
        let page = rig.pool.pin(file.page(1)).unwrap();
        let reader = page.read();
        let mut writer = pin!(page.write_async());
        assert!(poll_once(writer.as_mut(), Waker::noop()).is_pending());
        file.flush().unwrap();
        assert_eq!(rig.on_disk("a")[PAGE..2 * PAGE], *reader);
    });
}

#[test]
fn new_writers_pass_a_waiting_reader_only_so_often() {
    on_cold_and_hot_pages(|rig, file| {
        let page = rig.pool.pin(file.page(0)).unwrap();
        let mut latch = page.try_write().unwrap();
        let mut reader = pin!(page.read_async());
        let mut passes = 0;
        while latch.is_some() {
            assert!(poll_once(reader.as_mut(), Waker::noop()).is_pending() && passes <= 256);
            drop(latch);
            (latch, passes) = (page.try_write().unwrap(), passes + 1);
        }
        assert!(poll_once(reader.as_mut(), Waker::noop()).is_ready());
    });
}

#[test]
fn thousands_of_tasks_on_one_latch_are_each_woken_once_and_in_order() {
    const TASKS: usize = 20_000;
    let rig = Rig::new(1);
    let file = rig.writable("a", 1, WritePolicy::Steal);
    let page = rig.pool.pin(file.page(0)).unwrap();
    let first = page.write().unwrap();
    let woken = Arc::new(Mutex::new(VecDeque::new()));
    let start = |task| {
        let woken = woken.clone();
        let waker = waker_of(move || woken.lock().unwrap().push_back(task));
        let mut future = Box::pin(page.write_async());
        assert!(poll_once(future.as_mut(), &waker).is_pending());
        (future, waker)
    };
    let mut tasks: Vec<_> = (0..TASKS).map(start).collect();
    drop(first);
    for expected in 0..TASKS {
        // The timer's thread may have taken a waker from the queue, and be about to call it.
        let task = loop {
            let mut woken = woken.lock().unwrap();
            assert!(woken.len() < TASKS / 10, "they were woken in a herd");
            if let Some(at) = woken.iter().position(|&task| task == expected) {
                break woken.remove(at).unwrap();
            }
        };
        let (future, waker) = &mut tasks[task];
        assert!(poll_once(future.as_mut(), waker).is_ready());
    }
    assert!(woken.lock().unwrap().is_empty());
}

#[test]
fn a_forgotten_writer_s_future_keeps_readers_out_only_for_a_moment() {
    on_cold_and_hot_pages(|rig, file| {
        let page = rig.pool.pin(file.page(2)).unwrap();
        let tries = || std::iter::repeat_with(|| page.try_read().unwrap()).flatten();
        for only_tries in [false, true] {
            let reader = page.read();
            let mut writer = Box::pin(page.write_async());
            assert!(poll_once(writer.as_mut(), Waker::noop()).is_pending());
            std::mem::forget(writer);
            drop(reader);
            assert_eq!(if only_tries { tries().next().unwrap() } else { page.read() }[0], 2);
            assert_eq!(page.write().unwrap()[0], 2);
        }
    });
}

#[test]
fn a_task_s_latch_that_changed_its_kind_leaves_no_thread_counted_as_a_holder() {
    fn at_once<T>(future: impl Future<Output = T>) -> T {
        let Poll::Ready(guard) = poll_once(pin!(future), Waker::noop()) else { panic!() };
        guard
    }
    on_cold_and_hot_pages(|rig, file| {
        let page = rig.pool.pin(file.page(2)).unwrap();
        let upgraded = || match at_once(at_once(page.read_async()).upgrade_async()).unwrap() {
            Upgrade::Granted(guard) => guard,
            Upgrade::Refused(_) => panic!(),
        };
        let drop_elsewhere = |guard| thread::scope(|it| drop(it.spawn(move || drop(guard))));
        drop_elsewhere(upgraded().downgrade());
        drop_elsewhere(at_once(page.write_async()).unwrap().downgrade());

        let reader = at_once(page.read_async());
        thread::scope(|threads| {
            threads.spawn(|| page.write().unwrap().fill(9));
            await_writer(&page);
            threads.spawn(move || (thread::sleep(Duration::from_millis(50)), drop(reader)));
            assert_eq!(page.read()[0], 9, "it has passed the writer");
        });
    });
}

#[test]
fn a_try_gives_nothing_where_a_wait_would_be() {
    on_cold_and_hot_pages(|rig, file| {
        let pin = || rig.pool.pin(file.page(0)).unwrap();
        let reader = pin().try_into_read().unwrap().unwrap();
        assert!(pin().try_read().unwrap().is_some() && pin().try_write().unwrap().is_none());
        let writer = reader.into_page().try_into_write().unwrap().unwrap();
        assert!(pin().try_read().unwrap().is_none() && pin().try_into_write().unwrap().is_none());
        assert!(writer.into_page().try_read().unwrap().is_some());
    });
}

#[test]
fn an_upgrade_waits_for_readers_and_goes_before_writers_and_a_second_is_refused() {
    on_cold_and_hot_pages(|rig, file| {
        let read = || rig.pool.pin(file.page(3)).unwrap().into_read().unwrap();
        let (first, second) = (read(), read());
        let mut writer = pin!(rig.pool.pin(file.page(3)).unwrap().into_write_async());
        assert!(poll_once(writer.as_mut(), Waker::noop()).is_pending());
        let Upgrade::Refused(first) = first.try_upgrade().unwrap() else { panic!() };
        let mut upgrade = pin!(first.upgrade_async());
        assert!(poll_once(upgrade.as_mut(), Waker::noop()).is_pending());
        let Upgrade::Refused(second) = second.upgrade().unwrap() else { panic!() };
        drop(second);
        let upgraded = rig.pool.io().block_on(|waker| poll_once(upgrade.as_mut(), waker));
        let Upgrade::Granted(mut bytes) = upgraded.unwrap() else { panic!() };
        bytes[0] += 1;
        let bytes = bytes.downgrade();
        assert!(poll_once(writer.as_mut(), Waker::noop()).is_pending() && bytes[0] == 4);
        drop(bytes);
        assert_eq!(rig.pool.io().block_on(|it| poll_once(writer.as_mut(), it)).unwrap()[0], 4);
    });
}

#[test]
fn a_page_is_left_dirty_only_by_a_change() {
    on_cold_and_hot_pages(|rig, file| {
        let client = rig.pool.client();
        let latch = |block| client.pin(file.page(block)).unwrap().into_write().unwrap();
        let mut ancestors: Vec<_> = (0..4).map(latch).collect();
        ancestors[2].copy_from_slice(&page_of(9));
        drop(ancestors.pop().unwrap().downgrade());
        drop(ancestors);
        assert_eq!((file.dirty_pages(), rig.pool.usage().dirty), (1, 1));
        drop(latch(2));
        file.flush().unwrap();
        assert_eq!((rig.pool.stats().pages_written, rig.on_disk("a")[2 * PAGE]), (1, 9));
    });
}

#[test]
fn a_latch_that_changes_nothing_leaves_a_write_in_flight_to_its_outcome() {
    for fails in [false, true] {
        let rig = Rig::new(4);
        let slot = Arc::new(Mutex::new(None::<bufmgr::OwnedPage<Writable>>));
        let latched = Arc::new(Mutex::new(None));
        let (hook_slot, hook_latched) = (slot.clone(), latched.clone());
        // The hook runs after the copy, while the page counts as being written.
        let latch_it = move |_, _: &[u8]| {
            if let Some(page) = hook_slot.lock().unwrap().take() {
                *hook_latched.lock().unwrap() = Some(page.into_write()?);
            }
            Ok(())
        };
        let options = writable(WritePolicy::Steal).before_write(latch_it);
        let file = rig.pool.open(rig.write("a", &pages(0..1)), options).unwrap();
        stamp(&file, 0, 9);
        *slot.lock().unwrap() = Some(rig.pool.pin(file.page(0)).unwrap());
        if fails {
            rig.device.inject(Fault::no_space().on(Operation::Write).times(1));
        }
        assert_eq!(file.flush().is_err(), fails);
        drop(latched.lock().unwrap().take().unwrap());
        assert_eq!(file.dirty_pages(), usize::from(fails));
        file.close().unwrap();
        assert_eq!(rig.on_disk("a"), page_of(9));
    }
}

#[test]
fn a_forgotten_shared_latch_ends_with_its_scope() {
    on_cold_and_hot_pages(|rig, file| {
        let client = rig.pool.client();
        client.scope(|scope| {
            std::mem::forget(scope.pin(file.page(0)).unwrap().into_read());
            let page = scope.pin(file.page(1)).unwrap();
            std::mem::forget((page.read(), page.read()));
            let is_free =
                |block| scope.pin(file.page(block)).unwrap().try_write().unwrap().is_some();
            assert!(!is_free(0) && !is_free(1));
        });
        assert_eq!(client.take_leaks().len(), 1);
        (0..2).for_each(|block| stamp(file, block, 9));
    });
}

#[test]
fn a_writer_s_panic_reaches_readers_whose_pins_are_older() {
    on_cold_and_hot_pages(|rig, file| {
        let page = rig.pool.pin(file.page(0)).unwrap();
        let half_change = || {
            let _bytes = rig.pool.pin(file.page(0)).unwrap().into_write();
            std::panic::resume_unwind(Box::new(()));
        };
        assert!(thread::scope(|threads| threads.spawn(half_change).join()).is_err());
        assert!(matches!(page.into_read(), Err(Error::Poisoned { block: 0, .. })));
        file.discard(0..1).unwrap();
    });
}

/// Nobody overtakes in the chain, so a reader finds all its pages alike. The pool is too small for
/// it, so latches are held across misses.
#[test]
fn coupled_latches_keep_a_chain_in_order_while_its_pages_open_close_and_are_evicted() {
    const PAGES: u64 = 12;
    let rig = Rig::real(10);
    let zeroes = rig.write("a", &[0; PAGES as usize * PAGE]);
    let file = &rig.pool.open(zeroes, writable(WritePolicy::Steal)).unwrap();
    let (start, changes) = (&Barrier::new(4), &AtomicU64::new(0));
    let work = move |seed| {
        let (client, mut random) = (file.pool().client(), fastrand::Rng::with_seed(seed));
        let pin = |block| client.pin(file.page(block)).unwrap();
        start.wait();
        for _ in 0..30_000 {
            let end = if random.u32(..200) == 0 { PAGES } else { 4 };
            let mut page = pin(0).into_read().unwrap();
            if random.u32(..300) > 0 {
                for block in 1..end {
                    let next = pin(block).into_read().unwrap();
                    assert!(*next == *page, "seed {seed}");
                    page = next;
                }
            } else if let Upgrade::Granted(mut page) = page.upgrade().unwrap() {
                let image = page_of(changes.fetch_add(1, Relaxed) + 1);
                page.copy_from_slice(&image);
                for block in 1..PAGES {
                    page = pin(block).into_write().unwrap();
                    page.copy_from_slice(&image);
                }
            }
        }
    };
    thread::scope(|threads| (0..4).for_each(|seed| drop(threads.spawn(move || work(seed)))));
    file.close().unwrap();
    assert_eq!(rig.on_disk("a"), page_of(changes.load(Relaxed)).repeat(PAGES as usize));
}

#[test]
fn a_flush_that_has_queued_for_a_page_gets_past_a_latch_that_is_then_forgotten() {
    on_cold_and_hot_pages(|rig, file| {
        thread::scope(|threads| {
            let page = rig.pool.pin(file.page(0)).unwrap();
            let mut bytes = page.write().unwrap();
            bytes.fill(9);
            threads.spawn(|| file.flush().unwrap());
            for _ in 0..5 {
                thread::sleep(Duration::from_millis(2));
                drop(bytes);
                bytes = page.write().unwrap();
            }
            std::mem::forget(bytes);
        });
        assert_eq!(rig.on_disk("a")[0], 9);
    });
}

/// Most of these flushes lose the race for the page twice, and then queue for it.
#[test]
fn flushes_beside_a_writer_that_never_pauses_end_and_write_every_earlier_change() {
    on_cold_and_hot_pages(|rig, file| {
        let (page, changes) = (rig.pool.pin(file.page(0)).unwrap(), AtomicU64::new(0));
        let is_done = AtomicBool::new(false);
        let flushes = thread::scope(|threads| {
            threads.spawn(|| {
                while !is_done.load(Relaxed) {
                    let mut bytes = page.write().unwrap();
                    bytes.copy_from_slice(&page_of(changes.fetch_add(1, Relaxed) + 1));
                    thread::sleep(Duration::from_micros(100));
                }
            });
            let flushes = [(); 10].map(|()| {
                thread::sleep(Duration::from_millis(1));
                (changes.load(Relaxed), file.flush(), rig.on_disk("a"))
            });
            is_done.store(true, Relaxed);
            flushes
        });
        for (before, flushed, on_disk) in flushes {
            flushed.unwrap();
            assert!(u64::from_le_bytes(on_disk.as_chunks().0[0]) >= before);
        }
    });
}
