//! One round of write-back: claim and copy pages, run the hooks, submit.
#![allow(unsafe_code)]

use std::{ops::Range, thread};

use pageio::{Buffer, Request};

use crate::{
    Error, Result, WritePolicy,
    file::{FileState, Handle},
    frames::{Run, Touch, state::*},
    io::{Batch, Operation},
    pool::Core,
    sync::{Arc, Mutex, Release, lock},
};

/// What a flush knows of its writes.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) in_flight: usize,
    pub(super) failure: Option<Error>,
}

/// Adjacent pages whose frames are `WRITING`.
pub(crate) struct Write {
    file: Arc<FileState>,
    block: u64,
    frames: Run,
    /// Empty if the image is on the heap.
    slots: Range<usize>,
    /// Held until the segment is marked unsynced, so that it is not closed before.
    handle: Option<Arc<Handle>>,
    /// `None` for eviction.
    tally: Option<Arc<Mutex<Tally>>>,
    /// It is counted among those that a change of length waits for.
    holds_length: bool,
}

/// Writes that are not yet submitted. Dropping it, by an error or a hook's panic, undoes them.
pub(super) struct Round<'a> {
    core: &'a Core,
    file: &'a Arc<FileState>,
    tally: Option<&'a Arc<Mutex<Tally>>>,
    writes: std::collections::VecDeque<(Buffer, Write)>,
    pages: usize,
}

/// How far [`Round::add`] got.
pub(super) enum Added {
    /// This many blocks are in the round, or need no write.
    Blocks(usize),
    /// The first block is being changed or written; its frame had this state.
    Busy(u64),
    NoRoom,
}

/// Where an image goes when the staging area is full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overflow {
    Nowhere,
    Heap,
}

impl<'a> Round<'a> {
    pub(super) fn new(
        core: &'a Core,
        file: &'a Arc<FileState>,
        tally: Option<&'a Arc<Mutex<Tally>>>,
    ) -> Self {
        lock(&file.rounds).threads.push(thread::current().id());
        Self { core, file, tally, writes: std::collections::VecDeque::new(), pages: 0 }
    }

    pub(super) fn pages(&self) -> usize {
        self.pages
    }

    /// Takes images of the run of adjacent pages that the sorted `blocks` begin with.
    pub(super) fn add(&mut self, blocks: &[u64], overflow: Overflow) -> Added {
        let Self { core, file, .. } = *self;
        let staging = &core.writer.staging;
        let block = blocks[0];
        let run = block..file.layout.blocks_of(file.layout.segment_of(block)).end;
        let longest = core.frames.longest_request().min(staging.len() / 2);
        let wanted = blocks.iter().zip(run).take(longest).take_while(|&(&a, b)| a == b).count();
        let mut slots = match staging.take(wanted) {
            Some(slots) => slots,
            None if overflow == Overflow::Heap => 0..0,
            None => return Added::NoRoom,
        };

        let mut frames = Run::new();
        let mut stopped_by = 0;
        let directory = core.frames.directory();
        for frame in blocks[..wanted].iter().map_while(|&block| directory.find(file.key(block))) {
            let claim = |state| {
                let flags =
                    without_forgotten_latches(state) & (VALID | DIRTY | EXCLUSIVE | WRITING);
                (flags == VALID | DIRTY).then_some(state & !DIRTY | WRITING | BUSY)
            };
            match core.frames.get(frame).update(claim) {
                Ok(_) => frames.push(frame),
                Err(state) => {
                    stopped_by = state;
                    break;
                }
            }
        }
        drop(directory);
        let unused = slots.end.min(slots.start + frames.len())..slots.end;
        slots.end = unused.start;
        staging.give_back(unused);
        if frames.is_empty() {
            return if stopped_by & (DIRTY | WRITING) == 0 {
                Added::Blocks(1)
            } else {
                Added::Busy(stopped_by)
            };
        }

        let page_size = core.frames.memory.page_size();
        let mut image = if slots.is_empty() {
            Buffer::zeroed(frames.len() * page_size)
        } else {
            // SAFETY: just taken; `settle_write` gives them back after the buffer is dropped.
            unsafe { staging.buffer(slots.clone()) }
        };
        let copies = image.parts_mut().flat_map(|part| part.chunks_exact_mut(page_size));
        for (copy, &frame) in copies.zip(&frames) {
            core.frames.memory.witness(frame, Touch::Read);
            // SAFETY: the frame is `BUSY`, which no exclusive latch is held with, and `WRITING`,
            // which keeps its page in it.
            copy.copy_from_slice(unsafe { core.frames.memory.bytes(frame).as_ref() });
        }
        let release = |&frame| core.frames.get(frame).change(BUSY | WAITERS, 0);
        if frames.iter().map(release).fold(0, |all, state| all | state) & WAITERS != 0 {
            core.notify();
        }
        let pages = frames.len();
        self.pages += pages;
        let tally = self.tally.cloned().inspect(|tally| lock(tally).in_flight += 1);
        self.writes.push_back((
            image,
            Write {
                file: file.clone(),
                block,
                frames,
                slots,
                handle: None,
                tally,
                holds_length: false,
            },
        ));
        Added::Blocks(pages)
    }

