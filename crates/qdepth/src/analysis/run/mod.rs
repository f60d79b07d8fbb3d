//! What each record does to its client, its label and its device.

mod requests;
mod stalls;

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::clock::Clocks;
use super::consumers::{ConsumerId, Consumers};
use super::devices::{Device, InFlight};
use super::effort::Effort;
use super::group::{Group, Setting};
use super::names::Named;
use crate::event::{Cause, Counters, Event, Grow, Opened, Record, Stop, Used};
use crate::report::{EngineUse, FileUse, Report};
use crate::timeline::{Detail, Levels};

const MAX_ENGINES: usize = 8;
const MAX_FILES: usize = 10_000;
const MAX_DEVICES: usize = 16;
/// As many as a process can have.
const MAX_LABELS: usize = 256;

#[derive(Default)]
pub(super) struct Client {
    consumer: ConsumerId,
    page_size: u32,
    opened_ns: u64,
    now_ns: u64,
    levels: Levels,
    stop: Stop,
    file: Option<usize>,
    device: Option<usize>,
    /// In the order of their numbers.
    in_flight: VecDeque<InFlight>,
    /// What its records add up to.
    seen: Counters,
    /// Its counts when the trace began, if it is older, and when they were last told.
    before: Option<Used>,
    used: Used,
    effort: Effort,
    /// The pages that it had used, and had read, at the end of its effort's last stretch.
    used_then: u64,
    read_then: u64,
}

pub(super) struct Run {
    version: u8,
    pub(super) events: u64,
    pub(super) events_dropped: u64,
    pub(super) is_whole: bool,
    clocks: Clocks,
    consumers: Consumers,
    whole: Group,
    labels: Named<Group>,
    files: Named<FileUse>,
    devices: Named<Device>,
    /// First uses of pages by clients that had not read them.
    pages_taken_over: u64,
}

impl Run {
    pub(super) fn new(version: u8) -> Self {
        Self {
            version,
            events: 0,
            events_dropped: 0,
            is_whole: false,
            clocks: Clocks::default(),
            consumers: Consumers::default(),
            whole: Group::new(None, Detail::WHOLE_RUN),
            labels: Named::default(),
            files: Named::default(),
            devices: Named::default(),
            pages_taken_over: 0,
        }
    }

    fn label(&mut self, name: &str) -> usize {
        let mut number = |name: &str, most| {
            let label = || Some(name.to_owned()).filter(|name| !name.is_empty());
            self.labels.number(name, most, || Group::new(label(), Detail::LABEL))
        };
        let others = bufmgr::Label::OTHERS.name();
        number(name, MAX_LABELS).or_else(|| number(others, usize::MAX)).expect("it has no limit")
    }

    pub(super) fn consumer(&mut self, thread: u64, simulated: bool, label: &str) -> ConsumerId {
        ConsumerId { thread, simulated, label: self.label(label) }
    }

    fn device(&mut self, name: &str) -> Option<usize> {
        self.devices.number(name, MAX_DEVICES, || Device::new(name))
    }

    /// Adds to a label's figures and to the whole run's.
    fn count(&mut self, label: usize, mut add: impl FnMut(&mut Group)) {
        add(&mut self.whole);
        add(&mut self.labels.all[label]);
    }

    /// Begins a client's time, or that of a stall that has none.
    fn enter(&mut self, consumer: ConsumerId, start_ns: u64, now_ns: u64) {
        self.clocks.start(consumer.simulated, start_ns..now_ns);
        self.consumers.open(consumer, start_ns);
        self.clocks.advance(consumer.simulated, start_ns);
        let elapsed_ns = self.clocks.elapsed_ns;
        self.count(consumer.label, |group| {
            group.hold(elapsed_ns);
            group.open += 1;
        });
    }

    fn leave(&mut self, consumer: ConsumerId, effort: Effort, unseen_ns: u64) {
        self.clocks.stop(consumer.simulated);
        let efforts = self.consumers.close(consumer, effort, unseen_ns);
        let elapsed_ns = self.clocks.elapsed_ns;
        self.count(consumer.label, |group| {
            group.hold(elapsed_ns);
            group.open -= 1;
            group.efforts.add(efforts);
            group.lost.add(Cause::Other, unseen_ns);
        });
    }

