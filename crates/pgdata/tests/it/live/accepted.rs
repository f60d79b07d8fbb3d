//! PostgreSQL accepts the heaps and B-trees that we write, put in place of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use btree::{BTree, BTreeBuilder, Compare, KeyColumn, Nulls, Order};
use bufmgr::{Pool, WritePolicy};
use fastrand::Rng;
use heapam::{
    Column, HeapLoader, HookError, LoadOptions, OpenOptions, PAGE_SIZE, ScanOptions, Schema,
    Snapshot, Status, Table, TableOptions, Tid, Transaction, Transactions, Unlogged, Value, Xid,
};

use super::server::{Server, hand_over};

const ROWS: i32 = 30_000;
const CREATE: &str = "
    CREATE EXTENSION amcheck; CREATE EXTENSION pg_visibility; CREATE EXTENSION pageinspect;
    CREATE TABLE ours (id int, bucket int2, word text, amount int8, note text);
    CREATE UNIQUE INDEX by_id ON ours (id);
    CREATE INDEX by_bucket ON ours (bucket);
    CREATE INDEX by_word ON ours (bucket DESC NULLS LAST, word);";

/// The keys of an index, each with its column of the table.
type Keys = Vec<(usize, KeyColumn)>;

/// Each index's name, its order in SQL, and its keys.
fn indexes() -> [(&'static str, &'static str, Keys); 3] {
    let bucket = KeyColumn::new(Column::INT2, Compare::Signed);
    let descending = KeyColumn { order: Order::Descending, nulls: Nulls::Last, ..bucket.clone() };
    let word = KeyColumn::new(Column::TEXT, Compare::Bytes);
    [
        ("by_id", "id", vec![(0, KeyColumn::new(Column::INT4, Compare::Signed))]),
        ("by_bucket", "bucket", vec![(1, bucket)]),
        ("by_word", "bucket DESC NULLS LAST, word", vec![(1, descending), (2, word)]),
    ]
}

fn schema() -> Schema {
    Schema::new([Column::INT4, Column::INT2, Column::TEXT, Column::INT8, Column::TEXT])
}

#[derive(Clone)]
struct Row {
    id: i32,
    bucket: Option<i16>,
    word: String,
    amount: i64,
    note: Option<String>,
}

impl Row {
    fn new(rng: &mut Rng, id: i32) -> Self {
        // Long words make a deep tree, and need four-byte headers.
        let word = format!("w{}", rng.u32(..3000)).repeat(if id % 3 == 0 { 40 } else { 1 });
        let bucket = (rng.u32(..9) > 0).then(|| rng.i16(-5..5));
        Self { id, bucket, word, amount: rng.i64(..), note: None }
    }

