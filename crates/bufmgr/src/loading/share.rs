//! Dividing the frames that read-ahead may fill among those who want them.

use crate::{
    directory::Directory,
    sync::{Relaxed, advice::AtomicUsize},
};

/// Advice only, so Relaxed: overshooting costs a second read at worst.
#[derive(Default)]
pub(crate) struct Budget {
    claimed: AtomicUsize,
    claimants: AtomicUsize,
}

impl Budget {
    /// The most pages that someone who has claimed `own` should have ahead: an equal share, or
    /// whatever the others leave.
    pub(crate) fn share(&self, directory: &Directory, own: usize) -> usize {
        let claimants = self.claimants.load(Relaxed) + usize::from(own == 0);
        let others = self.claimed.load(Relaxed).saturating_sub(own);
        let spare = directory.spare_frames();
        (spare / claimants.max(1)).max(spare.saturating_sub(others))
    }

    /// Frames enough for all that is being read ahead to go round in, with `staged` pages that are
    /// not claimed yet.
    pub(crate) fn ring(&self, directory: &Directory, staged: usize) -> usize {
        let step = 8 * directory.frames.longest_request();
        (self.claimed.load(Relaxed).min(directory.frames.len()) + staged + step)
            .next_multiple_of(step)
    }

    pub(crate) fn change_claim(&self, from: usize, to: usize) {
        if from != to {
            self.claimed.fetch_add(to.wrapping_sub(from), Relaxed);
        }
        if (from == 0) != (to == 0) {
            self.claimants.fetch_add(if to == 0 { usize::MAX } else { 1 }, Relaxed);
        }
    }
}
