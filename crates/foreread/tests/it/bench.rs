use serde_json::Value;

use crate::command::{Folder, number};

const SMALL: &str = "bench --pages 500 --pool 16MiB --device nvme,cloud";

#[test]
fn the_gate_passes_the_same_policy_exactly_and_names_what_a_worse_one_slows() {
    let folder = Folder::new();
    folder.output(&format!("{SMALL} --save-baseline base"));
    let saved = folder.read("base");
    let same =
        folder.json(&format!("{SMALL} --baseline base --tolerance 0 --json --save-baseline base"));
    let rows = same["rows"].as_array().unwrap();
    assert!(rows.len() > 26 && rows.iter().all(|row| row["elapsed_ns"] == row["baseline_ns"]));
    assert_eq!(folder.read("base"), saved);

    let worse = folder.run(&format!("{SMALL} --baseline base --depth 1 --save-baseline base"));
    assert_eq!(worse.code, Some(1), "{worse:?}");
    assert!(worse.stderr.contains("got slower") && worse.stderr.contains("\n  random on cloud: "));
    assert!(worse.stdout.contains("SLOWER"), "{worse:?}");
    assert_eq!(folder.read("base"), saved, "a failed run must not become the baseline");
    folder.output(&format!("{SMALL} --baseline base --depth 1 --tolerance 100000%"));

    folder.output(
        "bench random --pages 500 --pool 16MiB --device nvme --baseline base --save-baseline base",
    );
    let kept: Value = serde_json::from_slice(&folder.read("base")).unwrap();
    assert_eq!(kept["rows"].as_array().unwrap().len(), rows.len(), "rows that were not run stay");

    let mut unread = folder.command(&format!("{SMALL} --baseline base --depth 1"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(unread.stdout(writer).output().unwrap().status.code(), Some(1));
}

#[test]
fn a_recorded_run_is_benchmarked_with_the_user_s_own_pages_pool_and_devices() {
    let folder = Folder::with_sparse_data(2_000);
    let setup = "--page-size 4KiB --pool 8MiB --device 2ms,8000,500";
    folder.replay(&format!("--pattern random --no-readahead --trace trace {setup}"));
    folder.output("report trace --blocks list");
    let results = folder.json(&format!("bench --blocks list --json {setup}"));
    let (row, replayed) = (&results["rows"][0], folder.replay(&format!("--blocks list {setup}")));
    assert_eq!([&row["case"], &row["device"]], ["list", "2ms,8000,500"]);
    assert_eq!([&row["elapsed_ns"], &row["reads"]], [&replayed["elapsed_ns"], &replayed["reads"]]);
    assert!(number(&row["floor_ns"]) <= number(&row["elapsed_ns"]), "{row}");
    assert_eq!((&results["version"], &results["page_size"]), (&1.into(), &4096.into()));
}

#[test]
fn a_real_file_is_run_cold_and_cached() {
    let (folder, _) = Folder::with_data(64);
    folder.write("list", "3\n9\n3\n");
    folder.write("far", "64\n");
    let ended = folder.run(
        "bench --blocks list --blocks far --file data --device disk,cached --pool 1MiB --json",
    );
    assert!(ended.stderr.contains(r#""far" reaches past the file"#), "{ended:?}");
    let results: Value = serde_json::from_str(&ended.stdout).unwrap();
    let rows = results["rows"].as_array().unwrap().iter();
    let read =
        rows.map(|row| (row["device"].as_str().unwrap(), row["pages_read"].as_u64().unwrap()));
    assert_eq!(Vec::from_iter(read), [("disk", 2), ("cached", 0)]);
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let folder = Folder::new();
    folder.write("list", "1\n5\n");
    folder.write("empty", "");
    let list = "--blocks list --device nvme --pool 1MiB";
    folder.output(&format!("bench {list} --save-baseline base"));
    let saved = String::from_utf8(folder.read("base")).unwrap();
    let windows = format!("\u{feff}{}", saved.replace('\n', "\r\n"));
    let utf_16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [windows.into_bytes(), utf_16] {
        folder.write("windows", bytes);
        folder.output(&format!("bench {list} --baseline windows"));
    }
    folder.write("later", saved.replace(r#""version":1"#, r#""version":2"#));
    folder.write("cut", &saved[..saved.len() / 2]);
    let row = saved.lines().nth(1).unwrap();
    folder.write("twice", saved.replace(row, &format!("{row},{row}")));
    folder.write("instant", saved.replace(r#""elapsed_ns":"#, r#""elapsed_ns":0,"was":"#));
    folder.write("far", format!("{}", u64::MAX / 2));
    folder.write("list", "1\n6\n");
    for (options, code, message) in [
        (format!("{list} --baseline base"), 1, "has other blocks"),
        (format!("{list} --baseline base --page-size 4KiB"), 1, "has pages of 8 KiB"),
        (format!("{list} --baseline later"), 1, "it has version 2"),
        (format!("{list} --baseline twice"), 1, r#"it has "list" on "nvme" twice"#),
        (format!("{list} --baseline instant"), 1, "took no time"),
        (format!("{list} --baseline empty"), 1, "no baseline"),
        ("--blocks far".into(), 1, "cannot reach block 9223372036854775807"),
        (format!("{list} --baseline cut"), 1, "no baseline"),
        (format!("{list} --baseline list"), 1, "no baseline"),
        (format!("{list} --baseline absent"), 1, "cannot read the baseline absent"),
        ("--blocks list --device hdd --pool 1MiB --baseline base".into(), 1, "none of these cases"),
        ("--blocks empty".into(), 1, "no page to read"),
        (format!("{list} --save-baseline list"), 2, "list"),
        (format!("{list} --baseline base --tolerance NaN"), 2, "expected a percentage"),
        (format!("{list} --page-size 3000"), 2, "--page-size"),
        ("--device disk".into(), 2, "need a --file"),
        ("sideways".into(), 2, "no pattern's name"),
    ] {
        let ended = folder.run(&format!("bench {options}"));
        assert!(ended.code == Some(code) && ended.stderr.contains(message), "{options}: {ended:?}");
    }
}
