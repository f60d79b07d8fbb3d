//! Scans in tasks give the rows that blocking ones do, never block, and may be dropped at any wait.

use std::pin::pin;
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use btree::*;
use bufmgr::pageio::{Completion, Engine, EngineInfo, Request, Wait};
use bufmgr::{Access, Pool, WritePolicy};
use heapam::Direction::{Backward, Forward};
use heapam::*;

use crate::rig::*;
use crate::tables::{AllCommitted, ROWS, load};

/// An engine on which no read ends while the test is polling a future.
#[derive(Default)]
struct Gate {
    state: Mutex<GateState>,
    changed: Condvar,
}

#[derive(Default)]
struct GateState {
    is_shut: bool,
    /// A poll has waited for a read, and the gate has opened so that the test can fail.
    was_forced: bool,
    requests: Vec<Request>,
}

impl Engine for Gate {
    fn info(&self) -> EngineInfo {
        EngineInfo { name: "gate", simulated: false, max_depth: 64, fallback: None }
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        self.state.lock().unwrap().requests.append(requests);
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        let mut state = self.state.lock().unwrap();
        if wait == Wait::ForOne && !state.requests.is_empty() {
            let patience = Duration::from_secs(20);
            state = self.changed.wait_timeout_while(state, patience, |it| it.is_shut).unwrap().0;
            state.was_forced |= std::mem::take(&mut state.is_shut);
        }
        if !state.is_shut {
            completions.extend(state.requests.drain(..).map(Request::run));
        }
    }
}

impl Gate {
    /// Polls `future` once with the gate shut, and drops it.
    fn poll<T>(&self, future: impl Future<Output = T> + Send) -> Poll<T> {
        self.state.lock().unwrap().is_shut = true;
        let polled = pin!(future).poll(&mut Context::from_waker(Waker::noop()));
        let was_shut = std::mem::take(&mut self.state.lock().unwrap().is_shut);
        self.changed.notify_all();
        assert!(was_shut && !self.state.lock().unwrap().was_forced, "a poll waited for a read");
        if polled.is_pending() {
            std::thread::sleep(Duration::from_micros(100));
        }
        polled
    }
}

/// Asserts that the blocking and the async form of a scan give the same rows, from a cold pool,
/// though every future that has to wait is dropped.
macro_rules! assert_alike {
    ($gate:expr, $empty:expr, $scan:expr, $next:ident, $next_async:ident($($way:expr)?), $tid:expr) => {{
        let mut scan = $scan;
        let expected = Vec::from_iter(std::iter::from_fn(|| scan.$next($($way)?).unwrap().map($tid)));
        drop(scan);
        $empty();
        let (mut scan, mut found, mut waits) = ($scan, Vec::new(), 0);
        loop {
            match $gate.poll(scan.$next_async($($way)?)).map(Result::unwrap) {
                Poll::Pending => waits += 1,
                Poll::Ready(Some(row)) => found.push(Some(row).map($tid).unwrap()),
                Poll::Ready(None) => break,
            }
        }
        assert!(!expected.is_empty() && found == expected && waits > 0, "{}", stringify!($scan));
    }};
}

fn every_scan_is_alike<A: Access>(gate: &Gate, heap: &Heap<A>, index: &BTree) {
    let empty = || {
        heap.map_file()
            .into_iter()
            .chain([heap.file()])
            .for_each(|file| file.invalidate(..).unwrap());
        index.file().invalidate(..).unwrap();
    };
    let snapshot = &Snapshot::latest(Arc::new(AllCommitted));
    for read_ahead in [ReadAhead::default(), ReadAhead::Off] {
        let options = &ScanOptions::default().read_ahead(read_ahead);
        let range = || index.range(KeyRange::all(), options).unwrap();
        let keys = || {
            let ranges = (0..300).map(|n| n * 997 % (ROWS / 4)).map(|low| low..=low + low % 40);
            index.look_up(ranges.map(|range| (KeyRange::all().within(range), ())), options)
        };
        for way in [Forward, Backward] {
            assert_alike!(
                gate,
                empty,
                heap.scan(snapshot, way, options),
                next_row,
                next_row_async(),
                |row| row.tid()
            );
            assert_alike!(
                gate,
                empty,
                heap.scan(snapshot, way, options),
                next_batch,
                next_batch_async(),
                |rows| rows.len()
            );
            assert_alike!(
                gate,
                empty,
                heap.index_scan(range(), snapshot, options),
                next_row,
                next_row_async(way),
                |row| row.tid()
            );
            assert_alike!(
                gate,
                empty,
                heap.index_only_scan(range(), snapshot, options),
                next_entry,
                next_entry_async(way),
                |(batch, at)| batch.tids()[at]
            );
        }
        assert_alike!(
            gate,
            empty,
            heap.index_scan(keys(), snapshot, options),
            next_row,
            next_row_async(Forward),
            |row| row.tid()
        );
        assert_alike!(
            gate,
            empty,
            heap.index_only_scan(keys(), snapshot, options),
            next_entry,
            next_entry_async(Forward),
            |(batch, at)| batch.tids()[at]
        );

        let expected = TidBitmap::from_source(&mut keys()).unwrap();
        empty();
        let mut source = keys();
        let mut gathering = pin!(TidBitmap::from_source_async(&mut source));
        let mut polls = std::iter::repeat_with(|| gate.poll(&mut gathering));
        let gathered =
            polls.find_map(|polled| if let Poll::Ready(it) = polled { Some(it) } else { None });
        assert_eq!(gathered.unwrap().unwrap(), expected);
        assert_alike!(
            gate,
            empty,
            heap.bitmap_scan(expected.clone(), snapshot, options),
            next_row,
            next_row_async(Forward),
            |row| row.tid()
        );
    }
}

