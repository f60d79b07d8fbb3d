//! Whole queries on a cluster without checksums, in which the input changes a few bytes. This
//! reaches what no single page does: links between pages, out-of-line values, and catalogs that
//! disagree with each other.
#![no_main]

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use foreread_fuzz::{open, scratch_cluster, seal};
use heapam::{Direction, PAGE_SIZE, ScanOptions};
use pgdata::{AccessPath, Error, Output, Query};

/// A query, and the files that it reads, with their sound bytes.
struct Case(Query, Vec<(PathBuf, Vec<u8>)>);

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    const CHECKSUM_VERSION: usize = 252;
    let data = scratch_cluster();
    let mut control = fs::read(data.join("global/pg_control")).unwrap();
    control[CHECKSUM_VERSION] = 0;
    seal(&mut control, 292);
    fs::write(data.join("global/pg_control"), control).unwrap();

    let mut database = open(&data).unwrap().database("postgres").unwrap();
    let large = database.table("large").unwrap();
    let toast = format!("pg_toast.pg_toast_{}", large.oid());
    let mut case = |query: Query, table: &str, index: &str| {
        let table = database.table(table).unwrap();
        let mut paths = vec![database.open_heap(&table).unwrap().path().to_owned()];
        paths.extend(database.open_index(&table, index).map(|index| index.path().to_owned()));
        Case(query, paths.into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect())
    };
    let through = |table, access: fn(String) -> AccessPath, index: &str, condition: &str| {
        Query::new(table).access(access(index.into())).filter(condition.parse().unwrap())
    };
    let mixed = through("history", AccessPath::Index, "history_mixed", "bucket > 4");
    let labels = through("texts", AccessPath::IndexOnly, "texts_label", "label > a");
    let buckets = through("history", AccessPath::Bitmap, "history_bucket", "bucket = 2");
    let merged = through("split", AccessPath::Index, "split_pkey", "id <> 3");
    let printed = ["document", "list", "feeling", "span"].map(String::from);
    let exotic = Query::new("exotic").output(Output::Columns(printed.into()));
    vec![
        case(mixed.clone(), "history", "history_mixed"),
        case(mixed.clone().direction(Direction::Backward), "history", "history_mixed"),
        case(buckets.output(Output::Sum("id".into())), "history", "history_bucket"),
        case(labels.output(Output::Columns(vec!["id".into()])), "texts", "texts_label"),
        case(
            through("long_keys", AccessPath::Index, "long_keys_key", "key > k"),
            "long_keys",
            "long_keys_key",
        ),
        case(Query::new("numbers").output(Output::Sum("value".into())), "numbers", ""),
        case(Query::new("large"), "large", ""),
        case(exotic.clone(), "exotic", ""),
        case(exotic, "pg_enum", "pg_enum_typid_label_index"),
        case(merged.clone(), "split_low", "split_low_pkey"),
        case(merged, "pg_class", "pg_class_oid_index"),
        case(Query::new("large"), &toast, &format!("{toast}_index")),
        case(Query::new("altered"), "pg_attribute", "pg_attribute_relid_attnum_index"),
        case(Query::new("altered"), "pg_type", "pg_type_oid_index"),
        case(Query::new("parent"), "pg_inherits", "pg_inherits_parent_index"),
        case(mixed.clone(), "pg_class", "pg_class_oid_index"),
        case(mixed, "pg_index", "pg_index_indrelid_index"),
    ]
});

fn run(query: &Query) -> Result<(), Error> {
    let plan = open(&scratch_cluster())?.database("postgres")?.plan(query)?;
    plan.run(&ScanOptions::default(), &mut std::io::sink()).map(drop)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, edits)) = input.split_first() else { return };
    let Case(query, files) = &CASES[usize::from(choice) % CASES.len()];
    let place = |&[file, page, low, high, _]: &[u8; 5]| {
        let (path, sound) = &files[usize::from(file) % files.len()];
        // A page's header and its links to other pages are near its ends.
        let within = (i16::from_le_bytes([low, high]) >> (file >> 5)).cast_unsigned();
        let at = (usize::from(page) * PAGE_SIZE + usize::from(within) % PAGE_SIZE) % sound.len();
        (File::options().write(true).open(path).unwrap(), at as u64, sound[at])
    };
    let edits = edits.as_chunks().0.iter().take(40);
    for edit in edits.clone() {
        let (file, at, _) = place(edit);
        file.write_all_at(&edit[4..], at).unwrap();
    }
    let _ = run(query);
    for (file, at, sound) in edits.map(place) {
        file.write_all_at(&[sound], at).unwrap();
    }
});
