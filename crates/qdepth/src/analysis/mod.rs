//! One pass over a trace's records.
//!
//! Three kinds of time are kept apart:
//!
//! 1. A *client's* time runs from its first record to its last. Depth is integrated, and time is
//!    given to reasons for stopping, client by client.
//! 2. The [*run's*](clock) time is the axis of the charts.
//! 3. A [*consumer's*](consumers) [effort] is what waiting is a share of.

mod clock;
mod consumers;
mod devices;
mod effort;
mod group;
mod latency;
mod names;
mod run;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::Read;

use run::{Client, Run};

use crate::event::{Event, Grow, Record};
use crate::report::Report;
use crate::trace::{Error, TraceReader};

const MAX_OPEN_CLIENTS: usize = 200_000;

/// The open ones, by number.
type Clients = HashMap<u64, Client, foldhash::fast::RandomState>;

impl<R: Read> TraceReader<R> {
    /// Reads the trace, in memory that does not grow with its length. One that was cut short is
    /// reported as far as it goes.
    pub fn report(self) -> Result<Report, Error> {
        self.analyse(|_| Ok(()))
    }

    /// The same, showing each record to `inspect`.
    pub(crate) fn analyse(
        mut self,
        mut inspect: impl FnMut(&Record<'_>) -> Result<(), Error>,
    ) -> Result<Report, Error> {
        let (mut run, mut clients) = (Run::new(self.version), Clients::default());
        while let Some(record) = self.next_record()? {
            add(&mut run, &mut clients, &record)?;
            inspect(&record)?;
        }
        let mut open = Vec::from_iter(clients);
        open.sort_unstable_by_key(|&(id, _)| id);
        open.into_iter().for_each(|(_, client)| run.close(client, None));
        Ok(run.report())
    }
}

fn add(run: &mut Run, clients: &mut Clients, record: &Record<'_>) -> Result<(), Error> {
    let is_the_recorder_s =
        matches!(record.event, Event::Dropped { .. } | Event::End | Event::Counted { .. });
    run.events += u64::from(!is_the_recorder_s);
    match record.event {
        Event::Dropped { events } => run.events_dropped.grow(events),
        Event::End => run.is_whole = true,
        Event::Written(write) => run.written(record.now_ns, &write),
        Event::ThreadStalled { thread, simulated, label, cause, stall_ns } => {
            let consumer = run.consumer(thread, simulated, label);
            run.thread_stalled(consumer, cause, record.now_ns, stall_ns);
        }
        Event::Counted { used, is_last } => {
            if let Some(client) = clients.get_mut(&record.client) {
                run.counted(client, record.now_ns, used, is_last);
            }
        }
        event => {
            if clients.len() > MAX_OPEN_CLIENTS {
                return Err(Error::TooManyClients(MAX_OPEN_CLIENTS));
            }
            let mut client = match clients.entry(record.client) {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(entry) => entry.insert_entry(run.open(record)),
            };
            run.advance(client.get_mut(), record.now_ns);
            match event {
                Event::Finished(own) => run.close(client.remove(), Some(own)),
                _ => run.apply(client.get_mut(), record),
            }
        }
    }
    Ok(())
}
