//! What is added up for one label, and again for the whole run.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::devices::{Sharing, chief_neighbour};
use super::effort::Efforts;
use super::latency::Latencies;
use crate::event::{Counters, Stop};
use crate::histogram::Histogram;
use crate::lost::Lost;
use crate::report::{DeviceUse, EngineUse, FileUse, Report, StopTime};
use crate::timeline::{Detail, Levels, TimelineBuilder};
use crate::units::ratio;
use crate::verdict::{Evidence, Verdict};

/// A report names the files that were read most.
const NAMED_FILES: usize = 6;

pub(super) struct Group {
    pub(super) label: Option<String>,
    /// Its open clients and stalls, whose levels have stood since `held_ns` of the run's time.
    pub(super) open: usize,
    pub(super) levels: Levels,
    held_ns: u64,
    elapsed_ns: u64,
    pub(super) efforts: Efforts,
    pub(super) lost: Lost,
    pub(super) sharing: Sharing,
    pub(super) submit_ns: u64,
    pub(super) counters: Counters,
    pub(super) clients: u64,
    pub(super) clients_unfinished: u64,
    pub(super) resets: u64,
    pub(super) reads_failed: u64,
    pub(super) bytes_read: u64,
    pub(super) gap_pages: u64,
    pub(super) writes: u64,
    pub(super) writes_failed: u64,
    pub(super) bytes_written: u64,
    pub(super) max_depth: u64,
    pub(super) max_cap: u64,
    pub(super) engines: BTreeSet<EngineUse>,
    /// By the files' numbers.
    pub(super) file_reads: HashMap<usize, u64, foldhash::fast::RandomState>,
    pub(super) stop_ns: [u64; Stop::ALL.len()],
    pub(super) stop_wait_ns: [u64; Stop::ALL.len()],
    depth_time: Histogram,
    pub(super) read_sizes: Histogram,
    pub(super) submit_sizes: Histogram,
    pub(super) latencies: Latencies,
    pub(super) timeline: TimelineBuilder,
}

/// What is known of the whole trace, once it has been read.
pub(super) struct Setting<'a> {
    pub(super) elapsed_ns: u64,
    pub(super) files: &'a [FileUse],
    pub(super) devices: &'a [DeviceUse],
    /// Pages that nobody used. One client may use what another has read.
    pub(super) pages_unused: u64,
    pub(super) version: u8,
    pub(super) events: u64,
    pub(super) events_dropped: u64,
    pub(super) cut_short: bool,
}

impl Group {
    pub(super) fn new(label: Option<String>, detail: Detail) -> Self {
        Self {
            label,
            open: 0,
            levels: Levels::default(),
            held_ns: 0,
            elapsed_ns: 0,
            efforts: Efforts::default(),
            lost: Lost::default(),
            sharing: Sharing::default(),
            submit_ns: 0,
            counters: Counters::default(),
            clients: 0,
            clients_unfinished: 0,
            resets: 0,
            reads_failed: 0,
            bytes_read: 0,
            gap_pages: 0,
            writes: 0,
            writes_failed: 0,
            bytes_written: 0,
            max_depth: 0,
            max_cap: 0,
            engines: BTreeSet::new(),
            file_reads: HashMap::default(),
            stop_ns: Default::default(),
            stop_wait_ns: Default::default(),
            depth_time: Histogram::default(),
            read_sizes: Histogram::default(),
            submit_sizes: Histogram::default(),
            latencies: Latencies::default(),
            timeline: TimelineBuilder::new(detail),
        }
    }

    /// Accounts for the run's time up to `until_ns`. Call it before `open` or `levels` changes.
    pub(super) fn hold(&mut self, until_ns: u64) {
        let time = std::mem::replace(&mut self.held_ns, until_ns)..until_ns;
        if self.open > 0 && !time.is_empty() {
            self.elapsed_ns += time.end - time.start;
            self.depth_time.add(self.levels.depth, time.end - time.start);
            self.timeline.hold(time, self.levels);
        }
    }

