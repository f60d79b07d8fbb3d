//! The cursor under index, index-only and bitmap scans: from entry to entry, and to their rows.
//!
//! It names each page to its read stream, which decides when to ask the [`Window`] for those that
//! follow. A step that is pending, like one that fails, has passed no row, and starts again.

use std::ops::Range;
use std::task::{Poll, ready};

use bufmgr::{Access, File, ReadStats};
use read_stream::{LatchWait, ReadStream, Waiter, in_task, unwrap_ready};

use super::prefetch::{Stages, TUPLE_DISTANCE, prefetch_row};
use super::run_copy::RunCopy;
use super::unlatched;
use super::window::Window;
use crate::raw::{Chain, HeapPage, Judge, PageError};
use crate::visibility::judge::ShortCut;
use crate::visibility::rows::Found;
use crate::{
    CpuPrefetch, Direction, Error, PAGE_SIZE, ScanOptions, Snapshot, Tid, TidBatch, TidSource,
    Tuple,
};

/// What came of a step. It is returned in a register, where a `Result` would go through memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reached {
    Row,
    End,
    /// The walk has the error.
    Failure,
}

/// Where the position is, against the row that the user was last given. A step passes entries that
/// have no visible row, so one that fails or is given up can leave the two apart.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// No step has moved it since the start.
    Unstarted,
    /// It has set out this way, and has come neither to a row nor to the end.
    SetOut(Direction),
    OnRow,
    /// It has left the row this way, and has come neither to another nor to the end.
    PastRow(Direction),
    /// No visible row lies between it and the end that the user was last told of.
    Outside,
}

impl Standing {
    /// What it is once the position has moved in `direction`, to no row.
    #[inline]
    fn moved(self, direction: Direction) -> Self {
        match self {
            Self::Unstarted => Self::SetOut(direction),
            Self::OnRow => Self::PastRow(direction),
            apart => apart,
        }
    }
}

