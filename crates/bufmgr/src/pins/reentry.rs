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

/// How a shared latch is held: announced, counted by a task, or counted by one certain thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Share(u32);

impl Share {
    pub(super) const ANNOUNCED: Self = Self(0);
    /// In the frame's state alone, since a task does not stay on one thread.
    pub(super) const BY_TASK: Self = Self(1);
}

/// Gives `work` the frame's count, and the share that stands for this thread. Both come from the
/// array's address, so threads make different mistakes.
#[inline(always)]
fn with_count<T>(header: &Header, work: impl FnOnce(&Cell<u16>, Share) -> T) -> T {
    COUNTS.with(|counts| {
        let address = counts.as_ptr().addr();
        let bits = (ptr::from_ref(header).addr() ^ address) as u32;
        // Arrays are at least their own size apart. The bit that is set tells it from the constants.
        let share = Share(((address / (2 * BUCKETS)) as u32) << 2 | 2);
        work(&counts[(bits.wrapping_mul(0x9e37_79b9) >> 24) as usize % BUCKETS], share)
    })
}

/// Counts a latch as the calling thread's.
#[inline(always)]
pub(super) fn note_latch(header: &Header) -> Share {
    with_count(header, |count, own| {
        count.set(count.get().saturating_add(1));
        own
    })
}

/// A task's guard, or one that has come from another thread, leaves this thread's counts alone.
#[inline(always)]
pub(super) fn note_unlatch(header: &Header, share: Share) {
    with_count(header, |count, own| count.set(count.get().saturating_sub((share == own).into())));
}

pub(super) fn may_hold(header: &Header) -> bool {
    with_count(header, |count, _| count.get() > 0)
}