    pub(super) fn open(&mut self, record: &Record<'_>) -> Client {
        let (opened, engine) = match record.event {
            Event::Opened(opened @ Opened { engine, simulated, page_size, frames, .. }) => {
                (opened, Some(EngineUse { name: engine.into(), simulated, page_size, frames }))
            }
            // The client is older than the trace, or its first record was dropped.
            _ => {
                let engine = self.whole.engines.first().cloned();
                let like = |it: &EngineUse| (it.simulated, it.page_size);
                let (simulated, page_size) = engine.as_ref().map(like).unwrap_or_default();
                (Opened { simulated, page_size, ..Opened::default() }, engine)
            }
        };
        let consumer = self.consumer(opened.thread, opened.simulated, opened.label);
        let (now_ns, used) = (record.now_ns, opened.before.unwrap_or_default());
        self.enter(consumer, now_ns, now_ns);
        self.count(consumer.label, |group| {
            group.clients += 1;
            let is_new = |it: &&EngineUse| !group.engines.contains(it);
            let new = engine.as_ref().filter(is_new).filter(|_| group.engines.len() < MAX_ENGINES);
            group.engines.extend(new.cloned());
        });
        Client {
            consumer,
            page_size: opened.page_size,
            opened_ns: now_ns,
            now_ns,
            before: opened.before,
            used,
            effort: Effort::starting(now_ns),
            used_then: used.pages,
            ..Client::default()
        }
    }

    pub(super) fn advance(&mut self, client: &mut Client, now_ns: u64) {
        let passed = now_ns.saturating_sub(client.now_ns);
        if passed > 0 {
            client.now_ns = now_ns;
            client.seen.depth_ns.grow(passed.saturating_mul(client.levels.depth));
            let stop = client.stop as usize;
            self.count(client.consumer.label, |group| group.stop_ns[stop].grow(passed));
            self.clocks.advance(client.consumer.simulated, now_ns);
        }
    }

    pub(super) fn apply(&mut self, client: &mut Client, record: &Record<'_>) {
        let (mut levels, label) = (client.levels, client.consumer.label);
        match record.event {
            Event::File { path, direct, device } => {
                let new = || FileUse { path: path.into(), direct, reads: 0 };
                client.file = self.files.number(path, MAX_FILES, new);
                client.device = self.device(device);
            }
            Event::Issued(read) => {
                (levels.depth, levels.distance) = (read.depth.into(), read.distance.into());
                self.issued(client, &read);
            }
            Event::Submitted { reads, submit_ns } => {
                client.seen.submits += 1;
                self.count(label, |group| {
                    group.submit_ns.grow(submit_ns);
                    group.submit_sizes.add(reads.into(), 1);
                });
            }
            Event::Completed { read, pages, latency_ns, depth, ok } => {
                levels.depth = depth.into();
                // Another client may have collected it some time before this one heard of it.
                let late_ns = client.now_ns - record.now_ns;
                client.seen.depth_ns = client.seen.depth_ns.saturating_sub(late_ns);
                self.count(label, |group| {
                    group.reads_failed += u64::from(!ok);
                    group.latencies.add(pages, latency_ns);
                });
                self.completed(client, read, record.now_ns, latency_ns);
            }
            Event::Waited(mut wait) => {
                client.seen.add(Counters { waits: 1, wait_ns: wait.wait_ns, ..<_>::default() });
                wait.wait_ns = wait.wait_ns.min(record.now_ns.saturating_sub(client.opened_ns));
                self.stalled(client, &wait.parts(), record.now_ns, wait.used);
            }
            Event::Stalled { cause, stall_ns, used } => {
                let stall_ns = stall_ns.min(record.now_ns.saturating_sub(client.opened_ns));
                self.stalled(client, &[(cause, stall_ns)], record.now_ns, used);
            }
            Event::Depth { cap, .. } => {
                levels.cap = cap.into();
                self.count(label, |group| group.max_cap = group.max_cap.max(levels.cap));
                if client.stop == Stop::None {
                    client.stop = Stop::Ramp;
                }
            }
            Event::Stopped { reason } => client.stop = reason,
            Event::Reset => {
                levels.distance = 0;
                self.count(label, |group| group.resets += 1);
            }
            _ => {}
        }
        self.set_levels(client, levels);
    }

