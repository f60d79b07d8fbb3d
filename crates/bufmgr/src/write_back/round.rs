//! One round of write-back: claim and copy pages, run the hooks, submit.
#![allow(unsafe_code)]

use std::{collections::VecDeque, io::ErrorKind, ops::Range};

use pageio::Buffer;
use pagestore::{Direction, Flow, Priority, Transfer};

use super::writer::Writer;
use crate::{
    error::{Error, Result},
    files::{HookScope, OpenFile, Outgoing, StoredFile},
    frame::{Run, State, Touch},
    observe::WriteTimer,
    sync::{Arc, Mutex, Release, lock},
};

/// What a flush knows of its writes.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) unfinished: usize,
    pub(super) failure: Option<Error>,
}

/// Adjacent pages whose frames are marked as being written.
struct Write {
    writer: Arc<Writer>,
    file: Arc<StoredFile>,
    block: u64,
    frames: Run,
    /// Empty if the image is not in the staging area.
    slots: Range<usize>,
    /// `None` for eviction.
    progress: Option<Arc<Mutex<Progress>>>,
}

/// Writes that are not yet submitted. Dropping it, by an error or a hook's panic, fails them.
pub(super) struct Round<'a> {
    writer: &'a Arc<Writer>,
    file: &'a OpenFile,
    progress: Option<&'a Arc<Mutex<Progress>>>,
    flow: Flow,
    /// The most pages in one write.
    longest: usize,
    writes: VecDeque<(Buffer, Write)>,
    pages: usize,
    /// Why the writes were not submitted, unless a hook has panicked.
    failure: Option<Error>,
    _in_hooks: HookScope<'a>,
}

/// How far [`Round::add`] got.
pub(super) enum Added {
    /// This many blocks are in the round, or need no write.
    Blocks(usize),
    /// The first block is being changed or written, or is poisoned; its frame had this state.
    Busy(State),
    NoRoom,
}

/// Where an image goes when the staging area is full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overflow {
    Nowhere,
    NewMemory,
}

impl<'a> Round<'a> {
    pub(super) fn new(
        writer: &'a Arc<Writer>,
        file: &'a OpenFile,
        progress: Option<&'a Arc<Mutex<Progress>>>,
        flow: Flow,
    ) -> Self {
        let frames = writer.cache.frames();
        let allowed = file.device.allowance(flow, Direction::Write, frames.page_size());
        let longest =
            (allowed.longest_bytes / frames.page_size()).clamp(1, frames.longest_request());
        writer.note_round_began();
        Self {
            writer,
            file,
            progress,
            flow,
            longest,
            writes: VecDeque::new(),
            pages: 0,
            failure: None,
            _in_hooks: file.enter_hooks(),
        }
    }

    pub(super) fn pages(&self) -> usize {
        self.pages
    }

    /// Takes images of the run of adjacent pages that the sorted `blocks` begin with.
    pub(super) fn add(&mut self, blocks: &[u64], overflow: Overflow) -> Added {
        let Self { writer, file, .. } = *self;
        let (cache, staging) = (&writer.cache, &writer.staging);
        let block = blocks[0];
        if block >= file.page_count() {
            return Added::Blocks(1);
        }
        let longest = self.longest.min(staging.usual() / 2);
        let run = block..file.extent_around(block).end;
        let wanted = blocks.iter().zip(run).take(longest).take_while(|&(&a, b)| a == b).count();
        let mut slots = match staging.take(wanted) {
            Some(slots) => slots,
            None if overflow == Overflow::NewMemory => 0..0,
            None => return Added::NoRoom,
        };

        let (frames, refused) = self.claim(&blocks[..wanted]);
        let unused = slots.end.min(slots.start + frames.len())..slots.end;
        slots.end = unused.start;
        staging.give_back(unused);
        if frames.is_empty() {
            let needs_write = |state: &State| state.is_dirty() || state.is_writing();
            return refused.filter(needs_write).map_or(Added::Blocks(1), Added::Busy);
        }

        let memory = &cache.frames().memory;
        let mut image = if slots.is_empty() {
            Buffer::zeroed(frames.len() * memory.page_size())
        } else {
            // SAFETY: just taken; `Write::end` gives them back after the buffer is dropped.
            unsafe { staging.buffer(slots.clone()) }
        };
        let copies = image.parts_mut().flat_map(|part| part.chunks_exact_mut(memory.page_size()));
        for (copy, &frame) in copies.zip(&frames) {
            memory.witness(frame, Touch::Read);
            // SAFETY: the frame is busy, which no exclusive latch is held with, and being written,
            // which keeps its page in it.
            copy.copy_from_slice(unsafe { memory.bytes(frame).as_ref() });
        }
        pagestore::deferring_wakes(|| {
            frames.iter().for_each(|&it| cache.notify(it, cache.frames().header(it).end_copy()));
        });
        let pages = frames.len();
        self.pages += pages;
        writer.unended.fetch_add(1, Release);
        let progress = self.progress.cloned().inspect(|progress| lock(progress).unfinished += 1);
        let write = Write {
            writer: writer.clone(),
            file: file.stored.clone(),
            block,
            frames,
            slots,
            progress,
        };
        self.writes.push_back((image, write));
        Added::Blocks(pages)
    }

    /// Begins the writes of `blocks` in turn, until one is not cached or refuses, with its state.
    fn claim(&self, blocks: &[u64]) -> (Run, Option<State>) {
        let cache = &self.writer.cache;
        let (directory, mut frames) = (cache.directory.lock(), Run::new());
        for frame in blocks.iter().map_while(|&block| directory.find(self.file.key(block))) {
            match cache.frames().header(frame).begin_write() {
                Ok(_) => frames.push(frame),
                Err(state) => return (frames, Some(state)),
            }
        }
        (frames, None)
    }

