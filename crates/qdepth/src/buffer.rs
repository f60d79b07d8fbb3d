//! The bounded buffer between the threads that emit events and the one that writes them.
//!
//! Hits emit nothing, so the writer also looks at the open clients' counts now and then.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bufmgr::observe::{self, OpenClient};

use crate::event::{Event, Opened, Record, Used};
use crate::fields::new_thread_number;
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

/// It serves one recording after another.
#[derive(Default)]
pub(crate) struct Buffer {
    state: Mutex<State>,
    filled: Condvar,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    /// A recording has the buffer, though its writer may have failed.
    is_taken: bool,
    /// `None` unless records are wanted.
    when_behind: Option<WhenBehind>,
    /// Whole records that come before `records`. The recorder's own go here when there are too
    /// many for one chunk.
    chunks: Vec<Vec<u8>>,
    records: Vec<u8>,
    dropped: u64,
    /// The trace's open clients, and the counts last written for each.
    clients: HashMap<u64, Used, foldhash::fast::RandomState>,
}

fn used_by(client: &OpenClient) -> Used {
    let activity = client.activity;
    Used {
        pages: activity.hits + activity.misses,
        hits: activity.hits,
        blank: activity.pages_blank,
    }
}

impl State {
    fn note(&mut self, client: u64, now_ns: u64, event: Event<'_>) {
        if self.records.len() >= 3 * FULL_BYTES {
            self.chunks.push(std::mem::take(&mut self.records));
        }
        trace::encode(&Record { client, now_ns, event }, &mut self.records);
    }

    fn note_dropped(&mut self) {
        let events = std::mem::take(&mut self.dropped);
        if events > 0 {
            self.note(0, 0, Event::Dropped { events });
        }
    }

    fn note_counts(&mut self, clients: &[OpenClient], is_last: bool) {
        for client in clients {
            let (Some(known), used) = (self.clients.get_mut(&client.id), used_by(client)) else {
                continue;
            };
            let has_moved = std::mem::replace(known, used) != used;
            // A wait that outlasts the trace may be the very one that it was made to find.
            if let Some((cause, since_ns)) = client.waiting.filter(|_| is_last) {
                let stall_ns = client.now_ns.saturating_sub(since_ns);
                let stalled = Event::Stalled { cause: cause.into(), stall_ns, used: used.pages };
                self.note(client.id, client.now_ns, stalled);
            }
            if has_moved || is_last {
                self.note(client.id, client.now_ns, Event::Counted { used, is_last });
            }
        }
    }
}

impl Buffer {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes it for a recording. False if another has it.
    pub(crate) fn take(&self) -> bool {
        !std::mem::replace(&mut self.lock().is_taken, true)
    }

    /// Takes records from now on.
    pub(crate) fn open(&self, when_behind: WhenBehind) {
        self.lock().when_behind = Some(when_behind);
    }

    /// Frees its memory, and leaves it for the next recording.
    pub(crate) fn give_back(&self) {
        *self.lock() = State::default();
    }

    pub(crate) fn push(&self, record: &Record<'_>) {
        let mut state = self.lock();
        let room = match record.event {
            Event::Opened(_) | Event::Finished(_) => 2 * FULL_BYTES,
            _ => FULL_BYTES,
        };
        if let Event::Finished(_) = record.event {
            state.clients.remove(&record.client);
        }
        loop {
            match state.when_behind {
                None => return,
                Some(_) if state.records.len() < room => break,
                Some(WhenBehind::Drop) => return state.dropped += 1,
                Some(WhenBehind::Wait) => {}
            }
            state = self.emptied.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        if let Event::Opened(_) = record.event
            && state.clients.insert(record.client, Used::default()).is_some()
        {
            // It was made just as the trace began, and has been adopted.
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

    /// Enters in the trace the clients that are open already. `listen` lets events flow, and those
    /// then wait for this.
    pub(crate) fn adopt_open_clients(&self, listen: impl FnOnce()) {
        let mut state = self.lock();
        listen();
        observe::restate();
        if state.when_behind.is_none() {
            return;
        }
        for client in observe::open_clients() {
            if state.clients.insert(client.id, used_by(&client)).is_none() {
                let opened = Opened {
                    thread: new_thread_number(),
                    engine: client.engine,
                    simulated: client.simulated,
                    page_size: client.page_size as u32,
                    frames: client.frames as u64,
                    label: client.label.name(),
                    before: Some(used_by(&client)),
                };
                state.note(client.id, client.now_ns, Event::Opened(opened));
            }
        }
    }

    /// Takes no more records after these last counts.
    pub(crate) fn close(&self) {
        let mut state = self.lock();
        if state.when_behind.take().is_some() && !state.clients.is_empty() {
            state.note_counts(&observe::open_clients(), true);
        }
        drop(state);
        self.filled.notify_one();
        self.emptied.notify_all();
    }

    pub(crate) fn write_until_closed(&self, out: &mut impl Write) -> io::Result<()> {
        let (mut records, mut counted) = (Vec::new(), Instant::now());
        loop {
            let idle = |it: &mut State| it.records.len() < CHUNK_BYTES && it.when_behind.is_some();
            let waited = self.filled.wait_timeout_while(self.lock(), FLUSH_INTERVAL, idle);
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if !state.clients.is_empty() && counted.elapsed() >= FLUSH_INTERVAL {
                drop(state);
                let clients = observe::open_clients();
                (state, counted) = (self.lock(), Instant::now());
                if state.when_behind.is_some() {
                    state.note_counts(&clients, false);
                }
            }
            let is_closed = state.when_behind.is_none();
            state.note_dropped();
            if is_closed {
                state.note(0, 0, Event::End);
            }
            let chunks = std::mem::take(&mut state.chunks);
            std::mem::swap(&mut records, &mut state.records);
            drop(state);
            self.emptied.notify_all();

            for chunk in chunks.iter().chain([&records]).filter(|chunk| !chunk.is_empty()) {
                trace::write_chunk(out, chunk)?;
            }
            records.clear();
            if is_closed {
                return Ok(());
            }
        }
    }
}
