//! Writing pages ahead of eviction, so that it finds them clean.

use super::back::{Added, Overflow, Round};
use crate::{Waiter, pool::Core, sync::Relaxed};

impl Core {
    /// How many of the next victims are kept clean.
    pub(crate) fn reach(&self) -> usize {
        2 * self.writer.staging.len()
    }

    /// How many pages are cleaned at a time: enough for a long write, and few enough that the
    /// device writes one round while the next is copied.
    fn cleaning_round(&self) -> usize {
        let staging = self.writer.staging.len();
        (staging / 8).max(self.frames.longest_request().min(staging / 2))
    }

    /// Whether it is time to clean, now that `frames` more were given out.
    pub(crate) fn cleaning_is_due(&self, frames: usize) -> bool {
        let writer = &self.writer;
        writer.stealable.load(Relaxed) > 0
            && writer.allocated_since_cleaning.fetch_add(frames, Relaxed) + frames
                >= self.cleaning_round()
    }

    /// Starts cleaning, and says whether anything may come of it.
    pub(crate) fn start_cleaning(&self, waiter: Waiter<'_>) -> bool {
        self.writer.allocated_since_cleaning.store(0, Relaxed);
        // Hooks and growing a file can block, which an executor must not.
        let delegated =
            matches!(waiter, Waiter::Task(_)) && !self.info.simulated && self.clean_in_background();
        delegated || self.clean()
    }

    /// Starts writes of the dirty pages that eviction will reach next, sorted and combined, and
    /// says whether there were any. A failure is kept for whoever then finds no frame.
    pub(crate) fn clean(&self) -> bool {
        self.collect_finished();
        let directory = self.frames.directory();
        if directory.has_free_frames() {
            return false;
        }
        let mut keys = directory.next_to_clean(self.reach());
        drop(directory);
        keys.truncate(self.writer.staging.vacant());
        keys.sort_unstable();
        let mut started = false;
        let round_pages = self.cleaning_round();
        for keys in keys.chunk_by(|a, b| a.file == b.file).flat_map(|keys| keys.chunks(round_pages))
        {
            let Ok(file) = self.files.get(keys[0].file) else { continue };
            let blocks: Vec<u64> = keys.iter().map(|key| key.block).collect();
            let mut rest = &blocks[..];
            let mut round = Round::new(self, &file, None);
            while !rest.is_empty() {
                match round.add(rest, Overflow::Nowhere) {
                    Added::Blocks(count) => rest = &rest[count..],
                    Added::Busy(_) => rest = &rest[1..],
                    Added::NoRoom => break,
                }
            }
            started |= round.pages() > 0;
            if let Err(error) = round.submit() {
                self.writer.note_failure(error);
                self.notify_progress();
            }
        }
        started
    }
}
