//! A read, from the frames that it is given to the news that it has finished.
#![allow(unsafe_code)]

use std::{io::ErrorKind, ops::Range, path::Path};

use pageio::Buffer;
use pagestore::{Direction, Transfer};

use smallvec::{SmallVec, smallvec};

use super::{
    bounce::{Bounce, Space},
    mailbox::{FinishedRead, Mailbox},
};
use crate::{
    cache::Cache,
    directory::{LockedDirectory, Need, Shortage},
    error::{Error, Result},
    files::OpenFile,
    frame::{Arrival, Finished, FrameId, Run, Touch},
    id::PageKey,
    sync::Arc,
};

/// A page to read.
pub(crate) struct Wanted<'a> {
    pub(crate) page: PageKey,
    /// Blocks around it, ascending, that may come along if they are missing and find frames.
    pub(crate) neighbours: &'a [u64],
    /// Without this, only those come along that leave no gap.
    pub(crate) bounce: Option<&'a Bounce>,
    /// Unless it is for look-ahead, the page comes alone, and the caller gets a pin on its frame.
    pub(crate) need: Need,
}

impl Wanted<'_> {
    /// A page that comes alone.
    pub(crate) fn alone(page: PageKey, need: Need) -> Self {
        Self { page, neighbours: &[], bounce: None, need }
    }

    /// Sets memory aside if the neighbours have gaps between them, and there is some.
    fn space_for_gaps(&self, cache: &Cache) -> Option<Space> {
        let (frames, span) = (cache.frames(), span(self.neighbours)?);
        let pages =
            Some((span.end - span.start) as usize).filter(|&it| it > self.neighbours.len())?;
        self.bounce?.sized_for(frames.len() * frames.page_size())?.lend(pages * frames.page_size())
    }
}

/// What came of asking for a read.
pub(crate) enum Staged {
    /// One read spans these blocks, and the first of them has this frame.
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
    /// Ascending, one for each frame.
    pub(super) blocks: Blocks,
    pub(super) frames: Run,
    /// Where the read lands, if the blocks have gaps between them.
    space: Option<Space>,
    pub(super) is_stored: bool,
}

type Blocks = SmallVec<[u64; 2]>;

/// From the first of ascending `blocks` to the last.
fn span(blocks: &[u64]) -> Option<Range<u64>> {
    Some(*blocks.first()?..blocks.last()?.saturating_add(1))
}

/// Cuts `blocks` down to `len` of them that hold `anchor`, starting at it if that fits.
fn keep_around(blocks: &mut Blocks, anchor: u64, len: usize) {
    let start = blocks.partition_point(|&it| it < anchor).min(blocks.len() - len);
    blocks.truncate(start + len);
    blocks.drain(..start);
}

/// Cuts `blocks` down to those that join `anchor` without a gap.
fn keep_adjacent(blocks: &mut Blocks, anchor: u64) {
    let run = blocks.chunk_by(|left, right| left + 1 == *right).find(|it| it.contains(&anchor));
    *blocks = Blocks::from_slice(run.expect("the anchor is among them"));
}

/// Gives frames to a page and its missing neighbours. From here on, anybody who wants one of them
/// waits for the caller's read, so nothing that follows may fail.
pub(super) fn map_missing(
    cache: &Cache,
    file: &OpenFile,
    wanted: &Wanted,
) -> Result<Result<Mapped, Staged>> {
    let mut space = wanted.space_for_gaps(cache);
    cache.with_frames(|directory| try_map_missing(cache, directory, file, wanted, &mut space))
}

fn try_map_missing(
    cache: &Cache,
    directory: &mut LockedDirectory<'_>,
    file: &OpenFile,
    wanted: &Wanted,
    space: &mut Option<Space>,
) -> Result<Result<Mapped, Staged>> {
    let Wanted { page, neighbours, need, .. } = *wanted;
    file.check_block(page.block)?;
    if directory.find(page).is_some() {
        return Ok(Err(Staged::Present));
    }
    let stored_pages = file.stored_pages();
    let is_stored = page.block < stored_pages;
    let mut blocks: Blocks = smallvec![page.block];
    if is_stored && need.is_ahead() && neighbours.contains(&page.block) {
        let extent = file.extent_around(page.block);
        let readable = extent.start..extent.end.min(stored_pages);
        let is_missing =
            |&it: &u64| readable.contains(&it) && directory.find(file.key(it)).is_none();
        blocks.clear();
        blocks.extend(neighbours.iter().copied().filter(is_missing));
        if space.is_none() {
            keep_adjacent(&mut blocks, page.block);
        }
    }
    let frames = match directory.allocate(blocks.len(), need, cache.waiting.releases()) {
        Ok(frames) => frames,
        Err(shortage) => return Ok(Err(Staged::Short(shortage))),
    };
    keep_around(&mut blocks, page.block, frames.len());
    let arrival = if need.is_ahead() { Arrival::ReadAhead } else { Arrival::ReadNow };
    for (&block, &frame) in blocks.iter().zip(&frames) {
        directory.map(frame, file.key(block), arrival, file.is_stealable());
    }
    Ok(Ok(Mapped { blocks, frames, space: space.take(), is_stored }))
}

