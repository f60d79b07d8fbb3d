//! Entries that have been copied out of leaves.

use std::ops::Range;
use std::sync::Arc;

use heapam::raw::PageError;
use heapam::{Damage, HookError, PAGE_SIZE, Tid};

use crate::IndexTuple;
use crate::raw::Node;

/// Says whether an entry is wanted.
pub type EntryFilter = dyn Fn(IndexTuple<'_>) -> Result<bool, HookError> + Send + Sync;

/// Which entries a scan takes, and how much of each.
#[derive(Default)]
pub(crate) struct Selection {
    pub has_keys: bool,
    pub filter: Option<Arc<EntryFilter>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    pub tids: Vec<Tid>,
    /// With keys: copies of the tuples, and for each entry its tuple's start there and its slot.
    tuples: Vec<u8>,
    starts: Vec<(u32, u16)>,
}

impl Entries {
    #[inline]
    pub fn clear(&mut self) {
        self.truncate(0);
        self.tuples.clear();
    }

    #[inline]
    pub fn truncate(&mut self, entries: usize) {
        self.tids.truncate(entries);
        self.starts.truncate(entries);
    }

    /// The tuple that holds the keys of entry `index`, which came from page `leaf`.
    #[inline]
    pub fn tuple(&self, index: usize, leaf: u32) -> IndexTuple<'_> {
        let (start, slot) = *self.starts.get(index).expect("an entry of a scan with keys");
        IndexTuple::at_start_of(&self.tuples[start as usize..], Tid::new(leaf, slot))
    }

    /// Adds those in `slots` of `node`. After an error it may have added some.
    #[inline]
    pub fn append(
        &mut self,
        node: Node<'_>,
        slots: Range<u16>,
        Selection { has_keys, filter }: &Selection,
    ) -> Result<(), PageError> {
        if !has_keys && filter.is_none() {
            return Ok(node.append_all_tids(slots, &mut self.tids)?);
        }
        let copied_before = self.tuples.len();
        for slot in slots {
            let kept = self.tids.len();
            let Some(tuple) = node.append_tids(slot, &mut self.tids)? else { continue };
            if !filter.as_ref().map_or(Ok(true), |wants| wants(tuple)).map_err(PageError::Hook)? {
                self.tids.truncate(kept);
            } else if self.tuples.len() - copied_before > PAGE_SIZE {
                return Err(Damage::at(tuple.place(), "the tuples overlap").into());
            } else if *has_keys {
                self.starts.resize(self.tids.len(), (self.tuples.len() as u32, slot));
                self.tuples.extend_from_slice(tuple.bytes());
            }
        }
        Ok(())
    }

    /// Drops those from `first` on that are in `dead`, which is sorted.
    pub fn leave_out(&mut self, first: usize, dead: &[Tid]) {
        let mut kept = first;
        for index in first..self.tids.len() {
            self.tids[kept] = self.tids[index];
            if let Some(&start) = self.starts.get(index) {
                self.starts[kept] = start;
            }
            kept += usize::from(dead.binary_search(&self.tids[index]).is_err());
        }
        self.truncate(kept);
    }
}