    /// Whether there is anything to judge it by.
    pub(super) fn has_run(&self) -> bool {
        self.clients > 0 || self.lost.total_ns() > 0
    }

    /// The part of the waits for reads under each reason for stopping that was others' doing.
    fn neighbours_part(&self, stop: Stop) -> f64 {
        if stop == Stop::Device { self.sharing.others_part() } else { self.sharing.delay_part() }
    }

    pub(super) fn report(mut self, setting: &Setting<'_>) -> Report {
        let stops: Vec<StopTime> = (Stop::ALL.into_iter().zip(self.stop_ns).zip(self.stop_wait_ns))
            .map(|((reason, time_ns), wait_ns)| StopTime { reason, time_ns, wait_ns })
            .filter(|stop| stop.time_ns > 0 || stop.wait_ns > 0)
            .collect();
        let neighbour = chief_neighbour(setting.devices, self.label.as_deref());
        let mut own_waits = stops.clone();
        for stop in own_waits.iter_mut().filter(|_| neighbour.is_some()) {
            let theirs_ns = (stop.wait_ns as f64 * self.neighbours_part(stop.reason)) as u64;
            stop.wait_ns = stop.wait_ns.saturating_sub(theirs_ns);
            self.lost.blame_neighbours(theirs_ns);
        }

        let mut file_reads = Vec::from_iter(self.file_reads);
        file_reads.sort_by_key(|&(file, reads)| (Reverse(reads), file));
        let direct_files = file_reads.iter().filter(|it| setting.files[it.0].direct).count() as u64;
        let buffered_files = file_reads.len() as u64 - direct_files;
        file_reads.truncate(NAMED_FILES);
        let mut timeline = self.timeline.finish(setting.elapsed_ns);
        for sample in &mut timeline.samples {
            sample.file = file_reads.iter().position(|&(file, _)| Some(file) == sample.file);
        }

        let engines: Vec<EngineUse> = self.engines.into_iter().collect();
        let wait_share = self.efforts.wait_share();
        let submit_share = ratio(self.submit_ns, self.efforts.time_ns()).min(1.0);
        let avg_depth = ratio(self.counters.depth_ns, self.elapsed_ns);
        self.counters.pages_unused = self.counters.pages_unused.min(setting.pages_unused);
        let verdict = Verdict::new(&Evidence {
            wait_share,
            lone_share: self.efforts.lone_share(),
            submit_share,
            avg_depth,
            max_cap: self.max_cap,
            buffered: buffered_files > 0,
            queueing: self.latencies.queueing(),
            counters: &self.counters,
            lost: &self.lost,
            neighbour,
            stops: &own_waits,
            engines: &engines,
            has_only_page_waits: setting.version == 1,
        });
        let file = |&(file, reads): &(usize, u64)| FileUse { reads, ..setting.files[file].clone() };
        Report {
            label: self.label,
            verdict,
            wait_share,
            lost_ns: self.lost.total_ns(),
            lost: self.lost,
            idle_ns: self.efforts.idle_ns(),
            submit_share,
            avg_depth,
            max_depth: self.max_depth,
            elapsed_ns: self.elapsed_ns,
            counters: self.counters,
            gap_pages: self.gap_pages,
            bytes_read: self.bytes_read,
            reads_failed: self.reads_failed,
            writes: self.writes,
            bytes_written: self.bytes_written,
            writes_failed: self.writes_failed,
            latency: self.latencies.percentiles(),
            stops,
            depth_time_ns: self.depth_time.bins(),
            read_pages: self.read_sizes.bins(),
            reads_per_submit: self.submit_sizes.bins(),
            latency_us: self.latencies.microseconds.bins(),
            engines,
            files: file_reads.iter().map(file).collect(),
            direct_files,
            buffered_files,
            clients: self.clients,
            clients_unfinished: self.clients_unfinished,
            resets: self.resets,
            version: setting.version,
            events: setting.events,
            events_dropped: setting.events_dropped,
            cut_short: setting.cut_short,
            labels: Vec::new(),
            devices: Vec::new(),
            timeline,
        }
    }
}
