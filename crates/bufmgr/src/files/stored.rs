//! A store, seen as a header and an array of pages.
//!
//! The pool keeps the file's length as users see it. The store is grown only when a page is to be
//! written past its end, or at a sync; until then the pages past its end are zeroes.

use std::{
    collections::BTreeSet,
    io::ErrorKind,
    mem::discriminant,
    ops::Range,
    path::Path,
    sync::{OnceLock, TryLockError},
};

use pageio::Buffer;
use pagestore::{
    Device, Devices, Direction, Flow, Io, LayoutProblem, PageStore, Priority, SharedStore,
    StoreInfo, Transfer,
};

use super::{
    options::{FileOptions, WritePolicy},
    padded::Padded,
};
use crate::{
    error::{Error, Result},
    id::PageKey,
    sync::{
        AcqRel, Acquire, Arc, AtomicBool, AtomicU64, Mutex, MutexGuard, Relaxed, Release, advice,
        lock,
    },
};

/// Locks are taken in the order `resizing`, `syncing`, the directory, `dirty`.
pub(crate) struct StoredFile {
    pub(crate) id: u64,
    pub(crate) store: SharedStore,
    pub(crate) info: StoreInfo,
    pub(crate) device: Device,
    pub(crate) policy: Option<WritePolicy>,
    page_size: u64,
    header_bytes: u64,
    /// The bytes after the header when the store was opened. It still says where a partial last page ends.
    bytes_at_open: u64,
    /// Pages as the user sees them. It shrinks only under the directory lock.
    pages: AtomicU64,
    /// Pages that the store has room for. It changes under `resizing`, and shrinks under the
    /// directory lock too.
    stored_pages: AtomicU64,
    /// The store has only a part of its last page. It changes under `resizing`, which orders it.
    has_partial_page: advice::AtomicBool,
    /// Set under the directory lock.
    closed: AtomicBool,
    /// Set when what the store holds is no longer known.
    failure: OnceLock<Error>,
    /// One of the user's calls has returned that failure.
    failure_is_known: advice::AtomicBool,
    /// The store has changed since it was last synced.
    unsynced: AtomicBool,
    /// Blocks that are dirty or being written. Held while a page becomes dirty or clean.
    pub(crate) dirty: Mutex<BTreeSet<u64>>,
    pub(crate) resizing: Mutex<()>,
    /// Held for the length of a sync, so that a second one cannot return before the first.
    pub(crate) syncing: Mutex<()>,
}

fn refusal(why: &str) -> pageio::Error {
    pageio::Error::new(ErrorKind::Unsupported, why)
}

impl StoredFile {
    /// Its id is left for the table of files to set.
    pub(super) fn new<A>(
        mut store: Arc<dyn PageStore>,
        devices: &Devices,
        options: &FileOptions<A>,
        page_size: usize,
    ) -> Result<Self> {
        let FileOptions { policy, header_bytes, any_length, .. } = *options;
        let (info, page_size) = (store.info(), page_size as u64);
        let cannot_open = |cause| Error::Open { path: info.name.clone(), cause };
        let wrong = |problem| Error::Layout { path: info.name.clone(), problem };
        if policy.is_some() && !info.writable {
            return Err(cannot_open(refusal("the store is read-only")));
        }
        let splits_a_page = |it: pagestore::Segments| {
            header_bytes > it.header_bytes.saturating_add(it.bytes.get())
                || !it.bytes.get().is_multiple_of(page_size)
                || it.header_bytes % page_size != header_bytes % page_size
        };
        if header_bytes > i64::MAX.cast_unsigned() - page_size
            || info.segments.is_some_and(splits_a_page)
        {
            return Err(wrong(LayoutProblem::OutOfRange));
        }
        let length = store.length().map_err(|it| Error::from_store(it, cannot_open))?;
        let has_partial_page = !length.saturating_sub(header_bytes).is_multiple_of(page_size);
        let pages = match length {
            // A new file gets its header's room when something is first written.
            0 if policy.is_some() => 0,
            length if length < header_bytes => return Err(wrong(LayoutProblem::ShortHeader)),
            length if length > u64::MAX - page_size => {
                return Err(wrong(LayoutProblem::OutOfRange));
            }
            length => (length - header_bytes).div_ceil(page_size),
        };
        if has_partial_page && any_length {
            let padded_end = header_bytes + pages * page_size;
            store = Arc::new(Padded { store, end: length, padded_end });
        }
        Ok(Self {
            id: 0,
            store: devices.share(store),
            device: devices.of(&info),
            info,
            policy,
            page_size,
            header_bytes,
            bytes_at_open: length.saturating_sub(header_bytes),
            pages: AtomicU64::new(pages),
            stored_pages: AtomicU64::new(pages),
            has_partial_page: advice::AtomicBool::new(has_partial_page),
            closed: AtomicBool::new(false),
            failure: OnceLock::new(),
            failure_is_known: advice::AtomicBool::new(false),
            // Whoever wrote the store last may have died before syncing it.
            unsynced: AtomicBool::new(policy.is_some()),
            dirty: Mutex::default(),
            resizing: Mutex::default(),
            syncing: Mutex::default(),
        })
    }

