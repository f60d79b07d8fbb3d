//! Many look-ups in a tree at once.
//!
//! One look-up cannot be read ahead: each page names the next. But look-ups do not depend on each
//! other, so they can take turns. Each has one page in a stream's queue, and when that has been
//! searched, the page that it leads to joins the back. They so descend together, a level at a time.
//!
//! ```text
//!   look-ups, in the caller's order    a    b    c    d    e
//!   the stream's queue                 b: leaf   c: leaf   d: leaf   e: root      a is done
//! ```
//!
//! 1. The first look-up goes alone, and each that is delivered earns a few more their start. So a
//!    caller who stops early has wasted a bounded multiple of what it used.
//! 2. While pages are cached, only enough are under way to hide the CPU's cache misses.
//! 3. A look-up holds no pin and no latch between its steps.

use std::{
    collections::VecDeque,
    fmt,
    iter::Fuse,
    task::{Poll, Waker, ready},
};

use bufmgr::{
    Access, PageId, Pool, Preview, ReadOnly, ReadStats,
    ahead::{Waiter, unwrap_ready},
};

use crate::{CpuPrefetch, LatchWait, Options, Queue, ReadStream, in_task};

/// Each look-up that is delivered lets this many more be under way.
const GROWTH: usize = 4;
/// Under way while pages are cached: more than CPU prefetch reaches, and few enough that their
/// state stays in the CPU's cache.
const WHILE_CACHED: usize = 64;
/// Under way at most. The device runs dry once between two levels, which this makes a small part of
/// the time even where hundreds of reads can be in flight.
const MOST: usize = 4096;
/// The pool has this many frames for each that is under way, so that their pages outlast them.
const FRAMES_PER_LOOKUP: usize = 4;
/// The steps between two stages of CPU prefetch, which together take about as long as a cache miss.
const STEPS_PER_STAGE: usize = 2;

/// A structure in which each page says which to read next: a B-tree, a trie, a chain of buckets.
pub trait Tree {
    /// Whether its pages are read-only or writable.
    type Access: Access;
    /// A look-up under way: its key, whatever it must remember between pages, and its result.
    type Lookup;
    /// Its own errors, and the pool's.
    type Error: From<bufmgr::Error>;

    /// How many times [`prefetch`](Self::prefetch) is to be called before a step, up to 4.
    const PREFETCH_STAGES: usize = 0;

    /// Where `lookup` starts.
    ///
    /// # Errors
    /// An error ends this look-up alone, and is delivered with it.
    fn start(&mut self, lookup: &mut Self::Lookup) -> Result<Step<Self::Access>, Self::Error>;

    /// Searches the page that `lookup` asked for. A writable page is under its shared latch. No
    /// latch was held since the step before, so a tree that changes must be able to recover from a
    /// split in between, as by moving right or starting again.
    ///
    /// # Errors
    /// As for `start`.
    fn step(
        &mut self,
        lookup: &mut Self::Lookup,
        page: &[u8],
    ) -> Result<Step<Self::Access>, Self::Error>;

    /// Prefetches what the next step of `lookup` will read of `frame`. Stages count from 0, and each
    /// may [peek](Preview::peek_u32) at the page's first cache line and at what earlier ones fetched.
    #[inline]
    fn prefetch(&self, lookup: &Self::Lookup, frame: Preview<'_>, stage: usize) {
        let _ = (lookup, frame, stage);
    }
}

/// What a look-up needs next.
#[derive(Clone, Copy, Debug)]
pub enum Step<A = ReadOnly> {
    /// This page.
    Page(PageId<A>),
    /// Nothing: it has its result.
    Done,
}

/// A look-up that has ended, and whether it ended well.
pub type Finished<T> = (<T as Tree>::Lookup, Result<(), <T as Tree>::Error>);

struct Slot<T: Tree> {
    lookup: T::Lookup,
    /// `None` while it is under way.
    outcome: Option<Result<(), T::Error>>,
}