fn open_table(rig: &Rig, pool: &Pool) -> Table {
    let options = TableOptions::new(WritePolicy::Steal, Arc::new(AllCommitted), Arc::new(Unlogged));
    Table::open(
        pool,
        rig.path("heap"),
        Schema::new([Column::INT4; 2]),
        options.open_options(UNCHECKED),
    )
    .unwrap()
}

#[test]
fn no_scan_waits_for_a_read_or_loses_a_row_when_it_is_dropped() {
    let (rig, gate) = (Rig::new(8), Arc::new(Gate::default()));
    let entries = load(&rig, 100);
    let pool = Pool::builder().memory(512 * PAGE_SIZE).engine(gate.clone()).build().unwrap();
    let index = BTree::open(&pool, rig.path("index"), int_key(), UNCHECKED).unwrap();
    let table = open_table(&rig, &pool);
    for &(_, tid) in entries.iter().filter(|(_, tid)| tid.block % 3 == 0 && tid.slot % 5 == 0) {
        table.delete(&Transaction::new(Xid(2000)), tid).unwrap();
    }
    pool.checkpoint().unwrap();
    every_scan_is_alike(&gate, table.heap(), &index);
    table.close().unwrap();
    every_scan_is_alike(&gate, &Heap::open(&pool, rig.path("heap"), UNCHECKED).unwrap(), &index);
}

#[test]
fn spawned_scans_are_woken_by_reads_and_by_a_writer_on_their_own_thread() {
    let rig = Rig::new(8);
    load(&rig, 100);
    let pool = Pool::builder().memory(24 * PAGE_SIZE).build().unwrap();
    let index = BTree::open(&pool, rig.path("index"), int_key(), UNCHECKED).unwrap();
    let table = open_table(&rig, &pool);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for file in [table.heap().file(), table.heap().map_file().unwrap()] {
        let page = pool.pin(file.page(0)).unwrap();
        runtime.spawn(async move {
            let _latched = page.write().unwrap();
            for _ in 0..20_000 {
                tokio::task::yield_now().await;
            }
        });
    }
    let scans = [0, 1, 2].map(|kind| {
        let (heap, index, keys) =
            (table.heap().clone(), index.clone(), Vec::from_iter(0..ROWS / 4));
        runtime.spawn(async move {
            let (snapshot, options, mut rows) = (Snapshot::frozen(), ScanOptions::default(), 0);
            let source =
                index.look_up(keys.iter().map(|key| (KeyRange::all().equal(*key), key)), &options);
            if kind == 0 {
                let mut scan = heap.scan(&snapshot, Forward, &options);
                while let Some(batch) = scan.next_batch_async().await.unwrap() {
                    rows += batch.len();
                }
            } else if kind == 1 {
                let mut scan = heap.index_scan(source, &snapshot, &options);
                while scan.next_row_async(Forward).await.unwrap().is_some() {
                    rows += 1;
                }
            } else {
                let mut scan = heap.index_only_scan(source, &snapshot, &options);
                while scan.next_entry_async(Forward).await.unwrap().is_some() {
                    rows += 1;
                }
            }
            rows
        })
    });
    assert_eq!(scans.map(|scan| runtime.block_on(scan).unwrap()), [ROWS as usize; 3]);
}
