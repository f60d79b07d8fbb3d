//! Index, index-only and bitmap scans, moved at random beside a position in a list.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use bufmgr::pageio::Fault;
use heapam::Direction::{Backward, Forward};
use heapam::*;

use crate::rig::*;

/// Of the simulated disk.
const LATENCY_NS: u64 = 80_000;

/// A source that is as awkward as it may be: batches of any size, empty ones, and `NotYet`.
struct Fickle {
    tids: Vec<Tid>,
    rng: fastrand::Rng,
    /// Reading this entry fails.
    poison: Option<usize>,
    log: Arc<Mutex<SourceLog>>,
}

#[derive(Default)]
struct SourceLog {
    dead: BTreeSet<Tid>,
    furthest: usize,
    /// The poison has worn off.
    is_cured: bool,
}

#[derive(Default)]
struct Stretch {
    start: usize,
    tids: Vec<Tid>,
}

impl Fickle {
    fn new(tids: &[Tid], seed: u64) -> Fickle {
        Fickle {
            tids: tids.to_vec(),
            rng: fastrand::Rng::with_seed(seed),
            poison: None,
            log: Arc::default(),
        }
    }
}

impl TidBatch for Stretch {
    fn tids(&self) -> &[Tid] {
        &self.tids
    }
}

impl TidSource for Fickle {
    type Batch = Stretch;

    fn read_batch(
        &mut self,
        request: BatchRequest<'_, Stretch>,
        batch: &mut Stretch,
    ) -> Result<Supply, Error> {
        if request.urgency == Urgency::Ahead && self.rng.u8(..4) == 0 {
            return Ok(Supply::NotYet);
        }
        let (len, size) = (self.tids.len(), self.rng.choice([0, 1, 7, 40]).unwrap());
        let span = match (request.direction, request.after) {
            (Forward, after) => match after.map_or(0, |after| after.start + after.tids.len()) {
                start if start == len => return Ok(Supply::End),
                start => start..len.min(start + size),
            },
            (Backward, after) => match after.map_or(len, |after| after.start) {
                0 => return Ok(Supply::End),
                end => end.saturating_sub(size)..end,
            },
        };
        if self.poison.is_some_and(|entry| span.contains(&entry))
            && !self.log.lock().unwrap().is_cured
        {
            return Err(Error::Invalid("poisoned".to_owned()));
        }
        let log = &mut *self.log.lock().unwrap();
        log.furthest = log.furthest.max(span.end);
        *batch = Stretch { start: span.start, tids: self.tids[span].to_vec() };
        Ok(Supply::Batch)
    }

    fn report_dead(&mut self, batch: &Stretch, dead: &[Tid]) {
        assert!(dead.iter().all(|tid| batch.tids.contains(tid)));
        self.log.lock().unwrap().dead.extend(dead);
    }
}

/// A closed table in which some stretches of pages have dead rows, and the rest is all-visible.
struct Scene {
    rig: Rig,
    heap: Heap,
    snapshot: Snapshot,
    tids: Vec<Tid>,
    dead: BTreeSet<Tid>,
}

fn scene(frames: usize, is_dead: impl Fn(Tid) -> bool) -> Scene {
    let (rig, manager) = (Rig::new(frames), Arc::new(Manager::default()));
    let tids = rig.load(6000, 50);
    let dead = BTreeSet::from_iter(tids.iter().copied().filter(|&tid| is_dead(tid)));
    let table = rig.table(manager.unlogged());
    manager
        .commit(|transaction| dead.iter().for_each(|&tid| table.delete(transaction, tid).unwrap()));
    table.close().unwrap();
    Scene { heap: rig.heap(), rig, snapshot: Snapshot::latest(manager), tids, dead }
}

fn patchy(frames: usize) -> Scene {
    scene(frames, |tid| tid.block / 20 % 2 == 0 && tid.slot % 5 == 0)
}

fn random_order(tids: &[Tid], rng: &mut fastrand::Rng) -> Vec<Tid> {
    let mut tids = tids[..rng.choice([0, 1, 50, 2000, tids.len()]).unwrap()].to_vec();
    tids.chunks_mut(rng.choice([1, 100, usize::MAX]).unwrap()).for_each(|band| rng.shuffle(band));
    tids
}

