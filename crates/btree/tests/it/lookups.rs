//! Look-ups by key, against a sorted list.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use btree::*;
use bufmgr::WritePolicy;
use heapam::Direction::{Backward, Forward};
use heapam::*;

use crate::rig::*;
use crate::tables::{AllCommitted, ROWS, load};

fn key_of(entry: IndexTuple<'_>, index: &BTree) -> i32 {
    let Some(Ok(Value::Bytes(key))) = entry.values(index.schema()).next() else { panic!() };
    i32::from_le_bytes(key.try_into().unwrap())
}

#[test]
fn ranges_in_any_order_give_their_rows_in_turn() {
    for frames in [6, 40, 2000] {
        let rig = Rig::new(frames);
        let entries = load(&rig, 50);
        let heap = Heap::open(&rig.pool, rig.path("heap"), UNCHECKED).unwrap();
        let index = rig.open(int_key());
        for seed in 0..12 {
            println!("seed {seed}, {frames} frames");
            let mut rng = fastrand::Rng::with_seed(seed);
            let read_ahead = if seed % 4 == 3 { ReadAhead::Off } else { ReadAhead::default() };
            let options = ScanOptions::default().read_ahead(read_ahead);
            let mut source = index.look_up([], &options).with_keys();
            if seed % 3 == 0 {
                source = source.with_filter(Arc::new(|entry| Ok(entry.place().slot < u16::MAX)));
            }
            let mut scan = heap.index_scan(source, &Snapshot::frozen(), &options);
            for _ in 0..3 {
                let mut ranges =
                    Vec::from_iter((0..rng.choice([0, 1, 30, 300]).unwrap()).map(|_| {
                        let low = rng.i32(-50..ROWS / 4 + 50);
                        low..low + rng.choice([0, 1, 1, 1, 1, 2, 9, 150]).unwrap()
                    }));
                if rng.bool() {
                    ranges.sort_by_key(|range| range.start);
                }
                let numbered =
                    ranges.clone().into_iter().map(|range| KeyRange::all().within(range));
                scan.rescan(|source| source.set_ranges(numbered.zip(0..)));
                let at = |key| entries.partition_point(|entry| entry.0 < key);
                let model = ranges.iter().zip(0..).flat_map(|(range, number)| {
                    entries[at(range.start)..at(range.end)]
                        .iter()
                        .map(move |&(key, tid)| (number, key, tid))
                });
                let stops_at = rng.choice([5, usize::MAX, usize::MAX]).unwrap();
                for expected in model.map(Some).chain([None, None]).take(stops_at) {
                    let found = scan.next_row(Forward).unwrap().map(|row| row.tid()).map(|tid| {
                        let (batch, at) = scan.entry();
                        (*batch.payload(at), key_of(batch.entry(at), &index), tid)
                    });
                    assert_eq!(found, expected);
                }
            }
        }
    }
}

#[test]
fn keys_that_are_far_from_evenly_spread_are_found() {
    let spreads: [fn(i64) -> i64; 3] =
        [|n| n * n * n, |n| (n - 5000) * (i64::MAX / 5001), |n| n % 2 * (1 << 40) + n];
    for (spread, order) in
        spreads.into_iter().flat_map(|it| [(it, Order::Ascending), (it, Order::Descending)])
    {
        let (rig, keys) = (
            Rig::new(500),
            vec![KeyColumn { order, ..KeyColumn::new(Column::INT8, Compare::Signed) }],
        );
        let mut builder = rig.builder(keys.clone(), 30);
        for row in 0..10_000 {
            builder.push(&[Value::Bytes(&spread(row as i64).to_le_bytes())], tid(row)).unwrap();
        }
        builder.finish().unwrap();
        let ranges = (0..10_000)
            .map(spread)
            .chain([i64::MIN, i64::MAX])
            .map(|key| KeyRange::all().equal(key));
        let (found, ended) = looked_up(&rig.open(keys), ranges.collect(), &ScanOptions::default());
        assert!(ended.is_ok() && found.into_iter().eq((0..10_000).map(|row| (row, tid(row)))));
    }
}

