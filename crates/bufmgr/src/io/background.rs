//! The pool's two threads, which work for tasks and start when the first one needs them.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::Weak,
    time::Instant,
};

use pageio::Wait;

use super::{
    parking::{Lot, Parking},
    wait::sleep,
};
use crate::{
    pool::Core,
    sync::{lock, thread},
};

/// Hooks and wakers run on the pool's threads, so these have the stack of any other.
const STACK_BYTES: usize = 2 << 20;

impl Core {
    /// Has the cleaner thread clean pages, and says whether it will.
    pub(crate) fn clean_in_background(&self) -> bool {
        let mut lot = lock(&self.parking.lot);
        lot.cleaner_started = lot.cleaner_started || self.spawn("foreread-clean", clean);
        lot.cleaning_wanted = lot.cleaner_started;
        self.parking.cleaner.notify_one();
        lot.cleaning_wanted
    }

    pub(super) fn start_helper(&self, lot: &mut Lot) -> bool {
        lot.helper_started = lot.helper_started || self.spawn("foreread-wake", help);
        lot.helper_started
    }

    /// Starts a thread that holds the pool only while it works. It is never joined, since the
    /// pool's last owner may be a waker or a hook that it drops.
    fn spawn(&self, name: &str, work: fn(&Weak<Self>, &Parking)) -> bool {
        let (core, parking) = (self.weak.clone(), self.parking.clone());
        let thread = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
        thread.spawn(move || work(&core, &parking)).is_ok()
    }
}

/// The helper thread: collects and keeps time for sleeping tasks.
fn help(core: &Weak<Core>, parking: &Parking) {
    let mut lot = lock(&parking.lot);
    while !lot.pool_dropped {
        let deadline = lot.starved.alarm();
        let overdue = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let collect = lot.lacks_collector() && lot.tasks_need_io();
        if !(overdue || collect) {
            lot = sleep(&parking.helper, lot, deadline);
            continue;
        }
        let Some(core) = core.upgrade() else { return };
        // Should the user's engine panic, the thread must live on for the other tasks.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| {
            if overdue {
                core.wake(lot);
            } else {
                core.collect(lot, Wait::ForOne);
            }
        }));
        drop(core);
        lot = lock(&parking.lot);
    }
}

/// The cleaner thread: starts write-back for tasks. It is apart from the helper because a log hook
/// may wait for a task, which may wait for a read.
fn clean(core: &Weak<Core>, parking: &Parking) {
    let mut lot = lock(&parking.lot);
    while !lot.pool_dropped {
        if !std::mem::take(&mut lot.cleaning_wanted) {
            lot = sleep(&parking.cleaner, lot, None);
            continue;
        }
        drop(lot);
        // A hook's panic leaves its pages dirty, and the thread lives on.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| core.upgrade().map(|core| core.clean())));
        lot = lock(&parking.lot);
    }
}