    /// What errors call it.
    pub(crate) fn path(&self) -> Arc<Path> {
        self.info.name.clone()
    }

    pub(crate) fn key(&self, block: u64) -> PageKey {
        PageKey { file: self.id, block }
    }

    pub(crate) fn is_stealable(&self) -> bool {
        self.policy == Some(WritePolicy::Steal)
    }

    pub(crate) fn offset_of(&self, block: u64) -> u64 {
        self.header_bytes + block * self.page_size
    }

    /// Somebody of `priority` waits for the transfer of `block`, which may be queued at a lower one.
    pub(crate) fn hurry(&self, block: u64, priority: Priority) {
        self.device.hurry(priority, &self.store, self.offset_of(block));
    }

    /// The blocks that one transfer may cover, if it covers `block`.
    pub(crate) fn extent_around(&self, block: u64) -> Range<u64> {
        let bytes = self.info.extent_around(self.offset_of(block));
        let block_at = |offset: u64| offset.saturating_sub(self.header_bytes) / self.page_size;
        block_at(bytes.start)..block_at(bytes.end)
    }

    /// Acquire, here and below: pairs with the store of whoever resized or closed the file.
    pub(crate) fn page_count(&self) -> u64 {
        self.pages.load(Acquire)
    }

    /// The file's length without its header.
    pub(crate) fn byte_count(&self) -> u64 {
        let pages = self.page_count();
        pages.checked_sub(1).map_or(0, |last| last * self.page_size + self.bytes_in(last) as u64)
    }

    /// How much of the page at `block` is in the file.
    pub(super) fn bytes_in(&self, block: u64) -> usize {
        let rest = self.bytes_at_open % self.page_size;
        (if self.is_partial(block) { rest } else { self.page_size }) as usize
    }

