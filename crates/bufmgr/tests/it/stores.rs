//! Stores that are not local files.

use std::{
    sync::{
        Arc, Barrier, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread,
};

use bufmgr::{
    Error, FileOptions,
    WritePolicy::Steal,
    pageio::{self, Operation},
    pagestore::{self, MemoryStore, PageStore, StoreInfo, Transfer},
};
use read_stream::ReadStream;

use crate::rig::*;

/// A store in memory whose transfers go wherever `route` sends them.
struct Routed<F>(MemoryStore, F);

impl<F: Fn(Transfer) + Send + Sync + 'static> PageStore for Routed<F> {
    fn info(&self) -> StoreInfo {
        self.0.info()
    }

    fn length(&self) -> pagestore::Result<u64> {
        self.0.length()
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        transfers.into_iter().for_each(&self.1);
    }

    fn resize(&self, bytes: u64) -> pagestore::Result<()> {
        self.0.resize(bytes)
    }

    fn sync(&self) -> pagestore::Result<()> {
        Ok(())
    }
}

/// `memory`, served by a thread of its own.
fn threaded(memory: &MemoryStore) -> impl PageStore {
    let (served, (sender, transfers)) = (memory.clone(), mpsc::channel());
    thread::spawn(move || transfers.into_iter().for_each(|transfer| served.run(transfer)));
    Routed(memory.clone(), move |transfer| sender.send(transfer).unwrap())
}

#[test]
fn stores_of_every_kind_share_a_small_pool_with_local_files() {
    for rig in [Rig::new(16), Rig::real(16)] {
        let memories = ["inline", "threaded"].map(|name| MemoryStore::new(name, pages(0..100)));
        let files = [
            rig.pool.attach(memories[0].clone(), FileOptions::writable(Steal)).unwrap(),
            rig.pool.attach(threaded(&memories[1]), FileOptions::writable(Steal)).unwrap(),
            rig.writable("local", 100, Steal),
        ];
        files.iter().for_each(|file| assert_eq!(file.extend(20).unwrap(), 100));
        let wanted = (0..360).map(|nth| (files[nth as usize % 3].page(nth / 3), nth / 3));
        let mut stream = ReadStream::new(&rig.pool, wanted);
        while let Some((page, block)) = stream.next_page().unwrap() {
            let mut bytes = page.write().unwrap();
            assert_eq!(*bytes, page_of(if block < 100 { block } else { 0 }));
            bytes.copy_from_slice(&page_of(block + 1000));
        }
        files.iter().for_each(|file| file.truncate(110).and(file.close()).unwrap());
        for stored in [memories[0].to_vec(), memories[1].to_vec(), rig.on_disk("local")] {
            assert!(stored == pages(1000..1110));
        }
    }
}

#[test]
fn a_task_is_woken_by_the_thread_that_completes_its_read() {
    for rig in [Rig::new(4), Rig::real(4)] {
        let store = threaded(&MemoryStore::new("threaded", pages(0..50)));
        let file = rig.pool.attach(store, FileOptions::read_only()).unwrap();
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            for block in 0..50 {
                assert_eq!(**rig.pool.pin_async(file.page(block)).await.unwrap(), page_of(block));
            }
        });
    }
}

#[test]
fn a_store_s_failure_names_it_and_the_block_and_loses_no_frame() {
    let (rig, memory) = (Rig::new(2), MemoryStore::new("bucket/key", pages(0..4)));
    let served = memory.clone();
    let faulty =
        Routed(memory, move |transfer: Transfer| match transfer.offset() as usize / PAGE {
            1 => transfer.complete(Err(std::io::Error::other("it is throttled").into())),
            2 => drop(transfer),
            3 => std::panic::resume_unwind(Box::new("on purpose")),
            _ => served.run(transfer),
        });
    let file = rig.pool.attach(faulty, FileOptions::read_only()).unwrap();
    let failure = |block| rig.pool.pin(file.page(block)).unwrap_err().to_string();
    assert_eq!(failure(1), "cannot read block 1 of bucket/key: it is throttled");
    assert_eq!(failure(2), "cannot read block 2 of bucket/key: the store dropped the transfer");
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| failure(3))).is_err());
    let other = rig.file("other", 1);
    let both = [file.page(0), other.page(0)].map(|page| rig.pool.pin(page).unwrap());
    assert!(both.iter().all(|page| ***page == page_of(0)));
}

