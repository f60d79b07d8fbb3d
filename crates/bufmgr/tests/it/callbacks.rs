//! Hooks that own, drop or wait for parts of the pool.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    task::Waker,
};

use bufmgr::{
    Error, File, Pool, Writable,
    WritePolicy::Steal,
    pageio::{Device, Simulator},
};

use crate::rig::*;

#[test]
fn a_hook_may_own_the_last_handle_of_another_file() {
    without_hanging(|| {
        let rig = Rig::new(8);
        let log = rig.writable("log", 1, Steal);
        stamp(&log, 0, 7);
        let options = read_only().verify(move |_, _| Ok(log.checkpoint()?));
        let file = rig.pool.open(rig.write("a", &pages(0..4)), options).unwrap();
        rig.pool.client().prefetch(file.page(0), 4);
        drop(file);
        touch(&rig.file("b", 8), 0..8);
        assert_eq!(rig.on_disk("log"), page_of(7));
    });
}

#[test]
fn a_hook_that_holds_the_pool_goes_with_its_file_though_reads_are_in_flight() {
    let rig = Rig::new(1);
    let device = Arc::new(Simulator::new(Device::NVME));
    let pool = Pool::builder().page_size(PAGE).memory(8 * PAGE).engine(device.clone());
    let pool = pool.build().unwrap();
    let held = pool.clone();
    let options = read_only().verify(move |_, _| Ok(held.checkpoint()?));
    let file = pool.open(rig.write("a", &pages(0..4)), options).unwrap();
    pool.client().prefetch(file.page(0), 4);
    drop((file, pool));
    assert_eq!(Arc::strong_count(&device), 1);
}

/// As when a hook upgrades a `Weak` to the database, and finds itself the last owner.
#[test]
fn a_hook_may_drop_the_last_handle_of_its_own_file() {
    let evict = |rig: &Rig| _ = touch(&rig.file("b", 20), 0..20);
    let checkpoint = |rig: &Rig| rig.pool.checkpoint().unwrap();
    for write_back in [evict, checkpoint] {
        without_hanging(move || {
            let rig = Rig::new(4);
            let owner = Arc::new(Mutex::new(None::<File<Writable>>));
            let hook = {
                let owner = owner.clone();
                move |_, _: &[u8]| {
                    let file = owner.lock().unwrap().take();
                    drop(file);
                    Ok(())
                }
            };
            let path = rig.write("a", &pages(0..4));
            let file = rig.pool.open(&path, writable(Steal).before_write(hook)).unwrap();
            (0..4).for_each(|block| stamp(&file, block, block + 10));
            *owner.lock().unwrap() = Some(file);
            write_back(&rig);
            assert_eq!(rig.on_disk("a"), pages(10..14));
            assert!(!matches!(rig.pool.open(path, read_only()), Err(Error::AlreadyOpen { .. })));
        });
    }
}

/// The log's writer may be a task that reads through the same pool.
#[test]
fn tasks_get_their_reads_while_a_log_hook_waits() {
    without_hanging(|| {
        let rig = Rig::watched(4, |_| ());
        let (entered, hook_runs) = mpsc::channel();
        let (go_on, gate) = mpsc::channel::<()>();
        let gate = Mutex::new(gate);
        let options = writable(Steal).before_write(move |_, _| {
            let _ = (entered.send(()), gate.lock().unwrap().recv());
            Ok(())
        });
        let file = rig.pool.open(rig.write("a", &pages(0..1)), options).unwrap();
        let other = rig.file("b", 20);
        stamp(&file, 0, 9);
        // A page is sure to be cleaned only when a pin has no other frame to take.
        let held = [0, 1, 2].map(|block| rig.pool.pin(other.page(block)).unwrap());
        assert!(poll_once(pin!(rig.pool.pin_async(other.page(3))), Waker::noop()).is_pending());
        hook_runs.recv().unwrap();
        drop(held);
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            for block in 0..20 {
                assert_eq!(**rig.pool.pin_async(other.page(block)).await.unwrap(), page_of(block));
            }
        });
        drop(go_on);
    });
}

/// A task's pins have pages cleaned on the pool's own thread, which holds no handle of the pool.
#[test]
fn a_hook_may_drop_the_last_handles_of_its_file_and_of_the_pool() {
    without_hanging(|| {
        let (pool, rig) = (Rig::real(4).pool, Rig::new(1));
        let (entered, hook_runs) = mpsc::channel();
        let (hand_over, handles) = mpsc::channel::<(File<Writable>, Pool)>();
        let handles = Mutex::new(handles);
        let options = writable(Steal).before_write(move |_, _| {
            let _ = (entered.send(()), handles.lock().unwrap().recv());
            Ok(())
        });
        let file = pool.open(rig.write("a", &pages(0..5)), options).unwrap();
        (0..4).for_each(|block| stamp(&file, block, block + 10));
        assert!(poll_once(pin!(pool.pin_async(file.page(4))), Waker::noop()).is_pending());
        hook_runs.recv().unwrap();
        hand_over.send((file, pool)).unwrap();
        drop(hand_over);
        // This ends when the hook is dropped, with its file.
        hook_runs.iter().for_each(drop);
        assert!(rig.on_disk("a") == [pages(10..14), page_of(4)].concat());
    });
}

/// Its pin cleans a page of the same file, which needs the lock on that file's length.
#[test]
fn a_waker_that_a_truncation_calls_may_pin() {
    without_hanging(|| {
        let rig = Rig::real(2);
        let (file, other) = (rig.writable("a", 2, Steal), rig.file("b", 3));
        let held = [0, 1].map(|block| rig.pool.pin(file.page(block)).unwrap());
        held.iter().for_each(|page| page.write().unwrap().fill(7));
        let (is_armed, (pinned, was_pinned)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
        let (armed, own) = (is_armed.clone(), other.clone());
        let waker = waker_of(move || {
            if armed.swap(false, SeqCst) {
                let both = [1, 2].map(|block| own.pool().pin(own.page(block)));
                pinned.send(both.map(|page| page.is_ok())).unwrap();
            }
        });
        // The pool's thread is kept from cleaning, so that the task finds no frame.
        let (go_on, gate) = mpsc::channel::<()>();
        rig.pool.io().in_background(move || _ = gate.recv());
        drop(held);
        let mut starved = pin!(rig.pool.pin_async(other.page(0)));
        assert!(poll_once(starved.as_mut(), &waker).is_pending());
        is_armed.store(true, SeqCst);
        file.truncate(1).unwrap();
        assert_eq!(was_pinned.recv().unwrap(), [true; 2]);
        drop(go_on);
    });
}