    fn set_levels(&mut self, client: &mut Client, new: Levels) {
        let (old, elapsed_ns) =
            (std::mem::replace(&mut client.levels, new), self.clocks.elapsed_ns);
        if old == new {
            return;
        }
        self.count(client.consumer.label, |group| {
            group.hold(elapsed_ns);
            let sum = &mut group.levels;
            sum.depth = sum.depth - old.depth + new.depth;
            sum.cap = sum.cap - old.cap + new.cap;
            sum.distance = sum.distance - old.distance + new.distance;
            group.max_depth = group.max_depth.max(sum.depth);
        });
    }

    /// `own` is what the client said of itself as it was dropped.
    pub(super) fn close(&mut self, mut client: Client, own: Option<Counters>) {
        let used =
            own.map_or(client.used, |own| Used { pages: own.pages, hits: own.hits, ..client.used });
        let (now_ns, label) = (client.now_ns, client.consumer.label);
        self.stalled(&mut client, &[], now_ns, used.pages);

        let before = client.before.unwrap_or_default();
        let pages = used.pages.saturating_sub(before.pages);
        let hits = used.hits.saturating_sub(before.hits).min(pages);
        // A page that was overwritten is no hit, and yet it was not read, by this client or another.
        let first_uses = (pages - hits).saturating_sub(used.blank.saturating_sub(before.blank));
        // With records missing, the client's own totals are the better ones.
        let better = own.filter(|_| self.events_dropped > 0 && client.before.is_none());
        let seen = better.unwrap_or(client.seen);
        // What a stream that goes on has read ahead is not in vain. Without its counts, nothing is.
        let awaited = match own {
            Some(_) => 0,
            None if used == Used::default() => u64::MAX,
            None => client.levels.distance,
        };
        let pages_unused = seen.pages_read.saturating_sub(first_uses).saturating_sub(awaited);
        self.pages_taken_over.grow(first_uses.saturating_sub(seen.pages_read));
        self.count(label, |group| {
            group.counters.add(Counters { pages, hits, pages_unused, ..seen });
            group.clients_unfinished += u64::from(own.is_none());
        });

        for read in std::mem::take(&mut client.in_flight) {
            self.never_completed(label, read);
        }
        self.set_levels(&mut client, Levels::default());
        // A miss of `pool.pin` is a client that ends with its one page.
        client.effort.is_lone = own.is_some_and(|own| own.pages <= 1 && own.reads <= 1);
        self.leave(
            client.consumer,
            client.effort,
            seen.wait_ns.saturating_sub(client.seen.wait_ns),
        );
    }

    pub(super) fn report(mut self) -> Report {
        let (elapsed_ns, labels) = (self.clocks.elapsed_ns, self.labels.all);
        let report = |device: Device| device.report(elapsed_ns, |it| labels[it].label.clone());
        let devices: Vec<_> = self.devices.all.into_iter().map(report).collect();
        let setting = Setting {
            elapsed_ns,
            files: &self.files.all,
            devices: &devices,
            pages_unused: self.whole.counters.pages_unused.saturating_sub(self.pages_taken_over),
            version: self.version,
            events: self.events,
            events_dropped: self.events_dropped,
            cut_short: !self.is_whole,
        };
        let mut labels: Vec<_> =
            labels.into_iter().filter(Group::has_run).map(|it| it.report(&setting)).collect();
        labels.sort_by_key(|label| Reverse((label.lost_ns, label.counters.pages)));
        labels.iter().for_each(|label| self.whole.lost.blame_neighbours(label.lost.neighbours_ns));

        let mut whole = self.whole.report(&setting);
        if let Some(worst) = labels.first() {
            whole.verdict = worst.verdict.clone();
            if labels.iter().any(|label| label.label.is_some()) {
                whole.verdict.headline = format!("{}: {}", worst.name(), worst.verdict.headline);
            }
        }
        Report { elapsed_ns, labels, devices, ..whole }
    }
}