pub(super) struct Walk<A: Access, S: TidSource> {
    /// The entry of the current batch that was last visited; one outside it at either end.
    position: isize,
    standing: Standing,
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
    judge: Judge,
    mark: (isize, Standing),
    latch: LatchWait<A>,
    failure: Option<Error>,
    /// Of a writable heap: the entered run's rows, and the current row if it is not among those.
    run_copy: RunCopy,
    row_copy: Vec<u8>,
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
        Walk {
            position: 0,
            standing: Standing::Unstarted,
            entered: 0..0,
            run: 0,
            block: 0,
            skipped: false,
            short_cut: ShortCut::default(),
            prefetched: 0..0,
            reached: Found::default(),
            prefetch: options.cpu_prefetch.unwrap_or(CpuPrefetch::ALL),
            judge: Judge::new(snapshot, options),
            mark: (0, Standing::Unstarted),
            latch: LatchWait::default(),
            failure: None,
            run_copy: RunCopy::default(),
            row_copy: Vec::new(),
            stream: options.stream(file.pool(), Window::new(source, file, map, options)),
            file: file.clone(),
        }
    }

    /// Moves to the next entry that has a visible row. After an error it has not passed the entry
    /// that failed, so no row is lost by calling it again.
    #[inline(always)]
    pub fn advance(&mut self, direction: Direction) -> Result<bool, Error> {
        if self.advance_quickly(direction) {
            return Ok(true);
        }
        let reached = unwrap_ready(self.advance_slowly(direction, Waiter::Thread));
        self.is_at_row(reached)
    }

    /// As [`advance`](Self::advance), for a task. It gives what `take` makes of the entry reached.
    #[inline(always)]
    pub fn advance_async<'a, T>(
        &'a mut self,
        direction: Direction,
        take: impl Fn(&'a Self) -> T,
    ) -> impl Future<Output = Result<Option<T>, Error>> {
        in_task(
            self,
            #[inline(always)]
            move |walk, waiter| match walk.advance_quickly(direction) {
                true => Poll::Ready(Reached::Row),
                false => walk.advance_slowly(direction, waiter),
            },
            #[inline(always)]
            move |walk, reached| Ok(if walk.is_at_row(reached)? { Some(take(walk)) } else { None }),
            Self::stop_waiting,
        )
    }

    fn stop_waiting(&mut self) {
        self.latch.stop_waiting();
        self.stream.stop_waiting();
    }

    #[inline(always)]
    fn advance_quickly(&mut self, direction: Direction) -> bool {
        let entry = self.position + direction.step();
        self.entered.contains(&entry) && self.visit_quickly(entry, direction)
    }

    #[inline(always)]
    fn is_at_row(&mut self, reached: Reached) -> Result<bool, Error> {
        match reached {
            Reached::Row => Ok(true),
            Reached::End => Ok(false),
            Reached::Failure => Err(self.failure.take().expect("a failure leaves its error")),
        }
    }

    #[inline(never)]
    fn advance_slowly(&mut self, direction: Direction, waiter: Waiter<'_>) -> Poll<Reached> {
        if self.standing == Standing::SetOut(direction.reversed())
            && !self.stream.source().source.is_forward_only()
        {
            self.restart();
        }
        loop {
            match ready!(self.find_row(direction, waiter)) {
                // Coming back, the first row is the one that the user has had already.
                Ok(true) if self.standing == Standing::PastRow(direction.reversed()) => {
                    self.standing = Standing::OnRow;
                }
                Ok(true) => {
                    self.standing = Standing::OnRow;
                    return Poll::Ready(Reached::Row);
                }
                Ok(false) => {
                    self.standing = Standing::Outside;
                    return Poll::Ready(Reached::End);
                }
                Err(error) => {
                    self.failure = Some(error);
                    return Poll::Ready(Reached::Failure);
                }
            }
        }
    }

    #[inline(always)]
    fn find_row(&mut self, direction: Direction, waiter: Waiter<'_>) -> Poll<Result<bool, Error>> {
        loop {
            if !self.entered.contains(&(self.position + direction.step()))
                && !ready!(self.enter(direction, waiter))?
            {
                return Poll::Ready(Ok(false));
            }
            let entry = self.position + direction.step();
            if self.visit_quickly(entry, direction) {
                return Poll::Ready(Ok(true));
            }
            // If the visit fails, the position may be outside the run, which must then be found anew.
            let entered = std::mem::take(&mut self.entered);
            let is_visible = ready!(self.visit(entry, waiter))?;
            self.entered = entered;
            if is_visible {
                return Poll::Ready(Ok(true));
            }
            self.standing = self.standing.moved(direction);
        }
    }

    /// The row that [`advance`](Self::advance) has just reached.
    #[inline(always)]
    pub fn tuple(&self) -> Tuple<'_> {
        match self.page_bytes().filter(|_| !A::WRITABLE || self.row_copy.is_empty()) {
            Some(page) => self.reached.tuple(page, self.block),
            None => Tuple::new(&self.row_copy, Tid::new(self.block, self.reached.slot())),
        }
    }

    /// The current page, if it can be read without a latch.
    #[inline(always)]
    fn page_bytes(&self) -> Option<&[u8; PAGE_SIZE]> {
        if A::WRITABLE {
            self.run_copy.page()
        } else {
            unlatched(self.stream.page()?)?.first_chunk()
        }
    }

    /// The entry that [`advance`](Self::advance) has just reached.
    #[inline(always)]
    pub fn entry(&self) -> (&S::Batch, usize) {
        (&self.stream.source().current.batch, self.position as usize)
    }

    pub fn mark(&mut self) {
        self.mark = (self.position, self.standing);
        self.stream.source_mut().mark();
    }

    pub fn restore(&mut self) {
        self.stream.source_mut().restore();
        ((self.position, self.standing), self.entered) = (self.mark, 0..0);
    }

    pub fn rescan<R>(&mut self, change: impl FnOnce(&mut S) -> R) -> R {
        self.restart();
        change(&mut self.stream.source_mut().source)
    }

    /// Goes back to before the first entry of either end, and has the mark there too.
    #[cold]
    fn restart(&mut self) {
        self.stream.reset();
        self.mark = (0, Standing::Unstarted);
        ((self.position, self.standing), self.entered) = (self.mark, 0..0);
        self.stream.source_mut().restart();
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
            let Some(page) = self.page_bytes() else { return false };
            let Some(pointer) = self.judge.sees_root(page, self.short_cut, slot) else {
                return false;
            };
            self.reached = Found::new(slot.into(), pointer);
            if A::WRITABLE {
                self.row_copy.clear();
            }
        }
        self.position = entry;
        true
    }

    /// Moves to `entry`, and searches its HOT chain, under the page's latch if it has one.
    #[inline(never)]
    fn visit(&mut self, entry: isize, waiter: Waiter<'_>) -> Poll<Result<bool, Error>> {
        let tid = self.stream.source().current.batch.tids()[entry as usize];
        let pinned = self.stream.page().expect("an entered run's page is pinned");
        let bytes = ready!(self.latch.read(self.file.pool(), pinned, waiter))?;
        let failed = |error: PageError| error.in_file(self.file.path(), tid.block);
        let page = HeapPage::parse(&bytes, tid.block).map_err(|damage| failed(damage.into()))?;
        let chain = self.judge.search(page, tid.slot).map_err(failed)?;
        self.position = entry;
        match chain {
            Chain::Visible(tuple) => {
                if A::WRITABLE {
                    tuple.bytes().clone_into(&mut self.row_copy);
                }
                let pointer = page.0.pointer(tuple.tid().slot).expect("the tuple is on the page");
                self.reached = Found::new(tuple.tid().slot.into(), pointer);
                return Poll::Ready(Ok(true));
            }
            Chain::Invisible => {}
            Chain::Dead => {
                drop(bytes);
                self.stream.source_mut().note_dead(tid);
            }
        }
        Poll::Ready(Ok(false))
    }

    /// Enters the run that holds the next entry, if there is one.
    #[inline(always)]
    fn enter(&mut self, direction: Direction, waiter: Waiter<'_>) -> Poll<Result<bool, Error>> {
        let entry = self.position + direction.step();
        let was_entered = !std::mem::take(&mut self.entered).is_empty();
        let window = self.stream.source();
        if entry as usize >= window.tids().len() {
            if !ready!(self.next_batch(direction, waiter))? {
                return Poll::Ready(Ok(false));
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
            let place = |window: &mut Window<A, S>| window.arrive_at(self.run, direction);
            ready!(self.stream.visit_with(page, place, waiter))?;
            if A::WRITABLE {
                ready!(self.copy_run(entries.clone(), waiter))?;
            }
            let bytes = self.page_bytes();
            let parsed = bytes.and_then(|bytes| HeapPage::parse(bytes, run.block).ok());
            self.short_cut = parsed.map(|page| self.judge.short_cut(page)).unwrap_or_default();
            self.prefetched = self.stages(direction).reach_of(entries.clone(), self.prefetch);
        }
        (self.entered, self.block, self.skipped) = (entries, run.block, run.skipped);
        Poll::Ready(Ok(true))
    }

    /// Copies the rows of `entries` under one latch. Only rows that are visible at a glance are
    /// taken from the copy, and no later change can hide those from the snapshot.
    #[inline]
    fn copy_run(&mut self, entries: Range<isize>, waiter: Waiter<'_>) -> Poll<bufmgr::Result<()>> {
        self.run_copy.clear();
        if entries.len() > 1 && self.judge.hook().is_none() {
            let pinned = self.stream.page().expect("the run's page is pinned");
            let page = ready!(self.latch.read(self.file.pool(), pinned, waiter))?;
            let tids = self.stream.source().current.batch.tids();
            self.run_copy.fill(&page, &tids[entries.start as usize..entries.end as usize]);
        }
        Poll::Ready(Ok(()))
    }

    /// Moves to just before the next batch that has an entry, or to just past the end.
    #[inline(never)]
    fn next_batch(
        &mut self,
        direction: Direction,
        waiter: Waiter<'_>,
    ) -> Poll<Result<bool, Error>> {
        let outside = |window: &Window<A, S>, side| match side {
            Direction::Forward => window.tids().len() as isize,
            Direction::Backward => -1,
        };
        loop {
            let has_batch = ready!(self.stream.source_mut().step(direction, waiter))?;
            let window = self.stream.source();
            if !has_batch {
                self.position = outside(window, direction);
                self.stream.end_visits();
                return Poll::Ready(Ok(false));
            }
            self.position = outside(window, direction.reversed());
            self.standing = self.standing.moved(direction);
            if !window.tids().is_empty() {
                self.run = window.current.runs.first(direction);
                return Poll::Ready(Ok(true));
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
}
