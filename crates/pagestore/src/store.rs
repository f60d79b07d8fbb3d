//! The trait that a pool reads and writes through.

use std::{
    num::NonZero,
    ops::Range,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use pageio::FileIdentity;

use crate::{Error, Estimate, Result, Transfer};

/// An array of bytes that a pool caches. Only the first three methods are needed for reading.
///
/// A pool keeps these rules, so a store need not check them:
///
/// 1. It writes only to a [writable](StoreInfo::writable) store, and only within its length.
/// 2. No two writes in flight overlap. A read may overlap a write, or lie past the end after a
///    [`resize`](Self::resize), but then nobody looks at its bytes.
/// 3. Resizes come one at a time, and so do syncs. Either may come beside transfers and the other.
///
/// The trait is safe to implement. A transfer owns its memory, so a wrong store can lose or garble
/// its own data, but cannot cause undefined behaviour.
pub trait PageStore: Send + Sync + 'static {
    /// What this store is. A pool asks once.
    fn info(&self) -> StoreInfo;

    /// Its length in bytes.
    ///
    /// # Errors
    /// If that cannot be found out.
    fn length(&self) -> Result<u64>;

    /// Starts `transfers`, without waiting for them. Each may be completed before this returns or later,
    /// on any thread and in any order. A read sees every write that completed before it came.
    ///
    /// Completing or dropping a transfer may start the next one of its device, so this can be called
    /// from inside [`Transfer::complete`], also of another store's transfer. If it panics, the
    /// transfers that it has not passed on fail, and the panic goes no further.
    fn submit(&self, transfers: Vec<Transfer>);

    /// As [`submit`](Self::submit), from a thread that will wait for the transfer anyway. A store
    /// may block here, if that is quicker than handing the transfer to another thread.
    fn run(&self, transfer: Transfer) {
        self.submit(vec![transfer]);
    }

    /// Cuts the store to `bytes`, or extends it with zeroes. It may block.
    ///
    /// # Errors
    /// If there is no room. The length is then anywhere between the old and the new.
    fn resize(&self, _bytes: u64) -> Result<()> {
        Err(Error::unsupported("this store cannot be resized"))
    }

    /// Makes durable every write and resize that has completed. It may block.
    ///
    /// # Errors
    /// If some may be lost. A pool then fails all I/O on the store.
    fn sync(&self) -> Result<()> {
        Err(Error::unsupported("this store cannot be synced"))
    }

    /// A [`sync`](Self::sync) is about to come, beside those of other stores. A store that can
    /// begin it without waiting for its device may do so, and report the outcome from that call.
    fn begin_sync(&self) {}

    /// Deletes the store for good. It may block. A pool calls it only if the store is
    /// [removable](StoreInfo::removable), and then calls [`close`](Self::close).
    ///
    /// # Errors
    /// If some of it is left.
    fn remove(&self) -> Result<()> {
        Err(Error::unsupported("this store cannot be removed"))
    }

    /// The pool has finished with the store, which should release its locks now. No write is in
    /// flight. Reads may be, and a few more may come; nobody looks at their outcome.
    fn close(&self) {}

    /// The pool has come to hold changes that it must write here, or has written the last of them.
    /// Meanwhile a store should hold on to what writing needs. It must return at once.
    fn set_dirty(&self, _dirty: bool) {}

    /// Why the store's I/O goes through the kernel's cache, if it was meant not to.
    fn why_buffered(&self) -> Option<String> {
        None
    }
}

impl<S: PageStore + ?Sized> PageStore for Arc<S> {
    fn info(&self) -> StoreInfo {
        S::info(self)
    }

    fn length(&self) -> Result<u64> {
        S::length(self)
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        S::submit(self, transfers);
    }

    fn run(&self, transfer: Transfer) {
        S::run(self, transfer);
    }

    fn resize(&self, bytes: u64) -> Result<()> {
        S::resize(self, bytes)
    }

    fn sync(&self) -> Result<()> {
        S::sync(self)
    }

    fn begin_sync(&self) {
        S::begin_sync(self);
    }

    fn remove(&self) -> Result<()> {
        S::remove(self)
    }