#[test]
fn cold_keys_overlap_their_reads_and_a_first_row_costs_no_other_keys() {
    let rig = Rig::new(4000);
    load(&rig, 10);
    let (heap, index) =
        (Heap::open(&rig.pool, rig.path("heap"), UNCHECKED).unwrap(), rig.open(int_key()));
    let cost = |read_ahead, rows| {
        [heap.file(), index.file()].iter().for_each(|file| file.invalidate(..).unwrap());
        let (options, taken) = (ScanOptions::default().read_ahead(read_ahead), AtomicUsize::new(0));
        let endless =
            std::iter::repeat_with(|| taken.fetch_add(1, Relaxed) as i32 * 997 % (ROWS / 4));
        let source = index.look_up(endless.map(|key| (KeyRange::all().equal(key), ())), &options);
        let (mut scan, start_ns) =
            (heap.index_scan(source, &Snapshot::frozen(), &options), rig.pool.now_ns());
        (0..rows).for_each(|_| assert!(scan.next_row(Forward).unwrap().is_some()));
        (rig.pool.now_ns() - start_ns, taken.load(Relaxed))
    };
    assert_eq!(cost(ReadAhead::default(), 1).1, 1);
    let ((together_ns, _), (alone_ns, keys)) =
        (cost(ReadAhead::default(), 2000), cost(ReadAhead::Off, 2000));
    assert!(
        together_ns * 6 < alone_ns && keys < 1500,
        "{together_ns} ns against {alone_ns}, {keys} keys"
    );
}

#[test]
fn a_wrong_key_or_a_far_turn_is_an_error_and_never_a_wrong_row() {
    let rig = Rig::new(200);
    load(&rig, 90);
    let (heap, index) =
        (Heap::open(&rig.pool, rig.path("heap"), UNCHECKED).unwrap(), rig.open(int_key()));
    let options = ScanOptions::default();
    let ranges = [Key::Int(1), Key::Int(2), "three".into(), Key::Int(4)]
        .map(|key| KeyRange::all().equal(key));
    let (found, ended) = looked_up(&index, ranges.into(), &options);
    assert!(found.len() == 8 && matches!(ended, Err(Error::Invalid(_))));

    let source = index.look_up((0..4000).map(|key| (KeyRange::all().equal(key), ())), &options);
    let mut scan = heap.index_scan(source, &Snapshot::frozen(), &options);
    let mut tids =
        Vec::from_iter((0..9000).map(|_| scan.next_row(Forward).unwrap().unwrap().tid()));
    let error = loop {
        tids.pop();
        match scan.next_row(Backward) {
            Ok(row) => assert_eq!(row.map(|row| row.tid()).as_ref(), tids.last()),
            Err(error) => break error,
        }
    };
    assert!(tids.len() < 8900 && error.to_string().contains("only forward"), "{error}");
}

#[test]
fn a_turn_loses_none_of_the_batches_that_were_read_ahead() {
    for rows_before in [100, 400, 1500] {
        let rig = Rig::new(4000);
        load(&rig, 10);
        let (heap, index) =
            (Heap::open(&rig.pool, rig.path("heap"), UNCHECKED).unwrap(), rig.open(int_key()));
        let options = ScanOptions::default();
        let keys = (0..4000).map(|key| (KeyRange::all().equal(key), ()));
        let mut scan =
            heap.index_scan(index.look_up(keys, &options), &Snapshot::frozen(), &options);
        (0..rows_before).for_each(|_| assert!(scan.next_row(Forward).unwrap().is_some()));
        let rows_back = std::iter::from_fn(|| scan.next_row(Backward).ok()?.map(drop)).count();
        let rows_after = std::iter::from_fn(|| scan.next_row(Forward).unwrap().map(drop)).count();
        assert_eq!(rows_before - rows_back + rows_after, 4 * 4000);
    }
}

#[test]
fn dead_entries_are_reported_to_their_own_leaves() {
    let rig = Rig::new(256);
    let entries = load(&rig, 90);
    let index = rig.open(int_key());
    let options = TableOptions::new(WritePolicy::Steal, Arc::new(AllCommitted), Arc::new(Unlogged));
    let table =
        Table::open(&rig.pool, rig.path("heap"), Schema::new([Column::INT4; 2]), options).unwrap();
    let (dead, live): (Vec<_>, Vec<_>) =
        entries.iter().map(|entry| entry.1).partition(|tid| tid.slot % 3 == 0);
    dead.iter().for_each(|&tid| table.delete(&Transaction::new(Xid(10)), tid).unwrap());
    let (snapshot, options) = (Snapshot::latest(Arc::new(AllCommitted)), ScanOptions::default());
    let keys = (0..ROWS / 4).map(|key| (KeyRange::all().equal(key * 997 % (ROWS / 4)), ()));
    let mut scan = table.heap().index_scan(index.look_up(keys, &options), &snapshot, &options);
    assert_eq!(
        std::iter::from_fn(|| scan.next_row(Forward).unwrap().map(drop)).count(),
        live.len()
    );
    drop(scan);
    assert_eq!(tids_in(&index, KeyRange::all(), Forward).unwrap(), live);
}
