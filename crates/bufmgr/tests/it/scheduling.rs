//! Who does the work of a read or a flush, and when.

use std::{
    num::NonZero,
    pin::pin,
    sync::{Arc, Mutex, mpsc},
    task::Poll,
    thread,
};

use bufmgr::{
    File, Priority, RateLimit, Residency, WritePolicy,
    pageio::{Completion, Doorbell, Engine, EngineInfo, Request, Wait},
};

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

/// An engine with a doorbell, which finishes a request only together with a second.
struct InPairs {
    requests: Mutex<Vec<Request>>,
    bell: mpsc::Sender<()>,
    rings: Mutex<mpsc::Receiver<()>>,
    falls_asleep: mpsc::Sender<()>,
}

impl Doorbell for InPairs {
    fn ring(&self) {
        self.bell.send(()).unwrap();
    }
}

impl Engine for InPairs {
    fn info(&self) -> EngineInfo {
        EngineInfo { name: "in pairs", simulated: false, max_depth: 8, fallback: None }
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        self.requests.lock().unwrap().append(requests);
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        let mut requests = self.requests.lock().unwrap();
        if requests.len() == 2 {
            completions.extend(requests.drain(..).map(Request::run));
        } else if wait == Wait::ForOne {
            drop(requests);
            self.falls_asleep.send(()).unwrap();
            self.rings.lock().unwrap().recv().unwrap();
        }
    }

    fn doorbell(&self) -> Option<&dyn Doorbell> {
        Some(self)
    }
}

#[test]
fn a_new_read_does_not_wait_for_the_one_that_the_engine_s_thread_is_asleep_on() {
    without_hanging(|| {
        let ((bell, rings), (falls_asleep, is_asleep)) = (mpsc::channel(), mpsc::channel());
        let engine =
            InPairs { requests: Mutex::default(), bell, rings: rings.into(), falls_asleep };
        let pool = Rig::builder(16).engine(Arc::new(engine)).build().unwrap();
        let rig = Rig { pool, ..Rig::new(1) };
        let file = rig.file("table", 8);
        rig.pool.client().prefetch(file.page(0), 1);
        is_asleep.recv().unwrap();
        assert_eq!(rig.pool.pin(file.page(5)).unwrap()[..], page_of(5));
    });
}
