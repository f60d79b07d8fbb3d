//! The cursor under index, index-only and bitmap scans: from entry to entry, and to their rows.
//!
//! Looking ahead costs a little for each page, and gains nothing while pages are cached. So:
//!
//! 1. The walk pins pages itself, with the same instructions whether read-ahead is on or off.
//! 2. It reads the first missing page itself too, since a scan that stops there, as under
//!    `LIMIT 1`, has no use for more.
//! 3. At the next missing page it starts the read stream, and takes pages from that.
//! 4. When the stream has long had nothing to read, the walk goes back to the first rule.
//! 5. Pages that the stream has already delivered, met again after a turn or a restored mark, are
//!    pinned directly and leave the stream's look-ahead intact.

use std::ops::Range;

use bufmgr::{Access, File, PageId, ReadStats};
use read_stream::ReadStream;

use super::prefetch::{Stages, TUPLE_DISTANCE, prefetch_row};
use super::unlatched;
use super::window::Window;
use crate::raw::{Chain, HeapPage, Judge, PageError};
use crate::visibility::judge::ShortCut;
use crate::visibility::rows::Found;
use crate::{
    CpuPrefetch, Direction, Error, ReadAhead, ScanOptions, Snapshot, Tid, TidBatch, TidSource,
    Tuple,
};

/// Looking ahead over this many cached pages costs about as much as the one wait that starting
/// again would.
const HITS_TO_STOP: u32 = 8192;

/// Where pages come from.
#[derive(Clone, Copy)]
enum Mode {
    /// Direct pins, always.
    Off,
    /// Direct pins; none has missed.
    AllHits,
    /// Direct pins, until the next miss.
    Alert,
    Streaming(Streaming),
}

#[derive(Clone, Copy)]
struct Streaming {
    direction: Direction,
    /// The entry for which the stream last delivered a page.
    frontier: i64,
    /// Pages until the next look at whether the stream still reads, and its reads at the last.
    countdown: u32,
    reads: u64,
}

pub(super) struct Walk<A: Access, S: TidSource> {
    /// The entry of the current batch that was last visited; one outside it at either end.
    position: isize,
    /// The entries whose page is pinned or skipped, and their run. Empty if there are none.
    entered: Range<isize>,
    run: isize,
    block: u32,
    skipped: bool,
    short_cut: ShortCut,
    /// The entries whose tuples may be prefetched from the entered run.
    prefetched: Range<isize>,
    /// The row that was last found.
    reached: Found,
    prefetch: CpuPrefetch,
    mode: Mode,
    judge: Judge,
    mark: isize,
    /// Whether the walk has run off an end since it was last restarted.
    exhausted: bool,
    /// The current row of a writable heap.
    copy: Vec<u8>,
    stream: ReadStream<Window<A, S>>,
    file: File<A>,
}

impl<A: Access, S: TidSource> Walk<A, S> {
    pub fn new(
        source: S,
        file: &File<A>,
        map: Option<&File<A>>,
        snapshot: &Snapshot,
        options: &ScanOptions,
    ) -> Self {
        let read_ahead = options.read_ahead;
        Walk {
            position: 0,
            entered: 0..0,
            run: 0,
            block: 0,
            skipped: false,
            short_cut: ShortCut::default(),
            prefetched: 0..0,
            reached: Found::default(),
            prefetch: options.cpu_prefetch.unwrap_or(CpuPrefetch::ALL),
            mode: if read_ahead == ReadAhead::Off { Mode::Off } else { Mode::AllHits },
            judge: Judge::new(snapshot, options),
            mark: 0,
            exhausted: false,
            copy: Vec::new(),
            stream: options.stream(file.pool(), Window::new(source, file, map, options)),
            file: file.clone(),
        }
    }

    /// Moves to the next entry that has a visible row. After an error it has not passed the entry
    /// that failed, so no row is lost by calling it again.
    #[inline(always)]
    pub fn advance(&mut self, direction: Direction) -> Result<bool, Error> {
        let entry = self.position + direction.step();
        if self.entered.contains(&entry) && self.visit_quickly(entry, direction) {
            return Ok(true);
        }
        self.advance_slowly(direction)
    }

    #[inline(never)]
    fn advance_slowly(&mut self, direction: Direction) -> Result<bool, Error> {
        loop {
            if !self.entered.contains(&(self.position + direction.step()))
                && !self.enter(direction)?
            {
                return Ok(false);
            }
            let entry = self.position + direction.step();
            if self.visit_quickly(entry, direction) {
                return Ok(true);
            }
            // If the visit fails, the position may be outside the run, which must then be found anew.
            let entered = std::mem::take(&mut self.entered);
            let is_visible = self.visit(entry)?;
            self.entered = entered;
            if is_visible {
                return Ok(true);
            }
        }
    }

