//! A miss that has found no frame: whether it waits, takes a hot page's, or gives up.
//!
//! 1. It has dirty pages cleaned in the background, and waits in line.
//! 2. A running thread gets to a released frame sooner than one that must be woken. So once a
//!    waiter has lost its turn twice, new misses join the line instead of trying first.
//! 3. It gives up when nothing has happened for `pin_timeout`. I/O that will free a frame is waited
//!    for however slow it is, and so is a line that moves.

use std::time::{Duration, Instant};

use crate::{
    directory::Shortage,
    error::{Error, Result},
    layers::Layers,
    write_back::Demand,
};

/// A log hook may be slow, and frames may come free and go to others. In those cases a pin waits
/// this many times `pin_timeout`.
const PATIENCE_WHILE_FRAMES_MOVE: u32 = 30;
/// Rule 2: the first try and two turns.
const TRIES_BEFORE_OVERDUE: u32 = 3;
/// Rule 2 lapses after this part of `pin_timeout`, since a task may never be polled again.
const TIMEOUTS_PER_PRECEDENCE: u32 = 100;
/// Nor does it last longer than this, however patient pins are. Loom's clock never runs out.
const LONGEST_PRECEDENCE: Duration =
    if cfg!(loom) { Duration::MAX } else { Duration::from_millis(10) };

/// What to do about a shortage.
pub(super) enum Verdict {
    LookAgain,
    /// Try with `Need::LastResort`, and if that fails ask [`Starved::deadline`].
    TakeAnything,
    /// Ask [`Starved::deadline`].
    Wait,
}

/// The story so far of finding no frame.
pub(super) struct Starved {
    since: Instant,
    /// When I/O or the line was last seen to move, and how many had been served by then.
    last_progress: Instant,
    served: u64,
    /// The last count of releases seen, and when it changed.
    releases: u64,
    last_release: Instant,
    /// How many of eviction's writes had failed before.
    write_failures: u64,
    tries: u32,
}

impl Starved {
    /// For a miss that finds no frame when the count of releases stands at `seen`.
    pub(super) fn new(layers: &Layers, seen: u64) -> Self {
        let now = Instant::now();
        Self {
            since: now,
            last_progress: now,
            served: layers.line.served(),
            releases: seen,
            last_release: now,
            write_failures: layers.writer.setbacks.failures().count,
            tries: 0,
        }
    }

    /// Rule 2, for a new miss: until when it should wait in line, if it should.
    #[inline]
    pub(super) fn gives_way_until(layers: &Layers) -> Option<Instant> {
        let left_ns = layers.line.precedence_left_ns(|| layers.io().now_ns())?;
        // A hook's own round may be what the line is waiting for.
        (!layers.writer.is_in_hook()).then(|| Instant::now() + Duration::from_nanos(left_ns))
    }

    /// Takes note of one more try in vain, and has pages cleaned if that would help.
    pub(super) fn judge(
        &mut self,
        layers: &Layers,
        shortage: Shortage,
        seen: u64,
        is_thread: bool,
    ) -> Verdict {
        let (Layers { cache, writer, cleaner, line, .. }, now) = (layers, Instant::now());
        if self.releases != seen {
            (self.releases, self.last_release) = (seen, now);
        }
        self.tries += 1;
        if self.tries >= TRIES_BEFORE_OVERDUE && shortage != Shortage::Dirty {
            let lasts = (layers.pin_timeout / TIMEOUTS_PER_PRECEDENCE).min(LONGEST_PRECEDENCE);
            line.take_precedence_until(
                layers.io().now_ns().saturating_add(lasts.as_nanos() as u64),
            );
        }
        let demand = match shortage {
            Shortage::Dirty => Demand::Short,
            _ if writer.setbacks.is_any() && self.failure(layers).is_none() => Demand::Desperate,
            Shortage::Held | Shortage::Loading => return Verdict::Wait,
        };
        // A hook's round has pages that will not be clean before the hook returns.
        let is_cleaning = if is_thread && writer.is_in_hook() && !pagestore::may_be_completing() {
            cleaner.clean(demand) || cache.counters.has_transfers_in_flight()
        } else {
            cleaner.clean_in_background(demand);
            true
        };
        if demand == Demand::Desperate {
            Verdict::Wait
        } else if now >= self.since + layers.pin_timeout {
            Verdict::TakeAnything
        } else if is_cleaning {
            Verdict::Wait
        } else if cache.waiting.releases() != seen {
            // The transfers that stood in the way have just ended.
            Verdict::LookAgain
        } else {
            Verdict::TakeAnything
        }
    }

    /// Why a write for eviction has failed since it began to wait, if one has.
    fn failure(&self, layers: &Layers) -> Option<Error> {
        let failures = layers.writer.setbacks.failures();
        failures.last.filter(|_| failures.count > self.write_failures)
    }

    /// Rule 3: when to look again at the latest, or why to give up.
    pub(super) fn deadline(&mut self, layers: &Layers, shortage: Shortage) -> Result<Instant> {
        let (Layers { cache, writer, line, .. }, now) = (layers, Instant::now());
        let (timeout, has_transfers) =
            (layers.pin_timeout, cache.counters.has_transfers_in_flight());
        let is_moving = std::mem::replace(&mut self.served, line.served()) != self.served;
        if is_moving || (has_transfers && shortage != Shortage::Held) {
            (self.last_progress, self.last_release) = (now, now);
        }
        // If something has come free since the try, the next may yet succeed.
        if shortage == Shortage::Held
            && writer.setbacks.is_any()
            && cache.waiting.releases() == self.releases
            && writer.is_idle()
            && let Some(failure) = self.failure(layers)
        {
            return Err(failure);
        }
        let longest = timeout * PATIENCE_WHILE_FRAMES_MOVE;
        let patience = if shortage == Shortage::Held && !has_transfers { timeout } else { longest };
        let deadline = (self.last_release + patience).min(self.last_progress + longest);
        if now >= deadline {
            let exhausted =
                Error::Exhausted { frames: cache.frames().len(), waited: now - self.since };
            return Err(self.failure(layers).unwrap_or(exhausted));
        }
        Ok(deadline.min(now + timeout))
    }

    /// It will not come back.
    pub(super) fn give_up(self, layers: &Layers) {
        if self.tries >= TRIES_BEFORE_OVERDUE && !layers.io().is_forked() {
            layers.line.end_precedence();
            // A miss may be about to give way to this one.
            layers.cache.waiting.note_release();
        }
    }

    /// It has got its frame, and has left the queue.
    pub(super) fn leave_line(self, layers: &Layers) {
        layers.line.note_served();
        self.give_up(layers);
    }
}
