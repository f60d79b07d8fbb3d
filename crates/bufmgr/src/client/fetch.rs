//! Getting a page that is not ready: the path of a miss.
#![allow(unsafe_code)]

use std::{
    task::{Poll, ready},
    time::Instant,
};

use super::ReadLog;
use crate::{
    Error, Result, Waiter,
    file::{FileState, PageKey},
    frames::{FrameId, Need, Shortage, Touch, state::*},
    io::{Cause, Obstacle, Staged},
    pool::Core,
    sync::Arc,
};

/// While frames keep coming free and others keep getting them, the wait is this many times longer.
const PATIENCE_WITH_RIVALS: u32 = 30;

/// Where a missing page's bytes come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fill {
    Read,
    /// The caller is about to overwrite them. It gets the frame `BUSY` unless it is `VALID`.
    Later,
}

pub(crate) enum Step {
    /// The caller now has a shared pin on this frame.
    Ready(FrameId),
    Blocked(Obstacle),
}

/// The story so far of finding no frame.
struct Starved {
    since: Instant,
    /// The last count of progress seen, and when.
    progress: (u64, Instant),
    write_failures: u64,
}

/// One attempt to get one page. It pins the frame while it waits, so that the page cannot be
/// evicted before it is looked at, and lets go when it is dropped.
pub(crate) struct Fetch {
    core: Arc<Core>,
    key: PageKey,
    fill: Fill,
    pinned: Option<FrameId>,
    /// The frame is a new one that this fetch made `BUSY`.
    created: bool,
    starved: Option<Starved>,
}

impl Drop for Fetch {
    fn drop(&mut self) {
        self.unpin();
    }
}

impl Fetch {
    pub(crate) fn new(core: Arc<Core>, key: PageKey, fill: Fill) -> Self {
        Self { core, key, fill, pinned: None, created: false, starved: None }
    }

    pub(crate) fn key(&self) -> PageKey {
        self.key
    }

    fn unpin(&mut self) {
        if let Some(frame) = self.pinned.take() {
            self.core.unpin(frame);
        }
    }

    /// Steps and waits until the page is there.
    pub(crate) fn poll(&mut self, log: &mut ReadLog, waiter: Waiter<'_>) -> Poll<Result<FrameId>> {
        let result = loop {
            match self.step(log, waiter) {
                Ok(Step::Blocked(obstacle)) => ready!(self.core.wait(obstacle, waiter)),
                Ok(Step::Ready(frame)) => break Ok(frame),
                Err(error) => break Err(error),
            }
        };
        log.open_mail();
        log.end_wait(&self.core, self.key.block);
        Poll::Ready(result)
    }

    /// Goes as far as it can without waiting.
    pub(crate) fn step(&mut self, log: &mut ReadLog, waiter: Waiter<'_>) -> Result<Step> {
        loop {
            let step = match self.pinned {
                Some(frame) => self.examine(frame)?,
                None => self.locate(log, waiter)?.map(Step::Blocked),
            };
            match step {
                Some(Step::Ready(frame)) => {
                    self.pinned = None;
                    return Ok(Step::Ready(frame));
                }
                Some(blocked) => {
                    log.begin_wait(&self.core);
                    return Ok(blocked);
                }
                None => {}
            }
        }
    }

    /// What to do about the pinned frame; `None` to look again.
    fn examine(&mut self, frame: FrameId) -> Result<Option<Step>> {
        let descriptor = self.core.frames.get(frame);
        let state = descriptor.state();
        if state & VALID != 0 || self.created {
            return Ok(Some(Step::Ready(frame)));
        }
        if state & MAPPED == 0 {
            let failure = self.core.frames.directory().failure(frame);
            self.unpin();
            return failure.filter(|_| self.fill == Fill::Read).map_or(Ok(None), Err);
        }
        if state & POISONED != 0 {
            let path = self.core.files.get(self.key.file)?.path.clone();
            return Err(Error::Poisoned { path, block: self.key.block });
        }
        let claim = |state| (state & UNVERIFIED != 0).then_some(state & !UNVERIFIED | BUSY);
        if descriptor.update(claim).is_err() {
            let flags = if state & READING != 0 { READING } else { BUSY };
            return Ok(self.core.obstacle(frame, flags).map(Step::Blocked));
        }
        if self.fill == Fill::Read {
            self.verify(frame)?;
        }
        Ok(Some(Step::Ready(frame)))
    }

    /// Shows a frame that this thread made `BUSY` to the verify hook. It runs here, and not when
    /// the read finishes, so that it warms the right core's cache and skips pages never used.
    fn verify(&self, frame: FrameId) -> Result<()> {
        let mut unproven = Unproven { core: &self.core, frame, failure: None };
        let file = self.core.files.get(self.key.file)?;
        self.core.frames.memory.witness(frame, Touch::Read);
        // SAFETY: a `BUSY` frame that is not `VALID` is this thread's alone.
        let bytes = unsafe { self.core.frames.memory.bytes(frame).as_ref() };
        let block = self.key.block;
        if let Some(Err(cause)) = file.hooks.verify.as_ref().map(|verify| verify(block, bytes)) {
            let error = Error::Verify { path: file.path.clone(), block, cause: cause.into() };
            return Err(unproven.failure.insert(error).clone());
        }
        unproven.accept(0);
        Ok(())
    }

