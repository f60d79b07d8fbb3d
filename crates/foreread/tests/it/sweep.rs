use crate::command::{Folder, number};

#[test]
fn the_knee_is_where_latency_times_iops_puts_it() {
    let folder = Folder::with_sparse_data(12_000);
    // 1 ms at 7,000 a second, and the read on the channel: 8 in flight.
    let options = "data --pattern random --device 1ms,7000,500";
    let sweep = folder.json(&format!("sweep {options} --json"));
    assert_eq!(sweep["knee"], 8);
    assert!(number(&sweep["auto_share"]) > 0.8, "{sweep}");
    let fixed = sweep["fixed"].as_array().unwrap();
    assert!(fixed.iter().zip(0..).all(|(run, power)| run["depth"] == 1 << power));
    assert!(fixed.iter().all(|run| run["bytes_read"] == 3000 * 8192), "every run is cold");

    let table = folder.output(&format!("sweep {options} --limit 1000 --html page"));
    assert!(table.contains("simulated") && table.contains("stops paying at 8."), "{table}");
    assert!(folder.read("page").starts_with(b"<!doctype html>"));

    let cramped = folder.output(&format!("sweep {options} --limit 1000 --pool 64KiB"));
    assert!(cramped.contains("no run went deeper"), "{cramped}");
}
