//! Why a store failed.

use std::{io, path::Path, sync::Arc};

/// A store's failure. A store of your own needs only [`Error::Io`], which `?` makes from an
/// [`io::Error`]; the pool adds the store's name and the block.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// The operation was tried, and failed.
    #[error(transparent)]
    Io(#[from] pageio::Error),
    /// A local file could not be opened, so nothing was tried.
    #[error("cannot open {}: {cause}", path.display())]
    Open { path: Arc<Path>, cause: pageio::Error },
    /// A local file's size contradicts its options.
    #[error("{}: {problem}", path.display())]
    Layout { path: Arc<Path>, problem: LayoutProblem },
    /// Another pool or process has a local file open.
    #[error("{} is locked by another pool or process", path.display())]
    Locked { path: Arc<Path> },
    /// A local file had to be opened again, and no name leads to it as it was.
    #[error("{} was deleted, replaced or changed while it was open", path.display())]
    Replaced { path: Arc<Path> },
    /// A local file's sync failed, so what the disk holds is unknown.
    #[error("cannot sync {}: {cause}", path.display())]
    Sync { path: Arc<Path>, cause: pageio::Error },
}

impl Error {
    pub(crate) fn new(kind: io::ErrorKind, message: impl Into<String>) -> Self {
        Self::Io(pageio::Error::new(kind, message))
    }

    pub(crate) fn unsupported(why: &str) -> Self {
        Self::new(io::ErrorKind::Unsupported, why)
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause.into())
    }
}

/// How a file's size contradicts its options.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LayoutProblem {
    /// The file ends inside its header.
    #[error("the file is shorter than its header")]
    ShortHeader,
    /// A segment has more pages than `segment_pages`.
    #[error("the segment is longer than the segment size")]
    LongSegment,
    /// A segment that is not the last has fewer pages than `segment_pages`.
    #[error("the segment is short or missing, yet a later one holds data")]
    ShortSegment,
    /// `segment_pages` is zero, or an offset would not fit in 63 bits.
    #[error("the header, segment or file size is out of range")]
    OutOfRange,
}

/// The result of an operation on a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;
