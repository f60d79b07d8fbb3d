//! Each device's queue, by who filled it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::event::Grow;
use crate::report::{DeviceUse, Filler};
use crate::series::Series;
use crate::timeline::Detail;
use crate::units::ratio;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Who {
    Reads { label: usize },
    Writes { label: usize },
    Eviction,
}

pub(super) struct Device {
    name: String,
    queues: BTreeMap<Who, Queue>,
    /// What the last read took.
    pub(super) latency_ns: u64,
    end_ns: u64,
}

struct Queue {
    series: Series,
    in_flight: u64,
    requests: u64,
    bytes: u64,
    depth_ns: u64,
}

/// A read in flight.
#[derive(Clone, Copy)]
pub(super) struct InFlight {
    pub(super) read: u64,
    pub(super) device: usize,
    /// In the run's time.
    pub(super) issued_ns: u64,
    /// The requests that the device had then, and how many of them were not its label's reads.
    pub(super) ahead: u64,
    pub(super) others: u64,
    pub(super) unloaded_ns: u64,
}

/// How far a label's reads shared their devices with others.
#[derive(Default)]
pub(super) struct Sharing {
    latency_ns: f64,
    shared_ns: f64,
    delayed_ns: f64,
}

impl Sharing {
    pub(super) fn add(&mut self, read: &InFlight, latency_ns: u64) {
        self.latency_ns += latency_ns as f64;
        self.shared_ns += latency_ns as f64 * ratio(read.others, read.ahead + 1);
        if read.unloaded_ns > 0 {
            let queued_ns = latency_ns.saturating_sub(read.unloaded_ns);
            self.delayed_ns += queued_ns as f64 * ratio(read.others, read.ahead);
        }
    }

    /// The part of the devices that others had. A stream that would fill a device loses as much.
    pub(super) fn others_part(&self) -> f64 {
        self.shared_ns / self.latency_ns.max(1.0)
    }

    /// The part of its reads' latency that was spent behind others.
    pub(super) fn delay_part(&self) -> f64 {
        self.delayed_ns / self.latency_ns.max(1.0)
    }
}

impl Device {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), queues: BTreeMap::new(), latency_ns: 0, end_ns: 0 }
    }

    fn queue(&mut self, who: Who) -> &mut Queue {
        self.queues.entry(who).or_insert_with(|| Queue {
            series: Series::new(Detail::LABEL.buckets),
            in_flight: 0,
            requests: 0,
            bytes: 0,
            depth_ns: 0,
        })
    }

    /// Counts a request, and says how many of `who`'s were in flight before it.
    pub(super) fn begin(&mut self, who: Who, bytes: u64) -> u64 {
        let queue = self.queue(who);
        queue.requests += 1;
        queue.bytes.grow(bytes);
        queue.in_flight += 1;
        queue.in_flight - 1
    }

    pub(super) fn end(&mut self, who: Who, time: Range<u64>) {
        self.end_ns = self.end_ns.max(time.end);
        let queue = self.queue(who);
        queue.in_flight -= 1;
        queue.depth_ns.grow(time.end - time.start);
        queue.series.add(&time, 1);
    }

    /// `name_of` gives a label's name. Those who filled it most come first.
    pub(super) fn report(
        self,
        elapsed_ns: u64,
        name_of: impl Fn(usize) -> Option<String>,
    ) -> DeviceUse {
        let (end_ns, mut bucket_ns) = (self.end_ns.max(elapsed_ns), 1);
        let mut queues = Vec::from_iter(self.queues);
        queues.sort_by_key(|(_, queue)| Reverse(queue.depth_ns));
        let filler = |(who, mut queue): (Who, Queue)| {
            bucket_ns = queue.series.reach(end_ns);
            Filler {
                label: match who {
                    Who::Reads { label } | Who::Writes { label } => name_of(label),
                    Who::Eviction => None,
                },
                writes: !matches!(who, Who::Reads { .. }),
                eviction: who == Who::Eviction,
                requests: queue.requests,
                bytes: queue.bytes,
                avg_depth: ratio(queue.depth_ns, elapsed_ns),
                depths: queue.series.means(end_ns),
            }
        };
        let fillers = queues.into_iter().map(filler).collect();
        DeviceUse { name: self.name, fillers, bucket_ns }
    }
}

/// Who had most in a device's queue while the reads of `label` were in it, if anybody had anything.
pub(super) fn chief_neighbour<'a>(
    devices: &'a [DeviceUse],
    label: Option<&str>,
) -> Option<(&'a DeviceUse, &'a Filler)> {
    let is_own = |filler: &&Filler| !filler.writes && filler.label.as_deref() == label;
    let mut chief = (0.0, None);
    for device in devices {
        let Some(own) = device.fillers.iter().find(is_own) else { continue };
        for other in device.fillers.iter().filter(|filler| !is_own(filler)) {
            let overlap: f32 = own.depths.iter().zip(&other.depths).map(|(a, b)| a * b).sum();
            if overlap > chief.0 {
                chief = (overlap, Some((device, other)));
            }
        }
    }
    chief.1
}
