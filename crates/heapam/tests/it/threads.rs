//! Scans stay right while other threads write and prune, in a pool smaller than the table.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use heapam::*;

use crate::rig::*;

const ACCOUNTS: i32 = 1500;

/// Moves money between two accounts, which leaves the total at 0 unless half of it shows.
fn transfer(
    table: &Table,
    transaction: &Transaction,
    pair: [(Tid, Row); 2],
    rng: &mut fastrand::Rng,
) -> Result<(), Error> {
    let amount = rng.i32(1..100);
    for ((tid, row), amount) in pair.into_iter().zip([amount, -amount]) {
        let row = Row { value: row.value + amount, padding: rng.usize(..300), ..row };
        row.with_values(|row| table.update(transaction, tid, row))?;
    }
    Ok(())
}

fn audit(mut rows: Vec<Row>) {
    rows.sort();
    assert!(rows.iter().map(|row| row.id).eq(0..ACCOUNTS));
    assert_eq!(rows.iter().map(|row| row.value).sum::<i32>(), 0);
}

#[test]
fn every_snapshot_sees_each_account_once_and_the_total_unchanged() {
    let (rig, manager) = (Rig::new(32), Arc::new(Manager::default()));
    let index = Arc::new(IdIndex(Mutex::new(rig.load(ACCOUNTS, 85))));
    let table = rig.table(manager.unlogged().index(index.clone()));
    let (commits, removed) = (AtomicUsize::new(0), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let (table, manager, commits) = (&table, &manager, &commits);
        let writers = [1, 2].map(|seed| {
            scope.spawn(move || {
                println!("seed {seed}");
                let mut rng = fastrand::Rng::with_seed(seed);
                for _ in 0..40 {
                    let reader = manager.reader();
                    let mut accounts = scan_all(table.heap(), &reader.snapshot);
                    rng.shuffle(&mut accounts);
                    for &pair in &accounts.as_chunks().0[..50] {
                        let transaction = manager.begin();
                        let commit = match transfer(table, &transaction, pair, &mut rng) {
                            Err(Error::Conflict { .. }) => false,
                            result => result.map(|()| rng.u8(..8) > 0).unwrap(),
                        };
                        manager.end(
                            transaction,
                            if commit { Status::Committed } else { Status::Aborted },
                        );
                        commits.fetch_add(commit.into(), Relaxed);
                    }
                }
            })
        });
        let writing = Arc::new(move || !writers.iter().all(|writer| writer.is_finished()));
        let (removed, still_writing) = (&removed, writing.clone());
        scope.spawn(move || {
            while still_writing() {
                let pruned = table.prune(&ScanOptions::default()).unwrap();
                removed.fetch_add(pruned.tuples_removed as usize, Relaxed);
                table.checkpoint().unwrap();
            }
        });
        while writing() {
            let reader = manager.reader();
            audit(
                scan_all(table.heap(), &reader.snapshot).into_iter().map(|(_, row)| row).collect(),
            );
            audit(fetch_all(table.heap(), &reader.snapshot, &index.entries()));
        }
    });
    let removed =
        removed.into_inner() as u64 + table.prune(&ScanOptions::default()).unwrap().tuples_removed;
    assert!(commits.into_inner() > 2000 && removed > 100);
    table.close().unwrap();
    audit(fetch_all(&rig.heap(), &Snapshot::frozen(), &index.entries()));
}
