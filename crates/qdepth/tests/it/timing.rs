//! How the time of several clients, threads and clocks adds up.

use qdepth::Limit;

use crate::scripted::{Client, report_of, steady, trace_of};

#[test]
fn one_client_adds_up() {
    let report = report_of(|| steady(50, "a"));
    assert_eq!((report.wait_share, report.avg_depth, report.elapsed_ns), (0.9, 0.9, 50_000));
    assert_eq!((report.counters.reads, report.counters.pages), (50, 100));
    assert_eq!((report.bytes_read, report.latency.p99_ns), (100 * 4096, 900));
    let depths: Vec<_> = report.depth_time_ns.iter().map(|bin| (bin.to, bin.weight)).collect();
    assert_eq!(depths, [(0, 5_000), (1, 45_000)]);
    assert_eq!((report.submit_share, report.verdict.limited_by), (0.1, Limit::Source));
    assert_eq!(report.warnings(), [""; 0]);
}

#[test]
fn two_streams_of_one_scan_share_its_time() {
    let report = report_of(|| {
        let [leaves, table] = [1, 2].map(|client| Client::open(client, 0, false, "a"));
        leaves.read(0, 0, 200);
        table.read(0, 200, 800);
        [leaves, table].iter().for_each(|client| client.finish(1000, 1));
    });
    assert_eq!((report.wait_share, report.elapsed_ns), (0.8, 1000));
}

#[test]
fn tasks_that_wait_at_once_each_have_their_own_time() {
    let report = report_of(|| {
        let tasks = [1, 2, 3, 4].map(|client| Client::open(client, 0, false, "a"));
        tasks.iter().for_each(|task| task.read(0, 0, 250));
        tasks.iter().for_each(|task| task.finish(1000, 1));
    });
    assert_eq!((report.wait_share, report.avg_depth), (0.25, 1.0));
}

#[test]
fn idle_time_is_left_out_and_both_clocks_count() {
    let report = report_of(|| {
        for (client, start, simulated) in [(1, 9_000_000, false), (2, 0, true), (3, 0, true)] {
            let client = Client::open(client, start, simulated, "a");
            client.read(0, start, start + 500);
            client.finish(start + 1000, 1);
        }
    });
    assert_eq!((report.elapsed_ns, report.wait_share, report.engines.len()), (3000, 0.5, 2));
}

#[test]
fn many_threads_lose_nothing() {
    let report = report_of(|| {
        let dispatch = tracing::dispatcher::get_default(Clone::clone);
        std::thread::scope(|scope| {
            for client in 0..8 {
                let dispatch = &dispatch;
                scope.spawn(move || {
                    let _default = tracing::dispatcher::set_default(dispatch);
                    let client = Client::open(client, 0, false, "a");
                    (0..5_000).for_each(|read| client.read(read, read * 100, read * 100 + 50));
                    client.finish(500_000, 5_000);
                });
            }
        });
    });
    assert_eq!((report.counters.reads, report.clients, report.wait_share), (40_000, 8, 0.5));
}

#[test]
fn the_largest_numbers_are_reported() {
    let trace = trace_of(|| {
        for client in 0..3 {
            let client = Client::open(client, 0, true, "a");
            client.read(u64::MAX, 0, u64::MAX);
            client.read(0, 0, 1);
            client.finish(5, u64::MAX / 2);
        }
    });
    let reports = [(String::new(), qdepth::Report::read(&trace[..]).unwrap())];
    assert_eq!((reports[0].1.elapsed_ns, reports[0].1.wait_share), (u64::MAX, 1.0));
    assert!(qdepth::Text(&reports).to_string().starts_with("Waited 100%"));
    qdepth::write_html(&reports, std::io::sink()).unwrap();
}
