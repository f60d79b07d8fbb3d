//! Who gets a page's latch next.
//!
//! 1. Waiters are *called*, that is woken to try for the latch, in order: one writer, or all the
//!    readers ahead of the next writer. Nobody else is called until those have tried, so a release
//!    wakes only those who can go on.
//! 2. A writer stops new readers from when it joins until it has the latch.
//! 3. Threads are slow to wake. So a new writer may take a free latch ahead of the queue, and the
//!    next writer is called without waiting for threads that were called to read. Only so many may
//!    pass before the oldest waiter has had its turn.
//! 4. A reader that upgrades goes first, since every writer waits for it. Two would wait for each
//!    other, so the second is refused.
//! 5. A task that was called may never be polled again. After a pause it loses its turn, and twice
//!    as many are called. If it does come back it has its old place, and twice the pause.

use std::{collections::BTreeMap, task::Waker};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::frame::Latch;

/// How many newcomers may pass the queue (rule 3). Holding a latch briefly this many times takes a
/// few times as long as waking a thread does.
const MOST_PASSES: u32 = 256;
/// Sorts every other ticket behind those of rule 4.
const NOT_AN_UPGRADE: u64 = 1 << 63;

pub(super) type Woken = SmallVec<[Waker; 2]>;

/// What a waiter wants.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    pub(super) latch: Latch,
    /// How many pauses it has to come back in, if it is a task.
    pub(super) pauses: Option<u32>,
}

/// Where a ticket was found.
pub(super) enum Standing {
    Waiting(Waker),
    Called,
    /// It has lost its turn by rule 5.
    Lapsed,
}

#[derive(Default)]
pub(super) struct LatchQueue {
    waiting: BTreeMap<u64, (Wish, Waker)>,
    called: FxHashMap<u64, Wish>,
    /// Counts of those in either map. An upgrade is also a writer.
    writers: usize,
    has_upgrade: bool,
    called_tasks: usize,
    called_writers: usize,
    passes: u32,
    /// A newcomer has been kept out. One that only tries does not join, but is held up all the same.
    has_refused: bool,
    /// The pauses that have ended since the last call.
    pauses: u32,
    /// How many calls in a row have lapsed.
    lapses: u32,
    /// The name of the timer that is running, and whether it is older than the last call.
    reminder: Option<(u64, bool)>,
}

impl LatchQueue {
    /// The ticket of the waiter with this serial number.
    pub(super) fn ticket(serial: u64, latch: Latch) -> u64 {
        if latch == Latch::Upgrade { serial } else { serial | NOT_AN_UPGRADE }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.called.is_empty()
    }

    pub(super) fn has_upgrade(&self) -> bool {
        self.has_upgrade
    }

    /// Whether somebody who has not queued may try for `latch`.
    pub(super) fn admits(&mut self, latch: Latch) -> bool {
        let admits = match latch {
            Latch::Shared => self.writers == 0,
            Latch::Exclusive => self.passes < MOST_PASSES,
            Latch::Upgrade => true,
        };
        self.has_refused |= !admits;
        admits
    }

    /// A newcomer has taken the latch.
    pub(super) fn note_pass(&mut self) {
        self.passes = self.passes.saturating_add(1);
    }

    /// A waiter that has left with this ticket has taken the latch.
    pub(super) fn note_turn(&mut self, ticket: u64) {
        self.lapses = 0;
        let is_oldest = self.called.is_empty() && self.waiting.range(..ticket).next().is_none();
        self.passes = if is_oldest { 0 } else { self.passes.saturating_add(1) };
    }

    pub(super) fn join(&mut self, ticket: u64, wish: Wish, waker: Waker) {
        self.writers += usize::from(wish.latch != Latch::Shared);
        self.has_upgrade |= wish.latch == Latch::Upgrade;
        self.waiting.insert(ticket, (wish, waker));
    }

    pub(super) fn leave(&mut self, ticket: u64) -> Standing {
        let (wish, standing) = if let Some(wish) = self.called.remove(&ticket) {
            self.called_tasks -= usize::from(wish.pauses.is_some());
            self.called_writers -= usize::from(wish.latch != Latch::Shared);
            (wish, Standing::Called)
        } else if let Some((wish, waker)) = self.waiting.remove(&ticket) {
            (wish, Standing::Waiting(waker))
        } else {
            return Standing::Lapsed;
        };
        self.writers -= usize::from(wish.latch != Latch::Shared);
        self.has_upgrade &= wish.latch != Latch::Upgrade;
        standing
    }

