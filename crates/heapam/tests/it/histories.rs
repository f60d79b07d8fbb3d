//! Random histories of interleaved transactions, beside a model that copies the whole table for
//! each snapshot; then a crash, and recovery from the log.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bufmgr::WritePolicy;
use heapam::*;

use crate::rig::*;

type Model = BTreeMap<i32, (Tid, Row)>;

/// An edit that owns its bytes.
enum Kept {
    Insert(u16, Vec<u8>),
    Retire(u16, [u8; TUPLE_HEADER_SIZE]),
    Prune(Vec<(u16, Fate)>, bool, Xid),
}

struct KeptRecord {
    edits: Vec<(u32, Kept)>,
    images: Vec<(u32, Box<[u8; PAGE_SIZE]>)>,
}

#[derive(Default)]
struct MemoryLog {
    records: Mutex<Vec<KeptRecord>>,
    flushed: AtomicU64,
}

impl Log for MemoryLog {
    fn append(&self, record: Record<'_>) -> Result<Lsn, HookError> {
        let keep = |edit: &Edit<'_>| match edit.change {
            Change::Insert { slot, tuple } => Kept::Insert(slot, tuple.to_vec()),
            Change::Retire { slot, header } => Kept::Retire(slot, header),
            Change::Prune { fates, all_visible, prunable_after } => {
                Kept::Prune(fates.to_vec(), all_visible, prunable_after)
            }
        };
        let first_changes = record.pages.iter().filter(|page| page.lsn == Lsn(0));
        let mut records = self.records.lock().unwrap();
        records.push(KeptRecord {
            edits: record.edits.iter().map(|edit| (edit.block, keep(edit))).collect(),
            images: first_changes.map(|page| (page.block, Box::new(*page.bytes))).collect(),
        });
        Ok(Lsn(records.len() as u64))
    }

    fn flush(&self, lsn: Lsn) -> Result<(), HookError> {
        self.flushed.fetch_max(lsn.0, Relaxed);
        Ok(())
    }
}

impl MemoryLog {
    fn replay(&self, table: &Table, with_images: bool) {
        for (lsn, record) in (1..).zip(self.records.lock().unwrap().iter()) {
            for (block, image) in record.images.iter().filter(|_| with_images) {
                table.restore_page(*block, image).unwrap();
            }
            let edits = record.edits.iter().map(|(block, kept)| {
                let change = match *kept {
                    Kept::Insert(slot, ref tuple) => Change::Insert { slot, tuple },
                    Kept::Retire(slot, header) => Change::Retire { slot, header },
                    Kept::Prune(ref fates, all_visible, prunable_after) => {
                        Change::Prune { fates, all_visible, prunable_after }
                    }
                };
                Edit { block: *block, change }
            });
            table.redo(Lsn(lsn), &Vec::from_iter(edits)).unwrap();
        }
    }
}

fn check(table: &Table, index: &IdIndex, snapshot: &Snapshot, model: &Model) {
    let mut scanned = scan_all(table.heap(), snapshot);
    scanned.sort_by_key(|(_, row)| row.id);
    assert_eq!(scanned, Vec::from_iter(model.values().copied()));
    let mut fetched = fetch_all(table.heap(), snapshot, &index.entries());
    fetched.sort();
    assert_eq!(fetched, Vec::from_iter(model.values().map(|&(_, row)| row)));
}

/// A transaction, and what it has done to each id.
type Running = (Transaction, BTreeMap<i32, Option<(Tid, Row)>>);

fn with_changes(model: &Model, (_, changes): &Running) -> Model {
    let mut model = model.clone();
    for (&id, &change) in changes {
        model.remove(&id);
        model.extend(change.map(|change| (id, change)));
    }
    model
}

