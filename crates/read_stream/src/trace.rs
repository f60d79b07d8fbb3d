//! The stream's own `tracing` events. Those about reads and waits come from the pool.

use bufmgr::{Access, ahead::Cursor};
use tracing::{Level, event};

/// Why look-ahead stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// It is as far ahead as the consumer needs.
    Consumer,
    /// The scan has not earned more yet.
    Ramp,
    /// More reads in flight would only queue.
    Device,
    /// A fixed depth, or the engine's limit.
    Depth,
    /// The pool has no more frames to give.
    Pins,
    /// There are no more page ids to look at.
    Source,
}

impl Stop {
    fn name(self) -> &'static str {
        match self {
            Self::Consumer => "consumer",
            Self::Ramp => "ramp",
            Self::Device => "device",
            Self::Depth => "depth",
            Self::Pins => "pins",
            Self::Source => "source",
        }
    }
}

/// Emits values when they change.
#[derive(Default)]
pub(crate) struct Reporter {
    /// Each with the cursor's count of restatements at the time.
    stop: Option<(Stop, u32)>,
    limits: (usize, usize, u32),
}

impl Reporter {
    #[inline]
    pub(crate) fn stopped<A: Access>(&mut self, cursor: &Cursor<A>, stop: Stop) {
        let state = (stop, cursor.restatements());
        if self.stop.replace(state) != Some(state) {
            event!(
                name: "stopped",
                target: "foreread",
                Level::DEBUG,
                client = cursor.id(),
                now_ns = cursor.pool().now_ns(),
                reason = stop.name(),
            );
        }
    }

    #[inline]
    pub(crate) fn limits<A: Access>(&mut self, cursor: &Cursor<A>, window: usize, cap: usize) {
        let state = (window, cap, cursor.restatements());
        if std::mem::replace(&mut self.limits, state) != state {
            event!(
                name: "depth",
                target: "foreread",
                Level::DEBUG,
                client = cursor.id(),
                now_ns = cursor.pool().now_ns(),
                window = window as u64,
                cap = cap as u64,
            );
        }
    }
}

pub(crate) fn reset<A: Access>(cursor: &Cursor<A>) {
    event!(name: "reset", target: "foreread", Level::DEBUG, client = cursor.id(), now_ns = cursor.pool().now_ns());
}
