//! Look-ups by key: many ranges, one after another, as one source of tuple ids.
//!
//! Their first leaves are found together, by [`Descents`]. Each range's entries are then copied in
//! its turn, by the walk that range scans use.

use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Poll, ready};

use bufmgr::ReadStats;
use heapam::{BatchRequest, Direction, Error, ScanOptions, Supply, Tid, TidBatch, TidSource};
use heapam::{Urgency, Waiter};
use read_stream::{Descents, unwrap_ready};

use crate::entries::Entries;
use crate::probe::{Probe, Prober};
use crate::range::Span;
use crate::tree::Tree;
use crate::walk::{Stretch, Walk, Wanted};
use crate::{EntryFilter, IndexTuple, KeyRange};

type Probes<'k, T> = Box<dyn Iterator<Item = Probe<T>> + Send + 'k>;

/// The entries of a sequence of ranges, as a [`TidSource`]. Made by [`BTree::look_up`](crate::BTree::look_up).
///
/// It takes its ranges from an iterator, so it moves only forward. A scan over it can turn round or
/// restore a mark only among the last few batches, and otherwise fails with [`Error::Invalid`].
pub struct Lookups<'k, T = ()> {
    descents: Descents<Prober<T>, Probes<'k, T>>,
    walk: Walk,
    /// The range whose entries are being given, and the last stretch of it that has been.
    current: Option<(Probe<T>, Option<Stretch>)>,
    /// How many batches have been given since the ranges were set.
    batches: u64,
}

/// Entries that [`Lookups`] has found, for any number of ranges.
#[derive(Clone, Debug)]
pub struct LookupBatch<T = ()> {
    entries: Entries,
    /// For each entry, its place in `origins`.
    origin_of: Vec<u32>,
    origins: Vec<Origin<T>>,
    /// Counts from 1.
    serial: u64,
}

/// The leaf that some entries came from, and the payload of their range.
#[derive(Clone, Debug)]
struct Origin<T> {
    leaf: u32,
    payload: T,
}

impl<T> Default for LookupBatch<T> {
    fn default() -> Self {
        Self { entries: Entries::default(), origin_of: Vec::new(), origins: Vec::new(), serial: 0 }
    }
}

impl<T> TidBatch for LookupBatch<T> {
    #[inline(always)]
    fn tids(&self) -> &[Tid] {
        &self.entries.tids
    }
}

impl<T> LookupBatch<T> {
    /// The payload of the range that found entry `index`.
    ///
    /// # Panics
    /// If there is no such entry.
    #[inline]
    pub fn payload(&self, index: usize) -> &T {
        &self.origin(index).payload
    }

    /// The tuple that holds the keys of entry `index`.
    ///
    /// # Panics
    /// If there is no such entry, or the look-ups are not [`with_keys`](Lookups::with_keys).
    #[inline]
    pub fn entry(&self, index: usize) -> IndexTuple<'_> {
        self.entries.tuple(index, self.origin(index).leaf)
    }

    #[inline]
    fn origin(&self, index: usize) -> &Origin<T> {
        &self.origins[self.origin_of[index] as usize]
    }
}

fn probes<'k, T>(
    tree: &Arc<Tree>,
    ranges: impl Iterator<Item = (KeyRange, T)> + Send + 'k,
) -> Probes<'k, T> {
    let tree = tree.clone();
    Box::new(ranges.map(move |(range, payload)| Probe::new(Span::new(range, &tree.keys), payload)))
}

impl<'k, T: Clone> Lookups<'k, T> {
    pub(crate) fn new(
        tree: &Arc<Tree>,
        ranges: impl Iterator<Item = (KeyRange, T)> + Send + 'k,
        options: &ScanOptions,
    ) -> Self {
        let (prober, probes) = (Prober(tree.clone(), PhantomData), probes(tree, ranges));
        let mut descents =
            Descents::with_options(tree.file.pool(), prober, probes, options.stream_options());
        if !options.reads_ahead() {
            descents.limit(1);
        }
        Lookups { descents, walk: Walk::new(tree, options), current: None, batches: 0 }
    }

    /// Makes batches carry their keys, for [`LookupBatch::entry`].
    #[must_use]
    pub fn with_keys(mut self) -> Self {
        self.walk.selection.has_keys = true;
        self
    }

    /// Leaves out the entries that `filter` does not want, so that their rows are never fetched.
    #[must_use]
    pub fn with_filter(mut self, filter: Arc<EntryFilter>) -> Self {
        self.walk.selection.filter = Some(filter);
        self
    }

    /// Says that at least `ranges` will be used, so that their descents start together.
    #[must_use]
    pub fn expecting(mut self, ranges: usize) -> Self {
        self.descents.expect(ranges);
        self
    }

    /// Changes the ranges, from within a scan's `rescan`.
    pub fn set_ranges(
        &mut self,
        ranges: impl IntoIterator<Item = (KeyRange, T), IntoIter: Send + 'k>,
    ) {
        self.descents.restart(probes(self.walk.tree(), ranges.into_iter()));
        self.walk.stop_waiting();
        (self.current, self.batches) = (None, 0);
    }

