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

use bufmgr::{Access, File, PageId, ReadStats};
use read_stream::{Next, Source, Urgency};

use super::runs::{MAX_BATCH_ENTRIES, MapReader, Runs};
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
    beyond: Beyond,
}

enum Beyond {
    Unknown,
    End,
    Failed(Error),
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
    plan: Plan,
    /// The entry at which the consumer last asked the stream for a page.
    pub consumer: i64,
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
            plan: Plan { direction: Direction::Forward, serial: 0, run: 0, origin: 0 },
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
        self.source.stats() + self.map.as_ref().map(|map| map.client.stats()).unwrap_or_default()
    }

    /// Makes the next batch in `direction` the current one, if there is one.
    pub fn step(&mut self, direction: Direction) -> Result<bool, Error> {
        if self.sides[direction as usize].batches.is_empty() {
            match self.extend(direction, Urgency::Now)? {
                Supply::Batch => {}
                Supply::NotYet => return Err(unwilling_source()),
                Supply::End => return Ok(false),
            }
        }
        self.shift(direction);
        let behind = &mut self.sides[direction.reversed() as usize];
        let kept = if std::mem::replace(&mut self.started, true) { BATCHES_BEHIND } else { 0 };
        for held in behind.batches.drain(kept.min(behind.batches.len())..) {
            behind.beyond = Beyond::Unknown;
            if self.marked == Some(held.serial) && self.set_aside.is_none() {
                self.set_aside = Some(held);
            } else {
                self.spare.push(held);
            }
        }
        Ok(true)
    }

    /// Keeps the current batch for [`restore`](Self::restore).
    pub fn mark(&mut self) {
        self.forget_mark();
        self.marked = self.started.then_some(self.current.serial);
    }

    /// Makes the marked batch current. Says whether the window is otherwise as it was.
    pub fn restore(&mut self) -> bool {
        let Some(marked) = self.marked else {
            self.restart();
            return false;
        };
        if let Some(held) = self.set_aside.take() {
            self.report_dead();
            self.drop_sides();
            self.spare.push(std::mem::replace(&mut self.current, held));
            return false;
        }
        while self.current.serial != marked {
            let is_ahead = marked > self.current.serial;
            self.shift(if is_ahead { Direction::Forward } else { Direction::Backward });
        }
        true
    }

    /// Notes a dead entry of the current batch. The source hears of it when the batch is left.
    pub fn note_dead(&mut self, tid: Tid) {
        // A cursor that goes to and fro within one batch must not grow the list for ever.
        if self.dead.len() >= self.tids().len() {
            self.report_dead();
        }
        self.dead.push(tid);
    }

    /// Starts the plan at `run` of the current batch.
    pub fn plan_from(&mut self, run: isize, direction: Direction) {
        let origin = self.current.base + self.current.runs.entrance(run, direction) as i64;
        self.plan = Plan { direction, serial: self.current.serial, run, origin };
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
        for side in &mut self.sides {
            self.spare.extend(side.batches.drain(..));
            side.beyond = Beyond::Unknown;
        }
    }

    /// Adds a batch at the far end of one side.
    fn extend(&mut self, direction: Direction, urgency: Urgency) -> Result<Supply, Error> {
        let side = &mut self.sides[direction as usize];
        match &side.beyond {
            Beyond::Unknown => {}
            Beyond::End => return Ok(Supply::End),
            Beyond::Failed(error) => {
                let error = error.clone();
                if urgency == Urgency::Now {
                    side.beyond = Beyond::Unknown;
                }
                return Err(error);
            }
        }
        let last = side.batches.back().unwrap_or(&self.current);
        let mut held = self.spare.pop().unwrap_or_default();
        let after = self.started.then_some(&last.batch);
        let request = BatchRequest { after, direction, urgency, entries: self.batch_entries };
        let supply = self.source.read_batch(request, &mut held.batch).and_then(|supply| {
            if supply == Supply::Batch {
                held.runs.fill(held.batch.tids());
                if let Some(map) = &mut self.map {
                    held.runs.skip_all_visible(map)?;
                    if !self.keeps_skipped_pages {
                        held.runs.join_skipped();
                    }
                }
            }
            Ok(supply)
        });
        match &supply {
            Ok(Supply::Batch) => {
                held.serial = last.serial + direction.step() as i64;
                held.base = match direction {
                    Direction::Forward => after.map_or(0, |_| last.base + last.runs.weight()),
                    Direction::Backward => after.map_or(0, |_| last.base) - held.runs.weight(),
                };
                side.batches.push_back(held);
                self.batch_entries = MAX_BATCH_ENTRIES.min(self.batch_entries * GROWTH);
                return supply;
            }
            Ok(Supply::NotYet) => {}
            Ok(Supply::End) => side.beyond = Beyond::End,
            Err(_) if urgency == Urgency::Now => {}
            Err(error) => side.beyond = Beyond::Failed(error.clone()),
        }
        self.spare.push(held);
        supply
    }

    /// Whether `entry` lies past the hinted limit, which the consumer has not passed.
    #[inline]
    fn is_past_hint(&self, entry: i64) -> bool {
        // Entries are numbered 0, 1, .. going forward and −1, −2, .. going backward.
        let past = |entry: i64, hint: i64| entry >= hint || entry < -hint;
        self.limit_hint.is_some_and(|hint| past(entry, hint) && !past(self.consumer, hint))
    }

    /// Whether look-ahead, having planned all of `last`, may ask for another batch.
    fn may_extend(&self, last: &Held<S::Batch>) -> bool {
        let Plan { direction, origin, .. } = self.plan;
        let next = match direction {
            Direction::Forward => last.base + last.runs.weight(),
            Direction::Backward => last.base - 1,
        };
        let consumed = (self.consumer - origin).abs();
        (next - self.consumer).abs() < FREE_ENTRIES + GROWTH as i64 * consumed
            && self.sides[direction as usize].batches.len() < MAX_BATCHES_AHEAD
            && !self.is_past_hint(next)
    }
}

