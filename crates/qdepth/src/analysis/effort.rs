//! The time that waiting is a share of.
//!
//! A trace shows stalls and counts of pages, and nothing of what a thread does in between. So the
//! time between two stalls is taken for work as far as the pages used in it could explain, and the
//! rest for idleness, which is nobody's fault and is left out.

use std::ops::Range;

use crate::event::Grow;
use crate::units::ratio;
use crate::verdict::HARDLY;

/// A page explains this much work.
const WORK_PER_PAGE_NS: u64 = 10_000_000;
/// Or this many times the last wait for a read, so that on any device a consumer that pauses after
/// each page is not said to wait for most of its time.
const WORK_PER_WAIT: u64 = 10;

/// The time of one client, or of one thread's clients.
#[derive(Clone, Copy, Default)]
pub(super) struct Effort {
    now_ns: u64,
    last_read_wait_ns: u64,
    /// Work and stalls.
    time_ns: u64,
    lost_ns: u64,
    idle_ns: u64,
    /// All this time is of single calls, such as `pool.pin`, between which the trace shows nothing.
    pub(super) is_lone: bool,
}

/// What is known of a stretch of a client's time, which reaches to the end of `stall`.
pub(super) struct Stretch {
    /// Those used since the last stretch.
    pub(super) pages: u64,
    /// It may be empty.
    pub(super) stall: Range<u64>,
    pub(super) read_wait_ns: u64,
}

impl Effort {
    pub(super) fn starting(now_ns: u64) -> Self {
        Self { now_ns, ..Self::default() }
    }

    pub(super) fn add(&mut self, Stretch { pages, stall, read_wait_ns }: &Stretch) {
        let gap_ns = stall.start.saturating_sub(self.now_ns);
        let page_ns = WORK_PER_PAGE_NS.max(self.last_read_wait_ns.saturating_mul(WORK_PER_WAIT));
        let work_ns = gap_ns.min(pages.saturating_add(1).saturating_mul(page_ns));
        self.idle_ns.grow(gap_ns - work_ns);
        self.time_ns.grow(work_ns);
        self.time_ns.grow(stall.end.saturating_sub(stall.start.max(self.now_ns)));
        self.lost_ns.grow(stall.end - stall.start);
        self.now_ns = self.now_ns.max(stall.end);
        if *read_wait_ns > 0 {
            self.last_read_wait_ns = *read_wait_ns;
        }
    }

    /// For waits whose events were dropped, and which have passed for work.
    pub(super) fn add_unseen(&mut self, lost_ns: u64) {
        self.lost_ns.grow(lost_ns);
    }
}

/// The efforts of many consumers. Those that hardly waited are kept apart, so that however many
/// there are they cannot hide one that did.
#[derive(Clone, Copy, Default)]
pub(super) struct Efforts {
    stalled: Effort,
    all: Effort,
    longest_ns: u64,
    lone_lost_ns: u64,
}

impl Efforts {
    pub(super) fn of(effort: Effort) -> Self {
        let is_stalled = ratio(effort.lost_ns, effort.time_ns) >= HARDLY;
        let stalled = if is_stalled { effort } else { Effort::default() };
        let lone_lost_ns = if effort.is_lone { effort.lost_ns } else { 0 };
        Self { stalled, all: effort, longest_ns: effort.time_ns, lone_lost_ns }
    }

    pub(super) fn add(&mut self, other: Self) {
        for (sum, other) in [(&mut self.stalled, other.stalled), (&mut self.all, other.all)] {
            sum.time_ns.grow(other.time_ns);
            sum.lost_ns.grow(other.lost_ns);
            sum.idle_ns.grow(other.idle_ns);
        }
        self.longest_ns = self.longest_ns.max(other.longest_ns);
        self.lone_lost_ns.grow(other.lone_lost_ns);
    }

    /// That of the consumers that waited, unless their loss is nothing beside one consumer's time.
    pub(super) fn wait_share(&self) -> f64 {
        let matters = ratio(self.stalled.lost_ns, self.longest_ns) >= HARDLY;
        let Effort { lost_ns, time_ns, .. } = if matters { self.stalled } else { self.all };
        ratio(lost_ns, time_ns).min(1.0)
    }

    /// The share of the lost time that was in lone calls.
    pub(super) fn lone_share(&self) -> f64 {
        ratio(self.lone_lost_ns, self.all.lost_ns)
    }

    pub(super) fn time_ns(&self) -> u64 {
        self.all.time_ns
    }

    pub(super) fn idle_ns(&self) -> u64 {
        self.all.idle_ns
    }
}
