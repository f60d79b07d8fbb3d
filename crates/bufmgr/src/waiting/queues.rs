//! Wait queues: one for each thing that is waited for, in order of arrival.
//!
//! 1. A waiter checks its obstacle and joins its queue under the queue's lock. Whoever removes the
//!    obstacle takes that lock afterwards. So no wake-up is lost.
//! 2. Where only one can go on, only the first is woken. If it gives up, it wakes the next. If it
//!    must wait again, it keeps its ticket, and so its place.
//! 3. A task that was woken may never be polled again. If it has not come back after a pause,
//!    everybody behind it is woken.
//! 4. Wakers are cloned, called and dropped outside the lock: they are the user's code.

use std::{
    collections::BTreeMap,
    hash::BuildHasher,
    sync::Weak,
    task::{Wake, Waker},
    time::Duration,
};

use crossbeam_utils::CachePadded;
use pagestore::Io;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::{
    frame::{FrameId, Latch},
    id::PageKey,
    sync::{Arc, Mutex, MutexGuard, Relaxed, advice::AtomicU64, lock},
};

/// Enough that waits for different frames seldom meet on a lock.
const SHARDS: usize = if cfg!(loom) { 1 } else { 64 };
/// The pause of rule 3. It is long beside an executor's turn, so a busy one seldom runs into it.
const PATIENCE_WITH_A_TASK: Duration = Duration::from_millis(10);

/// What a queue waits for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Topic {
    /// The frame's next change of state.
    Frame(FrameId),
    /// The frame's latch.
    Latch(FrameId),
    /// Any frame to come free.
    AnyFrame,
    /// Somebody else to find a frame for this page.
    Page(PageKey),
    /// Any write to end.
    AnyWrite,
}

/// One waiter.
pub(super) struct Sleeper {
    pub(super) waker: Waker,
    pub(super) is_task: bool,
    pub(super) latch: Option<Latch>,
}

#[derive(Default)]
struct Queue {
    by_ticket: BTreeMap<u64, Sleeper>,
    /// The ticket of a task that was woken ahead of the others, and has not come back.
    called: Option<u64>,
    has_reminder: bool,
}

type Shard = FxHashMap<Topic, Queue>;

pub(super) struct Queues {
    shards: Box<[CachePadded<Mutex<Shard>>]>,
    next_ticket: AtomicU64,
    io: Io,
}

impl Queues {
    pub(super) fn new(io: Io) -> Arc<Self> {
        let shards = (0..SHARDS).map(|_| CachePadded::default()).collect();
        Arc::new(Self { shards, next_ticket: AtomicU64::new(0), io })
    }

    /// Locks the queue of `topic`. A frame's two queues share their lock.
    pub(super) fn lock(self: &Arc<Self>, topic: Topic) -> LockedQueues<'_> {
        let hash = match topic {
            Topic::Frame(frame) | Topic::Latch(frame) => FxBuildHasher.hash_one(frame),
            topic => FxBuildHasher.hash_one(topic),
        };
        let shard = lock(&self.shards[hash as usize % self.shards.len()]);
        let afterwards =
            Afterwards { queues: self, woken: SmallVec::new(), spare: None, reminder: None };
        LockedQueues { shard, afterwards }
    }
}

/// Some queues under their lock. Those who are woken through it hear of that when it is dropped.
pub(super) struct LockedQueues<'a> {
    // Dropped first, for rule 4.
    shard: MutexGuard<'a, Shard>,
    afterwards: Afterwards<'a>,
}

struct Afterwards<'a> {
    queues: &'a Arc<Queues>,
    woken: SmallVec<[Waker; 2]>,
    spare: Option<Sleeper>,
    reminder: Option<(Topic, u64)>,
}

impl Drop for Afterwards<'_> {
    fn drop(&mut self) {
        // Loom has no clock, and no use for a safety net that would hide a lost wake-up.
        if let Some((topic, ticket)) = self.reminder.filter(|_| !cfg!(loom)) {
            let reminder = Reminder { queues: Arc::downgrade(self.queues), topic, ticket };
            self.queues.io.wake_after(PATIENCE_WITH_A_TASK, Arc::new(reminder).into()).detach();
        }
        self.woken.drain(..).for_each(pagestore::wake);
    }
}