    /// Pins the page's frame, giving it one if need be; or says what to wait for.
    fn locate(&mut self, log: &mut ReadLog, waiter: Waiter<'_>) -> Result<Option<Obstacle>> {
        let seen = self.core.frames.hint(self.key);
        self.pinned = seen.and_then(|it| self.core.pin_seen(it, self.key, MAPPED).map(|_| it.id));
        if self.pinned.is_some() {
            return Ok(None);
        }
        if self.core.cleaning_is_due(1) {
            self.core.start_cleaning(waiter);
        }
        let seen = self.core.parking.progress();
        let Some(mut shortage) = self.take_frame(log, Need::Now)? else { return Ok(None) };
        let now = Instant::now();
        let core = self.core.clone();
        let write_failures = core.writer.failures().0;
        let starved = self.starved.get_or_insert(Starved {
            since: now,
            progress: (seen, now),
            write_failures,
        });
        if starved.progress.0 != seen {
            starved.progress = (seen, now);
        }
        let (since, stalled_since) = (starved.since, starved.progress.1);
        let writes_fail = write_failures > starved.write_failures;

        let mut patience = core.pin_timeout;
        if shortage == Shortage::Dirty {
            let cleaning =
                !writes_fail && (core.start_cleaning(waiter) || core.parking.has_outstanding_io());
            if !cleaning || now >= since + patience {
                match self.take_frame(log, Need::LastResort)? {
                    Some(still) => shortage = still,
                    None => return Ok(None),
                }
                if let (true, (_, Some(failure))) = (writes_fail, core.writer.failures()) {
                    return Err(failure);
                }
            }
        }
        // A slow device or a slow log hook is not a full pool.
        if shortage == Shortage::Dirty || core.parking.has_outstanding_io() {
            patience *= PATIENCE_WITH_RIVALS;
        }
        let deadline =
            (stalled_since + patience).min(since + core.pin_timeout * PATIENCE_WITH_RIVALS);
        if now >= deadline {
            return Err(Error::Exhausted { frames: core.frames.len(), waited: now - since });
        }
        Ok(Some(
            Obstacle::from(Cause::Starved(seen, self.key))
                .until(deadline.min(now + core.pin_timeout)),
        ))
    }

    /// Tries once to pin the page's frame or a new one. `None` unless it is worth waiting.
    fn take_frame(&mut self, log: &mut ReadLog, need: Need) -> Result<Option<Shortage>> {
        let (core, key) = (&*self.core, self.key);
        let file: Arc<FileState> = core.files.get(key.file)?;
        let mut directory = core.frames.directory();
        if let Some(frame) = directory.find(key) {
            self.pinned = core.frames.get(frame).pin_if(MAPPED).map(|_| frame);
            // Otherwise its count of pins is full.
            return Ok(self.pinned.is_none().then_some(Shortage::Held));
        }
        if self.fill == Fill::Later {
            file.check_block(key.block)?;
            return Ok(match directory.allocate(1, need, core.reach(), core.parking.progress()) {
                Ok(frames) => {
                    // `BUSY` from the start, so that nobody takes the stale bytes for the page.
                    directory.map(frames[0], key, file.flags() | BUSY | 1);
                    self.pinned = Some(frames[0]);
                    self.created = true;
                    None
                }
                Err(shortage) => Some(shortage),
            });
        }
        drop(directory);
        let pinned = &mut self.pinned;
        let staged = log.submit(core, |stager| {
            let (staged, frame) = stager.read(key, key.block..key.block, need, 0)?;
            *pinned = frame;
            Ok::<_, Error>(staged)
        })?;
        Ok(match staged {
            Staged::Short(shortage) => Some(shortage),
            Staged::Reading(_) | Staged::Present => None,
        })
    }
}

/// A fetch for a pin that has no client, with a log of its own.
pub(crate) struct Miss(Box<(Fetch, ReadLog)>);

impl Miss {
    #[cold]
    pub(crate) fn new(core: &Arc<Core>, key: PageKey) -> Self {
        Self(Box::new((Fetch::new(core.clone(), key, Fill::Read), ReadLog::new(core))))
    }

    /// When it is ready, the caller has a shared pin on the frame.
    pub(crate) fn poll(&mut self, waiter: Waiter<'_>) -> Poll<Result<FrameId>> {
        let (fetch, log) = &mut *self.0;
        let frame = ready!(fetch.poll(log, waiter))?;
        log.finish(&fetch.core, 1, fetch.core.use_fetched(frame).into());
        Poll::Ready(Ok(frame))
    }
}

/// A `BUSY` frame whose bytes are not yet a page. Unless it is accepted it is unmapped, so an error
/// or a panic leaves no one waiting.
pub(crate) struct Unproven<'a> {
    pub(crate) core: &'a Core,
    pub(crate) frame: FrameId,
    pub(crate) failure: Option<Error>,
}

impl Unproven<'_> {
    /// Makes the page `VALID`, with `flags`.
    pub(crate) fn accept(self, flags: u64) {
        self.core.release(self.frame, BUSY, VALID | flags);
        std::mem::forget(self);
    }
}

impl Drop for Unproven<'_> {
    fn drop(&mut self) {
        self.core.frames.directory().unmap(self.frame, BUSY, self.failure.take());
        self.core.notify();
    }
}