/// Runs a sequence of look-ups in a [`Tree`] together, and gives them back in their own order.
///
/// Pages are read and prefetched across look-ups, at every level. The sequence may be endless: at
/// most 4,096 are under way, and at most one more than four times as many as have been delivered.
///
/// ```
/// use bufmgr::{File, FileOptions, Pool, ReadOnly, pagestore::MemoryStore};
/// use read_stream::{Descents, Step, Tree};
///
/// /// Page 0 gives a page for a key's high byte, and that page the value for its low byte.
/// struct Trie(File);
///
/// struct Get {
///     key: [u8; 2],
///     is_at_leaf: bool,
///     value: u8,
/// }
///
/// impl Tree for Trie {
///     type Access = ReadOnly;
///     type Lookup = Get;
///     type Error = bufmgr::Error;
///
///     fn start(&mut self, _: &mut Get) -> bufmgr::Result<Step> {
///         Ok(Step::Page(self.0.page(0)))
///     }
///
///     fn step(&mut self, get: &mut Get, page: &[u8]) -> bufmgr::Result<Step> {
///         get.value = page[usize::from(get.key[usize::from(get.is_at_leaf)])];
///         let was_at_leaf = std::mem::replace(&mut get.is_at_leaf, true);
///         Ok(if was_at_leaf { Step::Done } else { Step::Page(self.0.page(get.value.into())) })
///     }
/// }
///
/// let pool = Pool::builder().page_size(512).memory(1 << 20).build()?;
/// let pages = [[1, 2].repeat(256), vec![10; 512], vec![20; 512]].concat();
/// let trie = Trie(pool.attach(MemoryStore::new("trie", pages), FileOptions::read_only())?);
/// let gets = [[1, 7], [0, 9], [3, 3]].map(|key| Get { key, is_at_leaf: false, value: 0 });
/// let mut values = Vec::new();
/// for (get, outcome) in Descents::new(&pool, trie, gets) {
///     outcome?;
///     values.push(get.value);
/// }
/// assert_eq!(values, [20, 10, 20]);
/// # Ok::<(), bufmgr::Error>(())
/// ```
pub struct Descents<T: Tree, I> {
    tree: T,
    unstarted: Fuse<I>,
    /// Those that have started and have not been delivered, in the caller's order.
    slots: VecDeque<Slot<T>>,
    /// How many have been delivered, which is also the number of the first slot.
    delivered: usize,
    /// The stream's queue again, with the number of the look-up that wants each page.
    turns: VecDeque<(usize, PageId<T::Access>)>,
    stream: ReadStream<Queue<(), T::Access>>,
    /// Whether the stream has delivered the first turn's page, which has yet to be searched.
    has_page: bool,
    latch: LatchWait<T::Access>,
    /// How many may be under way on the strength of those delivered, and how many in any case.
    earned: usize,
    most: usize,
    prefetch: CpuPrefetch,
}

impl<T: Tree, I: Iterator<Item = T::Lookup>> Descents<T, I> {
    /// The look-ups of `lookups`, in a tree whose pages are in `pool`.
    pub fn new(pool: &Pool, tree: T, lookups: impl IntoIterator<IntoIter = I>) -> Self {
        Self::with_options(pool, tree, lookups, Options::default())
    }

    /// As [`new`](Self::new), with options for the stream that reads the pages. Look-ups are
    /// delivered in their own order, whatever order the options name.
    pub fn with_options(
        pool: &Pool,
        tree: T,
        lookups: impl IntoIterator<IntoIter = I>,
        options: Options,
    ) -> Self {
        const { assert!(T::PREFETCH_STAGES <= 4, "a page's first line is prefetched 8 steps ahead") };
        let mut stream =
            ReadStream::with_options(pool, Queue::new(), options.order(crate::Order::Source));
        // A look-up that has started has earned its reads.
        stream.expect_pages(u64::MAX);
        Self {
            tree,
            unstarted: lookups.into_iter().fuse(),
            slots: VecDeque::new(),
            delivered: 0,
            turns: VecDeque::new(),
            stream,
            has_page: false,
            latch: LatchWait::default(),
            earned: 1,
            most: (pool.frames() / FRAMES_PER_LOOKUP).clamp(1, MOST),
            prefetch: options.cpu_prefetch,
        }
    }

    /// Says that at least `lookups` will be used, as in a multi-get, so that they start together.
    pub fn expect(&mut self, lookups: usize) {
        self.earned = self.earned.max(lookups);
    }

    /// Keeps no more than `lookups` under way, from now on. With 1 they run one after another.
    pub fn limit(&mut self, lookups: usize) {
        self.most = self.most.min(lookups.max(1));
    }

    /// Drops the look-ups that have not been delivered, and starts on `lookups`. It never waits. If
    /// none had started in vain, what the last sequence has earned is kept.
    pub fn restart(&mut self, lookups: impl IntoIterator<IntoIter = I>) {
        if !self.slots.is_empty() {
            self.earned = 1;
        }
        self.latch.stop_waiting();
        self.stream.clear();
        self.stream.expect_pages(u64::MAX);
        self.slots.clear();
        self.turns.clear();
        (self.unstarted, self.has_page) = (lookups.into_iter().fuse(), false);
    }

    /// As [`next`](Iterator::next), without blocking the executor, whichever it is. Cancel-safe:
    /// the look-up is delivered by the next call.
    #[inline]
    pub fn next_async(&mut self) -> impl Future<Output = Option<Finished<T>>> {
        in_task(self, Self::next_with, |_, finished| finished, Self::stop_waiting)
    }

    /// [`next`](Iterator::next), for a thread or a task.
    #[inline]
    pub fn next_with(&mut self, waiter: Waiter<'_>) -> Poll<Option<Finished<T>>> {
        self.run(Some(waiter))
    }

