//! Stalls, and the pages used between them.

use super::{Client, Run};
use crate::analysis::consumers::ConsumerId;
use crate::analysis::effort::{Effort, Stretch};
use crate::event::{Cause, Grow, Stop, Used};

impl Run {
    /// Counts a stall that ended at `now_ns`, whose `parts` fit before that. With no parts it only
    /// brings a consumer's effort up to date.
    fn lose(
        &mut self,
        consumer: ConsumerId,
        (parts, stop): (&[(Cause, u64)], Stop),
        now_ns: u64,
        pages: u64,
    ) -> Stretch {
        let part_ns = |wanted| parts.iter().find(|it| it.0 == wanted).map_or(0, |it| it.1);
        let (stall_ns, read_wait_ns) = (parts.iter().map(|it| it.1).sum(), part_ns(Cause::Read));
        let stretch = Stretch { pages, stall: now_ns - stall_ns..now_ns, read_wait_ns };
        self.consumers.add(consumer, &stretch, stall_ns > part_ns(Cause::Hook));
        let time = self.clocks.place(consumer.simulated, now_ns, stall_ns);
        self.count(consumer.label, |group| {
            parts.iter().for_each(|&(cause, ns)| group.lost.add(cause, ns));
            group.stop_wait_ns[stop as usize].grow(read_wait_ns);
            group.timeline.wait(&time);
        });
        stretch
    }

    /// `used` is the client's count of pages, or 0 if the trace does not have it.
    pub(super) fn stalled(
        &mut self,
        client: &mut Client,
        parts: &[(Cause, u64)],
        now_ns: u64,
        used: u64,
    ) {
        let read = client.seen.pages_read;
        let pages = match used {
            0 => read - client.read_then,
            _ => used.saturating_sub(client.used_then),
        };
        (client.used_then, client.read_then) = (client.used_then.max(used), read);
        client.effort.add(&self.lose(client.consumer, (parts, client.stop), now_ns, pages));
    }

    pub(in crate::analysis) fn thread_stalled(
        &mut self,
        by: ConsumerId,
        cause: Cause,
        now_ns: u64,
        ns: u64,
    ) {
        let start_ns = now_ns.saturating_sub(ns);
        let mut effort = Effort::starting(start_ns);
        effort.is_lone = true;
        self.enter(by, start_ns, now_ns);
        self.clocks.advance(by.simulated, now_ns);
        effort.add(&self.lose(by, (&[(cause, now_ns - start_ns)], Stop::None), now_ns, 0));
        self.leave(by, effort, 0);
    }

    pub(in crate::analysis) fn counted(
        &mut self,
        client: &mut Client,
        now_ns: u64,
        used: Used,
        is_last: bool,
    ) {
        client.used = Used { blank: used.blank.max(client.used.blank), ..used };
        // When the recorder looks is chance, which must not show in a run in virtual time.
        if is_last || !client.consumer.simulated {
            self.advance(client, now_ns);
            self.stalled(client, &[], now_ns, used.pages);
        }
    }
}
