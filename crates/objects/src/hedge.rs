//! When a slow request is sent again, which is called hedging it.
//!
//! An object store answers a few requests many times more slowly than the rest, and a scan in order
//! waits for each of them. A second request usually takes the usual time. So a read is sent again
//! once it has taken twice as long as nine in ten do, as long as that stays rare.

use std::{collections::VecDeque, time::Duration};

/// A request's *slowness* is its time as a multiple of what these two would give. They only make
/// short and long requests comparable; what is usual is measured.
const NOMINAL_LATENCY: Duration = Duration::from_millis(30);
const NOMINAL_BYTES_PER_SECOND: f64 = 80e6;
/// What is usual is taken from this many of the latest reads.
const SAMPLES: usize = 128;
/// With fewer than this, nine in ten means nothing, and a read must be this slow.
const FEWEST_SAMPLES: usize = 10;
const SLOWNESS_WITHOUT_SAMPLES: f64 = 16.0;
/// A thread can lose its core for about this long, which says nothing of the server.
const SHORTEST_PATIENCE: Duration = Duration::from_millis(20);
/// One hedge is earned by this many reads, so hedges add at most 5% to the requests.
const READS_PER_HEDGE: u32 = 20;
/// The most hedges that can be saved up. A store that has become slow gets no greater burst.
const MOST_SAVED: u32 = 8;

pub(crate) struct Hedging {
    slowness: VecDeque<f64>,
    /// Counted in reads.
    budget: u32,
}

impl Default for Hedging {
    fn default() -> Self {
        Self { slowness: VecDeque::new(), budget: READS_PER_HEDGE }
    }
}

fn nominal_time(bytes: usize) -> Duration {
    NOMINAL_LATENCY + Duration::from_secs_f64(bytes as f64 / NOMINAL_BYTES_PER_SECOND)
}

impl Hedging {
    /// How long a read of `bytes` may take before it is worth a hedge.
    pub(crate) fn patience(&self, bytes: usize) -> Duration {
        let slowness = if self.slowness.len() < FEWEST_SAMPLES {
            SLOWNESS_WITHOUT_SAMPLES
        } else {
            let mut samples: Vec<f64> = self.slowness.iter().copied().collect();
            let nine_in_ten = samples.len() * 9 / 10 - 1;
            2.0 * *samples.select_nth_unstable_by(nine_in_ten, f64::total_cmp).1
        };
        nominal_time(bytes).mul_f64(slowness).max(SHORTEST_PATIENCE)
    }

    /// Takes one hedge from the budget, if it has one.
    pub(crate) fn try_spend(&mut self) -> bool {
        self.budget.checked_sub(READS_PER_HEDGE).map(|left| self.budget = left).is_some()
    }

    pub(crate) fn note_read(&mut self, bytes: usize, took: Duration) {
        if self.slowness.len() == SAMPLES {
            self.slowness.pop_front();
        }
        self.slowness.push_back(took.div_duration_f64(nominal_time(bytes)));
        self.budget = (self.budget + 1).min(MOST_SAVED * READS_PER_HEDGE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(reads: impl Iterator<Item = u64>) -> Hedging {
        let mut hedging = Hedging::default();
        reads.for_each(|millis| hedging.note_read(0, Duration::from_millis(millis)));
        hedging
    }

    #[test]
    fn patience_follows_the_usual_time_and_the_length_but_not_stragglers() {
        let millis = |it: &Hedging, bytes| (it.patience(bytes).as_secs_f64() * 1e3).round() as u64;
        let with_stragglers = after((0..500).map(|nth| if nth % 30 == 0 { 900 } else { 45 }));
        assert_eq!(millis(&with_stragglers, 0), 90);
        assert_eq!(millis(&with_stragglers, 2_400_000), 180);
        assert_eq!(millis(&after([45; 500].into_iter().chain([400; 20])), 0), 800);
        assert_eq!(millis(&after([1; 500].into_iter()), 0), 20);
    }

    #[test]
    fn hedges_stay_within_their_budget_however_many_are_wanted() {
        let mut hedging = after([30; 10_000].into_iter());
        assert_eq!((0..100).filter(|_| hedging.try_spend()).count(), 8);
        let hedge = |_: &u32| {
            hedging.note_read(0, Duration::from_secs(1));
            hedging.try_spend()
        };
        assert_eq!((0..1000).filter(hedge).count(), 50);
    }
}
