//! A query that is run for a task.

use std::sync::Arc;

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
