//! Whether a thread may have a page's shared latch already.
//!
//! A waiting writer stops new readers. A thread that asked for a latch a second time would so wait
//! for a writer that waits for it. Each thread therefore counts its shared latches by a hash of
//! their frames. A false match costs a writer one more reader to wait for.

use std::{cell::Cell, ptr};

use crate::{frame::Header, sync::per_thread};

/// Loom must repeat its runs, so there nothing may depend on an address.
const BUCKETS: usize = if cfg!(loom) { 1 } else { 256 };

per_thread! {
    static COUNTS: [Cell<u16>; BUCKETS] = [const { Cell::new(0) }; BUCKETS];
}

/// The array's address is in the hash, so that threads make different mistakes.
#[inline(always)]
fn with_count<T>(header: &Header, work: impl FnOnce(&Cell<u16>) -> T) -> T {
    COUNTS.with(|counts| {
        let bits = (ptr::from_ref(header).addr() ^ counts.as_ptr().addr()) as u32;
        work(&counts[(bits.wrapping_mul(0x9e37_79b9) >> 24) as usize % BUCKETS])
    })
}

#[inline(always)]
pub(super) fn note_latch(header: &Header) {
    with_count(header, |count| count.set(count.get().saturating_add(1)));
}

/// The guard may have come from another thread, and then this one has no count for it.
#[inline(always)]
pub(super) fn note_unlatch(header: &Header) {
    with_count(header, |count| count.set(count.get().saturating_sub(1)));
}

pub(super) fn may_hold(header: &Header) -> bool {
    with_count(header, Cell::get) > 0
}