    fn next(&self) -> Option<Latch> {
        self.waiting.first_key_value().map(|(_, (wish, _))| wish.latch)
    }

    fn call_first(&mut self, woken: &mut Woken) {
        let Some((ticket, (wish, waker))) = self.waiting.pop_first() else { return };
        self.called_tasks += usize::from(wish.pauses.is_some());
        self.called_writers += usize::from(wish.latch != Latch::Shared);
        self.called.insert(ticket, wish);
        self.pauses = 0;
        self.reminder = self.reminder.map(|(name, _)| (name, true));
        woken.push(waker);
    }

    /// Rules 1 and 3.
    pub(super) fn call(&mut self, is_free: impl FnOnce(Latch) -> bool, woken: &mut Woken) {
        let may_pass = self.called_tasks + self.called_writers == 0 && self.passes < MOST_PASSES;
        let is_due = |latch| self.called.is_empty() || (latch != Latch::Shared && may_pass);
        let Some(latch) = self.next().filter(|&latch| is_due(latch) && is_free(latch)) else {
            return;
        };
        self.call_first(woken);
        while latch == Latch::Shared && self.next() == Some(Latch::Shared) {
            self.call_first(woken);
        }
    }

    /// If rule 5 needs a timer, and has none, gives the name to start one with.
    pub(super) fn start_pause(&mut self, new_name: impl FnOnce() -> u64) -> Option<u64> {
        let is_needed = self.called_tasks > 0 && (self.has_refused || !self.waiting.is_empty());
        (is_needed && self.reminder.is_none()).then(|| self.reminder.insert((new_name(), false)).0)
    }

    /// Rule 5: the timer of this name has run out.
    pub(super) fn end_pause(&mut self, name: u64, woken: &mut Woken) {
        let Some((_, false)) = self.reminder.take_if(|it| it.0 == name) else { return };
        self.pauses += 1;
        let is_late = |wish: &Wish| wish.pauses.is_some_and(|allowed| allowed <= self.pauses);
        let late: Vec<u64> =
            self.called.iter().filter(|it| is_late(it.1)).map(|it| *it.0).collect();
        if late.is_empty() {
            return;
        }
        late.into_iter().for_each(|ticket| drop(self.leave(ticket)));
        if self.called.is_empty() {
            let calls = self.waiting.len().min(2usize.saturating_pow(self.lapses));
            self.lapses += 1;
            (0..calls).for_each(|_| self.call_first(woken));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A queue of tasks with the serial numbers 0, 1, 2 and so on.
    fn queue_of(latches: &[Latch]) -> LatchQueue {
        let mut queue = LatchQueue::default();
        for (serial, &latch) in (0..).zip(latches) {
            let wish = Wish { latch, pauses: Some(1) };
            queue.join(LatchQueue::ticket(serial, latch), wish, Waker::noop().clone());
        }
        queue
    }

    /// Calls the next, lets them leave, and gives their serial numbers.
    fn serve(queue: &mut LatchQueue) -> Vec<u64> {
        queue.call(|_| true, &mut Woken::new());
        let mut tickets: Vec<u64> = queue.called.keys().copied().collect();
        tickets.sort_unstable();
        tickets.iter().for_each(|&ticket| drop(queue.leave(ticket)));
        tickets.into_iter().map(|ticket| ticket & !NOT_AN_UPGRADE).collect()
    }

    #[test]
    fn an_upgrade_goes_first_and_then_readers_go_together_and_writers_alone() {
        use Latch::*;
        let mut queue = queue_of(&[Shared, Shared, Exclusive, Exclusive, Shared, Upgrade]);
        for expected in [&[5][..], &[0, 1], &[2], &[3]] {
            assert!(!queue.admits(Shared));
            assert_eq!(serve(&mut queue), expected);
        }
        assert!(queue.admits(Shared) && serve(&mut queue) == [4] && queue.is_empty());
    }

    #[test]
    fn tasks_that_never_come_back_are_passed_in_a_logarithmic_number_of_pauses() {
        let (mut queue, mut woken) = (queue_of(&[Latch::Exclusive; 1024]), Woken::new());
        queue.call(|_| true, &mut woken);
        let mut pauses = 0;
        while let Some(name) = queue.start_pause(|| pauses) {
            queue.end_pause(name, &mut woken);
            pauses += 1;
        }
        assert_eq!((woken.len(), pauses), (1024, 10));
    }
}
