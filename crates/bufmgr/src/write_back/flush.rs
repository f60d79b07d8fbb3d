//! Writing pages because the user asked.

use std::{collections::VecDeque, time::Duration};

use pagestore::{Direction, Flow, Priority};

use super::{
    round::{Added, Overflow, Progress, Round},
    turn::Turn,
    writer::Writer,
};
use crate::{
    error::{Error, Result},
    files::OpenFile,
    frame::{Awaited, Latch},
    sync::{Arc, Mutex, lock},
    waiting::Obstacle,
};

/// Far longer than most latches are held. It doubles each time that it is not enough.
const FIRST_PATIENCE: Duration = Duration::from_millis(100);

/// What a flush does about a page that is latched for writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Latched {
    Await,
    /// The latch may be the flushing thread's own.
    Skip,
}

/// One flush of one file.
struct Flush<'a> {
    writer: &'a Arc<Writer>,
    file: &'a OpenFile,
    latched: Latched,
    flow: Flow,
    progress: Arc<Mutex<Progress>>,
    /// The sorted blocks of this pass, and how many of them it has come to.
    blocks: Vec<u64>,
    issued: usize,
    /// Those that were being changed or written, and are left for the next pass.
    busy: Vec<u64>,
    /// The block whose writer it last waited for.
    awaited: Option<u64>,
    /// How long it will wait for its next [`Turn`].
    patience: Duration,
    /// Where its next image goes if there is no room.
    overflow: Overflow,
    /// What has kept it from going on.
    failure: Option<Error>,
}

fn dirty_blocks(file: &OpenFile) -> Vec<u64> {
    lock(&file.dirty).iter().copied().collect()
}

/// Writes every dirty page of `file`, and gives its store the file's length.
pub(crate) fn flush_file(
    writer: &Arc<Writer>,
    file: &OpenFile,
    latched: Latched,
    priority: Option<Priority>,
) -> Result<()> {
    flush_blocks(writer, file, dirty_blocks(file), latched, priority)?;
    file.grow(u64::MAX)
}

/// Writes those of the sorted `blocks` that are dirty. With no `priority`, a flush that would fit
/// in one request is taken for a commit, and is urgent.
pub(crate) fn flush_blocks(
    writer: &Arc<Writer>,
    file: &OpenFile,
    blocks: Vec<u64>,
    latched: Latched,
    priority: Option<Priority>,
) -> Result<()> {
    let is_short = blocks.len() <= writer.cache.frames().longest_request();
    let priority = priority.unwrap_or(if is_short { Priority::Urgent } else { Priority::Normal });
    let mut flush = Flush::new(writer, file, blocks, latched, Flow::new(priority).on_this_thread());
    while flush.step() {}
    flush.finish()
}

/// Writes every dirty page of all `files`, as one flow, and gives each file's outcome. They take
/// turns a round at a time, and none waits for another's writes to end.
pub(crate) fn flush_files(
    writer: &Arc<Writer>,
    files: &[&OpenFile],
    priority: Priority,
) -> Vec<Result<()>> {
    let flow = Flow::new(priority).on_this_thread();
    let new = |&file| Flush::new(writer, file, dirty_blocks(file), Latched::Await, flow);
    let mut flushes: Vec<_> = files.iter().map(new).collect();
    let mut turns: VecDeque<_> = flushes.iter_mut().collect();
    while let Some(flush) = turns.pop_front() {
        if flush.has_blocks_in_this_pass() && flush.step() {
            turns.push_back(flush);
        }
    }
    // What is left was busy, and is waited for only now that the rest is on its way.
    flushes.iter_mut().for_each(|flush| while flush.step() {});
    flushes.into_iter().map(Flush::finish).collect()
}

impl<'a> Flush<'a> {
    /// It will see to it that each of the sorted `blocks` is clean, or has been written from an
    /// image taken after this call. It goes on past a failed write.
    fn new(
        writer: &'a Arc<Writer>,
        file: &'a OpenFile,
        blocks: Vec<u64>,
        latched: Latched,
        flow: Flow,
    ) -> Self {
        // An urgent flush does not wait for room that a checkpoint has taken.
        let is_short_and_urgent =
            flow.priority() == Priority::Urgent && blocks.len() <= writer.staging.round_pages();
        Self {
            writer,
            file,
            latched,
            flow,
            progress: Arc::default(),
            blocks,
            issued: 0,
            busy: Vec::new(),
            awaited: None,
            patience: FIRST_PATIENCE,
            overflow: if is_short_and_urgent { Overflow::NewMemory } else { Overflow::Nowhere },
            failure: file.check_usable().and_then(|()| file.check_not_in_hook()).err(),
        }
    }

