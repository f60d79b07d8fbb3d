//! Tasks that wait for any frame to come free.
//!
//! Waking them all for each frame would cost the square of their number. So progress wakes a few,
//! and those that get frames make more progress. If they do not, and none of them has found the
//! pool full again either, then frames may be lying idle, and after a pause all are woken.

use std::{
    collections::BTreeMap,
    task::Waker,
    time::{Duration, Instant},
};

const WOKEN_TOGETHER: usize = 4;
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Starved {
    /// By deadline, and then by arrival.
    tasks: BTreeMap<(Instant, u64), Waker>,
    arrivals: u64,
    /// The latest count of progress at which one of them found no frame.
    full_at: u64,
    /// When to wake those that were passed over.
    pause_ends: Option<Instant>,
}

impl Starved {
    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Adds a task that found no frame at the current count of `progress`. It gives the waker
    /// back if the task is only polling again, for the caller to drop outside the lock.
    pub(super) fn add(&mut self, waker: Waker, progress: u64, deadline: Instant) -> Option<Waker> {
        let is_repeat = self.full_at == progress
            && self.tasks.last_key_value().is_some_and(|(&(its_deadline, _), last)| {
                last.will_wake(&waker) && its_deadline <= deadline
            });
        (self.full_at, self.pause_ends) = (progress, None);
        if is_repeat {
            return Some(waker);
        }
        self.arrivals += 1;
        self.tasks.insert((deadline, self.arrivals), waker)
    }

    /// When [`take_due`](Self::take_due) must be called, even without progress.
    pub(super) fn alarm(&self) -> Option<Instant> {
        let (deadline, _) = *self.tasks.first_key_value()?.0;
        Some(self.pause_ends.map_or(deadline, |ends| ends.min(deadline)))
    }

    /// Moves to `woken` the tasks that should try again.
    pub(super) fn take_due(&mut self, progress: u64, now: Instant, woken: &mut Vec<Waker>) {
        let mut turns = match self.pause_ends {
            _ if progress == self.full_at => 0,
            Some(ends) if now >= ends => usize::MAX,
            _ => WOKEN_TOGETHER,
        };
        while let Some(task) = self.tasks.first_entry()
            && (turns > 0 || now >= task.key().0)
        {
            woken.push(task.remove());
            turns = turns.saturating_sub(1);
        }
        self.pause_ends = (progress != self.full_at && !self.is_empty()).then(|| now + PAUSE);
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
        let deadline = start + 100 * PAUSE;
        let add = |starved: &mut Starved, tasks, progress| {
            for _ in 0..tasks {
                let waker = Waker::from(Arc::new(Task));
                assert!(starved.add(waker.clone(), progress, deadline).is_none());
                assert!(starved.add(waker, progress, deadline).is_some());
            }
        };
        let due = |starved: &mut Starved, progress, now| {
            let mut woken = Vec::new();
            starved.take_due(progress, now, &mut woken);
            woken.len()
        };
        add(&mut starved, 1000, 7);
        assert_eq!((due(&mut starved, 7, start), starved.alarm()), (0, Some(deadline)));
        assert_eq!((due(&mut starved, 8, start), starved.alarm()), (4, Some(start + PAUSE)));

        // One of them finds the pool full again, so the rest sleep on.
        add(&mut starved, 1, 8);
        assert_eq!((due(&mut starved, 8, start + PAUSE), starved.alarm()), (0, Some(deadline)));

        // The next few are never polled.
        assert_eq!(due(&mut starved, 9, start + PAUSE), 4);
        assert_eq!((due(&mut starved, 9, start + 2 * PAUSE), starved.alarm()), (993, None));

        add(&mut starved, 100, 9);
        assert_eq!(due(&mut starved, 9, deadline), 100);
    }
}
