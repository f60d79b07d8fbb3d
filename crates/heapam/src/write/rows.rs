//! Insert, delete and update.

use zerocopy::{FromBytes, IntoBytes};

use super::change::{TUPLE_HEADER_SIZE, vacancy};
use super::journal::{Latched, Pins};
use crate::format::aligned;
use crate::format::slotted::{Header, POINTER_SIZE};
use crate::format::tuple::{TupleHeader, encode_tuple, info, shape};
use crate::raw::{Item, PageError};
use crate::visibility::snapshot::Outcome;
use crate::visibility::transactions::Commands;
use crate::{
    Change, Damage, Edit, Error, HookError, Snapshot, Table, Tid, Transaction, Tuple, Value, Xid,
};

/// Why an update could not be HOT.
enum NotHot {
    KeysChanged,
    /// With the oldest transaction whose end may have left something to prune.
    NoRoom(Xid),
}

/// A transaction at work on one row.
struct Writer<'a> {
    table: &'a Table,
    transaction: &'a Transaction,
    /// Sees what has committed by now, whatever the transaction's own scans see.
    now: Snapshot,
}

impl Table {
    /// Adds a row.
    pub fn insert(&self, transaction: &Transaction, row: &[Value<'_>]) -> Result<Tid, Error> {
        let mut tuple = self.new_tuple(transaction, row, 0)?;
        self.place(row, &mut tuple, None)
    }

    /// Deletes the row version at `tid`.
    pub fn delete(&self, transaction: &Transaction, tid: Tid) -> Result<(), Error> {
        let writer = Writer::new(self, transaction);
        let pins = self.pin_row(tid)?;
        let latched = self.latch(&[&pins])?;
        let edit = writer.retire(writer.claim(&latched, tid)?, tid, shape::KEYS_UPDATED)?;
        latched.commit(&[edit])
    }

    /// Replaces the row version at `tid`, and says where the new one is.
    ///
    /// The update is HOT, and needs no index entry, if it changes no indexed column and the new
    /// version fits on the old one's page, which is pruned to make room if that can help.
    pub fn update(
        &self,
        transaction: &Transaction,
        tid: Tid,
        row: &[Value<'_>],
    ) -> Result<Tid, Error> {
        let writer = Writer::new(self, transaction);
        let mut tuple = self.new_tuple(transaction, row, info::FROM_UPDATE)?;
        let pins = self.pin_row(tid)?;
        let mut hot = writer.update_hot(&pins, tid, &mut tuple)?;
        if matches!(hot, Err(NotHot::NoRoom(xid)) if xid.is_normal() && writer.now.is_settled(xid))
        {
            self.prune_page(tid.block)?;
            hot = writer.update_hot(&pins, tid, &mut tuple)?;
        }
        hot.or_else(|_| self.place(row, &mut tuple, Some((&writer, &pins, tid))))
    }

    fn pin_row(&self, tid: Tid) -> Result<Pins, Error> {
        if tid.block >= self.heap.page_count() || tid.slot == 0 {
            return Err(Error::NoSuchRow(tid));
        }
        self.pin(tid.block)
    }

    fn new_tuple(
        &self,
        transaction: &Transaction,
        row: &[Value<'_>],
        info: u16,
    ) -> Result<Vec<u8>, Error> {
        let mut tuple = Vec::with_capacity(256);
        encode_tuple(&self.schema, row, &mut tuple)?;
        let header = TupleHeader::of_mut(&mut tuple);
        header.xmin.set(transaction.xid.0);
        header.command.set(transaction.command);
        header.info |= info;
        Ok(tuple)
    }

    /// Stores a tuple that needs index entries, on its predecessor's page if that has room.
    fn place(
        &self,
        row: &[Value<'_>],
        tuple: &mut [u8],
        predecessor: Option<(&Writer<'_>, &Pins, Tid)>,
    ) -> Result<Tid, Error> {
        for index in &self.indexes {
            let refused =
                |cause: HookError| Error::Unindexable { index: index.name(), cause: cause.into() };
            index.accepts(row).map_err(refused)?;
        }
        let size = aligned(tuple.len());
        let mut first_choice = predecessor.map(|(.., old)| old.block);
        let tid = loop {
            let block = first_choice.take().map_or_else(|| self.find_room(size), Ok)?;
            let pins = self.pin(block)?;
            let latched = self.latch(&[&pins, predecessor.map_or(&pins, |(_, pins, _)| pins)])?;
            let (slot, room) = vacancy(latched.page(block)?);
            if room < size {
                drop(latched);
                self.space().note(block, room);
                continue;
            }
            let tid = Tid::new(block, slot);
            let insert = insertion(tuple, tid);
            match predecessor {
                None => latched.commit(&[insert])?,
                Some((writer, _, old)) => {
                    let retire =
                        writer.retire(writer.claim(&latched, old)?, tid, shape::KEYS_UPDATED)?;
                    latched.commit(&[retire, insert])?;
                }
            }
            self.space().note(block, (room - size).saturating_sub(POINTER_SIZE));
            break tid;
        };
        for index in &self.indexes {
            let lost = |cause: HookError| Error::MustAbort {
                index: index.name(),
                tid,
                cause: cause.into(),
            };
            index.insert(row, tid).map_err(lost)?;
        }
        Ok(tid)
    }

    fn has_same_keys(&self, old: Tuple<'_>, new: Tuple<'_>) -> Result<bool, Damage> {
        for field in &self.indexed {
            if field.get(old)? != field.get(new)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn insertion(tuple: &mut [u8], tid: Tid) -> Edit<'_> {
    TupleHeader::of_mut(tuple).next = tid.to_bytes();
    Edit { block: tid.block, change: Change::Insert { slot: tid.slot, tuple } }
}

impl<'a> Writer<'a> {
    fn new(table: &'a Table, transaction: &'a Transaction) -> Self {
        let now = Snapshot::latest(table.transactions.clone()).within(transaction);
        Writer { table, transaction, now }
    }

    fn update_hot(
        &self,
        pins: &Pins,
        tid: Tid,
        tuple: &mut [u8],
    ) -> Result<Result<Tid, NotHot>, Error> {
        let table = self.table;
        let latched = table.latch(&[pins])?;
        let old = self.claim(&latched, tid)?;
        let page = latched.page(tid.block)?;
        let (slot, room) = vacancy(page);
        if room < aligned(tuple.len()) {
            return Ok(Err(NotHot::NoRoom(Xid(Header::of(page.0.bytes()).prune_xid.get()))));
        }
        let new = Tid::new(tid.block, slot);
        let same_keys = table.has_same_keys(old, Tuple::new(tuple, new));
        if !same_keys.map_err(|damage| table.heap.damaged(damage))? {
            return Ok(Err(NotHot::KeysChanged));
        }
        TupleHeader::of_mut(tuple).shape |= shape::HEAP_ONLY;
        let retire = self.retire(old, new, shape::HOT_UPDATED)?;
        latched.commit(&[retire, insertion(tuple, new)])?;
        Ok(Ok(new))
    }

    /// The tuple at `tid`, if it is a row's live version and nobody else holds it.
    fn claim<'p>(&self, latched: &'p Latched<'_>, tid: Tid) -> Result<Tuple<'p>, Error> {
        let item = latched.page(tid.block)?.item(tid.slot);
        let Item::Tuple(tuple) = item.map_err(|damage| self.table.heap.damaged(damage))? else {
            return Err(Error::NoSuchRow(tid));
        };
        let header = tuple.header();
        let failed = |cause| self.hook_failed(tid, cause);
        if !matches!(self.now.inserter(header).map_err(failed)?, Outcome::Seen | Outcome::Own) {
            return Err(Error::NoSuchRow(tid));
        }
        match self.now.deleter(header).map_err(failed)? {
            Some((_, Outcome::Own)) => Err(Error::NoSuchRow(tid)),
            Some((by, Outcome::Seen | Outcome::Unseen)) => {
                let successor = Some(Tid::from_bytes(header.next)).filter(|&next| next != tid);
                Err(Error::Conflict { tid, by, successor })
            }
            _ if self.now.is_locked(header).map_err(failed)? => {
                Err(Error::Conflict { tid, by: tuple.xmax(), successor: None })
            }
            _ => Ok(tuple),
        }
    }

    /// The edit that ends `old`. `next` is its successor, or itself.
    fn retire(&self, old: Tuple<'_>, next: Tid, kind: u16) -> Result<Edit<'static>, Error> {
        let Transaction { xid, command, pairs } = self.transaction;
        let failed = |cause| self.hook_failed(old.tid(), cause);
        let mut bytes = [0; TUPLE_HEADER_SIZE];
        bytes.copy_from_slice(old.header().as_bytes());
        let header = TupleHeader::mut_from_bytes(&mut bytes).expect("it has the header's size");
        header.info &= !(info::XMAX_BITS | info::COMMAND_PAIR);
        header.command.set(*command);
        if self.now.inserter(old.header()).map_err(failed)? == Outcome::Own {
            let inserted = pairs.commands(old.header()).map_err(failed)?.inserted;
            header.command.set(pairs.index_of(Commands { inserted, deleted: *command }));
            header.info |= info::COMMAND_PAIR;
        }
        header.xmax.set(xid.0);
        header.shape = header.shape & !(shape::HOT_UPDATED | shape::KEYS_UPDATED) | kind;
        header.next = next.to_bytes();
        let Tid { block, slot } = old.tid();
        Ok(Edit { block, change: Change::Retire { slot, header: bytes } })
    }

    fn hook_failed(&self, tid: Tid, cause: HookError) -> Error {
        PageError::Hook(cause).in_file(self.table.heap.path(), tid.block)
    }
}
