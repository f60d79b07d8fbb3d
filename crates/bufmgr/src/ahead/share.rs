//! Dividing the frames that read-ahead may fill among those who want them.

use crate::{
    pool::Core,
    sync::{Relaxed, advice::AtomicUsize},
};

/// Advice only, so Relaxed: overshooting costs a second read at worst.
#[derive(Default)]
pub(crate) struct Budget {
    claimed: AtomicUsize,
    claimants: AtomicUsize,
}

impl Core {
    /// Half of the frames that hot pages leave; the other half are the next victims.
    pub(crate) fn spare_frames(&self) -> usize {
        (self.frames.len() - self.frames.protected()) / 2
    }

    /// The most pages that someone who has claimed `own` should have ahead: an equal share, or
    /// whatever the others leave.
    pub(super) fn share(&self, own: usize) -> usize {
        let Budget { claimed, claimants } = &*self.budget;
        let claimants = claimants.load(Relaxed) + usize::from(own == 0);
        let others = claimed.load(Relaxed).saturating_sub(own);
        let spare = self.spare_frames();
        (spare / claimants.max(1)).max(spare.saturating_sub(others))
    }

    /// Frames enough for all that is being read ahead to go round in, with `staged` pages that are
    /// not claimed yet.
    pub(super) fn ring(&self, staged: usize) -> usize {
        let step = 8 * self.frames.longest_request();
        (self.budget.claimed.load(Relaxed).min(self.frames.len()) + staged + step)
            .next_multiple_of(step)
    }

    pub(super) fn change_claim(&self, from: usize, to: usize) {
        if from != to {
            self.budget.claimed.fetch_add(to.wrapping_sub(from), Relaxed);
        }
        if (from == 0) != (to == 0) {
            self.budget.claimants.fetch_add(if to == 0 { usize::MAX } else { 1 }, Relaxed);
        }
    }
}
