//! The things that can limit a run.

use serde::Serialize;

/// What kept a run from going faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// The consumer hardly waited.
    Consumer,
    /// More depth would not help.
    Device,
    /// The cap on reads in flight.
    Depth,
    /// The pool had no more frames to give.
    Pins,
    /// There were no page ids to look ahead at.
    Source,
    /// Writes, or other labels' reads, on the same device.
    Neighbours,
    /// Pages' latches.
    Latches,
    /// Its own flushes, or the writes that eviction needed.
    WriteBack,
    /// The user's hooks.
    Hooks,
    /// Reading pages that were never used.
    Unused,
    /// The trace cannot tell.
    Unknown,
}

impl Limit {
    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::Consumer => "the consumer",
            Self::Device => "the device",
            Self::Depth => "the depth allowed",
            Self::Pins => "the pool's pins",
            Self::Source => "the source of page ids",
            Self::Neighbours => "others on the device",
            Self::Latches => "latches",
            Self::WriteBack => "write-back",
            Self::Hooks => "hooks",
            Self::Unused => "reads that were never used",
            Self::Unknown => "something that the trace does not show",
        }
    }
}