#[test]
fn snapshots_and_recovery_agree_with_the_model() {
    for_seeds(12, |rng| {
        let (rig, manager, log) =
            (Rig::new(16), Arc::new(Manager::default()), Arc::new(MemoryLog::default()));
        let tids = rig.load(rng.choice([0, 40, 600]).unwrap(), rng.choice([60, 100]).unwrap());
        let mut model =
            Model::from_iter((0..).zip(&tids).map(|(id, &tid)| (id, (tid, Row::new(id)))));
        let index = Arc::new(IdIndex(Mutex::new(tids)));
        let options = TableOptions::new(WritePolicy::Steal, manager.clone(), log.clone())
            .index(index.clone());
        let table = rig.table(options);
        let (mut running, mut readers): (Vec<Running>, Vec<(Reader, Model)>) = Default::default();

        for fresh_id in 1000..2500 {
            if running.is_empty() || (running.len() < 3 && rng.u8(..20) == 0) {
                running.push((manager.begin(), BTreeMap::new()));
            }
            let actor = rng.usize(..running.len());
            let padding = rng.choice([0, 100, 100, 100, 900]).unwrap();
            match rng.u8(..100) {
                0..10 => {
                    let ended = running.swap_remove(actor);
                    let commits = rng.u8(..4) > 0;
                    if commits {
                        model = with_changes(&model, &ended);
                    }
                    manager.end(ended.0, if commits { Status::Committed } else { Status::Aborted });
                }
                10 => readers.push((manager.reader(), model.clone())),
                11..14 if !readers.is_empty() => {
                    let (reader, then) = readers.swap_remove(rng.usize(..readers.len()));
                    check(&table, &index, &reader.snapshot, &then);
                }
                14 => {
                    running[actor].0.next_command();
                    let reader = manager.reader();
                    check(
                        &table,
                        &index,
                        &reader.snapshot.within(&running[actor].0),
                        &with_changes(&model, &running[actor]),
                    );
                }
                15..18 => _ = table.prune(&random_options(rng)).unwrap(),
                18..30 => {
                    let row = Row { padding, ..Row::new(fresh_id) };
                    let tid = row.with_values(|row| table.insert(&running[actor].0, row)).unwrap();
                    running[actor].1.insert(fresh_id, Some((tid, row)));
                }
                action => {
                    let own = with_changes(&model, &running[actor]);
                    let among = rng.choice([5, usize::MAX]).unwrap();
                    let Some((&id, &(tid, _))) = rng.choice(own.iter().take(among)) else {
                        continue;
                    };
                    let taken = running
                        .iter()
                        .enumerate()
                        .any(|(other, (_, changes))| other != actor && changes.contains_key(&id));
                    let (transaction, changes) = &mut running[actor];
                    let row = Row {
                        id: if action < 45 { fresh_id } else { id },
                        value: fresh_id,
                        padding,
                    };
                    let result = match action {
                        ..38 => table.delete(transaction, tid).map(|()| None),
                        _ => row.with_values(|row| table.update(transaction, tid, row)).map(Some),
                    };
                    assert_eq!(matches!(result, Err(Error::Conflict { .. })), taken, "{result:?}");
                    if !taken {
                        changes.insert(id, None);
                        changes.extend(result.unwrap().map(|tid| (row.id, Some((tid, row)))));
                    }
                }
            }
        }

        // The crash keeps whatever eviction has written, and tears a page or not.
        let (crashed, torn) = (Rig::new(16), rng.bool());
        for name in ["heap", "heap_vm"] {
            let mut bytes = std::fs::read(rig.directory.path().join(name)).unwrap();
            for page in bytes.chunks_mut(PAGE_SIZE) {
                let lsn = u64::from(u32::from_le_bytes(page[4..8].try_into().unwrap()));
                assert!(lsn <= log.flushed.load(Relaxed), "a page was written before its log");
                if torn && lsn > 0 && name == "heap" {
                    page[4096..].fill(0xEE);
                }
            }
            std::fs::write(crashed.directory.path().join(name), bytes).unwrap();
        }
        running.into_iter().for_each(|(transaction, _)| manager.end(transaction, Status::Aborted));
        readers.clear();
        let recovered = crashed.table(manager.unlogged().index(index.clone()));
        log.replay(&recovered, torn);
        check(&recovered, &index, &manager.reader().snapshot, &model);

        // With nothing running, one pass leaves only frozen rows, and a second nothing to do.
        recovered.prune(&ScanOptions::default()).unwrap();
        assert_eq!(recovered.prune(&ScanOptions::default()).unwrap(), PruneStats::default());
        check(&recovered, &index, &Snapshot::frozen(), &model);
    });
}
