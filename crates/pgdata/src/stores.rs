//! A data directory that is not on this machine's file systems, as one in object storage.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use bufmgr::LayoutProblem;
use bufmgr::pagestore::{Buffer, Direction, PageStore, Segmented, Transfer};
use heapam::{PAGE_SIZE, SEGMENT_PAGES};

use crate::{Error, lock};

const SEGMENT_BYTES: NonZero<u64> = NonZero::new(SEGMENT_PAGES * PAGE_SIZE as u64).unwrap();
/// A relation ends where this many segments in a row are missing or empty, as a local one does.
const SEGMENTS_PAST_THE_END: usize = 2;
/// The length of a segment of the transaction logs.
const LOG_SEGMENT_BYTES: usize = 32 * PAGE_SIZE;
/// At most 32 MiB of those are kept.
const KEPT_LOG_SEGMENTS: usize = 128;

/// A data directory whose files are stores. See [`Cluster::attach`](crate::Cluster::attach).
pub trait Directory: Send + Sync + 'static {
    /// What errors call it.
    fn name(&self) -> &Path;

    /// The file at `relative`, such as `base/5/1259`, as it is now. It may block.
    ///
    /// # Errors
    /// One whose [kind](bufmgr::Error::kind) is `NotFound` if, and only if, there is no such file.
    fn open(&self, relative: &str) -> bufmgr::Result<Arc<dyn PageStore>>;
}

/// Its methods take paths that begin with the directory's name.
pub(crate) struct Stores {
    directory: Box<dyn Directory>,
    log_segments: Mutex<HashMap<PathBuf, Arc<[u8]>>>,
}

type Store = Arc<dyn PageStore>;

/// Does `work` for each of `items` on a thread of its own, since each waits for a round trip.
pub(crate) fn at_once<T: Send, R: Send, const N: usize>(
    items: [T; N],
    work: impl Fn(T) -> Result<R, Error> + Sync,
) -> Result<Vec<R>, Error> {
    thread::scope(|scope| {
        let threads = items.map(|item| thread::Builder::new().spawn_scoped(scope, || work(item)));
        let join = |thread: io::Result<thread::ScopedJoinHandle<'_, _>>| {
            let thread = thread.map_err(|cause| Error::Thread(cause.into()))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().map(join).collect()
    })
}

fn storage(error: bufmgr::Error) -> Error {
    heapam::Error::from(error).into()
}

fn failed(path: &Path, error: bufmgr::pagestore::Error) -> Error {
    Error::file(path, io::Error::other(error))
}

impl Stores {
    pub(crate) fn new(directory: impl Directory) -> Self {
        Self { directory: Box::new(directory), log_segments: Mutex::default() }
    }

    /// `None` if there is no such file.
    pub(crate) fn find(&self, path: &Path) -> Result<Option<Store>, Error> {
        let relative = path.strip_prefix(self.directory.name()).expect("it is in the directory");
        match self.directory.open(&relative.to_string_lossy()) {
            Ok(store) => Ok(Some(store)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(storage(error)),
        }
    }

    fn missing(path: &Path) -> Error {
        Error::file(path, io::Error::new(ErrorKind::NotFound, "there is no such file"))
    }

    /// Up to `most` bytes from the start of a file. They take no frame of the pool's, since they
    /// are also wanted in the middle of a scan.
    pub(crate) fn read_start(&self, path: &Path, most: usize) -> Result<Vec<u8>, Error> {
        let store = self.find(path)?.ok_or_else(|| Self::missing(path))?;
        let (sender, outcome) = mpsc::channel();
        let done = move |moved, buffer| drop(sender.send((moved, buffer)));
        store.run(Transfer::new(Direction::Read, 0, Buffer::zeroed(most), done));
        let (moved, buffer) = outcome.recv().expect("even a transfer that is dropped completes");
        let moved = moved.map_err(|error| failed(path, error))?;
        Ok(buffer.iter().flat_map(Buffer::parts).flatten().take(moved).copied().collect())
    }

    /// A whole segment of a transaction log, which costs no more round trips than a page of it.
    pub(crate) fn log_segment(&self, path: &Path) -> Result<Arc<[u8]>, Error> {
        if let Some(bytes) = lock(&self.log_segments).get(path) {
            return Ok(bytes.clone());
        }
        let bytes: Arc<[u8]> = self.read_start(path, LOG_SEGMENT_BYTES)?.into();
        let mut kept = lock(&self.log_segments);
        if kept.len() == KEPT_LOG_SEGMENTS {
            kept.clear();
        }
        kept.insert(path.into(), bytes.clone());
        Ok(bytes)
    }

    /// All the segments of the relation whose first is `path`. `None` if it has no first.
    pub(crate) fn find_relation(&self, path: &Path) -> Result<Option<Segmented<Store>>, Error> {
        let path_of = |number: usize| match number {
            0 => path.to_owned(),
            _ => path.with_added_extension(number.to_string()),
        };
        let holds_data = |segment: &Option<Store>| {
            segment.as_ref().is_some_and(|it| !it.length().is_ok_and(|bytes| bytes == 0))
        };
        let mut found = Vec::new();
        while found.is_empty() || found.iter().rev().take(SEGMENTS_PAST_THE_END).any(holds_data) {
            let numbers = [0, 1, 2].map(|it| found.len() + it);
            found.extend(at_once(numbers, |number| self.find(&path_of(number)))?);
        }
        found.truncate(found.iter().rposition(holds_data).unwrap_or(0) + 1);
        let layout = |path, problem| storage(bufmgr::Error::Layout { path, problem });
        match found.iter().position(Option::is_none) {
            Some(0) => return Ok(None),
            Some(gap) => return Err(layout(path_of(gap).into(), LayoutProblem::ShortSegment)),
            None => {}
        }
        let mut segments = found.into_iter().flatten();
        match Segmented::new(segments.next().expect("none is missing"), segments, SEGMENT_BYTES) {
            Ok(relation) => Ok(Some(relation)),
            Err(bufmgr::pagestore::Error::Layout { path, problem }) => Err(layout(path, problem)),
            Err(error) => Err(failed(path, error)),
        }
    }

    pub(crate) fn relation(&self, path: &Path) -> Result<Segmented<Store>, Error> {
        self.find_relation(path)?.ok_or_else(|| Self::missing(path))
    }

    pub(crate) fn relation_bytes(&self, path: &Path) -> Result<u64, Error> {
        self.relation(path)?.length().map_err(|error| failed(path, error))
    }
}
