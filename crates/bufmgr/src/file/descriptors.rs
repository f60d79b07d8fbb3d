//! The file descriptors that the pool keeps open.
//!
//! There can be more files and segments than descriptors. Idle ones are closed, oldest first, and
//! reopened by name. One with unsynced writes is synced first, since the kernel may forget a
//! write error once nobody has the file open.

use std::{
    collections::VecDeque,
    path::Path,
    sync::OnceLock,
    time::{Duration, Instant},
};

use pageio::Mode;
use rustc_hash::FxHashMap;
use rustix::io::Errno;

use super::{FileState, Segment};
use crate::{
    Error, Result,
    frames::Need,
    io::{Cause, Obstacle},
    pool::Core,
    sync::{Acquire, Arc, Mutex, MutexGuard, lock},
};

const RETRY: Duration = Duration::from_millis(10);

/// An open segment. It is in use while anything but the table holds it or its file.
pub(crate) struct Handle {
    pub(crate) file: Arc<pageio::File>,
    pub(crate) segment: Arc<Segment>,
    path: Arc<Path>,
    failure: Arc<OnceLock<Error>>,
}

/// A file's id and a segment's number.
type SegmentKey = (u64, u64);

struct Table {
    open: FxHashMap<SegmentKey, Arc<Handle>>,
    /// Oldest first. It may name segments that were closed with their files.
    order: VecDeque<SegmentKey>,
    limit: usize,
}

pub(crate) struct Descriptors(Mutex<Table>);

impl Descriptors {
    /// The pool takes at most half of what the process may have.
    pub(crate) fn new() -> Self {
        let allowed = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        let limit = allowed.map_or(usize::MAX, |allowed| (allowed as usize / 2).max(1));
        Self(Mutex::new(Table { open: FxHashMap::default(), order: VecDeque::new(), limit }))
    }

    pub(crate) fn keep(
        &self,
        file: &FileState,
        number: u64,
        segment: Arc<Segment>,
        open: pageio::File,
    ) {
        lock(&self.0).keep(file, number, segment, open);
    }

    /// Why one of the file's open segments has left direct I/O.
    pub(super) fn why_buffered(&self, file: &FileState) -> Option<String> {
        let table = lock(&self.0);
        let segments = lock(&file.segments).len() as u64;
        (0..segments).find_map(|number| table.open.get(&(file.id, number))?.file.why_buffered())
    }

    /// Closes the given segments of a file, once their requests have finished.
    pub(crate) fn close(&self, file: &FileState, segments: std::ops::Range<u64>) {
        let mut table = lock(&self.0);
        for segment in segments {
            table.open.remove(&(file.id, segment));
        }
        if table.order.len() > 2 * table.open.len() {
            let Table { open, order, .. } = &mut *table;
            *order = open.keys().copied().collect();
            order.make_contiguous().sort_unstable();
        }
    }
}

fn is_out_of_descriptors(error: &pageio::Error) -> bool {
    [Errno::MFILE, Errno::NFILE]
        .iter()
        .any(|errno| error.raw_os_error() == Some(errno.raw_os_error()))
}

impl Table {
    /// Whether `open` failed for want of a descriptor, while the pool has some that are in use.
    fn is_worth_waiting(&self, error: &pageio::Error) -> bool {
        is_out_of_descriptors(error) && !self.open.is_empty()
    }

    fn keep(
        &mut self,
        file: &FileState,
        number: u64,
        segment: Arc<Segment>,
        open: pageio::File,
    ) -> Arc<Handle> {
        let (path, failure) = (file.path.clone(), file.failure.clone());
        let handle = Arc::new(Handle { file: Arc::new(open), segment, path, failure });
        self.open.insert((file.id, number), handle.clone());
        self.order.push_back((file.id, number));
        handle
    }

