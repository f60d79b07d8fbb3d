//! Fetches the chunks of out-of-line values, reading ahead over those that come next.
//!
//! One value lies on a page or a few, too few to read ahead in. There are two ways to see further.
//!
//! 1. *Listing* is exact. The caller names the values that it will want, up to the end of its page
//!    of rows. They become one scan over look-ups by key.
//! 2. *Following* is a guess: that values are wanted in the order in which they were stored. One
//!    scan runs on along the index, with no look-ups and no pause between pages of rows.
//!
//! Following is tried when a list has run out and the ids are close. Whatever it does not deliver,
//! for any reason, is listed, so only listing reports errors.
//!
//! A thread that shares a scan wants the values of every so-many-th stripe of the table. It follows
//! on through those of the other threads, which costs less than starting to read ahead anew.
//!
//! A value is visible if its row is, whatever became of the transactions named in its chunks: a
//! row that `heap_force_freeze` brought back has chunks that are marked as deleted. So listing
//! takes every version. Following passes over deleted chunks, as nearly all belong to dead rows.

use std::collections::VecDeque;
use std::iter;

use btree::{KeyRange, Lookups, RangeScan};
use bufmgr::{ReadOnly, ReadStats};
use heapam::{Direction, IndexScan, ScanOptions, Snapshot, TidSource, ToastPointer};

use super::ToastTable;
use crate::error::{Fault, damaged};

/// Following passes over at most this many chunks, some 32 MB, of other threads' values.
const MAX_CHUNKS_SKIPPED: usize = 16_384;
/// Ids come from a counter that all tables share, so neighbours may be this far apart.
const CLOSE_IDS: u32 = 16;
/// The same for the last value of one stripe and the first of the thread's next.
const CLOSE_STRIPES: u32 = 1 << 16;

pub(super) struct Fetcher<'a> {
    table: &'a ToastTable,
    listing: IndexScan<ReadOnly, Lookups<'static>>,
    /// The values whose chunks `listing` has still to give, in order.
    listed: VecDeque<ToastPointer>,
    following: IndexScan<ReadOnly, RangeScan>,
    /// Whether `following` gave the last value, and so stands before the one stored after it.
    in_step: bool,
    last_id: u32,
    /// Whether the last value was stored close after the one before it.
    was_close: bool,
    /// Whether other threads' values come before the next.
    is_after_gap: bool,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(table: &'a ToastTable, options: &ScanOptions) -> Result<Self, Fault> {
        let ToastTable { heap, index, live, .. } = table;
        Ok(Self {
            table,
            listing: heap.index_scan(
                index.look_up([], options),
                &Snapshot::every_version(),
                options,
            ),
            listed: VecDeque::new(),
            following: heap.index_scan(index.range(KeyRange::all(), options)?, live, options),
            in_step: false,
            last_id: 0,
            was_close: false,
            is_after_gap: false,
        })
    }

    pub(super) fn stats(&self) -> ReadStats {
        self.listing.stats() + self.following.stats()
    }

    pub(super) fn skip_stripes(&mut self) {
        self.is_after_gap = true;
    }

    /// Replaces `chunks` with those of `pointer`. `later` are the values to be wanted after it.
    pub(super) fn fetch(
        &mut self,
        pointer: ToastPointer,
        later: impl Iterator<Item = ToastPointer>,
        chunks: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let last_id = std::mem::replace(&mut self.last_id, pointer.value_id);
        let may_skip = std::mem::take(&mut self.is_after_gap) && self.was_close;
        let most = if may_skip { CLOSE_STRIPES } else { CLOSE_IDS };
        self.was_close = (1..=most).contains(&pointer.value_id.wrapping_sub(last_id));
        if self.listed.front() != Some(&pointer) {
            self.in_step =
                self.was_close && self.follow(pointer, may_skip, chunks).unwrap_or(false);
            if self.in_step {
                return Ok(());
            }
            self.list(iter::once(pointer).chain(later));
        }
        self.listed.pop_front();
        // The last value takes all the chunks that are left, so that none goes unnoticed.
        let size = if self.listed.is_empty() { u32::MAX } else { pointer.stored_size };
        read_chunks(self.table, &mut self.listing, pointer.value_id, size, chunks)
    }

    /// Says whether the value was the next along the index, and was read whole.
    fn follow(
        &mut self,
        pointer: ToastPointer,
        may_skip: bool,
        chunks: &mut Vec<u8>,
    ) -> Result<bool, Fault> {
        let ToastPointer { value_id, stored_size, .. } = pointer;
        if !self.in_step {
            self.listed.clear();
            let onwards = KeyRange::all().within(i64::from(value_id)..);
            self.following.rescan(|entries| entries.set_range(onwards))?;
        } else if may_skip && !self.skip_to(value_id)? {
            return Ok(false);
        }
        read_chunks(self.table, &mut self.following, value_id, stored_size, chunks)?;
        Ok(chunks.len() == stored_size as usize)
    }

    /// Moves `following` to just before the chunks of `value_id`, unless that is too far.
    fn skip_to(&mut self, value_id: u32) -> Result<bool, Fault> {
        for _ in 0..MAX_CHUNKS_SKIPPED {
            self.following.mark();
            match self.following.next_row(Direction::Forward)? {
                Some(chunk) if self.table.id_of(chunk).is_some_and(|id| id < value_id) => {}
                _ => {
                    self.following.restore();
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn list(&mut self, pointers: impl Iterator<Item = ToastPointer>) {
        self.listed.clear();
        self.listed.extend(pointers);
        let ids = Vec::from_iter(self.listed.iter().map(|pointer| pointer.value_id));
        let ranges = ids.into_iter().map(|id| (KeyRange::all().equal(id), ()));
        self.listing.rescan(|lookups| lookups.set_ranges(ranges));
    }
}

/// Replaces `chunks` with the next that `scan` gives, at least one, until they fill `size` bytes
/// or it ends. They must be those of the value `id`.
fn read_chunks(
    table: &ToastTable,
    scan: &mut IndexScan<ReadOnly, impl TidSource>,
    id: u32,
    size: u32,
    chunks: &mut Vec<u8>,
) -> Result<(), Fault> {
    chunks.clear();
    let mut sequence = 0;
    while chunks.len() < size.max(1) as usize
        && let Some(tuple) = scan.next_row(Direction::Forward)?
    {
        let chunk = table.chunk(tuple, id, sequence);
        chunks.extend(chunk.map_err(|problem| damaged(&table.heap, tuple.tid(), problem))?);
        sequence += 1;
    }
    Ok(())
}
