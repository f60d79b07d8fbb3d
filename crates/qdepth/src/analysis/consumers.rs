//! The time that waiting is a share of.
//!
//! An index scan has a stream for leaves and one for the table, and waits for one or the other, so
//! the clients that one thread opened count once. If their waits overlap they were not one
//! consumer, and each counts for itself.

use std::collections::HashMap;

use super::Client;
use crate::event::Grow;

#[derive(Default)]
pub(super) struct Consumers {
    /// By thread and clock.
    open: HashMap<(u64, bool), Consumer, foldhash::fast::RandomState>,
    /// The time of those whose clients have all closed.
    pub(super) time_ns: u64,
}

/// The open clients of one thread on one clock, and those that overlapped them.
#[derive(Default)]
struct Consumer {
    open_clients: usize,
    opened_ns: u64,
    now_ns: u64,
    clients_ns: u64,
    last_wait_end_ns: u64,
    waits_overlap: bool,
}

impl Consumers {
    pub(super) fn open(&mut self, client: &Client) {
        self.of(client).open_clients += 1;
    }

    pub(super) fn waited(&mut self, client: &Client, wait_ns: u64) {
        let consumer = self.of(client);
        consumer.waits_overlap |= client.now_ns.saturating_sub(wait_ns) < consumer.last_wait_end_ns;
        consumer.last_wait_end_ns = client.now_ns;
    }

    pub(super) fn close(&mut self, client: &Client) {
        let consumer = self.of(client);
        consumer.clients_ns.grow(client.now_ns - client.opened_ns);
        consumer.now_ns = consumer.now_ns.max(client.now_ns);
        consumer.open_clients -= 1;
        if consumer.open_clients == 0 {
            let together_ns = consumer.now_ns.saturating_sub(consumer.opened_ns);
            let time_ns = if consumer.waits_overlap { consumer.clients_ns } else { together_ns };
            self.time_ns.grow(time_ns);
            self.open.remove(&(client.thread, client.simulated));
        }
    }

    fn of(&mut self, client: &Client) -> &mut Consumer {
        let fresh = Consumer { opened_ns: client.opened_ns, ..Consumer::default() };
        self.open.entry((client.thread, client.simulated)).or_insert(fresh)
    }
}
