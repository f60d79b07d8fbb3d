//! Getting a page that is not ready: the path of a miss.
#![allow(unsafe_code)]

use std::task::{Poll, Waker, ready};

use pagestore::Flow;

use super::starved::{Starved, Verdict};
use crate::{
    cache::Cache,
    directory::{LockedDirectory, Need, Shortage},
    error::{Error, Result},
    files::OpenFile,
    frame::{Arrival, Awaited, Finished, FrameId, Latch, Readiness, Touch},
    id::PageKey,
    layers::Layers,
    loading::{ReadLog, Staged, Wanted},
    sync::Arc,
    waiting::{Obstacle, Place, Waiter},
};

/// Where a missing page's bytes come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fill {
    Read,
    /// The caller is about to overwrite them. It gets the frame unproven, unless that is valid.
    Later,
}

/// How far a fetch has got.
pub(crate) enum Step {
    /// The caller now has a shared pin on this frame.
    Ready(FrameId),
    Blocked(Obstacle),
}

/// What came of one look at the page.
enum Look {
    Done(Step),
    /// Something has changed, so look again at once.
    Again,
}

/// One attempt to get one page. It pins the frame while it waits, so that the page cannot be
/// evicted before it is looked at, and lets go when it is dropped.
pub(crate) struct Fetch {
    key: PageKey,
    fill: Fill,
    flow: Flow,
    /// The read that it waits for, if any, is its own or has been hurried on its behalf.
    has_its_turn: bool,
    pinned: Option<FrameId>,
    /// The frame is a blank one that this fetch has mapped.
    is_blank: bool,
    starved: Option<Starved>,
    place: Place,
    layers: Arc<Layers>,
}

impl Drop for Fetch {
    fn drop(&mut self) {
        self.unpin();
        if let Some(starved) = self.starved.take() {
            starved.give_up(&self.layers);
        }
    }
}

impl Fetch {
    pub(crate) fn new(layers: Arc<Layers>, key: PageKey, fill: Fill, flow: Flow) -> Self {
        let place = Place::default();
        Self {
            key,
            fill,
            flow,
            has_its_turn: false,
            pinned: None,
            is_blank: false,
            starved: None,
            place,
            layers,
        }
    }

    pub(crate) fn key(&self) -> PageKey {
        self.key
    }

    fn unpin(&mut self) {
        if let Some(frame) = self.pinned.take() {
            self.layers.cache.unpin_frame(frame);
        }
    }

    /// Steps and waits until the page is there.
    pub(crate) fn poll(&mut self, log: &mut ReadLog, waiter: Waiter<'_>) -> Poll<Result<FrameId>> {
        let result = loop {
            match self.step(log, waiter) {
                Ok(Step::Blocked(obstacle)) => {
                    ready!(self.wait(obstacle, waiter, |_| Poll::Pending))
                }
                Ok(Step::Ready(frame)) => break Ok(frame),
                Err(error) => break Err(error),
            }
        };
        log.open_mail();
        log.end_wait(self.key.block);
        Poll::Ready(result)
    }

    /// Waits for what [`step`](Self::step) was blocked by, or for whatever `also` wakes it for.
    pub(crate) fn wait(
        &mut self,
        obstacle: Obstacle,
        waiter: Waiter<'_>,
        also: impl FnOnce(&Waker) -> Poll<()>,
    ) -> Poll<()> {
        let cache = &self.layers.cache;
        cache.waiting.wait(&cache.directory, &mut self.place, obstacle, waiter, also)
    }

    /// Goes as far as it can without waiting for anybody else. A thread may do its own read here.
    pub(crate) fn step(&mut self, log: &mut ReadLog, waiter: Waiter<'_>) -> Result<Step> {
        self.layers.check_process()?;
        loop {
            let look = match self.pinned {
                Some(frame) => self.examine(frame)?,
                None => self.locate(log, waiter)?,
            };
            log.meter.claim_hooks();
            let Look::Done(step) = look else { continue };
            match step {
                Step::Ready(_) => self.pinned = None,
                Step::Blocked(obstacle) => log.begin_wait(self.layers.io(), obstacle),
            }
            return Ok(step);
        }
    }

