//! The bounded buffer between the threads that emit events and the one that writes them.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::event::{Event, Record};
use crate::trace;

/// The writer is woken when this much is buffered.
const CHUNK_BYTES: usize = 256 << 10;
/// With this much buffered the writer is behind. Records that open and finish a client may use as
/// much again, because a client's totals survive in them.
const FULL_BYTES: usize = trace::MAX_CHUNK_BYTES / 4;
/// The longest that an event stays in memory while the writer keeps up, and so what a crash loses.
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);

/// What happens to an event when the file is 4 MiB behind the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenBehind {
    /// It is dropped and counted, so that the run never waits for its trace.
    Drop,
    /// Its thread waits, so that nothing is dropped.
    Wait,
}

pub(crate) struct Buffer {
    state: Mutex<State>,
    filled: Condvar,
    emptied: Condvar,
    when_behind: WhenBehind,
}

#[derive(Default)]
struct State {
    records: Vec<u8>,
    dropped: u64,
    closed: bool,
}

impl State {
    fn note(&mut self, event: Event<'_>) {
        trace::encode(&Record { client: 0, now_ns: 0, event }, &mut self.records);
    }

    fn note_dropped(&mut self) {
        let events = std::mem::take(&mut self.dropped);
        if events > 0 {
            self.note(Event::Dropped { events });
        }
    }
}

impl Buffer {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn push(&self, record: &Record<'_>) {
        let room = match record.event {
            Event::Opened { .. } | Event::Finished(_) => 2 * FULL_BYTES,
            _ => FULL_BYTES,
        };
        let mut state = self.lock();
        while state.records.len() >= room && !state.closed {
            if self.when_behind == WhenBehind::Drop {
                state.dropped += 1;
                return;
            }
            state = self.emptied.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        if state.closed {
            return;
        }
        let before = state.records.len();
        state.note_dropped();
        trace::encode(record, &mut state.records);
        if before < CHUNK_BYTES && state.records.len() >= CHUNK_BYTES {
            drop(state);
            self.filled.notify_one();
        }
    }

    fn close(&self) {
        self.lock().closed = true;
        self.filled.notify_one();
        self.emptied.notify_all();
    }

    fn write_until_closed(&self, out: &mut impl Write) -> io::Result<()> {
        let mut records = Vec::new();
        loop {
            let idle = |state: &mut State| state.records.len() < CHUNK_BYTES && !state.closed;
            let waited = self.filled.wait_timeout_while(self.lock(), FLUSH_INTERVAL, idle);
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            let closed = state.closed;
            state.note_dropped();
            if closed {
                state.note(Event::End);
            }
            std::mem::swap(&mut records, &mut state.records);
            drop(state);
            self.emptied.notify_all();

            if !records.is_empty() {
                trace::write_chunk(out, &records)?;
                records.clear();
            }
            if closed {
                return Ok(());
            }
        }
    }
}

/// Closes the buffer however the writer ends, so that nobody waits for it in vain.
struct CloseOnExit(Arc<Buffer>);

impl Drop for CloseOnExit {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// A trace that is being written. Dropping it ends the trace too, but hides a write error.
#[must_use = "the trace ends when this is dropped"]
pub struct Recording {
    buffer: Arc<Buffer>,
    writer: Option<JoinHandle<io::Result<()>>>,
}

impl Recording {
    pub(crate) fn start(
        mut out: impl Write + Send + 'static,
        when_behind: WhenBehind,
    ) -> io::Result<(Arc<Buffer>, Self)> {
        trace::write_header(&mut out)?;
        let buffer = Arc::new(Buffer {
            state: Mutex::default(),
            filled: Condvar::new(),
            emptied: Condvar::new(),
            when_behind,
        });
        let guard = CloseOnExit(buffer.clone());
        let writer = thread::Builder::new()
            .name("qdepth".into())
            .spawn(move || guard.0.write_until_closed(&mut out))?;
        Ok((buffer.clone(), Self { buffer, writer: Some(writer) }))
    }

    /// Writes what is buffered and ends the trace; later events are ignored. Drop streams and
    /// clients first, since they report their hits and unused pages as they go.
    pub fn finish(mut self) -> io::Result<()> {
        self.end()
    }

    fn end(&mut self) -> io::Result<()> {
        self.buffer.close();
        let Some(writer) = self.writer.take() else { return Ok(()) };
        writer.join().unwrap_or_else(|_| Err(io::Error::other("the trace's writer panicked")))
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