    /// Moves the look-ups on as far as takes no wait, and starts reads. If the next has not ended by
    /// then it is `Pending`, with nobody to be woken.
    #[inline]
    pub fn try_next(&mut self) -> Poll<Option<Finished<T>>> {
        let finished = self.run(None);
        if finished.is_pending() {
            self.latch.stop_waiting();
            self.stream.give_up();
        }
        finished
    }

    /// As [`ReadStream::stop_waiting`].
    pub fn stop_waiting(&mut self) {
        self.latch.stop_waiting();
        self.stream.stop_waiting();
    }

    /// The tree.
    pub fn tree(&self) -> &T {
        &self.tree
    }

    /// What has been read, over all sequences.
    pub fn stats(&self) -> ReadStats {
        self.stream.stats()
    }

    /// Takes turns until the first look-up has ended. Without a waiter it does not wait.
    #[inline]
    fn run(&mut self, waiter: Option<Waiter<'_>>) -> Poll<Option<Finished<T>>> {
        self.start_more();
        while self.slots.front().is_some_and(|first| first.outcome.is_none()) {
            ready!(self.take_turn(waiter));
        }
        if !self.has_page {
            self.stream.release();
        }
        let Some(Slot { lookup, outcome }) = self.slots.pop_front() else {
            return Poll::Ready(None);
        };
        self.delivered = self.delivered.wrapping_add(1);
        self.earned = self.earned.saturating_add(GROWTH);
        Poll::Ready(Some((lookup, outcome.expect("it has ended"))))
    }

    #[inline]
    fn start_more(&mut self) {
        let useful = if self.stream.is_at_rest() { WHILE_CACHED } else { MOST };
        while self.slots.len() < self.earned.min(useful).min(self.most)
            && let Some(mut lookup) = self.unstarted.next()
        {
            let step = self.tree.start(&mut lookup);
            self.slots.push_back(Slot { lookup, outcome: None });
            self.follow(self.delivered.wrapping_add(self.slots.len() - 1), step);
        }
    }

    /// Searches the first page in the queue.
    #[inline]
    fn take_turn(&mut self, waiter: Option<Waiter<'_>>) -> Poll<()> {
        let step = ready!(self.search(waiter));
        self.has_page = false;
        let (number, _) = self.turns.pop_front().expect("a look-up under way has a turn");
        self.follow(number, step);
        if self.prefetch == CpuPrefetch::On {
            self.prefetch_stages();
        }
        Poll::Ready(())
    }

    #[inline(always)]
    fn search(&mut self, waiter: Option<Waiter<'_>>) -> Poll<Result<Step<T::Access>, T::Error>> {
        if !self.has_page {
            let advanced = match waiter {
                Some(waiter) => self.stream.advance_with(waiter),
                None => self.stream.try_advance(),
            };
            ready!(advanced)?;
            self.has_page = true;
        }
        let page = self.stream.page().expect("each turn has a page in the stream");
        let waiter = waiter.unwrap_or(Waiter::Task(Waker::noop()));
        let bytes = ready!(self.latch.read(self.stream.pool(), page, waiter))?;
        let slot = &mut self.slots[self.turns[0].0.wrapping_sub(self.delivered)];
        Poll::Ready(self.tree.step(&mut slot.lookup, &bytes))
    }

    /// Queues the page that look-up `number` needs next, or ends it.
    #[inline(always)]
    fn follow(&mut self, number: usize, step: Result<Step<T::Access>, T::Error>) {
        if let Ok(Step::Page(page)) = step {
            self.turns.push_back((number, page));
            self.stream.push(page, ());
        } else {
            self.slots[number.wrapping_sub(self.delivered)].outcome = Some(step.map(drop));
        }
    }

    #[inline(always)]
    fn prefetch_stages(&self) {
        for stage in 0..T::PREFETCH_STAGES {
            if let Some(&(number, page)) = self.turns.get((T::PREFETCH_STAGES - stage) * STEPS_PER_STAGE)
                // A page that is wanted again and again, as the root is, needs no help.
                && page != self.turns[0].1
                && let Some(frame) = self.stream.pool().preview(page)
            {
                let slot = &self.slots[number.wrapping_sub(self.delivered)];
                self.tree.prefetch(&slot.lookup, frame, stage);
            }
        }
    }
}

impl<T: Tree, I: Iterator<Item = T::Lookup>> Iterator for Descents<T, I> {
    type Item = Finished<T>;

    #[inline]
    fn next(&mut self) -> Option<Finished<T>> {
        unwrap_ready(self.next_with(Waiter::Thread))
    }
}

impl<T: Tree, I> fmt::Debug for Descents<T, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Descents")
            .field("under_way", &self.slots.len())
            .field("stream", &self.stream)
            .finish_non_exhaustive()
    }
}
