//! Turns the fields of the libraries' `tracing` spans and events into records.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use tracing::field::{Field, Visit};

use crate::event::{Cause, Counters, Event, Issued, Opened, Record, Stop, Used, Waited, Written};

const MAX_TEXT_BYTES: usize = 4096;

/// Every field that any of the events has.
#[derive(Default)]
pub(crate) struct Fields {
    client: u64,
    now_ns: u64,
    counters: Counters,
    waited: Waited,
    read: u64,
    gap_pages: u64,
    pages_blank: u64,
    depth: u64,
    distance: u64,
    ahead: u64,
    unloaded_ns: u64,
    /// `latency_ns`, `submit_ns` or `stall_ns`: no event has two of them.
    length_ns: u64,
    bytes: u64,
    window: u64,
    cap: u64,
    page_size: u64,
    frames: u64,
    simulated: bool,
    /// `direct` or `ok`.
    flag: bool,
    /// `engine` or `path`.
    text: String,
    device: String,
    label: Option<String>,
    wanted: Vec<u8>,
    reason: Option<Stop>,
    cause: Option<Cause>,
}

impl Fields {
    /// What goes before the record of `finished`, whose counters have no room for blank pages.
    pub(crate) fn last_counts(&self) -> Option<Record<'_>> {
        let Counters { pages, hits, .. } = self.counters;
        let used = Used { pages, hits, blank: self.pages_blank };
        let event = Event::Counted { used, is_last: false };
        (used.blank > 0).then_some(Record { client: self.client, now_ns: self.now_ns, event })
    }

    /// The record of the event or span called `name`, if it is one of ours.
    pub(crate) fn record(&self, name: &str) -> Option<Record<'_>> {
        let narrow = |value: u64| u32::try_from(value).unwrap_or(u32::MAX);
        let &Self { client, read, length_ns, counters, waited, simulated, flag, .. } = self;
        let (pages, depth) = (narrow(counters.pages), narrow(self.depth));
        let (label, device) = (self.label.as_deref().unwrap_or_default(), &*self.device);
        let event = match name {
            "issued" => Event::Issued(Issued {
                read,
                block: waited.block,
                pages,
                gap_pages: narrow(self.gap_pages),
                wanted: &self.wanted,
                depth,
                distance: narrow(self.distance),
                ahead: narrow(self.ahead),
                unloaded_ns: self.unloaded_ns,
            }),
            "submitted" => Event::Submitted { reads: narrow(counters.reads), submit_ns: length_ns },
            "completed" => Event::Completed { read, pages, latency_ns: length_ns, depth, ok: flag },
            "waited" => Event::Waited(Waited { wait_ns: counters.wait_ns, ..waited }),
            "depth" => Event::Depth { window: narrow(self.window), cap: narrow(self.cap) },
            "stopped" => Event::Stopped { reason: self.reason? },
            "reset" => Event::Reset,
            "file" => Event::File { path: &self.text, direct: flag, device },
            "finished" => Event::Finished(counters),
            "stalled" if client == 0 => {
                let (thread, cause) = (thread_number(), self.cause?);
                Event::ThreadStalled { thread, simulated, label, cause, stall_ns: length_ns }
            }
            "stalled" => {
                Event::Stalled { cause: self.cause?, stall_ns: length_ns, used: waited.used }
            }
            "written" => Event::Written(Written {
                device,
                simulated,
                label: self.label.as_deref(),
                bytes: self.bytes,
                latency_ns: length_ns,
                ok: flag,
            }),
            "client" => Event::Opened(Opened {
                thread: thread_number(),
                engine: &self.text,
                simulated,
                page_size: narrow(self.page_size),
                frames: self.frames,
                label,
                before: None,
            }),
            _ => return None,
        };
        Some(Record { client, now_ns: self.now_ns, event })
    }
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        let slot = match field.name() {
            "client" => &mut self.client,
            "now_ns" => &mut self.now_ns,
            "read" => &mut self.read,
            "block" => &mut self.waited.block,
            "used" => &mut self.waited.used,
            "frame_ns" => &mut self.waited.frame_ns,
            "write_back_ns" => &mut self.waited.write_back_ns,
            "hook_ns" => &mut self.waited.hook_ns,
            "gap_pages" => &mut self.gap_pages,
            "depth" => &mut self.depth,
            "distance" => &mut self.distance,
            "ahead" => &mut self.ahead,
            "unloaded_ns" => &mut self.unloaded_ns,
            "latency_ns" | "submit_ns" | "stall_ns" => &mut self.length_ns,
            "bytes" => &mut self.bytes,
            "window" => &mut self.window,
            "cap" => &mut self.cap,
            "page_size" => &mut self.page_size,
            "frames" => &mut self.frames,
            "pages" => &mut self.counters.pages,
            "hits" => &mut self.counters.hits,
            "reads" => &mut self.counters.reads,
            "pages_read" => &mut self.counters.pages_read,
            "pages_unused" => &mut self.counters.pages_unused,
            "pages_blank" => &mut self.pages_blank,
            "waits" => &mut self.counters.waits,
            "wait_ns" => &mut self.counters.wait_ns,
            "submits" => &mut self.counters.submits,
            "depth_ns" => &mut self.counters.depth_ns,
            _ => return,
        };
        *slot = value;
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        match field.name() {
            "simulated" => self.simulated = value,
            "direct" | "ok" => self.flag = value,
            _ => {}
        }
    }

    fn record_bytes(&mut self, field: &Field, value: &[u8]) {
        if field.name() == "wanted" {
            self.wanted = value[..value.len().min(MAX_TEXT_BYTES)].to_vec();
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        let text = || value[..value.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
        match field.name() {
            "reason" => self.reason = Stop::ALL.into_iter().find(|stop| stop.name() == value),
            "cause" => self.cause = Some(Cause::named(value)),
            "engine" | "path" => self.text = text(),
            "device" => self.device = text(),
            "label" => self.label = Some(text()),
            _ => {}
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

/// A number that no thread has, and that is not given out again.
pub(crate) fn new_thread_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    // Relaxed: the numbers only have to differ.
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn thread_number() -> u64 {
    thread_local!(static NUMBER: u64 = new_thread_number());
    NUMBER.with(|number| *number)
}
