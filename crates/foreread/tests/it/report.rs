use serde_json::Value;

use crate::command::{Ended, Folder, number};

#[test]
fn runs_with_a_known_limit_are_explained_and_agree_with_their_counters() {
    let folder = Folder::with_sparse_data(20_000);
    for (options, limit) in [
        ("--pattern random --device nvme --work 200us", "consumer"),
        ("--pattern random --device cloud", "device"),
        ("--pattern forward --device nvme", "device"),
        ("--pattern random --device nvme --depth 256", "device"),
        ("--pattern random --device cloud --depth 2", "depth"),
        ("--pattern random --device remote --depth 64", "depth"),
        ("--pattern random --device remote --pool 128KiB", "pins"),
        ("--pattern miss-hit --device cloud --no-readahead", "source"),
        ("--pattern jitter --device cloud --limit 30000", "device"),
    ] {
        let stats = folder.replay(&format!("{options} --trace trace"));
        let report = folder.json("report trace --json");
        assert_eq!(report["limited_by"], limit, "{options}: {report}");
        assert_eq!(report["events_dropped"], 0);
        for field in [
            "elapsed_ns",
            "pages",
            "hits",
            "reads",
            "pages_read",
            "pages_unused",
            "waits",
            "wait_ns",
            "submits",
            "avg_depth",
        ] {
            assert_eq!(report[field], stats[field], "{field} of {options}");
        }
        let wait_share = number(&stats["wait_ns"]) / number(&stats["elapsed_ns"]);
        assert!((number(&report["wait_share"]) - wait_share).abs() < 1e-12, "{options}");
    }
}

#[test]
fn a_real_run_is_reported_without_its_warm_up() {
    let (folder, _) = Folder::with_data(400);
    let stats = folder.replay("--pattern phases --io threads --buffered --trace trace");
    let report = folder.json("report trace --json");
    for field in ["pages", "hits", "reads", "pages_read", "waits", "wait_ns"] {
        assert_eq!(report[field], stats[field], "{field}");
    }
    let text = folder.output("report trace");
    assert!(text.starts_with("Waited "), "{text}");
    assert!(["threads", "buffered", "real"].iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn two_traces_are_compared_and_exported() {
    let folder = Folder::with_sparse_data(2_000);
    let reads = ["a --depth 1", "b --limit 400"]
        .map(|options| folder.replay(&format!("--pattern random --device cloud --trace {options}")))
        .map(|stats| stats["reads"].as_u64().unwrap());
    assert!(folder.output("report a b").contains("times as fast"));
    let both = folder.json("report a b --json --html page --perfetto export");
    assert_eq!([&both[0]["reads"], &both[1]["reads"]], reads);
    assert!(folder.read("page").starts_with(b"<!doctype html>"));

    let export: Value = serde_json::from_slice(&folder.read("export")).unwrap();
    for phase in ["b", "e"] {
        let events = export["traceEvents"].as_array().unwrap().iter();
        assert_eq!(
            events.filter(|event| event["ph"] == phase).count() as u64,
            reads.iter().sum::<u64>()
        );
    }
}

#[test]
fn a_trace_cut_short_gets_a_warning() {
    let folder = Folder::with_sparse_data(4_000);
    folder.replay("--pattern random --device cloud --depth 2 --trace trace");
    let trace = folder.read("trace");
    folder.write("half", &trace[..trace.len() / 2]);
    assert!(folder.run("report half").stderr.starts_with("warning: half: The trace was cut short"));
    let report = folder.json("report half --json");
    assert!((450.0..550.0).contains(&number(&report["reads"])), "{report}");
    assert_eq!(report["limited_by"], "depth");
}

#[test]
fn a_run_becomes_a_list_of_just_the_pages_that_it_wanted() {
    let folder = Folder::with_sparse_data(4_000);
    let wanted = Vec::from_iter((0..1000).map(|nth| nth * 3 + nth % 2));
    folder.write("wanted", wanted.iter().map(|block| format!("{block}\n")).collect::<String>());
    folder.replay("--blocks wanted --device hdd --trace trace");
    let report = folder.json("report trace --json --blocks list --perfetto export");
    assert!(number(&report["gap_pages"]) > 1000.0, "{report}");
    let mut listed = replay::read_list(&folder.read("list")[..]).unwrap();
    listed.sort_unstable();
    assert_eq!(listed, wanted);

    let refused = folder.run("report trace --blocks none --label absent");
    assert!(refused.stderr.contains(r#"no reads of the label "absent""#), "{}", refused.stderr);
    assert!(!folder.path("none").exists());
}

#[test]
fn a_trace_may_come_through_a_pipe() {
    let folder = Folder::with_sparse_data(100);
    let script = r#""$0" replay data --device nvme --trace - | "$0" report - --json"#;
    let ended = Ended::of(&mut folder.shell(script));
    let report: Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!((&report["pages"], &report["cut_short"]), (&100.into(), &false.into()));
}