impl<A: Access, S: TidSource> Source for Window<A, S> {
    type Access = A;
    /// The entry at which the consumer will enter the run.
    type Payload = i64;
    type Error = bufmgr::Error;

    #[inline]
    fn next(&mut self, _: Urgency) -> Result<Next<i64, A>, bufmgr::Error> {
        let direction = self.plan.direction;
        loop {
            let ahead = &self.sides[direction as usize].batches;
            let distance = (self.plan.serial - self.current.serial) as isize * direction.step();
            let held = match distance {
                // The consumer has overtaken the plan, over runs that needed no page.
                ..0 => {
                    self.plan.serial = self.current.serial;
                    self.plan.run = self.current.runs.first(direction);
                    &self.current
                }
                0 => &self.current,
                _ => &ahead[distance as usize - 1],
            };
            while let Some(run) = held.runs.get(self.plan.run) {
                let entry = held.base + held.runs.entrance(self.plan.run, direction) as i64;
                if self.is_past_hint(entry) {
                    return Ok(Next::NotYet);
                }
                self.plan.run += direction.step();
                if !run.skipped {
                    return Ok(Next::Page(self.file_start.with_block(run.block.into()), entry));
                }
            }
            if let Some(next) = ahead.get(distance.max(0) as usize) {
                (self.plan.serial, self.plan.run) = (next.serial, next.runs.first(direction));
            } else if !self.may_extend(held) {
                return Ok(Next::NotYet);
            } else {
                match self.extend(direction, Urgency::Ahead) {
                    Ok(Supply::Batch) => {}
                    Ok(Supply::NotYet) => return Ok(Next::NotYet),
                    Ok(Supply::End) | Err(_) => return Ok(Next::Finished),
                }
            }
        }
    }
}

impl<A: Access, S: TidSource> Drop for Window<A, S> {
    fn drop(&mut self) {
        self.report_dead();
    }
}
