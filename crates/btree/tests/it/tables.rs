//! A B-tree over a heap, and over one that changes.

use std::sync::Arc;

use btree::*;
use bufmgr::WritePolicy;
use heapam::Direction::{Backward, Forward};
use heapam::*;

use crate::rig::*;

pub const ROWS: i32 = 20_000;

/// Rows of `(key, value)` in random order, four to a key; and the tuple ids in the index's order.
pub fn load(rig: &Rig, fill_percent: u8) -> Vec<(i32, Tid)> {
    let mut keys = Vec::from_iter((0..ROWS).map(|row| row / 4));
    fastrand::Rng::with_seed(1).shuffle(&mut keys);
    let options = LoadOptions::default().fill_percent(fill_percent);
    let mut loader =
        HeapLoader::create(rig.path("heap"), &Schema::new([Column::INT4; 2]), options).unwrap();
    let mut builder = rig.builder(int_key(), 10);
    let mut entries = Vec::from_iter(keys.into_iter().map(|key| {
        let tid = loader.push(&[Value::Bytes(&key.to_le_bytes()), Value::Null]).unwrap();
        builder.push(&[Value::Bytes(&key.to_le_bytes())], tid).unwrap();
        (key, tid)
    }));
    loader.finish().unwrap();
    builder.finish().unwrap();
    entries.sort();
    entries
}

#[test]
fn a_cursor_turns_restores_and_rescans_across_leaves() {
    let rig = Rig::new(24);
    let entries = load(&rig, 50);
    let (heap, index) =
        (Heap::open(&rig.pool, rig.path("heap"), UNCHECKED).unwrap(), rig.open(int_key()));
    let options = ScanOptions::default();
    let mut scan = heap.index_scan(
        index.range(KeyRange::all(), &options).unwrap(),
        &Snapshot::frozen(),
        &options,
    );
    for seed in 0..40 {
        println!("seed {seed}");
        let mut rng = fastrand::Rng::with_seed(seed);
        let low = rng.i32(-10..ROWS / 4);
        let high = low + rng.choice([0, 3, 100, 2000]).unwrap();
        scan.rescan(|source| source.set_range(KeyRange::all().within(low..high))).unwrap();
        let model = Vec::from_iter(
            entries.iter().filter(|(key, _)| (low..high).contains(key)).map(|entry| entry.1),
        );
        let mut direction = if rng.bool() { Forward } else { Backward };
        let mut at = if direction == Forward { -1 } else { model.len() as isize };
        let mut mark = None;
        for _ in 0..25 {
            for _ in 0..rng.choice([1, 5, 80, 600]).unwrap() {
                at = (at + direction.step()).clamp(-1, model.len() as isize);
                assert_eq!(
                    scan.next_row(direction).unwrap().map(|row| row.tid()),
                    model.get(at as usize).copied()
                );
            }
            match (rng.u8(..5), mark) {
                (0, _) => direction = direction.reversed(),
                (1, _) => (_, mark) = (scan.mark(), Some(at)),
                (2, Some(mark)) => (_, at) = (scan.restore(), mark),
                _ => {}
            }
        }
    }
}

pub struct AllCommitted;

impl Transactions for AllCommitted {
    fn status(&self, _: Xid) -> Result<Status, HookError> {
        Ok(Status::Committed)
    }

    fn horizon(&self) -> Option<Xid> {
        Some(Xid(1000))
    }
}

#[test]
fn a_table_takes_only_what_its_tree_needs_no_entry_for() {
    let rig = Rig::new(256);
    let entries = load(&rig, 90);
    let index = rig.open(int_key());
    let options = TableOptions::new(WritePolicy::Steal, Arc::new(AllCommitted), Arc::new(Unlogged));
    let schema = Schema::new([Column::INT4; 2]);
    let table = Table::open(
        &rig.pool,
        rig.path("heap"),
        schema,
        options.index(index.on_columns([0]).unwrap()),
    )
    .unwrap();
    let transaction = Transaction::new(Xid(2000));
    let [zero, one] = [0, 1].map(i32::to_le_bytes);
    let refused = |result| matches!(result, Err(Error::Unindexable { .. }));
    assert!(refused(table.insert(&transaction, &[Value::Bytes(&zero), Value::Null])));
    assert!(refused(table.update(&transaction, entries[0].1, &[Value::Bytes(&one), Value::Null])));
    // HOT updates fill the page, since this transaction is past the horizon; then they are refused.
    let same_key = [Value::Bytes(&zero), Value::Bytes(&one)];
    let versions = std::iter::successors(Some(entries[0].1), |&tid| {
        table.update(&transaction, tid, &same_key).ok()
    });
    let newest = versions.last().unwrap();
    assert!(newest != entries[0].1 && refused(table.update(&transaction, newest, &same_key)));

    let (snapshot, options) = (Snapshot::latest(Arc::new(AllCommitted)), ScanOptions::default());
    let deleter = Transaction::new(Xid(10));
    let (dead, live): (Vec<_>, Vec<_>) = entries
        .iter()
        .map(|entry| entry.1)
        .partition(|tid| tid.slot % 3 == 0 && *tid != entries[0].1);
    dead.iter().for_each(|&tid| table.delete(&deleter, tid).unwrap());
    let mut scan = table.heap().index_scan(
        index.range(KeyRange::all(), &options).unwrap(),
        &snapshot,
        &options,
    );
    let rows =
        Vec::from_iter(std::iter::from_fn(|| scan.next_row(Forward).unwrap().map(|row| row.tid())));
    assert_eq!((rows[0], &rows[1..]), (newest, &live[1..]));
    drop(scan);

    // The scan has reported the dead entries, so the index now leaves them out, keys and all.
    assert_eq!(tids_in(&index, KeyRange::all(), Backward).unwrap(), live);
    let source = index.range(KeyRange::all(), &options).unwrap().with_keys();
    let mut scan = table.heap().index_only_scan(source, &snapshot, &options);
    while let Some((batch, at)) = scan.next_entry(Forward).unwrap() {
        let Some(Ok(Value::Bytes(key))) = batch.entry(at).values(index.schema()).next() else {
            panic!()
        };
        assert!(
            entries
                .binary_search(&(i32::from_le_bytes(key.try_into().unwrap()), batch.tids()[at]))
                .is_ok()
        );
    }
}
