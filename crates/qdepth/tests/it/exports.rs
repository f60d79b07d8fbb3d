use qdepth::{Perfetto, Report, Text, TraceReader};
use serde_json::{Value, json};

use crate::scripted::{report_of, steady, trace_of};

#[test]
fn perfetto_gets_reads_as_async_slices_and_depth_as_a_counter() {
    let trace = trace_of(|| steady(2, "a \"quoted\" name"));
    let mut json = Vec::new();
    let mut perfetto = Perfetto::new(&mut json).unwrap();
    for name in ["first\n", "second"] {
        let report = perfetto.add(name, TraceReader::new(&trace[..]).unwrap()).unwrap();
        assert_eq!(report, Report::read(&trace[..]).unwrap());
    }
    perfetto.finish().unwrap();

    let json: Value = serde_json::from_slice(&json).unwrap();
    let of_second = |name: &str, pick: fn(&Value) -> Value| -> Value {
        let events = json["traceEvents"].as_array().unwrap().iter();
        events.filter(|event| event["pid"] == 2 && event["name"] == name).map(pick).collect()
    };
    assert_eq!(
        of_second("read", |event| json!([event["ph"], event["id"], event["ts"]])),
        json!([["b", "2.1.0", 0.0], ["e", "2.1.0", 0.9], ["b", "2.1.1", 1.0], ["e", "2.1.1", 1.9]])
    );
    assert_eq!(of_second("read", |event| event["args"]["file"].clone())[0], "a \"quoted\" name");
    assert_eq!(
        of_second("depth", |event| event["args"]["client 1"].clone()),
        json!([1, 0, 1, 0, 0])
    );
    assert_eq!(of_second("wait", |event| event["dur"].clone()), json!([0.9, 0.9]));
}

#[test]
fn text_leads_with_the_verdict_and_keeps_names_from_the_terminal() {
    let reports = [(10, "slow"), (5, "quick\x1b[2J")]
        .map(|(reads, name)| (name.to_owned(), report_of(|| steady(reads, name))));
    let one = Text(&reports[..1]).to_string();
    assert!(
        one.starts_with("Waited 90% of the time; limited by the source of page ids.\n"),
        "{one}"
    );
    for wanted in ["What to change", "simulated", "direct", "stamped when it is collected"] {
        assert!(one.contains(wanted), "{wanted} is not in {one}");
    }
    let both = Text(&reports).to_string();
    assert!(both.contains("took 5 us against 10 us for slow: 2.00 times as fast"), "{both}");
    assert!(!both.contains('\x1b'));
}

#[test]
fn a_page_of_two_long_runs_is_small() {
    let report = report_of(|| steady(100_000, "a"));
    let mut page = Vec::new();
    qdepth::write_html(&[("a".into(), report.clone()), ("b".into(), report)], &mut page).unwrap();
    assert!(page.len() < 2_500_000, "{} bytes", page.len());
}

#[test]
fn each_client_of_a_real_pool_is_a_thread_with_a_number_that_perfetto_can_hold() {
    let trace = trace_of(|| {
        let pool = bufmgr::Pool::builder().memory(1 << 20).build().unwrap();
        drop([pool.client(), pool.client(), pool.client()]);
    });
    let mut json = Vec::new();
    let mut perfetto = Perfetto::new(&mut json).unwrap();
    perfetto.add("run", TraceReader::new(&trace[..]).unwrap()).unwrap();
    perfetto.finish().unwrap();
    let json: Value = serde_json::from_slice(&json).unwrap();
    let named =
        json["traceEvents"].as_array().unwrap().iter().filter(|it| it["name"] == "thread_name");
    let threads: std::collections::BTreeSet<_> =
        named.map(|it| it["tid"].as_u64().unwrap()).collect();
    assert!(
        threads.len() >= 3 && threads.iter().all(|it| (1..1 << 31).contains(it)),
        "{threads:?}"
    );
}
