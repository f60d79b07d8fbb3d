//! Files and block devices of this machine, as stores.

mod cached;
mod descriptors;
mod options;
mod segments;
mod syncs;

use std::{
    collections::VecDeque,
    io::ErrorKind,
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::Ordering::{Relaxed, Release},
    },
    task::{Poll, Wake, Waker},
};

use pageio::{Completion, File, Request};

pub use self::options::{LocalOptions, Locking};
use self::{
    cached::CachedReads,
    descriptors::{Attempt, Purpose},
    segments::{Segment, SegmentSet},
};
use crate::{
    DeviceId, Direction, Error, Io, PageStore, Result, StoreInfo, Transfer, io::Callback, lock,
    wake,
};

/// A file, a file in segments, or a block device. Its I/O goes through an [`Io`]'s engine.
///
/// It stays the same file if it is renamed, and is locked until it is closed or dropped. A block
/// device cannot be resized or removed, and cannot be opened for writing while it is mounted.
pub struct LocalFile(Arc<Shared>);

struct Shared {
    segments: SegmentSet,
    info: StoreInfo,
    /// Set if the file can end inside one of its file system's blocks. It must then not be resized
    /// under a write: see [`File::block_size`].
    resize_gate: Option<Mutex<ResizeGate>>,
    /// Transfers that found every descriptor in use, oldest first.
    without_descriptor: Mutex<VecDeque<Transfer>>,
    /// `None` if the engine must see every request.
    cached_reads: Option<CachedReads>,
}

#[derive(Default)]
struct ResizeGate {
    writes_in_flight: usize,
    /// `Some` during a resize: the writes that have come meanwhile.
    held_back: Option<Vec<Transfer>>,
    resizer: Option<Waker>,
}

impl LocalFile {
    /// Opens and locks the file at `path`, following symbolic links.
    ///
    /// # Errors
    /// If the system refuses, if another pool or process has it locked, or if its size contradicts
    /// `options`.
    pub fn open(io: &Io, path: impl AsRef<Path>, options: LocalOptions) -> Result<Self> {
        Self::new(io, path.as_ref(), options, None)
    }

    /// Reads pages of `page_size` from a file that the caller has opened, as far as it reaches now.
    /// It takes no lock. While the caller keeps a clone of `file`, its descriptor is never closed,
    /// and no other is opened.
    ///
    /// # Errors
    /// If the file's length cannot be found.
    pub fn from_file(io: &Io, file: Arc<File>, page_size: usize) -> Result<Self> {
        let options = LocalOptions { locking: Locking::Off, ..LocalOptions::new(page_size) };
        Self::new(io, file.path(), options, Some(file.clone()))
    }

    fn new(
        io: &Io,
        path: &Path,
        options: LocalOptions,
        already_open: Option<Arc<File>>,
    ) -> Result<Self> {
        let (segments, first) = SegmentSet::open(io, path, options, already_open)?;
        let can_change_shape = options.is_writable() && !first.is_block_device();
        let engine = io.engine_at_start();
        let info = StoreInfo {
            writable: options.is_writable(),
            max_length: can_change_shape.then(|| options.max_length(segments.layout)),
            removable: can_change_shape,
            identity: Some(first.identity().into()),
            segments: options.segment_pages.map(|_| segments.layout),
            direct: first.is_direct(),
            // A simulator is one device, wherever the files are.
            device: Some(DeviceId::local(if engine.simulated {
                0
            } else {
                first.identity().device()
            })),
            max_depth: engine.max_depth,
            ..StoreInfo::new(path)
        };
        let splits_blocks = (options.alignment() as u64) < first.block_size();
        let resize_gate = (can_change_shape && splits_blocks).then(Mutex::default);
        Ok(Self(Arc::new(Shared {
            segments,
            info,
            resize_gate,
            without_descriptor: Mutex::default(),
            cached_reads: io.allows_own_calls().then(CachedReads::default),
        })))
    }
}

impl Shared {
    /// Gives the transfer back, unless it must wait for a resize.
    fn admit(self: &Arc<Self>, transfer: Transfer) -> Option<Transfer> {
        let (Some(gate), Direction::Write) = (&self.resize_gate, transfer.direction()) else {
            return Some(transfer);
        };
        let mut gate = lock(gate);
        if let Some(held_back) = &mut gate.held_back {
            held_back.push(transfer);
            return None;
        }
        gate.writes_in_flight += 1;
        let file = self.clone();
        Some(transfer.then(move |transfer, result| {
            let mut gate = lock(file.resize_gate.as_ref().expect("it had one"));
            gate.writes_in_flight -= 1;
            let resizer = gate.resizer.take();
            drop(gate);
            resizer.into_iter().for_each(wake);
            transfer.complete(result);
        }))
    }

    /// The segment that `transfer` lies in, and its offset there. `None` past the last segment.
    fn place_of(&self, transfer: &Transfer) -> Result<Option<(Arc<Segment>, u64)>> {
        let layout = self.segments.layout;
        let number = layout.segment_at(transfer.offset());
        let bytes = layout.bytes_of(number);
        if transfer.len() as u64 > bytes.end - transfer.offset() {
            let why = "a transfer may not cross the end of a segment";
            return Err(Error::new(ErrorKind::InvalidInput, why));
        }
        Ok(self.segments.get(number).map(|segment| (segment, transfer.offset() - bytes.start)))
    }