    /// Closes idle segments until one more may be opened, and says whether it came to that.
    fn make_room(&mut self) -> bool {
        for _ in 0..self.order.len() {
            if self.open.len() < self.limit {
                break;
            }
            let key = self.order.pop_front().expect("counted");
            let Some(handle) = self.open.get(&key) else { continue };
            if Arc::strong_count(handle) > 1 || Arc::strong_count(&handle.file) > 1 {
                self.order.push_back(key);
                continue;
            }
            // The lock is held through this sync, so a sync on a new descriptor comes after its
            // verdict. The flag stays: only the engine's own sync counts as done.
            std::sync::atomic::fence(Acquire);
            if handle.segment.unsynced.load(Acquire)
                && let Err(cause) = handle.file.as_std().sync_data()
            {
                let _ = handle
                    .failure
                    .set(Error::Sync { path: handle.path.clone(), cause: cause.into() });
            }
            self.open.remove(&key);
        }
        self.open.len() < self.limit
    }

    fn open(
        &mut self,
        open: impl Fn() -> Result<pageio::File, pageio::Error>,
    ) -> Result<pageio::File, pageio::Error> {
        self.make_room();
        loop {
            match open() {
                Err(error) if is_out_of_descriptors(&error) => {
                    // The rest of the process has more than its half.
                    let before = self.open.len();
                    self.limit = (before - before / 4).max(1);
                    self.make_room();
                    if self.open.len() == before {
                        return Err(error);
                    }
                }
                result => return result,
            }
        }
    }
}

impl Core {
    /// Opens a file with `open`, closing idle ones or waiting for busy ones to make room.
    pub(crate) fn open_descriptor(
        &self,
        open: impl Fn() -> Result<pageio::File, pageio::Error>,
    ) -> Result<pageio::File, pageio::Error> {
        self.retry_for_descriptor(|| {
            let mut table = lock(&self.descriptors.0);
            match table.open(&open) {
                Err(cause) if table.is_worth_waiting(&cause) => None,
                result => Some(result),
            }
        })
    }

    /// As `block_until`. A descriptor can also fall idle with no request finishing, so it looks
    /// again now and then.
    fn retry_for_descriptor<T>(&self, mut done: impl FnMut() -> Option<T>) -> T {
        loop {
            let seen = self.parking.progress();
            if let Some(value) = done() {
                return value;
            }
            self.block(Obstacle::from(Cause::Progress(seen)).until(Instant::now() + RETRY));
        }
    }

    /// A segment's descriptor. `None` if all are in use, and so the caller must wait for I/O.
    pub(crate) fn descriptor(
        &self,
        file: &FileState,
        number: u64,
        need: Need,
    ) -> Result<Option<Arc<Handle>>> {
        let mut table: MutexGuard<'_, Table> = lock(&self.descriptors.0);
        if let Some(handle) = table.open.get(&(file.id, number)) {
            return Ok(Some(handle.clone()));
        }
        // Checked under the lock, so that no descriptor is added behind `close`.
        file.check_usable()?;
        if !table.make_room() && (need.is_ahead() || self.parking.has_outstanding_io()) {
            return Ok(None);
        }
        // A segment is missing from the list if the file was truncated just now.
        let Some(segment) = lock(&file.segments).get(number as usize).cloned() else {
            return Ok(None);
        };
        let mode = if file.policy.is_some() { Mode::Write } else { Mode::Read };
        match table.open(|| file.open_segment(number, mode)) {
            Ok(open) if open.identity() == segment.identity => {
                Ok(Some(table.keep(file, number, segment, open)))
            }
            Ok(_) => Err(Error::Replaced { path: file.segment_name(number) }),
            Err(cause) if table.is_worth_waiting(&cause) => Ok(None),
            Err(cause) => Err(Error::Open { path: file.segment_name(number), cause }),
        }
    }

    /// As `descriptor`, waiting for one. `None` if the segment is gone.
    pub(crate) fn await_descriptor(
        &self,
        file: &FileState,
        number: u64,
    ) -> Result<Option<Arc<Handle>>> {
        self.retry_for_descriptor(|| match self.descriptor(file, number, Need::Now) {
            Ok(None) if number < lock(&file.segments).len() as u64 => None,
            result => Some(result),
        })
    }
}
