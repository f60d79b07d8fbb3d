//! Pages that eviction could not write, and when to try them again.
//!
//! Such a page is set aside: eviction treats it as it does a no-steal page, so misses go on with the
//! other frames and cause no more writes of it. Each file's pages are tried one at a time, with a
//! pause that doubles. Once one succeeds, the rest follow in growing batches.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    error::Error,
    id::PageKey,
    sync::{
        Relaxed,
        advice::AtomicBool,
        unmodelled::{Mutex, lock},
    },
};

/// Long enough for a log that was behind to catch up.
const FIRST_PAUSE_NS: u64 = 10_000_000;
/// Short enough that the pool has its frames back soon after the disk has room again.
const LONGEST_PAUSE_NS: u64 = 1_000_000_000;

/// The pages of a pool that are set aside.
#[derive(Default)]
pub(crate) struct Setbacks {
    state: Mutex<State>,
    /// Whether any page is set aside. It spares the lock, and a frame's state orders it.
    is_any: AtomicBool,
}

#[derive(Default)]
struct State {
    files: BTreeMap<u64, SetAside>,
    failures: Failures,
}

/// The writes for eviction that have failed. Nobody asked for them, so the error is kept for
/// whoever then finds no frame.
#[derive(Clone, Default)]
pub(crate) struct Failures {
    pub(crate) count: u64,
    pub(crate) last: Option<Error>,
}

/// One file's pages.
#[derive(Default)]
struct SetAside {
    blocks: BTreeSet<u64>,
    /// They are tried in turn, so that a bad one does not stand for all.
    next_block: u64,
    /// How many have been written since one last failed.
    successes: usize,
    pause_ns: u64,
    due_ns: u64,
}

impl SetAside {
    /// Starts a pause that is twice as long as the last.
    fn back_off(&mut self, now_ns: u64) {
        self.pause_ns = (2 * self.pause_ns).clamp(FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
        self.due_ns = now_ns.saturating_add(self.pause_ns);
    }
}

/// Which files' pages to try again.
#[derive(Clone, Copy)]
pub(super) enum Retry {
    /// Those whose pause has ended by this time.
    IfDue(u64),
    Now,
}

impl Setbacks {
    pub(crate) fn is_any(&self) -> bool {
        self.is_any.load(Relaxed)
    }

    pub(crate) fn failures(&self) -> Failures {
        lock(&self.state).failures.clone()
    }

    /// The write of `pages` pages from `first` on has failed.
    pub(super) fn note_failure(&self, first: PageKey, pages: usize, error: Error, now_ns: u64) {
        let mut state = lock(&self.state);
        let file = state.files.entry(first.file).or_default();
        file.blocks.extend(first.block..first.block + pages as u64);
        file.successes = 0;
        if now_ns >= file.due_ns {
            file.back_off(now_ns);
        }
        self.is_any.store(true, Relaxed);
        state.failures.count += 1;
        let _earlier = state.failures.last.replace(error);
        // The earlier error may be a hook's, whose drop is the user's code. So it outlasts the lock.
        drop(state);
    }

    /// The page has been written, or dropped.
    pub(super) fn forget(&self, key: PageKey) {
        if !self.is_any() {
            return;
        }
        let mut state = lock(&self.state);
        let Some(file) = state.files.get_mut(&key.file) else { return };
        if file.blocks.remove(&key.block) {
            (file.successes, file.pause_ns, file.due_ns) = (file.successes + 1, 0, 0);
        }
        if file.blocks.is_empty() {
            state.files.remove(&key.file);
            self.is_any.store(!state.files.is_empty(), Relaxed);
        }
    }

    /// The pages to try again, up to `most` of each file.
    pub(super) fn take_for_retry(&self, retry: Retry, most: usize) -> Vec<PageKey> {
        let mut keys = Vec::new();
        if !self.is_any() {
            return keys;
        }
        for (&file, it) in &mut lock(&self.state).files {
            let count = match retry {
                Retry::IfDue(now_ns) if now_ns < it.due_ns => continue,
                Retry::IfDue(now_ns) => {
                    it.back_off(now_ns);
                    most.min(1 + 4 * it.successes)
                }
                Retry::Now => most,
            };
            let in_turn = it.blocks.range(it.next_block..).chain(it.blocks.range(..it.next_block));
            keys.extend(in_turn.take(count).map(|&block| PageKey { file, block }));
            it.next_block = keys.last().map_or(0, |last| last.block + 1);
        }
        keys
    }
}
