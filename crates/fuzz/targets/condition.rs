//! What a user types into a query. Each line is a condition on a column of every type, which must
//! match as many rows with an index as without. Its value is also a key, and the line a table's name.
#![no_main]

use std::sync::{LazyLock, Mutex};

use foreread_fuzz::{open, scratch_cluster};
use heapam::ScanOptions;
use pgdata::{AccessPath, Condition, Database, Error, Operator, Output, Query};

/// One in UTF-8, and one whose names need converting.
static DATABASES: LazyLock<Mutex<[Database; 2]>> = LazyLock::new(|| {
    let cluster = open(&scratch_cluster()).unwrap();
    Mutex::new(["postgres", "latin1"].map(|name| cluster.database(name).unwrap()))
});

/// Tables, each with an index and its first column. The last is partitioned.
const TABLES: [[&str; 3]; 6] = [
    ["integers", "integers_object", "object"],
    ["floats", "floats_double", "double"],
    ["numbers", "numbers_value", "value"],
    ["times", "times_instant", "instant"],
    ["texts", "texts_padded", "padded"],
    ["split", "split_pkey", "id"],
];

/// The rows that match, unless the query is refused.
fn count(database: &mut Database, query: Query, access: AccessPath) -> Option<u64> {
    match database.plan(&query.output(Output::Count).access(access)) {
        Ok(plan) => Some(plan.run(&ScanOptions::default(), &mut std::io::sink()).unwrap().rows),
        Err(Error::Refused(_)) => None,
        Err(error) => panic!("{error}"),
    }
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut databases = DATABASES.lock().unwrap();
    for database in &mut *databases {
        let table = database.table(input.lines().next().unwrap_or_default());
        assert!(matches!(table, Ok(_) | Err(Error::Refused(_))));
    }
    let parsed: Result<Vec<Condition>, _> = input.lines().take(3).map(str::parse).collect();
    let Some(conditions) = parsed.ok().filter(|conditions| !conditions.is_empty()) else { return };
    let database = &mut databases[0];
    for [table, index, column] in TABLES {
        let index = || AccessPath::Index(index.into());
        let query = conditions.iter().cloned().fold(Query::new(table), Query::filter);
        if let Some(rows) = count(database, query.clone(), AccessPath::Sequential) {
            assert_eq!(count(database, query, index()), Some(rows));
        }

        let key = &conditions[0].value;
        let equal =
            Condition { column: column.into(), operator: Operator::Equal, value: key.clone() };
        let rows = count(database, Query::new(table).filter(equal), AccessPath::Sequential);
        let twice = count(database, Query::new(table).keys([key, key]), index());
        assert_eq!(twice, rows.map(|rows| 2 * rows), "{table}");
    }
});