    /// The row that [`advance`](Self::advance) has just reached.
    #[inline(always)]
    pub fn tuple(&self) -> Tuple<'_> {
        match self.stream.page().and_then(unlatched).and_then(<[u8]>::first_chunk) {
            Some(page) => self.reached.tuple(page, self.block),
            None => Tuple::new(&self.copy, Tid::new(self.block, self.reached.slot())),
        }
    }

    /// The entry that [`advance`](Self::advance) has just reached.
    #[inline(always)]
    pub fn entry(&self) -> (&S::Batch, usize) {
        (&self.stream.source().current.batch, self.position as usize)
    }

    pub fn mark(&mut self) {
        self.mark = self.position;
        self.stream.source_mut().mark();
    }

    pub fn restore(&mut self) {
        let window = self.stream.source_mut();
        let left = window.current.base + self.position as i64;
        let intact = window.restore();
        let marked = window.current.base + self.mark as i64;
        (self.position, self.entered) = (self.mark, 0..0);
        // The stream cannot skip pages, so it is of no use if the mark lies ahead.
        if let Mode::Streaming(Streaming { direction, .. }) = self.mode
            && (!intact || (marked - left) * direction.step() as i64 > 0)
        {
            self.stop_stream(Mode::Alert);
        }
    }

    pub fn rescan<R>(&mut self, change: impl FnOnce(&mut S) -> R) -> R {
        // A consumer that took every row last time will likely want all that look-ahead reads.
        let exhausted = std::mem::take(&mut self.exhausted);
        self.stop_stream(if exhausted { Mode::Alert } else { Mode::AllHits });
        (self.position, self.entered, self.mark) = (0, 0..0, 0);
        let window = self.stream.source_mut();
        window.restart();
        change(&mut window.source)
    }

    pub fn stats(&self) -> ReadStats {
        self.stream.stats() + self.stream.source().stats()
    }

    /// Moves to `entry` if it is known at a glance to lead to a visible row.
    #[inline(always)]
    fn visit_quickly(&mut self, entry: isize, direction: Direction) -> bool {
        if !self.skipped {
            let window = self.stream.source();
            let tids = window.current.batch.tids();
            let later = entry + TUPLE_DISTANCE * direction.step();
            if self.prefetched.contains(&later) {
                prefetch_row(self.stream.pool(), window.file_start, tids[later as usize]);
            }
            let slot = tids[entry as usize].slot;
            let Some(page) = self.stream.page().and_then(unlatched).and_then(<[u8]>::first_chunk)
            else {
                return false;
            };
            let Some(pointer) = self.judge.sees_root(page, self.short_cut, slot) else {
                return false;
            };
            self.reached = Found::new(slot.into(), pointer);
        }
        self.position = entry;
        true
    }

    /// Moves to `entry`, and searches its HOT chain, under the page's latch if it has one.
    #[inline(never)]
    fn visit(&mut self, entry: isize) -> Result<bool, Error> {
        let tid = self.stream.source().current.batch.tids()[entry as usize];
        let bytes = self.stream.page().expect("an entered run's page is pinned").read_checked()?;
        let failed = |error: PageError| error.in_file(self.file.path(), tid.block);
        let page = HeapPage::parse(&bytes, tid.block).map_err(|damage| failed(damage.into()))?;
        let chain = self.judge.search(page, tid.slot).map_err(failed)?;
        self.position = entry;
        match chain {
            Chain::Visible(tuple) => {
                if A::WRITABLE {
                    tuple.bytes().clone_into(&mut self.copy);
                }
                let pointer = page.0.pointer(tuple.tid().slot).expect("the tuple is on the page");
                self.reached = Found::new(tuple.tid().slot.into(), pointer);
                return Ok(true);
            }
            Chain::Invisible => {}
            Chain::Dead => {
                drop(bytes);
                self.stream.source_mut().note_dead(tid);
            }
        }
        Ok(false)
    }

    /// Enters the run that holds the next entry, if there is one.
    #[inline(always)]
    fn enter(&mut self, direction: Direction) -> Result<bool, Error> {
        let entry = self.position + direction.step();
        let was_entered = !std::mem::take(&mut self.entered).is_empty();
        let window = self.stream.source();
        if entry as usize >= window.tids().len() {
            if !self.next_batch(direction)? {
                return Ok(false);
            }
        } else if was_entered {
            self.run += direction.step();
        } else {
            self.run = window.current.runs.find(entry);
        }
        if self.prefetch.across_pages && self.stages(direction).is_due(self.run) {
            self.advance_stages(direction);
        }
        let window = self.stream.source();
        let run = window.current.runs.get(self.run).expect("every entry is in a run");
        let entries = window.current.runs.entries(self.run);
        let page = window.file_start.with_block(run.block.into());
        if run.skipped {
            if let Some(hook) = self.judge.hook() {
                let failed = |cause| PageError::Hook(cause).in_file(self.file.path(), run.block);
                hook.skipped_page(run.block).map_err(failed)?;
            }
        } else {
            let is_streaming = matches!(self.mode, Mode::Streaming(_));
            if (is_streaming || !self.stream.try_hold(page))
                && !self.take_from_stream(page, direction)?
            {
                self.stream.hold(page)?;
            }
            let bytes = self.stream.page().and_then(unlatched);
            let parsed = bytes.and_then(|bytes| HeapPage::parse(bytes, run.block).ok());
            self.short_cut = parsed.map(|page| self.judge.short_cut(page)).unwrap_or_default();
            self.prefetched = self.stages(direction).reach_of(entries.clone(), self.prefetch);
        }
        (self.entered, self.block, self.skipped) = (entries, run.block, run.skipped);
        Ok(true)
    }

    /// Moves to just before the next batch that has an entry, or to just past the end.
    #[inline(never)]
    fn next_batch(&mut self, direction: Direction) -> Result<bool, Error> {
        // The step drops batches behind it, which may be the ones that the stream is planning.
        if matches!(self.mode, Mode::Streaming(streaming) if streaming.direction != direction) {
            self.stop_stream(Mode::Alert);
        }
        let outside = |window: &Window<A, S>, side| match side {
            Direction::Forward => window.tids().len() as isize,
            Direction::Backward => -1,
        };
        loop {
            // The stream's plan ended at the error, so a retry that succeeds needs a new one.
            let stepped = self.stream.source_mut().step(direction);
            let has_batch = stepped.inspect_err(|_| self.stop_stream(Mode::Alert))?;
            let window = self.stream.source();
            if !has_batch {
                self.position = outside(window, direction);
                self.exhausted = true;
                self.stream.release();
                return Ok(false);
            }
            self.position = outside(window, direction.reversed());
            if !window.tids().is_empty() {
                self.run = window.current.runs.first(direction);
                return Ok(true);
            }
        }
    }

    #[inline(never)]
    fn advance_stages(&self, direction: Direction) {
        self.stages(direction).advance(self.run);
    }

    #[inline(always)]
    fn stages(&self, direction: Direction) -> Stages<'_, A> {
        let window = self.stream.source();
        let (runs, tids) = (&window.current.runs, window.current.batch.tids());
        Stages { pool: self.file.pool(), file_start: window.file_start, runs, tids, direction }
    }

    /// Has the stream deliver the current run's page, unless the rules say to pin it directly.
    #[inline(never)]
    fn take_from_stream(&mut self, page: PageId<A>, direction: Direction) -> Result<bool, Error> {
        let current = &self.stream.source().current;
        let entry = current.base + current.runs.entrance(self.run, direction) as i64;
        let mut streaming = match self.mode {
            Mode::Off => return Ok(false),
            Mode::AllHits => {
                self.mode = Mode::Alert;
                return Ok(false);
            }
            Mode::Streaming(streaming) if streaming.direction == direction => {
                if (entry - streaming.frontier) * direction.step() as i64 <= 0 {
                    return Ok(false);
                }
                streaming
            }
            Mode::Streaming(_) if self.stream.try_hold(page) => return Ok(false),
            Mode::Streaming(_) | Mode::Alert => {
                self.stop_stream(Mode::Alert);
                self.stream.source_mut().plan_from(self.run, direction);
                Streaming { direction, frontier: entry, countdown: HITS_TO_STOP, reads: u64::MAX }
            }
        };
        (streaming.frontier, streaming.countdown) = (entry, streaming.countdown - 1);
        if streaming.countdown == 0 {
            let reads = self.stream.stats().reads;
            if reads == streaming.reads {
                self.stop_stream(Mode::Alert);
                return Ok(false);
            }
            (streaming.countdown, streaming.reads) = (HITS_TO_STOP, reads);
        }
        self.mode = Mode::Streaming(streaming);
        self.stream.source_mut().consumer = entry;
        let delivered = self.stream.advance().inspect_err(|_| self.stop_stream(Mode::Alert))?;
        assert_eq!(delivered, Some(entry), "the plan and the walk visit the same runs");
        Ok(true)
    }

    fn stop_stream(&mut self, then: Mode) {
        match self.mode {
            Mode::Off | Mode::AllHits => return,
            Mode::Alert => {}
            Mode::Streaming(_) => self.stream.reset(),
        }
        self.mode = then;
    }
}
