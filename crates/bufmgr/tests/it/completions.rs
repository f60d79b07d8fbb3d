//! What may, and what must not, happen on a thread that completes transfers.

use std::{
    pin::pin,
    sync::{Mutex, mpsc},
    thread::{self, ThreadId},
};

use bufmgr::{
    Caching, FileOptions,
    WritePolicy::Steal,
    pagestore::{self, LocalFile, LocalOptions, MemoryStore, PageStore, StoreInfo, Transfer},
};

use crate::rig::*;

/// A store in memory that is served by a thread of its own, and says which thread drops it.
struct Served {
    memory: MemoryStore,
    transfers: mpsc::Sender<Transfer>,
    dropped: mpsc::Sender<ThreadId>,
}

/// A test's hold on the thread of a [`Served`] store.
struct Server {
    thread: ThreadId,
    /// The thread starts when this is dropped.
    brake: mpsc::Sender<()>,
    store_dropped_by: mpsc::Receiver<ThreadId>,
}

fn serve(memory: &MemoryStore) -> (Served, Server) {
    let ((transfers, queue), (brake, start)) = (mpsc::channel(), mpsc::channel());
    let (served, (dropped, store_dropped_by)) = (memory.clone(), mpsc::channel());
    let thread = thread::spawn(move || {
        let _ = start.recv();
        queue.into_iter().for_each(|transfer| served.run(transfer));
    });
    let server = Server { thread: thread.thread().id(), brake, store_dropped_by };
    (Served { memory: memory.clone(), transfers, dropped }, server)
}

impl PageStore for Served {
    fn info(&self) -> StoreInfo {
        self.memory.info()
    }

    fn length(&self) -> pagestore::Result<u64> {
        self.memory.length()
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        transfers.into_iter().for_each(|transfer| self.transfers.send(transfer).unwrap());
    }

    fn sync(&self) -> pagestore::Result<()> {
        Ok(())
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.dropped.send(thread::current().id());
    }
}

/// As when a waker is all that is left of a task, which owned the file.
#[test]
fn a_waker_on_a_store_s_thread_may_drop_the_last_handle_of_a_file_with_changes() {
    without_hanging(|| {
        let (rig, memory) = (Rig::real(4), MemoryStore::new("served", pages(0..2)));
        let (store, server) = serve(&memory);
        let file = rig.pool.attach(store, FileOptions::writable(Steal)).unwrap();
        let fill = |page: &mut [u8]| page.copy_from_slice(&page_of(7));
        drop(rig.pool.client().overwrite(file.page(0), fill).unwrap());
        let mut read = pin!(rig.pool.pin_async(file.page(1)));
        let last = Mutex::new(Some(file));
        let waker = waker_of(move || drop(last.lock().unwrap().take()));
        assert!(poll_once(read.as_mut(), &waker).is_pending());
        drop(server.brake);
        server.store_dropped_by.recv().unwrap();
        assert!(memory.to_vec() == [page_of(7), page_of(1)].concat());
    });
}

/// Its drop may well join that thread, or shut down the runtime that it belongs to.
#[test]
fn a_store_is_not_dropped_by_the_thread_that_completes_its_last_write() {
    without_hanging(|| {
        let (rig, memory) = (Rig::real(1), MemoryStore::new("served", pages(0..2)));
        let (store, server) = serve(&memory);
        let file = rig.pool.attach(store, FileOptions::writable(Steal)).unwrap();
        drop(rig.pool.client().overwrite(file.page(0), |_| ()).unwrap());
        // The write that frees the frame has not quite ended while it is in this waker.
        let ((entered, is_in_waker), (go_on, gate)) = (mpsc::channel(), mpsc::channel::<()>());
        let gate = Mutex::new(gate);
        let waker = waker_of(move || _ = (entered.send(()), gate.lock().unwrap().recv()));
        let mut starved = pin!(rig.pool.pin_async(file.page(1)));
        assert!(poll_once(starved.as_mut(), &waker).is_pending());
        drop(server.brake);
        is_in_waker.recv().unwrap();
        // Once this has run, the job that began the write has let go of the file.
        rig.pool.io().await_callback(|done| rig.pool.io().in_background(|| done(())));
        drop(file);
        drop(go_on);
        assert_ne!(server.store_dropped_by.recv().unwrap(), server.thread);
    });
}

