//! A stream's options.

use bufmgr::{Label, Priority};

/// Options of [`ReadStream::with_options`](crate::ReadStream::with_options). The defaults need no
/// tuning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(crate) depth: Depth,
    pub(crate) order: Order,
    pub(crate) cpu_prefetch: CpuPrefetch,
    pub(crate) priority: Priority,
    pub(crate) label: Option<Label>,
}

impl Options {
    /// How many reads to keep in flight.
    pub fn depth(self, depth: Depth) -> Self {
        Self { depth, ..self }
    }

    /// How its reads rank among those of other streams and flushes on a device.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// What its work counts under in totals, metrics and reports. The default is the label of the
    /// [scope](Label::scope) that it is made in.
    pub fn label(self, label: impl Into<Label>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// The order of delivery.
    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// Whether to warm the CPU's cache for upcoming pages.
    pub fn cpu_prefetch(self, cpu_prefetch: CpuPrefetch) -> Self {
        Self { cpu_prefetch, ..self }
    }
}

/// How many reads a stream keeps in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Depth {
    /// As many as the device's latency and the consumer's pace call for.
    #[default]
    Auto,
    /// This many, from the first page on, wherever there are pages and frames for them. It is for
    /// experiments: it ignores the device's other users, and is held between one and the store's limit.
    Fixed(usize),
}

/// The order in which a stream delivers pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The source's.
    #[default]
    Source,
    /// Whichever is ready first; the payload tells which it is.
    Completion,
}

/// Whether a stream warms the CPU's cache for upcoming pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CpuPrefetch {
    /// Prefetch each page's translation, then its frame's header and its first cache line.
    #[default]
    On,
    /// Do not.
    Off,
}
