//! One pass over a trace's records.
//!
//! Three kinds of time are kept apart:
//!
//! 1. A *client's* time runs from its first record to its last. Depth is integrated, and time is
//!    given to reasons for stopping, client by client.
//! 2. The *run's* time passes while any client is open. Real and virtual time each have a clock,
//!    and both add to it.
//! 3. A [*consumer's*](consumers) time is what waiting is a share of.

mod consumers;
mod files;
mod latency;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::io::Read;

use consumers::Consumers;
use files::Files;
use latency::Latencies;

use crate::event::{Counters, Event, Grow, Record, Stop};
use crate::histogram::Histogram;
use crate::report::{EngineUse, FileUse, Report, StopTime};
use crate::timeline::{Levels, Sample, TimelineBuilder};
use crate::trace::{Error, TraceReader};
use crate::units::ratio;
use crate::verdict::{Evidence, Verdict};

const MAX_OPEN_CLIENTS: usize = 200_000;
const MAX_ENGINES: usize = 8;

/// The open ones, by number.
type Clients = HashMap<u64, Client, foldhash::fast::RandomState>;

#[derive(Default)]
struct Client {
    thread: u64,
    simulated: bool,
    page_size: u32,
    opened_ns: u64,
    now_ns: u64,
    levels: Levels,
    stop: Stop,
    file: Option<usize>,
    /// What its records add up to.
    seen: Counters,
}

#[derive(Default)]
struct Clock {
    open_clients: usize,
    now_ns: u64,
    levels: Levels,
}

#[derive(Default)]
struct Run {
    /// The real clock and the virtual one.
    clocks: [Clock; 2],
    consumers: Consumers,
    elapsed_ns: u64,
    submit_ns: u64,
    counters: Counters,
    clients: u64,
    resets: u64,
    reads_failed: u64,
    bytes_read: u64,
    max_depth: u64,
    max_cap: u64,
    events: u64,
    events_dropped: u64,
    whole: bool,
    engines: BTreeSet<EngineUse>,
    files: Files,
    stop_ns: [u64; Stop::ALL.len()],
    stop_wait_ns: [u64; Stop::ALL.len()],
    depth_time: Histogram,
    read_sizes: Histogram,
    submit_sizes: Histogram,
    latencies: Latencies,
    timeline: TimelineBuilder,
}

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
        let (mut run, mut clients) = (Run::default(), Clients::default());
        while let Some(record) = self.next_record()? {
            run.add(&record, &mut clients)?;
            inspect(&record)?;
        }
        let clients_unfinished = clients.len() as u64;
        for client in clients.into_values() {
            run.close(client, None);
        }
        Ok(run.report(clients_unfinished))
    }
}

impl Run {
    fn add(&mut self, record: &Record<'_>, clients: &mut Clients) -> Result<(), Error> {
        match record.event {
            Event::Dropped { events } => self.events_dropped.grow(events),
            Event::End => self.whole = true,
            event => {
                self.events += 1;
                if clients.len() > MAX_OPEN_CLIENTS {
                    return Err(Error::TooManyClients(MAX_OPEN_CLIENTS));
                }
                let mut client = match clients.entry(record.client) {
                    Entry::Occupied(entry) => entry,
                    Entry::Vacant(entry) => entry.insert_entry(self.open(record)),
                };
                self.advance(client.get_mut(), record.now_ns);
                match event {
                    Event::Finished(own) => self.close(client.remove(), Some(own)),
                    _ => self.apply(client.get_mut(), record),
                }
            }
        }
        Ok(())
    }

    fn open(&mut self, record: &Record<'_>) -> Client {
        let now_ns = record.now_ns;
        let mut client = Client { opened_ns: now_ns, now_ns, ..Client::default() };
        if let Event::Opened { thread, engine, simulated, page_size, frames } = record.event {
            client = Client { thread, simulated, page_size, ..client };
            if self.engines.len() < MAX_ENGINES {
                self.engines.insert(EngineUse {
                    name: engine.into(),
                    simulated,
                    page_size,
                    frames,
                });
            }
        } else if let Some(engine) = self.engines.first() {
            // The client is older than the trace, or its first record was dropped.
            client = Client { simulated: engine.simulated, page_size: engine.page_size, ..client };
        }
        self.clients += 1;
        let clock = &mut self.clocks[usize::from(client.simulated)];
        if clock.open_clients == 0 {
            clock.now_ns = now_ns;
        }
        clock.open_clients += 1;
        self.consumers.open(&client);
        client
    }

    fn advance(&mut self, client: &mut Client, now_ns: u64) {
        let passed = now_ns.saturating_sub(client.now_ns);
        client.now_ns += passed;
        client.seen.depth_ns.grow(passed.saturating_mul(client.levels.depth));
        self.stop_ns[client.stop as usize].grow(passed);

        let clock = &mut self.clocks[usize::from(client.simulated)];
        if now_ns > clock.now_ns {
            let (start, passed) = (self.elapsed_ns, now_ns - clock.now_ns);
            clock.now_ns = now_ns;
            self.elapsed_ns.grow(passed);
            self.depth_time.add(clock.levels.depth, passed);
            self.timeline.hold(start..self.elapsed_ns, clock.levels);
        }
    }

