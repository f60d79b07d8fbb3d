//! The trace file: how it is written, and what becomes of one that is not whole.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use qdepth::{Error, Report, WhenBehind};
use tracing_subscriber::prelude::*;

use crate::scripted::{steady, trace_of, with_subscriber};

#[test]
fn a_trace_cut_anywhere_is_reported_as_far_as_it_goes() {
    let trace = trace_of(|| steady(8, "a"));
    let mut reads = Vec::new();
    for length in 1..trace.len() {
        let report = Report::read(&trace[..length]).unwrap();
        assert!(report.cut_short && report.warnings()[0].contains("cut short"), "at {length}");
        reads.push(report.counters.reads);
    }
    reads.dedup();
    assert_eq!(reads, [0, 1, 2, 3, 4, 5, 6, 7, 8]);
    assert!(!Report::read(&trace[..]).unwrap().cut_short);
    for (length, reads) in [(16, 0), (trace.len() / 2, 4)] {
        let report = Report::read(&[&trace[..length], &[0; 500]].concat()[..]).unwrap();
        assert!(
            report.cut_short && report.counters.reads.abs_diff(reads) <= 1,
            "zeroes from {length}"
        );
    }
}

#[test]
fn any_changed_byte_is_refused() {
    let trace = trace_of(|| steady(8, "a"));
    for at in 0..trace.len() {
        let mut changed = trace.clone();
        changed[at] ^= 0x10;
        match (at, Report::read(&changed[..])) {
            (..15, Err(Error::NotATrace)) | (15, Err(Error::Version(18))) => {}
            (16.., Err(Error::Damaged { .. })) => {}
            (_, other) => panic!("byte {at} gave {other:?}"),
        }
    }
    assert!(matches!(Report::read(&trace.repeat(2)[..]), Err(Error::Damaged { .. })));
    for text in ["", "{}\n", "1\n2\n3\n"] {
        assert!(matches!(Report::read(text.as_bytes()), Err(Error::NotATrace)));
    }
}

struct WriteWith<F>(F);

impl<F: FnMut(&[u8]) -> io::Result<()>> Write for WriteWith<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn events_reach_the_file_before_the_run_ends() {
    let (sender, written) = mpsc::channel();
    let out = WriteWith(move |bytes: &[u8]| sender.send(bytes.to_vec()).map_err(io::Error::other));
    let (layer, _recording) = qdepth::record(out, WhenBehind::Wait).unwrap();
    with_subscriber(tracing_subscriber::registry().with(layer), || steady(3, "a"));
    let mut trace = written.recv().unwrap();
    while Report::read(&trace[..]).unwrap().counters.pages < 6 {
        trace.extend(written.recv().unwrap());
    }
    assert!(Report::read(&trace[..]).unwrap().cut_short);
}

#[test]
fn a_stalled_file_drops_events_and_counts_them() {
    let file = Arc::new(Mutex::new(Vec::new()));
    let out = WriteWith({
        let file = file.clone();
        move |bytes: &[u8]| file.lock().unwrap().write_all(bytes)
    });
    let (layer, recording) = qdepth::record(out, WhenBehind::Drop).unwrap();
    let stall = file.lock().unwrap();
    let subscriber = tracing_subscriber::registry().with(layer);
    with_subscriber(subscriber, || steady(200_000, "a"));
    drop(stall);
    recording.finish().unwrap();

    let report = Report::read(&file.lock().unwrap()[..]).unwrap();
    assert!(report.events_dropped > 0 && report.warnings()[0].contains("dropped"));
    assert_eq!(report.events + report.events_dropped, 4 * 200_000 + 3);
    assert_eq!(report.counters.reads, 200_000, "the client's own totals survive");
    assert_eq!(report.lost_ns, 900 * 200_000);
    assert_eq!(report.verdict.limited_by, qdepth::Limit::Unknown);
}

#[test]
fn a_full_disk_fails_the_recording_and_holds_up_nobody() {
    let mut room = 100usize;
    let out = WriteWith(move |bytes: &[u8]| {
        room = room.checked_sub(bytes.len()).ok_or(io::ErrorKind::StorageFull)?;
        Ok(())
    });
    let (layer, recording) = qdepth::record(out, WhenBehind::Wait).unwrap();
    let subscriber = tracing_subscriber::registry().with(layer);
    with_subscriber(subscriber, || steady(200_000, "a"));
    assert_eq!(recording.finish().unwrap_err().kind(), io::ErrorKind::StorageFull);
}

