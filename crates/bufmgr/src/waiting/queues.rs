//! Wait queues: one for each thing that is waited for, in order of arrival.
//!
//! 1. A waiter checks its obstacle and joins its queue under the queue's lock. Whoever removes the
//!    obstacle takes that lock afterwards. So no wake-up is lost.
//! 2. Where only one can go on, only the first is woken. If it gives up, it wakes the next. If it
//!    must wait again, it keeps its ticket, and so its place.
//! 3. A task that was woken may never be polled again. If it has not come back after a pause,
//!    everybody behind it is woken.
//! 4. Wakers are cloned, called and dropped outside the lock: they are the user's code.
//!
//! A latch's queue has [rules of its own](super::latch_queue), and shares its frame's lock here.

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

use super::latch_queue::{LatchQueue, Woken};
use crate::{
    frame::{FrameId, Header},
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
}

#[derive(Default)]
struct Queue {
    by_ticket: BTreeMap<u64, Sleeper>,
    /// The ticket of a task that was woken ahead of the others, and has not come back.
    called: Option<u64>,
    has_reminder: bool,
}

#[derive(Default)]
struct Shard {
    topics: FxHashMap<Topic, Queue>,
    latches: FxHashMap<FrameId, LatchQueue>,
}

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

    /// A number that is higher than all before it.
    pub(super) fn next_serial(&self) -> u64 {
        self.next_ticket.fetch_add(1, Relaxed)
    }

    /// Locks the queue of `topic`.
    pub(super) fn lock(self: &Arc<Self>, topic: Topic) -> LockedQueues<'_> {
        let hash = FxBuildHasher.hash_one(topic);
        let shard = lock(&self.shards[hash as usize % self.shards.len()]);
        let afterwards =
            Afterwards { queues: self, woken: Woken::new(), spare: None, reminder: None };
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
    woken: Woken,
    spare: Option<Sleeper>,
    reminder: Option<Pause>,
}

impl Drop for Afterwards<'_> {
    fn drop(&mut self) {
        // Loom has no clock, and no use for a safety net that would hide a lost wake-up.
        if let Some(pause) = self.reminder.filter(|_| !cfg!(loom)) {
            let reminder = Reminder { queues: Arc::downgrade(self.queues), pause };
            self.queues.io.wake_after(PATIENCE_WITH_A_TASK, Arc::new(reminder).into()).detach();
        }
        self.woken.drain(..).for_each(pagestore::wake);
    }
}

impl LockedQueues<'_> {
    pub(super) fn is_empty(&self, topic: Topic) -> bool {
        !self.shard.topics.contains_key(&topic)
    }

    /// The queue for the latch of `frame`. Call [`advance_latch`](Self::advance_latch) afterwards.
    pub(super) fn latch_queue(&mut self, frame: FrameId) -> &mut LatchQueue {
        self.shard.latches.entry(frame).or_default()
    }

    /// Calls those whose turn it is at the latch, and unmarks a frame that nobody waits on.
    pub(super) fn advance_latch(&mut self, frame: FrameId, header: &Header) {
        let is_free = |latch| !header.state().conflicts_with(latch);
        let is_empty = self.change_latch_queue(frame, |queue, woken| queue.call(is_free, woken));
        if is_empty && self.is_empty(Topic::Frame(frame)) {
            header.clear_waiting();
        }
    }

    /// Says whether the queue is empty afterwards.
    fn change_latch_queue(
        &mut self,
        frame: FrameId,
        change: impl FnOnce(&mut LatchQueue, &mut Woken),
    ) -> bool {
        let Some(queue) = self.shard.latches.get_mut(&frame) else { return true };
        let Afterwards { queues, woken, reminder, .. } = &mut self.afterwards;
        change(queue, woken);
        if let Some(name) = queue.start_pause(|| queues.next_serial()) {
            *reminder = Some(Pause::AtLatch { frame, name });
        }
        queue.is_empty() && self.shard.latches.remove(&frame).is_some()
    }

    pub(super) fn wake_all(&mut self, topic: Topic) {
        let sleepers =
            self.shard.topics.remove(&topic).into_iter().flat_map(|it| it.by_ticket.into_values());
        self.afterwards.woken.extend(sleepers.map(|sleeper| sleeper.waker));
    }

    pub(super) fn wake_first(&mut self, topic: Topic) {
        let Some(queue) = self.shard.topics.get_mut(&topic) else { return };
        let (ticket, sleeper) = queue.by_ticket.pop_first().expect("an empty queue is removed");
        self.afterwards.woken.push(sleeper.waker);
        if queue.by_ticket.is_empty() {
            self.shard.topics.remove(&topic);
        } else if sleeper.is_task {
            queue.called = Some(ticket);
            if !std::mem::replace(&mut queue.has_reminder, true) {
                self.afterwards.reminder = Some(Pause::InQueue { topic, ticket });
            }
        }
    }

    /// Takes a ticket out of its queue. False if it was not there, since it had been woken.
    fn remove(&mut self, topic: Topic, ticket: u64) -> bool {
        let Some(queue) = self.shard.topics.get_mut(&topic) else { return false };
        queue.called.take_if(|called| *called == ticket);
        self.afterwards.spare = queue.by_ticket.remove(&ticket);
        if queue.by_ticket.is_empty() {
            self.shard.topics.remove(&topic);
        }
        self.afterwards.spare.is_some()
    }
}

/// What a [`Reminder`] is for.
#[derive(Clone, Copy)]
enum Pause {
    InQueue { topic: Topic, ticket: u64 },
    AtLatch { frame: FrameId, name: u64 },
}

/// Rule 3.
struct Reminder {
    queues: Weak<Queues>,
    pause: Pause,
}

impl Wake for Reminder {
    fn wake(self: Arc<Self>) {
        let Some(queues) = self.queues.upgrade() else { return };
        match self.pause {
            Pause::InQueue { topic, ticket } => {
                let mut locked = queues.lock(topic);
                let Some(queue) = locked.shard.topics.get_mut(&topic) else { return };
                match queue.called {
                    Some(called) if called == ticket => locked.wake_all(topic),
                    Some(ticket) => {
                        locked.afterwards.reminder = Some(Pause::InQueue { topic, ticket })
                    }
                    None => queue.has_reminder = false,
                }
            }
            Pause::AtLatch { frame, name } => {
                let mut locked = queues.lock(Topic::Frame(frame));
                locked.change_latch_queue(frame, |queue, woken| queue.end_pause(name, woken));
            }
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
        let new = || (queues.clone(), topic, queues.next_serial());
        let ticket = self.0.get_or_insert_with(new).2;
        let queue = locked.shard.topics.entry(topic).or_default();
        queue.called.take_if(|called| *called == ticket);
        locked.afterwards.spare = queue.by_ticket.insert(ticket, sleeper);
        true
    }

    /// Leaves the queue. If its turn had come, that passes to the next (rule 2).
    pub(super) fn give_up(&mut self) {
        let Some((queues, topic, ticket)) = self.0.take() else { return };
        if queues.io.is_forked() {
            return;
        }
        let mut locked = queues.lock(topic);
        let was_woken = !locked.remove(topic, ticket);
        if was_woken && topic == Topic::AnyFrame {
            locked.wake_first(topic);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.give_up();
    }
}