    /// Runs the hooks and submits the writes. A write that its hook refuses fails alone.
    pub(super) fn submit(mut self) -> Result<()> {
        self.try_submit().inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn try_submit(&mut self) -> Result<()> {
        let (file, page_size) = (self.file, self.writer.cache.frames().page_size());
        let has_hooks = file.hooks.before_write.is_some() || file.hooks.seal.is_some();
        let timer = has_hooks.then(|| self.writer.cache.observer.time_write_hooks());
        let mut next = 0;
        while let Some((image, write)) = self.writes.get_mut(next) {
            match run_hooks(file, write.block, image, page_size) {
                Ok(()) => next += 1,
                Err(error) => {
                    let (image, write) = self.writes.remove(next).expect("just seen");
                    drop(image);
                    write.end(Err(error));
                }
            }
        }
        drop(timer);
        let Some((_, last)) = self.writes.back() else { return Ok(()) };
        let end = last.block + last.frames.len() as u64;
        // Growing a steal file all the way saves doing it for every round of a bulk load.
        let all_the_way = end > file.stored_pages() && file.is_stealable();
        if !all_the_way || file.grow(u64::MAX).is_err() {
            file.grow(end)?;
        }
        file.complete_page(end - 1)?;
        file.check_usable()?;
        let mut outgoing = Outgoing::default();
        for (image, write) in self.writes.drain(..) {
            outgoing.push(file, write.into_transfer(image));
        }
        // One urgent write is usually a log's, whose thread is about to wait for it.
        if outgoing.len() == 1 && self.flow.priority() == Priority::Urgent {
            outgoing.submit_keeping_first(self.flow).into_iter().for_each(|write| write.run());
        } else {
            outgoing.submit(self.flow);
        }
        Ok(())
    }
}

impl Drop for Round<'_> {
    fn drop(&mut self) {
        self.writer.note_round_ended();
        let panicked = || Error::HookPanicked { path: self.file.path() };
        pagestore::deferring_wakes(|| {
            for (image, write) in self.writes.drain(..) {
                drop(image);
                write.end(Err(self.failure.clone().unwrap_or_else(panicked)));
            }
        });
    }
}

/// Shows each page of `image` to the log hook, and then has it sealed.
fn run_hooks(file: &OpenFile, first: u64, image: &mut Buffer, page_size: usize) -> Result<()> {
    let pages = image.parts_mut().flat_map(|part| part.chunks_exact_mut(page_size));
    for (block, page) in (first..).zip(pages) {
        if let Some(Err(cause)) = file.hooks.before_write.as_ref().map(|hook| hook(block, page)) {
            return Err(Error::BeforeWrite { path: file.path(), block, cause: cause.into() });
        }
        if let Some(seal) = &file.hooks.seal {
            seal(block, page);
        }
    }
    Ok(())
}

impl Write {
    fn into_transfer(mut self, image: Buffer) -> Transfer {
        let (offset, address) = (self.file.offset_of(self.block), image.address());
        self.writer.note_write_began();
        let timer =
            WriteTimer::start(&self.writer.cache.waiting.io, image.len(), self.progress.is_none());
        Transfer::new(Direction::Write, offset, image, move |mut moved, image| {
            if image.is_none_or(|image| image.address() != address) {
                // A faulty engine has kept the image, so its room must stay out of use.
                self.slots = 0..0;
                let why = "the engine did not return its memory";
                moved = Err(pageio::Error::new(ErrorKind::Other, why).into());
            }
            if let Some(timer) = timer {
                timer.finish(&self.writer.cache.waiting.io, &self.file.device, moved.is_ok());
            }
            // Also after a failure, since a part may have been written.
            self.file.note_changed();
            self.writer.note_write_ended();
            let (path, block) = (self.file.path(), self.block);
            let failed = |cause| Error::Write { path, block, cause };
            self.end(moved.map(drop).map_err(|error| Error::from_store(error, failed)));
        })
    }

    /// Releases the frames and the staging slots. The caller has dropped the image.
    fn end(self, outcome: Result<()>) {
        let Self { writer, file, block, frames, slots, progress } = self;
        let cache = &writer.cache;
        let is_written = outcome.is_ok();
        match (outcome, &progress) {
            (Ok(()), _) => cache.counters.note_write(frames.len()),
            (Err(error), Some(progress)) => drop(lock(progress).failure.get_or_insert(error)),
            (Err(error), None) => {
                let now_ns = cache.waiting.io.now_ns();
                writer.setbacks.note_failure(file.key(block), frames.len(), error, now_ns);
            }
        }
        let mut dirty = lock(&file.dirty);
        let mut waited_on = Vec::new();
        for (block, &frame) in (block..).zip(&frames) {
            let header = cache.frames().header(frame);
            if is_written || progress.is_none() {
                // A page that eviction has failed to write is set aside, until a write succeeds.
                header.set_stealable(is_written && file.is_stealable());
            }
            let before = if is_written { header.finish_write() } else { header.undo_write() };
            if is_written && !before.is_dirty() {
                writer.mark_clean(&file, &mut dirty, block);
            } else if is_written {
                writer.setbacks.forget(file.key(block));
            }
            waited_on.extend(before.has_waiters().then_some((frame, before)));
        }
        drop(dirty);
        writer.staging.give_back(slots);
        progress.inspect(|progress| lock(progress).unfinished -= 1);
        writer.unended.fetch_sub(1, Release);
        pagestore::deferring_wakes(|| {
            waited_on.into_iter().for_each(|(frame, before)| cache.notify(frame, before));
            cache.waiting.note_write_ended();
        });
    }
}
