//! MVCC snapshots.

use std::sync::Arc;

use super::transactions::CommandPairs;
use crate::format::tuple::{TupleHeader, info};
use crate::{HookError, MultiXactId, Status, Transaction, Transactions, Xid};

/// Which transactions' changes a scan sees. Cheap to clone.
#[derive(Clone)]
pub struct Snapshot(Arc<View>);

#[derive(Clone)]
struct View {
    transactions: Arc<dyn Transactions>,
    sight: Sight,
    own: Option<Own>,
    horizon: Option<Xid>,
}

/// Which committed transactions a snapshot sees.
#[derive(Clone)]
enum Sight {
    /// Those that had ended at one moment.
    At(Moment),
    /// Whatever has committed when it looks.
    Latest,
    /// All of them, and none has this id or a later one.
    Stopped { next: Xid },
    /// It asks after none, and sees every version that is not marked as aborted.
    Versions,
}

#[derive(Clone)]
struct Moment {
    oldest_running: Xid,
    next: Xid,
    /// Sorted as plain numbers.
    running: Arc<[u32]>,
}

#[derive(Clone)]
struct Own {
    xid: Xid,
    command: u32,
    pairs: CommandPairs,
}

/// What a snapshot makes of a tuple.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Visible,
    Invisible,
    /// No snapshot sees it, and none will.
    Dead,
}

/// What a snapshot makes of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Committed before the snapshot.
    Seen,
    /// Had not ended at the time.
    Unseen,
    Aborted,
    /// The snapshot's own, so that the command decides.
    Own,
}

struct NoTransactions;

impl Transactions for NoTransactions {
    fn status(&self, xid: Xid) -> Result<Status, HookError> {
        Err(format!("a snapshot of frozen rows cannot tell what became of transaction {xid}")
            .into())
    }
}

impl Snapshot {
    /// The snapshot of a moment when `next` was the first id not yet given out, and the top-level
    /// transactions in `running` had not ended.
    pub fn new(
        transactions: Arc<dyn Transactions>,
        next: Xid,
        running: impl IntoIterator<Item = Xid>,
    ) -> Snapshot {
        let mut running: Vec<u32> = running.into_iter().map(|xid| xid.0).collect();
        running.sort_unstable();
        let older = |oldest, &xid| if Xid(xid).precedes(oldest) { Xid(xid) } else { oldest };
        let oldest_running = running.iter().fold(next, older);
        let moment = Moment { oldest_running, next, running: running.into() };
        Snapshot::at(transactions, Sight::At(moment))
    }

    /// Sees every transaction that has committed. For data that nobody is changing, such as a
    /// stopped cluster's: beside writers, a scan could see part of a transaction.
    pub fn latest(transactions: Arc<dyn Transactions>) -> Snapshot {
        Snapshot::at(transactions, Sight::Latest)
    }

    /// As [`latest`](Self::latest), for an engine that stopped when `next` was the first id not yet
    /// given out. A row that is marked as committed by that id or a later one is an error: its
    /// page is of a later time than the engine's other files.
    pub fn stopped(transactions: Arc<dyn Transactions>, next: Xid) -> Snapshot {
        Snapshot::at(transactions, Sight::Stopped { next })
    }

    /// Sees every version, deleted ones too, unless its insert is marked as aborted. For the chunks
    /// of out-of-line values: the row that points at a value decides whether it is visible.
    pub fn every_version() -> Snapshot {
        Snapshot::at(Arc::new(NoTransactions), Sight::Versions)
    }

    /// For a table as the [bulk loader](crate::HeapLoader) left it. A row whose fate depends on a
    /// transaction's status is an error.
    pub fn frozen() -> Snapshot {
        Snapshot::latest(Arc::new(NoTransactions))
    }

    fn at(transactions: Arc<dyn Transactions>, sight: Sight) -> Snapshot {
        let horizon = transactions.horizon();
        Snapshot(Arc::new(View { transactions, sight, own: None, horizon }))
    }

    /// This snapshot, but also seeing what `transaction` did before its current command.
    pub fn within(&self, transaction: &Transaction) -> Snapshot {
        let Transaction { xid, command, ref pairs } = *transaction;
        let own = Some(Own { xid, command, pairs: pairs.clone() });
        Snapshot(Arc::new(View { own, ..View::clone(&self.0) }))
    }

    /// The verdict on a tuple, and whether it holds for every tuple with the same ids and hints.
    pub(crate) fn verdict(&self, header: &TupleHeader) -> Result<(Verdict, bool), HookError> {
        if matches!(self.0.sight, Sight::Versions) {
            let is_aborted = match header.info.get() & info::XMIN_FROZEN {
                0 => header.xmin.get() == Xid::INVALID.0,
                hints => hints == info::XMIN_ABORTED,
            };
            return Ok((if is_aborted { Verdict::Dead } else { Verdict::Visible }, true));
        }
        let inserter = self.inserter(header)?;
        match inserter {
            Outcome::Aborted => return Ok((Verdict::Dead, true)),
            Outcome::Unseen => return Ok((Verdict::Invisible, true)),
            Outcome::Own if !self.own_steps(header)?.0 => return Ok((Verdict::Invisible, false)),
            Outcome::Own | Outcome::Seen => {}
        }
        let verdict = match self.deleter(header)? {
            None | Some((_, Outcome::Aborted | Outcome::Unseen)) => Verdict::Visible,
            Some((xid, Outcome::Seen)) if self.is_settled(xid) => Verdict::Dead,
            Some((_, Outcome::Seen)) => Verdict::Invisible,
            Some((_, Outcome::Own)) => {
                let deleted = self.own_steps(header)?.1;
                return Ok((if deleted { Verdict::Invisible } else { Verdict::Visible }, false));
            }
        };
        Ok((verdict, inserter != Outcome::Own))
    }

