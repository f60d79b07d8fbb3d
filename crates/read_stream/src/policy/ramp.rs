//! How far a scan may run ahead on the strength of what it has used so far.
//!
//! Nothing tells a stream that its consumer is about to stop. So a scan earns its look-ahead, in
//! device time: each missing page that it uses earns what two single reads cost, and each read
//! spends what it costs. A scan stopped after n pages has thus cost at most 2n + 2 single reads.
//!
//! ```text
//! misses used                             0    1    2    3
//! earned, in single reads                 1    6    8   10
//! pages that buys, if 30 cost as one     30  180  240  300
//! ```
//!
//! Pages that are *expected* are read on trust instead, and none beyond them until they are used.
//! A hint says how many, or else the scans before do.

/// What the first page may cost.
const FIRST_CREDIT: f64 = 1.0;
/// A scan that has used one page gets this much more unearned, so that its first waits overlap.
const FREE_CREDIT: f64 = 3.0;
/// One pays for the page itself, and one for a page ahead.
const CREDIT_PER_MISS: f64 = 2.0;
/// Page ids are cheaper than reads, so a scan may take this many for each page used.
const IDS_PER_USE: u64 = 8;
/// After this many hits in a row, CPU prefetch is worth its page ids again.
const HELD_BACK_PAGES: u64 = 8;
/// From one scan to the next, the pages expected grow by at most this factor, after this start. So
/// one long scan among short ones does not make the next expensive.
const TRUST_GROWTH: u64 = 4;
const FIRST_TRUST: u64 = 16;

#[derive(Debug, Default)]
pub(crate) struct Ramp {
    /// Pages delivered in this scan.
    used: u64,
    /// What its misses have earned, less what its reads have cost.
    balance: f64,
    /// The value of `used` at which the expected pages run out, and whether a hint set it.
    expected: u64,
    is_hinted: bool,
    /// How many pages the scans before led it to expect.
    trusted: u64,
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

    /// The page just used had to be read. A hit has cost the device nothing, and earns nothing.
    #[inline]
    pub(crate) fn earn(&mut self) {
        self.balance += CREDIT_PER_MISS;
    }

    /// A read has cost as much as `single_reads`.
    pub(crate) fn spend(&mut self, single_reads: f64) {
        self.balance -= single_reads;
    }

    pub(crate) fn expect(&mut self, pages: u64) {
        (self.expected, self.is_hinted) = (self.used.saturating_add(pages), true);
    }

    /// Reads in vain are costly, so the scan must earn them from here on, and starts with one.
    pub(crate) fn note_held_back(&mut self) {
        self.held_back_at = Some(self.used);
        self.balance = -FREE_CREDIT;
    }

    /// Whether it was held back so lately that it is still waiting for its pages one by one.
    pub(crate) fn is_held_back(&self) -> bool {
        self.held_back_at.is_some_and(|then| self.used - then < HELD_BACK_PAGES)
    }

    #[inline(always)]
    pub(crate) fn expects_more(&self) -> bool {
        self.used < self.expected
    }

    /// Whether the consumer itself has said that it will use more.
    pub(crate) fn is_hinted(&self) -> bool {
        self.is_hinted && self.expects_more()
    }

    /// How many single reads' worth may be spent now.
    pub(crate) fn credit(&self) -> f64 {
        match self.used {
            _ if self.expects_more() => f64::INFINITY,
            0 => FIRST_CREDIT + self.balance,
            _ => FIRST_CREDIT + FREE_CREDIT + self.balance,
        }
    }

    /// The most page ids that may be taken from the source and not yet delivered.
    #[inline(always)]
    pub(crate) fn ids(&self) -> usize {
        let ids = match self.expects_more() {
            true => self.expected - self.used,
            false => (self.used * IDS_PER_USE).max(1),
        };
        usize::try_from(ids).unwrap_or(usize::MAX)
    }

    /// As [`ids`](Self::ids), or all that the scan could pay for if `free_pages` cost as one.
    pub(crate) fn ids_to_spend(&self, free_pages: f64, ids_read: usize) -> usize {
        if self.expects_more() {
            return self.ids();
        }
        self.ids().max(ids_read.saturating_add((self.credit() * free_pages) as usize))
    }

    /// Starts the next scan. One that stopped early is the most that the next is trusted with.
    pub(crate) fn restart(&mut self, ending: Ending) {
        let trusted = match (ending, self.used) {
            (_, 0) => self.trusted,
            (Ending::UsedEverything, used) => self.trusted.max(used),
            (Ending::StoppedEarly, used) => used.min((self.trusted + used).div_ceil(2)),
        };
        let trusted = trusted.min(TRUST_GROWTH * self.trusted + FIRST_TRUST);
        *self = Self { trusted, expected: trusted, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Uses `pages` missing pages, reading singly all that is allowed, and gives the reads made.
    fn greedy_scan(ramp: &mut Ramp, pages: u64) -> u64 {
        let mut reads = 0;
        for used in 0..pages {
            while reads == used || (ramp.credit() >= 1.0 && reads - used < ramp.ids() as u64) {
                ramp.spend(1.0);
                reads += 1;
            }
            ramp.note_use();
            ramp.earn();
        }
        reads
    }

    #[test]
    fn a_scan_stopped_after_n_pages_has_cost_2n_plus_2_reads_and_one_page_costs_one() {
        let reads = [1, 2, 3, 100].map(|pages| greedy_scan(&mut Ramp::default(), pages));
        assert_eq!(reads, [1, 6, 8, 202]);
    }

    #[test]
    fn scans_of_one_length_come_to_read_just_that() {
        let mut ramp = Ramp::default();
        let reads = [3; 4].map(|pages| {
            ramp.restart(Ending::StoppedEarly);
            greedy_scan(&mut ramp, pages)
        });
        assert_eq!(reads, [8, 8, 3, 3]);
    }

    #[test]
    fn a_reused_ramp_costs_no_more_than_a_fresh_one_or_the_last_scan_that_stopped_early() {
        let (mut ramp, mut rng, mut last) = (Ramp::default(), fastrand::Rng::with_seed(1), 0);
        for _ in 0..1000 {
            let pages = rng.u64(1..1 << 8) >> rng.u32(..8) | 1;
            assert!(greedy_scan(&mut ramp, pages) <= (2 * pages + 2).max(last));
            ramp.restart(Ending::StoppedEarly);
            last = pages;
        }
    }

    #[test]
    fn a_hint_is_read_at_once_and_not_exceeded() {
        let mut ramp = Ramp::default();
        ramp.expect(40);
        assert_eq!((ramp.ids(), greedy_scan(&mut ramp, 40)), (40, 40));
    }
}
