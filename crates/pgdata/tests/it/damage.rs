//! Damaged files give an error that says where, never a panic or a quietly wrong answer.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use heapam::PAGE_SIZE;
use pgdata::{AccessPath, Output, Query};

use crate::{answer, answer_afresh, edit_control, fixture, open, seeded};

/// The file of a table or an index, by `pg_class`.
fn file_of(data: &Path, condition: &str) -> PathBuf {
    let query = Query::new("pg_class").filter(condition.parse().unwrap());
    let node = answer_afresh(data, &query.output(Output::Columns(vec!["relfilenode".into()])));
    data.join("base/5").join(String::from_utf8(node.unwrap()).unwrap().trim())
}

fn toast_file_of(data: &Path, table: &str) -> PathBuf {
    let query = Query::new("pg_class").filter(format!("relname = {table}").parse().unwrap());
    let oid = answer_afresh(data, &query.output(Output::Columns(vec!["reltoastrelid".into()])));
    file_of(data, &format!("oid = {}", String::from_utf8(oid.unwrap()).unwrap()))
}

/// The error of `query` while `file` is changed by `edit`.
fn error_with(data: &Path, file: &Path, query: &Query, edit: impl FnOnce(&mut Vec<u8>)) -> String {
    let sound = fs::read(file).unwrap();
    let mut bytes = sound.clone();
    edit(&mut bytes);
    fs::write(file, bytes).unwrap();
    let result = answer_afresh(data, query);
    fs::write(file, sound).unwrap();
    result.map(|_| file).expect_err("the damage went unnoticed").to_string()
}

#[track_caller]
fn assert_names(error: &str, file: &Path, words: &str) {
    assert!(error.contains(file.to_str().unwrap()) && error.contains(words), "{error}");
}

#[test]
fn a_damaged_page_is_named_by_file_and_block() {
    let copy = fixture::unpack();
    let data = &copy.path().join("data");
    let through_index = Query::new("history").access(AccessPath::Index("history_id".into()));
    for (file, block, query) in [
        (file_of(data, "relname = history"), 3, &Query::new("history").output(Output::Count)),
        (file_of(data, "relname = history"), 2, &through_index),
        (file_of(data, "relname = history_id"), 1, &through_index),
        (toast_file_of(data, "large"), 0, &Query::new("large")),
    ] {
        let error = error_with(data, &file, query, |bytes| bytes[block * PAGE_SIZE + 5000] ^= 1);
        assert_names(&error, &file, &format!("block {block}"));
    }
}

#[test]
fn a_file_that_is_cut_short_or_missing_is_named() {
    let copy = fixture::unpack();
    let data = &copy.path().join("data");
    let history = Query::new("history");
    let heap = file_of(data, "relname = history");
    for file in [
        &data.join("global/pg_control"),
        &data.join("global/pg_filenode.map"),
        &data.join("base/5/pg_filenode.map"),
        &data.join("pg_xact/0000"),
        &data.join("pg_multixact/offsets/0000"),
        &data.join("pg_multixact/members/0000"),
    ] {
        assert_names(&error_with(data, file, &history, |bytes| bytes.truncate(100)), file, "");
    }
    for file in [data.join("global/pg_control"), data.join("base/5/pg_filenode.map")] {
        assert_names(&error_with(data, &file, &history, |bytes| bytes[40] ^= 1), &file, "checksum");
    }
    fs::remove_file(&heap).unwrap();
    assert_names(&answer_afresh(data, &history).unwrap_err().to_string(), &heap, "");
}

#[test]
fn pages_of_zeros_at_the_end_and_a_missing_visibility_map_are_no_damage() {
    let copy = fixture::unpack();
    let data = &copy.path().join("data");
    let entries = Query::new("history").access(AccessPath::IndexOnly("history_id".into()));
    let queries = [Query::new("history"), entries.output(Output::Columns(vec!["id".into()]))];
    let answers = || queries.each_ref().map(|query| answer_afresh(data, query).unwrap());
    let (before, heap) = (answers(), file_of(data, "relname = history"));
    fs::write(&heap, [fs::read(&heap).unwrap(), vec![0; 3 * PAGE_SIZE]].concat()).unwrap();
    fs::remove_file(format!("{}_vm", heap.display())).unwrap();
    assert!(answers() == before);
}

