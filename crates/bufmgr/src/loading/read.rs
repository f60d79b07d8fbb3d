//! A read, from the frames that it is given to the news that it has finished.
#![allow(unsafe_code)]

use std::{io::ErrorKind, ops::Range, path::Path};

use pageio::Buffer;
use pagestore::{Direction, Transfer};

use super::mailbox::{FinishedRead, Mailbox};
use crate::{
    cache::Cache,
    directory::{Need, Shortage},
    error::{Error, Result},
    files::OpenFile,
    frame::{Arrival, Finished, FrameId, Run, Touch},
    id::PageKey,
    sync::Arc,
};

/// A page to read.
pub(crate) struct Wanted {
    pub(crate) page: PageKey,
    /// Blocks around it that may come along, if they are missing and find frames.
    pub(crate) neighbours: Range<u64>,
    /// Unless it is for look-ahead, the page comes alone, and the caller gets a pin on its frame.
    pub(crate) need: Need,
}

/// What came of asking for a read.
pub(crate) enum Staged {
    /// These blocks are being read, into frames that start with this one.
    Reading(Range<u64>, FrameId),
    /// The page lies past the store's end, so this frame was filled with zeroes.
    Zeroed(FrameId),
    /// Somebody else has given the page a frame.
    Present,
    /// There is no frame to be had just now.
    Short(Shortage),
}

/// Pages that have been mapped as being read, and need a transfer or zeroes.
pub(super) struct Mapped {
    pub(super) blocks: Range<u64>,
    pub(super) frames: Run,
    pub(super) is_stored: bool,
}

/// The part of `blocks` of `len` that holds `anchor`, starting at it if that fits.
fn around(blocks: Range<u64>, anchor: u64, len: u64) -> Range<u64> {
    let start = anchor.min(blocks.end - len);
    start..start + len
}

/// Gives frames to a page and its missing neighbours. From here on, anybody who wants one of them
/// waits for the caller's read, so nothing that follows may fail.
pub(super) fn map_missing(
    cache: &Cache,
    file: &OpenFile,
    wanted: &Wanted,
) -> Result<Result<Mapped, Staged>> {
    let Wanted { page, ref neighbours, need } = *wanted;
    let mut directory = cache.directory.lock();
    file.check_block(page.block)?;
    if directory.find(page).is_some() {
        return Ok(Err(Staged::Present));
    }
    let stored_pages = file.stored_pages();
    let is_stored = page.block < stored_pages;
    let mut run = page.block..page.block + 1;
    if is_stored && need.is_ahead() {
        let extent = file.extent_around(page.block);
        let is_missing = |&block: &u64| directory.find(file.key(block)).is_none();
        let before = (neighbours.start.max(extent.start)..run.start).rev();
        let after = run.end..neighbours.end.min(extent.end).min(stored_pages);
        run.start -= before.take_while(is_missing).count() as u64;
        run.end += after.take_while(is_missing).count() as u64;
    }
    let frames =
        match directory.allocate((run.end - run.start) as usize, need, cache.waiting.releases()) {
            Ok(frames) => frames,
            Err(shortage) => return Ok(Err(Staged::Short(shortage))),
        };
    let blocks = around(run, page.block, frames.len() as u64);
    let arrival = if need.is_ahead() { Arrival::ReadAhead } else { Arrival::ReadNow };
    for (block, &frame) in blocks.clone().zip(&frames) {
        directory.map(frame, file.key(block), arrival, file.is_stealable());
    }
    Ok(Ok(Mapped { blocks, frames, is_stored }))
}

impl Mapped {
    fn buffer(&self, cache: &Cache) -> Buffer {
        // SAFETY: these distinct frames are being read, which keeps everybody else off them until
        // `arrive` or `Read::finish` ends that, by when the buffer is gone. Each caller takes `self`.
        unsafe { cache.frames().memory.buffer(self.frames.iter().copied()) }
    }

    /// A page that the file was extended by, and that was never written, is zeroes.
    pub(super) fn fill_with_zeroes(self, cache: &Cache, file: &OpenFile) {
        self.buffer(cache).parts_mut().for_each(|part| part.fill(0));
        arrive(cache, self.frames[0], file.checks_reads());
        cache.waiting.note_release();
    }

    /// The transfer that reads the pages, and then posts `news` to `mailbox`.
    pub(super) fn into_transfer(
        self,
        cache: &Arc<Cache>,
        file: &OpenFile,
        mailbox: Arc<Mailbox>,
        news: FinishedRead,
    ) -> Transfer {
        let buffer = self.buffer(cache);
        let read = Read {
            cache: cache.clone(),
            path: file.path(),
            block: self.blocks.start,
            frames: self.frames,
            address: buffer.address(),
            needs_check: file.checks_reads(),
            mailbox,
            news,
        };
        cache.counters.note_transfer_began();
        let done = |moved, buffer| pagestore::deferring_wakes(|| read.finish(moved, buffer));
        Transfer::new(Direction::Read, file.offset_of(self.blocks.start), buffer, done)
    }
}

/// Ends the read of a frame whose bytes are all there.
fn arrive(cache: &Cache, frame: FrameId, needs_check: bool) {
    let dropped_meanwhile = || cache.directory.lock().unmap(frame, Finished::Read, None);
    let before = cache.frames().header(frame).finish_read(needs_check);
    cache.notify(frame, before.unwrap_or_else(dropped_meanwhile));
}

/// A read in flight.
struct Read {
    cache: Arc<Cache>,
    path: Arc<Path>,
    block: u64,
    frames: Run,
    /// That of the buffer over the frames.
    address: usize,
    needs_check: bool,
    mailbox: Arc<Mailbox>,
    news: FinishedRead,
}

impl Read {
    fn finish(self, moved: pagestore::Result<usize>, buffer: Option<Buffer>) {
        let Self { cache, path, block, frames, address, needs_check, mailbox, news } = self;
        // A buffer cannot be copied, so the one at this address coming back proves that nobody can
        // still write to these frames. If a faulty engine has kept it, they stay out of use.
        let (moved, finished) = if buffer.is_some_and(|buffer| buffer.address() == address) {
            (moved, Finished::Read)
        } else {
            let kept = pageio::Error::new(ErrorKind::Other, "the engine did not return its memory");
            (Err(kept.into()), Finished::Nothing)
        };
        let bytes = *moved.as_ref().unwrap_or(&0);
        let (arrived, lost) =
            frames.split_at((bytes / cache.frames().page_size()).min(frames.len()));
        // Which page failed a combined read is unknown. Each is read alone when it is wanted, so
        // the error lands on the bad page only, and only if it is reached.
        let failure = (frames.len() == 1 && !lost.is_empty()).then(|| match moved {
            Ok(_) => Error::PartialPage { path, block, bytes },
            Err(error) => Error::from_store(error, |cause| Error::Read { path, block, cause }),
        });
        cache.counters.note_read(frames.len());
        frames.iter().for_each(|&frame| cache.frames().memory.witness(frame, Touch::Write));
        let collected_ns = cache.waiting.io.now_ns();
        mailbox.post(FinishedRead { collected_ns, ok: lost.is_empty(), ..news }, || {
            arrived.iter().for_each(|&frame| arrive(&cache, frame, needs_check));
            for &frame in lost {
                let before = cache.directory.lock().unmap(frame, finished, failure.clone());
                cache.notify(frame, before);
            }
        });
        cache.counters.note_transfer_ended();
        cache.waiting.note_release();
    }
}
