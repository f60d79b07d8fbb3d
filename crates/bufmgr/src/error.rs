//! Everything that can go wrong, by name.

use std::{io, ops::Range, path::Path, sync::Arc, time::Duration};

use pagestore::LayoutProblem;

/// What a hook returns to refuse a page.
pub type HookError = Box<dyn std::error::Error + Send + Sync>;

/// A failure of the pool. Its message includes its cause. For an attached store, `path` is its name.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
// With a narrow tag, a `Result` that holds a page is copied in pieces that stall the processor.
#[repr(u64)]
pub enum Error {
    /// The page size is not one that the pool supports.
    #[error("a page size of {bytes} bytes is not a power of two from 512 B to 64 KiB")]
    PageSize { bytes: usize },
    /// The memory budget gives no frame, or more than can be numbered.
    #[error("a pool of {bytes} bytes must hold from 1 to 2^30 pages of {page_size} bytes")]
    PoolSize { bytes: usize, page_size: usize },
    /// The system refused the pool's memory.
    #[error("cannot reserve {bytes} bytes of memory for the pool: {cause}")]
    Memory { bytes: usize, cause: pageio::Error },
    /// Filling the pool would get the process killed.
    #[error(
        "a pool of {bytes} bytes does not fit under this container's memory limit of {limit} bytes"
    )]
    MemoryLimit { bytes: usize, limit: u64 },
    /// The pool has no addresses set aside for that size.
    #[error(
        "the pool cannot grow to {bytes} bytes, since its builder's `max_memory` was {most} bytes"
    )]
    MaxMemory { bytes: usize, most: usize },
    /// The pages that must stay would leave a smaller pool no frame to read into.
    #[error(
        "the pool cannot shrink to {frames} frames while {held} are pinned or hold pages that may not be written"
    )]
    Shrink { frames: usize, held: usize },
    /// A resize would wait for the write whose hook has called it.
    #[error("a write hook may not resize the pool")]
    ResizeInHook,
    /// The I/O engine did not start.
    #[error(transparent)]
    Engine(pageio::Error),
    /// A file could not be opened.
    #[error("cannot open {}: {cause}", path.display())]
    Open { path: Arc<Path>, cause: pageio::Error },
    /// A file's size contradicts its options.
    #[error("{}: {problem}", path.display())]
    Layout { path: Arc<Path>, problem: LayoutProblem },
    /// A writable file must be open only once, or its two sets of cached pages would disagree.
    #[error("{} is already open in this pool, and a writable file can be open only once", path.display())]
    AlreadyOpen { path: Arc<Path> },
    /// Another pool or process has the file open, and one of the two would write to it.
    #[error("{} is locked by another pool or process", path.display())]
    Locked { path: Arc<Path> },
    /// The pool had given up a file's descriptor, and no name leads to the file as it was; or an
    /// object is no longer the version that was opened.
    #[error("{} was deleted, replaced or changed while it was open", path.display())]
    Replaced { path: Arc<Path> },
    /// A forked child has neither the pool's memory nor its threads.
    #[error("the pool belongs to the process that this one was forked from")]
    Forked,
    /// The operation would wait for the write whose hook has called it.
    #[error("a hook of {} may not flush, close, truncate or discard in that file", path.display())]
    InHook { path: Arc<Path> },
    /// The header could not be read or written.
    #[error("cannot transfer the header of {}: {cause}", path.display())]
    Header { path: Arc<Path>, cause: pageio::Error },
    /// The file was closed or dropped, or the page id comes from another pool.
    #[error("the file was closed or dropped, or belongs to another pool")]
    Closed,
    /// The file has no such block.
    #[error("block {block} is past the end of {}, which has {pages} pages", path.display())]
    PastEnd { path: Arc<Path>, block: u64, pages: u64 },
    /// A range of bytes runs backwards, or past the file's end.
    #[error("bytes {range:?} are not within {}, which has {bytes}", path.display())]
    Range { path: Arc<Path>, range: Range<u64>, bytes: u64 },
    /// The system refused the memory to copy a range of bytes into.
    #[error("bytes {range:?} of {} do not fit in memory; take them in pieces", path.display())]
    RangeTooLong { path: Arc<Path>, range: Range<u64> },
    /// The file ends before the page does. If that is no damage, open it with
    /// [`any_length`](crate::FileOptions::any_length).
    #[error("block {block} of {} is a partial page: the file ends after {bytes} of its bytes", path.display())]
    PartialPage { path: Arc<Path>, block: u64, bytes: usize },
    /// The device failed a read.
    #[error("cannot read block {block} of {}: {cause}", path.display())]
    Read { path: Arc<Path>, block: u64, cause: pageio::Error },
    /// The decode hook refused a page.
    #[error("block {block} of {} cannot be decoded: {cause}", path.display())]
    Decode { path: Arc<Path>, block: u64, cause: Arc<dyn std::error::Error + Send + Sync> },
    /// The verify hook refused a page.
    #[error("block {block} of {} failed verification: {cause}", path.display())]
    Verify { path: Arc<Path>, block: u64, cause: Arc<dyn std::error::Error + Send + Sync> },
    /// No frame became free in time.
    #[error(
        "all {frames} frames of the pool are pinned or hold pages that may not be written; waited {waited:.1?}"
    )]
    Exhausted { frames: usize, waited: Duration },
    /// The operation would take a page from under its user.
    #[error("block {block} of {} is pinned", path.display())]
    Pinned { path: Arc<Path>, block: u64 },
    /// The operation would lose a change.
    #[error("block {block} of {} has changes that were neither flushed nor discarded", path.display())]
    Dirty { path: Arc<Path>, block: u64 },
    /// A no-steal file has as many dirty pages as it may.
    #[error("{} has reached its limit of {limit} dirty pages; flush or discard some", path.display())]
    DirtyLimit { path: Arc<Path>, limit: usize },
    /// A thread panicked while it changed the page, which is unusable until it is discarded.
    #[error("block {block} of {} was left half changed by a panic; discard it", path.display())]
    Poisoned { path: Arc<Path>, block: u64 },
    /// The log-before-data hook refused a write. The page is still dirty.
    #[error("block {block} of {} may not be written: {cause}", path.display())]
    BeforeWrite { path: Arc<Path>, block: u64, cause: Arc<dyn std::error::Error + Send + Sync> },
    /// A hook panicked in the background, or while a dropped file was being saved.
    #[error("a hook of {} panicked", path.display())]
    HookPanicked { path: Arc<Path> },
    /// The device failed a write. The page is still dirty.
    #[error("cannot write block {block} of {}: {cause}", path.display())]
    Write { path: Arc<Path>, block: u64, cause: pageio::Error },
    /// A file could not be grown or shortened.
    #[error("cannot resize {}: {cause}", path.display())]
    Resize { path: Arc<Path>, cause: pageio::Error },
    /// A file could not be removed.
    #[error("cannot remove {}: {cause}", path.display())]
    Remove { path: Arc<Path>, cause: pageio::Error },
    /// A file was dropped since the last checkpoint, and not all of its changes could be saved.
    #[error("{} was dropped, and its changes were not all saved ({pages} dirty pages were left): {cause}", path.display())]
    Lost { path: Arc<Path>, pages: u64, cause: Arc<Error> },
    /// A sync failed, so what the disk holds is unknown. All later I/O on the file fails alike.
    #[error("cannot sync {}, so earlier writes may be lost: {cause}", path.display())]
    Sync { path: Arc<Path>, cause: pageio::Error },
}

