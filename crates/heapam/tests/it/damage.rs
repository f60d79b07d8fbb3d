//! Bad bytes give an error that names the file and the block.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use heapam::Loops;
use heapam::*;

use crate::rig::*;

fn edit_page(rig: &Rig, block: u64, edit: impl FnOnce(&mut [u8; PAGE_SIZE])) {
    let file = std::fs::File::options().read(true).write(true).open(rig.path()).unwrap();
    let mut page = [0; PAGE_SIZE];
    file.read_exact_at(&mut page, block * PAGE_SIZE as u64).unwrap();
    edit(&mut page);
    file.write_all_at(&page, block * PAGE_SIZE as u64).unwrap();
}

#[test]
fn each_kind_of_damage_stops_a_scan_at_its_page() {
    type Edit = fn(&mut [u8; PAGE_SIZE]);
    let cases: [(Checksums, Edit, &str); 8] = [
        (Checksums::Verify, |page| page[5000] ^= 1, "checksum"),
        (Checksums::Verify, |page| page[..512].fill(0), "header"),
        (Checksums::Ignore, |page| page[..512].fill(0), "header"),
        (Checksums::Ignore, |page| page[13] = 0x30, "header"),
        (Checksums::Ignore, |page| set_pointer(page, 9, 1, 8184, 100), "slot 9"),
        (Checksums::Ignore, |page| set_pointer(page, 9, 1, 8000, 5), "slot 9"),
        (Checksums::Ignore, |page| page[20 + 4 * 9 + 1] &= 0x7F, "slot 9"),
        (Checksums::Ignore, |page| page[20 + 4 * 9 + 2] |= 1, "slot 9"),
    ];
    for ((checksums, edit, problem), loops) in
        cases.into_iter().flat_map(|case| [(case, Loops::Specialised), (case, Loops::General)])
    {
        let rig = Rig::new(16);
        let tids = rig.load(300, 100);
        edit_page(&rig, 2, edit);
        let heap =
            Heap::open(&rig.pool, rig.path(), OpenOptions { checksums, ..BUFFERED }).unwrap();
        let options = ScanOptions::default().loops(loops);
        let check = |error: Error| {
            let message = error.to_string();
            let parts = [rig.path().to_str().unwrap(), "block 2", problem]
                .map(|part| message.contains(part));
            assert_eq!(parts, [true; 3], "{message}");
        };

        let mut scan = heap.scan(&Snapshot::frozen(), Direction::Forward, &options);
        (0..2).for_each(|_| assert!(scan.next_batch().unwrap().is_some()));
        (0..2).for_each(|_| check(scan.next_row().unwrap_err()));
        let mut scan = heap.index_scan(TidList::new(tids), &Snapshot::frozen(), &options);
        check(
            std::iter::repeat_with(|| scan.next_row(Direction::Forward).map(Option::unwrap).err())
                .flatten()
                .next()
                .unwrap(),
        );
    }
}

#[test]
fn a_cursor_can_turn_back_from_a_damaged_row() {
    let rig = Rig::new(16);
    rig.load(300, 100);
    edit_page(&rig, 2, |page| set_pointer(page, 1, 1, 8184, 100));
    let unchecked = OpenOptions { checksums: Checksums::Ignore, ..BUFFERED };
    let heap = Heap::open(&rig.pool, rig.path(), unchecked).unwrap();
    let source = TidList::new(Vec::from_iter((0..3).map(|block| Tid::new(block, 1))));
    let mut scan = heap.index_scan(source, &Snapshot::frozen(), &ScanOptions::default());
    (0..2).for_each(|_| assert!(scan.next_row(Direction::Forward).unwrap().is_some()));
    assert!(scan.next_row(Direction::Forward).is_err());
    assert_eq!(scan.next_row(Direction::Backward).unwrap().map(Row::of), Some(Row::new(0)));
}

