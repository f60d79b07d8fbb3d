//! What a range scan takes from one leaf.

use std::ops::Range;

use heapam::raw::PageError;
use heapam::{Damage, Tid, TidBatch};

use crate::leaves::Place;
use crate::raw::Node;
use crate::{EntryFilter, IndexTuple};

/// What a scan's batches hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    Tids,
    TidsAndKeys,
}

/// Consecutive entries of one leaf.
#[derive(Clone, Debug, Default)]
pub struct LeafBatch {
    tids: Vec<Tid>,
    /// With keys: copies of the tuples, and for each entry its tuple's start there and its slot.
    tuples: Vec<u8>,
    starts: Vec<(u16, u16)>,
    pub(crate) leaf: Leaf,
    pub(crate) slots: Range<u16>,
}

/// What a range has of one leaf.
#[derive(Clone, Debug, Default)]
pub(crate) struct Leaf {
    pub block: u32,
    pub place: Place,
    pub in_range: Range<u16>,
    /// By direction, whether the range goes on past this leaf, and its sibling there.
    pub goes_on: [bool; 2],
    pub siblings: [Option<u32>; 2],
    pub removed: bool,
}

impl TidBatch for LeafBatch {
    #[inline(always)]
    fn tids(&self) -> &[Tid] {
        &self.tids
    }
}

impl LeafBatch {
    /// The tuple that holds the keys of entry `index`.
    ///
    /// # Panics
    /// If there is no such entry, or the scan is not [`with_keys`](crate::RangeScan::with_keys).
    #[inline]
    pub fn entry(&self, index: usize) -> IndexTuple<'_> {
        let (start, slot) = *self.starts.get(index).expect("an entry of a scan with keys");
        IndexTuple::at_start_of(&self.tuples[start.into()..], Tid::new(self.leaf.block, slot))
    }

    /// Reads the entries in `self.slots` of `node`.
    #[inline]
    pub(crate) fn fill(
        &mut self,
        node: Node<'_>,
        contents: Contents,
        filter: Option<&EntryFilter>,
    ) -> Result<(), PageError> {
        self.tids.clear();
        self.tuples.clear();
        self.starts.clear();
        if contents == Contents::Tids && filter.is_none() {
            return Ok(node.append_all_tids(self.slots.clone(), &mut self.tids)?);
        }
        for slot in self.slots.clone() {
            let kept = self.tids.len();
            let Some(tuple) = node.append_tids(slot, &mut self.tids)? else { continue };
            if !filter.map_or(Ok(true), |wants| wants(tuple)).map_err(PageError::Hook)? {
                self.tids.truncate(kept);
                continue;
            }
            if contents == Contents::Tids {
                continue;
            }
            let start = u16::try_from(self.tuples.len());
            let start = start.map_err(|_| Damage::at(tuple.place(), "the tuples overlap"))?;
            self.starts.resize(self.tids.len(), (start, slot));
            self.tuples.extend_from_slice(tuple.bytes());
        }
        Ok(())
    }

    pub(crate) fn leave_out(&mut self, dead: &[Tid]) {
        let is_live = |tid: &Tid| dead.binary_search(tid).is_err();
        let mut tids = self.tids.iter();
        self.starts.retain(|_| tids.next().is_some_and(is_live));
        self.tids.retain(is_live);
    }
}
