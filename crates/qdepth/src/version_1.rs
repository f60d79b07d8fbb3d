//! The records of version 1, which Foreread 0.1.0 wrote. They have no labels, devices or writes,
//! and no stall but a wait for a page.

use serde::Deserialize;

use crate::event::{Counters, Event, Issued, Opened, Record, Stop, Waited};

#[derive(Deserialize)]
enum OldEvent<'a> {
    Opened { thread: u64, engine: &'a str, simulated: bool, page_size: u32, frames: u64 },
    File { path: &'a str, direct: bool },
    Issued { read: u64, block: u64, pages: u32, depth: u32, distance: u32 },
    Submitted { reads: u32, submit_ns: u64 },
    Completed { read: u64, pages: u32, latency_ns: u64, depth: u32, ok: bool },
    Waited { wait_ns: u64, block: u64 },
    Depth { window: u32, cap: u32 },
    Stopped { reason: Stop },
    Reset,
    Finished(Counters),
    Dropped { events: u64 },
    End,
}

/// The first record in `bytes`, in today's form, and the bytes after it.
pub(crate) fn decode(bytes: &[u8]) -> postcard::Result<(Record<'_>, &[u8])> {
    let ((client, now_ns, old), rest) = postcard::take_from_bytes(bytes)?;
    let event = match old {
        OldEvent::Opened { thread, engine, simulated, page_size, frames } => {
            Event::Opened(Opened { thread, engine, simulated, page_size, frames, ..<_>::default() })
        }
        OldEvent::File { path, direct } => Event::File { path, direct, device: "all devices" },
        OldEvent::Issued { read, block, pages, depth, distance } => {
            Event::Issued(Issued { read, block, pages, depth, distance, ..Issued::default() })
        }
        OldEvent::Submitted { reads, submit_ns } => Event::Submitted { reads, submit_ns },
        OldEvent::Completed { read, pages, latency_ns, depth, ok } => {
            Event::Completed { read, pages, latency_ns, depth, ok }
        }
        OldEvent::Waited { wait_ns, block } => {
            Event::Waited(Waited { wait_ns, block, ..Waited::default() })
        }
        OldEvent::Depth { window, cap } => Event::Depth { window, cap },
        OldEvent::Stopped { reason } => Event::Stopped { reason },
        OldEvent::Reset => Event::Reset,
        OldEvent::Finished(counters) => Event::Finished(counters),
        OldEvent::Dropped { events } => Event::Dropped { events },
        OldEvent::End => Event::End,
    };
    Ok((Record { client, now_ns, event }, rest))
}
