//! Export in the Trace Event JSON format, which Perfetto opens.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::io::{self, Read, Write};

use serde_json::Value;

use crate::event::{Cause, Event, Issued, Opened, Record};
use crate::report::Report;
use crate::trace::{Error, TraceReader};

/// A file for Perfetto: a process for each trace and a thread for each client, with
/// reads, writes and stalls as async slices, waits for pages as slices, and depth, distance, window
/// and cap as counters.
pub struct Perfetto<W> {
    output: Output<W>,
    clients: HashMap<u64, Client>,
}

#[derive(Default)]
struct Client {
    in_flight: BTreeSet<u64>,
    /// The path of the file being read, as JSON.
    file: Option<String>,
    /// Its label, as JSON.
    label: Option<String>,
}

struct Output<W> {
    out: W,
    process: u32,
    /// The number of each client of each process, as a thread.
    threads: HashMap<(u32, u64), usize>,
    separator: &'static str,
    /// The time of the trace's first record, so that traces start together.
    origin_ns: Option<u64>,
    /// How many slices it has written with both their ends.
    whole_slices: u64,
}

impl<W: Write> Perfetto<W> {
    /// Starts the file. `out` should be buffered.
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        let output = Output {
            out,
            process: 0,
            threads: HashMap::new(),
            separator: "",
            origin_ns: None,
            whole_slices: 0,
        };
        Ok(Self { output, clients: HashMap::new() })
    }

    /// Exports a whole trace under this name, and reports on it in the same pass.
    pub fn add(&mut self, name: &str, trace: TraceReader<impl Read>) -> Result<Report, Error> {
        self.add_inspected(name, trace, |_| {})
    }

    pub(crate) fn add_inspected(
        &mut self,
        name: &str,
        trace: TraceReader<impl Read>,
        mut inspect: impl FnMut(&Record<'_>),
    ) -> Result<Report, Error> {
        self.clients.clear();
        self.output.process += 1;
        self.output.origin_ns = None;
        self.output.name("process_name", 0, name).map_err(Error::Export)?;
        let mut end_ns = 0;
        let report = trace.analyse(|record| {
            inspect(record);
            end_ns = record.now_ns.max(end_ns);
            self.write(record).map_err(Error::Export)
        })?;
        let mut open = Vec::from_iter(self.clients.keys().copied());
        open.sort_unstable();
        open.into_iter().try_for_each(|it| self.close((it, end_ns))).map_err(Error::Export)?;
        Ok(report)
    }

    fn close(&mut self, at: (u64, u64)) -> io::Result<()> {
        for read in self.clients.remove(&at.0).unwrap_or_default().in_flight {
            self.output.read(at, 'e', read, format_args!(r#""abandoned":true"#))?;
        }
        self.output.counter(at, "depth", 0)
    }

    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        let (out, at) = (&mut self.output, (record.client, record.now_ns));
        let length_ns = match record.event {
            Event::ThreadStalled { stall_ns, .. } => stall_ns,
            Event::Written(write) => write.latency_ns,
            _ => 0,
        };
        let origin_ns = *out.origin_ns.get_or_insert(record.now_ns.saturating_sub(length_ns));
        match record.event {
            Event::Opened(Opened { engine, label, .. }) => {
                self.clients.entry(at.0).or_default().label = Some(Value::from(label).to_string());
                let colon = if label.is_empty() { "" } else { ": " };
                out.name("thread_name", at.0, &format!("{label}{colon}client {} ({engine})", at.0))
            }
            Event::File { path, .. } => {
                self.clients.entry(at.0).or_default().file = Some(Value::from(path).to_string());
                Ok(())
            }
            Event::Issued(Issued { read, block, pages, gap_pages, depth, distance, .. }) => {
                let client = self.clients.entry(at.0).or_default();
                client.in_flight.insert(read);
                let file = client.file.as_deref().unwrap_or("null");
                let label = client.label.as_deref().unwrap_or(r#""""#);
                let args = format_args!(
                    r#""label":{label},"file":{file},"block":{block},"pages":{pages},"gap_pages":{gap_pages}"#
                );
                out.read(at, 'b', read, args)?;
                out.counter(at, "depth", depth)?;
                out.counter(at, "distance", distance)
            }
            Event::Completed { read, depth, ok, .. } => {
                if self.clients.entry(at.0).or_default().in_flight.remove(&read) {
                    out.read(at, 'e', read, format_args!(r#""ok":{ok}"#))?;
                }
                out.counter(at, "depth", depth)
            }
            Event::Waited(wait) => {
                let (wait_ns, block) =
                    (wait.wait_ns.min(at.1.saturating_sub(origin_ns)), wait.block);
                let chief = wait.parts().into_iter().max_by_key(|&(_, ns)| ns);
                let (length, cause) = (Microseconds(wait_ns), chief.map_or("", |it| it.0.name()));
                out.event(
                    (at.0, at.1.saturating_sub(wait_ns)),
                    format_args!(r#""ph":"X","name":"wait","dur":{length}"#),
                    format_args!(r#""block":{block},"cause":"{cause}""#),
                )
            }
            Event::Stalled { cause, stall_ns, .. } => {
                let label = self.clients.get(&at.0).and_then(|it| it.label.as_deref());
                out.stall(at, cause, stall_ns, label.unwrap_or(r#""""#))
            }
            Event::ThreadStalled { label, cause, stall_ns, .. } => {
                out.stall(at, cause, stall_ns, &Value::from(label).to_string())
            }
            Event::Written(write) => {
                let (device, label) = (Value::from(write.device), write.label.unwrap_or_default());
                let (label, bytes, ok) = (Value::from(label), write.bytes, write.ok);
                let name = if write.label.is_some() { "write" } else { "write for eviction" };
                let args =
                    format_args!(r#""label":{label},"device":{device},"bytes":{bytes},"ok":{ok}"#);
                out.whole_slice(at, name, write.latency_ns, args)
            }
            Event::Depth { window, cap } => {
                out.counter(at, "window", window)?;
                out.counter(at, "cap", cap)
            }
            Event::Stopped { reason } => {
                out.instant(at, format_args!("stopped: {}", reason.name()))
            }
            Event::Reset => out.instant(at, format_args!("reset")),
            Event::Finished(_) => self.close(at),
            Event::Submitted { .. }
            | Event::Counted { .. }
            | Event::Dropped { .. }
            | Event::End => Ok(()),
        }
    }

    /// Ends the file and flushes it.
    pub fn finish(mut self) -> io::Result<()> {
        self.output.out.write_all(b"\n]}\n")?;
        self.output.out.flush()
    }
}

impl<W: Write> Output<W> {
    fn event(
        &mut self,
        (client, now_ns): (u64, u64),
        fields: fmt::Arguments<'_>,
        args: fmt::Arguments<'_>,
    ) -> io::Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",");
        let time = Microseconds(now_ns.saturating_sub(self.origin_ns.unwrap_or(0)));
        // Perfetto keeps 32 bits of a thread's number, takes 0 for the idle task, and the rest to be unique.
        let (pid, next) = (self.process, self.threads.len() + 1);
        let tid = self.threads.entry((pid, client)).or_insert(next);
        writeln!(self.out, "{separator}")?;
        write!(self.out, r#"{{{fields},"pid":{pid},"tid":{tid},"ts":{time},"args":{{{args}}}}}"#)
    }

    fn name(&mut self, kind: &str, client: u64, name: &str) -> io::Result<()> {
        let fields = format_args!(r#""ph":"M","name":"{kind}""#);
        self.event((client, 0), fields, format_args!(r#""name":{}"#, Value::from(name)))
    }

    fn read(
        &mut self,
        at: (u64, u64),
        phase: char,
        read: u64,
        args: fmt::Arguments<'_>,
    ) -> io::Result<()> {
        let id = format!("{}.{}.{read}", self.process, at.0);
        let fields = format_args!(r#""ph":"{phase}","cat":"foreread","name":"read","id":"{id}""#);
        self.event(at, fields, args)
    }

    /// `label` is JSON.
    fn stall(&mut self, at: (u64, u64), cause: Cause, ns: u64, label: &str) -> io::Result<()> {
        let name = format!("stall: {}", cause.name());
        self.whole_slice(at, &name, ns, format_args!(r#""label":{label}"#))
    }

    /// An async slice that ended at `at`. Unlike a thread's slices, these may overlap.
    fn whole_slice(
        &mut self,
        at: (u64, u64),
        name: &str,
        length_ns: u64,
        args: fmt::Arguments<'_>,
    ) -> io::Result<()> {
        self.whole_slices += 1;
        let fields = format!(r#""cat":"foreread","name":"{name}","id":"s{}""#, self.whole_slices);
        let start = (at.0, at.1.saturating_sub(length_ns));
        self.event(start, format_args!(r#""ph":"b",{fields}"#), args)?;
        self.event(at, format_args!(r#""ph":"e",{fields}"#), format_args!(""))
    }

    fn counter(&mut self, at: (u64, u64), name: &str, value: u32) -> io::Result<()> {
        let fields = format_args!(r#""ph":"C","name":"{name}""#);
        self.event(at, fields, format_args!(r#""client {}":{value}"#, at.0))
    }

    fn instant(&mut self, at: (u64, u64), name: fmt::Arguments<'_>) -> io::Result<()> {
        self.event(at, format_args!(r#""ph":"i","s":"t","name":"{name}""#), format_args!(""))
    }
}

/// Nanoseconds, printed exactly in the format's unit.
struct Microseconds(u64);

impl fmt::Display for Microseconds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}
