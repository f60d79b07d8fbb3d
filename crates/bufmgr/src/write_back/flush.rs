//! Writing pages because the user asked.

use pagestore::{Direction, Flow, Priority};

use super::{
    round::{Added, Overflow, Round, Tally},
    writer::Writer,
};
use crate::{
    error::{Error, Result},
    files::OpenFile,
    frame::Awaited,
    sync::{Arc, Mutex, lock},
    waiting::Obstacle,
};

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
    tally: Arc<Mutex<Tally>>,
}

/// Writes every dirty page of `file`, and gives its store the file's length.
pub(crate) fn flush_file(
    writer: &Arc<Writer>,
    file: &OpenFile,
    latched: Latched,
    priority: Option<Priority>,
) -> Result<()> {
    let blocks = lock(&file.dirty).iter().copied().collect();
    flush_blocks(writer, file, blocks, latched, priority)?;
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
    let flow = Flow::new(priority).on_this_thread();
    Flush { writer, file, latched, flow, tally: Arc::default() }.run(blocks)
}

impl Flush<'_> {
    /// Sees to it that each of the sorted `blocks` is clean, or has been written from an image
    /// taken during this call. It goes on past a failure, and returns the first.
    fn run(self, blocks: Vec<u64>) -> Result<()> {
        self.file.check_usable()?;
        self.file.check_not_in_hook()?;
        let cache = &self.writer.cache;
        let issued = self.issue_all(blocks);
        loop {
            let seen = cache.waiting.writes_ended();
            let mut tally = lock(&self.tally);
            if tally.unfinished == 0 {
                return tally.failure.take().map_or(issued, Err);
            }
            drop(tally);
            cache.block(Obstacle::Writes(seen));
        }
    }

    fn issue_all(&self, mut blocks: Vec<u64>) -> Result<()> {
        let cache = &self.writer.cache;
        let awaited = if self.latched == Latched::Await { Awaited::Change } else { Awaited::Write };
        while !blocks.is_empty() {
            blocks = self.issue(&blocks)?;
            let first =
                blocks.first().and_then(|&it| cache.directory.lock().find(self.file.key(it)));
            if let Some(frame) = first {
                self.file.hurry(blocks[0], self.flow.priority());
                cache.block(Obstacle::Frame(frame, awaited));
            }
        }
        Ok(())
    }

    /// Whether to begin another round. Some room is always left for cleaning, on which misses
    /// depend, and more than the usual is taken only while the device has use for it.
    fn has_room(&self) -> bool {
        let (staging, page_size) = (&self.writer.staging, self.writer.cache.frames().page_size());
        let (in_use, half) = (staging.in_use(), staging.usual() / 2);
        let device_wants_more = || {
            let mean_bytes = in_use * page_size / lock(&self.tally).unfinished.max(1);
            let allowed = self.file.device.allowance(self.flow, Direction::Write, mean_bytes);
            allowed.outstanding < allowed.requests
        };
        staging.vacant() >= half && (in_use <= half || device_wants_more())
    }

    /// Issues writes for `blocks`, and gives those that were busy.
    fn issue(&self, mut blocks: &[u64]) -> Result<Vec<u64>> {
        let Self { writer, file, ref tally, .. } = *self;
        let waiting = &writer.cache.waiting;
        let mut busy = Vec::new();
        // An urgent flush does not wait for room that a checkpoint has taken.
        let is_short_and_urgent =
            self.flow.priority() == Priority::Urgent && blocks.len() <= writer.staging.usual() / 4;
        let mut overflow =
            if is_short_and_urgent { Overflow::NewMemory } else { Overflow::Nowhere };
        while !blocks.is_empty() {
            let seen = waiting.writes_ended();
            let mut round = Round::new(writer, file, Some(tally), self.flow);
            let mut is_full = overflow == Overflow::Nowhere && !self.has_room();
            // Small rounds, so that the store writes one while the next is copied.
            while !blocks.is_empty() && !is_full && round.pages() < writer.staging.usual() / 4 {
                match round.add(blocks, overflow) {
                    Added::Blocks(count) => blocks = &blocks[count..],
                    Added::NoRoom => is_full = true,
                    Added::Busy(state) => {
                        let block = blocks[0];
                        blocks = &blocks[1..];
                        if state.is_poisoned() {
                            let poisoned = Error::Poisoned { path: file.path(), block };
                            lock(tally).failure.get_or_insert(poisoned);
                        } else if self.latched == Latched::Await || state.is_writing() {
                            busy.push(block);
                        }
                    }
                }
            }
            round.submit()?;
            overflow = Overflow::Nowhere;
            if !is_full {
                waiting.io.poll();
            } else if writer.has_writes_in_flight() {
                writer.cache.block(Obstacle::Writes(seen));
            } else if waiting.writes_ended() == seen {
                // The room is held by a round whose hook is running, perhaps on this very thread.
                overflow = Overflow::NewMemory;
            }
        }
        Ok(busy)
    }
}
