//! The rules of inserts, deletes, updates and pruning, one at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bufmgr::WritePolicy;
use heapam::raw::*;
use heapam::*;

use crate::rig::*;

fn update(table: &Table, transaction: &Transaction, tid: Tid, row: Row) -> Result<Tid, Error> {
    row.with_values(|row| table.update(transaction, tid, row))
}

fn describe(table: &Table, tid: Tid) -> String {
    let page = table.heap().file().pool().pin(table.heap().file().page(tid.block.into())).unwrap();
    match HeapPage::parse(&page.read(), tid.block).unwrap().item(tid.slot).unwrap() {
        Item::Tuple(_) => "Tuple".to_owned(),
        other => format!("{other:?}"),
    }
}

/// How many heap pages an index-only scan of `tids` has to visit.
fn heap_visits(table: &Table, manager: &Arc<Manager>, tids: &[Tid]) -> u64 {
    let (reader, options) = (manager.reader(), ScanOptions::default());
    let mut scan =
        table.heap().index_only_scan(TidList::new(tids.to_vec()), &reader.snapshot, &options);
    while scan.next_entry(Direction::Forward).unwrap().is_some() {}
    let map_pages = 1;
    scan.stats().pages - map_pages
}

#[test]
fn a_hot_chain_is_pruned_to_a_redirect_and_then_a_dead_slot() {
    let (rig, manager, index) =
        (Rig::new(16), Arc::new(Manager::default()), Arc::new(IdIndex::default()));
    let tids = rig.load(3, 100);
    let table = rig.table(manager.unlogged().index(index.clone()));
    assert_eq!(heap_visits(&table, &manager, &tids), 0);

    let old_reader = manager.reader();
    let second = manager
        .commit(|txn| update(&table, txn, tids[0], Row { value: 1, ..Row::new(0) }))
        .unwrap();
    let third =
        manager.commit(|txn| update(&table, txn, second, Row { value: 2, ..Row::new(0) })).unwrap();
    assert_eq!(index.entries(), []);
    assert_eq!(table.prune_page(0).unwrap(), PruneStats::default());
    assert_eq!(fetch_all(table.heap(), &old_reader.snapshot, &tids[..1]), [Row::new(0)]);
    assert_eq!(heap_visits(&table, &manager, &tids), 1);

    drop(old_reader);
    assert_eq!(
        table.prune_page(0).unwrap(),
        PruneStats { pages_changed: 1, tuples_removed: 2, tuples_frozen: 1 }
    );
    assert_eq!([tids[0], second].map(|tid| describe(&table, tid)), ["Redirect(5)", "Unused"]);
    assert_eq!(heap_visits(&table, &manager, &tids), 0);
    let mut roots = Vec::new();
    let note = |root, tuple: Tuple<'_>| {
        roots.push((root, tuple.tid()));
        Ok(())
    };
    table.heap().for_each_indexable(&Snapshot::frozen(), &ScanOptions::default(), note).unwrap();
    assert_eq!(roots, [(tids[0], third), (tids[1], tids[1]), (tids[2], tids[2])]);

    manager.commit(|txn| table.delete(txn, third)).unwrap();
    table.prune(&ScanOptions::default()).unwrap();
    assert_eq!(describe(&table, tids[0]), "Dead");
    assert_eq!(heap_visits(&table, &manager, &tids), 1);
    let added =
        manager.commit(|txn| Row::new(9).with_values(|row| table.insert(txn, row))).unwrap();
    assert_eq!((added, index.entries()), (second, vec![second]));
}

#[test]
fn updates_of_one_row_stay_on_its_page_for_ever() {
    let (rig, manager) = (Rig::new(16), Arc::new(Manager::default()));
    let mut tid = rig.load(50, 100)[7];
    let table = rig.table(manager.unlogged());
    for value in 0..1000 {
        tid = manager.commit(|txn| update(&table, txn, tid, Row { value, ..Row::new(7) })).unwrap();
    }
    assert_eq!(table.heap().page_count(), 1);
}

