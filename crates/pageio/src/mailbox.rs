//! Where engines that finish requests on some thread leave them for a collector.

use crate::{Completion, Wait, lock};
use std::sync::{
    Condvar, Mutex, PoisonError,
    atomic::{AtomicBool, Ordering::Relaxed},
};

#[derive(Default)]
pub(crate) struct Mailbox {
    state: Mutex<State>,
    delivered: Condvar,
    /// Spares a poll the lock. Written under it and only a hint, hence relaxed.
    has_mail: AtomicBool,
}

#[derive(Default)]
struct State {
    finished: Vec<Completion>,
    running: usize,
    sleepers: usize,
}

impl Mailbox {
    /// Announces requests that will each be delivered.
    pub(crate) fn expect(&self, count: usize) {
        lock(&self.state).running += count;
    }

    pub(crate) fn deliver(&self, completion: Completion) {
        let mut state = lock(&self.state);
        state.finished.push(completion);
        state.running -= 1;
        self.has_mail.store(true, Relaxed);
        let sleepers = std::mem::take(&mut state.sleepers);
        drop(state);
        if sleepers > 0 {
            self.delivered.notify_all();
        }
    }

    pub(crate) fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        if wait == Wait::No && !self.has_mail.load(Relaxed) {
            return;
        }
        let mut state = lock(&self.state);
        while wait == Wait::ForOne && state.finished.is_empty() && state.running > 0 {
            state.sleepers += 1;
            state = self.delivered.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        completions.append(&mut state.finished);
        self.has_mail.store(false, Relaxed);
    }
}
