//! Pages that are ready to be compacted, and the usual way of compacting them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bufmgr::WritePolicy;
use heapam::raw::MAX_SLOTS;
use heapam::relation::{self, HEADER_SIZE, LinePointer, POINTER_SIZE, State, aligned};
use heapam::{
    Change, Column, Fate, HeapLoader, HookError, LoadOptions, Log, Lsn, PAGE_SIZE, Record, Schema,
    Status, Table, TableOptions, Transaction, Transactions, Value, Xid,
};

use crate::{data, subject};

/// A page's bytes.
pub type Page = [u8; PAGE_SIZE];

/// Pages in each case: too many for the CPU to learn their branches, few enough to stay cached.
pub const PAGES: usize = 128;

const LOWER: usize = 12;
const UPPER: usize = 14;

/// In what order a page's tuples lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    /// That of their slots, as after inserts.
    InOrder,
    /// At random.
    Shuffled,
}

fn pointers(page: &mut Page) -> &mut [[u8; POINTER_SIZE]] {
    let lower = u16::from_le_bytes([page[LOWER], page[LOWER + 1]]);
    page[HEADER_SIZE..lower.into()].as_chunks_mut().0
}

fn placeholder(state: State, target: u16) -> [u8; POINTER_SIZE] {
    ((state as u32) << 15 | u32::from(target)).to_le_bytes()
}

/// Full pages of tuples of `size` bytes, a fifth of them dead.
pub fn uniform(size: usize, arrangement: Arrangement) -> Vec<Page> {
    let mut rng = fastrand::Rng::with_seed(size as u64);
    let mut page = || {
        let (mut page, mut tuple) = ([0; PAGE_SIZE], vec![0; size]);
        relation::init_page(&mut page, 0);
        while relation::free_space(&page) >= size + POINTER_SIZE {
            rng.fill(&mut tuple);
            relation::push_item(&mut page, &tuple);
        }
        let pointers = pointers(&mut page);
        if arrangement == Arrangement::Shuffled {
            rng.shuffle(pointers);
        }
        for slot in rng.choose_multiple(0..pointers.len(), pointers.len() / 5) {
            pointers[slot] = placeholder(State::Dead, 0);
        }
        page
    };
    (0..PAGES).map(|_| page()).collect()
}

/// Runs one transaction at a time, and keeps each page that is pruned as it is just before its
/// compaction.
#[derive(Default)]
struct History {
    running: AtomicU32,
    pruned: Mutex<Vec<Page>>,
}

impl Transactions for History {
    fn status(&self, xid: Xid) -> Result<Status, HookError> {
        Ok(if xid.0 == self.running.load(Relaxed) { Status::InProgress } else { Status::Committed })
    }

    fn horizon(&self) -> Option<Xid> {
        Some(Xid(self.running.load(Relaxed)))
    }
}

impl Log for History {
    fn append(&self, record: Record<'_>) -> Result<Lsn, HookError> {
        if let Change::Prune { fates, .. } = record.edits[0].change {
            let mut page = *record.pages[0].bytes;
            for &(slot, fate) in fates {
                pointers(&mut page)[usize::from(slot) - 1] = match fate {
                    Fate::Unused => placeholder(State::Unused, 0),
                    Fate::Dead => placeholder(State::Dead, 0),
                    Fate::Redirect(target) => placeholder(State::Redirect, target),
                    Fate::Freeze | Fate::ForgetXmax => continue,
                };
            }
            self.pruned.lock().map_err(|error| error.to_string())?.push(page);
        }
        Ok(Lsn(0))
    }

    fn flush(&self, _: Lsn) -> Result<(), HookError> {
        Ok(())
    }
}

/// The last pages to be pruned in a long run of random updates to rows with text of `lengths`.
pub fn from_updates(lengths: std::ops::RangeInclusive<usize>) -> Result<Vec<Page>> {
    let (directory, schema) = (data::scratch()?, Schema::new([Column::INT4, Column::TEXT]));
    let path = directory.path().join("heap");
    let (mut rng, text) = (fastrand::Rng::with_seed(1), vec![b'x'; *lengths.end()]);
    let row = |rng: &mut fastrand::Rng| {
        [Value::Bytes(&[0; 4]), Value::Bytes(&text[..rng.usize(lengths.clone())])]
    };
    let mut loader = HeapLoader::create(&path, &schema, LoadOptions::default().fill_percent(85))?;
    let mut tids = (0..5000).map(|_| loader.push(&row(&mut rng))).collect::<Result<Vec<_>, _>>()?;
    loader.finish()?;

    let history = Arc::new(History::default());
    let options = TableOptions::new(WritePolicy::Steal, history.clone(), history.clone());
    let table = Table::open(&subject::pool(16)?, &path, schema, options)?;
    for xid in 10..30_000 {
        history.running.store(xid, Relaxed);
        let chosen = rng.usize(..tids.len());
        tids[chosen] = table.update(&Transaction::new(Xid(xid)), tids[chosen], &row(&mut rng))?;
    }
    let pruned = history.pruned.lock().expect("no thread has panicked");
    Ok(pruned[pruned.len() - PAGES..].to_vec())
}

/// Where a page's tuples start.
pub fn upper(page: &Page) -> u16 {
    u16::from_le_bytes([page[UPPER], page[UPPER + 1]])
}

/// Sorts the tuples by their offsets, and moves them up one by one. It checks nothing.
pub fn sort_then_memmove(page: &mut Page) {
    let (mut tuples, mut count) = ([(0u16, 0u16, 0u16); MAX_SLOTS], 0);
    for (index, &pointer) in (0..).zip(pointers(page).iter()) {
        let pointer = LinePointer::from_bytes(pointer);
        if pointer.size() > 0 {
            tuples[count] = (pointer.offset() as u16, pointer.size() as u16, index);
            count += 1;
        }
    }
    tuples[..count].sort_unstable_by_key(|&(offset, ..)| std::cmp::Reverse(offset));
    let mut upper = PAGE_SIZE;
    for &(offset, size, index) in &tuples[..count] {
        let (offset, stored) = (usize::from(offset), aligned(size.into()));
        upper -= stored;
        page.copy_within(offset..offset + stored, upper);
        let pointer = upper as u32 | (State::Normal as u32) << 15 | u32::from(size) << 17;
        page[LinePointer::position(index + 1)..][..POINTER_SIZE]
            .copy_from_slice(&pointer.to_le_bytes());
    }
    page[UPPER..UPPER + 2].copy_from_slice(&(upper as u16).to_le_bytes());
}