    fn apply(&mut self, client: &mut Client, record: &Record<'_>) {
        let mut levels = client.levels;
        match record.event {
            Event::File { path, direct } => {
                client.file =
                    self.files.number(path, || FileUse { path: path.into(), direct, reads: 0 });
            }
            Event::Issued { block, pages, depth, distance, .. } => {
                levels = Levels { depth: depth.into(), distance: distance.into(), ..levels };
                let bytes = u64::from(pages) * u64::from(client.page_size);
                client.seen.add(Counters { reads: 1, pages_read: pages.into(), ..<_>::default() });
                self.bytes_read.grow(bytes);
                self.read_sizes.add(pages.into(), 1);
                if let Some(file) = client.file {
                    self.files.all[file].reads += 1;
                }
                let at_ns = self.elapsed_ns;
                self.timeline.read(Sample { at_ns, block, pages, file: client.file });
            }
            Event::Submitted { reads, submit_ns } => {
                self.submit_ns.grow(submit_ns);
                client.seen.submits += 1;
                self.submit_sizes.add(reads.into(), 1);
            }
            Event::Completed { pages, latency_ns, depth, ok, .. } => {
                levels.depth = depth.into();
                // Another client may have collected it some time before this one heard of it.
                let late_ns = client.now_ns - record.now_ns;
                client.seen.depth_ns = client.seen.depth_ns.saturating_sub(late_ns);
                self.reads_failed += u64::from(!ok);
                self.latencies.add(pages, latency_ns);
            }
            Event::Waited { wait_ns, .. } => self.waited(client, wait_ns),
            Event::Depth { cap, .. } => {
                levels.cap = cap.into();
                self.max_cap = self.max_cap.max(levels.cap);
                if client.stop == Stop::None {
                    client.stop = Stop::Ramp;
                }
            }
            Event::Stopped { reason } => client.stop = reason,
            Event::Reset => {
                levels.distance = 0;
                self.resets += 1;
            }
            Event::Opened { .. } | Event::Finished(_) | Event::Dropped { .. } | Event::End => {}
        }
        self.set_levels(client, levels);
    }

    fn set_levels(&mut self, client: &mut Client, new: Levels) {
        let old = std::mem::replace(&mut client.levels, new);
        let sum = &mut self.clocks[usize::from(client.simulated)].levels;
        sum.depth = sum.depth - old.depth + new.depth;
        sum.cap = sum.cap - old.cap + new.cap;
        sum.distance = sum.distance - old.distance + new.distance;
        self.max_depth = self.max_depth.max(sum.depth);
    }

    fn waited(&mut self, client: &mut Client, wait_ns: u64) {
        client.seen.add(Counters { waits: 1, wait_ns, ..Counters::default() });
        self.stop_wait_ns[client.stop as usize].grow(wait_ns);
        self.timeline.wait(self.elapsed_ns.saturating_sub(wait_ns)..self.elapsed_ns);
        self.consumers.waited(client, wait_ns);
    }

    fn close(&mut self, mut client: Client, own: Option<Counters>) {
        self.counters.add(match own {
            // With records missing, the client's own totals are the better ones.
            Some(own) if self.events_dropped > 0 => own,
            Some(Counters { pages, hits, pages_unused, .. }) => {
                Counters { pages, hits, pages_unused, ..client.seen }
            }
            None => client.seen,
        });
        self.set_levels(&mut client, Levels::default());
        self.clocks[usize::from(client.simulated)].open_clients -= 1;
        self.consumers.close(&client);
    }

    fn report(self, clients_unfinished: u64) -> Report {
        let stops: Vec<StopTime> = (Stop::ALL.into_iter().zip(self.stop_ns).zip(self.stop_wait_ns))
            .map(|((reason, time_ns), wait_ns)| StopTime { reason, time_ns, wait_ns })
            .filter(|stop| stop.time_ns > 0 || stop.wait_ns > 0)
            .collect();
        let engines: Vec<EngineUse> = self.engines.into_iter().collect();
        let wait_share = ratio(self.counters.wait_ns, self.consumers.time_ns).min(1.0);
        let submit_share = ratio(self.submit_ns, self.consumers.time_ns).min(1.0);
        let avg_depth = ratio(self.counters.depth_ns, self.elapsed_ns);
        let direct_files = self.files.all.iter().filter(|file| file.direct).count() as u64;
        let buffered_files = self.files.all.len() as u64 - direct_files;
        let verdict = Verdict::new(&Evidence {
            wait_share,
            submit_share,
            avg_depth,
            max_cap: self.max_cap,
            buffered: buffered_files > 0,
            queueing: self.latencies.queueing(),
            counters: &self.counters,
            stops: &stops,
            engines: &engines,
        });

        let most_read = self.files.most_read();
        let mut timeline = self.timeline.finish(self.elapsed_ns);
        for sample in &mut timeline.samples {
            sample.file = most_read.iter().position(|&file| Some(file) == sample.file);
        }
        Report {
            verdict,
            wait_share,
            submit_share,
            avg_depth,
            max_depth: self.max_depth,
            elapsed_ns: self.elapsed_ns,
            counters: self.counters,
            bytes_read: self.bytes_read,
            reads_failed: self.reads_failed,
            latency: self.latencies.percentiles(),
            stops,
            depth_time_ns: self.depth_time.bins(),
            read_pages: self.read_sizes.bins(),
            reads_per_submit: self.submit_sizes.bins(),
            latency_us: self.latencies.microseconds.bins(),
            engines,
            files: most_read.iter().map(|&file| self.files.all[file].clone()).collect(),
            direct_files,
            buffered_files,
            clients: self.clients,
            clients_unfinished,
            resets: self.resets,
            events: self.events,
            events_dropped: self.events_dropped,
            cut_short: !self.whole,
            timeline,
        }
    }
}
