//! Time lost, by what it was lost to.

use serde::Serialize;

use crate::event::{Cause, Grow};

/// Time that threads and tasks spent stalled in the pool. Each moment is in one field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Lost {
    /// To their own reads.
    pub reads_ns: u64,
    /// To writes and other labels' reads, which their reads had to share a device with. It is an
    /// estimate, from what the device had when each read was issued.
    pub neighbours_ns: u64,
    /// To latches.
    pub latches_ns: u64,
    /// To waits for a frame.
    pub frames_ns: u64,
    /// To flushes, syncs and checkpoints, and to waits for a clean frame.
    pub write_back_ns: u64,
    /// To the user's hooks.
    pub hooks_ns: u64,
    /// To waits whose events were dropped.
    pub unknown_ns: u64,
}

impl Lost {
    /// The sum of all fields.
    pub fn total_ns(&self) -> u64 {
        self.named().iter().fold(0, |total, part| total.saturating_add(part.1))
    }

    pub(crate) fn named(&self) -> [(&'static str, u64); 7] {
        [
            ("own reads", self.reads_ns),
            ("others on the device", self.neighbours_ns),
            ("latches", self.latches_ns),
            ("frames", self.frames_ns),
            ("write-back", self.write_back_ns),
            ("hooks", self.hooks_ns),
            ("unknown", self.unknown_ns),
        ]
    }

    pub(crate) fn add(&mut self, cause: Cause, ns: u64) {
        let field = match cause {
            Cause::Read => &mut self.reads_ns,
            Cause::Frame => &mut self.frames_ns,
            Cause::WriteBack => &mut self.write_back_ns,
            Cause::Hook => &mut self.hooks_ns,
            Cause::Latch => &mut self.latches_ns,
            Cause::Other => &mut self.unknown_ns,
        };
        field.grow(ns);
    }

    /// Puts down to neighbours some of the time that was lost to reads.
    pub(crate) fn blame_neighbours(&mut self, ns: u64) {
        let ns = ns.min(self.reads_ns);
        self.reads_ns -= ns;
        self.neighbours_ns.grow(ns);
    }
}
