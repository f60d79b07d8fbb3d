//! The event of a write.

use pagestore::{Device, Io};
use tracing::{Dispatch, Level, dispatcher, event};

use super::label::Label;

/// Follows one write. That ends on any thread, so this takes the subscriber along.
pub(crate) struct WriteTimer {
    subscriber: Dispatch,
    /// `None` for eviction.
    label: Option<Label>,
    bytes: u64,
    issued_ns: u64,
}

impl WriteTimer {
    /// `None` if nobody is listening.
    pub(crate) fn start(io: &Io, bytes: usize, is_for_eviction: bool) -> Option<Self> {
        tracing::event_enabled!(target: "foreread", Level::DEBUG).then(|| Self {
            subscriber: dispatcher::get_default(Dispatch::clone),
            label: (!is_for_eviction).then(Label::current),
            bytes: bytes as u64,
            issued_ns: io.now_ns(),
        })
    }

    pub(crate) fn finish(self, io: &Io, device: &Device, ok: bool) {
        let now_ns = io.now_ns();
        dispatcher::with_default(&self.subscriber, || {
            event!(
                name: "written",
                target: "foreread",
                Level::DEBUG,
                now_ns,
                device = device.name(),
                bytes = self.bytes,
                latency_ns = now_ns.saturating_sub(self.issued_ns),
                label = self.label.map(Label::name),
                simulated = io.engine_at_start().simulated,
                ok,
            );
        });
    }
}
