//! Verdicts on tuples that are made by hand, with the flag values that PostgreSQL documents.

use std::sync::{Arc, Mutex};

use heapam::Loops;
use heapam::raw::*;
use heapam::*;

use crate::rig::*;

const COMMITTED: u32 = 10;
const ABORTED: u32 = 11;
/// Committed, but after the horizon.
const RECENT: u32 = 21;
const RUNNING: u32 = 22;
/// Running when the snapshot was taken, and committed since; and a subtransaction of it.
const CONCURRENT: u32 = 23;
const CHILD: u32 = 24;
const LATER: u32 = 30;
/// A transaction about which it is an error to ask.
const UNKNOWN: u32 = 12;

struct Fates;

impl Transactions for Fates {
    fn status(&self, xid: Xid) -> Result<Status, HookError> {
        match xid.0 {
            ABORTED => Ok(Status::Aborted),
            RUNNING => Ok(Status::InProgress),
            UNKNOWN => Err("no status".into()),
            _ => Ok(Status::Committed),
        }
    }

    /// A multixact's id is 100 more than its updater's.
    fn updater(&self, multi: MultiXactId) -> Result<Option<Xid>, HookError> {
        Ok(multi.0.checked_sub(100).map(Xid))
    }

    fn top_level(&self, xid: Xid) -> Result<Xid, HookError> {
        Ok(if xid.0 == CHILD { Xid(CONCURRENT) } else { xid })
    }

    fn horizon(&self) -> Option<Xid> {
        Some(Xid(20))
    }
}

fn judge(loops: Loops) -> Judge {
    Judge::new(
        &Snapshot::new(Arc::new(Fates), Xid(LATER), [Xid(CONCURRENT), Xid(RUNNING)]),
        &ScanOptions::default().loops(loops),
    )
}

