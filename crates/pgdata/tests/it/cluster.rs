//! Which clusters open, and the library's way to their tables.

use std::fs;
use std::ops::Bound;

use btree::KeyRange;
use heapam::{Direction, Fixed, ScanOptions};
use pgdata::{Error, Object, Output, Query, Refusal, Type};

use crate::{answer, edit_control, fixture, open};

fn refusal(data: &std::path::Path) -> String {
    match open(data) {
        Err(Error::Refused(refusal)) => refusal.to_string(),
        other => panic!("not a refusal: {:?}", other.err()),
    }
}

#[test]
fn a_cluster_that_is_unsettled_or_of_another_build_is_refused() {
    let copy = fixture::unpack();
    let data = copy.path().join("data");
    let control = fs::read(data.join("global/pg_control")).unwrap();
    for (offset, value, cause) in [
        (16, 6, "not shut down cleanly"),
        (16, 3, "not shut down cleanly"),
        (16, 4, "in recovery"),
        (16, 2, "standby"),
        (12, 202_504_091, "catalog version is 202504091"),
        (204, 4, "alignment is 4"),
        (216, 32768, "block size is 32768"),
        (220, 6, "segment is 6"),
        (232, 256, "identifier size is 256"),
    ] {
        edit_control(&data, offset, value);
        assert!(refusal(&data).contains(cause), "{}", refusal(&data));
        fs::write(data.join("global/pg_control"), &control).unwrap();
    }
    for file in ["recovery.signal", "standby.signal", "backup_label", "recovery.conf"] {
        fs::write(data.join(file), "").unwrap();
        assert!(refusal(&data).contains("recover a copy"), "{}", refusal(&data));
        fs::remove_file(data.join(file)).unwrap();
    }
    fs::write(data.join("base/5/PG_VERSION"), "17\n").unwrap();
    let error = open(&data).unwrap().database("postgres").err().unwrap().to_string();
    assert!(error.contains("do not belong together"), "{error}");
    fs::write(data.join("postmaster.pid"), "1\n").unwrap();
    assert!(refusal(&data).contains("postmaster.pid"));
    fs::write(data.join("PG_VERSION"), "17\n").unwrap();
    let error = open(&data).err().unwrap().to_string();
    assert!(error.contains("not of the version that PG_VERSION names"), "{error}");
    fs::write(data.join("PG_VERSION"), "13\n").unwrap();
    assert!(refusal(&data).contains("version 13; only versions 14 to 18"));
    assert!(refusal(copy.path()).contains("not a PostgreSQL data directory"));
    assert!(refusal(&data.join("PG_VERSION")).contains("not a PostgreSQL data directory"));
}

#[test]
fn no_count_is_given_if_a_server_ran_meanwhile() {
    let copy = fixture::unpack();
    let data = copy.path().join("data");
    let mut database = open(&data).unwrap().database("postgres").unwrap();
    let plan = database.plan(&Query::new("integers").output(Output::Count)).unwrap();
    edit_control(&data, 32, 1);
    let mut out = Vec::new();
    assert!(matches!(plan.run(&ScanOptions::default(), &mut out), Err(Error::Changed(_))));
    assert_eq!(out, b"");
}

#[test]
fn tables_and_indexes_open_for_loops_of_the_users_own() {
    let copy = fixture::unpack();
    let cluster = open(&copy.path().join("data")).unwrap();
    let mut database = cluster.database("postgres").unwrap();
    let table = database.table("integers").unwrap();
    let column = table.column("medium").unwrap();
    assert_eq!(column.value_type().unwrap(), Type::Int4);
    let field = table.schema().field(column.position());

    let options = ScanOptions::default();
    let range = KeyRange::all().within((Bound::Excluded(2), Bound::Included(4)));
    let source = database.open_index(&table, "integers_pkey").unwrap().range(range, &options);
    let heap = database.open_heap(&table).unwrap();
    let mut scan = heap.index_scan(source.unwrap(), cluster.snapshot(), &options);
    let mut values = Vec::new();
    while let Some(row) = scan.next_row(Direction::Forward).unwrap() {
        values.push(field.fixed::<4>(row).unwrap());
    }
    assert_eq!(values, [Fixed::Null, Fixed::Bytes(100_000_000_i32.to_le_bytes())]);
}

