//! All the accounts of one pool.

use crossbeam_utils::CachePadded;
use pagestore::Io;

use super::{
    account::{Activity, Tally},
    hooks::HookClock,
    label::Label,
    ledger::{ByLabel, Ledger},
    registry,
};
use crate::sync::{
    Arc, Relaxed,
    advice::{AtomicU64, AtomicUsize},
    thread_number,
    unmodelled::{Mutex, lock},
};

/// Threads beyond this many share ledgers.
const LEDGERS: usize = if cfg!(loom) { 1 } else { 64 };

pub(crate) struct Observer {
    pub(super) io: Io,
    pub(super) page_size: usize,
    pub(super) frames: AtomicUsize,
    pub(super) write_hooks: Arc<HookClock>,
    pub(super) ledgers: [Arc<CachePadded<Ledger>>; LEDGERS],
    owned_pins: [CachePadded<OwnedPins>; LEDGERS],
}

/// The pins without a client that took no wait: those that were hits, and those that were first uses.
#[derive(Default)]
struct OwnedPins {
    /// Counted by the one thread whose number is this entry's index.
    own: [Tally; 2],
    /// Counted by the threads whose numbers lie past the array's end.
    shared: [AtomicU64; 2],
}

impl Observer {
    pub(crate) fn new(io: &Io, page_size: usize, frames: usize) -> Arc<Self> {
        let write_hooks = Arc::<HookClock>::default();
        let ledger = |_| {
            let (io, write_hooks) = (io.clone(), write_hooks.clone());
            Arc::new(CachePadded::new(Ledger { io, write_hooks, entries: Mutex::default() }))
        };
        let observer = Arc::new(Self {
            io: io.clone(),
            page_size,
            frames: frames.into(),
            ledgers: std::array::from_fn(ledger),
            write_hooks,
            owned_pins: std::array::from_fn(|_| CachePadded::default()),
        });
        registry::register(&observer);
        observer
    }

    /// The pool has been resized.
    pub(crate) fn set_frames(&self, frames: usize) {
        self.frames.store(frames, Relaxed);
    }

    pub(super) fn ledger_of_this_thread(&self) -> &Arc<CachePadded<Ledger>> {
        if cfg!(loom) {
            return &self.ledgers[0];
        }
        thread_number::ask();
        &self.ledgers[thread_number::current() as usize % LEDGERS]
    }

    /// Counts a pin that has no client and took no wait. The calling thread has asked for a number.
    #[inline(always)]
    pub(crate) fn note_owned_pin(&self, is_first_use: bool) {
        let (thread, kind) = (thread_number::current() as usize, usize::from(is_first_use));
        match self.owned_pins.get(thread) {
            Some(pins) => pins.own[kind].add(1),
            None => self.owned_pins[thread % LEDGERS].shared[kind].fetch_add(1, Relaxed),
        };
    }

    /// In the order of the labels' names. An account is read under its ledger's lock, so it counts
    /// once even if it is being closed.
    pub(crate) fn by_label(&self) -> Vec<(Label, Activity)> {
        let mut by_label = ByLabel::default();
        self.ledgers.iter().for_each(|ledger| lock(&ledger.entries).add_to(&mut by_label));
        let [hits, misses] = [0, 1].map(|kind| {
            self.owned_pins
                .iter()
                .map(|it| it.own[kind].get() + it.shared[kind].load(Relaxed))
                .sum()
        });
        *by_label.entry(Label::NONE).or_default() += Activity { hits, misses, ..<_>::default() };
        let mut by_label = Vec::from_iter(by_label);
        by_label.sort_unstable_by_key(|(label, _)| label.name());
        by_label
    }
}
