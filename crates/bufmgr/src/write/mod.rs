//! Getting changed pages to the disk.
//!
//! 1. A page is copied while no exclusive latch is held, and the copy is what the hooks see and the
//!    device writes. Writers wait for the copy only, never for the disk.
//! 2. A page has one write in flight at most, so writes cannot overtake each other.
//! 3. From the copy until the completion the frame is `WRITING` and stays cached. If anything goes
//!    wrong in between, it is dirty again.
//! 4. Eviction writes steal pages only.

mod back;
mod clean;
mod flush;
mod staging;

use self::staging::Staging;
pub(crate) use self::{back::Write, flush::Latched};
use crate::{
    Error, Result, WritePolicy,
    file::FileState,
    frames::{FrameId, state::*},
    pool::Core,
    sync::{Mutex, Relaxed, advice::AtomicUsize, lock},
};

pub(crate) struct Writer {
    staging: Staging,
    /// Dirty pages that eviction may write. Like the next, it only paces cleaning, so Relaxed.
    stealable: AtomicUsize,
    allocated_since_cleaning: AtomicUsize,
    /// How many of eviction's writes have failed, and the last failure.
    failures: Mutex<(u64, Option<Error>)>,
}

impl Writer {
    pub(crate) fn new(frames: usize, page_size: usize) -> Result<Self> {
        Ok(Self {
            staging: Staging::new(frames, page_size)?,
            stealable: AtomicUsize::new(0),
            allocated_since_cleaning: AtomicUsize::new(0),
            failures: Mutex::default(),
        })
    }

    /// A block has left the file's dirty set.
    pub(crate) fn note_clean(&self, file: &FileState) {
        self.stealable.fetch_sub(usize::from(file.flags() & STEALABLE != 0), Relaxed);
    }

    pub(crate) fn failures(&self) -> (u64, Option<Error>) {
        lock(&self.failures).clone()
    }

    fn note_failure(&self, error: Error) {
        let mut failures = lock(&self.failures);
        *failures = (failures.0 + 1, Some(error));
    }
}

impl Core {
    /// Makes a page dirty. The caller has it pinned, and has its bytes to itself.
    #[cold]
    pub(crate) fn mark_dirty(&self, frame: FrameId) -> Result<()> {
        let descriptor = self.frames.get(frame);
        let key = descriptor.key();
        let file = self.files.get(key.file)?;
        file.check_usable()?;
        let (path, block) = (|| file.path.clone(), key.block);
        let mut dirty = lock(&file.dirty);
        if let Some(WritePolicy::NoSteal { dirty_limit: limit }) = file.policy
            && dirty.len() >= limit
            && !dirty.contains(&block)
        {
            return Err(Error::DirtyLimit { path: path(), limit });
        }
        match descriptor
            .update(|state| (state & (MAPPED | POISONED) == MAPPED).then_some(state | DIRTY))
        {
            Ok(state) => {
                let counts = dirty.insert(block) && state & STEALABLE != 0;
                self.writer.stealable.fetch_add(usize::from(counts), Relaxed);
                Ok(())
            }
            Err(state) if state & POISONED != 0 => Err(Error::Poisoned { path: path(), block }),
            Err(_) => Err(Error::Closed),
        }
    }
}
