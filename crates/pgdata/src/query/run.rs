//! Runs a plan: starts its scans, and feeds their rows to the consumer.

use std::io::{ErrorKind, Write};
use std::num::NonZeroUsize;
use std::sync::Mutex;

use btree::{BTree, RangeScan};
use bufmgr::{ReadOnly, ReadStats};
use heapam::{Direction, Heap, IndexScan, ScanOptions, SeqScan, TidBitmap, TidSource};

use super::consumer::Consumer;
use super::loops::{Scan, Take};
use super::plan::{Files, IndexUse, Plan};
use super::range::{Entries, EntrySource, KeyScan};
use super::results::{Results, Sink, Summary};
use super::threads::Team;
use crate::Error;
use crate::error::Fault;
use crate::toast::Unpacker;

/// Steps between reports of progress.
const REPORT_EVERY: u64 = 4096;

/// What one run did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The rows that met the conditions.
    pub rows: u64,
    /// The reads of tables, indexes and TOAST tables, together.
    pub stats: ReadStats,
    /// How long scanning and printing rows took, by the pool's clock.
    pub elapsed_ns: u64,
}

impl Plan {
    /// Runs the query, and writes its result to `out`, which needs no buffer.
    ///
    /// # Errors
    ///
    /// If a file is damaged or cannot be read. Every row before the damage has been written by
    /// then, but no count or sum.
    pub fn run(&self, options: &ScanOptions, out: &mut dyn Write) -> Result<Outcome, Error> {
        self.run_with_progress(options, out, &mut |_| ())
    }

    /// As [`run`](Self::run), calling `report` now and then with the [steps](Self::steps) so far.
    pub fn run_with_progress(
        &self,
        options: &ScanOptions,
        out: &mut dyn Write,
        report: &mut dyn FnMut(u64),
    ) -> Result<Outcome, Error> {
        self.run_into(options, &mut &mut *out, None, Progress::new(report))
    }

    /// As [`run_with_progress`](Self::run_with_progress), on up to [`threads`](Self::threads)
    /// threads, of which the caller's is one. The output is the same, in the same order.
    pub fn run_on_threads(
        &self,
        threads: NonZeroUsize,
        options: &ScanOptions,
        out: &mut (dyn Write + Send),
        report: &mut dyn FnMut(u64),
    ) -> Result<Outcome, Error> {
        let team = Team { threads: self.threads(threads), out: Mutex::new(out) };
        self.run_into(options, &mut &team, Some(&team), Progress::new(report))
    }

    pub(super) fn run_into(
        &self,
        options: &ScanOptions,
        sink: &mut dyn Sink,
        team: Option<&Team<'_>>,
        mut progress: Progress<'_>,
    ) -> Result<Outcome, Error> {
        let pool = self.cluster.pool();
        let started_ns = pool.now_ns();
        let mut results = Results::new(self.limit, self.summary, sink);
        results.text.extend(&self.header);
        let read = match &self.merge {
            _ if results.is_full() => Ok(ReadStats::default()),
            Some(order)
                if self.index.as_ref().is_some_and(|(_, entries)| entries.keys.is_some()) =>
            {
                self.merge_parts::<KeyScan>(order, options, &mut results, &mut progress)
            }
            Some(order) => {
                self.merge_parts::<RangeScan>(order, options, &mut results, &mut progress)
            }
            None => self.read_parts(options, team, &mut results, &mut progress),
        };
        let elapsed_ns = pool.now_ns() - started_ns;
        // A server that ran meanwhile explains any damage that was seen.
        self.cluster.check_unchanged()?;
        let stats = match read {
            Ok(stats) => stats,
            Err(error) => {
                if self.summary == Summary::Nothing && !matches!(error, Error::Output(_)) {
                    // The damage is the news, even if the rows before it cannot be written.
                    _ = results.flush();
                }
                return Err(error);
            }
        };
        if self.summary != Summary::Nothing {
            let line = results.summary_line()?;
            results.text.extend(&line);
        }
        results.flush()?;
        Ok(Outcome { rows: results.totals.rows, stats, elapsed_ns })
    }

    /// Reads one part after another.
    fn read_parts(
        &self,
        options: &ScanOptions,
        team: Option<&Team<'_>>,
        results: &mut Results<'_>,
        progress: &mut Progress<'_>,
    ) -> Result<ReadStats, Error> {
        let mut stats = ReadStats::default();
        for part in &self.parts {
            if results.is_full() {
                break;
            }
            let (files, program) = (part.open(&self.cluster)?, &part.program);
            if let Some(job) = team.and_then(|team| team.job(self, program, &files, options)) {
                stats = stats + job.run(results, progress)?;
                continue;
            }
            // With conditions left to test, more rows are read than the limit says.
            let hinted = match self.limit {
                Some(_) if program.first_test.is_none() && program.tests.is_empty() => {
                    options.clone().limit_hint(results.room())
                }
                _ => options.clone(),
            };
            let unpacker = &mut Unpacker::new(files.toast.as_deref(), options);
            let mut consumer = Consumer { program, unpacker, results };
            let scanned = self.scan(&files, &hinted, &mut consumer, progress);
            stats = stats + scanned.map_err(|fault| fault.in_file(files.heap.path()))?;
            stats = stats + unpacker.stats();
        }
        Ok(stats)
    }

