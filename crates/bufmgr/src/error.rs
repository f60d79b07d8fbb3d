//! Everything that can go wrong, by name.

use std::{path::Path, sync::Arc, time::Duration};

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
    /// The pool had given up a file's descriptor, and no name leads to the file as it was.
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
    /// The file ends before the page does.
    #[error("block {block} of {} is a partial page: the file ends after {bytes} of its bytes", path.display())]
    PartialPage { path: Arc<Path>, block: u64, bytes: usize },
    /// The device failed a read.
    #[error("cannot read block {block} of {}: {cause}", path.display())]
    Read { path: Arc<Path>, block: u64, cause: pageio::Error },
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
    /// A hook panicked while a dropped file was being saved.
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

/// The result of a pool operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;
