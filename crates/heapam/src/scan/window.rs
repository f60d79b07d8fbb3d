//! The batches that an index scan holds, and the page ids that they give its read stream.
//!
//! ```text
//!   sides[Backward]      current       sides[Forward]
//!   [ .. ][ .. ]        [ ..x.. ]      [ .. ][ ..p.. ][ .. ]      x: the consumer
//!   kept for a turn                    read ahead                 p: the plan
//! ```
//!
//! 1. Entries are numbered across batches, so that any two can be compared.
//! 2. The plan gives the stream the runs that the consumer will enter, in the same order.
//! 3. Look-ahead asks for another batch only in proportion to what has been consumed, and never
//!    waits for one. An index-only scan that finds no page to read therefore stops hunting.
//! 4. An error that look-ahead meets is kept until the consumer gets there. It is reported once,
//!    and the next call asks the source again.

use std::collections::VecDeque;
use std::task::{Poll, Waker, ready};

use bufmgr::{Access, File, PageId, ReadStats};
use read_stream::{Forecast, Next, Source, Urgency, Waiter};

use super::map_reader::MapReader;
use super::runs::{MAX_BATCH_ENTRIES, Runs};
use super::source::unwilling_source;
use crate::{BatchRequest, Direction, Error, ScanOptions, Supply, Tid, TidBatch, TidSource};

/// Batches start small, so that a scan that stops early has decoded little, and grow by `GROWTH`.
const FIRST_BATCH_ENTRIES: usize = 16;
/// Also how many entries look-ahead may hold for each that has been consumed since it started.
const GROWTH: usize = 4;
/// What look-ahead may hold before anything has been consumed.
const FREE_ENTRIES: i64 = 128;
/// Bounds look-ahead's memory, to a few tens of MiB.
const MAX_BATCHES_AHEAD: usize = 2048;
/// Batches kept behind the consumer, so that a turn or a near mark costs no read.
const BATCHES_BEHIND: usize = 2;

#[derive(Default)]
pub(super) struct Held<B> {
    pub batch: B,
    pub runs: Runs,
    /// Neighbours have consecutive serial numbers.
    serial: i64,
    /// The number of its entry 0.
    pub base: i64,
}

/// The batches on one side of the current one, nearest first, and what is known of the rest.
struct Side<B> {
    batches: VecDeque<Box<Held<B>>>,
    beyond: Beyond<B>,
}

enum Beyond<B> {
    Unknown,
    /// The source has given this batch, which is waiting for the visibility map.
    Unfinished(Box<Held<B>>),
    End,
    Failed(Error),
}

impl<B> Beyond<B> {
    /// What is known once a request of this urgency has brought no batch.
    fn after(supply: &Poll<Result<Supply, Error>>, urgency: Urgency) -> Self {
        match supply {
            Poll::Ready(Ok(Supply::End)) => Beyond::End,
            Poll::Ready(Err(error)) if urgency == Urgency::Ahead => Beyond::Failed(error.clone()),
            _ => Beyond::Unknown,
        }
    }
}

/// A visit to a run: the entry at which the consumer enters it, and which way it is going.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Visit {
    entry: i64,
    direction: Direction,
}

/// The next run to give the stream.
#[derive(Clone, Copy)]
struct Plan {
    direction: Direction,
    serial: i64,
    run: isize,
    /// The entry at which look-ahead started.
    origin: i64,
}