/// A layer that tells of each event.
struct Count(mpsc::Sender<&'static str>);

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Count {
    fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<S>) {
        self.0.send(event.metadata().target()).unwrap();
    }
}

#[test]
fn other_layers_keep_their_events_and_we_take_none_of_them() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (sender, seen) = mpsc::channel();
    let (layer, recording) = qdepth::record(file.reopen().unwrap(), WhenBehind::Wait).unwrap();
    let subscriber = tracing_subscriber::registry().with(layer).with(Count(sender));
    with_subscriber(subscriber, || {
        tracing::trace!(name: "issued", target: "engine", pages = 1u64);
        steady(1, "a");
    });
    recording.finish().unwrap();
    assert_eq!(seen.try_iter().take(2).collect::<Vec<_>>(), ["engine", "foreread"]);
    assert_eq!(Report::read(file).unwrap().counters.reads, 1);
}

#[test]
fn a_client_does_not_keep_open_the_span_that_it_was_made_in() {
    use tracing_subscriber::{Registry, registry::LookupSpan};
    let dispatch = tracing::Dispatch::new(
        tracing_subscriber::registry().with(tracing_subscriber::layer::Identity::new()),
    );
    tracing::dispatcher::with_default(&dispatch, || {
        let pool = bufmgr::Pool::builder().memory(1 << 20).build().unwrap();
        let request = tracing::info_span!("request");
        let (id, _client) = (request.id().unwrap(), request.in_scope(|| pool.client()));
        drop(request);
        assert!(dispatch.downcast_ref::<Registry>().unwrap().span(&id).is_none());
    });
}

#[test]
fn a_trace_that_is_still_being_written_has_the_hits_of_open_clients() {
    let (sender, written) = mpsc::channel();
    let out = WriteWith(move |bytes: &[u8]| sender.send(bytes.to_vec()).map_err(io::Error::other));
    let (layer, _recording) = qdepth::record(out, WhenBehind::Wait).unwrap();
    let _client = with_subscriber(tracing_subscriber::registry().with(layer), || pinning(100));
    let mut trace = written.recv().unwrap();
    while Report::read(&trace[..]).unwrap().counters.pages < 100 {
        trace.extend(written.recv_timeout(Duration::from_secs(60)).unwrap());
    }
    let report = Report::read(&trace[..]).unwrap();
    assert_eq!((report.counters.hits, report.clients_unfinished), (99, 1));
}

/// A client that has pinned one page so many times.
fn pinning(times: usize) -> bufmgr::Client {
    let pool = bufmgr::Pool::builder().page_size(512).memory(1 << 20).build().unwrap();
    let store = bufmgr::pagestore::MemoryStore::new("pages", vec![0; 512]);
    let (file, client) =
        (pool.attach(store, bufmgr::FileOptions::read_only()).unwrap(), pool.client());
    (0..times).for_each(|_| drop(client.pin(file.page(0)).unwrap()));
    client
}

#[test]
fn the_layer_can_be_put_in_by_reload_and_finds_the_clients_that_are_open() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (slot, handle) = tracing_subscriber::reload::Layer::new(
        None::<Box<dyn tracing_subscriber::Layer<_> + Send + Sync>>,
    );
    let (sender, seen) = mpsc::channel();
    with_subscriber(tracing_subscriber::registry().with(slot).with(Count(sender)), || {
        let _older = bufmgr::Label::new("older than the layer").scope(|| pinning(1));
        let (layer, recording) = qdepth::record(file.reopen().unwrap(), WhenBehind::Wait).unwrap();
        handle.reload(Some(layer.boxed())).unwrap();
        bufmgr::Label::new("younger").scope(|| pinning(5));
        tracing::trace!(name: "issued", target: "engine", pages = 1u64);
        recording.finish().unwrap();
    });
    assert!(seen.try_iter().any(|target| target == "engine"));
    let labels = Report::read(file).unwrap().labels;
    let pages =
        |name| labels.iter().find(|it| it.label.as_deref() == Some(name)).unwrap().counters.pages;
    assert_eq!((pages("older than the layer"), pages("younger")), (0, 5));
}