    fn with_values<T>(&self, use_them: impl FnOnce(&[Value<'_>]) -> T) -> T {
        let bucket = self.bucket.map(i16::to_le_bytes);
        use_them(&[
            Value::Bytes(&self.id.to_le_bytes()),
            bucket.as_ref().map_or(Value::Null, |bytes| Value::Bytes(bytes)),
            Value::Bytes(self.word.as_bytes()),
            Value::Bytes(&self.amount.to_le_bytes()),
            self.note.as_ref().map_or(Value::Null, |note| Value::Bytes(note.as_bytes())),
        ])
    }

    fn line(&self) -> String {
        let Self { id, bucket, word, amount, note } = self;
        let bucket = bucket.map_or(String::new(), |bucket| bucket.to_string());
        format!("{id}|{bucket}|{word}|{amount}|{}", note.as_deref().unwrap_or(""))
    }
}

/// What the table should hold, by id.
type Model = BTreeMap<i32, (Tid, Row)>;

/// A server with a table whose files we replace while it is stopped.
struct Host {
    server: Server,
    heap: PathBuf,
    indexes: Vec<PathBuf>,
}

impl Host {
    fn new() -> Self {
        let server = Server::new();
        server.sql(CREATE);
        let path = |name| server.file_of(name);
        Self { heap: path("ours"), indexes: indexes().map(|index| path(index.0)).into(), server }
    }

    fn load(&self, rng: &mut Rng, rows: i32) -> Model {
        remove(&self.heap);
        let options = LoadOptions::default().fill_percent(70);
        let mut loader = HeapLoader::create(&self.heap, &schema(), options).unwrap();
        let mut ids: Vec<i32> = (0..rows).collect();
        rng.shuffle(&mut ids);
        let rows = ids.into_iter().map(|id| Row::new(rng, id));
        let model: Model = rows
            .map(|row| (row.id, (row.with_values(|values| loader.push(values)).unwrap(), row)))
            .collect();
        loader.finish().unwrap();
        self.build_indexes(|push| {
            model.values().for_each(|(tid, row)| row.with_values(|values| push(*tid, values)))
        });
        model
    }

    fn build_indexes(&self, each_row: impl Fn(&mut dyn FnMut(Tid, &[Value<'_>]))) {
        for ((_, _, keys), path) in indexes().into_iter().zip(&self.indexes) {
            remove(path);
            let (columns, keys): (Vec<usize>, Vec<_>) = keys.into_iter().unzip();
            let mut builder = BTreeBuilder::create(path, keys, LoadOptions::default()).unwrap();
            each_row(&mut |tid, row| {
                let key: Vec<_> = columns.iter().map(|&column| row[column]).collect();
                builder.push(&key, tid).unwrap();
            });
            builder.finish().unwrap();
        }
    }

    /// Starts the server on our files, and has it check them and read them in every way.
    fn start_and_check(&self, model: &Model) {
        fs::read_dir(self.heap.parent().unwrap())
            .unwrap()
            .for_each(|file| hand_over(&file.unwrap().path()));
        self.server.start();
        self.check_structure();
        let mut expected: Vec<_> = model.values().map(|(_, row)| row.line()).collect();
        expected.sort_unstable();
        let read = |scan: &str, query: &str| {
            let off = ["seqscan", "indexscan", "bitmapscan", "sort"]
                .map(|way| format!("SET enable_{way} = {};", way == scan));
            let rows = self.server.sql(&format!("{} {query}", off.concat()));
            let mut rows: Vec<_> = rows.lines().map(String::from).collect();
            rows.sort_unstable();
            rows
        };
        assert!(read("seqscan", "TABLE ours") == expected);
        assert!(
            read("bitmapscan", "SELECT * FROM ours WHERE bucket > -9 OR bucket IS NULL")
                == expected
        );
        for (name, order, _) in indexes() {
            assert!(
                read("indexscan", &format!("TABLE ours ORDER BY {order}")) == expected,
                "{name}"
            );
        }
        let only = read("indexscan", "SELECT count(*) FROM ours WHERE id >= 100");
        assert_eq!(only, [model.range(100..).count().to_string()]);
    }

    fn check_structure(&self) {
        let unique = if self.server.major >= 17 { ", checkunique => true" } else { "" };
        let faults = self.server.sql(&format!(
            "SELECT * FROM verify_heapam('ours');
             SELECT * FROM pg_check_visible('ours');
             SELECT * FROM pg_check_frozen('ours');
             SELECT * FROM pg_visibility('ours') WHERE all_visible AND NOT pd_all_visible;
             SELECT FROM pg_index, bt_index_parent_check(indexrelid, heapallindexed => true,
                                                         rootdescend => true{unique})
             WHERE indrelid = 'ours'::regclass OFFSET 3;",
        ));
        assert_eq!(faults, "");
    }

    /// Has PostgreSQL change and vacuum what we wrote.
    fn change_and_check(&self) {
        self.server.sql(
            "INSERT INTO ours SELECT -n, n % 5, 'w' || n, n FROM generate_series(1, 3000) AS n;
             UPDATE ours SET bucket = 3 WHERE id % 5 = 0;
             DELETE FROM ours WHERE id BETWEEN 2000 AND 9000;
             VACUUM (FREEZE) ours;",
        );
        self.check_structure();
    }
}

fn remove(path: &Path) {
    for suffix in ["", "_vm", "_fsm"] {
        let _ = fs::remove_file(format!("{}{suffix}", path.display()));
    }
}

/// Transactions that PostgreSQL began and ended for us, one after another, with no work in them.
/// Every fourth was rolled back.
struct Borrowed {
    first: u32,
    /// The one that we are replaying.
    running: AtomicU32,
}

impl Borrowed {
    const COUNT: u32 = 24;

    fn new(server: &Server) -> Self {
        let transaction = |index| {
            format!(
                "BEGIN; SELECT txid_current(); {};",
                if index % 4 == 3 { "ROLLBACK" } else { "COMMIT" }
            )
        };
        let ids = server.sql(&(0..Self::COUNT).map(transaction).collect::<String>());
        let first = ids.lines().next().unwrap().parse().unwrap();
        Self { first, running: first.into() }
    }

    fn commits(&self, xid: Xid) -> bool {
        (xid.0 - self.first) % 4 != 3
    }

    fn running(&self) -> Xid {
        Xid(self.running.load(Ordering::SeqCst))
    }

    fn end(&self) {
        self.running.fetch_add(1, Ordering::SeqCst);
    }
}

impl Transactions for Borrowed {
    fn status(&self, xid: Xid) -> Result<Status, HookError> {
        Ok(match (xid.precedes(self.running()), self.commits(xid)) {
            (false, _) => Status::InProgress,
            (true, true) => Status::Committed,
            (true, false) => Status::Aborted,
        })
    }

    fn horizon(&self) -> Option<Xid> {
        Some(self.running())
    }
}

/// Runs `count` transactions of updates and deletes, with pruning between them. If the table has
/// no indexes to keep, there are also inserts, and updates that move rows to other pages.
fn change(
    table: &Table,
    ids: &Borrowed,
    model: &mut Model,
    rng: &mut Rng,
    count: u32,
    indexed: bool,
) {
    let mut pruned = 0;
    for round in 0..count {
        let (mut transaction, mut changed) = (Transaction::new(ids.running()), model.clone());
        for _ in 0..1500 {
            let id = rng.i32(0..ROWS + 3000) >> rng.u32(..6);
            match changed.get(&id).cloned() {
                None if indexed => {}
                None => {
                    let row = Row::new(rng, id);
                    let tid = row.with_values(|values| table.insert(&transaction, values)).unwrap();
                    changed.insert(id, (tid, row));
                }
                Some((tid, _)) if rng.u32(..8) == 0 => {
                    table.delete(&transaction, tid).unwrap();
                    changed.remove(&id);
                }
                Some((tid, old)) => {
                    let note = Some("n".repeat(rng.usize(1..if indexed { 40 } else { 900 })));
                    let row = Row { amount: rng.i64(..), note, ..old };
                    match row.with_values(|values| table.update(&transaction, tid, values)) {
                        Err(heapam::Error::Unindexable { .. }) if indexed => {}
                        updated => drop(changed.insert(id, (updated.unwrap(), row))),
                    }
                }
            }
            transaction.next_command();
        }
        if ids.commits(transaction.xid()) {
            *model = changed;
        }
        ids.end();
        // The last rounds leave chains and aborted rows for PostgreSQL to see.
        if round % 5 == 4 {
            pruned += table.prune(&ScanOptions::default()).unwrap().tuples_removed;
        }
    }
    assert!(pruned > 2000, "only {pruned} versions were pruned");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgresql_accepts_a_bulk_load() {
    let (host, mut rng) = (Host::new(), crate::seeded(5));
    for rows in [0, 1, ROWS] {
        host.server.stop();
        host.start_and_check(&host.load(&mut rng, rows));
    }
    assert_eq!(host.server.sql("SELECT level FROM bt_metap('by_word')"), "2\n");
    host.change_and_check();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgresql_accepts_a_heap_that_we_updated_and_pruned() {
    let (host, mut rng) = (Host::new(), crate::seeded(6));
    let ids = Arc::new(Borrowed::new(&host.server));
    host.server.stop();
    let mut model = host.load(&mut rng, ROWS);
    let pool = || Pool::builder().page_size(PAGE_SIZE).memory(16 << 20).build().unwrap();
    let options = || TableOptions::new(WritePolicy::Steal, ids.clone(), Arc::new(Unlogged));

    // Under the indexes as they were built, which allow only deletes and HOT updates.
    let (pool_one, mut guarded) = (pool(), options());
    for ((_, _, keys), path) in indexes().into_iter().zip(&host.indexes) {
        let (columns, keys): (Vec<usize>, Vec<_>) = keys.into_iter().unzip();
        let tree = BTree::open(&pool_one, path, keys, OpenOptions::default()).unwrap();
        guarded = guarded.index(tree.on_columns(columns).unwrap());
    }
    let table = Table::open(&pool_one, &host.heap, schema(), guarded).unwrap();
    change(&table, &ids, &mut model, &mut rng, Borrowed::COUNT / 2, true);
    table.close().unwrap();
    host.start_and_check(&model);
    host.server.stop();

    // With any change allowed, on pages that PostgreSQL has now hinted and pruned, and new indexes.
    let table = Table::open(&pool(), &host.heap, schema(), options()).unwrap();
    change(&table, &ids, &mut model, &mut rng, Borrowed::COUNT / 2, false);
    host.build_indexes(|push| {
        let visit = |tid, row: heapam::Tuple<'_>| {
            push(tid, &row.values(table.schema()).collect::<Result<Vec<_>, _>>().unwrap());
            Ok(())
        };
        let (snapshot, options) = (Snapshot::latest(ids.clone()), ScanOptions::default());
        table.heap().for_each_indexable(&snapshot, &options, visit).unwrap();
    });
    table.close().unwrap();
    host.start_and_check(&model);
    host.change_and_check();
}
