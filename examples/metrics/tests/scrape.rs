//! What Prometheus gets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use bufmgr::pagestore::MemoryStore;
use bufmgr::{FileOptions, Pool};
use metrics_exporter_prometheus::PrometheusBuilder;

fn value(metrics: &str, series: &str) -> Option<f64> {
    metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn the_example_serves_its_totals_and_reports_on_demand() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_metrics-example"));
    command.arg(address.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut service = command.spawn().unwrap();
    let (mut output, mut text) = (BufReader::new(service.stdout.take().unwrap()), String::new());
    output.read_line(&mut text).unwrap();
    assert!(text.starts_with("Metrics are at"), "{text}");

    let scrape = || {
        std::thread::sleep(Duration::from_millis(100));
        let (mut socket, mut metrics) = (TcpStream::connect(address).unwrap(), String::new());
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut metrics).unwrap();
        metrics
    };
    let series = [
        r#"foreread_misses_total{pool="main",label="gets"}"#,
        r#"foreread_pages_read_total{pool="main",label="scans"}"#,
        r#"foreread_waits_total{pool="main",label="commits",cause="write_back"}"#,
    ];
    let has_all = |metrics: String| series.iter().all(|it| value(&metrics, it) > Some(0.0));
    assert!(std::iter::repeat_with(scrape).take(600).any(has_all), "{}", scrape());

    service.stdin.take().unwrap().write_all(b"\n").unwrap();
    output.read_to_string(&mut text).unwrap();
    assert!(service.wait().unwrap().success());
    assert!(text.contains("What to change") && text.contains("writes of commits"), "{text}");
}

#[test]
fn a_label_stays_one_value_of_one_series() {
    let pool = Pool::builder().page_size(512).memory(1 << 20).build().unwrap();
    let file = pool.attach(MemoryStore::new("m", vec![0; 512]), FileOptions::read_only()).unwrap();
    let labels = ["a\"} 7\nforeread_frames 0\\", "\\\"", "\\n", "\n", "\\\\", "\\"];
    drop(pool.pin(file.page(0)).unwrap());
    for (hits, label) in (1..).zip(labels) {
        let client = pool.labelled_client(label);
        (0..hits).for_each(|_| drop(client.pin(file.page(0)).unwrap()));
    }
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || pool.totals().publish("p"));
    let metrics = recorder.handle().render();
    for (hits, label) in (1..).zip(labels) {
        let escaped = label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let series = format!(r#"foreread_hits_total{{pool="p",label="{escaped}"}}"#);
        assert_eq!(value(&metrics, &series), Some(hits.into()), "{series} in {metrics}");
    }
    assert_eq!(metrics.lines().filter(|line| line.starts_with("foreread_frames")).count(), 1);
}

#[test]
fn stores_that_come_and_go_add_only_so_many_series() {
    let pool = Pool::builder().page_size(512).memory(1 << 20).build().unwrap();
    let recorder = PrometheusBuilder::new().build_recorder();
    for _ in 0..200 {
        let store = MemoryStore::new("spill", vec![0; 512]);
        let _file = pool.attach(store, FileOptions::read_only()).unwrap();
        metrics::with_local_recorder(&recorder, || pool.totals().publish("churn"));
    }
    let metrics = recorder.handle().render();
    let depths = metrics.lines().filter(|line| line.starts_with("foreread_device_depth"));
    assert_eq!(depths.count(), 64 + 1);
    let others = r#"foreread_device_depth{pool="churn",device="(other devices)"}"#;
    assert_eq!(value(&metrics, others), Some(0.0), "{metrics}");
}