    /// Starts admitted transfers, as far as there are descriptors. The others wait for some.
    fn start(self: &Arc<Self>, transfers: impl IntoIterator<Item = Transfer>) {
        let io = &self.segments.io;
        let (mut transfers, mut batch) = (transfers.into_iter(), Vec::new());
        while let Some(transfer) = transfers.next() {
            let (segment, offset) = match self.place_of(&transfer) {
                Ok(Some(place)) => place,
                nowhere => {
                    transfer.complete(nowhere.map(|_| 0));
                    continue;
                }
            };
            let file = segment.descriptor.file().map(Attempt::Got).map_or_else(
                || {
                    // Their descriptors may be the ones that this transfer has to wait for.
                    io.submit(std::mem::take(&mut batch));
                    self.segments.try_file(&segment)
                },
                Ok,
            );
            match file {
                Ok(Attempt::Got(file)) => {
                    self.segments.note_caching(&file);
                    let (request, transfer) = to_request(transfer, file, offset, io.tag());
                    let done = move |completion| finish(transfer, &segment, completion);
                    match self.run_if_cached(request) {
                        Ok(completion) => done(completion),
                        Err(request) => batch.push((request, Box::new(done) as Callback)),
                    }
                }
                Ok(Attempt::Busy) => {
                    return self.await_descriptor([transfer].into_iter().chain(transfers));
                }
                Err(error) => transfer.complete(Err(error)),
            }
        }
        io.submit(batch);
    }

    fn run_if_cached(&self, request: Request) -> Result<Completion, Request> {
        let Some(cached_reads) = &self.cached_reads else { return Err(request) };
        cached_reads.try_run(request)
    }

    fn await_descriptor(self: &Arc<Self>, transfers: impl Iterator<Item = Transfer>) {
        let transfers: Vec<_> = transfers.collect();
        let mut waiting = lock(&self.without_descriptor);
        let is_first = waiting.is_empty();
        waiting.extend(transfers);
        drop(waiting);
        let retry = Waker::from(self.clone());
        if is_first && !self.segments.io.wake_after_completion(&retry) {
            retry.wake();
        }
    }
}

/// Waking a file tries again the transfers that had no descriptor.
impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        let transfers = std::mem::take(&mut *lock(&self.without_descriptor));
        crate::deferring_wakes(|| self.start(transfers));
    }
}

/// Moves a transfer's memory into a request.
fn to_request(
    mut transfer: Transfer,
    file: Arc<File>,
    offset: u64,
    tag: u64,
) -> (Request, Transfer) {
    let buffer = transfer.buffer.take().unwrap_or_else(|| pageio::Buffer::zeroed(0));
    let request = match transfer.direction() {
        Direction::Read => Request::read(file, offset, buffer, tag),
        Direction::Write => Request::write(file, offset, buffer, tag),
    };
    (request, transfer)
}

fn finish(mut transfer: Transfer, segment: &Segment, completion: Completion) {
    if transfer.direction() == Direction::Write {
        // Also after a failure, since a part may have been written.
        segment.unsynced.store(true, Release);
    }
    let (result, buffer) = completion.into_parts();
    transfer.buffer = buffer;
    // A store that is built on this one may panic here. That drops its transfer, which fails, and
    // must not take along the other requests of the batch.
    let _ = panic::catch_unwind(AssertUnwindSafe(|| transfer.complete(result.map_err(Error::Io))));
}

impl PageStore for LocalFile {
    fn info(&self) -> StoreInfo {
        self.0.info.clone()
    }

    fn length(&self) -> Result<u64> {
        Ok(self.0.segments.length())
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        self.0.start(transfers.into_iter().filter_map(|transfer| self.0.admit(transfer)));
    }

    fn run(&self, transfer: Transfer) {
        let segments = &self.0.segments;
        let Some(transfer) = self.0.admit(transfer) else { return };
        if segments.io.allows_own_calls()
            && let Ok(Some((segment, offset))) = self.0.place_of(&transfer)
            && let Ok(Attempt::Got(file)) = segments.try_file(&segment)
        {
            segments.note_caching(&file);
            let (request, transfer) = to_request(transfer, file, offset, 0);
            return finish(transfer, &segment, request.run());
        }
        self.0.start([transfer]);
    }

    fn resize(&self, bytes: u64) -> Result<()> {
        if self.0.info.max_length.is_none_or(|most| bytes > most) {
            return Err(Error::unsupported("it cannot be given that length"));
        }
        let Some(gate) = &self.0.resize_gate else { return self.0.segments.resize(bytes) };
        lock(gate).held_back.get_or_insert_default();
        self.0.segments.io.block_on(|waker| {
            let mut gate = lock(gate);
            gate.resizer = Some(waker.clone());
            if gate.writes_in_flight == 0 { Poll::Ready(()) } else { Poll::Pending }
        });
        let result = self.0.segments.resize(bytes);
        let held_back = lock(gate).held_back.take();
        self.submit(held_back.unwrap_or_default());
        result
    }

    fn sync(&self) -> Result<()> {
        self.0.segments.sync()
    }

    fn begin_sync(&self) {
        self.0.segments.begin_sync();
    }

    fn remove(&self) -> Result<()> {
        if !self.0.info.removable {
            return Err(Error::unsupported("it is read-only, or a block device"));
        }
        self.0.segments.remove()
    }

    fn close(&self) {
        self.0.segments.close();
    }

    fn set_dirty(&self, dirty: bool) {
        if let Purpose::Writing(flag) = &self.0.segments.purpose {
            flag.store(dirty, Relaxed);
        }
    }

    fn why_buffered(&self) -> Option<String> {
        let segments = &self.0.segments;
        let open = (0..).map_while(|it| segments.get(it)).filter_map(|it| it.descriptor.file());
        open.for_each(|file| segments.note_caching(&file));
        segments.why_buffered.get().cloned()
    }
}

impl std::fmt::Debug for LocalFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("LocalFile").field(&self.0.info.name).finish()
    }
}