/// The hook may wait for a log whose write that same thread has to complete.
#[test]
fn a_waker_that_pins_runs_no_write_hook_on_a_store_s_thread() {
    without_hanging(|| {
        let rig = Rig::real(2);
        let (store, server) = serve(&MemoryStore::new("served", pages(0..1)));
        let served = rig.pool.attach(store, FileOptions::read_only()).unwrap();
        let (hook_runs, hook_threads) = mpsc::channel();
        let options = writable(Steal).before_write(move |_, _| {
            let _ = hook_runs.send(thread::current().id());
            Ok(())
        });
        let file = rig.pool.open(rig.write("a", &pages(0..2)), options).unwrap();
        let (pinned, was_pinned) = mpsc::channel();
        let own = file.clone();
        let waker = waker_of(move || pinned.send(touch(&own, [1])).unwrap());
        let mut read = pin!(rig.pool.pin_async(served.page(0)));
        assert!(poll_once(read.as_mut(), &waker).is_pending());
        stamp(&file, 0, 7);
        drop(server.brake);
        was_pinned.recv().unwrap();
        assert_ne!(hook_threads.recv().unwrap(), server.thread);
    });
}

#[test]
fn a_store_that_panics_in_a_completion_fails_that_read_alone() {
    /// It panics when block 2 has been read.
    struct Layered(LocalFile);
    impl PageStore for Layered {
        fn info(&self) -> StoreInfo {
            self.0.info()
        }
        fn length(&self) -> pagestore::Result<u64> {
            self.0.length()
        }
        fn submit(&self, transfers: Vec<Transfer>) {
            let check = |read: Transfer, result| match read.offset() as usize / PAGE {
                2 => std::panic::resume_unwind(Box::new("on purpose")),
                _ => read.complete(result),
            };
            self.0.submit(transfers.into_iter().map(|read| read.then(check)).collect());
        }
    }
    without_hanging(|| {
        for rig in [Rig::real(16), Rig::new(16)] {
            let mut options = LocalOptions::new(PAGE);
            options.caching = Caching::Buffered;
            let local = LocalFile::open(rig.pool.io(), rig.write("a", &pages(0..20)), options);
            let file = rig.pool.attach(Layered(local.unwrap()), FileOptions::read_only()).unwrap();
            // With these cached, the prefetch is one batch of four reads.
            touch(&file, [1, 3, 5]);
            rig.pool.client().prefetch(file.page(0), 7);
            let failure = rig.pool.pin(file.page(2)).unwrap_err().to_string();
            assert!(failure.ends_with("the store dropped the transfer"), "{failure}");
            let _in_every_frame: Vec<_> =
                (4..20).map(|block| rig.pool.pin(file.page(block)).unwrap()).collect();
        }
    });
}

/// A store that completes at once has wakers called on the thread that cleans for tasks.
#[test]
fn a_waker_on_the_pool_s_own_thread_gets_pages_cleaned() {
    // On a slow machine a frame can be clean before the pin has had to wait, so it is tried again.
    let has_waited = |_| {
        let (rig, memory) = (Rig::real(8), MemoryStore::new("memory", pages(0..20)));
        let file = rig.pool.attach(memory, FileOptions::writable(Steal)).unwrap();
        let (go_on, gate) = mpsc::channel::<()>();
        rig.pool.io().in_background(move || _ = gate.recv());
        let held: Vec<_> = (0..8).map(|block| rig.pool.pin(file.page(block)).unwrap()).collect();
        held.into_iter().for_each(|page| page.write().unwrap().fill(7));
        let (own, (pinned, was_pinned)) = (file.clone(), mpsc::channel());
        let waker = waker_of(move || {
            let pages: Result<Vec<_>, _> =
                (10..18).map(|it| own.pool().pin(own.page(it))).collect();
            pinned.send(pages.map(|pages| pages.len())).unwrap();
        });
        let mut starved = pin!(rig.pool.pin_async(file.page(8)));
        let is_pending = poll_once(starved.as_mut(), &waker).is_pending();
        drop(go_on);
        if is_pending {
            assert_eq!(was_pinned.recv().unwrap().unwrap(), 8);
        }
        is_pending
    };
    without_hanging(move || assert!((0..100).any(has_waited)));
}

/// A miss is run while wakes are put aside, and on a simulator its thread must complete it too.
#[test]
fn a_store_may_wait_in_run_for_a_page_of_the_same_pool() {
    struct Copying(bufmgr::File);
    impl PageStore for Copying {
        fn info(&self) -> StoreInfo {
            StoreInfo::new("copy")
        }
        fn length(&self) -> pagestore::Result<u64> {
            Ok(self.0.page_count() * PAGE as u64)
        }
        fn submit(&self, _: Vec<Transfer>) {}
        fn run(&self, mut read: Transfer) {
            let page = self.0.pool().pin(self.0.page(read.offset() / PAGE as u64)).unwrap();
            let moved = read.copy_from(&page);
            read.complete(Ok(moved));
        }
    }
    without_hanging(|| {
        for rig in [Rig::real(8), Rig::new(8)] {
            let copy = rig.pool.attach(Copying(rig.file("a", 4)), FileOptions::read_only());
            assert_eq!(touch(&copy.unwrap(), 0..4), 0);
        }
    });
}
