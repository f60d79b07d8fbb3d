use std::fs::File;

use replay::{Fit, Pattern};
use serde_json::{Value, json};

use crate::command::{Ended, Folder, PAGE, number};

fn crc32_of(data: &[u8], page_size: usize, blocks: impl IntoIterator<Item = u64>) -> u32 {
    let page = |block| &data[block as usize * page_size..][..page_size];
    crc32fast::hash(&blocks.into_iter().map(page).collect::<Vec<_>>().concat())
}

#[test]
fn every_pattern_delivers_its_pages_in_order_through_sixteen_frames_or_many() {
    let (folder, data) = Folder::with_data(200);
    for (name, pattern) in Pattern::NAMED {
        let blocks = pattern.workload(Fit::file(200).seed(3)).blocks;
        let expected = json!([blocks.len(), crc32_of(&data, PAGE, blocks)]);
        for options in ["", "--pool 128KiB", "--no-readahead", "--device remote --no-cpu-prefetch"]
        {
            let stats = folder.replay(&format!("--pattern {name} --seed 3 --digest {options}"));
            assert_eq!(json!([stats["pages"], stats["crc32"]]), expected, "{name} {options}");
        }
    }
}

#[test]
fn every_engine_and_page_size_gives_the_same_bytes() {
    let (folder, data) = Folder::with_data(128);
    for engine in ["auto", "uring", "threads", "tokio-uring", "sync"] {
        if engine.contains("uring") && pageio::EngineKind::Uring.start().is_err() {
            let ended = folder.run(&format!("replay data --io {engine}"));
            assert_eq!(ended.code, Some(1), "a named engine does not fall back: {ended:?}");
            continue;
        }
        for (page_size, caching) in [(512, ""), (4096, "--buffered"), (8192, ""), (65536, "")] {
            let options = format!("--io {engine} --page-size {page_size}B {caching}");
            let stats = folder.replay(&format!("--pattern backward --digest {options}"));
            let blocks = (0..(data.len() / page_size) as u64).rev();
            assert_eq!(stats["crc32"], crc32_of(&data, page_size, blocks), "{options}");
            assert!(engine == "auto" || stats["engine"] == engine, "{options}: {stats}");
            assert!(caching.is_empty() || stats["direct"] == false, "{options}: {stats}");
        }
    }
}

#[test]
fn the_digest_is_the_result_and_the_summary_is_not() {
    let (folder, data) = Folder::with_data(20);
    let ended = folder.run("replay data --digest");
    assert_eq!(ended.stdout, format!("{}\n", crc32fast::hash(&data)));
    assert!(ended.stderr.contains("20 pages in"), "{ended:?}");
}

#[test]
fn psql_output_replays_from_standard_input() {
    let (folder, data) = Folder::with_data(20);
    folder.write("list", "  ctid\r\n--------\r\n (12,3)\r\n (7,1)\r\n (12,4)\r\n(3 rows)\r\n\r\n");
    let list = File::open(folder.path("list")).unwrap();
    let ended = Ended::of(folder.command("replay data --blocks - --digest").stdin(list));
    assert_eq!(ended.stdout, format!("{}\n", crc32_of(&data, PAGE, [12, 7, 12])));
}

#[test]
fn later_runs_and_warm_blocks_are_hits() {
    let (folder, _) = Folder::with_data(100);
    folder.write("warm", (0..30).map(|block| format!("{block}\n")).collect::<String>());
    folder.write("stats", "what was here before\n".repeat(100));
    folder.output("replay data --warm warm --repeat 2 --stats stats");
    let counts: Vec<Value> = serde_json::Deserializer::from_slice(&folder.read("stats"))
        .into_iter::<Value>()
        .map(Result::unwrap)
        .map(|run| json!([run["pages"], run["hits"], run["pages_read"], run["pages_unused"]]))
        .collect();
    assert_eq!(counts, [json!([100, 30, 70, 0]), json!([100, 100, 0, 0])]);
}

#[test]
fn virtual_time_is_waits_plus_work() {
    let folder = Folder::with_sparse_data(4000);
    let stats = folder.replay("--pattern random --device 2ms,8000,500 --work 20us --no-readahead");
    let expected = json!([true, 1000, 1000 * 2_125_000u64, 1000 * 2_145_000u64]);
    assert_eq!(
        json!([stats["simulated"], stats["waits"], stats["wait_ns"], stats["elapsed_ns"]]),
        expected
    );

    // In a file this large no two of the pages share a read.
    let folder = Folder::with_sparse_data(1 << 27);
    for order in ["", "--unordered"] {
        let arguments = "--pattern random --limit 1000 --device remote --depth 8 --work 1us";
        let stats = folder.replay(&format!("{arguments} {order}"));
        assert_eq!(number(&stats["elapsed_ns"]), number(&stats["wait_ns"]) + 1e6);
        assert!((7.8..=8.0).contains(&number(&stats["avg_depth"])), "{stats}");
    }
}

#[test]
fn a_limit_stops_at_once_whatever_comes_after() {
    let folder = Folder::with_sparse_data(1 << 27);
    for limit in [0, 1, 256, 300] {
        let stats = folder.replay(&format!("--pattern random --device nvme --limit {limit}"));
        assert_eq!(stats["pages"], limit);
        assert_eq!(number(&stats["pages_read"]) - number(&stats["pages_unused"]), f64::from(limit));
    }
    folder.write("list", "5\n6\n999999999999\n");
    assert_eq!(folder.replay("--blocks list --limit 2")["pages"], 2);
}

#[test]
fn an_empty_file_or_list_is_no_pages() {
    let (folder, _) = Folder::with_data(0);
    assert_eq!(folder.replay("--pattern phases")["pages"], 0);
    assert_eq!(folder.replay("--blocks - --device nvme")["avg_depth"], 0.0);
}