#[test]
fn a_read_may_outlive_its_file_and_its_pool() {
    let (rig, memory) = (Rig::new(8), MemoryStore::new("slow", pages(0..4)));
    let kept = Arc::new(Mutex::new(Vec::new()));
    let keeper = kept.clone();
    let slow = Routed(memory.clone(), move |transfer| keeper.lock().unwrap().push(transfer));
    let file = rig.pool.attach(slow, FileOptions::read_only()).unwrap();
    rig.pool.client().prefetch(file.page(0), 4);
    drop((file, rig));
    let mut read = kept.lock().unwrap().pop().unwrap();
    assert_eq!(read.copy_from(&memory.to_vec()), 4 * PAGE);
    read.complete(Ok(4 * PAGE));
}

#[test]
fn what_a_store_cannot_do_is_refused_by_name() {
    struct Fixed(MemoryStore, bool);
    impl PageStore for Fixed {
        fn info(&self) -> StoreInfo {
            let mut info = StoreInfo::new("fixed");
            info.writable = self.1;
            info
        }
        fn length(&self) -> pagestore::Result<u64> {
            self.0.length()
        }
        fn submit(&self, transfers: Vec<Transfer>) {
            self.0.submit(transfers);
        }
        fn sync(&self) -> pagestore::Result<()> {
            Ok(())
        }
    }
    let (rig, memory) = (Rig::new(8), MemoryStore::new("memory", pages(0..4)));
    let attach = |is_writable| {
        rig.pool.attach(Fixed(memory.clone(), is_writable), FileOptions::writable(Steal))
    };
    assert_eq!(attach(false).unwrap_err().to_string(), "cannot open fixed: the store is read-only");
    let file = attach(true).unwrap();
    stamp(&file, 3, 9);
    assert!(matches!(file.extend(1), Err(Error::Resize { .. })));
    assert!(matches!(file.truncate(1), Err(Error::Resize { .. })));
    assert!(matches!(file.remove(), Err(Error::Remove { .. })));
    file.close().unwrap();
    assert!(memory.to_vec() == [pages(0..3), page_of(9)].concat());
    memory.resize(PAGE as u64 + 100).unwrap();
    let (torn, client) = (attach(true).unwrap(), rig.pool.client());
    assert!(matches!(client.overwrite(torn.page(1), |_| ()), Err(Error::Resize { .. })));

    let segmented = rig.pool.attach(memory.clone(), FileOptions::read_only().segment_pages(2));
    assert!(segmented.unwrap_err().to_string().contains("`segment_pages` is only for files"));
    let _open = rig.pool.attach(memory.clone(), FileOptions::writable(Steal)).unwrap();
    let again = rig.pool.attach(memory, FileOptions::read_only());
    assert!(matches!(again, Err(Error::AlreadyOpen { .. })));
}

#[test]
fn a_store_may_have_a_header() {
    let (rig, memory) = (Rig::new(8), MemoryStore::new("memory", []));
    let file =
        rig.pool.attach(memory.clone(), FileOptions::writable(Steal).header_bytes(3)).unwrap();
    assert_eq!(file.read_header().unwrap(), [0; 3]);
    file.write_header(b"abc").and(file.extend(1)).unwrap();
    stamp(&file, 0, 5);
    file.close().unwrap();
    assert!(memory.to_vec() == [b"abc".to_vec(), page_of(5)].concat());
}

/// As recovery does, after a crash that came while the file was growing.
#[test]
fn a_partial_last_page_can_be_overwritten_and_is_otherwise_left_alone() {
    let (rig, torn) = (Rig::new(8), [page_of(0), vec![1; 100]].concat());
    let memory = MemoryStore::new("torn", torn.clone());
    let file = rig.pool.attach(memory.clone(), FileOptions::writable(Steal)).unwrap();
    stamp(&file, 0, 0);
    file.checkpoint().unwrap();
    assert!(memory.to_vec() == torn);
    let fill = |page: &mut [u8]| page.copy_from_slice(&page_of(1));
    drop(rig.pool.client().overwrite(file.page(1), fill).unwrap());
    file.close().unwrap();
    assert!(memory.to_vec() == pages(0..2));
}

