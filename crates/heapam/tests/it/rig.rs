//! What the tests share: a pool on a simulated disk, a transaction manager, and pages made by hand.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bufmgr::pageio::{Device, Simulator};
use bufmgr::{Access, Caching, Pool, WritePolicy};
use heapam::Loops;
use heapam::*;

/// Runs `test` once for each seed, which a failure prints.
pub fn for_seeds(count: u64, test: impl Fn(&mut fastrand::Rng)) {
    for seed in 0..count {
        println!("seed {seed}");
        test(&mut fastrand::Rng::with_seed(seed));
    }
}

pub const BUFFERED: OpenOptions =
    OpenOptions { checksums: Checksums::Verify, caching: Caching::Buffered };

pub struct Rig {
    pub directory: tempfile::TempDir,
    pub disk: Arc<Simulator>,
    pub pool: Pool,
}

impl Rig {
    pub fn new(frames: usize) -> Rig {
        let disk = Arc::new(Simulator::new(Device::NVME));
        let pool = Pool::builder().memory(frames * PAGE_SIZE).engine(disk.clone()).build().unwrap();
        Rig { directory: tempfile::tempdir().unwrap(), disk, pool }
    }

    pub fn path(&self) -> PathBuf {
        self.directory.path().join("heap")
    }

    /// Loads rows with ids `0..rows`, and says where each is.
    pub fn load(&self, rows: i32, fill_percent: u8) -> Vec<Tid> {
        let options = load_options().fill_percent(fill_percent);
        let mut loader = HeapLoader::create(self.path(), &schema(), options).unwrap();
        let tids =
            (0..rows).map(|id| Row::new(id).with_values(|row| loader.push(row)).unwrap()).collect();
        loader.finish().unwrap();
        tids
    }

    pub fn heap(&self) -> Heap {
        Heap::open(&self.pool, self.path(), BUFFERED).unwrap()
    }

    pub fn table(&self, options: TableOptions) -> Table {
        Table::open(&self.pool, self.path(), schema(), options.open_options(BUFFERED).create())
            .unwrap()
    }
}

pub fn load_options() -> LoadOptions {
    LoadOptions::default().caching(Caching::Buffered).engine(Arc::new(Simulator::new(Device::NVME)))
}

pub fn schema() -> Schema {
    Schema::new([Column::INT4, Column::INT4, Column::TEXT])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub id: i32,
    pub value: i32,
    pub padding: usize,
}

impl Row {
    pub fn new(id: i32) -> Row {
        Row { id, value: 0, padding: 100 }
    }

