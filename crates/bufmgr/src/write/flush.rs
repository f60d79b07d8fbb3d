//! Writing pages because the user asked.

use super::back::{Added, Overflow, Round, Tally};
use crate::{
    Error, Result,
    file::FileState,
    frames::state::*,
    io::Cause,
    pool::Core,
    sync::{Arc, Mutex, lock},
};

/// What a flush does about a page that is latched for writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Latched {
    Await,
    /// The latch may be the flushing thread's own.
    Skip,
}

impl Core {
    pub(crate) fn flush_file(&self, file: &Arc<FileState>) -> Result<()> {
        let blocks = lock(&file.dirty).iter().copied().collect();
        self.flush(file, blocks, Latched::Await)?;
        self.grow(file, u64::MAX)
    }

    /// Sees to it that each of the sorted `blocks` is clean, or has been written from an image
    /// taken during this call. It goes on past a failure, and returns the first.
    pub(crate) fn flush(
        &self,
        file: &Arc<FileState>,
        mut blocks: Vec<u64>,
        latched: Latched,
    ) -> Result<()> {
        file.check_usable()?;
        let tally = Arc::default();
        let issued = (|| {
            while !blocks.is_empty() {
                blocks = self.flush_pass(file, &blocks, latched, &tally)?;
                let frame =
                    blocks.first().and_then(|&block| self.frames.directory().find(file.key(block)));
                let flags =
                    if latched == Latched::Await { EXCLUSIVE | BUSY | WRITING } else { WRITING };
                if let Some(obstacle) = frame.and_then(|frame| self.obstacle(frame, flags)) {
                    self.block(obstacle);
                }
            }
            Ok(())
        })();
        self.block_until(|| (lock(&tally).in_flight == 0).then_some(()));
        let failure = lock(&tally).failure.take();
        failure.map_or(issued, Err)
    }

    /// Issues writes for `blocks`, and gives those that were busy.
    fn flush_pass(
        &self,
        file: &Arc<FileState>,
        mut blocks: &[u64],
        latched: Latched,
        tally: &Arc<Mutex<Tally>>,
    ) -> Result<Vec<u64>> {
        let mut busy = Vec::new();
        let mut overflow = Overflow::Nowhere;
        while !blocks.is_empty() {
            let seen = self.parking.progress();
            let mut round = Round::new(self, file, Some(tally));
            let mut full = false;
            // Small rounds, so that the device writes one while the next is copied.
            while !blocks.is_empty() && !full && round.pages() < self.writer.staging.len() / 4 {
                match round.add(blocks, overflow) {
                    Added::Blocks(count) => blocks = &blocks[count..],
                    Added::NoRoom => full = true,
                    Added::Busy(state) => {
                        let block = blocks[0];
                        blocks = &blocks[1..];
                        if state & POISONED != 0 {
                            let poisoned = Error::Poisoned { path: file.path.clone(), block };
                            lock(tally).failure.get_or_insert(poisoned);
                        } else if latched == Latched::Await || state & WRITING != 0 {
                            busy.push(block);
                        }
                    }
                }
            }
            round.submit()?;
            overflow = Overflow::Nowhere;
            if !full {
                self.collect_finished();
            } else if self.parking.has_outstanding_io() {
                self.block(Cause::Progress(seen).into());
            } else if self.parking.progress() == seen {
                // The room is held by a round whose hook is running, perhaps on this very thread.
                overflow = Overflow::Heap;
            }
        }
        Ok(busy)
    }
}
