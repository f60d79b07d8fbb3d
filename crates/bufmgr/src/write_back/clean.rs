//! Writing pages ahead of eviction, so that it finds them clean.
//!
//! Misses only count the frames that they take. Every so many, a job in the background writes the
//! dirty pages among the next victims, which are the oldest. It copies all of a file's pages before
//! it shows any to the log hook, so the log's first flush covers the whole round.

use std::panic::{self, AssertUnwindSafe};

use crossbeam_utils::CachePadded;
use pagestore::{Flow, Priority};

use super::{
    round::{Added, Overflow, Round},
    setbacks::Retry,
    writer::Writer,
};
use crate::{
    error::Error,
    files::{Files, OpenFile},
    id::PageKey,
    sync::{AcqRel, Arc, AtomicU32, Relaxed, advice::AtomicUsize},
};

/// The *window* is the next victims, which are kept clean. A round begins each time a third of it
/// has been evicted, so that the other two thirds last until the round has ended.
const ROUNDS_PER_WINDOW: usize = 3;

/// A round should come to about this many writes. A miss may find them all ahead of it at the
/// device, and on a local SSD so many take half as long as its own read.
const WRITES_PER_ROUND: usize = 8;

/// How badly frames are needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Demand {
    /// Eviction has clean victims for now.
    Ahead = 1,
    /// Somebody has found none. More pages are written, beside a round that may be in a slow hook.
    Short = 2,
    /// A miss has found no frame at all. Pages whose writes failed are tried again at once.
    Desperate = 4,
}

pub(crate) struct Cleaner {
    writer: Arc<Writer>,
    files: Arc<Files>,
    /// All cleaning shares a device as one stream does.
    flow: Flow,
    /// Cleaning is urgent once a miss lacks a frame. The scheduler would otherwise hold these writes
    /// back in favour of the very misses that are waiting for them.
    urgent_flow: Flow,
    /// Frames given out since the last round, how many the next waits for, and jobs that have not
    /// ended. They only pace cleaning, so Relaxed.
    allocated: CachePadded<AtomicUsize>,
    pace: AtomicUsize,
    jobs: AtomicUsize,
    /// The demands, as bits, that a job has been queued for and has not begun on. AcqRel: the job
    /// sees the pool as whoever relied on it saw it, or later.
    queued: AtomicU32,
}

impl Cleaner {
    pub(crate) fn new(writer: Arc<Writer>, files: Arc<Files>) -> Self {
        Self {
            writer,
            files,
            flow: Flow::new(Priority::Normal),
            urgent_flow: Flow::new(Priority::Urgent),
            allocated: CachePadded::default(),
            pace: AtomicUsize::new(WRITES_PER_ROUND),
            jobs: AtomicUsize::new(0),
            queued: AtomicU32::new(0),
        }
    }

    /// Counts `frames` more as given out, and starts a round if it is time. It never blocks.
    #[inline]
    pub(crate) fn note_allocated(self: &Arc<Self>, frames: usize) {
        let directory = &self.writer.cache.directory;
        if self.writer.has_stealable_pages() || directory.has_stragglers() {
            let allocated = self.allocated.fetch_add(frames, Relaxed) + frames;
            let is_due = allocated >= self.pace.load(Relaxed)
                || allocated >= directory.cleaning_window() / ROUNDS_PER_WINDOW;
            if is_due && self.jobs.load(Relaxed) == 0 {
                self.clean_in_background(Demand::Ahead);
            }
        }
    }

    /// Has pages cleaned on a thread of the pool's, since hooks and growing a file can block.
    pub(crate) fn clean_in_background(self: &Arc<Self>, demand: Demand) {
        let has_work =
            self.writer.has_stealable_pages() || self.writer.cache.directory.has_stragglers();
        if !has_work || self.queued.fetch_or(demand as u32, AcqRel) != 0 {
            return;
        }
        self.jobs.fetch_add(1, Relaxed);
        let cleaner = self.clone();
        self.writer.cache.waiting.io.in_background(move || {
            let asked = cleaner.queued.swap(0, AcqRel);
            let demand =
                [Demand::Desperate, Demand::Short].into_iter().find(|&it| asked & it as u32 != 0);
            let Writer { cache, .. } = &*cleaner.writer;
            if cache.directory.has_stragglers() {
                cleaner.evacuate();
            }
            let has_started = cleaner.clean(demand.unwrap_or(Demand::Ahead));
            cleaner.jobs.fetch_sub(1, Relaxed);
            // A miss that found no clean frame waits for a transfer to end. If none will, it must look again.
            let is_quiet = || {
                cleaner.writer.is_idle()
                    && !cache.counters.has_transfers_in_flight()
                    && !cache.directory.states().any(|state| state.is_under_io())
            };
            if asked & Demand::Short as u32 != 0 && !has_started && is_quiet() {
                cache.waiting.note_release();
            }
        });
    }