    pub fn with_values<T>(self, work: impl FnOnce(&[Value<'_>]) -> T) -> T {
        let (id, value) = (self.id.to_le_bytes(), self.value.to_le_bytes());
        work(&[Value::Bytes(&id), Value::Bytes(&value), Value::Bytes(&vec![id[0]; self.padding])])
    }

    pub fn of(tuple: Tuple<'_>) -> Row {
        let values: Vec<_> = tuple.values(&schema()).map(Result::unwrap).collect();
        let [Value::Bytes(id), Value::Bytes(value), Value::Bytes(padding)] = values[..] else {
            panic!("{values:?}")
        };
        assert!(padding.iter().all(|&byte| byte == id[0]), "{tuple:?} is garbled");
        let number = |bytes: &[u8]| i32::from_le_bytes(bytes.try_into().unwrap());
        Row { id: number(id), value: number(value), padding: padding.len() }
    }
}

pub fn drain<A: Access>(mut scan: SeqScan<A>) -> Result<Vec<(Tid, Row)>, Error> {
    let mut rows = Vec::new();
    while let Some(batch) = scan.next_batch()? {
        rows.extend(batch.map(|tuple| (tuple.tid(), Row::of(tuple))));
    }
    Ok(rows)
}

pub fn scan_all<A: Access>(heap: &Heap<A>, snapshot: &Snapshot) -> Vec<(Tid, Row)> {
    drain(heap.scan(snapshot, Direction::Forward, &ScanOptions::default())).unwrap()
}

/// The rows that `roots` lead to, having checked that an index-only scan finds as many.
pub fn fetch_all<A: Access>(heap: &Heap<A>, snapshot: &Snapshot, roots: &[Tid]) -> Vec<Row> {
    let (source, options) = (TidList::new(roots.to_vec()), ScanOptions::default());
    let mut scan = heap.index_scan(source.clone(), snapshot, &options);
    let rows = Vec::from_iter(std::iter::from_fn(|| {
        scan.next_row(Direction::Forward).unwrap().map(Row::of)
    }));
    let mut scan = heap.index_only_scan(source, snapshot, &options);
    let entries = std::iter::from_fn(|| scan.next_entry(Direction::Forward).unwrap().map(drop));
    assert_eq!(entries.count(), rows.len(), "the index-only scan differs");
    rows
}

pub fn random_direction(rng: &mut fastrand::Rng) -> Direction {
    if rng.bool() { Direction::Forward } else { Direction::Backward }
}

pub fn random_options(rng: &mut fastrand::Rng) -> ScanOptions {
    let read_aheads = [
        ReadAhead::default(),
        ReadAhead::default(),
        ReadAhead::On(Depth::Fixed(3)),
        ReadAhead::Off,
    ];
    let options = ScanOptions::default()
        .read_ahead(rng.choice(read_aheads).unwrap())
        .cpu_prefetch(CpuPrefetch { next_tuple: rng.bool(), across_pages: rng.bool() })
        .loops(if rng.bool() { Loops::Specialised } else { Loops::General });
    if rng.u8(..4) == 0 { options.limit_hint(rng.u64(..200)) } else { options }
}

/// A transaction manager. Its ids start just before they wrap around.
#[derive(Default)]
pub struct Manager {
    state: Mutex<State>,
    pub questions: AtomicUsize,
}

#[derive(Default)]
struct State {
    begun: u32,
    statuses: HashMap<Xid, Status>,
    running: BTreeSet<u32>,
    /// For each snapshot in use, the oldest transaction that it may not see.
    readers: Vec<u32>,
}

fn xid_of(serial: u32) -> Xid {
    const BEFORE_WRAP: u32 = 40;
    Xid(if serial < BEFORE_WRAP {
        u32::MAX - (BEFORE_WRAP - 1 - serial)
    } else {
        serial - BEFORE_WRAP + 3
    })
}

/// A snapshot that holds the horizon back until it is dropped.
pub struct Reader {
    pub snapshot: Snapshot,
    manager: Arc<Manager>,
    oldest: u32,
}

impl Drop for Reader {
    fn drop(&mut self) {
        let readers = &mut self.manager.state.lock().unwrap().readers;
        readers.swap_remove(readers.iter().position(|&oldest| oldest == self.oldest).unwrap());
    }
}

impl Manager {
    pub fn begin(&self) -> Transaction {
        let state = &mut *self.state.lock().unwrap();
        let xid = xid_of(state.begun);
        state.statuses.insert(xid, Status::InProgress);
        state.running.insert(state.begun);
        state.begun += 1;
        Transaction::new(xid)
    }

    pub fn end(&self, transaction: Transaction, status: Status) {
        let mut state = self.state.lock().unwrap();
        state.statuses.insert(transaction.xid(), status);
        state.running.retain(|&serial| xid_of(serial) != transaction.xid());
    }

    /// Runs `work` in a transaction that commits.
    pub fn commit<T>(&self, work: impl FnOnce(&Transaction) -> T) -> T {
        let transaction = self.begin();
        let result = work(&transaction);
        self.end(transaction, Status::Committed);
        result
    }

    pub fn reader(self: &Arc<Self>) -> Reader {
        let mut state = self.state.lock().unwrap();
        let (next, running) = (state.begun, state.running.clone());
        let oldest = running.first().copied().unwrap_or(next);
        state.readers.push(oldest);
        drop(state);
        let snapshot = Snapshot::new(self.clone(), xid_of(next), running.into_iter().map(xid_of));
        Reader { snapshot, manager: self.clone(), oldest }
    }

    pub fn unlogged(self: &Arc<Self>) -> TableOptions {
        TableOptions::new(WritePolicy::Steal, self.clone(), Arc::new(Unlogged))
    }
}

impl Transactions for Manager {
    fn status(&self, xid: Xid) -> Result<Status, HookError> {
        self.questions.fetch_add(1, Relaxed);
        Ok(*self.state.lock().unwrap().statuses.get(&xid).ok_or("no such transaction")?)
    }

    fn horizon(&self) -> Option<Xid> {
        let state = self.state.lock().unwrap();
        state.readers.iter().chain(&state.running).chain([&state.begun]).min().copied().map(xid_of)
    }
}

/// An index on the id, which keeps its entries in a list.
#[derive(Default)]
pub struct IdIndex(pub Mutex<Vec<Tid>>);

impl IdIndex {
    pub fn entries(&self) -> Vec<Tid> {
        self.0.lock().unwrap().clone()
    }
}

impl Index for IdIndex {
    fn name(&self) -> String {
        "by_id".to_owned()
    }

    fn columns(&self) -> &[usize] {
        &[0]
    }

    fn accepts(&self, row: &[Value<'_>]) -> Result<(), HookError> {
        if row[0] == Value::Null { Err("ids are not null".into()) } else { Ok(()) }
    }

    fn insert(&self, _: &[Value<'_>], tid: Tid) -> Result<(), HookError> {
        self.0.lock().unwrap().push(tid);
        Ok(())
    }
}

/// A tuple without columns, spelt out as PostgreSQL's documentation lays it out.
pub fn raw_tuple(xmin: u32, xmax: u32, next: Tid, infomask2: u16, infomask: u16) -> Vec<u8> {
    let ids = [xmin, xmax, 0].map(u32::to_le_bytes).concat();
    let words = [(next.block >> 16) as u16, next.block as u16, next.slot, infomask2, infomask, 24];
    [ids, words.map(u16::to_le_bytes).concat()].concat()
}

pub fn raw_page(tuples: &[Vec<u8>]) -> [u8; PAGE_SIZE] {
    let mut page = [0; PAGE_SIZE];
    relation::init_page(&mut page, 0);
    tuples.iter().for_each(|tuple| relation::push_item(&mut page, tuple));
    page
}

/// Overwrites a line pointer. States are 0 unused, 1 normal, 2 redirect and 3 dead.
pub fn set_pointer(page: &mut [u8], slot: usize, state: u32, offset: u32, size: u32) {
    page[20 + 4 * slot..][..4].copy_from_slice(&(offset | state << 15 | size << 17).to_le_bytes());
}