    /// How many steps a run takes, if that is known. A step is a page of a sequential scan, and a
    /// row of any other.
    pub fn steps(&self) -> Option<u64> {
        let pages =
            self.parts.iter().map(|part| Some(u64::from(part.kept.as_ref()?.heap.page_count())));
        pages.sum::<Option<u64>>().filter(|_| self.index.is_none())
    }

    /// The first table that is read, which shows how the files were opened.
    pub fn first_heap(&self) -> Option<&Heap> {
        Some(&self.parts.first()?.kept.as_ref()?.heap)
    }

    fn scan(
        &self,
        Files { heap, tree, .. }: &Files,
        options: &ScanOptions,
        consumer: &mut Consumer<'_, '_, '_>,
        progress: &mut Progress<'_>,
    ) -> Result<ReadStats, Fault> {
        let (snapshot, direction) = (self.cluster.snapshot(), self.direction);
        let Some(((used, entries), index)) = self.index.as_ref().zip(tree.as_ref()) else {
            let mut scan = heap.scan(snapshot, direction, options);
            consumer.consume(&mut Pages(&mut scan, progress))?;
            return Ok(scan.stats());
        };
        let scan = match entries.keys {
            Some(_) => Self::scan_index::<KeyScan>,
            None => Self::scan_index::<RangeScan>,
        };
        scan(self, (heap, index), (*used, entries), options, consumer, progress)
    }

    fn scan_index<S: EntrySource>(
        &self,
        (heap, index): (&Heap, &BTree),
        (used, entries): (IndexUse, &Entries),
        options: &ScanOptions,
        consumer: &mut Consumer<'_, '_, '_>,
        progress: &mut Progress<'_>,
    ) -> Result<ReadStats, Fault> {
        let (snapshot, direction) = (self.cluster.snapshot(), self.direction);
        let mut source = S::open(entries, index, options)?;
        match used {
            IndexUse::Ordered => {
                let mut scan = heap.index_scan(source, snapshot, options);
                consumer.consume(&mut Fetches(&mut scan, direction, progress))?;
                Ok(scan.stats())
            }
            IndexUse::Bitmap => {
                let bitmap = TidBitmap::from_source(&mut source)?;
                let mut scan = heap.bitmap_scan(bitmap, snapshot, options);
                consumer.consume(&mut Fetches(&mut scan, direction, progress))?;
                Ok(scan.stats() + source.stats())
            }
            IndexUse::Only => {
                let needs_keys = self.summary != Summary::Count;
                let source = if needs_keys { source.with_keys() } else { source };
                let mut scan = heap.index_only_scan(source, snapshot, options);
                while let Some((batch, entry)) = scan.next_entry(direction)? {
                    progress.step()?;
                    if needs_keys {
                        let taken = consumer.take_rows(&mut [S::entry(batch, entry)]);
                        taken.map_err(|fault| fault.in_file(index.path()))?;
                    } else {
                        consumer.results.totals.rows += 1;
                    }
                    if consumer.results.is_full() {
                        break;
                    }
                }
                Ok(scan.stats())
            }
        }
    }
}

pub(super) struct Progress<'a> {
    pub(super) steps: u64,
    pub(super) report: &'a mut dyn FnMut(u64),
    /// Says whether anybody still wants the result.
    pub(super) is_wanted: &'a dyn Fn() -> bool,
}

impl<'a> Progress<'a> {
    pub(super) fn new(report: &'a mut dyn FnMut(u64)) -> Self {
        Self { steps: 0, report, is_wanted: &|| true }
    }

    #[inline(always)]
    pub(super) fn step(&mut self) -> Result<(), Error> {
        self.steps += 1;
        if self.steps.is_multiple_of(REPORT_EVERY) {
            (self.report)(self.steps);
            if !(self.is_wanted)() {
                return Err(Error::Output(std::io::Error::from(ErrorKind::BrokenPipe).into()));
            }
        }
        Ok(())
    }
}

pub(super) struct Pages<'a, 'p>(pub &'a mut SeqScan<ReadOnly>, pub &'a mut Progress<'p>);

impl Scan for Pages<'_, '_> {
    fn for_each(&mut self, take: &mut impl Take) -> Result<(), Fault> {
        let Self(scan, progress) = self;
        while let Some(rows) = scan.next_batch()?
            && take.page(rows)?
        {
            progress.step()?;
        }
        Ok(())
    }
}

struct Fetches<'a, 'p, S: TidSource>(
    &'a mut IndexScan<ReadOnly, S>,
    Direction,
    &'a mut Progress<'p>,
);

impl<S: TidSource> Scan for Fetches<'_, '_, S> {
    #[inline(never)]
    fn for_each(&mut self, take: &mut impl Take) -> Result<(), Fault> {
        let Self(scan, direction, progress) = self;
        while let Some(row) = scan.next_row(*direction)?
            && take.row(row)?
        {
            progress.step()?;
        }
        Ok(())
    }
}
