//! An *account* holds one client's counts. The client writes them, and any thread may read them.

use std::{ops::AddAssign, sync::atomic::AtomicU8};

use super::{label::Label, stall::Cause};
use crate::sync::{
    Relaxed,
    advice::{AtomicU64, AtomicUsize},
};

/// A count that one thread at a time adds to. That needs no locked instruction.
#[derive(Debug, Default)]
pub struct Tally(AtomicU64);

impl Tally {
    /// Adds to it, and gives the count before.
    #[inline(always)]
    pub fn add(&self, count: u64) -> u64 {
        let before = self.get();
        self.0.store(before + count, Relaxed);
        before
    }

    /// The count.
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// How often something was waited for, and for how long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waits {
    /// Waits that have ended.
    pub count: u64,
    /// Their length, on the engine's clock.
    pub ns: u64,
}

/// What some of a pool's users have done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// Pins that cost no read.
    pub hits: u64,
    /// Pins that were a page's first since it was brought in, even if read-ahead had it ready.
    pub misses: u64,
    /// Pages that reads were issued for.
    pub pages_read: u64,
    /// Pages that were brought in without a read: new ones, and those to be overwritten.
    pub pages_blank: u64,
    pub(super) waits: [Waits; Cause::ALL.len()],
}

impl Activity {
    /// The waits for one cause.
    pub fn waits(&self, cause: Cause) -> Waits {
        self.waits[cause as usize]
    }

    /// Pages that were read and have not been used, whether or not they are still cached.
    pub fn pages_unused(&self) -> u64 {
        (self.pages_read + self.pages_blank).saturating_sub(self.misses)
    }
}

impl AddAssign for Activity {
    fn add_assign(&mut self, other: Self) {
        self.hits += other.hits;
        self.misses += other.misses;
        self.pages_read += other.pages_read;
        self.pages_blank += other.pages_blank;
        for (waits, other) in self.waits.iter_mut().zip(other.waits) {
            (waits.count, waits.ns) = (waits.count + other.count, waits.ns + other.ns);
        }
    }
}

/// The running form of a client's [`Activity`]. It has its cache lines to itself.
#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct Account {
    pub(crate) pages: Tally,
    /// Those of them that had just been brought in.
    pub(crate) first_uses: Tally,
    pub(crate) pages_read: Tally,
    pub(crate) pages_blank: Tally,
    client: AtomicU64,
    /// Its index in its ledger's list. It is used only under that ledger's lock.
    pub(super) place: AtomicUsize,
    label: AtomicU8,
    /// Which of `Cause::ALL` it is waiting for, counted from 1, and since when.
    waiting_for: AtomicU8,
    waiting_since_ns: AtomicU64,
    /// The count and the total length for each cause. Several threads may share a pin and wait for
    /// its latch, so these need atomic additions, unlike a [`Tally`].
    waits: [[AtomicU64; 2]; Cause::ALL.len()],
}

impl Account {
    /// Gives it, empty, to a new client.
    pub(super) fn reset(&self, client: u64, label: Label) {
        let tallies = [&self.pages, &self.first_uses, &self.pages_read, &self.pages_blank];
        let counts = tallies.into_iter().map(|it| &it.0).chain(self.waits.as_flattened());
        counts.for_each(|count| count.store(0, Relaxed));
        self.client.store(client, Relaxed);
        self.label.store(label.0, Relaxed);
        self.set_waiting(None);
    }

    pub(super) fn client(&self) -> u64 {
        self.client.load(Relaxed)
    }

    pub(crate) fn label(&self) -> Label {
        Label(self.label.load(Relaxed))
    }

    pub(super) fn set_waiting(&self, waiting: Option<(Cause, u64)>) {
        waiting.inspect(|&(_, since_ns)| self.waiting_since_ns.store(since_ns, Relaxed));
        self.waiting_for.store(waiting.map_or(0, |(cause, _)| cause as u8 + 1), Relaxed);
    }

    pub(super) fn waiting(&self) -> Option<(Cause, u64)> {
        let cause = Cause::ALL[usize::from(self.waiting_for.load(Relaxed).checked_sub(1)?)];
        Some((cause, self.waiting_since_ns.load(Relaxed)))
    }

    pub(super) fn note_wait(&self, cause: Cause, ns: u64) {
        let [count, total_ns] = &self.waits[cause as usize];
        count.fetch_add(1, Relaxed);
        total_ns.fetch_add(ns, Relaxed);
    }

    /// A pin that is being counted just now may be taken for a hit when it is a miss.
    pub(super) fn activity(&self) -> Activity {
        let misses = self.first_uses.get();
        let waits = |[count, ns]: &[AtomicU64; 2]| Waits {
            count: count.load(Relaxed),
            ns: ns.load(Relaxed),
        };
        Activity {
            hits: self.pages.get().saturating_sub(misses),
            misses,
            pages_read: self.pages_read.get(),
            pages_blank: self.pages_blank.get(),
            waits: self.waits.each_ref().map(waits),
        }
    }
}
