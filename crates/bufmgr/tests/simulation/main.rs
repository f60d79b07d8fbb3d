//! The whole system on a simulated device, against a plain model.
//!
//! A seed makes a tiny pool, a few files and stores, and a history: readers and writers of every
//! kind take turns at random, among errors, reordering, rate limits, resizes, drops, truncation and
//! power losses. Every byte and every error must be one that the model allows, and nothing may be
//! left at the end.
//!
//! `FOREREAD_SIMULATE` chooses the seeds: `100000` runs that many, `60s` runs fresh ones for that
//! long, and `seed=7` runs one and prints its steps.
//!
//! ```text
//! FOREREAD_SIMULATE=60s cargo test --release -p bufmgr --test simulation -- --nocapture
//! ```
#![cfg(not(loom))]

mod bytes;
mod latches;
mod late_store;
mod model;
mod readers;
mod subject;
#[path = "../support/mod.rs"]
mod support;
mod walks;
mod world;
mod writers;

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};
use support::Watchdog;
use world::{Record, World};

const DEFAULT_SEEDS: u64 = 500;

/// What the default seeds must come to, or they prove less than they seem to.
const EVENTS: &[&str] = &[
    "clean shutdown",
    "close",
    "descent checked",
    "downgrade",
    "drop of a file",
    "drop of a stream with reads in flight",
    "error: BeforeWrite",
    "error: Closed",
    "error: Decode",
    "error: Dirty",
    "error: DirtyLimit",
    "error: PartialPage",
    "error: PastEnd",
    "error: Pinned",
    "error: Read",
    "error: Resize",
    "error: Shrink",
    "error: Sync",
    "error: Verify",
    "error: Write",
    "header checked",
    "page checked",
    "pool resized",
    "power loss",
    "range checked",
    "rate limit",
    "read across a gap",
    "read_at checked",
    "reader checked",
    "store: in memory",
    "store: local",
    "store: out of order",
    "torn page",
    "truncation",
    "visit checked",
    "writer kept out",
];

/// Each run has a new thread, since a thread's earlier pins decide when its next are announced.
fn run(seed: u64, narrate: bool) -> Record {
    thread::spawn(move || World::run(seed, narrate)).join().unwrap_or_else(|_| {
        panic!("seed {seed} failed; repeat it with FOREREAD_SIMULATE=seed={seed}")
    })
}

#[test]
fn the_system_agrees_with_its_model() {
    let asked = std::env::var("FOREREAD_SIMULATE").unwrap_or(DEFAULT_SEEDS.to_string());
    let number = |text: &str| text.parse::<u64>().expect("FOREREAD_SIMULATE is N, Ns or seed=N");
    if let Some(seed) = asked.strip_prefix("seed=") {
        return drop(run(number(seed), true));
    }
    let (seeds, time) = match asked.strip_suffix('s') {
        Some(seconds) => (fastrand::u64(..1 << 60)..u64::MAX, Duration::from_secs(number(seconds))),
        None => (0..number(&asked), Duration::MAX),
    };

    let (start, watchdog) = (Instant::now(), Watchdog::new("the simulation".into()));
    let (mut done, mut events) = (0, BTreeMap::<String, u64>::new());
    for seed in seeds.take_while(|_| start.elapsed() < time) {
        watchdog.restart(format!("FOREREAD_SIMULATE=seed={seed}"));
        for (event, count) in run(seed, false).events {
            *events.entry(event.into()).or_default() += count;
        }
        done += 1;
    }
    println!("{done} seeds passed in {:.1?}: {events:#?}", start.elapsed());
    for event in EVENTS.iter().filter(|_| done >= DEFAULT_SEEDS) {
        assert!(events.contains_key(*event), "no seed came to {event:?}");
    }
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..60 {
        assert!(run(seed, false) == run(seed, false), "seed {seed} took two courses");
    }
}