#[test]
fn only_one_transaction_changes_a_row() {
    let (rig, manager) = (Rig::new(16), Arc::new(Manager::default()));
    let tid = rig.load(3, 100)[0];
    let table = rig.table(manager.unlogged());
    let (first, second, third) = (manager.begin(), manager.begin(), manager.begin());
    let new = update(&table, &first, tid, Row::new(5)).unwrap();
    assert!(
        matches!(table.delete(&second, tid), Err(Error::Conflict { by, successor, .. }) if by == first.xid() && successor == Some(new))
    );
    for (transaction, tid) in [
        (&first, tid),
        (&second, new),
        (&second, Tid::new(0, 99)),
        (&second, Tid::new(9, 1)),
        (&second, Tid::new(0, 0)),
    ] {
        assert!(matches!(table.delete(transaction, tid), Err(Error::NoSuchRow(_))));
    }
    manager.end(first, Status::Aborted);
    table.delete(&second, tid).unwrap();
    manager.end(second, Status::Committed);
    assert!(matches!(
        update(&table, &third, tid, Row::new(6)),
        Err(Error::Conflict { successor: None, .. })
    ));
}

#[test]
fn a_transaction_sees_its_earlier_commands_only() {
    let (rig, manager) = (Rig::new(16), Arc::new(Manager::default()));
    let table = rig.table(manager.unlogged());
    let (mut transaction, reader) = (manager.begin(), manager.reader());
    let mut snapshots = vec![reader.snapshot.within(&transaction)];
    let mut tid = Row::new(0).with_values(|row| table.insert(&transaction, row)).unwrap();
    for id in 1..4 {
        transaction.next_command();
        snapshots.push(reader.snapshot.within(&transaction));
        tid = update(&table, &transaction, tid, Row::new(id)).unwrap();
    }
    let ids =
        |snapshot| Vec::from_iter(scan_all(table.heap(), snapshot).iter().map(|(_, row)| row.id));
    assert_eq!(Vec::from_iter(snapshots.iter().map(ids)), [vec![], vec![0], vec![1], vec![2]]);
}

#[derive(Default)]
struct FlakyLog {
    append_fails: AtomicBool,
    flush_fails: AtomicBool,
}

impl Log for FlakyLog {
    fn append(&self, _: Record<'_>) -> Result<Lsn, HookError> {
        if self.append_fails.load(Relaxed) { Err("the log is full".into()) } else { Ok(Lsn(1)) }
    }

    fn flush(&self, _: Lsn) -> Result<(), HookError> {
        if self.flush_fails.load(Relaxed) { Err("the log is stuck".into()) } else { Ok(()) }
    }
}

#[test]
fn what_the_log_or_an_index_refuses_changes_nothing() {
    let (rig, manager, log) =
        (Rig::new(16), Arc::new(Manager::default()), Arc::new(FlakyLog::default()));
    let tids = rig.load(60, 100);
    let on_disk =
        || ["heap", "heap_vm"].map(|name| std::fs::read(rig.directory.path().join(name)).unwrap());
    let (before, index) = (on_disk(), Arc::new(IdIndex::default()));
    let table = rig.table(
        TableOptions::new(WritePolicy::Steal, manager.clone(), log.clone()).index(index.clone()),
    );
    manager.commit(|txn| {
        let null_id = [Value::Null, Value::Null, Value::Null];
        assert!(matches!(table.insert(txn, &null_id), Err(Error::Unindexable { .. })));
        assert!(matches!(table.update(txn, tids[59], &null_id), Err(Error::Unindexable { .. })));
        log.append_fails.store(true, Relaxed);
        let results = [
            table.delete(txn, tids[0]),
            update(&table, txn, tids[0], Row::new(0)).map(drop),
            update(&table, txn, tids[59], Row::new(59)).map(drop),
            Row::new(60).with_values(|row| table.insert(txn, row)).map(drop),
        ];
        results.into_iter().for_each(|result| {
            assert!(result.unwrap_err().to_string().contains("the log is full"))
        });
    });
    table.checkpoint().unwrap();
    assert!(on_disk() == before && index.entries().is_empty());

    log.append_fails.store(false, Relaxed);
    log.flush_fails.store(true, Relaxed);
    manager.commit(|txn| table.delete(txn, tids[0])).unwrap();
    assert!(table.checkpoint().unwrap_err().to_string().contains("the log is stuck"));
    assert!(on_disk() == before);
    log.flush_fails.store(false, Relaxed);
    table.close().unwrap();
    assert_eq!(fetch_all(&rig.heap(), &manager.reader().snapshot, &tids).len(), 59);
}

