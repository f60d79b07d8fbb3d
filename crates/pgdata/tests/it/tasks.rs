//! A query that is run for a task.

use std::sync::Arc;

use bufmgr::Label;
use heapam::ScanOptions;
use pgdata::{Piece, Query};

use crate::{answer, fixture, open};

#[test]
fn a_task_gets_the_same_text_in_pieces_and_may_stop_early() {
    let copy = fixture::unpack();
    let mut database = open(&copy.path().join("data")).unwrap().database("postgres").unwrap();
    // Its values are stored out of line.
    let query = Query::new("large");
    let expected = answer(&mut database, &query).unwrap();
    let plan = Arc::new(database.plan(&query).unwrap());
    let [mut running, dropped] = [(); 2].map(|()| plan.start(&ScanOptions::default()).unwrap());
    drop(dropped);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let read = runtime.spawn(async move {
        let mut text = Vec::new();
        while let Piece::Text(piece) = running.next_piece().await.unwrap() {
            text.extend(piece);
        }
        assert!(matches!(running.next_piece().await, Ok(Piece::Done(outcome)) if outcome.rows > 0));
        text
    });
    assert!(runtime.block_on(read).unwrap() == expected);
    // Each thread holds the plan until it has ended.
    let start = std::time::Instant::now();
    while Arc::strong_count(&plan) > 1 {
        assert!(start.elapsed().as_secs() < 60, "a query that was dropped is still running");
        std::thread::yield_now();
    }
}

#[test]
fn the_threads_of_a_query_read_under_the_callers_label() {
    let (copy, options) = (fixture::unpack(), ScanOptions::default());
    for is_for_a_task in [false, true] {
        let mut database = open(&copy.path().join("data")).unwrap().database("postgres").unwrap();
        let plan = Arc::new(database.plan(&Query::new("sparse")).unwrap());
        let outcome = Label::new("export").scope(|| {
            if !is_for_a_task {
                let threads = 2.try_into().unwrap();
                return plan.run_on_threads(threads, &options, &mut Vec::new(), &mut |_| ());
            }
            let mut running = plan.start(&options)?;
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            loop {
                if let Piece::Done(outcome) = runtime.block_on(running.next_piece())? {
                    return Ok(outcome);
                }
            }
        });
        let labels = plan.first_heap().unwrap().file().pool().totals().labels;
        let (_, export) = labels.iter().find(|(label, _)| label.name() == "export").unwrap();
        let pages_read = outcome.unwrap().stats.pages_read;
        assert!(pages_read > 32, "it must have more than one stripe");
        assert_eq!(export.pages_read, pages_read);
    }
}
