//! Conditions, one to a line, on a column of every type, with and without an index.
#![no_main]

use std::sync::{LazyLock, Mutex};

use foreread_fuzz::{open, scratch_cluster};
use heapam::ScanOptions;
use pgdata::{AccessPath, Condition, Database, Error, Output, Query};

static DATABASE: LazyLock<Mutex<Database>> =
    LazyLock::new(|| Mutex::new(open(&scratch_cluster()).unwrap().database("postgres").unwrap()));

const TABLES: [(&str, &str); 5] = [
    ("integers", "integers_object"),
    ("floats", "floats_double"),
    ("numbers", "numbers_value"),
    ("times", "times_instant"),
    ("texts", "texts_padded"),
];

libfuzzer_sys::fuzz_target!(|input: &str| {
    let parsed: Result<Vec<Condition>, _> = input.lines().take(3).map(str::parse).collect();
    let Some(conditions) = parsed.ok().filter(|conditions| !conditions.is_empty()) else { return };
    let mut database = DATABASE.lock().unwrap();
    for (table, index) in TABLES {
        let query = conditions.iter().cloned().fold(Query::new(table), Query::filter);
        let mut count = |access| match database
            .plan(&query.clone().output(Output::Count).access(access))
        {
            Ok(plan) => Some(plan.run(&ScanOptions::default(), &mut std::io::sink()).unwrap().rows),
            Err(Error::Refused(_)) => None,
            Err(error) => panic!("{error}"),
        };
        if let Some(rows) = count(AccessPath::Sequential) {
            assert_eq!(count(AccessPath::Index(index.into())), Some(rows));
        }
    }
});