#[test]
fn redo_refuses_a_record_that_does_not_fit() {
    let (rig, manager) = (Rig::new(16), Arc::new(Manager::default()));
    rig.load(3, 100);
    let table = rig.table(manager.unlogged());
    let prune = |fates| Change::Prune { fates, all_visible: false, prunable_after: Xid::INVALID };
    let changes = [
        Change::Insert { slot: 2, tuple: &[0; 32] },
        Change::Insert { slot: 4, tuple: &[0; 8000] },
        Change::Retire { slot: 4, header: [0; TUPLE_HEADER_SIZE] },
        prune(&[(1, Fate::Dead), (2, Fate::Redirect(999))]),
        prune(&[(0, Fate::Unused)]),
    ];
    for change in changes {
        assert!(matches!(
            table.redo(Lsn(5), &[Edit { block: 0, change }]),
            Err(Error::Damaged { .. })
        ));
    }
    assert_eq!(scan_all(table.heap(), &Snapshot::frozen()).len(), 3);
}

#[test]
fn a_page_that_a_panic_left_half_changed_is_an_error_for_a_scan_that_has_it_pinned() {
    let (rig, manager) = (Rig::new(16), Arc::new(Manager::default()));
    let tids = rig.load(3, 100);
    let table = rig.table(manager.unlogged());
    let (heap, file) = (table.heap(), table.heap().file());
    let mut scan =
        heap.index_scan(TidList::new(tids), &Snapshot::frozen(), &ScanOptions::default());
    assert!(scan.next_row(Direction::Forward).unwrap().is_some());
    let writer = || {
        let page = file.pool().pin(file.page(0)).unwrap();
        let _latch = page.write().unwrap();
        panic!("in the middle of a change");
    };
    assert!(std::thread::scope(|scope| scope.spawn(writer).join()).is_err());
    // The next rows were copied with the first. Going back makes the scan read the page again.
    scan.mark();
    assert!(scan.next_row(Direction::Forward).unwrap().is_some());
    scan.restore();
    let error = scan.next_row(Direction::Forward).err();
    assert!(matches!(error, Some(Error::Pool(bufmgr::Error::Poisoned { .. }))), "{error:?}");
}

#[test]
fn the_map_of_an_earlier_table_of_the_same_name_makes_no_row_visible() {
    let (rig, manager) = (Rig::new(16), Arc::new(Manager::default()));
    rig.load(3, 100);
    std::fs::remove_file(rig.path()).unwrap();
    let table = rig.table(manager.unlogged());
    let transaction = manager.begin();
    let tid = Row::new(1).with_values(|row| table.insert(&transaction, row)).unwrap();
    manager.end(transaction, Status::Aborted);
    let (reader, options) = (manager.reader(), ScanOptions::default());
    let mut scan =
        table.heap().index_only_scan(TidList::new(vec![tid]), &reader.snapshot, &options);
    assert!(scan.next_entry(Direction::Forward).unwrap().is_none());
}

#[test]
fn a_close_that_got_only_as_far_as_the_heap_can_be_finished() {
    let (rig, manager) = (Rig::new(16), Arc::new(Manager::default()));
    rig.load(3, 100);
    let table = rig.table(manager.unlogged());
    table.heap().file().close().unwrap();
    table.checkpoint().unwrap();
    table.close().unwrap();
    assert!(table.close().is_err());
}
