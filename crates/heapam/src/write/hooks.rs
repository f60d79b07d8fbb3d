//! What a table needs from the engine's log and from its indexes.

use crate::{Edit, HookError, PAGE_SIZE, Tid, Value};

/// A position in the engine's log. Later records have greater ones, and all are above 0.
///
/// They must also be above every one in the table's pages, such as those that PostgreSQL or an
/// earlier log wrote. [`Table::redo`](crate::Table::redo) skips a record that is not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lsn(pub u64);

/// A page as it is before a [`Record`]'s edits.
#[derive(Clone, Copy, Debug)]
pub struct PageImage<'a> {
    /// Which page.
    pub block: u32,
    /// The record that last changed it.
    pub lsn: Lsn,
    /// Its bytes.
    pub bytes: &'a [u8; PAGE_SIZE],
}

/// One insert, delete, update or pruning of a page, about to be made.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// What [`Table::redo`](crate::Table::redo) needs to make it again.
    pub edits: &'a [Edit<'a>],
    /// The one or two pages that it changes. To survive torn writes, log the image of each whose
    /// `lsn` is from before the last checkpoint, for [`Table::restore_page`](crate::Table::restore_page).
    pub pages: &'a [PageImage<'a>],
}

/// The engine's write-ahead log.
pub trait Log: Send + Sync {
    /// Adds a record. It runs under the latches of the record's pages, so it must not use the
    /// pool. If it fails, the change is not made.
    fn append(&self, record: Record<'_>) -> Result<Lsn, HookError>;

    /// Makes the log durable up to and including `lsn`, before a page is written. Any use of the
    /// pool may come to call it.
    fn flush(&self, lsn: Lsn) -> Result<(), HookError>;
}

/// No log, for a table that need not survive a crash.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unlogged;

impl Log for Unlogged {
    fn append(&self, _: Record<'_>) -> Result<Lsn, HookError> {
        Ok(Lsn(0))
    }

    fn flush(&self, _: Lsn) -> Result<(), HookError> {
        Ok(())
    }
}

/// An index of a table. Every new row version needs an entry in each, unless it is a HOT update:
/// one that stays on its page and changes no index's columns. No latch is held during a call.
pub trait Index: Send + Sync {
    /// What to call it in an error.
    fn name(&self) -> String;

    /// The table's columns, from 0, that its entries depend on.
    fn columns(&self) -> &[usize];

    /// Whether it can take an entry for `row`. Asked of all indexes before anything changes.
    fn accepts(&self, row: &[Value<'_>]) -> Result<(), HookError>;

    /// Adds the entry for `row`, which it has accepted and which is now at `tid`.
    fn insert(&self, row: &[Value<'_>], tid: Tid) -> Result<(), HookError>;
}
