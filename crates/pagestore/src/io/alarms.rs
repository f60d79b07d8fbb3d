//! Wakers that are kept until a time, or until they are withdrawn.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
    task::Waker,
};

use pageio::Process;

use crate::lock;

/// When an alarm is due, and a number that keeps alarms of the same time in order.
type Key = (u64, u64);

/// A list of wakers, each with a time in nanoseconds.
#[derive(Default)]
pub(super) struct Alarms(Mutex<List>);

#[derive(Default)]
struct List {
    wakers: BTreeMap<Key, Waker>,
    added: u64,
}

/// A waker that an [`Io`](super::Io) is keeping. Dropping this withdraws it.
#[derive(Debug)]
#[must_use]
pub struct Alarm {
    list: Weak<Alarms>,
    key: Key,
    process: Process,
}

impl Alarms {
    pub(super) fn add(self: &Arc<Self>, due_ns: u64, waker: Waker) -> Alarm {
        let mut list = lock(&self.0);
        list.added += 1;
        let key = (due_ns, list.added);
        list.wakers.insert(key, waker);
        Alarm { list: Arc::downgrade(self), key, process: Process::current() }
    }

    pub(super) fn next_due_ns(&self) -> Option<u64> {
        lock(&self.0).wakers.first_key_value().map(|(&(due_ns, _), _)| due_ns)
    }

    /// Passes to `wake` those that are due at `now_ns`.
    pub(super) fn ring(&self, now_ns: u64, wake: fn(Waker)) {
        let mut list = lock(&self.0);
        let due: Vec<_> = list.wakers.extract_if(..=(now_ns, u64::MAX), |_, _| true).collect();
        drop(list);
        due.into_iter().for_each(|(_, waker)| wake(waker));
    }
}

impl Alarm {
    /// Leaves the waker to be woken, with no way to withdraw it.
    pub fn detach(mut self) {
        self.list = Weak::new();
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // A forked child may find the list locked for ever.
        if let Some(list) = self.list.upgrade().filter(|_| !self.process.is_forked()) {
            let waker = lock(&list.0).wakers.remove(&self.key);
            // Dropping a waker runs the user's code, so the lock has gone by now.
            drop(waker);
        }
    }
}
