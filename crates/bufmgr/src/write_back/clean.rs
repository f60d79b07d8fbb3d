//! Writing pages ahead of eviction, so that it finds them clean.

use pagestore::{Flow, Priority};

use super::{
    round::{Added, Overflow, Round},
    writer::Writer,
};
use crate::{
    files::Files,
    sync::{AcqRel, Arc, AtomicBool, Relaxed, advice::AtomicUsize},
};

pub(crate) struct Cleaner {
    writer: Arc<Writer>,
    files: Arc<Files>,
    /// All cleaning shares a device as one stream does.
    flow: Flow,
    /// Frames given out since the last cleaning. It only paces cleaning, so Relaxed.
    allocated: AtomicUsize,
    /// A background job has been queued and has not begun. AcqRel: the job sees the pool as
    /// whoever relied on it saw it, or later.
    is_queued: AtomicBool,
}

impl Cleaner {
    pub(crate) fn new(writer: Arc<Writer>, files: Arc<Files>) -> Self {
        Self {
            writer,
            files,
            flow: Flow::new(Priority::Normal),
            allocated: AtomicUsize::new(0),
            is_queued: AtomicBool::new(false),
        }
    }

    /// How many pages are cleaned at a time: enough for a long write, and few enough that the
    /// store writes one round while the next is copied.
    fn round_pages(&self) -> usize {
        let staging = self.writer.staging.usual();
        (staging / 8).max(self.writer.cache.frames().longest_request().min(staging / 2))
    }

    /// Whether it is time to clean, now that `frames` more were given out.
    pub(crate) fn is_due(&self, frames: usize) -> bool {
        self.writer.has_stealable_pages()
            && self.allocated.fetch_add(frames, Relaxed) + frames >= self.round_pages()
    }

    /// Has pages cleaned on behalf of a caller who must not block, as hooks and growing a file can.
    pub(crate) fn clean_in_background(self: &Arc<Self>) {
        self.allocated.store(0, Relaxed);
        if !self.is_queued.swap(true, AcqRel) {
            let cleaner = self.clone();
            self.writer.cache.waiting.io.in_background(move || {
                cleaner.is_queued.swap(false, AcqRel);
                cleaner.clean();
            });
        }
    }

    /// Starts writes of the dirty pages that eviction will come to next, sorted and combined, and
    /// says whether there were any.
    pub(crate) fn clean(&self) -> bool {
        let (writer, cache) = (&self.writer, &self.writer.cache);
        self.allocated.store(0, Relaxed);
        cache.waiting.io.poll();
        let mut keys = cache.directory.lock().next_to_clean();
        keys.truncate(writer.staging.vacant().min(writer.staging.usual()));
        keys.sort_unstable();
        let mut started = false;
        let round_pages = self.round_pages();
        for keys in keys.chunk_by(|a, b| a.file == b.file).flat_map(|keys| keys.chunks(round_pages))
        {
            let Ok(file) = self.files.get(keys[0].file) else { continue };
            let blocks: Vec<u64> = keys.iter().map(|key| key.block).collect();
            let mut rest = &blocks[..];
            let mut round = Round::new(writer, &file, None, self.flow);
            while !rest.is_empty() {
                match round.add(rest, Overflow::Nowhere) {
                    Added::Blocks(count) => rest = &rest[count..],
                    Added::Busy(_) => rest = &rest[1..],
                    Added::NoRoom => break,
                }
            }
            started |= round.pages() > 0;
            if let Err(error) = round.submit() {
                writer.note_failure(error);
                cache.waiting.note_release();
            }
        }
        started
    }
}