    /// Makes the next range the current one, if there is one.
    #[inline]
    fn take_up_next(&mut self, wanted: Wanted<'_>) -> Poll<bool> {
        let next = match wanted.urgency {
            Urgency::Now => self.descents.next_with(wanted.waiter),
            Urgency::Ahead => self.descents.try_next(),
        };
        let Some((mut probe, _)) = ready!(next) else { return Poll::Ready(false) };
        let leaf = probe.leaf.take();
        // The walk needs the range only to descend, or to search a further leaf.
        if leaf.as_ref().is_none_or(|leaf| leaf.goes_on[Direction::Forward as usize])
            && let Ok(span) = &probe.span
        {
            self.walk.set_span(span.clone());
        }
        let nothing_yet =
            leaf.map(|leaf| Stretch { slots: leaf.in_range.start..leaf.in_range.start, leaf });
        self.current = Some((probe, nothing_yet));
        Poll::Ready(true)
    }

    /// Adds to `batch` one stretch of the current range or the next. Says whether there was a range.
    #[inline]
    fn read_stretch(
        &mut self,
        wanted: Wanted<'_>,
        batch: &mut LookupBatch<T>,
    ) -> Poll<Result<bool, Error>> {
        if self.current.is_none() && !ready!(self.take_up_next(wanted)) {
            return Poll::Ready(Ok(false));
        }
        let (probe, last) = self.current.as_mut().expect("a range has been taken up");
        probe.span.as_ref().map_err(|error| Error::clone(error))?;
        *last = ready!(self.walk.read(last.as_ref(), wanted, &mut batch.entries))?;
        if let Some(Stretch { leaf, slots }) = last {
            batch.origin_of.resize(batch.entries.tids.len(), batch.origins.len() as u32);
            batch.origins.push(Origin { leaf: leaf.block, payload: probe.payload.clone() });
            if slots.end < leaf.in_range.end || leaf.goes_on[Direction::Forward as usize] {
                return Poll::Ready(Ok(true));
            }
        }
        self.current = None;
        Poll::Ready(Ok(true))
    }

    /// Waits for the first entry, if it may, and then takes only what is at hand.
    fn fill(
        &mut self,
        mut wanted: Wanted<'_>,
        batch: &mut LookupBatch<T>,
    ) -> Poll<Result<Supply, Error>> {
        // A caller who stops at the first row has then caused no other range's descent.
        let most = if self.batches == 0 { 1 } else { wanted.slots.max(1) };
        let slots = wanted.slots;
        for _ in 0..most {
            match self.read_stretch(wanted, batch) {
                Poll::Ready(Ok(true)) => {}
                // Whatever it was comes up again, after these entries.
                _ if !batch.entries.tids.is_empty() => break,
                other => return other.map_ok(|_| Supply::End),
            }
            match batch.entries.tids.len() {
                0 => {}
                found if found < slots => {
                    wanted = Wanted { urgency: Urgency::Ahead, slots: slots - found, ..wanted }
                }
                _ => break,
            }
        }
        self.batches += 1;
        batch.serial = self.batches;
        Poll::Ready(Ok(Supply::Batch))
    }
}

impl<T: Clone> TidSource for Lookups<'_, T> {
    type Batch = LookupBatch<T>;

    fn read_batch(
        &mut self,
        request: BatchRequest<'_, Self::Batch>,
        batch: &mut Self::Batch,
    ) -> Result<Supply, Error> {
        unwrap_ready(self.read_batch_with(request, batch, Waiter::Thread))
    }

    fn read_batch_with(
        &mut self,
        BatchRequest { after, direction, urgency, entries }: BatchRequest<'_, Self::Batch>,
        batch: &mut Self::Batch,
        waiter: Waiter<'_>,
    ) -> Poll<Result<Supply, Error>> {
        if direction == Direction::Backward || after.map_or(0, |after| after.serial) != self.batches
        {
            let problem = "look-ups by key move only forward; to start again, set their ranges";
            return Poll::Ready(Err(Error::Invalid(problem.to_owned())));
        }
        batch.entries.clear();
        batch.origin_of.clear();
        batch.origins.clear();
        let filled = self.fill(Wanted { direction, slots: entries, urgency, waiter }, batch);
        self.walk.release();
        match filled {
            Poll::Pending if urgency == Urgency::Ahead => Poll::Ready(Ok(Supply::NotYet)),
            filled => filled,
        }
    }

    fn is_forward_only(&self) -> bool {
        true
    }

    fn stop_waiting(&mut self) {
        self.descents.stop_waiting();
        self.walk.stop_waiting();
    }

    fn report_dead(&mut self, batch: &Self::Batch, dead: &[Tid]) {
        let mut dead = dead.to_vec();
        dead.sort_unstable();
        let entries =
            batch.tids().iter().enumerate().filter(|(_, tid)| dead.binary_search(tid).is_ok());
        let found = Vec::from_iter(entries.map(|(index, &tid)| (batch.origin(index).leaf, tid)));
        for on_leaf in found.chunk_by(|one, other| one.0 == other.0) {
            let tids = Vec::from_iter(on_leaf.iter().map(|&(_, tid)| tid));
            self.walk.tree().dead.add(on_leaf[0].0, &tids);
        }
    }

    fn stats(&self) -> ReadStats {
        self.descents.stats() + self.walk.stats()
    }
}
