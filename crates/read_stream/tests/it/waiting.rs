//! Sources and latches that make a task wait.

use std::task::{Context, Poll, Waker};

use bufmgr::{FileOptions, PageId, ReadOnly, WritePolicy, pagestore::MemoryStore};
use read_stream::{Answer, LatchWait, Next, Options, ReadStream, Source, Urgency, in_task};
use tokio::{sync::mpsc, task::yield_now};

use crate::rig::{PAGE, Rig, stamp_of};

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
