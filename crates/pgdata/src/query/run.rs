//! Runs a plan: starts its scans, and feeds their rows to the consumer.

use std::io::Write;

use bufmgr::{ReadOnly, ReadStats};
use heapam::{Direction, Heap, IndexScan, ScanOptions, SeqScan, TidBitmap, TidSource};

use super::consumer::{Consumer, Results};
use super::loops::{Scan, Take};
use super::plan::{IndexUse, Plan, Summary};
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
    /// If a file is damaged or cannot be read. Whole rows may have been written by then, but never
    /// a count or a sum.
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
        let pool = self.cluster.pool();
        let started_ns = pool.now_ns();
        let mut results = Results::new(self.limit.unwrap_or(u64::MAX), self.summary, out);
        let mut progress = Progress { steps: 0, report };
        let mut stats = ReadStats::default();
        for part in &self.parts {
            if results.is_full() {
                break;
            }
            let (heap, toast) = part.open(&self.cluster)?;
            let program = &part.program;
            // With conditions left to test, more rows are read than the limit says.
            let hinted = match self.limit {
                Some(_) if program.first_test.is_none() && program.tests.is_empty() => {
                    options.clone().limit_hint(results.room())
                }
                _ => options.clone(),
            };
            let unpacker = Unpacker::new(toast.as_ref(), options);
            let mut consumer = Consumer { program, unpacker, results: &mut results };
            let scanned = self.scan(&heap, &hinted, &mut consumer, &mut progress);
            stats = stats + scanned.map_err(|fault| fault.in_file(heap.path()))?;
            stats = stats + consumer.unpacker.stats();
        }
        let elapsed_ns = pool.now_ns() - started_ns;
        self.cluster.check_unchanged()?;
        results.finish(self.summary)?;
        Ok(Outcome { rows: results.rows, stats, elapsed_ns })
    }

    /// How many steps a run takes, if that is known. A step is a page of a sequential scan, and a
    /// row of any other.
    pub fn steps(&self) -> Option<u64> {
        let pages =
            self.parts.iter().map(|part| Some(u64::from(part.kept.as_ref()?.0.page_count())));
        pages.sum::<Option<u64>>().filter(|_| self.index.is_none())
    }

    /// The first table that is read, which shows how the files were opened.
    pub fn first_heap(&self) -> Option<&Heap> {
        Some(&self.parts.first()?.kept.as_ref()?.0)
    }

    fn scan(
        &self,
        heap: &Heap,
        options: &ScanOptions,
        consumer: &mut Consumer<'_, '_>,
        progress: &mut Progress<'_>,
    ) -> Result<ReadStats, Fault> {
        let (snapshot, direction) = (self.cluster.snapshot(), self.direction);
        let Some((used, index, range)) = &self.index else {
            let mut scan = heap.scan(snapshot, direction, options);
            consumer.consume(&mut Pages(&mut scan, progress))?;
            return Ok(scan.stats());
        };
        let mut source = index.range(range.clone(), options)?;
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
                let counted = matches!(self.summary, Summary::Count);
                let needs_keys = !counted || !consumer.program.tests.is_empty();
                let source = if needs_keys { source.with_keys() } else { source };
                let mut scan = heap.index_only_scan(source, snapshot, options);
                while let Some((batch, entry)) = scan.next_entry(direction)? {
                    progress.step();
                    if needs_keys {
                        let taken = consumer.take_rows(&mut [batch.entry(entry)]);
                        taken.map_err(|fault| fault.in_file(index.path()))?;
                    } else {
                        consumer.results.rows += 1;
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

struct Progress<'a> {
    steps: u64,
    report: &'a mut dyn FnMut(u64),
}

impl Progress<'_> {
    #[inline(always)]
    fn step(&mut self) {
        self.steps += 1;
        if self.steps.is_multiple_of(REPORT_EVERY) {
            (self.report)(self.steps);
        }
    }
}

struct Pages<'a, 'p>(&'a mut SeqScan<ReadOnly>, &'a mut Progress<'p>);

impl Scan for Pages<'_, '_> {
    fn for_each(&mut self, take: &mut impl Take) -> Result<(), Fault> {
        let Self(scan, progress) = self;
        while let Some(rows) = scan.next_batch()?
            && take.page(rows)?
        {
            progress.step();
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
            progress.step();
        }
        Ok(())
    }
}