    /// Goes on with a shrinking that pins have held up.
    fn evacuate(&self) {
        let cache = &self.writer.cache;
        let Some(mut sizing) = cache.directory.try_sizing() else { return };
        let before = sizing.stragglers();
        let leftovers = sizing.evacuate();
        let has_emptied_any = sizing.stragglers() < before;
        drop(sizing);
        // A miss starts this job each time that it looks. Woken for nothing, it would never sleep.
        if has_emptied_any {
            cache.waiting.note_release();
        }
        self.write(leftovers.dirty, self.flow);
    }

    /// Starts writes of the dirty pages that eviction will come to next, and says whether there
    /// were any.
    pub(crate) fn clean(&self, demand: Demand) -> bool {
        let (writer, cache) = (&self.writer, &self.writer.cache);
        let allocated = self.allocated.swap(0, Relaxed);
        cache.waiting.io.poll();
        if !writer.has_stealable_pages() {
            return false;
        }
        let directory = &cache.directory;
        let window = if demand == Demand::Ahead {
            directory.cleaning_window()
        } else {
            directory.kept_clean()
        };
        let dirty = directory.next_to_clean(window);
        let count = if demand == Demand::Ahead {
            self.pace_round(&dirty, window, allocated)
        } else {
            dirty.len()
        };
        let mut keys: Vec<PageKey> = dirty[..count].iter().map(|&(_, key)| key).collect();
        let retry = match demand {
            Demand::Desperate => Retry::Now,
            Demand::Ahead | Demand::Short => Retry::IfDue(cache.waiting.io.now_ns()),
        };
        keys.extend(writer.setbacks.take_for_retry(retry, writer.staging.round_pages()));
        self.write(keys, if demand == Demand::Ahead { self.flow } else { self.urgent_flow })
    }

    /// Says how many of the `dirty` pages in `window` to write now: a few writes' worth, and all
    /// that are in its nearer half. It also paces the next round, this one having come after
    /// `allocated` frames.
    fn pace_round(&self, dirty: &[(usize, PageKey)], window: usize, allocated: usize) -> usize {
        let longest = self.writer.cache.frames().longest_request();
        let runs = dirty.chunk_by(|(_, a), (_, b)| a.file == b.file && a.block + 1 == b.block);
        let writes = runs.flat_map(|run| run.chunks(longest));
        let most = (2 * self.pace.load(Relaxed)).min(self.writer.staging.round_pages());
        let pace = allocated.saturating_mul(WRITES_PER_ROUND) / writes.clone().count().max(1);
        self.pace.store(pace.min(most).max(1), Relaxed);
        let is_due = |&(nth, write): &(usize, &[(usize, PageKey)])| {
            nth < WRITES_PER_ROUND || write[0].0 < window / 2
        };
        writes.enumerate().take_while(is_due).map(|(_, write)| write.len()).sum()
    }

    /// Starts writes of the first of `keys` that there is room for, sorted and combined.
    fn write(&self, mut keys: Vec<PageKey>, flow: Flow) -> bool {
        let staging = &self.writer.staging;
        keys.truncate(staging.vacant().min(staging.usual()));
        keys.sort_unstable();
        keys.dedup();
        let mut has_started = false;
        for keys in keys.chunk_by(|a, b| a.file == b.file) {
            let Ok(file) = self.files.get(keys[0].file) else { continue };
            // Where jobs have no thread of their own, a waker may run this one inside the very call
            // that keeps the file busy.
            if pagestore::may_be_completing() && file.is_busy() {
                continue;
            }
            let blocks: Vec<u64> = keys.iter().map(|key| key.block).collect();
            let mut rest = &blocks[..];
            // A hook's panic has nobody to go to here. Its round has left the pages dirty.
            let rounds = AssertUnwindSafe(|| {
                while !rest.is_empty() {
                    has_started |= self.write_round(&file, &mut rest, flow);
                }
            });
            let _ = panic::catch_unwind(rounds);
        }
        has_started
    }

    /// Takes a round's pages off the front of `blocks`, and says whether any needed a write.
    fn write_round(&self, file: &OpenFile, blocks: &mut &[u64], flow: Flow) -> bool {
        let mut round = Round::new(&self.writer, file, None, flow);
        // More than the pace of cleaning, so that a job that began late is still one round.
        while !blocks.is_empty() && round.pages() < 2 * self.writer.staging.round_pages() {
            match round.add(blocks, Overflow::Nowhere) {
                Added::Blocks(count) => *blocks = &blocks[count..],
                Added::Busy(_) => *blocks = &blocks[1..],
                Added::NoRoom => *blocks = &[],
            }
        }
        let has_pages = round.pages() > 0;
        // The failure is kept with the pages, for whoever comes to find no frame.
        let _: Result<(), Error> = round.submit();
        has_pages
    }
}