impl Error {
    /// The class of the failure: the system's or the store's own, where one of them is the cause.
    pub fn kind(&self) -> io::ErrorKind {
        use io::ErrorKind as Kind;
        match self {
            Self::Engine(cause)
            | Self::Open { cause, .. }
            | Self::Header { cause, .. }
            | Self::Read { cause, .. }
            | Self::Write { cause, .. }
            | Self::Resize { cause, .. }
            | Self::Remove { cause, .. }
            | Self::Sync { cause, .. } => match cause.kind() {
                // The pool has already tried again, and `read_exact` would go on for ever.
                Kind::Interrupted | Kind::WouldBlock => Kind::Other,
                kind => kind,
            },
            Self::Lost { cause, .. } => cause.kind(),
            Self::PageSize { .. } | Self::PoolSize { .. } => Kind::InvalidInput,
            Self::Range { range, .. } if range.start > range.end => Kind::InvalidInput,
            Self::Range { .. } | Self::PastEnd { .. } | Self::PartialPage { .. } => {
                Kind::UnexpectedEof
            }
            Self::Layout { .. }
            | Self::Decode { .. }
            | Self::Verify { .. }
            | Self::Poisoned { .. } => Kind::InvalidData,
            Self::Memory { .. }
            | Self::MemoryLimit { .. }
            | Self::RangeTooLong { .. }
            | Self::Exhausted { .. } => Kind::OutOfMemory,
            Self::AlreadyOpen { .. } | Self::Locked { .. } | Self::Pinned { .. } => {
                Kind::ResourceBusy
            }
            Self::Replaced { .. } => Kind::StaleNetworkFileHandle,
            _ => Kind::Other,
        }
    }

    /// A store's failure, where `plain` says what was being done if the store does not.
    pub(crate) fn from_store(
        error: pagestore::Error,
        plain: impl FnOnce(pageio::Error) -> Self,
    ) -> Self {
        match error {
            pagestore::Error::Io(cause) => plain(cause),
            pagestore::Error::Open { path, cause } => Self::Open { path, cause },
            pagestore::Error::Layout { path, problem } => Self::Layout { path, problem },
            pagestore::Error::Locked { path } => Self::Locked { path },
            pagestore::Error::Replaced { path } => Self::Replaced { path },
            pagestore::Error::Sync { path, cause } => Self::Sync { path, cause },
        }
    }
}

/// Keeps the message and the [kind](Error::kind). [`io::Error::downcast`] gives the error back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}

/// The result of a pool operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;