    fn close(&self) {
        S::close(self);
    }

    fn set_dirty(&self, dirty: bool) {
        S::set_dirty(self, dirty);
    }

    fn why_buffered(&self) -> Option<String> {
        S::why_buffered(self)
    }
}

/// Describes a store. Start from [`new`](Self::new), or from the description of the store that
/// yours is built on, and set the fields that differ.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoreInfo {
    /// What errors and traces call it. It need not be a real path.
    pub name: Arc<Path>,
    /// Whether it takes writes and syncs.
    pub writable: bool,
    /// The length that it can be resized up to. `None` if its length is fixed.
    pub max_length: Option<u64>,
    /// Whether it can be removed.
    pub removable: bool,
    /// Which bytes these are. A pool refuses a second store of the same identity if either is
    /// written to, since their cached pages would disagree.
    pub identity: Option<Identity>,
    /// Boundaries that no transfer may cross.
    pub segments: Option<Segments>,
    /// Whether it was opened to bypass the kernel's cache.
    pub direct: bool,
    /// The device that it shares with other stores. `None` if it is a device by itself.
    pub device: Option<DeviceId>,
    /// What its device's reads are thought to cost, until some have been measured. Guess low rates:
    /// higher ones are found within a few round trips.
    pub first_guess: Option<Estimate>,
    /// The most transfers that it can work on at once. A stream keeps no more in flight, but
    /// several users together may, so a store must be able to queue the rest.
    pub max_depth: usize,
}

impl StoreInfo {
    /// A read-only store in one piece.
    pub fn new(name: impl AsRef<Path>) -> Self {
        Self {
            name: name.as_ref().into(),
            writable: false,
            max_length: None,
            removable: false,
            identity: None,
            segments: None,
            direct: false,
            device: None,
            first_guess: None,
            max_depth: 4096,
        }
    }

    /// Marks it as taking writes, syncs, and resizes to any length.
    #[must_use]
    pub fn writable(self) -> Self {
        Self { writable: true, max_length: Some(i64::MAX.cast_unsigned()), ..self }
    }

    /// The bytes that one transfer may cover, if it covers the one at `offset`.
    pub fn extent_around(&self, offset: u64) -> Range<u64> {
        self.segments.map_or(0..u64::MAX, |it| it.bytes_of(it.segment_at(offset)))
    }
}

/// How a store is cut into segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segments {
    /// How much longer the first segment is than the others.
    pub header_bytes: u64,
    /// The length of each of the others.
    pub bytes: NonZero<u64>,
}

impl Segments {
    pub(crate) fn segment_at(self, offset: u64) -> u64 {
        offset.saturating_sub(self.header_bytes) / self.bytes
    }

    pub(crate) fn bytes_of(self, segment: u64) -> Range<u64> {
        let end_of =
            |count: u64| count.saturating_mul(self.bytes.get()).saturating_add(self.header_bytes);
        let start = if segment == 0 { 0 } else { end_of(segment) };
        start..end_of(segment.saturating_add(1))
    }
}

/// Tells devices apart. Stores that have the same one compete for it, and are scheduled together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceId(DeviceKind);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum DeviceKind {
    /// By the number that the system gives it.
    Local(u64),
    Unique(Identity),
}

impl DeviceId {
    /// One that nothing else in this process has.
    pub fn unique() -> Self {
        Self(DeviceKind::Unique(Identity::unique()))
    }

    pub(crate) fn local(number: u64) -> Self {
        Self(DeviceKind::Local(number))
    }

    /// The system's numbers for a local device.
    pub(crate) fn major_and_minor(self) -> Option<(u32, u32)> {
        let DeviceKind::Local(number) = self.0 else { return None };
        Some((rustix::fs::major(number as _), rustix::fs::minor(number as _)))
    }
}

/// Tells stores apart, whatever they are called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    File(FileIdentity),
    Unique(u64),
}

impl Identity {
    /// One that nothing else in this process has.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(Kind::Unique(NEXT.fetch_add(1, Relaxed)))
    }
}

impl From<FileIdentity> for Identity {
    fn from(file: FileIdentity) -> Self {
        Self(Kind::File(file))
    }
}
