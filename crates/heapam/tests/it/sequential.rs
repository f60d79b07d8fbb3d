//! Sequential scans.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use heapam::*;

use crate::rig::*;

#[test]
fn every_way_of_scanning_gives_the_loaded_rows() {
    let (rig, snapshot) = (Rig::new(16), Snapshot::frozen());
    let rows = Vec::from_iter(rig.load(3000, 100).into_iter().zip((0..).map(Row::new)));
    let heap = rig.heap();
    for_seeds(20, |rng| {
        let (options, mut expected) = (random_options(rng), rows.clone());
        let direction = random_direction(rng);
        if direction == Direction::Backward {
            expected.reverse();
        }

        let (mut scan, mut mixed) = (heap.scan(&snapshot, direction, &options), Vec::new());
        while let Some(tuple) = scan.next_row().unwrap() {
            mixed.push((tuple.tid(), Row::of(tuple)));
            if rng.u8(..50) == 0 {
                let batch = scan.next_batch().unwrap().into_iter().flatten();
                mixed.extend(batch.map(|tuple| (tuple.tid(), Row::of(tuple))));
            }
        }
        assert_eq!(mixed, expected);
        assert!(scan.next_row().unwrap().is_none());
        assert_eq!(rig.pool.usage().pinned, 0);

        let parts = NonZeroUsize::new(rng.choice([1, 3, 7]).unwrap()).unwrap();
        let scans = heap.split_scan(parts, &snapshot, direction, &options);
        let threads = Vec::from_iter(
            scans.into_iter().map(|scan| std::thread::spawn(|| drain(scan).unwrap())),
        );
        assert_eq!(
            Vec::from_iter(threads.into_iter().flat_map(|thread| thread.join().unwrap())),
            expected
        );

        let [pages, count] = [9, 5].map(|most| rng.u32(1..most).try_into().unwrap());
        let striping = Striping { pages, scans: count };
        let mut scans = heap.scan_stripes(striping, &snapshot, direction, &options);
        let mut in_turn = Vec::new();
        for turn in (0..scans.len()).cycle() {
            if !scans[turn].next_stripe() {
                break;
            }
            while let Some(tuple) = scans[turn].next_row().unwrap() {
                in_turn.push((tuple.tid(), Row::of(tuple)));
            }
        }
        assert_eq!(in_turn, expected);
        drop(scans);

        let blocks = rng.u32(..70)..rng.u32(..70);
        expected.retain(|(tid, _)| blocks.contains(&tid.block));
        assert_eq!(
            drain(heap.scan_blocks(blocks, &snapshot, direction, &options)).unwrap(),
            expected
        );
    });
}

#[test]
fn reads_are_combined_only_with_read_ahead() {
    let rig = Rig::new(2048);
    rig.load(30_000, 100);
    for direction in [Direction::Forward, Direction::Backward] {
        let reads = |read_ahead| {
            let (heap, options) = (rig.heap(), ScanOptions::default().read_ahead(read_ahead));
            let mut scan = heap.scan(&Snapshot::frozen(), direction, &options);
            while scan.next_batch().unwrap().is_some() {}
            scan.stats().reads as f64 / f64::from(heap.page_count())
        };
        assert_eq!(reads(ReadAhead::Off), 1.0);
        assert!(reads(ReadAhead::default()) < 0.15);
    }
}

#[test]
fn a_run_of_equal_ids_costs_one_question() {
    let (rig, manager) = (Rig::new(64), Arc::new(Manager::default()));
    let table = rig.table(manager.unlogged());
    for _ in 0..3 {
        manager.commit(|transaction| {
            (0..300).for_each(|id| {
                _ = Row::new(id).with_values(|row| table.insert(transaction, row)).unwrap()
            });
        });
    }
    manager.questions.store(0, Relaxed);
    assert_eq!(scan_all(table.heap(), &manager.reader().snapshot).len(), 900);
    assert_eq!(manager.questions.load(Relaxed), 3);
    let refusal =
        drain(table.heap().scan(&Snapshot::frozen(), Direction::Forward, &ScanOptions::default()));
    assert!(matches!(refusal, Err(Error::Hook { block: 0, .. })));
}

#[test]
fn runs_of_deleted_rows_leave_the_others_and_their_columns() {
    for_seeds(40, |rng| {
        let (rig, manager) = (Rig::new(16), Arc::new(Manager::default()));
        let tids = rig.load(300, 100);
        let table = rig.table(manager.unlogged());
        let mut expected = Vec::new();
        for run in Vec::from_iter((0..).zip(tids)).chunks(rng.choice([1, 2, 7, 50]).unwrap()) {
            let (transaction, fate) = (manager.begin(), rng.u8(..4));
            if fate < 2 {
                run.iter().for_each(|&(_, tid)| table.delete(&transaction, tid).unwrap());
            }
            manager.end(transaction, if fate == 0 { Status::Committed } else { Status::Aborted });
            expected.extend(run.iter().filter(|_| fate != 0).map(|&(id, _)| i32::to_le_bytes(id)));
        }
        if rng.u8(..3) == 0 {
            table.prune_page(1).unwrap();
        }
        let (direction, reader) = (random_direction(rng), manager.reader());
        if direction == Direction::Backward {
            expected.reverse();
        }
        let mut scan = table.heap().scan(&reader.snapshot, direction, &random_options(rng));
        let (mut ids, mut buffer) = (Vec::new(), Vec::new());
        while let Some(mut rows) = scan.next_batch().unwrap() {
            ids.extend_from_slice(rows.column(&schema().field(0), &mut buffer).unwrap());
        }
        assert_eq!(ids, expected);
    });
}

#[test]
fn a_pool_of_another_page_size_is_refused() {
    let rig = Rig::new(16);
    rig.load(1, 100);
    let pool = bufmgr::Pool::builder().page_size(4096).memory(1 << 20).build().unwrap();
    assert!(Heap::open(&pool, rig.path(), BUFFERED).unwrap_err().to_string().contains("4096"));
}