impl LockedQueues<'_> {
    pub(super) fn is_empty(&self, topic: Topic) -> bool {
        !self.shard.contains_key(&topic)
    }

    /// The latch that the first in the queue wants.
    pub(super) fn next_latch(&self, topic: Topic) -> Option<Latch> {
        self.shard.get(&topic)?.by_ticket.first_key_value()?.1.latch
    }

    pub(super) fn wake_all(&mut self, topic: Topic) {
        let sleepers =
            self.shard.remove(&topic).into_iter().flat_map(|it| it.by_ticket.into_values());
        self.afterwards.woken.extend(sleepers.map(|sleeper| sleeper.waker));
    }

    pub(super) fn wake_first(&mut self, topic: Topic) {
        let Some(queue) = self.shard.get_mut(&topic) else { return };
        let (ticket, sleeper) = queue.by_ticket.pop_first().expect("an empty queue is removed");
        self.afterwards.woken.push(sleeper.waker);
        if queue.by_ticket.is_empty() {
            self.shard.remove(&topic);
        } else if sleeper.is_task {
            queue.called = Some(ticket);
            if !std::mem::replace(&mut queue.has_reminder, true) {
                self.afterwards.reminder = Some((topic, ticket));
            }
        }
    }

    /// Wakes one writer, or all the readers that are ahead of the next writer.
    pub(super) fn wake_next_holders(&mut self, topic: Topic) {
        if self.next_latch(topic) == Some(Latch::Exclusive) {
            self.wake_first(topic);
        } else {
            self.wake_readers(topic);
        }
    }

    fn wake_readers(&mut self, topic: Topic) {
        while self.next_latch(topic) == Some(Latch::Shared) {
            self.wake_first(topic);
        }
    }

    /// Takes a ticket out of its queue. False if it was not there, since it had been woken.
    fn remove(&mut self, topic: Topic, ticket: u64) -> bool {
        let Some(queue) = self.shard.get_mut(&topic) else { return false };
        queue.called.take_if(|called| *called == ticket);
        self.afterwards.spare = queue.by_ticket.remove(&ticket);
        if queue.by_ticket.is_empty() {
            self.shard.remove(&topic);
        }
        self.afterwards.spare.is_some()
    }
}

/// Rule 3.
struct Reminder {
    queues: Weak<Queues>,
    topic: Topic,
    ticket: u64,
}

impl Wake for Reminder {
    fn wake(self: Arc<Self>) {
        let Some(queues) = self.queues.upgrade() else { return };
        let mut locked = queues.lock(self.topic);
        let Some(queue) = locked.shard.get_mut(&self.topic) else { return };
        match queue.called {
            Some(ticket) if ticket == self.ticket => locked.wake_all(self.topic),
            Some(later) => locked.afterwards.reminder = Some((self.topic, later)),
            None => queue.has_reminder = false,
        }
    }
}

/// A waiter's place in one queue at a time. Dropping it gives the place up.
#[derive(Default)]
pub(super) struct Ticket(Option<(Arc<Queues>, Topic, u64)>);

impl Ticket {
    /// Joins the queue of `topic` if `is_blocked`, which runs under its lock, and says whether it did.
    pub(super) fn join_if(
        &mut self,
        queues: &Arc<Queues>,
        topic: Topic,
        sleeper: Sleeper,
        is_blocked: impl FnOnce() -> bool,
    ) -> bool {
        if self.0.as_ref().is_some_and(|(_, held, _)| *held != topic) {
            self.give_up();
        }
        let mut locked = queues.lock(topic);
        if !is_blocked() {
            locked.afterwards.spare = Some(sleeper);
            return false;
        }
        let new = || (queues.clone(), topic, queues.next_ticket.fetch_add(1, Relaxed));
        let ticket = self.0.get_or_insert_with(new).2;
        let queue = locked.shard.entry(topic).or_default();
        queue.called.take_if(|called| *called == ticket);
        locked.afterwards.spare = queue.by_ticket.insert(ticket, sleeper);
        true
    }

    /// Leaves the queue with the latch that it was for. Releasing that will wake the next.
    pub(super) fn redeem(&mut self) {
        if let Some((queues, topic, ticket)) = self.0.take() {
            queues.lock(topic).remove(topic, ticket);
        }
    }

    /// Leaves the queue. If its turn had come, that passes to the next (rule 2).
    pub(super) fn give_up(&mut self) {
        let Some((queues, topic, ticket)) = self.0.take() else { return };
        if queues.io.is_forked() {
            return;
        }
        let mut locked = queues.lock(topic);
        let was_woken = !locked.remove(topic, ticket);
        match topic {
            Topic::AnyFrame if was_woken => locked.wake_first(topic),
            Topic::Latch(_) if was_woken => locked.wake_next_holders(topic),
            // Readers may have been waiting only because this was ahead of them.
            Topic::Latch(_) => locked.wake_readers(topic),
            _ => {}
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.give_up();
    }
}
