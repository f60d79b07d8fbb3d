//! What a heap needs from the engine's transaction manager.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::format::tuple::{TupleHeader, info};
use crate::{HookError, MultiXactId, Tuple, Xid};

/// What has become of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Running or prepared; or a subtransaction, not rolled back, of one that is.
    InProgress,
    /// Committed.
    Committed,
    /// Rolled back, or lost in a crash.
    Aborted,
}

/// The engine's knowledge of transactions.
///
/// On a writable heap these methods may run under a page's latch, so they must not read that heap.
pub trait Transactions: Send + Sync {
    /// What has become of `xid`. Asked only for normal ids whose tuple has no hint.
    fn status(&self, xid: Xid) -> Result<Status, HookError>;

    /// The member of `multi` that updates or deletes the row, if there is one. Not asked when the
    /// tuple says that all members only lock it. This crate never writes a multixact.
    fn updater(&self, multi: MultiXactId) -> Result<Option<Xid>, HookError> {
        Err(format!("the members of multixact {} are not known", multi.0).into())
    }

    /// Whether some member of `multi` may still be running. Asked only before a row that it has
    /// locked is changed or pruned.
    fn is_held(&self, multi: MultiXactId) -> Result<bool, HookError> {
        let _ = multi;
        Ok(true)
    }

    /// The top-level transaction that `xid` is part of.
    fn top_level(&self, xid: Xid) -> Result<Xid, HookError> {
        Ok(xid)
    }

    /// An id such that every transaction before it has ended, and had ended for every snapshot
    /// that exists or will. Rows that those deleted can be pruned. `None` keeps them all.
    fn horizon(&self) -> Option<Xid> {
        None
    }
}

/// Sees each row version that a scan examines, so that an engine can track the conflicts of
/// serializable transactions. Scans without one run loops that have no trace of it.
///
/// On a writable heap it may run under a page's latch, so it must not read that heap.
pub trait SerializableHook: Send + Sync {
    /// The scan examined `tuple`, and its snapshot does or does not see it.
    fn examined(&self, tuple: Tuple<'_>, visible: bool) -> Result<(), HookError>;

    /// An index-only scan is returning rows of all-visible page `block` without reading it.
    fn skipped_page(&self, block: u32) -> Result<(), HookError>;
}

/// A transaction that writes, and the command that it has reached. The engine gives out the id,
/// and commits or aborts it by changing what [`Transactions::status`] says. It must be a top-level
/// id: subtransactions' rows can be read, but not written.
#[derive(Debug)]
pub struct Transaction {
    pub(crate) xid: Xid,
    pub(crate) command: u32,
    pub(crate) pairs: CommandPairs,
}

impl Transaction {
    /// The transaction `xid`, at its first command.
    ///
    /// # Panics
    /// If `xid` is not [normal](Xid::is_normal).
    pub fn new(xid: Xid) -> Transaction {
        assert!(xid.is_normal(), "{xid} is a reserved transaction id");
        Transaction { xid, command: 0, pairs: CommandPairs::default() }
    }

    /// The transaction's id.
    pub fn xid(&self) -> Xid {
        self.xid
    }

    /// Ends a command: snapshots taken [`within`](crate::Snapshot::within) this transaction from
    /// now on see its changes so far.
    ///
    /// # Panics
    /// After 2³² − 1 commands.
    pub fn next_command(&mut self) {
        self.command = self.command.checked_add(1).expect("too many commands in one transaction");
    }
}

/// A tuple has room for one command number. When one transaction both writes and deletes it, that
/// field holds an index into this table of the two.
#[derive(Clone, Debug, Default)]
pub(crate) struct CommandPairs(Arc<Mutex<PairTable>>);

#[derive(Debug, Default)]
struct PairTable {
    pairs: Vec<Commands>,
    indexes: HashMap<Commands, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Commands {
    pub inserted: u32,
    pub deleted: u32,
}

impl CommandPairs {
    pub fn index_of(&self, commands: Commands) -> u32 {
        let PairTable { pairs, indexes } =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *indexes.entry(commands).or_insert_with(|| {
            pairs.push(commands);
            pairs.len() as u32 - 1
        })
    }

    /// The commands in a tuple that the table's transaction wrote, deleted, or both.
    pub fn commands(&self, header: &TupleHeader) -> Result<Commands, HookError> {
        let stored = header.command.get();
        if !header.has(info::COMMAND_PAIR) {
            return Ok(Commands { inserted: stored, deleted: stored });
        }
        let table = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let commands = table.pairs.get(stored as usize).copied();
        Ok(commands.ok_or("a row was changed through another Transaction with the same id")?)
    }
}
