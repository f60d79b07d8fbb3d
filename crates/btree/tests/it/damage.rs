//! Trees that are unusual but sound give the right answer. Damaged ones give an error.

use std::os::unix::fs::FileExt;

use btree::raw::*;
use btree::*;
use heapam::*;

use crate::rig::*;

const ENTRIES: usize = 3000;
// Where things are on a page.
const LOWER: usize = 12;
const LEFT: usize = PAGE_SIZE - 16;
const RIGHT: usize = PAGE_SIZE - 12;
const FLAGS: usize = PAGE_SIZE - 4;

/// A tree of three levels, whose leaves start at block 1, and the bytes of its file.
fn tree() -> (Rig, Vec<[u8; PAGE_SIZE]>) {
    let rig = Rig::new(64);
    rig.build_counting(ENTRIES as i32, 10);
    let pages = std::fs::read(rig.path("index")).unwrap().as_chunks().0.to_vec();
    assert_eq!(Root::parse(&pages[0]).unwrap().unwrap().level, 2);
    (rig, pages)
}

fn reopen(rig: &Rig, pages: &[[u8; PAGE_SIZE]]) -> Result<BTree, Error> {
    let file = std::fs::File::options().write(true).open(rig.path("index")).unwrap();
    file.write_all_at(pages.as_flattened(), 0).unwrap();
    BTree::open(&rig.pool, rig.path("index"), int_key(), UNCHECKED)
}

fn set_word(page: &mut [u8], at: usize, word: u32) {
    page[at..at + 4].copy_from_slice(&word.to_le_bytes());
}

/// Takes the pivot that leads to `leaf` out of its parent.
fn remove_downlink(pages: &mut [[u8; PAGE_SIZE]], leaf: u32) {
    for (block, page) in (0..).zip(pages) {
        let Ok(node) = Node::parse(page, block, 1) else { continue };
        if let Some(slot) = node.slots().find(|&slot| node.child(slot).unwrap() == leaf) {
            let (at, end) = (20 + 4 * usize::from(slot), 20 + 4 * usize::from(node.slots().end));
            page.copy_within(at + 4..end, at);
            return page[LOWER..LOWER + 2].copy_from_slice(&(end as u16 - 4).to_le_bytes());
        }
    }
    panic!("nothing leads to leaf {leaf}");
}

#[test]
fn unfinished_splits_half_dead_leaves_and_dead_items() {
    let (rig, mut pages) = tree();
    let per_leaf = Node::parse(&pages[1], 1, 0).unwrap().slots().len();
    for leaf in [5, 6, 50] {
        remove_downlink(&mut pages, leaf);
    }
    // Leaf 20 is emptied and half deleted, and the first entry of leaf 30 is marked dead.
    remove_downlink(&mut pages, 20);
    pages[20][LOWER..LOWER + 2].copy_from_slice(&28u16.to_le_bytes());
    pages[20][FLAGS] |= 1 << 4;
    pages[30][28 + 2] |= 1;
    let index = reopen(&rig, &pages).unwrap();
    let is_left = |&row: &usize| row / per_leaf != 19 && row != 29 * per_leaf;
    for direction in [Direction::Forward, Direction::Backward] {
        index.file().invalidate(..).unwrap();
        let expected = Vec::from_iter((0..ENTRIES).filter(is_left).map(tid));
        assert_eq!(tids_in(&index, KeyRange::all(), direction).unwrap(), expected);
        for row in 0..ENTRIES {
            let found = tids_in(&index, KeyRange::all().equal(row as i32), direction).unwrap();
            assert_eq!(found, Vec::from_iter(Some(row).filter(is_left).map(tid)));
        }
    }
    index.file().invalidate(..).unwrap();
    let keys = (0..ENTRIES as i32).rev().map(|key| KeyRange::all().equal(key)).collect();
    let (found, ended) = looked_up(&index, keys, &ScanOptions::default());
    assert!(
        ended.is_ok()
            && found.iter().map(|found| found.1).eq((0..ENTRIES).rev().filter(is_left).map(tid))
    );
}

#[test]
fn leaves_are_still_read_ahead_past_one_that_no_parent_lists() {
    let (rig, sound) = tree();
    let time = |pages: &[[u8; PAGE_SIZE]]| {
        let (index, start_ns) = (reopen(&rig, pages).unwrap(), rig.pool.now_ns());
        assert_eq!(tids_in(&index, KeyRange::all(), Direction::Forward).unwrap().len(), ENTRIES);
        rig.pool.now_ns() - start_ns
    };
    let mut split = sound.clone();
    remove_downlink(&mut split, 3);
    let (sound_ns, split_ns) = (time(&sound), time(&split));
    assert!(split_ns < 2 * sound_ns, "{split_ns} ns against {sound_ns}");
}