    /// Decides what to do about the pinned frame.
    fn examine(&mut self, frame: FrameId) -> Result<Look> {
        let cache = &self.layers.cache;
        let header = cache.frames().header(frame);
        let state = header.state();
        if state.is_valid() || self.is_blank {
            return Ok(Look::Done(Step::Ready(frame)));
        }
        if !state.is_mapped() {
            let failure = cache.directory.lock().failure(frame);
            self.unpin();
            return failure.filter(|_| self.fill == Fill::Read).map_or(Ok(Look::Again), Err);
        }
        if state.is_poisoned() {
            let path = self.layers.files.get(self.key.file)?.path();
            return Err(Error::Poisoned { path, block: self.key.block });
        }
        if state.is_reading() {
            if !std::mem::replace(&mut self.has_its_turn, true) {
                self.layers.files.get(self.key.file)?.hurry(self.key.block, self.flow.priority());
            }
            return Ok(Look::Done(Step::Blocked(Obstacle::Frame(frame, Awaited::Read))));
        }
        if !header.begin_check() {
            return Ok(Look::Done(Step::Blocked(Obstacle::Frame(frame, Awaited::Check))));
        }
        if self.fill == Fill::Read {
            self.verify(frame)?;
        }
        Ok(Look::Done(Step::Ready(frame)))
    }

    /// Shows a frame that this thread has made busy to the decode and verify hooks. They run here, and
    /// not when the read finishes, so that they warm the right core's cache and skip pages never used.
    fn verify(&self, frame: FrameId) -> Result<()> {
        let cache = &self.layers.cache;
        let mut unproven = Unproven { cache, frame, failure: None };
        let file = self.layers.files.get(self.key.file)?;
        cache.frames().memory.witness(frame, Touch::Write);
        // SAFETY: a busy frame that is not valid is this thread's alone.
        let bytes = unsafe { cache.frames().memory.bytes(frame).as_mut() };
        let _timer = cache.observer.time_read_hooks();
        if let Err(error) = file.check_read(self.key.block, bytes) {
            return Err(unproven.failure.insert(error).clone());
        }
        unproven.accept(None);
        Ok(())
    }

    /// Pins the page's frame, giving it one if need be; or says what to wait for.
    fn locate(&mut self, log: &mut ReadLog, waiter: Waiter<'_>) -> Result<Look> {
        let (cache, key) = (&self.layers.cache, self.key);
        let pin = |frame| cache.pin_seen(frame, key, Readiness::Mapped).map(|_| frame.id);
        self.pinned = cache.directory.hint(key).and_then(pin);
        if self.pinned.is_none() {
            let seen = cache.waiting.releases();
            if self.starved.is_none()
                && let Some(deadline) = Starved::gives_way_until(&self.layers)
            {
                self.starved = Some(Starved::new(&self.layers, seen));
                return Ok(Look::Done(Step::Blocked(Obstacle::NoFrame {
                    page: key,
                    seen,
                    deadline,
                })));
            }
            self.layers.cleaner.note_allocated(1);
            if let Err(shortage) = self.take_frame(log, Need::Now, waiter)? {
                return self.endure(shortage, seen, log, waiter);
            }
        }
        self.leave_queue();
        Ok(Look::Again)
    }

    /// Lets the next in the queue for a frame have its try.
    fn leave_queue(&mut self) {
        if let Some(starved) = self.starved.take_if(|_| self.pinned.is_some()) {
            self.place = Place::default();
            starved.leave_line(&self.layers);
        }
    }

    /// There was no frame when the count of releases stood at `seen`. Decides whether to wait, to
    /// take a hot page's frame, or to give up.
    fn endure(
        &mut self,
        mut shortage: Shortage,
        seen: u64,
        log: &mut ReadLog,
        waiter: Waiter<'_>,
    ) -> Result<Look> {
        let starved = self.starved.get_or_insert_with(|| Starved::new(&self.layers, seen));
        match starved.judge(&self.layers, shortage, seen, matches!(waiter, Waiter::Thread)) {
            Verdict::LookAgain => return Ok(Look::Again),
            Verdict::Wait => {}
            Verdict::TakeAnything => match self.take_frame(log, Need::LastResort, waiter)? {
                Err(still) => shortage = still,
                Ok(()) => {
                    self.leave_queue();
                    return Ok(Look::Again);
                }
            },
        }
        let starved = self.starved.as_mut().expect("it was set above");
        let deadline = starved.deadline(&self.layers, shortage)?;
        Ok(Look::Done(Step::Blocked(Obstacle::NoFrame { page: self.key, seen, deadline })))
    }

