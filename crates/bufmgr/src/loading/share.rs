//! Dividing the frames that read-ahead may fill among those who want them.
//!
//! A cursor *claims* the pages that it has read and not yet used. A claim lapses unless it is
//! renewed, so that cursors which stand idle take nothing from those at work. Their pages are then
//! evicted like any others.

use std::collections::BTreeMap;

use crate::{
    directory::Directory,
    sync::{
        Relaxed,
        advice::AtomicUsize,
        unmodelled::{Mutex, lock},
    },
};

/// The memory that all cursors reserve is at most the pool's size divided by this.
const RESERVABLE_DIVISOR: usize = 16;

/// The claims of all of a pool's cursors. The figures need not be exact: a cursor that reads too far
/// ahead costs a second read of some pages at worst.
#[derive(Default)]
pub(crate) struct Budget {
    claims: Mutex<Claims>,
    /// Copies of the sum and the number of the claims, to be read without the lock.
    claimed: AtomicUsize,
    claimants: AtomicUsize,
    /// What cursors have reserved for their own memory.
    reserved_bytes: AtomicUsize,
}

#[derive(Default)]
struct Claims {
    /// The pages of each, by when it lapses and whose it is.
    by_expiry: BTreeMap<(u64, u64), usize>,
    pages: usize,
}

/// One cursor's claim.
#[derive(Clone, Copy, Default)]
pub(crate) struct Claim {
    pub(crate) pages: usize,
    pub(crate) lapses_ns: u64,
}

impl Budget {
    /// The most pages that somebody who has claimed `own` should have ahead: an equal share, or
    /// whatever the others leave.
    pub(crate) fn share(&self, directory: &Directory, own: usize) -> usize {
        let claimants = self.claimants.load(Relaxed) + usize::from(own == 0);
        let others = self.claimed.load(Relaxed).saturating_sub(own);
        let spare = directory.spare_frames();
        (spare / claimants.max(1)).max(spare.saturating_sub(others))
    }

    /// How many frames scans should reuse in turn: enough for all claimed pages, or for the `staged`
    /// ones if those are more, and a few reads beyond that.
    pub(crate) fn ring(&self, directory: &Directory, staged: usize) -> usize {
        let step = 8 * directory.frames.longest_request();
        (self.claimed.load(Relaxed).min(directory.frames.len()).max(staged) + step)
            .next_multiple_of(step)
    }

    /// Reserves up to `bytes` more, but no more than half of what is left, and says how many.
    pub(crate) fn reserve(&self, bytes: usize, pool_bytes: usize) -> usize {
        let granted =
            |taken: usize| bytes.min((pool_bytes / RESERVABLE_DIVISOR).saturating_sub(taken) / 2);
        let before =
            self.reserved_bytes.fetch_update(Relaxed, Relaxed, |it| Some(it + granted(it)));
        before.map_or(0, granted)
    }

    pub(crate) fn unreserve(&self, bytes: usize) {
        self.reserved_bytes.fetch_sub(bytes, Relaxed);
    }

    /// Replaces the claim of the cursor `id`, and drops those that have lapsed.
    pub(crate) fn renew(&self, id: u64, old: Claim, new: Claim, now_ns: u64) {
        let claims = &mut *lock(&self.claims);
        claims.pages -= claims.by_expiry.remove(&(old.lapses_ns, id)).unwrap_or(0);
        while let Some(oldest) = claims.by_expiry.first_entry().filter(|it| it.key().0 < now_ns) {
            claims.pages -= oldest.remove();
        }
        if new.pages > 0 {
            claims.by_expiry.insert((new.lapses_ns, id), new.pages);
            claims.pages += new.pages;
        }
        self.claimed.store(claims.pages, Relaxed);
        self.claimants.store(claims.by_expiry.len(), Relaxed);
    }
}
