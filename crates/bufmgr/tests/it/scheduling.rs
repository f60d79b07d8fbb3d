//! Who does the work of a read or a flush, and when.

use std::{
    num::NonZero,
    pin::pin,
    sync::{Mutex, mpsc},
    task::Poll,
    thread,
};

use bufmgr::{File, Priority, RateLimit, Residency, WritePolicy};

use crate::rig::{Rig, page_of, pages, poll_once, stamp, waker_of, without_hanging, writable};

#[test]
fn reads_finish_while_the_thread_that_started_them_is_blocked_and_nobody_waits() {
    without_hanging(|| {
        let rig = Rig::real(256);
        let file = rig.file("table", 200);
        let (done, blocked) = mpsc::channel::<()>();
        let its_file = file.clone();
        let starter = thread::spawn(move || {
            let client = its_file.pool().client();
            (0..50).for_each(|nth| client.prefetch(its_file.page(4 * nth), 1));
            blocked.recv().unwrap();
        });
        while (0..50).any(|nth| rig.pool.residency(file.page(4 * nth)) != Residency::Cached) {
            thread::yield_now();
        }
        done.send(()).unwrap();
        starter.join().unwrap();
        assert_eq!(rig.pool.pin(file.page(196)).unwrap()[..], page_of(196));
    });
}

/// Checks that the future's first poll returns while its hook is held up, and that it then ends well.
fn does_not_block(flush: impl AsyncFnOnce(File<bufmgr::Writable>) -> bufmgr::Result<()>) {
    let rig = Rig::real(16);
    let (open, gate) = mpsc::channel::<()>();
    let gate = Mutex::new(gate);
    let options =
        writable(WritePolicy::Steal).before_write(move |_, _| Ok(gate.lock().unwrap().recv()?));
    let file = rig.pool.open(rig.write("table", &pages(0..1)), options).unwrap();
    stamp(&file, 0, 7);

    let (wake, woken) = mpsc::channel();
    let waker = waker_of(move || wake.send(()).unwrap_or(()));
    let mut flush = pin!(flush(file.clone()));
    assert!(poll_once(flush.as_mut(), &waker).is_pending());
    open.send(()).unwrap();
    woken.recv().unwrap();
    assert!(matches!(poll_once(flush, &waker), Poll::Ready(Ok(()))));
    assert_eq!(rig.on_disk("table"), page_of(7));
}

#[test]
fn a_task_flushes_and_checkpoints_without_blocking_its_thread() {
    without_hanging(|| {
        does_not_block(async |file| file.unblocked(File::flush).await);
        does_not_block(async |file| file.pool().checkpoint_async(Priority::Background).await);
    });
}

#[test]
fn a_rate_limit_holds_a_checkpoint() {
    let rig = Rig::new(1024);
    let file = rig.writable("table", 1000, WritePolicy::Steal);
    (0..500).for_each(|nth| stamp(&file, 2 * nth, 1));
    let limit = RateLimit { requests_per_second: NonZero::new(100), ..RateLimit::default() };
    file.device().set_rate_limit(limit);
    let start_ns = rig.pool.now_ns();
    rig.pool.checkpoint().unwrap();
    let seconds = (rig.pool.now_ns() - start_ns) as f64 / 1e9;
    assert!((4.8..5.2).contains(&seconds), "{seconds}");
    assert_eq!(file.dirty_pages(), 0);
}