    /// Whether the own transaction's insert, and its delete, came before the snapshot's command.
    fn own_steps(&self, header: &TupleHeader) -> Result<(bool, bool), HookError> {
        let own = self.0.own.as_ref().expect("only a snapshot within a transaction has its own");
        let commands = own.pairs.commands(header)?;
        Ok((commands.inserted < own.command, commands.deleted < own.command))
    }

    /// Whether every snapshot agrees that `xid` has ended.
    pub(crate) fn is_settled(&self, xid: Xid) -> bool {
        !xid.is_normal() || self.0.horizon.is_some_and(|horizon| xid.precedes(horizon))
    }

    pub(crate) fn inserter(&self, header: &TupleHeader) -> Result<Outcome, HookError> {
        let xid = Xid(header.xmin.get());
        match header.info.get() & info::XMIN_FROZEN {
            info::XMIN_FROZEN => Ok(Outcome::Seen),
            info::XMIN_ABORTED => Ok(Outcome::Aborted),
            info::XMIN_COMMITTED => self.committed(xid),
            _ if header.has(info::MOVED) => {
                Err("a row is damaged, or was moved by a VACUUM FULL before PostgreSQL 9.0".into())
            }
            _ => self.outcome(xid),
        }
    }

    /// The transaction that deleted or replaced the tuple, or tried to.
    pub(crate) fn deleter(
        &self,
        header: &TupleHeader,
    ) -> Result<Option<(Xid, Outcome)>, HookError> {
        let Some(xid) = self.deleter_id(header)? else { return Ok(None) };
        let hinted = header.has(info::XMAX_COMMITTED) && !header.has(info::XMAX_MULTI);
        Ok(Some((xid, if hinted { self.committed(xid)? } else { self.outcome(xid)? })))
    }

    pub(crate) fn deleter_id(&self, header: &TupleHeader) -> Result<Option<Xid>, HookError> {
        let xmax = header.xmax.get();
        if header.has(info::XMAX_VOID) || xmax == 0 || header.is_only_locked() {
            Ok(None)
        } else if header.has(info::XMAX_MULTI) {
            self.0.transactions.updater(MultiXactId(xmax))
        } else {
            Ok(Some(Xid(xmax)))
        }
    }

    /// Whether another transaction still holds a lock on the tuple.
    pub(crate) fn is_locked(&self, header: &TupleHeader) -> Result<bool, HookError> {
        let xmax = header.xmax.get();
        if header.has(info::XMAX_VOID) || xmax == 0 {
            Ok(false)
        } else if header.has(info::XMAX_MULTI) {
            self.0.transactions.is_held(MultiXactId(xmax))
        } else {
            Ok(header.is_only_locked() && self.outcome(Xid(xmax))? == Outcome::Unseen)
        }
    }

    fn outcome(&self, xid: Xid) -> Result<Outcome, HookError> {
        if !xid.is_normal() {
            return Ok(if xid == Xid::INVALID { Outcome::Aborted } else { Outcome::Seen });
        }
        let transactions = &self.0.transactions;
        Ok(match (transactions.status(xid)?, &self.0.own) {
            (Status::Committed, _) => self.committed(xid)?,
            (Status::Aborted, _) => Outcome::Aborted,
            (Status::InProgress, Some(own)) if transactions.top_level(xid)? == own.xid => {
                Outcome::Own
            }
            (Status::InProgress, _) => Outcome::Unseen,
        })
    }

    fn committed(&self, xid: Xid) -> Result<Outcome, HookError> {
        let moment = match &self.0.sight {
            Sight::At(moment) => moment,
            &Sight::Stopped { next } if xid.is_normal() && !xid.precedes(next) => {
                return Err(from_a_later_time(xid, next));
            }
            Sight::Latest | Sight::Stopped { .. } | Sight::Versions => return Ok(Outcome::Seen),
        };
        if xid.precedes(moment.oldest_running) {
            return Ok(Outcome::Seen);
        }
        let top_level = self.0.transactions.top_level(xid)?;
        Ok(if self.0.own.as_ref().is_some_and(|own| own.xid == top_level) {
            Outcome::Own
        } else if xid.precedes(moment.next) && moment.running.binary_search(&top_level.0).is_err() {
            Outcome::Seen
        } else {
            Outcome::Unseen
        })
    }
}

#[cold]
fn from_a_later_time(xid: Xid, next: Xid) -> HookError {
    format!(
        "a row is marked as committed by transaction {xid}, but the next to begin is {next}: the \
         files do not belong together"
    )
    .into()
}