#[test]
fn a_page_of_zeros_is_empty_unless_an_index_points_into_it() {
    let rig = Rig::new(16);
    let tids = rig.load(300, 100);
    edit_page(&rig, 5, |page| page.fill(0));
    let (heap, snapshot) = (rig.heap(), Snapshot::frozen());
    assert_eq!(scan_all(&heap, &snapshot).len(), tids.iter().filter(|tid| tid.block < 5).count());
    let mut scan = heap.index_scan(TidList::new(tids), &snapshot, &ScanOptions::default());
    assert!(matches!(
        scan.next_row(Direction::Backward),
        Err(Error::Damaged { damage: Damage { block: 5, .. }, .. })
    ));
}

#[test]
fn a_checksum_depends_on_every_byte_but_its_own_and_on_the_block() {
    let page_checksum = |page: &[u8; PAGE_SIZE], block| {
        let mut sealed = *page;
        raw::seal_page(&mut sealed, block);
        [sealed[8], sealed[9]]
    };
    let mut page = raw_page(&[vec![7; 100]]);
    let checksum = page_checksum(&page, 3);
    assert_ne!(page_checksum(&page, 4), checksum);
    let unnoticed = (0..PAGE_SIZE).filter(|&at| {
        page[at] ^= 0x10;
        let same = page_checksum(&page, 3) == checksum;
        page[at] ^= 0x10;
        same
    });
    assert_eq!(Vec::from_iter(unnoticed), [8, 9]);
}

#[test]
fn mangled_pages_are_read_or_refused_without_a_panic() {
    let (rig, manager) = (Rig::new(16), Arc::new(Manager::default()));
    let mut tids = rig.load(20, 100);
    let table = rig.table(manager.unlogged());
    for round in 0..2 {
        for (id, tid) in (0..).zip(&mut tids).step_by(2 + round) {
            *tid = manager
                .commit(|txn| Row::new(id).with_values(|row| table.update(txn, *tid, row)))
                .unwrap();
        }
        if round == 0 {
            table.prune_page(0).unwrap();
        }
    }
    table.close().unwrap();
    let sound = std::fs::read(rig.path()).unwrap();
    let ignore = OpenOptions { checksums: Checksums::Ignore, ..BUFFERED };
    let (snapshot, options) = (Snapshot::latest(manager.clone()), ScanOptions::default());
    let (accepted, refused) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    for_seeds(1500, |rng| {
        let mut page = sound.clone();
        for _ in 0..rng.usize(1..6) {
            let tuple = PAGE_SIZE - 136 * rng.usize(1..30);
            let at = if rng.bool() { rng.usize(10..160) } else { tuple + rng.usize(..36) };
            page[at] = if rng.bool() { rng.u8(..) } else { page[at] ^ 1 << rng.u8(..8) };
        }
        std::fs::File::options()
            .write(true)
            .open(rig.path())
            .unwrap()
            .write_all_at(&page, 0)
            .unwrap();
        let policy = bufmgr::WritePolicy::NoSteal { dirty_limit: 8 };
        let table_options =
            TableOptions::new(policy, manager.clone(), Arc::new(Unlogged)).open_options(ignore);
        let table = Table::open(&rig.pool, rig.path(), schema(), table_options).unwrap();
        let read = || {
            table.heap().for_each_indexable(&snapshot, &options, |_, tuple| {
                tuple
                    .values(&schema())
                    .try_for_each(|value| value.map(drop))
                    .map_err(|damage| table.heap().damaged(damage))
            })?;
            table.heap().scan(&snapshot, Direction::Forward, &options).next_batch().map(drop)
        };
        let write = |tid| {
            manager
                .commit(|txn| Row::new(0).with_values(|row| table.update(txn, tid, row)))
                .map(drop)
        };
        for result in
            [read(), write(*rng.choice(&tids).unwrap()), table.prune_page(0).map(drop), read()]
        {
            match result {
                Ok(()) => accepted.set(accepted.get() + 1),
                Err(
                    Error::Damaged { damage: Damage { block: 0, .. }, .. }
                    | Error::Hook { block: 0, .. },
                ) => {
                    refused.set(refused.get() + 1);
                }
                Err(error) => assert!(
                    matches!(error, Error::NoSuchRow(_) | Error::Conflict { .. }),
                    "{error}"
                ),
            }
        }
    });
    assert!(accepted.get() > 500 && refused.get() > 500, "{accepted:?} {refused:?}");
}