fn verdict(judge: &mut Judge, page: &[u8], slot: u16) -> String {
    match judge.search(HeapPage::parse(page, 0).unwrap(), slot) {
        Ok(Chain::Visible(tuple)) => format!("visible {}", tuple.tid().slot),
        Ok(Chain::Invisible) => "invisible".to_owned(),
        Ok(Chain::Dead) => "dead".to_owned(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn each_kind_of_xmin_and_xmax() {
    let cases = [
        (COMMITTED, 0, 0x0800, "visible"),
        (COMMITTED, 0, 0, "visible"),
        (1, 0, 0x0800, "visible"),
        (0, 0, 0x0800, "dead"),
        (ABORTED, 0, 0x0800, "dead"),
        (UNKNOWN, 0, 0x0A00, "dead"),
        (UNKNOWN, 0, 0x0900, "visible"),
        (RUNNING, 0, 0x0800, "invisible"),
        (CONCURRENT, 0, 0x0800, "invisible"),
        (CONCURRENT, 0, 0x0900, "invisible"),
        (CHILD, 0, 0x0900, "invisible"),
        (LATER, 0, 0x0900, "invisible"),
        (LATER, 0, 0x0B00, "visible"),
        (COMMITTED, COMMITTED, 0, "dead"),
        (COMMITTED, UNKNOWN, 0x0400, "dead"),
        (COMMITTED, UNKNOWN, 0x0800, "visible"),
        (COMMITTED, RECENT, 0, "invisible"),
        (COMMITTED, ABORTED, 0, "visible"),
        (COMMITTED, RUNNING, 0, "visible"),
        (COMMITTED, CHILD, 0x0400, "visible"),
        (COMMITTED, COMMITTED, 0x00C0, "visible"),
        (COMMITTED, COMMITTED, 0x0040, "visible"),
        (COMMITTED, 100 + COMMITTED, 0x1090, "visible"),
        (COMMITTED, 100 + COMMITTED, 0x1040, "dead"),
        (COMMITTED, 100 + ABORTED, 0x1040, "visible"),
        (COMMITTED, 100 + CONCURRENT, 0x1040, "visible"),
        (COMMITTED, 50, 0x1040, "visible"),
    ];
    let tuples =
        cases.map(|(xmin, xmax, infomask, _)| raw_tuple(xmin, xmax, Tid::new(0, 1), 0, infomask));
    let page = raw_page(&tuples);
    for loops in [Loops::Specialised, Loops::General] {
        let (mut judge, mut visible) = (judge(loops), Vec::new());
        for (slot, case) in (1..).zip(cases) {
            assert!(verdict(&mut judge, &page, slot).starts_with(case.3), "{case:x?}");
            visible.extend((case.3 == "visible").then_some(slot));
        }
        let (page, mut rows) = (HeapPage::parse(&page, 0).unwrap(), PageRows::default());
        judge.collect(page, &mut rows).unwrap();
        assert_eq!(Vec::from_iter(rows.tuples(page).map(|tuple| tuple.tid().slot)), visible);
    }
    let unknown = raw_page(&[raw_tuple(UNKNOWN, 0, Tid::new(0, 1), 0, 0x0800)]);
    assert_eq!(verdict(&mut judge(Loops::Specialised), &unknown, 1), "no status");
}

#[test]
fn hot_chains() {
    let (updated, heap_only, to) = (0x4000, 0x8000, |slot| Tid::new(0, slot));
    let mut page = raw_page(&[
        raw_tuple(COMMITTED, COMMITTED, to(2), updated, 0),
        raw_tuple(COMMITTED, 100 + RECENT, to(3), updated | heap_only, 0x1040),
        raw_tuple(RECENT, RUNNING, to(4), updated | heap_only, 0),
        raw_tuple(RUNNING, 0, to(4), heap_only, 0x0800),
        raw_tuple(0, 0, to(5), 0, 0),
        // Its successor's slot has been reused by another row.
        raw_tuple(COMMITTED, COMMITTED, to(3), updated, 0),
        raw_tuple(COMMITTED, COMMITTED, to(8), updated, 0),
        raw_tuple(COMMITTED, COMMITTED, to(8), updated | heap_only, 0),
        raw_tuple(COMMITTED, COMMITTED, Tid::new(1, 1), updated, 0),
        raw_tuple(0, 0, to(10), 0, 0),
    ]);
    set_pointer(&mut page, 5, 2, 2, 0);
    set_pointer(&mut page, 10, 2, 1, 0);
    let expected = [
        (1, "visible 3"),
        (3, "dead"),
        (5, "visible 3"),
        (6, "dead"),
        (7, "runs into itself"),
        (9, "leaves its page"),
        (10, "leads to no HOT tuple"),
        (11, "dead"),
        (0, "slot 0"),
    ];
    for (slot, expected) in expected {
        let verdict = verdict(&mut judge(Loops::Specialised), &page, slot);
        assert!(verdict.contains(expected), "slot {slot}: {verdict}");
    }
}

#[derive(Default)]
struct Witness {
    tuples: Mutex<Vec<(Tid, bool)>>,
    pages: Mutex<Vec<u32>>,
}

impl SerializableHook for Witness {
    fn examined(&self, tuple: Tuple<'_>, visible: bool) -> Result<(), HookError> {
        self.tuples.lock().unwrap().push((tuple.tid(), visible));
        Ok(())
    }

    fn skipped_page(&self, block: u32) -> Result<(), HookError> {
        self.pages.lock().unwrap().push(block);
        Ok(())
    }
}

#[test]
fn the_serializable_hook_sees_every_version() {
    let (rig, manager) = (Rig::new(16), Arc::new(Manager::default()));
    let tids = rig.load(100, 100);
    let table = rig.table(manager.unlogged());
    manager.commit(|transaction| table.delete(transaction, tids[3])).unwrap();
    let (reader, witness) = (manager.reader(), Arc::new(Witness::default()));
    let options = ScanOptions::default().serializable(witness.clone());
    let all = Vec::from_iter(tids.iter().map(|&tid| (tid, tid != tids[3])));
    let seen = || std::mem::take(&mut *witness.tuples.lock().unwrap());

    drain(table.heap().scan(&reader.snapshot, Direction::Forward, &options)).unwrap();
    assert_eq!(seen(), all);
    let mut scan = table.heap().index_scan(TidList::new(tids.clone()), &reader.snapshot, &options);
    while scan.next_row(Direction::Forward).unwrap().is_some() {}
    assert_eq!(seen(), all);
    let mut scan = table.heap().index_only_scan(TidList::new(tids), &reader.snapshot, &options);
    while scan.next_entry(Direction::Forward).unwrap().is_some() {}
    assert_eq!(seen(), Vec::from_iter(all.into_iter().filter(|(tid, _)| tid.block == 0)));
    assert!(witness.pages.lock().unwrap().iter().all(|&block| block == 1));
    assert!(!witness.pages.lock().unwrap().is_empty());
}
