//! The size of a running pool, and its share of the memory limit.

use pageio::Mapping;
use pagestore::Priority;

use crate::{
    cache::Cache,
    cgroup::Reservation,
    directory::Directory,
    error::{Error, Result},
    files::Files,
    frame::Awaited,
    id::PageKey,
    sync::{Arc, Mutex, lock},
    waiting::Obstacle,
    write_back::{Latched, Writer, flush_blocks},
};

/// Twice this many slots of the translation array can still be numbered in 32 bits.
const MAX_FRAMES: usize = 1 << 30;
/// Unless it is told otherwise, a pool sets aside addresses to grow this many times, or to this
/// size if that is more. Thousands of pools then still fit in a process.
const DEFAULT_GROWTH: usize = if cfg!(loom) { 2 } else { 64 };
const DEFAULT_LEAST_CAPACITY: usize = if cfg!(loom) { 0 } else { 1 << 30 };
/// A shrinking goes over the frames this often: to begin their writes, to move pages to the frames
/// that those cleaned, and for what was changed meanwhile. The rest is left to the background.
const PASSES: usize = 4;

/// How many frames `bytes` give.
pub(crate) fn frames_in(bytes: usize, page_size: usize) -> Result<usize> {
    Some(bytes / page_size)
        .filter(|frames| (1..=MAX_FRAMES).contains(frames))
        .ok_or(Error::PoolSize { bytes, page_size })
}

/// The frames that a pool of `frames` can grow to, unless its builder says.
pub(crate) fn default_capacity(frames: usize, page_size: usize) -> usize {
    let bytes = (frames * page_size).saturating_mul(DEFAULT_GROWTH).max(DEFAULT_LEAST_CAPACITY);
    (bytes.min(Mapping::useful_capacity()) / page_size).clamp(frames, MAX_FRAMES)
}

/// All that a pool of `frames` can come to touch.
fn footprint(frames: usize, page_size: usize) -> usize {
    (frames + Writer::staging_pages(frames, page_size)) * page_size
        + frames * Directory::BYTES_PER_FRAME
}

/// Makes `reservation` enough for a pool of `frames`.
pub(crate) fn reserve(
    reservation: &mut Reservation,
    frames: usize,
    page_size: usize,
) -> Result<()> {
    reservation
        .grow_to(footprint(frames, page_size))
        .map_err(|limit| Error::MemoryLimit { bytes: frames * page_size, limit })
}

pub(crate) struct Resizer {
    cache: Arc<Cache>,
    files: Arc<Files>,
    writer: Arc<Writer>,
    /// Locked for the whole of a resize.
    reservation: Mutex<Reservation>,
}

impl Resizer {
    pub(crate) fn new(
        cache: Arc<Cache>,
        files: Arc<Files>,
        writer: Arc<Writer>,
        reservation: Reservation,
    ) -> Self {
        Self { cache, files, writer, reservation: Mutex::new(reservation) }
    }

    pub(crate) fn resize(&self, bytes: usize) -> Result<()> {
        let (frames, page_size) = (self.cache.frames(), self.cache.frames().page_size());
        let len = frames_in(bytes, page_size)?;
        if len > frames.capacity() {
            return Err(Error::MaxMemory { bytes, most: frames.capacity() * page_size });
        }
        if self.writer.is_in_hook() {
            return Err(Error::ResizeInHook);
        }
        // Made first, so that wakers are called after the lock has been released.
        let _wakeup = Wakeup(&self.cache);
        let mut reservation = lock(&self.reservation);
        let before = frames.len();
        let resized = match len > before {
            true => reserve(&mut reservation, len, page_size).and_then(|()| self.set_len(len)),
            false => self.shrink(before, len),
        };
        // Memory is still in use for the translation array, and for stragglers: frames past the
        // pool's new end that could not be emptied yet.
        let kept = (frames.reach() - frames.len()) * Directory::SLOT_BYTES_PER_FRAME
            + self.cache.directory.sizing().stragglers() * page_size;
        reservation.shrink_to(footprint(frames.len(), page_size) + kept);
        resized
    }

    fn set_len(&self, len: usize) -> Result<()> {
        let kept_clean = Writer::pages_kept_clean(len, self.cache.frames().page_size());
        self.writer.make_room(len)?;
        self.cache.directory.sizing().set_len(len, kept_clean)?;
        self.writer.set_frames(len);
        self.cache.observer.set_frames(len);
        Ok(())
    }

    fn shrink(&self, before: usize, len: usize) -> Result<()> {
        let held = self.cache.directory.count_stuck();
        if held >= len && len < before {
            return Err(Error::Shrink { frames: len, held });
        }
        self.set_len(len)?;
        self.empty_stragglers().or_else(|error| self.set_len(before).and(Err(error)))?;
        self.cache.directory.sizing().give_back();
        Ok(())
    }

    fn empty_stragglers(&self) -> Result<()> {
        for _ in 1..PASSES {
            let mut leftovers = self.cache.directory.sizing().evacuate();
            if leftovers.dirty.is_empty() && leftovers.under_io.is_empty() {
                return Ok(());
            }
            let _timer = self.cache.observer.time_flush();
            self.write(&mut leftovers.dirty)?;
            for frame in leftovers.under_io {
                for awaited in [Awaited::Read, Awaited::Write] {
                    self.cache.block(Obstacle::Frame(frame, awaited));
                }
            }
        }
        self.cache.directory.sizing().evacuate();
        Ok(())
    }

    /// Writes those of `keys` that are steal pages, without waiting for a latch: it may be the caller's.
    fn write(&self, keys: &mut [PageKey]) -> Result<()> {
        keys.sort_unstable();
        for keys in keys.chunk_by(|a, b| a.file == b.file) {
            let Some(file) = self.files.get(keys[0].file).ok().filter(|it| it.is_stealable())
            else {
                continue;
            };
            let blocks = keys.iter().map(|key| key.block).collect();
            match flush_blocks(&self.writer, &file, blocks, Latched::Skip, Some(Priority::Normal)) {
                Ok(()) | Err(Error::Closed) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Tells those who wait for a frame to look again, when it is dropped.
struct Wakeup<'a>(&'a Cache);

impl Drop for Wakeup<'_> {
    fn drop(&mut self) {
        self.0.waiting.note_release();
    }
}