    fn has_blocks_in_this_pass(&self) -> bool {
        self.issued < self.blocks.len()
    }

    /// Issues a round, or waits until it may. False if there is nothing more to issue.
    fn step(&mut self) -> bool {
        if self.failure.is_some() {
            return false;
        }
        if self.has_blocks_in_this_pass() {
            self.failure = self.issue_round(None).err();
            return true;
        }
        (self.blocks, self.issued) = (std::mem::take(&mut self.busy), 0);
        let Some(&first) = self.blocks.first() else { return false };
        self.await_busy(first);
        true
    }

    /// Waits for whatever kept `first`, the first block of this pass, from being written.
    fn await_busy(&mut self, first: u64) {
        let (cache, key) = (&*self.writer.cache, self.file.key(first));
        let Some(frame) = cache.directory.lock().find(key) else { return };
        let awaited = if self.latched == Latched::Await { Awaited::Change } else { Awaited::Write };
        self.file.hurry(first, self.flow.priority());
        let wait = || cache.block(Obstacle::Frame(frame, awaited));
        let state = cache.frames().header(frame).state();
        let awaits_writer = self.latched == Latched::Await && state.conflicts_with(Latch::Shared);
        if state.is_writing() {
            wait();
        } else if awaits_writer && self.awaited.replace(first) == Some(first) {
            // A writer has got in again before this thread woke up, and could do so for ever.
            let await_turn = || Turn::await_at(cache, frame, key, self.patience);
            let turn = cache.observer.time_latch_in_flush(await_turn);
            if turn.is_none() {
                // The next wait holds no pin, or two flushes could keep a forgotten latch alive.
                (self.awaited, self.patience) = (None, 2 * self.patience);
            }
            self.failure = self.issue_round(turn).err();
        } else {
            cache.observer.time_latch_in_flush(wait);
        }
    }

    /// Waits for its writes, and gives the first failure.
    fn finish(self) -> Result<()> {
        let cache = &self.writer.cache;
        loop {
            let seen = cache.waiting.writes_ended();
            let mut progress = lock(&self.progress);
            if progress.unfinished == 0 {
                return progress.failure.take().or(self.failure).map_or(Ok(()), Err);
            }
            drop(progress);
            cache.block(Obstacle::Writes(seen));
        }
    }

    /// Whether to begin another round. Some room is always left for cleaning, on which misses
    /// depend, and more than the usual is taken only while the device has use for it.
    fn has_room(&self) -> bool {
        let (staging, page_size) = (&self.writer.staging, self.writer.cache.frames().page_size());
        let (in_use, half) = (staging.in_use(), staging.usual() / 2);
        let device_wants_more = || {
            let mean_bytes = in_use * page_size / self.writer.writes_in_flight().max(1);
            let allowed = self.file.device.allowance(self.flow, Direction::Write, mean_bytes);
            allowed.outstanding < allowed.requests
        };
        staging.vacant() >= half && (in_use <= half || device_wants_more())
    }

    /// `turn` is that at the next block, and ends when that has been copied.
    fn issue_round(&mut self, mut turn: Option<Turn<'_>>) -> Result<()> {
        let Self { writer, file, overflow, .. } = *self;
        let waiting = &writer.cache.waiting;
        let seen = waiting.writes_ended();
        let mut is_full = overflow == Overflow::Nowhere && !self.has_room();
        let mut round = Round::new(writer, file, Some(&self.progress), self.flow);
        while self.has_blocks_in_this_pass()
            && !is_full
            && round.pages() < writer.staging.round_pages()
        {
            let added = round.add(&self.blocks[self.issued..], overflow);
            turn = None;
            match added {
                Added::Blocks(count) => self.issued += count,
                Added::NoRoom => is_full = true,
                Added::Busy(state) => {
                    let block = self.blocks[self.issued];
                    self.issued += 1;
                    if state.is_poisoned() {
                        let poisoned = Error::Poisoned { path: file.path(), block };
                        lock(&self.progress).failure.get_or_insert(poisoned);
                    } else if self.latched == Latched::Await || state.is_writing() {
                        self.busy.push(block);
                    }
                }
            }
        }
        drop(turn);
        round.submit()?;
        self.overflow = Overflow::Nowhere;
        if !is_full {
            waiting.io.poll();
        } else if writer.writes_in_flight() > 0 {
            writer.cache.block(Obstacle::Writes(seen));
        } else if waiting.writes_ended() == seen {
            // The room is held by a round whose hook is running, perhaps on this very thread.
            self.overflow = Overflow::NewMemory;
        }
        Ok(())
    }
}