pub(super) struct Window<A: Access, S: TidSource> {
    pub source: S,
    pub file_start: PageId<A>,
    /// For an index-only scan of a heap that has a visibility map.
    map: Option<MapReader<A>>,
    /// A serializable scan tells its hook of each page that it skips.
    keeps_skipped_pages: bool,
    pub current: Box<Held<S::Batch>>,
    /// False while `current` is only a placeholder.
    started: bool,
    sides: [Side<S::Batch>; 2],
    /// The serial number of the marked batch, and the batch itself once it has left the window.
    marked: Option<i64>,
    set_aside: Option<Box<Held<S::Batch>>>,
    #[allow(clippy::vec_box, reason = "batches move between queues as pointers")]
    spare: Vec<Box<Held<S::Batch>>>,
    /// Entries of `current` that were found dead.
    dead: Vec<Tid>,
    batch_entries: usize,
    limit_hint: Option<i64>,
    reads_ahead: bool,
    /// None until the stream first looks ahead, and once the batches that it was on may be gone.
    plan: Option<Plan>,
    /// The entry at which the consumer last asked the stream for a page.
    consumer: i64,
}

impl<A: Access, S: TidSource> Window<A, S> {
    pub fn new(source: S, file: &File<A>, map: Option<&File<A>>, options: &ScanOptions) -> Self {
        let mut window = Window {
            source,
            file_start: file.page(0),
            map: map.map(MapReader::new),
            keeps_skipped_pages: options.serializable.is_some(),
            current: Box::default(),
            started: false,
            sides: [(); 2].map(|()| Side { batches: VecDeque::new(), beyond: Beyond::Unknown }),
            marked: None,
            set_aside: None,
            spare: Vec::new(),
            dead: Vec::new(),
            batch_entries: 0,
            limit_hint: options.limit_hint.map(|rows| rows.clamp(1, u32::MAX.into()) as i64),
            reads_ahead: options.reads_ahead(),
            plan: None,
            consumer: 0,
        };
        window.restart();
        window
    }

    /// Goes back to before the first batch, and forgets the mark.
    pub fn restart(&mut self) {
        self.report_dead();
        self.forget_mark();
        self.drop_sides();
        self.started = false;
        self.current.runs.fill(&[]);
        self.batch_entries = self
            .limit_hint
            .map_or(FIRST_BATCH_ENTRIES, |rows| MAX_BATCH_ENTRIES.min(rows as usize));
    }

    /// The current batch's tuple ids.
    #[inline(always)]
    pub fn tids(&self) -> &[Tid] {
        if self.started { self.current.batch.tids() } else { &[] }
    }

    pub fn stats(&self) -> ReadStats {
        self.source.stats() + self.map.as_ref().map(MapReader::stats).unwrap_or_default()
    }

    /// Makes the next batch in `direction` the current one, if there is one.
    pub fn step(&mut self, direction: Direction, waiter: Waiter<'_>) -> Poll<Result<bool, Error>> {
        self.plan.take_if(|plan| plan.direction != direction);
        if self.sides[direction as usize].batches.is_empty() {
            match ready!(self.extend(direction, Urgency::Now, waiter))? {
                Supply::Batch => {}
                Supply::NotYet => return Poll::Ready(Err(unwilling_source())),
                Supply::End => return Poll::Ready(Ok(false)),
            }
        }
        self.shift(direction);
        let behind = &mut self.sides[direction.reversed() as usize];
        let kept = match std::mem::replace(&mut self.started, true) {
            false => 0,
            true if direction == Direction::Backward && self.source.is_forward_only() => usize::MAX,
            true => BATCHES_BEHIND,
        };
        for held in behind.batches.drain(kept.min(behind.batches.len())..) {
            behind.beyond = Beyond::Unknown;
            if self.marked == Some(held.serial) && self.set_aside.is_none() {
                self.set_aside = Some(held);
            } else {
                self.spare.push(held);
            }
        }
        Poll::Ready(Ok(true))
    }

    /// Keeps the current batch for [`restore`](Self::restore).
    pub fn mark(&mut self) {
        self.forget_mark();
        self.marked = self.started.then_some(self.current.serial);
    }

    /// Makes the marked batch current.
    pub fn restore(&mut self) {
        let Some(marked) = self.marked else { return self.restart() };
        if let Some(held) = self.set_aside.take() {
            self.report_dead();
            self.drop_sides();
            self.spare.push(std::mem::replace(&mut self.current, held));
            return;
        }
        while self.current.serial != marked {
            let is_ahead = marked > self.current.serial;
            self.shift(if is_ahead { Direction::Forward } else { Direction::Backward });
        }
    }