    /// Tries once to pin the page's frame or a new one. Unless there is a shortage, it is worth
    /// looking again.
    fn take_frame(
        &mut self,
        log: &mut ReadLog,
        need: Need,
        waiter: Waiter<'_>,
    ) -> Result<Result<(), Shortage>> {
        let (Layers { cache, files, .. }, key) = (&*self.layers, self.key);
        let staged = if self.fill == Fill::Later {
            self.map_blank(need)?
        } else {
            // One who has waited for a frame must first let the next in that queue go on.
            let waits = matches!(waiter, Waiter::Thread) && self.starved.is_none();
            let flow = waiter.identify(self.flow);
            let wanted = Wanted::alone(key, need);
            // The pin is noted before the store is called, so that its panic leaves none behind.
            log.submit(cache, files, flow, |batch| {
                if waits {
                    batch.wait_for_first();
                }
                let staged = batch.read(&wanted, 0)?;
                if let Staged::Reading(_, frame) | Staged::Zeroed(frame) = staged {
                    (self.pinned, self.has_its_turn) = (Some(frame), true);
                }
                Ok::<_, Error>(staged)
            })?
        };
        if self.fill == Fill::Later {
            log.note_staged(&staged);
        }
        Ok(match staged {
            Staged::Reading(..) => Ok(()),
            Staged::Zeroed(frame) => {
                (self.pinned, self.is_blank) = (Some(frame), self.fill == Fill::Later);
                Ok(())
            }
            Staged::Present => {
                // The look-up without the lock gives up on a long chain, so this one pins.
                let directory = cache.directory.lock();
                let Some(frame) = directory.find(key) else { return Ok(Ok(())) };
                self.pinned = cache.frames().header(frame).pin(Readiness::Mapped).map(|_| frame);
                // Otherwise its count of pins is full.
                self.pinned.map(drop).ok_or(Shortage::Held)
            }
            Staged::Short(shortage) => {
                log.note_shortage(shortage, self.layers.writer.dirty_pages());
                Err(shortage)
            }
        })
    }

    /// Gives the page a pinned frame that is yet to be zeroed, without reading it.
    fn map_blank(&self, need: Need) -> Result<Staged> {
        let (cache, key) = (&self.layers.cache, self.key);
        let file = self.layers.files.get(key.file)?;
        let staged = cache.with_frames(|directory| self.try_map_blank(directory, &file, need))?;
        if let Staged::Zeroed(frame) = staged {
            cache.frames().memory.prepare(frame);
            cache.waiting.note_mapped(std::iter::once(key));
        }
        Ok(staged)
    }

    fn try_map_blank(
        &self,
        directory: &mut LockedDirectory<'_>,
        file: &OpenFile,
        need: Need,
    ) -> Result<Staged> {
        if directory.find(self.key).is_some() {
            return Ok(Staged::Present);
        }
        file.check_block(self.key.block)?;
        let frame = match directory.allocate(1, need, self.layers.cache.waiting.releases()) {
            Ok(frames) => frames[0],
            Err(shortage) => return Ok(Staged::Short(shortage)),
        };
        directory.map(frame, self.key, Arrival::Blank, file.is_stealable());
        Ok(Staged::Zeroed(frame))
    }
}

/// A busy frame whose bytes are not yet a page. Unless it is accepted it is unmapped, so an error
/// or a panic leaves nobody waiting.
pub(super) struct Unproven<'a> {
    pub(super) cache: &'a Cache,
    pub(super) frame: FrameId,
    pub(super) failure: Option<Error>,
}

impl Unproven<'_> {
    /// Makes the page valid, and gives the caller `latch` on it.
    pub(super) fn accept(self, latch: Option<Latch>) {
        let Self { cache, frame, .. } = self;
        std::mem::forget(self);
        cache.notify(frame, cache.frames().header(frame).accept(latch));
    }
}

impl Drop for Unproven<'_> {
    fn drop(&mut self) {
        let before =
            self.cache.directory.lock().unmap(self.frame, Finished::Check, self.failure.take());
        self.cache.notify(self.frame, before);
    }
}
