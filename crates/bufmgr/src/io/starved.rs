//! Tasks that wait for any frame to come free.
//!
//! Waking them all for each frame would cost the square of their number. So:
//!
//! 1. Progress wakes a few, and those that get frames make more progress.
//! 2. If they do not, and none has found the pool full again either, frames may be lying idle. After
//!    a pause all are woken.
//! 3. A task may need no frame after all, as when another has read its page. The list is searched
//!    for such tasks after each change, the less often the longer it is.

use std::{
    collections::BTreeMap,
    task::Waker,
    time::{Duration, Instant},
};

const WOKEN_TOGETHER: usize = 4;
const PAUSE: Duration = Duration::from_millis(5);
const SEARCH_DELAY_PER_TASK: Duration = Duration::from_nanos(500);

/// Each task waits for a `W`.
pub(super) struct Starved<W> {
    /// By deadline, and then by arrival.
    tasks: BTreeMap<(Instant, u64), (W, Waker)>,
    arrivals: u64,
    /// The latest count of progress at which one of them found no frame.
    full_at: u64,
    /// The count of progress at the last search.
    searched_at: u64,
    pause_ends: Option<Instant>,
    next_search: Option<Instant>,
}

impl<W> Default for Starved<W> {
    fn default() -> Self {
        let (tasks, pause_ends, next_search) = Default::default();
        Self { tasks, arrivals: 0, full_at: 0, searched_at: 0, pause_ends, next_search }
    }
}

impl<W: PartialEq> Starved<W> {
    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Adds a task that found no frame at the current count of `progress`. It gives the task back
    /// if that is only polling again, for the caller to drop outside the lock.
    pub(super) fn add(
        &mut self,
        task: (W, Waker),
        progress: u64,
        now: Instant,
        deadline: Instant,
    ) -> Option<(W, Waker)> {
        let is_repeat = self.full_at == progress
            && self.tasks.last_key_value().is_some_and(|(&(its_deadline, _), last)| {
                last.0 == task.0 && last.1.will_wake(&task.1) && its_deadline <= deadline
            });
        (self.full_at, self.pause_ends) = (progress, None);
        self.plan_search(now);
        if is_repeat {
            return Some(task);
        }
        self.arrivals += 1;
        self.tasks.insert((deadline, self.arrivals), task)
    }

    fn plan_search(&mut self, now: Instant) {
        self.next_search.get_or_insert(now + SEARCH_DELAY_PER_TASK * self.tasks.len() as u32);
    }

    /// When [`take_due`](Self::take_due) must be called, even without progress.
    pub(super) fn alarm(&self) -> Option<Instant> {
        let (deadline, _) = *self.tasks.first_key_value()?.0;
        [Some(deadline), self.pause_ends, self.next_search].into_iter().flatten().min()
    }

    /// Moves to `woken` the tasks that should try again.
    pub(super) fn take_due(
        &mut self,
        progress: u64,
        now: Instant,
        needs_no_frame: impl Fn(&W) -> bool,
        woken: &mut Vec<Waker>,
    ) {
        let mut turns = match self.pause_ends {
            _ if progress == self.full_at => 0,
            Some(ends) if now >= ends => usize::MAX,
            _ => WOKEN_TOGETHER,
        };
        while let Some(task) = self.tasks.first_entry()
            && (turns > 0 || now >= task.key().0)
        {
            woken.push(task.remove().1);
            turns = turns.saturating_sub(1);
        }
        self.pause_ends = (progress != self.full_at).then(|| now + PAUSE);
        if progress != self.searched_at {
            self.plan_search(now);
        }
        if self.next_search.take_if(|due| now >= *due).is_some() {
            self.searched_at = progress;
            let served = self.tasks.extract_if(.., |_, (wanted, _)| needs_no_frame(wanted));
            woken.extend(served.map(|(_, (_, waker))| waker));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, task::Wake};

    use super::*;

    struct Task;

    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }

    #[test]
    fn progress_wakes_a_few_and_nobody_is_left_behind() {
        let (mut starved, start) = (Starved::default(), Instant::now());
        let at = |pauses: u32| start + pauses * PAUSE;
        let add = |starved: &mut Starved<u32>, pages, progress, now| {
            for page in 0..pages {
                let task = (page, Waker::from(Arc::new(Task)));
                assert!(starved.add(task.clone(), progress, now, at(100)).is_none());
                assert!(starved.add(task, progress, now, at(100)).is_some());
            }
        };
        let due = |starved: &mut Starved<u32>, progress, now, cached| {
            let mut woken = Vec::new();
            starved.take_due(progress, now, |&page| Some(page) == cached, &mut woken);
            woken.len()
        };
        add(&mut starved, 1000, 7, at(0));
        assert_eq!((due(&mut starved, 7, at(1), None), starved.alarm()), (0, Some(at(100))));
        assert_eq!(due(&mut starved, 8, at(1), None), 4);

        // One of them finds the pool full again, so the rest sleep on, but for one whose page came.
        add(&mut starved, 1, 8, at(1));
        assert!(starved.alarm() < Some(at(2)));
        assert_eq!((due(&mut starved, 8, at(2), Some(500)), starved.alarm()), (1, Some(at(100))));

        // The next few are never polled.
        assert_eq!(due(&mut starved, 9, at(2), None), 4);
        assert_eq!((due(&mut starved, 9, at(3), None), starved.alarm()), (992, None));

        add(&mut starved, 100, 9, at(3));
        assert_eq!(due(&mut starved, 9, at(100), None), 100);
    }
}
