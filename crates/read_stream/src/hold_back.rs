//! Whether a stream can afford to start looking ahead.
//!
//! A read that nobody wants costs the time to submit it. On most devices that is nothing beside a
//! wait, but on a fast virtual disk it is a third of one, and a short scan would lose by it. So a
//! stream begins once one such loss would be small beside the time that it has run. Later losses
//! are paid for by the waits that it has saved.

/// One read in vain may cost this part of the stream's time.
const PARTS: u64 = 32;

#[derive(Clone, Copy, Debug)]
pub(crate) enum HoldBack {
    /// No read has been timed yet.
    Unknown,
    /// Pages are read one at a time.
    Holding {
        /// When the first read began, and the least time that a submit has taken.
        since_ns: u64,
        submit_ns: u64,
        last_block: u64,
    },
    /// The stream may look ahead.
    Over,
}

impl HoldBack {
    #[inline]
    pub(crate) fn is_over(&self) -> bool {
        matches!(self, Self::Over)
    }

    /// `block` is about to be read. Adjacent misses promise reads that combine, where a page in vain
    /// costs little.
    pub(crate) fn note_miss(&mut self, block: u64) {
        if let Self::Holding { last_block, .. } = *self
            && block.abs_diff(last_block) == 1
        {
            *self = Self::Over;
        }
    }

    /// Submitting the read of `block` began at `start_ns`, and kept the thread working for `took_ns`.
    pub(crate) fn note_submit(&mut self, block: u64, start_ns: u64, took_ns: u64) {
        let (since_ns, submit_ns) = match *self {
            Self::Unknown => (start_ns, took_ns),
            Self::Holding { since_ns, submit_ns, .. } => (since_ns, submit_ns.min(took_ns)),
            Self::Over => return,
        };
        *self = Self::Holding { since_ns, submit_ns, last_block: block };
    }

    /// Weighs a submit against the time that has passed.
    pub(crate) fn judge(&mut self, now_ns: u64) {
        if let Self::Holding { since_ns, submit_ns, .. } = *self
            && submit_ns <= now_ns.saturating_sub(since_ns) / PARTS
        {
            *self = Self::Over;
        }
    }
}
