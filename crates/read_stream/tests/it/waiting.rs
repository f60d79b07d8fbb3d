//! Sources and latches that make a task wait, and consumers that never do.

use std::{
    task::{Context, Poll, Waker},
    time::Duration,
};

use bufmgr::{
    FileOptions, PageId, ReadOnly, WritePolicy,
    pageio::{Device, Fault},
    pagestore::MemoryStore,
};
use read_stream::{Answer, LatchWait, Next, Options, Order, ReadStream, Source, Urgency, in_task};
use tokio::{sync::mpsc, task::yield_now};

use crate::rig::{PAGE, Rig, source, stamp_of};

fn on_one_thread(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(test);
}

struct Channel {
    pages: mpsc::Receiver<PageId>,
    given_up: usize,
}

impl Source for Channel {
    type Access = ReadOnly;
    type Payload = ();
    type Error = bufmgr::Error;

    fn next(&mut self, urgency: Urgency) -> Answer<Self> {
        assert_eq!(urgency, Urgency::Ahead, "a task asked in a way that may block");
        Ok(self.pages.try_recv().map_or(Next::NotYet, |page| Next::Page(page, ())))
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Answer<Self>> {
        self.pages
            .poll_recv(cx)
            .map(|page| Ok(page.map_or(Next::Finished, |it| Next::Page(it, ()))))
    }

    fn stop_waiting(&mut self) {
        self.given_up += 1;
    }
}

#[test]
fn a_source_waits_for_another_task_on_the_same_thread() {
    on_one_thread(async {
        let rig = Rig::real(64);
        let file = rig.stamped(0, 300);
        let (sender, pages) = mpsc::channel(5);
        let source = Channel { pages, given_up: 0 };
        let mut stream = ReadStream::with_options(&rig.pool, source, Options::default());
        let cx = &mut Context::from_waker(Waker::noop());
        assert!(std::pin::pin!(stream.next_page_async()).poll(cx).is_pending());
        assert_eq!(stream.source().given_up, 1);
        assert!(!stream.is_ready());

        let ids = Vec::from_iter((0..300).map(|block| file.page(block)));
        tokio::spawn(async move {
            for page in ids {
                sender.send(page).await.unwrap();
            }
        });
        for block in 0..300 {
            assert_eq!(stamp_of(&stream.next_page_async().await.unwrap().unwrap().0), block);
        }
        assert!(stream.next_page_async().await.unwrap().is_none() && stream.is_finished());
    });
}

#[test]
fn a_latch_is_awaited_while_a_task_on_the_same_thread_holds_it() {
    on_one_thread(async {
        let pool = Rig::real(64).pool;
        let store = MemoryStore::new("page", [0; PAGE]);
        let file = pool.attach(store, FileOptions::writable(WritePolicy::Steal)).unwrap();
        let page = pool.pin(file.page(0)).unwrap();
        let same = pool.pin(file.page(0)).unwrap();
        tokio::spawn(async move {
            let mut guard = same.write().unwrap();
            for _ in 0..10 {
                yield_now().await;
            }
            guard[0] = 7;
        });
        yield_now().await;
        let mut latch = LatchWait::default();
        let read = in_task(
            &mut latch,
            |latch, waiter| latch.read(&pool, &page, waiter).map(|bytes| bytes.unwrap()[0]),
            |_, byte| byte,
            LatchWait::stop_waiting,
        );
        assert_eq!(read.await, 7);
    });
}

#[test]
fn a_consumer_that_never_waits_is_told_of_each_page_that_cannot_be_had() {
    for order in [Order::Source, Order::Completion] {
        let rig = Rig::new(Device::NVME, 256);
        let file = rig.stamped(0, 100);
        let bad = [10, 40, 41, 100, 500];
        for block in bad.map(|it| it * PAGE as u64) {
            rig.device.inject(Fault::io_error().bytes(block..block + 1));
        }
        let blocks = [10, 3, 500, 38, 39, 40, 41, 42, 100, 100, 7];
        let options = Options::default().order(order);
        let mut stream = ReadStream::with_options(&rig.pool, source(&file, blocks), options);
        let (mut delivered, mut errors) = (Vec::new(), 0);
        for _ in 0..1000 {
            match stream.try_advance() {
                Poll::Ready(Ok(block)) => delivered.extend(block),
                Poll::Ready(Err(_)) => errors += 1,
                Poll::Pending => rig.device.advance(Duration::from_micros(50)),
            }
        }
        delivered.sort_unstable();
        assert_eq!((delivered, errors), (vec![3, 7, 38, 39, 42], 6), "{order:?}");
        assert_eq!(rig.pool.usage().pinned, 0);
    }
}

#[test]
fn a_bad_page_of_a_long_read_is_tried_alone_and_giving_up_leaves_no_pin() {
    let rig = Rig::new(Device::NVME, 256);
    let file = rig.stamped(0, 64);
    rig.device.inject(Fault::io_error().bytes(0..1));
    let mut stream = ReadStream::batch(&rig.pool, (0..64).map(|it| (file.page(it), ())));
    let mut is_ready_later = || {
        rig.device.advance(Duration::from_millis(1));
        rig.pool.io().poll();
        stream.is_ready()
    };
    assert_eq!([(); 3].map(|()| is_ready_later()), [false, false, true]);
    assert!(stream.next_page().is_err());

    rig.device.inject(Fault::io_error());
    assert!(!stream.is_ready());
    rig.device.advance(Duration::from_millis(1));
    assert!(!stream.is_ready() && rig.pool.usage().pinned == 1);
    stream.stop_waiting();
    assert_eq!(rig.pool.usage().pinned, 0);
}

#[test]
fn a_page_that_is_dropped_before_its_consumer_asks_again_is_read_again() {
    let rig = Rig::new(Device::NVME, 256);
    let file = rig.stamped(0, 100);
    let mut stream = ReadStream::with_options(&rig.pool, source(&file, [5]), Options::default());
    assert!(!stream.is_ready());
    drop(rig.pool.pin(file.page(5)).unwrap());
    file.invalidate(..).unwrap();
    assert!(!stream.is_ready());
    rig.device.advance(Duration::from_millis(1));
    assert!(stream.is_ready());
}