#[test]
fn lost_chunks_and_lost_multixacts_are_errors() {
    let copy = fixture::unpack();
    let data = &copy.path().join("data");
    let (large, toast) = (Query::new("large"), toast_file_of(data, "large"));
    let error = error_with(data, &toast, &large, |bytes| bytes[..PAGE_SIZE].fill(0));
    assert!(error.contains("block"), "{error}");
    for file in ["offsets", "members"].map(|log| data.join(format!("pg_multixact/{log}/0000"))) {
        let error = error_with(data, &file, &Query::new("history"), |bytes| bytes.fill(0));
        assert_names(&error, &file, "multixact");
    }
}

/// Without checksums, damage can change an answer. It still must not panic or loop.
#[test]
fn random_damage_without_checksums_is_survived() {
    const CHECKSUM_VERSION: usize = 252;
    let copy = fixture::unpack();
    let data = &copy.path().join("data");
    edit_control(data, CHECKSUM_VERSION, 0);
    let mut database = open(data).unwrap().database("postgres").unwrap();
    let mut heap = |name: &str| {
        let table = database.table(name).unwrap();
        database.open_heap(&table).unwrap().path().to_owned()
    };
    let indexed = |table: &str, access: AccessPath, condition: &str| {
        Query::new(table).access(access).filter(condition.parse().unwrap())
    };
    let mixed = indexed("history", AccessPath::Index("history_mixed".into()), "bucket >= 2");
    let labels = indexed("texts", AccessPath::IndexOnly("texts_label".into()), "label > a");
    let mut targets = vec![
        (toast_file_of(data, "large"), Query::new("large")),
        (file_of(data, "relname = history_mixed"), mixed.clone()),
        (file_of(data, "relname = texts_label"), labels.output(Output::Columns(vec!["id".into()]))),
        (heap("pg_attribute"), Query::new("altered")),
        (heap("numbers"), Query::new("numbers").output(Output::Sum("value".into()))),
    ];
    targets.extend(["history", "pg_class", "pg_index"].map(|name| (heap(name), mixed.clone())));
    for name in ["large", "numbers", "times", "floats", "texts", "altered"] {
        targets.push((heap(name), Query::new(name)));
    }
    drop(database);

    let (mut rng, mut errors) = (seeded(0), 0);
    for (path, query) in targets {
        let sound = fs::read(&path).unwrap();
        let used: Vec<usize> = (0..sound.len()).filter(|&at| sound[at] != 0).collect();
        let file = File::options().write(true).open(&path).unwrap();
        for _ in 0..25 {
            let spots: Vec<usize> = (0..1 + used.len() / rng.usize(300..5000))
                .map(|_| (used[rng.usize(..used.len())] + rng.usize(..2)) % sound.len())
                .collect();
            spots.iter().for_each(|&at| file.write_all_at(&[rng.u8(..)], at as u64).unwrap());
            let opened = open(data).unwrap().database("postgres");
            errors += usize::from(opened.and_then(|mut db| answer(&mut db, &query)).is_err());
            spots.iter().for_each(|&at| file.write_all_at(&sound[at..=at], at as u64).unwrap());
        }
    }
    assert!(errors > 50, "only {errors} rounds reached the damage");
}

#[test]
fn damage_in_a_row_past_the_limit_fails_nothing() {
    let copy = fixture::unpack();
    let data = &copy.path().join("data");
    let ids = Output::Columns(vec!["id".into()]);
    let query = Query::new("large").filter("number > 0".parse().unwrap()).output(ids);
    let query = query.filter("plain > \\x00".parse().unwrap());
    let toast = toast_file_of(data, "large");
    fs::write(&toast, vec![0; toast.metadata().unwrap().len() as usize]).unwrap();
    assert!(answer_afresh(data, &query).is_err());
    assert_eq!(answer_afresh(data, &query.limit(1)).unwrap(), b"1\n");
}