#[test]
fn catalog_rows_are_read_once_for_all_threads() {
    let copy = fixture::unpack();
    let data = copy.path().join("data");
    let mut database = open(&data).unwrap().database("postgres").unwrap();
    let mut other = database.clone();
    database.table("altered").unwrap();
    // The clone has no file open, and now can open none.
    fs::remove_dir_all(data.join("base")).unwrap();
    let table = std::thread::spawn(move || other.table("altered")).join().unwrap().unwrap();
    assert_eq!(table.column("rank").unwrap().missing_value(), Some(&7_i64.to_le_bytes()[..]));
}

#[test]
fn every_table_of_the_catalogs_can_be_walked_by_each_of_its_indexes() {
    let copy = fixture::unpack();
    let mut database = open(&copy.path().join("data")).unwrap().database("postgres").unwrap();
    for (table, index) in [
        ("pg_class", "pg_class_relname_nsp_index"),
        ("pg_attribute", "pg_attribute_relid_attnam_index"),
        ("pg_type", "pg_type_typname_nsp_index"),
        ("pg_database", "pg_database_oid_index"),
        ("pg_constraint", "pg_constraint_conrelid_contypid_conname_index"),
    ] {
        let count = Query::new(table).output(Output::Count);
        let walked = answer(&mut database, &count).unwrap();
        assert_ne!(walked, b"0\n");
        let indexed = count.access(pgdata::AccessPath::Index(index.into()));
        assert_eq!(answer(&mut database, &indexed).unwrap(), walked, "{table}");
    }
    assert!(database.table("history\r").unwrap_err().to_string().contains("white space"));
    let missing = database.table(&"long".repeat(1000)).unwrap_err();
    assert!(matches!(missing, Error::Refused(Refusal::NotFound { kind: Object::Relation, .. })));
}

#[test]
fn a_resolved_type_prints_what_needs_the_catalogs() {
    let copy = fixture::unpack();
    let cluster = open(&copy.path().join("data")).unwrap();
    let mut database = cluster.database("postgres").unwrap();
    let table = database.table("exotic").unwrap();
    let heap = database.open_heap(&table).unwrap();
    let mut scan = heap.scan(cluster.snapshot(), Direction::Forward, &ScanOptions::default());
    let (row, mut out) = (scan.next_row().unwrap().unwrap(), Vec::new());
    for column in ["list", "feeling"].map(|name| table.column(name).unwrap()) {
        let value = table.schema().field(column.position()).get(row).unwrap();
        let heapam::Value::Bytes(bytes) = value else { panic!("{value:?}") };
        assert!(column.value_type().unwrap().print(bytes, &mut out).is_err());
        database.resolve(column).unwrap().print(bytes, &mut out).unwrap();
    }
    assert_eq!(out, b"{1,2}fine");
}

#[test]
#[cfg(target_os = "linux")]
fn a_tablespace_is_part_of_the_cluster_even_if_its_link_cannot_be_listed() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let copy = fixture::unpack();
    let (data, space) = (copy.path().join("data"), copy.path().join("space"));
    let (links, folder) = (data.join("pg_tblspc"), space.join("PG_18_202506291"));
    fs::create_dir_all(&folder).and_then(|()| fs::create_dir_all(&links)).unwrap();
    symlink(&space, links.join("7")).unwrap();
    let cluster = open(&data).unwrap();
    let set_mode = |path: &_, mode| fs::set_permissions(path, PermissionsExt::from_mode(mode));
    [copy.path(), &data, &space].into_iter().for_each(|path| set_mode(path, 0o755).unwrap());
    set_mode(&links, 0o111).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            if rustix::process::geteuid().is_root() {
                rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65534)).unwrap();
            }
            fs::read_dir(&links).unwrap_err();
            let paths =
                [folder.join("new"), links.join("7/PG_18_202506291/new"), space.join("new")];
            assert_eq!(paths.map(|path| cluster.contains(path)), [true, true, false]);
        });
    });
    set_mode(&links, 0o700).unwrap();
}