/// A buffer over frames that are being read.
fn buffer(cache: &Cache, frames: &[FrameId]) -> Buffer {
    // SAFETY: these distinct frames are being read, which keeps everybody else off them until
    // `arrive` or `Read::finish` ends that. Each read makes one buffer, which is gone by then.
    unsafe { cache.frames().memory.buffer(frames.iter().copied()) }
}

impl Mapped {
    /// The blocks that its read covers, gaps included.
    pub(super) fn span(&self) -> Range<u64> {
        span(&self.blocks).expect("it has a page")
    }

    /// A page that the file was extended by, and that was never written, is zeroes.
    pub(super) fn fill_with_zeroes(self, cache: &Cache, file: &OpenFile) {
        buffer(cache, &self.frames).parts_mut().for_each(|part| part.fill(0));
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
        let span = self.span();
        let pages = (span.end - span.start) as usize;
        let buffer = match self.space.filter(|_| pages > self.frames.len()) {
            Some(space) => space.into_buffer(pages * cache.frames().page_size()),
            None => buffer(cache, &self.frames),
        };
        let read = Read {
            cache: cache.clone(),
            path: file.path(),
            blocks: self.blocks,
            frames: self.frames,
            address: buffer.address(),
            needs_check: file.checks_reads(),
            mailbox,
            news,
        };
        cache.counters.note_transfer_began();
        let done = |moved, buffer| pagestore::deferring_wakes(|| read.finish(moved, buffer));
        Transfer::new(Direction::Read, file.offset_of(span.start), buffer, done)
    }
}

/// Ends the read of a frame whose bytes are all there.
fn arrive(cache: &Cache, frame: FrameId, needs_check: bool) {
    let dropped_meanwhile = || cache.directory.lock().unmap(frame, Finished::Read, None);
    let before = cache.frames().header(frame).finish_read(needs_check);
    cache.notify(frame, before.unwrap_or_else(dropped_meanwhile));
}

/// Copies the first of `blocks` from a read that spanned gaps to their `frames`.
fn copy_out(cache: &Cache, bounced: &Buffer, blocks: &[u64], frames: &[FrameId]) {
    let (page_size, mut buffer) = (cache.frames().page_size(), buffer(cache, frames));
    let bytes = bounced.parts().next().expect("it is in one part");
    let pages = buffer.parts_mut().flat_map(|part| part.chunks_exact_mut(page_size));
    for (page, block) in pages.zip(blocks) {
        page.copy_from_slice(&bytes[(block - blocks[0]) as usize * page_size..][..page_size]);
    }
}

/// A read in flight.
struct Read {
    cache: Arc<Cache>,
    path: Arc<Path>,
    blocks: Blocks,
    frames: Run,
    /// That of the buffer which the store was given.
    address: usize,
    needs_check: bool,
    mailbox: Arc<Mailbox>,
    news: FinishedRead,
}

impl Read {
    fn finish(self, moved: pagestore::Result<usize>, buffer: Option<Buffer>) {
        let Self { cache, path, blocks, frames, address, needs_check, mailbox, news } = self;
        // A buffer cannot be copied, so the one at this address coming back proves that nobody can
        // still write to these frames. If a faulty engine has kept it, they stay out of use.
        let buffer = buffer.filter(|buffer| buffer.address() == address);
        let (moved, finished) = if buffer.is_some() {
            (moved, Finished::Read)
        } else {
            let kept = pageio::Error::new(ErrorKind::Other, "the engine did not return its memory");
            (Err(kept.into()), Finished::Nothing)
        };
        let bytes = *moved.as_ref().unwrap_or(&0);
        let (block, page_size) = (blocks[0], cache.frames().page_size());
        let end = block + (bytes / page_size) as u64;
        let (arrived, lost) = frames.split_at(blocks.partition_point(|&it| it < end));
        if let Some(bounced) = buffer.filter(|it| it.len() > frames.len() * page_size) {
            copy_out(&cache, &bounced, &blocks, arrived);
        }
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
