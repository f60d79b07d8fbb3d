//! The trace file: how it is written, and what becomes of one that is not whole.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, mpsc};

use qdepth::{Error, Report, WhenBehind};
use tracing_subscriber::prelude::*;

use crate::scripted::{steady, trace_of};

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
            (..15, Err(Error::NotATrace)) | (15, Err(Error::Version(17))) => {}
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
    tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
        steady(3, "a")
    });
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
    tracing::subscriber::with_default(subscriber, || steady(200_000, "a"));
    drop(stall);
    recording.finish().unwrap();

    let report = Report::read(&file.lock().unwrap()[..]).unwrap();
    assert!(report.events_dropped > 0 && report.warnings()[0].contains("dropped"));
    assert_eq!(report.events + report.events_dropped, 4 * 200_000 + 3);
    assert_eq!(report.counters.reads, 200_000, "the client's own totals survive");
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
    tracing::subscriber::with_default(subscriber, || steady(200_000, "a"));
    assert_eq!(recording.finish().unwrap_err().kind(), io::ErrorKind::StorageFull);
}

#[test]
fn other_layers_keep_their_events_and_we_take_none_of_them() {
    struct Count(mpsc::Sender<&'static str>);
    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Count {
        fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<S>) {
            self.0.send(event.metadata().target()).unwrap();
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let (sender, seen) = mpsc::channel();
    let (layer, recording) = qdepth::record(file.reopen().unwrap(), WhenBehind::Wait).unwrap();
    let subscriber = tracing_subscriber::registry().with(layer).with(Count(sender));
    tracing::subscriber::with_default(subscriber, || {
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
