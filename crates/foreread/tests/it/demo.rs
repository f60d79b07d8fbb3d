use std::fs;
use std::path::Path;

use crate::command::{Ended, Folder};

#[test]
fn the_demo_leaves_its_table_and_replaces_only_its_own() {
    let folder = Folder::new();
    // A page takes 61 rows of 128 bytes with their line pointers.
    for (rows, pages) in [(20_000, 328), (1, 1)] {
        let comparison = folder.output(&format!("demo --dir here --rows {rows}"));
        let scans = comparison.lines().filter(|line| line.starts_with("sequential"));
        let rows_found = scans.map(|line| line.split_whitespace().nth(3).unwrap().replace(',', ""));
        assert_eq!(
            Vec::from_iter(rows_found),
            [rows.to_string(), rows.to_string()],
            "{comparison}"
        );
        assert_eq!(folder.json("replay here/heap --stats -")["pages"], pages);
    }
    assert!(folder.path("here/index").exists());
    assert!(folder.read("here/report.html").starts_with(b"<!doctype html>"));

    folder.write("index", "someone's own");
    let ended = folder.run("demo --dir . --rows 10");
    assert!(ended.code == Some(1) && ended.stderr.contains("./index exists"), "{ended:?}");
    assert_eq!(folder.read("index"), b"someone's own");
}

#[test]
fn without_a_folder_only_the_report_and_its_traces_stay() {
    let folder = Folder::new();
    let ended = Ended::of(folder.command("demo --rows 5000").env("TMPDIR", folder.path("")));
    assert_eq!(ended.code, Some(0), "{ended:?}");
    let report = Path::new(ended.stdout.trim_end().rsplit_once(" charted in ").unwrap().1);
    assert!(report.exists());
    assert_eq!(fs::read_dir(report.parent().unwrap()).unwrap().count(), 3);
}