/// Moves `$scan` at random. `$next` gives the tuple id that it reaches in a direction.
macro_rules! wander {
    ($scan:ident, $next:expr, $live:expr, $rng:ident) => {
        let (mut at, mut mark): (Option<isize>, Option<isize>) = (None, None);
        let mut direction = Forward;
        for _ in 0..60 {
            match $rng.u8(..10) {
                0 | 1 => ($scan.mark(), mark = at).0,
                2 | 3 => ($scan.restore(), at = mark).0,
                4 if $rng.u8(..3) == 0 => ($scan.rescan(|_| ()), (at, mark) = (None, None)).0,
                5 | 6 => direction = direction.reversed(),
                _ => {}
            }
            for _ in 0..$rng.choice([0, 1, 3, 30, 400]).unwrap() {
                let len = $live.len() as isize;
                let from = at.unwrap_or(if direction == Forward { -1 } else { len });
                let to = (from + direction.step()).clamp(-1, len);
                at = Some(to);
                assert_eq!($next(&mut $scan, direction), $live.get(to as usize).copied());
            }
        }
    };
}

#[test]
fn a_cursor_follows_its_model() {
    let scenes = [patchy(16), patchy(128)];
    for_seeds(120, |rng| {
        let Scene { heap, snapshot, tids, dead, rig } = rng.choice(&scenes).unwrap();
        let order = random_order(tids, rng);
        let live = Vec::from_iter(order.iter().copied().filter(|tid| !dead.contains(tid)));
        let (source, options) = (Fickle::new(&order, rng.u64(..)), random_options(rng));
        let log = source.log.clone();
        if rng.bool() {
            let mut scan = heap.index_scan(source, snapshot, &options);
            let next = |scan: &mut IndexScan<_, _>, direction| {
                scan.next_row(direction).unwrap().map(|row| row.tid())
            };
            wander!(scan, next, live, rng);
        } else {
            let mut scan = heap.index_only_scan(source, snapshot, &options);
            let next = |scan: &mut IndexOnlyScan<_, Fickle>, direction| {
                scan.next_entry(direction).unwrap().map(|(batch, index)| batch.tids[index])
            };
            wander!(scan, next, live, rng);
        }
        assert!(log.lock().unwrap().dead.is_subset(dead));
        assert_eq!(rig.pool.usage().pinned, 0);
    });
}

#[test]
fn a_call_that_fails_leaves_the_cursor_on_its_row_whichever_way_the_next_one_goes() {
    let Scene { heap, snapshot, tids, dead, rig } = patchy(16);
    let failures = Cell::new(0);
    for_seeds(200, |rng| {
        let order = Vec::from_iter((0..rng.usize(..60)).map(|_| {
            if rng.bool() { *rng.choice(&tids).unwrap() } else { *rng.choice(&dead).unwrap() }
        }));
        let live = Vec::from_iter(order.iter().copied().filter(|tid| !dead.contains(tid)));
        let source = Fickle::new(&order, rng.u64(..));
        let mut scan = heap.index_scan(source, &snapshot, &random_options(rng));
        let (mut at, mut mark, len) = (None, None, live.len() as isize);
        for _ in 0..60 {
            match rng.u8(..12) {
                0 => (scan.mark(), mark = at).0,
                1 => (scan.restore(), at = mark).0,
                2..6 => rig.disk.inject(Fault::io_error().after(rng.u64(..3))),
                _ => {}
            }
            let direction = random_direction(rng);
            let from = at.unwrap_or(if direction == Forward { -1 } else { len });
            let to = (from + direction.step()).clamp(-1, len);
            match scan.next_row(direction) {
                Ok(row) => {
                    assert_eq!(row.map(|row| row.tid()), live.get(to as usize).copied());
                    at = Some(to);
                }
                Err(_) => failures.set(failures.get() + 1),
            }
            rig.disk.clear_faults();
        }
    });
    assert!(failures.get() > 100, "{failures:?}");
}

#[test]
fn every_dead_entry_is_reported_despite_read_ahead() {
    let Scene { heap, snapshot, mut tids, dead, .. } = patchy(64);
    fastrand::Rng::with_seed(1).shuffle(&mut tids);
    let source = Fickle::new(&tids, 1);
    let log = source.log.clone();
    let mut scan = heap.index_scan(source, &snapshot, &ScanOptions::default());
    while scan.next_row(Backward).unwrap().is_some() {}
    assert!(scan.stats().wait_ns < scan.stats().reads * LATENCY_NS / 2, "{}", scan.stats());
    drop(scan);
    assert_eq!(log.lock().unwrap().dead, dead);
}

