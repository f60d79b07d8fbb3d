//! Engines that users write, in safe code, and get wrong.

use crate::support::*;
use bufmgr::{
    Pool,
    pageio::{Buffer, Completion, Engine, EngineInfo, Request, Wait},
};
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// Answers each request when it is collected, with whatever `answer` makes of it.
struct Homemade<F> {
    queue: Mutex<Vec<Request>>,
    answer: F,
    has_answered: AtomicBool,
}

impl<F: Fn(Request) -> Completion + Send + Sync + 'static> Engine for Homemade<F> {
    fn info(&self) -> EngineInfo {
        let fallback = self.has_answered.load(Relaxed).then(|| "it has tired".to_owned());
        EngineInfo { name: "homemade", simulated: false, max_depth: 8, fallback }
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        self.queue.lock().unwrap().append(requests);
    }

    fn collect(&self, completions: &mut Vec<Completion>, _: Wait) {
        self.has_answered.store(true, Relaxed);
        let newest = self.queue.lock().unwrap().pop();
        completions.extend(newest.map(&self.answer));
    }
}

fn pool_on(answer: impl Fn(Request) -> Completion + Send + Sync + 'static) -> Pool {
    pool_of(16)
        .engine(Arc::new(Homemade { queue: Mutex::default(), answer, has_answered: false.into() }))
        .build()
        .unwrap()
}

#[test]
fn a_users_engine_serves_a_stream() {
    let table = Table::new(100);
    table.scan(&table.open(&pool_on(Request::run)), table.scattered().into_iter().chain(0..100));
}

#[test]
fn an_engine_that_falls_back_after_it_has_started_is_reported() {
    let (table, pool) = (Table::new(1), pool_on(Request::run));
    assert_eq!(pool.engine().to_string(), "homemade");
    table.scan(&table.open(&pool), 0..1);
    assert_eq!(pool.engine().to_string(), "homemade (it has tired)");
}

#[test]
fn an_engine_that_keeps_a_frame_cannot_have_it_served() {
    let table = Table::new(1);
    let kept = Arc::new(Mutex::new(Vec::new()));
    let keeper = kept.clone();
    let pool = pool_on(move |request| {
        let file = request.file().clone();
        let forged = Request::read(file, 0, Buffer::zeroed(PAGE), request.tag());
        keeper.lock().unwrap().push(request);
        forged.run()
    });
    let file = table.open(&pool);
    let pinned = catch_unwind(AssertUnwindSafe(|| pool.pin(file.page(0))));
    assert!(!matches!(pinned, Ok(Ok(_))), "the engine can still write to a page that was served");

    // Its memory outlives the pool.
    drop((pinned, file, pool));
    let request = kept.lock().unwrap().pop().unwrap();
    let (_, buffer) = request.run().into_parts();
    table.check(buffer.unwrap().parts().next().unwrap(), 0);
}
