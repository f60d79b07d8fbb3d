//! Which clients are one consumer.
//!
//! An index scan has a stream for leaves and one for the table, and waits for one or the other, so
//! the clients of one label that one thread opened count once. If their waits overlap they were not
//! one consumer, and each counts for itself.

use std::collections::HashMap;

use super::effort::{Effort, Efforts, Stretch};

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct ConsumerId {
    pub(super) thread: u64,
    pub(super) simulated: bool,
    pub(super) label: usize,
}

#[derive(Default)]
pub(super) struct Consumers(HashMap<ConsumerId, Consumer, foldhash::fast::RandomState>);

/// Some open clients, and those that overlapped them.
#[derive(Default)]
struct Consumer {
    open_clients: usize,
    together: Effort,
    /// Of the clients that have closed.
    apart: Efforts,
    last_wait_end_ns: u64,
    waits_overlap: bool,
}

impl Consumers {
    pub(super) fn open(&mut self, id: ConsumerId, now_ns: u64) {
        let mut fresh = Consumer { together: Effort::starting(now_ns), ..Consumer::default() };
        fresh.together.is_lone = true;
        self.0.entry(id).or_insert(fresh).open_clients += 1;
    }

    /// `is_wait` is false for the time of hooks, which is added up and has no place of its own.
    pub(super) fn add(&mut self, id: ConsumerId, stretch: &Stretch, is_wait: bool) {
        let consumer = self.of(id);
        consumer.together.add(stretch);
        if is_wait {
            consumer.waits_overlap |= stretch.stall.start < consumer.last_wait_end_ns;
            consumer.last_wait_end_ns = stretch.stall.end;
        }
    }

    /// Takes in a client's own effort, and gives the consumer's if that was its last client.
    pub(super) fn close(&mut self, id: ConsumerId, mut own: Effort, unseen_ns: u64) -> Efforts {
        let consumer = self.of(id);
        own.add_unseen(unseen_ns);
        consumer.together.add_unseen(unseen_ns);
        consumer.together.is_lone &= own.is_lone;
        consumer.apart.add(Efforts::of(own));
        consumer.open_clients -= 1;
        if consumer.open_clients > 0 {
            return Efforts::default();
        }
        let Consumer { together, apart, waits_overlap, .. } = *consumer;
        self.0.remove(&id);
        if waits_overlap { apart } else { Efforts::of(together) }
    }

    fn of(&mut self, id: ConsumerId) -> &mut Consumer {
        self.0.get_mut(&id).expect("one of its clients is open")
    }
}
