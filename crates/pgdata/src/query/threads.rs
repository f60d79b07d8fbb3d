//! A sequential scan on several threads, with the output of one.
//!
//! The table is cut into stripes, which the threads take in rotation. Each thread has one scan, so
//! it reads ahead across its own stripes, and prints into a buffer of its own.
//!
//! ```text
//!   stripe   0   1   2   3   4   5        output:  0 1 2 3 4 5
//!   thread   A   B   A   B   A   B
//! ```
//!
//! 1. It is the *turn* of the first stripe that has not been written. Only its thread writes.
//! 2. A thread that ends a stripe before its turn leaves the text behind and goes on. Whoever ends
//!    the turn before it writes that too.
//! 3. A thread waits if it is too many stripes ahead, or holds too much text. So memory is bounded.
//! 4. An error is left behind like text, so the rows before it are written, and none after it.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, Write};
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use bufmgr::{Label, ReadStats};
use heapam::{ScanOptions, SeqScan, Striping};

use super::consumer::{Consumer, Program};
use super::plan::{FRAMES_PER_SCAN, Files, Plan};
use super::results::{Results, Sink, Summary, Totals};
use super::run::{Pages, Progress};
use crate::toast::Unpacker;
use crate::value::Text;
use crate::{Error, lock};

/// The pages behind a stripe that is printed, those of its out-of-line values included. Its text
/// should fit the CPU's second cache, and take far longer to make than a turn does to pass.
const PRINTED_STRIPE_PAGES: u64 = 32;
/// The same for one that is counted or summed, which takes a tenth of the time for each page.
const TALLIED_STRIPE_PAGES: u64 = 512;
/// How many stripes a thread may leave behind, which evens out stripes that differ in cost.
const STRIPES_AHEAD: u32 = 2;
/// The text at which a thread waits for its turn in the middle of a stripe.
const MAX_HELD_BYTES: usize = 4 << 20;

impl Plan {
    /// How many of `wanted` threads a run may use. It is one for an index, a limit and a sum of
    /// floats, all of which need their rows one after another, and few in a pool of few frames.
    pub fn threads(&self, wanted: NonZeroUsize) -> NonZeroUsize {
        let is_divisible = self.index.is_none() && self.limit.is_none() && self.summary.is_exact();
        let most = if is_divisible { self.cluster.pool().frames() / FRAMES_PER_SCAN } else { 1 };
        wanted.min(NonZeroUsize::new(most).unwrap_or(NonZeroUsize::MIN))
    }
}

/// Wraps `work` for another thread, so that it keeps the calling thread's label and subscriber.
pub(super) fn on_callers_behalf<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let (subscriber, label) = (tracing::dispatcher::get_default(Clone::clone), Label::current());
    move || tracing::dispatcher::with_default(&subscriber, || label.scope(work))
}

/// The threads of a run, and the output that they share.
pub(super) struct Team<'a> {
    pub(super) threads: NonZeroUsize,
    pub(super) out: Mutex<&'a mut (dyn Write + Send)>,
}

impl Sink for &Team<'_> {
    fn offer(&mut self, text: &mut Text) -> Result<(), Error> {
        self.write(text)
    }
}

impl<'out> Team<'out> {
    fn write(&self, text: &mut Text) -> Result<(), Error> {
        lock(&self.out).offer(text)
    }

    /// The work of scanning one table together, unless it is too small to share.
    pub(super) fn job<'a>(
        &'a self,
        plan: &'a Plan,
        program: &'a Program,
        files: &'a Files,
        options: &'a ScanOptions,
    ) -> Option<Job<'a, 'out>> {
        if self.threads.get() == 1 {
            return None;
        }
        let own = u64::from(files.heap.page_count());
        let all = own + files.toast.as_ref().map_or(0, |toast| toast.pages());
        let is_printed = plan.summary == Summary::Nothing;
        let wanted = if is_printed { PRINTED_STRIPE_PAGES } else { TALLIED_STRIPE_PAGES };
        let pages = NonZeroU32::new((wanted * own).div_ceil(all.max(1)) as u32)?;
        let stripes = own.div_ceil(pages.get().into());
        let scans = NonZeroU32::new(stripes.min(self.threads.get() as u64) as u32)?;
        let (turns, turn_passed) = Default::default();
        let job =
            Job { team: self, plan, program, files, options, pages, scans, turns, turn_passed };
        (scans.get() > 1).then_some(job)
    }
}

/// One table's scan.
pub(super) struct Job<'a, 'out> {
    team: &'a Team<'out>,
    plan: &'a Plan,
    program: &'a Program,
    files: &'a Files,
    options: &'a ScanOptions,
    /// In a stripe.
    pages: NonZeroU32,
    scans: NonZeroU32,
    turns: Mutex<Turns>,
    turn_passed: Condvar,
}

#[derive(Default)]
struct Turns {
    turn: u32,
    /// By stripe: its text, and the error that cut it short.
    left_behind: HashMap<u32, (Text, Result<(), Error>)>,
    /// Buffers that have been written.
    spare: Vec<Text>,
    /// Once this is set, nothing more is written and every thread ends.
    failure: Option<Error>,
}