#[test]
fn look_ahead_does_not_hunt_through_an_all_visible_tail() {
    let Scene { heap, snapshot, tids, .. } = scene(512, |tid| tid.block < 4 && tid.slot == 1);
    let dead_first = tids.iter().filter(|tid| tid.block < 4 && tid.slot == 1);
    let order = Vec::from_iter(dead_first.chain(tids.iter().filter(|tid| tid.block >= 4)).copied());
    let source = Fickle::new(&order, 3);
    let log = source.log.clone();
    let mut scan = heap.index_only_scan(source, &snapshot, &ScanOptions::default());
    let (batch, index) = scan.next_entry(Forward).unwrap().unwrap();
    assert_eq!(batch.tids[index], Tid::new(4, 1));
    assert!(log.lock().unwrap().furthest < 500);
    assert_eq!(scan.stats().pages_read, 4 + 1);
}

#[test]
fn a_limit_hint_leaves_no_read_unused() {
    let Scene { heap, snapshot, tids, .. } = scene(512, |_| false);
    let firsts = Vec::from_iter(tids.into_iter().filter(|tid| tid.slot == 1 && tid.block % 2 == 0));
    for (direction, limit) in [(Forward, 30), (Backward, 41)] {
        let options = ScanOptions::default().limit_hint(limit);
        let mut scan = heap.index_scan(TidList::new(firsts.clone()), &snapshot, &options);
        (0..limit).for_each(|_| assert!(scan.next_row(direction).unwrap().is_some()));
        assert_eq!(scan.stats().pages_read, limit);
        assert!(scan.stats().wait_ns < limit * LATENCY_NS / 2, "{}", scan.stats());
    }
}

#[test]
fn an_error_arrives_in_its_turn_and_loses_no_row() {
    let Scene { heap, snapshot, tids, rig, .. } = scene(512, |_| false);
    let order = Vec::from_iter(tids.into_iter().filter(|tid| tid.slot < 3 && tid.block % 2 == 0));
    let bad_page = 60 * PAGE_SIZE as u64;
    rig.disk.inject(Fault::io_error().bytes(bad_page..bad_page + 1));
    let source = Fickle { poison: Some(150), ..Fickle::new(&order, 5) };
    let log = source.log.clone();
    let (mut scan, mut seen) =
        (heap.index_scan(source, &snapshot, &ScanOptions::default()), Vec::new());
    let mut run = |seen: &mut Vec<Tid>| loop {
        match scan.next_row(Forward) {
            Ok(Some(row)) => seen.push(row.tid()),
            Ok(None) => return "the end".into(),
            Err(error) => return error.to_string(),
        }
    };
    assert!(run(&mut seen).contains("block 60"));
    assert!(run(&mut seen).contains("block 60"));
    assert_eq!(seen, order[..60]);
    rig.disk.clear_faults();
    assert_eq!(run(&mut seen), "poisoned");
    assert!(seen.len() > 110 && seen == order[..seen.len()]);
    log.lock().unwrap().is_cured = true;
    assert_eq!(run(&mut seen), "the end");
    assert_eq!(seen, order);
}

#[test]
fn bitmaps_are_sets_in_heap_order() {
    let Scene { heap, snapshot, tids, dead, .. } = patchy(32);
    for_seeds(20, |rng| {
        let [a, b, c] = [(); 3].map(|()| {
            let share = rng.choice([0.001, 0.1, 0.9]).unwrap();
            let mut some = Vec::from_iter(tids.iter().copied().filter(|_| rng.f64() < share));
            rng.shuffle(&mut some);
            (TidBitmap::from_source(&mut Fickle::new(&some, 0)).unwrap(), BTreeSet::from_iter(some))
        });
        let mut bitmap = a.0;
        bitmap.union(&b.0);
        bitmap.intersect(&c.0);
        let model = &(&a.1 | &b.1) & &c.1;
        assert_eq!((bitmap.len(), bitmap.is_empty()), (model.len() as u64, model.is_empty()));
        let live = Vec::from_iter(&model - &dead);
        let mut scan = heap.bitmap_scan(bitmap, &snapshot, &random_options(rng));
        let next = |scan: &mut IndexScan<_, _>, direction| {
            scan.next_row(direction).unwrap().map(|row| row.tid())
        };
        wander!(scan, next, live, rng);
    });
}
