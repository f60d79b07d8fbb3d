//! Writing pages because the user asked.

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
pub(crate) struct Flush<'a> {
    writer: &'a Arc<Writer>,
    file: &'a OpenFile,
    latched: Latched,
    tally: Arc<Mutex<Tally>>,
}

impl<'a> Flush<'a> {
    pub(crate) fn new(writer: &'a Arc<Writer>, file: &'a OpenFile, latched: Latched) -> Self {
        Self { writer, file, latched, tally: Arc::default() }
    }

    /// Writes every dirty page, and gives the store the file's length.
    pub(crate) fn whole_file(self) -> Result<()> {
        let file = self.file;
        let blocks = lock(&file.dirty).iter().copied().collect();
        self.blocks(blocks)?;
        file.grow(u64::MAX)
    }

    /// Sees to it that each of the sorted `blocks` is clean, or has been written from an image
    /// taken during this call. It goes on past a failure, and returns the first.
    pub(crate) fn blocks(self, blocks: Vec<u64>) -> Result<()> {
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
                cache.block(Obstacle::Frame(frame, awaited));
            }
        }
        Ok(())
    }

    /// Issues writes for `blocks`, and gives those that were busy.
    fn issue(&self, mut blocks: &[u64]) -> Result<Vec<u64>> {
        let Self { writer, file, ref tally, .. } = *self;
        let waiting = &writer.cache.waiting;
        let mut busy = Vec::new();
        let mut overflow = Overflow::Nowhere;
        while !blocks.is_empty() {
            let seen = waiting.writes_ended();
            let mut round = Round::new(writer, file, Some(tally));
            let mut is_full = false;
            // Small rounds, so that the store writes one while the next is copied.
            while !blocks.is_empty() && !is_full && round.pages() < writer.staging.len() / 4 {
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
