//! `foreread list`, on a cluster that PostgreSQL wrote.

use std::process::Command;

use tempfile::TempDir;

use crate::command::Ended;
use crate::fixture;

fn command(copy: &TempDir, subcommand: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_foreread"));
    command.args([subcommand, "data"]).args(arguments).current_dir(copy);
    command
}

/// The cells of each line of the listing.
fn list(copy: &TempDir, arguments: &[&str]) -> Vec<Vec<String>> {
    let ended = Ended::of(&mut command(copy, "list", arguments));
    assert_eq!(ended.code, Some(0), "{ended:?}");
    let cells = |line: &str| {
        line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).map(String::from).collect()
    };
    ended.stdout.lines().map(cells).collect()
}

#[track_caller]
fn assert_has(lines: &[Vec<String>], starts: &[&str]) {
    let matches = |line: &Vec<String>| {
        line.len() == starts.len()
            && line.iter().zip(starts).all(|(cell, start)| cell.starts_with(start))
    };
    assert!(lines.iter().any(matches), "no {starts:?} in {lines:?}");
}

#[test]
fn databases_and_tables_are_listed_with_what_cannot_be_read() {
    let lines = list(&fixture::unpack(), &[]);
    assert_has(&lines, &["PostgreSQL 18"]);
    assert_has(&lines, &["Database latin1"]);
    assert_has(&lines, &["public.café", "table", "8 KiB"]);
    assert_has(&lines, &["public.sparse", "table", "2.3"]);
    assert_has(&lines, &["public.split", "partitioned table", "16 KiB"]);
    assert_has(&lines, &["public.split_low", "partition", "8 KiB"]);
    assert_has(&lines, &["public.a_view", "view", "relation \"a_view\" is a view"]);
    assert_has(&lines, &["public.unreadable", "table", "8 KiB", "column \"spot\" has type point"]);
    // The test cluster lacks the templates' files, which keeps no other database from being shown.
    assert_has(&lines, &["cannot read data/base/1/"]);
    assert!(!lines.concat().concat().contains("pg_class"));
}

#[test]
fn scan_takes_every_listed_name_and_refuses_just_those_with_a_note() {
    let copy = fixture::unpack();
    let lines = list(&copy, &["--db", "postgres"]);
    assert!(lines.len() > 30);
    for cells in &lines[4..] {
        let has_note = cells.last().unwrap().contains('"');
        let scanned = command(&copy, "scan", &[&cells[0]]).output().unwrap();
        let stderr = String::from_utf8_lossy(&scanned.stderr);
        assert_eq!(scanned.status.success(), !has_note, "{cells:?}: {stderr}");
        assert!(!has_note || stderr.contains(cells.last().unwrap()), "{cells:?}: {stderr}");
    }
}

#[test]
fn a_table_is_listed_with_its_columns_and_indexes() {
    let copy = fixture::unpack();
    let history = list(&copy, &["history"]);
    assert_has(&history, &["bucket", "int4"]);
    assert_has(&history, &["history_covering", "btree (key) including (id)", ""]);
    assert_has(&history, &["history_negated", "btree (<expression>)", ""]);
    assert_has(&history, &["history_partial", "btree (id), partial", "16 KiB"]);
    assert_has(
        &history,
        &["history_hash", "hash (id), partial", "", "index \"history_hash\" is a hash"],
    );
    assert_has(&list(&copy, &["split"]), &["split_pkey", "btree (id)", "32 KiB"]);
    assert_has(&list(&copy, &["unreadable"]), &["spots", "point[]", "column \"spots\" has type"]);
    assert_has(&list(&copy, &["a_view"]), &["one", "int4"]);
    assert_has(&list(&copy, &["café", "--db", "latin1"]), &["è", "int4"]);
    for arguments in [&["nope"][..], &["--db", "nope"]] {
        let ended = Ended::of(&mut command(&copy, "list", arguments));
        assert!(ended.code == Some(1) && ended.stderr.contains("does not exist"), "{ended:?}");
    }
}