#[test]
fn a_damaged_leaf_fails_only_its_own_look_up_and_in_its_turn() {
    let (rig, mut pages) = tree();
    let per_leaf = Node::parse(&pages[1], 1, 0).unwrap().slots().len();
    pages[40] = [0; PAGE_SIZE];
    let keys = (0..ENTRIES as i32).map(|key| KeyRange::all().equal(key)).collect();
    let (found, ended) = looked_up(&reopen(&rig, &pages).unwrap(), keys, &ScanOptions::default());
    assert_eq!(found, Vec::from_iter((0..39 * per_leaf).map(|row| (row, tid(row)))));
    assert!(ended.unwrap_err().to_string().contains("block 40"));
}

#[test]
fn a_broken_link_neither_skips_entries_nor_loops() {
    let (rig, sound) = tree();
    let root = sound.len() as u32 - 1;
    for (at, direction) in [(RIGHT, Direction::Forward), (LEFT, Direction::Backward)] {
        for target in [0, 3, 10, 12, 40, root, root + 1] {
            let mut pages = sound.clone();
            set_word(&mut pages[10], at, target);
            let error =
                tids_in(&reopen(&rig, &pages).unwrap(), KeyRange::all(), direction).unwrap_err();
            let message = error.to_string();
            assert!(message.contains("index") && message.contains("block"), "{message}");
        }
    }
    let mut pages = sound.clone();
    set_word(&mut pages[1], LEFT, 2);
    set_word(&mut pages[2], RIGHT, 1);
    let error =
        tids_in(&reopen(&rig, &pages).unwrap(), KeyRange::all(), Direction::Forward).unwrap_err();
    assert!(error.to_string().contains("loop"), "{error}");

    let mut pages = sound;
    pages[0] = pages[1];
    assert!(reopen(&rig, &pages).err().unwrap().to_string().contains("not a B-tree's meta page"));
}

#[test]
fn mangled_pages_are_read_or_refused_without_a_panic() {
    let (rig, sound) = tree();
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..400 {
        println!("seed {seed}");
        let (mut rng, mut pages) = (fastrand::Rng::with_seed(seed), sound.clone());
        for _ in 0..rng.usize(1..4) {
            let upper_level = sound.len() - rng.usize(1..5);
            let block = [0, upper_level, upper_level, rng.usize(..sound.len())][rng.usize(..4)];
            let at =
                [rng.usize(10..60), PAGE_SIZE - rng.usize(1..=16), PAGE_SIZE - rng.usize(1..600)]
                    [rng.usize(..3)];
            pages[block][at] ^= 1 << rng.u8(..8);
        }
        if let Ok(index) = reopen(&rig, &pages) {
            let keys = (0..50).map(|_| KeyRange::all().equal(rng.i32(0..ENTRIES as i32))).collect();
            refused += usize::from(looked_up(&index, keys, &ScanOptions::default()).1.is_err());
        }
        for direction in [Direction::Forward, Direction::Backward] {
            let from = rng.i32(0..ENTRIES as i32);
            let scan = reopen(&rig, &pages).and_then(|index| {
                let range = KeyRange::all().within(from..);
                let mut source = index.range(range, &ScanOptions::default())?.with_keys();
                each_batch(&mut source, direction, 50, |batch| {
                    (0..batch.tids().len())
                        .for_each(|at| _ = batch.entry(at).values(index.schema()).count());
                })
            });
            match scan {
                Ok(()) => accepted += 1,
                Err(Error::Damaged { .. } | Error::Pool(bufmgr::Error::PastEnd { .. })) => {
                    refused += 1
                }
                Err(error) => panic!("{error}"),
            }
        }
    }
    assert!(accepted > 50 && refused > 50, "{accepted} {refused}");
}

#[test]
fn an_inner_page_that_has_lost_its_right_link_is_an_error() {
    let (rig, mut pages) = tree();
    let first = (1..pages.len()).find(|&at| Node::parse(&pages[at], at as u32, 1).is_ok()).unwrap();
    let right = Node::parse(&pages[first], first as u32, 1).unwrap().sibling(Direction::Forward);
    assert!(right.is_some());
    set_word(&mut pages[first], RIGHT, 0);
    let scan = tids_in(&reopen(&rig, &pages).unwrap(), KeyRange::all(), Direction::Forward);
    let message = scan.unwrap_err().to_string();
    assert!(message.contains(&format!("block {first}")) && message.contains("right"), "{message}");
}
