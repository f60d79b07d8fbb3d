//! Turns the libraries' `tracing` spans and events into records.

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tracing::field::{Field, Visit};
use tracing::{Level, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::event::{Counters, Event, Record, Stop};
use crate::recording::{Buffer, Recording, WhenBehind};

const MAX_TEXT_BYTES: usize = 4096;

/// Starts a trace in `out`, which a thread of its own writes as the run goes.
///
/// The layer filters for itself alone, so it changes nothing for the layers beside it. It needs
/// the target `foreread` at level `DEBUG`: a filter over the whole subscriber must let that through.
pub fn record<S, W>(
    out: W,
    when_behind: WhenBehind,
) -> io::Result<(impl Layer<S> + use<S, W>, Recording)>
where
    S: Subscriber + for<'span> LookupSpan<'span>,
    W: Write + Send + 'static,
{
    let (buffer, recording) = Recording::start(out, when_behind)?;
    let ours = filter_fn(|site| site.target() == "foreread" && *site.level() <= Level::DEBUG);
    Ok((Recorder(buffer).with_filter(ours.with_max_level_hint(Level::DEBUG)), recording))
}

struct Recorder(Arc<Buffer>);

impl Recorder {
    fn push(&self, name: &str, visit: impl FnOnce(&mut Fields)) {
        let mut fields = Fields::default();
        visit(&mut fields);
        if let Some(event) = fields.event(name) {
            self.0.push(&Record { client: fields.client, now_ns: fields.now_ns, event });
        }
    }
}

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_new_span(&self, span: &span::Attributes<'_>, _: &span::Id, _: Context<'_, S>) {
        self.push(span.metadata().name(), |fields| span.record(fields));
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        self.push(event.metadata().name(), |fields| event.record(fields));
    }
}

/// Every field that any of the events has.
#[derive(Default)]
struct Fields {
    client: u64,
    now_ns: u64,
    counters: Counters,
    read: u64,
    block: u64,
    depth: u64,
    distance: u64,
    latency_ns: u64,
    submit_ns: u64,
    window: u64,
    cap: u64,
    page_size: u64,
    frames: u64,
    /// `simulated`, `direct` or `ok`: no event has two of them.
    flag: bool,
    /// `engine` or `path`.
    text: String,
    reason: Option<Stop>,
}

impl Fields {
    fn event(&self, name: &str) -> Option<Event<'_>> {
        let narrow = |value: u64| u32::try_from(value).unwrap_or(u32::MAX);
        let &Self { read, block, latency_ns, frames, counters, flag, .. } = self;
        let (pages, depth) = (narrow(counters.pages), narrow(self.depth));
        Some(match name {
            "issued" => {
                Event::Issued { read, block, pages, depth, distance: narrow(self.distance) }
            }
            "submitted" => {
                Event::Submitted { reads: narrow(counters.reads), submit_ns: self.submit_ns }
            }
            "completed" => Event::Completed { read, pages, latency_ns, depth, ok: flag },
            "waited" => Event::Waited { wait_ns: counters.wait_ns, block },
            "depth" => Event::Depth { window: narrow(self.window), cap: narrow(self.cap) },
            "stopped" => Event::Stopped { reason: self.reason? },
            "reset" => Event::Reset,
            "file" => Event::File { path: &self.text, direct: flag },
            "finished" => Event::Finished(counters),
            "client" => Event::Opened {
                thread: thread_number(),
                engine: &self.text,
                simulated: flag,
                page_size: narrow(self.page_size),
                frames,
            },
            _ => return None,
        })
    }
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        let slot = match field.name() {
            "client" => &mut self.client,
            "now_ns" => &mut self.now_ns,
            "read" => &mut self.read,
            "block" => &mut self.block,
            "depth" => &mut self.depth,
            "distance" => &mut self.distance,
            "latency_ns" => &mut self.latency_ns,
            "submit_ns" => &mut self.submit_ns,
            "window" => &mut self.window,
            "cap" => &mut self.cap,
            "page_size" => &mut self.page_size,
            "frames" => &mut self.frames,
            "pages" => &mut self.counters.pages,
            "hits" => &mut self.counters.hits,
            "reads" => &mut self.counters.reads,
            "pages_read" => &mut self.counters.pages_read,
            "pages_unused" => &mut self.counters.pages_unused,
            "waits" => &mut self.counters.waits,
            "wait_ns" => &mut self.counters.wait_ns,
            "submits" => &mut self.counters.submits,
            "depth_ns" => &mut self.counters.depth_ns,
            _ => return,
        };
        *slot = value;
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        if matches!(field.name(), "simulated" | "direct" | "ok") {
            self.flag = value;
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "reason" => self.reason = Stop::ALL.into_iter().find(|stop| stop.name() == value),
            "engine" | "path" => {
                value[..value.floor_char_boundary(MAX_TEXT_BYTES)].clone_into(&mut self.text);
            }
            _ => {}
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

fn thread_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    // Relaxed: the numbers only have to differ.
    thread_local!(static NUMBER: u64 = NEXT.fetch_add(1, Ordering::Relaxed));
    NUMBER.with(|number| *number)
}
