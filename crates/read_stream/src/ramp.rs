//! How far a scan may run ahead on the strength of what it has used so far.
//!
//! Nothing tells a stream that its consumer is about to stop. So a scan earns its look-ahead: it
//! may have as many pages ahead as it has used, which bounds the waste to half. Hints and earlier
//! scans give it a head start.
//!
//! ```text
//! pages used                    0  1  2  3  4  5
//! pages that may be ahead       1  5  6  7  8  9
//! if held back until the third  1  1  1  1  2  3
//! ```

/// A scan that has used one page gets this many more unearned, so that its first waits overlap.
const FREE_PAGES: u64 = 4;
/// Page ids are cheaper than reads, so planning may run this many times further.
const PLANNED_PER_USED: u64 = 8;
/// After this many hits in a row, CPU prefetch is worth its page ids again.
const HELD_BACK_PAGES: u64 = 8;

#[derive(Debug, Default)]
pub(crate) struct Ramp {
    /// Pages delivered in this scan.
    used: u64,
    /// The value of `used` at which the hint runs out.
    expected: u64,
    /// What earlier scans have earned.
    head_start: u64,
    /// The value of `used` when the scan last could not afford to look ahead.
    held_back_at: Option<u64>,
}

/// How a scan ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    UsedEverything,
    StoppedEarly,
}

impl Ramp {
    #[inline(always)]
    pub(crate) fn note_use(&mut self) {
        self.used += 1;
    }

    pub(crate) fn expect(&mut self, pages: u64) {
        self.expected = self.used.saturating_add(pages);
    }

    /// Reads in vain are costly, so the scan must earn them from here on.
    pub(crate) fn note_held_back(&mut self) {
        self.held_back_at = Some(self.used);
    }

    pub(crate) fn is_hinted(&self) -> bool {
        self.used < self.expected
    }

    /// Pages still expected, or else what the scan has earned since the hint ran out.
    #[inline(always)]
    fn limit(&self, earn: impl FnOnce(u64) -> u64) -> usize {
        let limit = match self.used.checked_sub(self.expected) {
            None => self.expected - self.used,
            Some(used) if used + self.head_start == 0 => 1,
            Some(used) => earn(used + self.head_start),
        };
        usize::try_from(limit).unwrap_or(usize::MAX)
    }

    /// The most pages that may be read and not yet delivered, the next one included.
    /// Only the `misses` among the pages used earn reads, since a hit has cost the device nothing.
    pub(crate) fn pages(&self, misses: u64) -> usize {
        self.limit(|earned| match self.held_back_at {
            None => earned.min(misses + self.head_start) + FREE_PAGES,
            Some(used_then) => {
                let used_since = self.used - used_then;
                earned.min(used_since + 1)
            }
        })
    }

    /// The most page ids that may be taken from the source and not yet delivered.
    #[inline(always)]
    pub(crate) fn entries(&self) -> usize {
        self.limit(|earned| earned * PLANNED_PER_USED)
    }

    /// Whether it was held back so lately that it is still waiting for its pages one by one.
    pub(crate) fn is_held_back(&self) -> bool {
        self.held_back_at.is_some_and(|then| self.used - then < HELD_BACK_PAGES)
    }

    /// Starts the next scan. One short scan takes the head start away; long ones earn it by steps.
    pub(crate) fn restart(&mut self, ending: Ending) {
        let earned = match (ending, self.used) {
            (_, 0) => self.head_start,
            (Ending::UsedEverything, used) => self.head_start.max(used),
            (Ending::StoppedEarly, used) => (used - 1).min((self.head_start + used) / 2),
        };
        *self = Self { head_start: earned.min(4 * self.head_start + 16), ..Self::default() };
    }
}
