//! A read, from the frames that it is given to the news that it has finished.
#![allow(unsafe_code)]

use std::{ops::Range, path::Path};

use pageio::Request;

use super::{Batch, Operation, requests::Outcome};
use crate::{
    Error, Result,
    file::{FileState, Handle},
    frames::{FrameId, Need, Run, Shortage, Touch, state::*},
    pool::Core,
    sync::{Acquire, Arc, AtomicBool, Mutex, Release, lock},
};

/// A read that has come back from the engine. Times are on the engine's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FinishedRead {
    /// How many reads its client had issued before it.
    pub number: u64,
    /// Its length.
    pub pages: u32,
    /// When it was issued.
    pub issued_ns: u64,
    /// When it was collected, which may be later than the device finished it.
    pub collected_ns: u64,
    /// Whether all of its pages arrived.
    pub ok: bool,
}

/// Where a client hears of its finished reads, whichever thread collected them.
#[derive(Default)]
pub(crate) struct Mailbox {
    reads: Mutex<Vec<FinishedRead>>,
    /// Changed under the lock, to spare the owner from taking it in vain.
    has_mail: AtomicBool,
}

impl Mailbox {
    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.has_mail.load(Acquire)
    }

    fn post(&self, read: FinishedRead) {
        let mut reads = lock(&self.reads);
        reads.push(read);
        self.has_mail.store(true, Release);
    }

    pub(crate) fn take(&self, into: &mut Vec<FinishedRead>) {
        let mut reads = lock(&self.reads);
        into.append(&mut reads);
        self.has_mail.store(false, Release);
    }
}

/// It does not hold its file's state, whose hooks may hold the pool: a read that nobody collects
/// would then keep both for ever.
pub(crate) struct Read {
    path: Arc<Path>,
    /// The flag that its frames get when they arrive.
    ready: u64,
    block: u64,
    frames: Run,
    mailbox: Arc<Mailbox>,
    news: FinishedRead,
}

/// What came of asking for a read.
pub(crate) enum Staged {
    /// These blocks are being read.
    Reading(Range<u64>),
    /// The page has a frame, without a read of this caller's.
    Present,
    /// There is no frame, or no descriptor, to be had just now.
    Short(Shortage),
}

/// The part of `blocks` of `len` that holds `anchor`, starting at it if that fits.
fn around(blocks: Range<u64>, anchor: u64, len: u64) -> Range<u64> {
    let start = anchor.min(blocks.end - len);
    start..start + len
}

impl Core {
    /// Adds to `batch` a read of `anchor`, with as many of its neighbours in `blocks` as are
    /// missing and find frames. Unless it is for look-ahead, `blocks` is the anchor alone, and the
    /// caller gets a pin on the frame that it is given.
    pub(crate) fn stage_read(
        &self,
        batch: &mut Batch<'_>,
        file: Arc<FileState>,
        (anchor, blocks): (u64, Range<u64>),
        need: Need,
        (mailbox, news): (&Arc<Mailbox>, FinishedRead),
    ) -> Result<(Staged, Option<FrameId>)> {
        // The descriptor comes first: once frames are mapped, nothing may fail.
        let number = file.layout.segment_of(anchor);
        let mut handle: Option<Arc<Handle>> = None;
        let mut directory = loop {
            let directory = self.frames.directory();
            file.check_block(anchor)?;
            if directory.find(file.key(anchor)).is_some() {
                return Ok((Staged::Present, None));
            }
            let is_current = |handle: &Arc<Handle>| file.has_segment(number, &handle.segment);
            if handle.as_ref().is_some_and(is_current) || anchor >= file.stored_pages() {
                break directory;
            }
            drop(directory);
            handle = self.descriptor(&file, number, need)?;
            if handle.is_none() {
                return Ok((Staged::Short(Shortage::Held), None));
            }
        };
        // A page that the file was extended by, and that was never written, is zeroes.
        let handle = handle.filter(|_| anchor < file.stored_pages());
        let mut run = anchor..anchor + 1;
        if handle.is_some() {
            let segment = file.layout.blocks_of(number);
            let missing = |&block: &u64| directory.find(file.key(block)).is_none();
            let before = (blocks.start.max(segment.start)..anchor).rev();
            let after = run.end..blocks.end.min(segment.end).min(file.stored_pages());
            run.start -= before.take_while(missing).count() as u64;
            run.end += after.take_while(missing).count() as u64;
        }
        let pages = (run.end - run.start) as usize;
        let frames = match directory.allocate(pages, need, self.reach(), self.parking.progress()) {
            Ok(frames) => frames,
            Err(shortage) => return Ok((Staged::Short(shortage), None)),
        };
        let run = around(run, anchor, frames.len() as u64);
        let pin = u64::from(!need.is_ahead());
        for (block, &frame) in run.clone().zip(&frames) {
            directory.map(frame, file.key(block), file.flags() | READING | AHEAD | pin);
        }
        drop(directory);
        let pinned = (pin == 1).then(|| frames[0]);
        let ready = if file.hooks.verify.is_some() { UNVERIFIED } else { VALID };

        // SAFETY: these distinct frames are `READING`, which keeps everyone else off them until
        // `finish_read` or `loaded` below, by when the buffer is gone.
        let mut buffer = unsafe { self.frames.memory.buffer(frames.iter().copied()) };
        let Some(handle) = handle else {
            buffer.parts_mut().for_each(|part| part.fill(0));
            drop(buffer);
            self.loaded(frames[0], ready);
            batch.notify_afterwards();
            return Ok((Staged::Present, pinned));
        };
        let offset = file.layout.offset_of(run.start);
        let news = FinishedRead { pages: frames.len() as u32, ..news };
        let (path, mailbox) = (file.path.clone(), mailbox.clone());
        let read = Read { path, ready, block: run.start, frames, mailbox, news };
        batch.push(Operation::Read(read), Some(buffer.address()), |tag| {
            Request::read(handle.file.clone(), offset, buffer, tag)
        });
        Ok((Staged::Reading(run), pinned))
    }

    fn loaded(&self, frame: FrameId, ready: u64) {
        let finish = |state| (state & MAPPED != 0).then_some(state & !(READING | WAITERS) | ready);
        if self.frames.get(frame).update(finish).is_err() {
            self.frames.directory().unmap(frame, READING, None);
        }
    }

    pub(super) fn finish_read(&self, read: Read, outcome: &Outcome, now_ns: u64) {
        let Read { path, ready, block, frames, mailbox, news } = read;
        let page_size = self.frames.memory.page_size();
        frames.iter().for_each(|&frame| self.frames.memory.witness(frame, Touch::Write));
        let bytes = *outcome.as_ref().unwrap_or(&0);
        let (arrived, lost) = frames.split_at((bytes / page_size).min(frames.len()));
        for &frame in arrived {
            self.loaded(frame, ready);
        }
        if !lost.is_empty() {
            // Which page failed a combined read is unknown. Each is read alone when it is wanted,
            // so the error lands on the bad page only, and only if it is reached.
            let failure = (frames.len() == 1).then(|| match outcome {
                Ok(_) => Error::PartialPage { path, block, bytes },
                Err(cause) => Error::Read { path, block, cause: cause.clone() },
            });
            let mut directory = self.frames.directory();
            for &frame in lost {
                directory.unmap(frame, READING, failure.clone());
            }
        }
        self.counters.note_read(frames.len());
        mailbox.post(FinishedRead { collected_ns: now_ns, ok: lost.is_empty(), ..news });
    }
}
