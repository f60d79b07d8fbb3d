//! Reads and writes, as they enter and leave their devices' queues.

use super::{Client, Run};
use crate::analysis::consumers::ConsumerId;
use crate::analysis::devices::{InFlight, Who};
use crate::analysis::group::Group;
use crate::event::{Counters, Grow, Issued, Written};
use crate::timeline::Sample;

/// No engine goes deeper, so more are reads whose completions were dropped.
const MAX_IN_FLIGHT: usize = 8192;

impl Run {
    pub(super) fn issued(&mut self, client: &mut Client, issued: &Issued<'_>) {
        let Issued { read, block, pages, gap_pages, unloaded_ns, .. } = *issued;
        let (label, file, at_ns) = (client.consumer.label, client.file, self.clocks.elapsed_ns);
        let bytes =
            (u64::from(pages) + u64::from(gap_pages)).saturating_mul(client.page_size.into());
        client.seen.add(Counters { reads: 1, pages_read: pages.into(), ..<_>::default() });
        self.count(label, |group| {
            group.bytes_read.grow(bytes);
            group.gap_pages.grow(gap_pages.into());
            group.read_sizes.add(pages.into(), 1);
            file.inspect(|&file| *group.file_reads.entry(file).or_default() += 1);
            group.timeline.read(Sample { at_ns, block, pages, file });
        });
        let Some(device) = client.device else { return };
        if client.in_flight.len() == MAX_IN_FLIGHT {
            let oldest = client.in_flight.pop_front().expect("there are many");
            self.never_completed(label, oldest);
        }
        let labels_reads = self.devices.all[device].begin(Who::Reads { label }, bytes);
        // The client knows of its reads that are older than the trace.
        let own = labels_reads.max(issued.depth.saturating_sub(1).into());
        let (ahead, issued_ns) = (u64::from(issued.ahead), at_ns);
        let others = ahead.saturating_sub(own);
        client.in_flight.push_back(InFlight {
            read,
            device,
            issued_ns,
            ahead,
            others,
            unloaded_ns,
        });
    }

    pub(super) fn completed(
        &mut self,
        client: &mut Client,
        read: u64,
        now_ns: u64,
        latency_ns: u64,
    ) {
        let place = client.in_flight.binary_search_by_key(&read, |it| it.read);
        let Some(read) = place.ok().and_then(|it| client.in_flight.remove(it)) else { return };
        let ConsumerId { simulated, label, .. } = client.consumer;
        self.labels.all[label].sharing.add(&read, latency_ns);
        let device = &mut self.devices.all[read.device];
        device.latency_ns = latency_ns;
        device.end(Who::Reads { label }, self.clocks.place(simulated, now_ns, latency_ns));
    }

    /// A read whose client never heard of its end is taken to have been like the device's last.
    pub(super) fn never_completed(&mut self, label: usize, read: InFlight) {
        let device = &mut self.devices.all[read.device];
        let end_ns = read.issued_ns.saturating_add(device.latency_ns);
        device.end(Who::Reads { label }, read.issued_ns..end_ns);
    }

    pub(in crate::analysis) fn written(&mut self, now_ns: u64, write: &Written<'_>) {
        let Written { simulated, bytes, latency_ns, ok, .. } = *write;
        self.clocks.start(simulated, now_ns.saturating_sub(latency_ns)..now_ns);
        self.clocks.advance(simulated, now_ns);
        self.clocks.stop(simulated);
        let add = |group: &mut Group| {
            group.writes += 1;
            group.writes_failed += u64::from(!ok);
            group.bytes_written.grow(bytes);
        };
        let label = write.label.map(|name| self.label(name));
        match label {
            Some(label) => self.count(label, add),
            None => add(&mut self.whole),
        }
        if let Some(device) = self.device(write.device) {
            let who = label.map_or(Who::Eviction, |label| Who::Writes { label });
            self.devices.all[device].begin(who, bytes);
            self.devices.all[device].end(who, self.clocks.place(simulated, now_ns, latency_ns));
        }
    }
}
