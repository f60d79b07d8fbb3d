//! How a local file's requests reach its engine.

use std::{
    fs,
    sync::{Arc, Mutex, mpsc},
    thread,
};

use pagestore::{
    Direction, Error, Io, LocalFile, LocalOptions, PageStore, Transfer,
    pageio::{
        Buffer, Completion, Device, Doorbell, Engine, EngineInfo, Fault, Mode, Operation, Request,
        Simulator, Wait,
    },
};

const PAGE: usize = 4096;

/// Submits reads of these offsets and lengths together. Says of each, in the order of their ends,
/// whether it ended on the calling thread.
fn read(file: &LocalFile, reads: impl IntoIterator<Item = (usize, usize)>) -> Vec<bool> {
    let (ended, ends) = mpsc::channel();
    let transfer = move |(offset, len)| {
        let ended = ended.clone();
        Transfer::new(Direction::Read, offset as u64, Buffer::zeroed(len), move |moved, _| {
            moved.unwrap();
            ended.send(thread::current().id()).unwrap();
        })
    };
    file.submit(reads.into_iter().map(transfer).collect());
    ends.iter().map(|it| it == thread::current().id()).collect()
}

fn pages(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).map(|block| (block * PAGE, PAGE))
}

#[test]
#[cfg(target_os = "linux")]
fn short_cached_reads_end_on_the_submitting_thread_except_soon_after_one_that_could_not() {
    let io = Io::start(pagestore::pageio::EngineKind::Threads).unwrap();
    let root = tempfile::tempdir_in("/dev/shm").unwrap();
    let path = root.path().join("pages");
    fs::write(&path, vec![1; 100 * PAGE]).unwrap();
    let file = LocalFile::open(&io, &path, LocalOptions::new(PAGE)).unwrap();
    assert_eq!(read(&file, pages(10)), [true; 10]);
    assert_eq!(read(&file, [(0, 64 * PAGE)]), [false]);

    assert_eq!(read(&file, [(99 * PAGE, 2 * PAGE)]), [false]);
    assert_eq!(read(&file, pages(64)), [false; 64]);
    assert_eq!(read(&file, pages(10)), [true; 10]);
}

/// An engine that is fed by the pool's thread, and finishes nothing until that thread waits.
#[derive(Default)]
struct Counting {
    requests: Mutex<Vec<Request>>,
    submits: Mutex<Vec<usize>>,
}

impl Doorbell for Counting {
    fn ring(&self) {}
}

impl Engine for Counting {
    fn info(&self) -> EngineInfo {
        EngineInfo { name: "counting", simulated: false, max_depth: 256, fallback: None }
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        self.submits.lock().unwrap().push(requests.len());
        self.requests.lock().unwrap().append(requests);
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        if wait == Wait::ForOne {
            completions.extend(self.requests.lock().unwrap().drain(..).map(Request::run));
        }
    }

    fn doorbell(&self) -> Option<&dyn Doorbell> {
        Some(self)
    }
}

#[test]
fn an_idle_engine_gets_a_long_list_in_growing_parts() {
    let (engine, root) = (Arc::new(Counting::default()), tempfile::tempdir().unwrap());
    let (io, path) = (Io::with_engine(engine.clone()).unwrap(), root.path().join("pages"));
    fs::write(&path, vec![1; 100 * PAGE]).unwrap();
    let file = LocalFile::open(&io, &path, LocalOptions::new(PAGE)).unwrap();
    assert_eq!(read(&file, pages(100)), [false; 100]);
    assert_eq!(*engine.submits.lock().unwrap(), [8, 8, 16, 32, 36]);
}

#[test]
fn a_sync_that_fails_inside_a_resize_fails_every_later_one() {
    let (disk, root) = (Arc::new(Simulator::new(Device::NVME)), tempfile::tempdir().unwrap());
    let io = Io::with_engine(disk.clone()).unwrap();
    let mut options = LocalOptions::new(PAGE);
    (options.mode, options.segment_pages) = (Mode::Create, Some(4));
    let file = LocalFile::open(&io, root.path().join("pages"), options).unwrap();
    file.sync().unwrap();

    disk.inject(Fault::io_error().on(Operation::Sync).times(1));
    assert!(matches!(file.resize(6 * PAGE as u64), Err(Error::Sync { .. })));
    assert!(matches!(file.sync(), Err(Error::Sync { .. })));
}
