//! What can go wrong, in this crate and in the index crates above it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Tid, Xid};

/// What an engine's hooks fail with.
pub type HookError = Box<dyn std::error::Error + Send + Sync>;

/// Bytes that break the format. [`in_file`](Self::in_file) makes an [`Error`] of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The page, counted from the start of the relation.
    pub block: u32,
    /// The slot, if only one item is at fault.
    pub slot: Option<u16>,
    /// What is wrong.
    pub problem: &'static str,
}

impl Damage {
    /// Damage to page `block` as a whole.
    #[cold]
    #[inline]
    pub fn page(block: u32, problem: &'static str) -> Damage {
        Damage { block, slot: None, problem }
    }

    /// Damage to one item.
    #[cold]
    #[inline]
    pub fn at(tid: Tid, problem: &'static str) -> Damage {
        Damage { block: tid.block, slot: Some(tid.slot), problem }
    }

    /// The error for this damage in the relation at `path`.
    #[cold]
    pub fn in_file(self, path: &Path) -> Error {
        Error::Damaged { path: path.to_owned(), damage: self }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "block {} is damaged", self.block)?;
        if let Some(slot) = self.slot {
            write!(f, " at slot {slot}")?;
        }
        write!(f, ": {}", self.problem)
    }
}

impl std::error::Error for Damage {}

/// Why an operation on a heap or an index failed. Each message is whole: it includes its cause.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The pool could not open a file, or read, verify or write a page.
    #[error(transparent)]
    Pool(#[from] bufmgr::Error),
    /// A page breaks the format.
    #[error("{}: {damage}", path.display())]
    Damaged {
        /// The relation's first file.
        path: PathBuf,
        /// Where, and what.
        damage: Damage,
    },
    /// One of the engine's hooks failed, or a key could not be compared.
    #[error("{}: block {block}: {cause}", path.display())]
    Hook {
        /// The relation's first file.
        path: PathBuf,
        /// The page that was being read or changed.
        block: u32,
        /// What the hook said.
        cause: Arc<dyn std::error::Error + Send + Sync>,
    },
    /// A file could not be found, created, written or published.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: Arc<std::io::Error>,
    },
    /// The arguments do not fit the table or the index. Nothing was changed.
    #[error("{0}")]
    Invalid(String),
    /// A row or key is too large for a page. Nothing was changed.
    #[error("a tuple of {size} bytes or more is over the limit of {limit}")]
    TooLarge {
        /// At least this many bytes were needed.
        size: usize,
        /// The most that fits.
        limit: usize,
    },
    /// The transaction has no live row here to update or delete. Nothing was changed.
    #[error("there is no live row at {0}")]
    NoSuchRow(Tid),
    /// Another transaction has changed or locked the row. Nothing was changed.
    #[error("the row at {tid} was changed or locked by transaction {by}")]
    Conflict {
        /// The row.
        tid: Tid,
        /// The other transaction, which is running or has committed; or a multixact of lockers.
        by: Xid,
        /// The version that replaced it, if it was updated.
        successor: Option<Tid>,
    },
    /// The change needs an entry that an index cannot take. Nothing was changed.
    #[error("the change needs a new entry in index {index}, which cannot take it: {cause}")]
    Unindexable {
        /// The index's name.
        index: String,
        /// Its reason.
        cause: Arc<dyn std::error::Error + Send + Sync>,
    },
    /// An index failed to store an entry that it had accepted. The transaction must abort.
    #[error("index {index} lost the entry for {tid}, so the transaction must abort: {cause}")]
    MustAbort {
        /// The index's name.
        index: String,
        /// The tuple that has no entry.
        tid: Tid,
        /// Its reason.
        cause: Arc<dyn std::error::Error + Send + Sync>,
    },
}

impl Error {
    pub(crate) fn too_many_pages() -> Error {
        Error::invalid("a relation has at most 4,294,967,295 pages")
    }

    pub(crate) fn io(path: &Path, cause: std::io::Error) -> Error {
        Error::Io { path: path.to_owned(), cause: Arc::new(cause) }
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Error {
        Error::Invalid(message.into())
    }
}

/// Why work on one page's bytes failed. It lacks only the file's name to be an [`Error`].
#[derive(Debug, thiserror::Error)]
pub enum PageError {
    /// The page breaks the format.
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// A hook failed.
    #[error("{0}")]
    Hook(HookError),
}

impl PageError {
    /// The error for this failure on page `block` of the relation at `path`.
    #[cold]
    pub fn in_file(self, path: &Path, block: u32) -> Error {
        match self {
            PageError::Damaged(damage) => damage.in_file(path),
            PageError::Hook(cause) => {
                Error::Hook { path: path.to_owned(), block, cause: cause.into() }
            }
        }
    }
}
