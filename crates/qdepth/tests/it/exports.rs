use qdepth::{BlockList, Perfetto, Report, Text, TraceReader};
use serde_json::{Value, json};

use crate::engine;
use crate::scripted::{Client, report_of, steady, trace_of};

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
    for wanted in ["What to change", "simulated", "direct", "until the pool has collected it"] {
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

#[test]
fn labels_cannot_steer_the_terminal() {
    let report = report_of(engine::run);
    let text = Text(&[("run".into(), report.clone())]).to_string() + &report.verdict.to_string();
    assert!(text.contains(r"alert(1)>") && text.contains(r"\n\u{1b}[2J\u{202e}é"), "{text}");
    assert!(!text.contains(['\x1b', '\u{202e}']));
    assert!(text.contains("writes of commits") && text.contains("\ngets: Waited"), "{text}");
}

#[test]
fn a_label_s_reads_make_a_list_and_files_are_laid_end_to_end() {
    let list_of = |mut list: BlockList, trace: Vec<u8>| {
        let mut text = Vec::new();
        list.add(TraceReader::new(&trace[..]).unwrap()).unwrap();
        list.write(&mut text).unwrap();
        String::from_utf8(text).unwrap()
    };
    let gets = list_of(BlockList::of_label("gets"), trace_of(engine::run));
    assert!(gets.lines().skip(1).eq((0..50).map(|block| block.to_string())), "{gets}");

    let two_files = trace_of(|| {
        let [a, b] = [(1, "a\n7"), (2, "b")].map(|(id, path)| Client::open(id, 0, true, path));
        [b, a].iter().for_each(|client| client.read(0, 0, 1));
    });
    let expected = "# from block 0: a\\n7\n# from block 16386: b\n16386\n16387\n0\n1\n";
    assert_eq!(list_of(BlockList::default(), two_files), expected);
}
