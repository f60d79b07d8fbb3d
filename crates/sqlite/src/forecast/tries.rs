//! When to look for a walk, in a transaction that waits for a local device.
//!
//! A look can cost as much as a read, and a walk that SQLite leaves at once costs several. Both are
//! in vain among single look-ups and ranges of a few rows, so they grow rare until a walk pays.

/// The first so many leaves that SQLite waits for are looked at, and then one in `LATE_INTERVAL`.
const EARLY_TRIES: usize = 6;
pub(super) const LATE_INTERVAL: usize = 16;
/// A walk has paid for itself once it has answered this many reads.
const READS_THAT_PAY: usize = 16;
/// A join begins a few walks together, before any of them can have paid.
const WALKS_ON_TRUST: usize = 3;
/// Each further one that has not paid makes the pause after it this much longer, up to the longest.
const PAUSE_PER_WALK: usize = 64;
const LONGEST_PAUSE: usize = 512;

/// Its counts start again from zero whenever a walk has paid for itself.
#[derive(Default)]
pub(super) struct Tries {
    waits: usize,
    walks: usize,
    paused_until: usize,
}

impl Tries {
    /// SQLite has waited for a leaf. Says whether to look for a walk.
    pub(super) fn allows(&mut self) -> bool {
        self.waits += 1;
        self.waits > self.paused_until
            && (self.waits <= EARLY_TRIES || self.waits.is_multiple_of(LATE_INTERVAL))
    }

    pub(super) fn note_begun(&mut self) {
        self.walks += 1;
        let pause = self.walks.saturating_sub(WALKS_ON_TRUST) * PAUSE_PER_WALK;
        self.paused_until = self.waits + pause.min(LONGEST_PAUSE);
    }

    /// A walk has answered one more read, and `reads` in all.
    pub(super) fn note_followed(&mut self, reads: usize) {
        if reads == READS_THAT_PAY {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn walks_in_vain_grow_rare_until_one_pays() {
        let mut tries = Tries::default();
        let begins_walk = |_: &usize| tries.allows().then(|| tries.note_begun()).is_some();
        let begun_at: Vec<_> = (1..=1000).filter(begins_walk).collect();
        assert_eq!(begun_at, [1, 2, 3, 4, 80, 224, 432, 704]);
        tries.note_followed(READS_THAT_PAY - 1);
        assert!(!tries.allows());
        tries.note_followed(READS_THAT_PAY);
        assert!(tries.allows());
    }
}
