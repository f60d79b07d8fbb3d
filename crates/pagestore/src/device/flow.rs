//! On whose behalf a transfer is made.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread::{self, ThreadId},
};

/// How a stream or a flush ranks among others on its device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// It gets a sixteenth of what a normal one gets, and all that those leave.
    Background,
    /// It shares the device evenly with the others.
    #[default]
    Normal,
    /// It waits for nobody, and the others keep the device's queue short for it.
    Urgent,
}

/// One user of a device: a stream, a flush, or a single miss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    /// [`Self::MISS`]'s is 0.
    pub(super) id: u64,
    pub(super) priority: Priority,
    /// The device's budget applies to it.
    pub(super) is_paced: bool,
    pub(super) is_miss: bool,
    /// The thread that it blocks, if it is not a task's.
    pub(super) thread: Option<ThreadId>,
}

impl Flow {
    /// A read that somebody is waiting for, outside any stream. It is urgent, and takes nothing
    /// from the others' budget.
    pub const MISS: Self =
        Self { id: 0, priority: Priority::Urgent, is_paced: false, is_miss: true, thread: None };

    /// A new flow.
    pub fn new(priority: Priority) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let is_paced = priority != Priority::Urgent;
        Self { id: NEXT.fetch_add(1, Relaxed), priority, is_paced, is_miss: false, thread: None }
    }

    /// Its rank.
    pub fn priority(self) -> Priority {
        self.priority
    }

    /// The same flow, with its transfers going to the device at once: it sets its own depth.
    #[must_use]
    pub fn unpaced(self) -> Self {
        Self { is_paced: false, ..self }
    }

    /// The same flow, noting that the calling thread blocks for it. A thread's misses shorten the
    /// queue only if it is also filled by somebody else, who loses by that.
    #[must_use]
    pub fn on_this_thread(self) -> Self {
        Self { thread: Some(thread::current().id()), ..self }
    }

    /// A [miss](Self::MISS) of this flow's, before it reads ahead. If it then does, the miss was
    /// the start of a scan, and is no sign of more point reads to come.
    #[must_use]
    pub fn miss(self) -> Self {
        Self { id: self.id, ..Self::MISS }
    }

    pub(super) fn is_urgent(self) -> bool {
        self.priority == Priority::Urgent
    }

    /// Its part of the device, beside other flows' weights.
    pub(super) fn weight(self) -> u64 {
        if self.priority == Priority::Background { 1 } else { 16 }
    }
}