    /// Notes a dead entry of the current batch. The source hears of it when the batch is left.
    pub fn note_dead(&mut self, tid: Tid) {
        // A cursor that goes to and fro within one batch must not grow the list for ever.
        if self.dead.len() >= self.tids().len() {
            self.report_dead();
        }
        self.dead.push(tid);
    }

    /// Notes that the consumer is entering `run` of the current batch.
    #[inline]
    pub fn arrive_at(&mut self, run: isize, direction: Direction) -> Visit {
        self.consumer = self.current.base + self.current.runs.entrance(run, direction) as i64;
        Visit { entry: self.consumer, direction }
    }

    fn shift(&mut self, direction: Direction) {
        self.report_dead();
        let next = self.sides[direction as usize].batches.pop_front().expect("the batch is held");
        let left = std::mem::replace(&mut self.current, next);
        self.sides[direction.reversed() as usize].batches.push_front(left);
    }

    fn report_dead(&mut self) {
        if !self.dead.is_empty() {
            self.source.report_dead(&self.current.batch, &self.dead);
            self.dead.clear();
        }
    }

    fn forget_mark(&mut self) {
        self.marked = None;
        self.spare.extend(self.set_aside.take());
    }

    fn drop_sides(&mut self) {
        self.plan = None;
        for side in &mut self.sides {
            self.spare.extend(side.batches.drain(..));
            side.beyond = Beyond::Unknown;
        }
    }

    /// Adds a batch at the far end of one side.
    fn extend(
        &mut self,
        direction: Direction,
        urgency: Urgency,
        waiter: Waiter<'_>,
    ) -> Poll<Result<Supply, Error>> {
        let side = &mut self.sides[direction as usize];
        let last = side.batches.back().unwrap_or(&self.current);
        let after = self.started.then_some(&last.batch);
        let mut held = match std::mem::replace(&mut side.beyond, Beyond::Unknown) {
            Beyond::Unfinished(held) => held,
            Beyond::Unknown => {
                let mut held = self.spare.pop().unwrap_or_default();
                let request =
                    BatchRequest { after, direction, urgency, entries: self.batch_entries };
                let supply = self.source.read_batch_with(request, &mut held.batch, waiter);
                if !matches!(supply, Poll::Ready(Ok(Supply::Batch))) {
                    self.spare.push(held);
                    side.beyond = Beyond::after(&supply, urgency);
                    return supply;
                }
                held.runs.fill(held.batch.tids());
                held
            }
            Beyond::End => {
                side.beyond = Beyond::End;
                return Poll::Ready(Ok(Supply::End));
            }
            Beyond::Failed(error) => {
                let supply = Poll::Ready(Err(error));
                side.beyond = Beyond::after(&supply, urgency);
                return supply;
            }
        };
        if let Some(map) = &mut self.map {
            let skipped = map.skip_all_visible(&mut held.runs, waiter);
            if !matches!(skipped, Poll::Ready(Ok(()))) {
                side.beyond = Beyond::Unfinished(held);
                return skipped.map_ok(|()| Supply::NotYet);
            }
            if !self.keeps_skipped_pages {
                held.runs.join_skipped();
            }
        }
        held.serial = last.serial + direction.step() as i64;
        held.base = match direction {
            Direction::Forward => after.map_or(0, |_| last.base + last.runs.weight()),
            Direction::Backward => after.map_or(0, |_| last.base) - held.runs.weight(),
        };
        side.batches.push_back(held);
        self.batch_entries = MAX_BATCH_ENTRIES.min(self.batch_entries * GROWTH);
        Poll::Ready(Ok(Supply::Batch))
    }

