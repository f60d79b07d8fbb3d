//! A heap page: its items, their visibility, their HOT chains, their values, and its compaction.
#![no_main]

use std::sync::Arc;

use foreread_fuzz::{page_and_rest, schema};
use heapam::Loops;
use heapam::raw::{HeapPage, Item, Judge, PageRows};
use heapam::{HookError, MultiXactId, ScanOptions, Snapshot, Status, Transactions, Xid};

/// Takes each answer from the id itself.
struct Arbitrary;

impl Transactions for Arbitrary {
    fn status(&self, xid: Xid) -> Result<Status, HookError> {
        let statuses = [Status::Committed, Status::Committed, Status::Aborted, Status::InProgress];
        statuses.get(xid.0 as usize % 5).copied().ok_or("unknown".into())
    }

    fn updater(&self, multixact: MultiXactId) -> Result<Option<Xid>, HookError> {
        Ok((multixact.0 % 3 > 0).then_some(Xid(multixact.0 / 3)))
    }

    fn horizon(&self) -> Option<Xid> {
        Some(Xid(800))
    }
}

/// The bytes of each slot's tuple.
fn tuples(page: HeapPage<'_>) -> Vec<(u16, Vec<u8>)> {
    let tuple = |slot| match page.item(slot) {
        Ok(Item::Tuple(tuple)) => Some((slot, tuple.bytes().to_vec())),
        _ => None,
    };
    (1..=page.slot_count()).filter_map(tuple).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (bytes, rest) = page_and_rest(input);
    let Ok(page) = HeapPage::parse(&bytes, 0) else { return };
    let schema = schema(rest);
    let fields: Vec<_> = (0..schema.columns().len()).map(|index| schema.field(index)).collect();

    let [specialised, general] = [Loops::Specialised, Loops::General].map(|loops| {
        let options = ScanOptions::default().loops(loops);
        let mut judge = Judge::new(&Snapshot::latest(Arc::new(Arbitrary)), &options);
        (0..=page.slot_count() + 1).for_each(|slot| drop(judge.search(page, slot)));
        let mut rows = PageRows::default();
        judge.collect(page, &mut rows).ok().map(|()| rows.tuples(page).collect::<Vec<_>>())
    });
    let tids = |rows: &Vec<heapam::Tuple<'_>>| rows.iter().map(|row| row.tid()).collect::<Vec<_>>();
    assert_eq!(specialised.as_ref().map(tids), general.as_ref().map(tids));
    for row in specialised.into_iter().flatten() {
        // The short cut to a column agrees with the walk, as far as that gets.
        for (field, walked) in fields.iter().zip(row.values(&schema)) {
            let direct = field.get(row);
            assert!(walked.is_err() || direct == walked);
        }
    }

    let mut compacted = bytes;
    if heapam::raw::compact(&mut compacted, 0).is_ok() {
        assert_eq!(tuples(HeapPage::parse(&compacted, 0).unwrap()), tuples(page));
    }
});