    pub(crate) fn stored_pages(&self) -> u64 {
        self.stored_pages.load(Acquire)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Acquire)
    }

    /// The caller holds the directory lock.
    pub(crate) fn mark_closed(&self) {
        self.closed.store(true, Release);
    }

    pub(crate) fn check_usable(&self) -> Result<()> {
        if self.is_closed() {
            return Err(Error::Closed);
        }
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn check_block(&self, block: u64) -> Result<()> {
        self.check_usable()?;
        let pages = self.page_count();
        if block >= pages {
            return Err(Error::PastEnd { path: self.path(), block, pages });
        }
        Ok(())
    }

    /// Fails the file for good, and gives the first such failure.
    fn fail(&self, error: Error) -> Error {
        self.failure.get_or_init(|| error).clone()
    }

    /// Passes on `result`, which is about to be returned to the user.
    pub(crate) fn report<T>(&self, result: Result<T>) -> Result<T> {
        // A call may be refused for another reason, such as a pin, before it comes to the failure.
        if let (Err(error), Some(failure)) = (&result, self.failure.get())
            && discriminant(error) == discriminant(failure)
        {
            self.failure_is_known.store(true, Relaxed);
        }
        result
    }

    /// Whether the user has been told that the file has failed for good.
    pub(crate) fn is_known_to_have_failed(&self) -> bool {
        self.failure_is_known.load(Relaxed)
    }

    /// Release: the next sync comes after the change.
    pub(crate) fn note_changed(&self) {
        self.unsynced.store(true, Release);
    }

    /// Whether the length and all finished writes are durable. The caller holds `resizing` and
    /// `syncing`.
    pub(crate) fn is_durable(&self) -> bool {
        self.failure.get().is_none()
            && self.stored_pages() == self.page_count()
            && !self.is_unsynced()
    }

    /// The length that the store can be resized up to.
    pub(crate) fn max_length(&self) -> Result<u64> {
        let cause = || refusal("its length is fixed, as a block device's is");
        self.info.max_length.ok_or_else(|| Error::Resize { path: self.path(), cause: cause() })
    }

    pub(crate) fn check_removable(&self) -> Result<()> {
        let cause = || refusal("it is a block device, or a store that cannot be removed");
        self.info
            .removable
            .then_some(())
            .ok_or_else(|| Error::Remove { path: self.path(), cause: cause() })
    }

    /// Adds pages without I/O, and gives the first one's block.
    pub(crate) fn extend(&self, pages: u64) -> Result<u64> {
        self.check_usable()?;
        if pages == 0 {
            return Ok(self.page_count());
        }
        let most = self.max_length()?.saturating_sub(self.header_bytes) / self.page_size;
        let grown = |count: u64| count.checked_add(pages).filter(|&it| it <= most);
        self.pages
            .fetch_update(AcqRel, Acquire, grown)
            .map_err(|_| Error::Layout { path: self.path(), problem: LayoutProblem::OutOfRange })
    }

    /// Gives the store room for `pages`, or for as many as the file has.
    pub(crate) fn grow(&self, pages: u64) -> Result<()> {
        // This also waits for a truncation, which must not cut off a later write.
        let resizing = lock(&self.resizing);
        let pages = pages.min(self.page_count());
        if self.stored_pages() < pages {
            self.check_usable()?;
            self.resize_store(pages, &resizing)?;
            self.stored_pages.store(pages, Release);
        }
        Ok(())
    }

    /// Whether the store has only a part of `block`.
    pub(crate) fn is_partial(&self, block: u64) -> bool {
        // In this order, since `shorten` changes them in the other.
        block + 1 == self.stored_pages() && self.has_partial_page.load(Relaxed)
    }

    /// Gives the store room for the whole of `block`, if it has only a part. That is left until the
    /// page is written, or it would pass for a page that ends in zeroes.
    pub(crate) fn complete_page(&self, block: u64) -> Result<()> {
        if self.is_partial(block) {
            let resizing = lock(&self.resizing);
            if self.is_partial(block) {
                self.resize_store(block + 1, &resizing)?;
            }
        }
        Ok(())
    }

    /// Whether the store reaches past `pages`, as it also may after a growth that failed half way.
    /// The caller holds `resizing`.
    pub(crate) fn is_store_longer_than(&self, pages: u64) -> bool {
        pages < self.stored_pages()
            || !self.store.length().is_ok_and(|length| length <= self.offset_of(pages))
    }

    /// Forgets the pages from `pages` on. The caller holds `resizing` and the directory lock.
    pub(crate) fn shorten(&self, pages: u64) {
        self.pages.fetch_min(pages, AcqRel);
        self.has_partial_page.fetch_and(pages >= self.stored_pages(), Relaxed);
        self.stored_pages.fetch_min(pages, AcqRel);
    }

    /// Cuts the store after [`shorten`](Self::shorten). A failure is final, since old pages that
    /// were left in the store would come back when the file next grows.
    pub(crate) fn shrink(&self, pages: u64, resizing: &MutexGuard<'_, ()>) -> Result<()> {
        self.resize_store(pages, resizing).map_err(|error| self.fail(error))
    }

    fn resize_store(&self, pages: u64, _resizing: &MutexGuard<'_, ()>) -> Result<()> {
        let resized = self.store.resize(self.offset_of(pages));
        self.has_partial_page.fetch_and(resized.is_err(), Relaxed);
        self.note_changed();
        resized.map_err(|it| self.blame(it, |cause| Error::Resize { path: self.path(), cause }))
    }

    /// Converts a store's failure, and makes it final if it is a sync's.
    fn blame(&self, error: pagestore::Error, plain: impl FnOnce(pageio::Error) -> Error) -> Error {
        match Error::from_store(error, plain) {
            error @ Error::Sync { .. } => self.fail(error),
            error => error,
        }
    }

    /// Makes durable the writes and resizes that have finished.
    pub(crate) fn sync_store(&self) -> Result<()> {
        let _syncing = lock(&self.syncing);
        self.check_usable()?;
        // Cleared first, so that a write that finishes meanwhile sets it again.
        self.unsynced.swap(false, AcqRel);
        if let Err(error) = self.store.sync() {
            self.note_changed();
            return Err(self.blame(error, |cause| Error::Sync { path: self.path(), cause }));
        }
        // A resize may have synced the store meanwhile, and been told of lost writes.
        self.check_usable()
    }

    /// Whether the store may have changed since it was last synced.
    pub(crate) fn is_unsynced(&self) -> bool {
        self.unsynced.load(Acquire)
    }

    /// Whether some thread is resizing or syncing it, or moving its header.
    pub(crate) fn is_busy(&self) -> bool {
        let is_held = |it: &Mutex<()>| matches!(it.try_lock(), Err(TryLockError::WouldBlock));
        is_held(&self.resizing) || is_held(&self.syncing)
    }

    /// Tells the store that a sync is about to come, unless one is under way.
    pub(crate) fn begin_sync(&self) {
        if let Ok(_syncing) = self.syncing.try_lock()
            && self.check_usable().is_ok()
        {
            self.store.begin_sync();
        }
    }

    /// As `sync_store`, with the length that the user sees.
    pub(crate) fn sync(&self) -> Result<()> {
        let grown = self.grow(u64::MAX);
        self.sync_store().and(grown)
    }

    pub(crate) fn read_header(&self, io: &Io) -> Result<Vec<u8>> {
        let _resizing = lock(&self.resizing);
        self.transfer_header(io, Direction::Read, &[])
    }

    pub(crate) fn write_header(&self, io: &Io, bytes: &[u8]) -> Result<()> {
        if bytes.len() as u64 != self.header_bytes {
            let why = format!("it has {} bytes, not {}", self.header_bytes, bytes.len());
            let cause = pageio::Error::new(ErrorKind::InvalidInput, why);
            return Err(Error::Header { path: self.path(), cause });
        }
        // The lock keeps headers from overtaking each other, and a close from overtaking them.
        let resizing = lock(&self.resizing);
        self.check_usable()?;
        if self.stored_pages() == 0 && self.info.max_length.is_some() {
            self.resize_store(0, &resizing)?;
        }
        let written = self.transfer_header(io, Direction::Write, bytes);
        self.note_changed();
        written.map(drop)
    }

    /// Gives the header's bytes, with zeroes for those that a new file does not have yet.
    fn transfer_header(&self, io: &Io, direction: Direction, bytes: &[u8]) -> Result<Vec<u8>> {
        self.check_usable()?;
        let failed = |cause| Error::Header { path: self.path(), cause };
        let buffer = Buffer::try_zeroed(self.header_bytes as usize).map_err(failed)?;
        if buffer.is_empty() {
            return Ok(Vec::new());
        }
        let (moved, buffer) = io.await_callback(|done| {
            let done = move |moved, buffer| done((moved, buffer));
            let mut transfer = Transfer::new(direction, 0, buffer, done);
            transfer.copy_from(bytes);
            let flow = Flow::new(Priority::Urgent).on_this_thread();
            self.device
                .admit(flow, &self.store, transfer)
                .into_iter()
                .for_each(|it| self.store.run(it));
        });
        let moved = moved.map_err(|error| Error::from_store(error, failed))?;
        let mut header: Vec<u8> =
            buffer.iter().flat_map(Buffer::parts).flatten().take(moved).copied().collect();
        header.resize(self.header_bytes as usize, 0);
        Ok(header)
    }
}