    /// Runs the hooks and submits the writes. A write that its hook refuses fails alone.
    pub(super) fn submit(mut self) -> Result<()> {
        let Self { core, file, .. } = self;
        let mut next = 0;
        while let Some((image, write)) = self.writes.get_mut(next) {
            match prepare(file, write.block, image, core.frames.memory.page_size()) {
                Ok(()) => next += 1,
                Err(error) => {
                    let (image, write) = self.writes.remove(next).expect("just seen");
                    drop(image);
                    core.end_write(&write, Some(error));
                    core.notify_progress();
                }
            }
        }
        let Some((_, last)) = self.writes.back() else { return Ok(()) };
        let end = last.block + last.frames.len() as u64;
        // Growing a steal file all the way saves doing it for every round of a bulk load.
        let all_the_way = end > file.stored_pages() && file.policy == Some(WritePolicy::Steal);
        if !all_the_way || core.grow(file, u64::MAX).is_err() {
            core.grow(file, end)?;
        }
        file.check_usable()?;
        if file.splits_blocks {
            let _resizing = lock(&file.resizing);
            lock(&file.rounds).holding_length += self.writes.len();
            self.writes.iter_mut().for_each(|(_, write)| write.holds_length = true);
        }

        let mut requests = Vec::new();
        let mut batch = Batch::new(core, &mut requests);
        let mut current: Option<(u64, Arc<Handle>)> = None;
        while let Some((_, write)) = self.writes.front() {
            let segment = file.layout.segment_of(write.block);
            let handle = match current.take().filter(|(number, _)| *number == segment) {
                Some((_, handle)) => handle,
                None => {
                    // Waiting for a descriptor may mean waiting for these.
                    batch.submit();
                    core.await_descriptor(file, segment)?.expect("truncation waits for writes")
                }
            };
            let (image, mut write) = self.writes.pop_front().expect("just seen");
            let offset = file.layout.offset_of(write.block);
            write.handle = Some(handle.clone());
            batch.push(Operation::Write(write), Some(image.address()), |tag| {
                Request::write(handle.file.clone(), offset, image, tag)
            });
            current = Some((segment, handle));
        }
        Ok(())
    }
}

impl Drop for Round<'_> {
    fn drop(&mut self) {
        if !self.writes.is_empty() {
            for (image, write) in self.writes.drain(..) {
                drop(image);
                self.core.settle_write(&write, DIRTY);
            }
            self.core.notify_progress();
        }
        let mut rounds = lock(&self.file.rounds);
        let own = rounds.threads.iter().position(|&it| it == thread::current().id());
        rounds.threads.swap_remove(own.expect("listed by `new`"));
        if std::mem::take(&mut rounds.abandoned) {
            drop(rounds);
            self.core.abandon(self.file);
        }
    }
}

/// Shows each page of `image` to the log hook, and then has it sealed.
fn prepare(file: &FileState, first: u64, image: &mut Buffer, page_size: usize) -> Result<()> {
    for (block, page) in
        (first..).zip(image.parts_mut().flat_map(|part| part.chunks_exact_mut(page_size)))
    {
        if let Some(before_write) = &file.hooks.before_write {
            before_write(block, page).map_err(|cause| Error::BeforeWrite {
                path: file.path.clone(),
                block,
                cause: cause.into(),
            })?;
        }
        if let Some(seal) = &file.hooks.seal {
            seal(block, page);
        }
    }
    Ok(())
}

impl Core {
    /// Gives back the write's hold on its file.
    pub(crate) fn finish_write(
        &self,
        write: Write,
        failure: Option<pageio::Error>,
    ) -> Arc<FileState> {
        if let Some(handle) = &write.handle {
            // Also after a failure: part of it may have been written.
            handle.segment.unsynced.store(true, Release);
        }
        if failure.is_none() {
            self.counters.note_write(write.frames.len());
        }
        let failure = failure.map(|cause| Error::Write {
            path: write.file.path.clone(),
            block: write.block,
            cause,
        });
        self.end_write(&write, failure);
        write.file
    }

    fn end_write(&self, write: &Write, failure: Option<Error>) {
        let dirty = if failure.is_some() { DIRTY } else { 0 };
        match (failure, &write.tally) {
            (Some(error), Some(tally)) => drop(lock(tally).failure.get_or_insert(error)),
            (Some(error), None) => self.writer.note_failure(error),
            (None, _) => {}
        }
        self.settle_write(write, dirty);
    }

    /// Ends the frames' `WRITING`, setting `flags`. The image is gone. The caller notifies.
    fn settle_write(&self, write: &Write, flags: u64) {
        let mut dirty = lock(&write.file.dirty);
        for (block, &frame) in (write.block..).zip(&write.frames) {
            let before = self.frames.get(frame).change(WRITING | WAITERS, flags);
            if (before | flags) & DIRTY == 0 && dirty.remove(&block) {
                self.writer.note_clean(&write.file);
            }
        }
        drop(dirty);
        self.writer.staging.give_back(write.slots.clone());
        if write.holds_length {
            lock(&write.file.rounds).holding_length -= 1;
        }
        if let Some(tally) = &write.tally {
            lock(tally).in_flight -= 1;
        }
    }
}