    /// Whether `entry` lies past the hinted limit, which the consumer has not passed.
    #[inline]
    fn is_past_hint(&self, entry: i64) -> bool {
        // Entries are numbered 0, 1, .. going forward and −1, −2, .. going backward.
        let past = |entry: i64, hint: i64| entry >= hint || entry < -hint;
        self.limit_hint.is_some_and(|hint| past(entry, hint) && !past(self.consumer, hint))
    }

    /// Whether look-ahead, having planned all of `last`, may ask for another batch.
    fn may_extend(&self, last: &Held<S::Batch>, Plan { direction, origin, .. }: Plan) -> bool {
        let next = match direction {
            Direction::Forward => last.base + last.runs.weight(),
            Direction::Backward => last.base - 1,
        };
        let consumed = (self.consumer - origin).abs();
        (next - self.consumer).abs() < FREE_ENTRIES + GROWTH as i64 * consumed
            && self.sides[direction as usize].batches.len() < MAX_BATCHES_AHEAD
            && !self.is_past_hint(next)
    }

    /// Moves `plan` past the next run that needs its page.
    #[inline]
    fn foretell(&mut self, plan: &mut Plan) -> Next<Visit, A> {
        let direction = plan.direction;
        loop {
            let ahead = &self.sides[direction as usize].batches;
            let distance = (plan.serial - self.current.serial) as isize * direction.step();
            let held = match distance {
                // The consumer has overtaken the plan, over runs that needed no page.
                ..0 => {
                    plan.serial = self.current.serial;
                    plan.run = self.current.runs.first(direction);
                    &self.current
                }
                0 => &self.current,
                _ => &ahead[distance as usize - 1],
            };
            while let Some(run) = held.runs.get(plan.run) {
                let entry = held.base + held.runs.entrance(plan.run, direction) as i64;
                if self.is_past_hint(entry) {
                    return Next::NotYet;
                }
                plan.run += direction.step();
                if !run.skipped {
                    let page = self.file_start.with_block(run.block.into());
                    return Next::Page(page, Visit { entry, direction });
                }
            }
            if let Some(next) = ahead.get(distance.max(0) as usize) {
                (plan.serial, plan.run) = (next.serial, next.runs.first(direction));
            } else if !self.may_extend(held, *plan) {
                return Next::NotYet;
            } else {
                // Nobody waits for this batch, so nobody need be woken.
                match self.extend(direction, Urgency::Ahead, Waiter::Task(Waker::noop())) {
                    Poll::Ready(Ok(Supply::Batch)) => {}
                    Poll::Ready(Ok(Supply::NotYet)) => return Next::NotYet,
                    Poll::Ready(Ok(Supply::End) | Err(_)) => return Next::Finished,
                    Poll::Pending => {
                        self.stop_waiting();
                        return Next::NotYet;
                    }
                }
            }
        }
    }
}

impl<A: Access, S: TidSource> Source for Window<A, S> {
    type Access = A;
    type Payload = Visit;
    type Error = bufmgr::Error;

    #[inline]
    fn next(&mut self, _: Urgency) -> Result<Next<Visit, A>, bufmgr::Error> {
        let Some(mut plan) = self.plan else { return Ok(Next::Finished) };
        let next = self.foretell(&mut plan);
        self.plan = Some(plan);
        Ok(next)
    }

    fn stop_waiting(&mut self) {
        self.source.stop_waiting();
        self.map.iter_mut().for_each(MapReader::stop_waiting);
    }
}

impl<A: Access, S: TidSource> Forecast for Window<A, S> {
    fn resume_after(&mut self, &Visit { entry, direction }: &Visit) -> bool {
        let Held { runs, serial, base, .. } = &*self.current;
        let run = runs.find((entry - base) as isize) + direction.step();
        let earlier = self.plan.filter(|plan| plan.direction == direction);
        let origin = earlier.map_or(entry, |plan| plan.origin);
        self.plan = Some(Plan { direction, serial: *serial, run, origin });
        self.reads_ahead
    }
}

impl<A: Access, S: TidSource> Drop for Window<A, S> {
    fn drop(&mut self) {
        self.report_dead();
    }
}
