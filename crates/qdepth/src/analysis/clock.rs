//! The run's time, which passes while any client is open or any write is in flight. Real and
//! virtual time each have a clock, and both add to it.

use std::ops::Range;

use crate::event::Grow;

#[derive(Default)]
pub(super) struct Clocks {
    /// The real one and the virtual one.
    clocks: [Clock; 2],
    pub(super) elapsed_ns: u64,
}

#[derive(Default)]
struct Clock {
    users: usize,
    now_ns: u64,
}

impl Clocks {
    /// Adds a user of a clock. If it was stopped, it goes on from the start of `known`, the time
    /// that the current record covers.
    pub(super) fn start(&mut self, simulated: bool, known: Range<u64>) {
        let clock = &mut self.clocks[usize::from(simulated)];
        // Each simulated device has a clock of its own, which starts at zero.
        let is_new = simulated && known.end < clock.now_ns;
        if clock.users == 0 && (is_new || known.start > clock.now_ns) {
            clock.now_ns = known.start;
        }
        clock.users += 1;
    }

    pub(super) fn stop(&mut self, simulated: bool) {
        self.clocks[usize::from(simulated)].users -= 1;
    }

    pub(super) fn advance(&mut self, simulated: bool, now_ns: u64) {
        let clock = &mut self.clocks[usize::from(simulated)];
        self.elapsed_ns.grow(now_ns.saturating_sub(clock.now_ns));
        clock.now_ns = clock.now_ns.max(now_ns);
    }

    /// Where in the run the `length_ns` lie that ended at `end_ns`, which the clock has reached.
    pub(super) fn place(&self, simulated: bool, end_ns: u64, length_ns: u64) -> Range<u64> {
        let ago_ns = self.clocks[usize::from(simulated)].now_ns.saturating_sub(end_ns);
        let end = self.elapsed_ns.saturating_sub(ago_ns);
        end.saturating_sub(length_ns)..end
    }
}
