//! All the accounts of one pool.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crossbeam_utils::CachePadded;
use pagestore::Io;

use super::{
    account::{Account, Activity, Tally},
    hooks::HookClock,
    label::Label,
    roll,
};
use crate::sync::{Arc, Relaxed, advice::AtomicU64, thread_number};

/// Threads beyond this many share ledgers.
const LEDGERS: usize = if cfg!(loom) { 1 } else { 64 };

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Observer {
    pub(super) io: Io,
    pub(super) page_size: usize,
    /// As it was built.
    pub(super) frames: usize,
    pub(super) write_hooks: Arc<HookClock>,
    pub(super) ledgers: [Arc<CachePadded<Ledger>>; LEDGERS],
    owned_pins: [CachePadded<OwnedPins>; LEDGERS],
}

/// The pins without a client that took no wait: those that were hits, and those that were first uses.
#[derive(Default)]
struct OwnedPins {
    /// Of the thread with this one's number.
    own: [Tally; 2],
    /// Of threads with higher numbers.
    guests: [AtomicU64; 2],
}

/// The accounts that one thread has opened, so that making a stream takes no lock that others want.
pub(super) struct Ledger {
    pub(super) io: Io,
    pub(super) write_hooks: Arc<HookClock>,
    pub(super) entries: Mutex<Entries>,
}

#[derive(Default)]
pub(super) struct Entries {
    /// `None` where one has been closed.
    open: Vec<Option<Arc<Account>>>,
    /// Those places, each with its account for the next client.
    vacant: Vec<(usize, Arc<Account>)>,
    /// What closed accounts held, and what had none.
    closed: Vec<(Label, Activity)>,
}

fn entry(by_label: &mut Vec<(Label, Activity)>, label: Label) -> &mut Activity {
    let place = by_label.iter().position(|it| it.0 == label).unwrap_or_else(|| {
        by_label.push((label, Activity::default()));
        by_label.len() - 1
    });
    &mut by_label[place].1
}

impl Entries {
    /// Gives an empty account, and its place.
    pub(super) fn open(&mut self, client: u64, label: Label) -> (usize, Arc<Account>) {
        let (place, account) = self.vacant.pop().unwrap_or_else(|| {
            self.open.push(None);
            (self.open.len() - 1, Arc::default())
        });
        account.reset(client, label);
        self.open[place] = Some(account.clone());
        (place, account)
    }

    pub(super) fn close(&mut self, place: usize) {
        let account = self.open[place].take().expect("it is closed once");
        *self.without_client(account.label()) += account.activity();
        self.vacant.push((place, account));
    }

    pub(super) fn without_client(&mut self, label: Label) -> &mut Activity {
        entry(&mut self.closed, label)
    }

    pub(super) fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.open.iter().flatten().map(|account| &**account)
    }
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
            frames,
            ledgers: std::array::from_fn(ledger),
            write_hooks,
            owned_pins: std::array::from_fn(|_| CachePadded::default()),
        });
        roll::enrol(&observer);
        observer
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
            None => self.owned_pins[thread % LEDGERS].guests[kind].fetch_add(1, Relaxed),
        };
    }

    /// In the order of the labels' names. An account is read under its ledger's lock, so it counts
    /// once even if it is being closed.
    pub(crate) fn by_label(&self) -> Vec<(Label, Activity)> {
        let mut by_label = Vec::new();
        for ledger in &self.ledgers {
            let entries = lock(&ledger.entries);
            let open = entries.accounts().map(|account| (account.label(), account.activity()));
            for (label, activity) in open.chain(entries.closed.iter().copied()) {
                *entry(&mut by_label, label) += activity;
            }
        }
        let [hits, misses] = [0, 1].map(|kind| {
            self.owned_pins
                .iter()
                .map(|it| it.own[kind].get() + it.guests[kind].load(Relaxed))
                .sum()
        });
        *entry(&mut by_label, Label::NONE) += Activity { hits, misses, ..Activity::default() };
        by_label.sort_unstable_by_key(|(label, _)| label.name());
        by_label
    }
}