/// Virtual time has no threads, so the cleaning that the pin asks for runs inside the waker.
#[test]
fn in_virtual_time_a_waker_may_pin_inside_a_call_that_keeps_a_dirty_file_busy() {
    without_hanging(|| {
        let (rig, (sender, held)) = (Rig::new(8), mpsc::channel());
        let (slow, dirty) =
            (MemoryStore::new("slow", pages(0..1)), MemoryStore::new("dirty", pages(0..7)));
        let holds = Routed(slow.clone(), move |transfer| sender.send(transfer).unwrap());
        let held = Mutex::new(held);
        let releases = Routed(dirty.clone(), move |transfer| {
            let released = held.lock().unwrap().try_recv();
            released.into_iter().for_each(|it| slow.run(it));
            dirty.run(transfer);
        });
        let slow = rig.pool.attach(holds, FileOptions::read_only()).unwrap();
        let options = FileOptions::writable(Steal).header_bytes(PAGE as u64);
        let (dirty, other) = (rig.pool.attach(releases, options).unwrap(), rig.file("other", 8));
        (0..6).for_each(|block| drop(rig.pool.pin(dirty.page(block)).unwrap()));

        let (pinned, was_pinned) = mpsc::channel();
        let is_armed = AtomicBool::new(true);
        let waker = waker_of(move || {
            if is_armed.swap(false, SeqCst) {
                pinned.send(touch(&other, 0..8)).unwrap();
            }
        });
        let mut waiting = std::pin::pin!(rig.pool.pin_async(slow.page(0)));
        assert!(poll_once(waiting.as_mut(), &waker).is_pending());
        (0..6).for_each(|block| stamp(&dirty, block, 7));
        assert_eq!(dirty.read_header().unwrap(), page_of(0));
        assert_eq!(was_pinned.try_recv(), Ok(0));
    });
}

#[test]
fn a_failure_that_only_a_dropped_future_got_is_still_reported() {
    for is_of_pool in [false, true] {
        let (rig, (gate, opens)) = (Rig::real(8), mpsc::channel::<()>());
        let opens = Mutex::new(opens);
        let store = Asking(MemoryStore::new("doomed", pages(0..1)), move |_| {
            let _ = opens.lock().unwrap().recv();
            Err(pageio::Error::new(std::io::ErrorKind::Other, "the disk is gone").into())
        });
        let file = rig.pool.attach(store, FileOptions::writable(Steal)).unwrap();
        stamp(&file, 0, 7);
        let (woken, has_ended) = mpsc::channel();
        let waker = waker_of(move || woken.send(()).unwrap());
        let checkpoint = async {
            match is_of_pool {
                true => rig.pool.checkpoint_async(bufmgr::Priority::Normal).await,
                false => file.unblocked(bufmgr::File::checkpoint).await,
            }
        };
        let mut checkpoint = Box::pin(checkpoint);
        assert!(poll_once(checkpoint.as_mut(), &waker).is_pending());
        drop(gate);
        has_ended.recv().unwrap();
        drop(checkpoint);
        drop(file);
        assert!(matches!(rig.pool.checkpoint(), Err(Error::Lost { .. })), "{is_of_pool}");
    }
}

#[test]
fn a_whole_page_does_not_seem_partial_while_a_partial_one_is_cut_off() {
    let (rig, meeting) = (Rig::new(8), Arc::new(Barrier::new(2)));
    let in_store = meeting.clone();
    let store = Asking(MemoryStore::new("torn", [1; PAGE + 100]), move |operation| {
        if operation == Operation::SetLen {
            in_store.wait();
            in_store.wait();
        }
        Ok(())
    });
    let file = rig.pool.attach(store, FileOptions::writable(Steal)).unwrap();
    let meanwhile = thread::scope(|scope| {
        scope.spawn(|| file.truncate(1).unwrap());
        meeting.wait();
        (file.byte_count(), meeting.wait()).0
    });
    assert_eq!(meanwhile, PAGE as u64);
}