#[test]
fn a_partial_last_page_is_no_part_of_a_table() {
    let copy = fixture::unpack();
    let data = &copy.path().join("data");
    let backward = Query::new("history").direction(heapam::Direction::Backward);
    let queries = [Query::new("history"), backward, Query::new("empty")];
    let answers = || queries.each_ref().map(|query| answer_afresh(data, query).unwrap());
    let before = answers();
    for file in ["history", "empty"].map(|name| file_of(data, &format!("relname = {name}"))) {
        fs::write(&file, [fs::read(&file).unwrap(), vec![0; 4096]].concat()).unwrap();
    }
    assert!(answers() == before);
}

#[test]
fn damage_that_a_query_can_do_without_fails_nothing() {
    let copy = fixture::unpack();
    let data = &copy.path().join("data");
    let entries = Query::new("history").access(AccessPath::IndexOnly("history_id".into()));
    let entries = entries.output(Output::Columns(vec!["id".into()]));
    let map = PathBuf::from(format!("{}_vm", file_of(data, "relname = history").display()));
    let table = open(data).unwrap().database("postgres").unwrap().table("large").unwrap();
    let toast_index = file_of(data, &format!("relname = pg_toast_{}_index", table.oid()));
    let in_line = Query::new("large").filter("id = 1".parse().unwrap());
    let not_null = Query::new("large").filter("plain IS NOT NULL".parse().unwrap());
    let not_null = not_null.output(Output::Count);
    for (file, query) in [(&map, &entries), (&toast_index, &in_line), (&toast_index, &not_null)] {
        let (sound, expected) = (fs::read(file).unwrap(), answer_afresh(data, query).unwrap());
        // As a visibility map, this would call every page all-visible.
        let lying = [&sound[..24], &[0xFF; PAGE_SIZE - 24]].concat();
        for damaged in [vec![0xFF; sound.len()], lying, sound[..100].into()] {
            fs::write(file, damaged).unwrap();
            assert_eq!(answer_afresh(data, query).unwrap(), expected);
        }
        fs::write(file, sound).unwrap();
    }
    let error = error_with(data, &toast_index, &Query::new("large"), |bytes| bytes.fill(0xFF));
    assert_names(&error, &toast_index, "block 0");
}

#[test]
fn the_rows_before_the_damage_are_written() {
    let copy = fixture::unpack();
    let data = &copy.path().join("data");
    let written = |query: &Query, threads: usize| {
        let plan = open(data).unwrap().database("postgres").unwrap().plan(query).unwrap();
        let (threads, mut out) = (threads.try_into().unwrap(), Vec::new());
        plan.run_on_threads(threads, &Default::default(), &mut out, &mut |_| ()).unwrap_err();
        out
    };
    // A page of `sparse` holds one row, so its threads have stripes to share.
    let (sparse, file) = (Query::new("sparse"), file_of(data, "relname = sparse"));
    for block in [299, 200, 70, 3] {
        let expected = answer_afresh(data, &sparse.clone().limit(block)).unwrap();
        let file = File::options().write(true).open(&file).unwrap();
        file.write_all_at(b"damage", block * PAGE_SIZE as u64 + 5000).unwrap();
        for threads in 1..=4 {
            assert!(written(&sparse, threads) == expected, "block {block}, {threads} threads");
            assert_eq!(written(&sparse.clone().output(Output::Count), threads), b"");
        }
    }
    // The rows of one page, of which a later one cannot be printed or tested.
    let ids = Query::new("large").output(Output::Columns(vec!["id".into()]));
    let both = Query::new("large").output(Output::Columns(vec!["id".into(), "plain".into()]));
    let queries = [both, ids.filter("plain > \\x00".parse().unwrap())];
    let first_rows = queries.clone().map(|query| answer_afresh(data, &query.limit(1)).unwrap());
    let whole = queries.each_ref().map(|query| answer_afresh(data, query).unwrap());
    fs::write(toast_file_of(data, "large"), "").unwrap();
    for ((query, first_row), whole) in queries.iter().zip(first_rows).zip(whole) {
        let out = written(query, 1);
        assert!(out.starts_with(&first_row) && out.ends_with(b"\n") && whole.starts_with(&out));
    }
}