impl Job<'_, '_> {
    /// Writes the table's rows after those in `results`, and adds to its totals.
    pub(super) fn run(
        self,
        results: &mut Results<'_>,
        progress: &mut Progress<'_>,
    ) -> Result<ReadStats, Error> {
        if self.plan.summary == Summary::Nothing {
            results.flush()?;
        }
        let (job, steps_before) = (&self, progress.steps);
        let Self { plan, files, options, pages, scans, .. } = self;
        let (striping, snapshot) = (Striping { pages, scans }, plan.cluster.snapshot());
        let mut scans = files.heap.scan_stripes(striping, snapshot, plan.direction, options);
        let first = scans.remove(0);
        let shares = thread::scope(|scope| {
            let mut others = Vec::new();
            for (scan, rows) in (1..).zip(scans) {
                let work = on_callers_behalf(move || job.work(scan, rows, &mut |_| ()));
                match thread::Builder::new().name("pgdata-scan".into()).spawn_scoped(scope, work) {
                    Ok(thread) => others.push(thread),
                    Err(cause) => job.fail(Error::Thread(cause.into())),
                }
            }
            let own = job.work(0, first, &mut |pages| (progress.report)(steps_before + pages));
            let joined = others.into_iter().map(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            joined.chain([own]).collect::<Vec<_>>()
        });
        lock(&self.turns).failure.take().map_or(Ok(()), Err)?;
        progress.steps += u64::from(self.files.heap.page_count());
        Ok(shares.into_iter().fold(ReadStats::default(), |sum, (totals, stats)| {
            results.totals.absorb(totals);
            sum + stats
        }))
    }

    /// One thread's share. `report` hears how many pages come before each stripe.
    fn work(
        &self,
        scan: u32,
        mut rows: SeqScan,
        report: &mut dyn FnMut(u64),
    ) -> (Totals, ReadStats) {
        let Self { plan, program, files, options, pages, scans, .. } = *self;
        let stripe = Cell::new(scan);
        let mut sink = InTurn { job: self, stripe: &stripe };
        let mut results = Results::new(None, plan.summary, &mut sink);
        let unpacker = &mut Unpacker::new(files.toast.as_deref(), options);
        let mut ignore = |_| ();
        let mut unreported = Progress::new(&mut ignore);
        while rows.next_stripe() {
            report(u64::from(stripe.get()) * u64::from(pages.get()));
            let mut consumer = Consumer { program, unpacker, results: &mut results };
            let scanned = consumer.consume(&mut Pages(&mut rows, &mut unreported));
            let scanned = scanned.map_err(|fault| fault.in_file(files.heap.path()));
            let is_sound = scanned.is_ok();
            if self.end_stripe(stripe.get(), &mut results, scanned).is_err() || !is_sound {
                break;
            }
            unpacker.skip_stripes();
            stripe.set(stripe.get().saturating_add(scans.get()));
        }
        (results.totals, rows.stats() + unpacker.stats())
    }

    /// Leaves the stripe's text behind, and writes all that is then due if it is the stripe's turn.
    fn end_stripe(
        &self,
        stripe: u32,
        results: &mut Results<'_>,
        scanned: Result<(), Error>,
    ) -> Result<(), Error> {
        let mut turns =
            self.wait_for_turn(stripe.saturating_sub(STRIPES_AHEAD * self.scans.get()))?;
        let text = results.swap_text(turns.spare.pop().unwrap_or_default());
        turns.left_behind.insert(stripe, (text, scanned));
        // While a thread writes, the turn's text is not here, so no other thread starts to.
        while let turn = turns.turn
            && let Some((mut text, scanned)) = turns.left_behind.remove(&turn)
        {
            drop(turns);
            let written = if text.len > 0 { self.team.write(&mut text) } else { Ok(()) };
            scanned.and(written).inspect_err(|error| self.fail(error.clone()))?;
            turns = lock(&self.turns);
            turns.spare.push(text);
            turns.turn += 1;
            self.turn_passed.notify_all();
        }
        Ok(())
    }

    /// Waits until the turn has reached `stripe`, or the scan has failed.
    fn wait_for_turn(&self, stripe: u32) -> Result<MutexGuard<'_, Turns>, Error> {
        let is_early = |turns: &mut Turns| turns.turn < stripe && turns.failure.is_none();
        let turns = self.turn_passed.wait_while(lock(&self.turns), is_early);
        let turns = turns.unwrap_or_else(PoisonError::into_inner);
        turns.failure.clone().map_or(Ok(turns), Err)
    }

    fn fail(&self, error: Error) {
        lock(&self.turns).failure.get_or_insert(error);
        self.turn_passed.notify_all();
    }
}

/// One thread's sink, which writes only in the turn of the stripe that the thread is at.
struct InTurn<'a, 'job, 'out> {
    job: &'a Job<'job, 'out>,
    stripe: &'a Cell<u32>,
}

impl Sink for InTurn<'_, '_, '_> {
    fn offer(&mut self, text: &mut Text) -> Result<(), Error> {
        let stripe = self.stripe.get();
        let awaited = if text.len < MAX_HELD_BYTES { 0 } else { stripe };
        let has_turn = self.job.wait_for_turn(awaited)?.turn == stripe;
        if has_turn { self.job.team.write(text) } else { Ok(()) }
    }
}

impl Drop for InTurn<'_, '_, '_> {
    /// The other threads must not wait for the turn of one that has panicked.
    fn drop(&mut self) {
        if thread::panicking() {
            self.job.fail(Error::Thread(io::Error::other("it panicked").into()));
        }
    }
}
