//! Traces of events written out by the test, so that every figure is known beforehand.

use std::io::{Read, Seek};
use std::sync::LazyLock;

use qdepth::{Report, WhenBehind};
use tracing::Dispatch;
use tracing_subscriber::prelude::*;

/// Runs `work` with a subscriber for this thread alone.
pub fn with_subscriber<T>(subscriber: impl Into<Dispatch>, work: impl FnOnce() -> T) -> T {
    // While there is only one subscriber, `tracing` lets whichever thread first reaches an event
    // decide for all whether it is wanted. That may be another test's.
    static SECOND: LazyLock<Dispatch> = LazyLock::new(|| tracing_subscriber::registry().into());
    LazyLock::force(&SECOND);
    tracing::dispatcher::with_default(&subscriber.into(), work)
}

/// The trace of whatever `run` emits on this thread.
pub fn trace_of(run: impl FnOnce()) -> Vec<u8> {
    let mut file = tempfile::tempfile().unwrap();
    let (layer, recording) = qdepth::record(file.try_clone().unwrap(), WhenBehind::Wait).unwrap();
    with_subscriber(tracing_subscriber::registry().with(layer), run);
    recording.finish().unwrap();
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn report_of(run: impl FnOnce()) -> Report {
    Report::read(&trace_of(run)[..]).unwrap()
}

macro_rules! emit {
    ($name:literal, $client:expr, $now_ns:expr, $($fields:tt)*) => {
        tracing::debug!(name: $name, target: "foreread", client = $client.0, now_ns = $now_ns, $($fields)*)
    };
}

#[derive(Clone, Copy)]
pub struct Client(u64);

impl Client {
    pub fn open(client: u64, now_ns: u64, simulated: bool, path: &str) -> Self {
        let engine = if simulated { "simulated" } else { "uring" };
        let (page_size, frames) = (4096u64, 100u64);
        tracing::debug_span!(target: "foreread", "client", client, now_ns, engine, simulated, page_size, frames);
        emit!("file", Self(client), now_ns, file = 0u64, path, direct = true, device = "disk");
        Self(client)
    }

    /// Reads two pages at depth 1, and waits for them from start to end.
    pub fn read(self, read: u64, start_ns: u64, end_ns: u64) {
        let (block, pages, length) = (read.wrapping_mul(7919) % 1_000_000, 2u64, end_ns - start_ns);
        emit!("issued", self, start_ns, read, block, pages, depth = 1u64, distance = pages);
        emit!("submitted", self, start_ns, reads = 1u64, submit_ns = length / 9);
        emit!("completed", self, end_ns, read, pages, latency_ns = length, depth = 0u64, ok = true);
        emit!("waited", self, end_ns, wait_ns = length, block);
    }

    pub fn finish(self, now_ns: u64, reads: u64) {
        let wait_ns = reads.saturating_mul(900);
        emit!("finished", self, now_ns, pages = 2 * reads, reads, wait_ns);
    }
}

/// One client that waits 900 ns in every 1,000 for `reads` reads.
pub fn steady(reads: u64, path: &str) {
    let client = Client::open(1, 0, true, path);
    (0..reads).for_each(|read| client.read(read, read * 1000, read * 1000 + 900));
    client.finish(reads * 1000, reads);
}
