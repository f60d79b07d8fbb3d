//! The resource owner: a record of each pin that a client holds.
//!
//! A record never moves, and a guard is a pointer to it. So forgetting a pin searches nothing, and
//! a guard is one word, which stays in a register. One of many words is copied with wide loads that
//! stall on the narrow stores before them, which made lock coupling three times slower.
#![allow(unsafe_code)]

use std::{
    cell::{Cell, RefCell, UnsafeCell},
    mem::MaybeUninit,
    ops::Deref,
    ptr::NonNull,
};

use crossbeam_utils::CachePadded;
use rustc_hash::FxHashSet;

const FEWEST_SLOTS: usize = 8;

type Link<T> = Cell<Option<NonNull<Slot<T>>>>;

#[repr(align(64))]
struct Slot<T> {
    record: UnsafeCell<MaybeUninit<T>>,
    /// While it is vacant, the next that is.
    next: Link<T>,
    /// Its owner's `first_vacant`.
    head: NonNull<CachePadded<Link<T>>>,
}

/// Records of type `T`, which are never dropped.
pub struct Owner<T> {
    /// A leaked box, so that it stays where it is when the owner moves. It is padded, like the
    /// slots, since the allocator may put it beside another thread's.
    first_vacant: NonNull<CachePadded<Link<T>>>,
    /// Leaked boxes, each twice as long as the one before.
    arrays: RefCell<Vec<NonNull<[Slot<T>]>>>,
}

// SAFETY: it owns all that it points to, as boxes would.
unsafe impl<T: Send> Send for Owner<T> {}

/// One record in an [`Owner`]. Dropping it leaves the record there.
pub struct Entry<'a, T>(&'a Slot<T>);

impl<T> Default for Owner<T> {
    fn default() -> Self {
        Self {
            first_vacant: Box::leak(Box::<CachePadded<Link<T>>>::default()).into(),
            arrays: RefCell::default(),
        }
    }
}

impl<T> Owner<T> {
    #[inline(always)]
    fn head(&self) -> &Link<T> {
        // SAFETY: only `drop` frees it.
        unsafe { self.first_vacant.as_ref() }
    }

    /// Keeps a record.
    #[inline(always)]
    pub fn remember(&self, record: T) -> Entry<'_, T> {
        // SAFETY: every link leads to a slot of this owner's, which only `drop` frees.
        let slot = unsafe { self.head().get().unwrap_or_else(|| self.grow()).as_ref() };
        self.head().set(slot.next.get());
        // SAFETY: the slot was vacant, so no entry refers to it.
        unsafe { slot.record.get().write(MaybeUninit::new(record)) };
        Entry(slot)
    }

    /// Adds vacant slots, and gives the first.
    #[cold]
    fn grow(&self) -> NonNull<Slot<T>> {
        let mut arrays = self.arrays.borrow_mut();
        let len = arrays.last().map_or(FEWEST_SLOTS, |last| 2 * last.len());
        // This also keeps the private counts from wrapping.
        assert!(len < 1 << 31, "a client holds 2^31 pins");
        let record = || UnsafeCell::new(MaybeUninit::uninit());
        let slot = |_| Slot { record: record(), next: Link::default(), head: self.first_vacant };
        let array = NonNull::from(Box::leak((0..len).map(slot).collect::<Box<[_]>>()));
        arrays.push(array);
        // SAFETY: just made, and never borrowed mutably.
        unsafe { array.as_ref() }.iter().rev().for_each(|slot| Entry(slot).forget());
        self.head().get().expect("just added")
    }

    /// Gives new entries for the records that `is_wanted`. It looks at every slot.
    ///
    /// # Safety
    /// The entries that were given for those records before are never used again.
    pub(super) unsafe fn recover(&self, is_wanted: impl Fn(&T) -> bool) -> Vec<Entry<'_, T>> {
        // SAFETY: as in `remember`.
        let links =
            || std::iter::successors(self.head().get(), |it| unsafe { it.as_ref() }.next.get());
        let arrays = self.arrays.borrow();
        if links().count() == arrays.iter().map(|array| array.len()).sum() {
            return Vec::new();
        }
        let vacant: FxHashSet<_> = links().collect();
        // SAFETY: only `drop` frees an array.
        let slots = arrays.iter().flat_map(|array| unsafe { array.as_ref() });
        let in_use = slots.filter(|&slot| !vacant.contains(&NonNull::from(slot)));
        in_use.map(Entry).filter(|entry| is_wanted(entry)).collect()
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        for array in self.arrays.get_mut().drain(..) {
            // SAFETY: each is a leaked box, listed once, and every borrow of it has ended.
            drop(unsafe { Box::from_raw(array.as_ptr()) });
        }
        // SAFETY: as above.
        drop(unsafe { Box::from_raw(self.first_vacant.as_ptr()) });
    }
}

impl<T> Entry<'_, T> {
    /// Takes the record out of its owner.
    #[inline(always)]
    pub fn forget(self) {
        // SAFETY: the owner is borrowed, and only its `drop` frees this.
        let head = unsafe { self.0.head.as_ref() };
        self.0.next.set(head.replace(Some(self.0.into())));
    }
}

impl<T> Deref for Entry<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it was written when the entry was made, and is not again until that is forgotten.
        unsafe { (*self.0.record.get()).assume_init_ref() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_stay_through_growth_and_reuse_and_dropped_entries_are_recovered() {
        let (owner, mut random) = (Owner::default(), fastrand::Rng::with_seed(1));
        let mut held = Vec::new();
        for value in 0..3000 {
            held.push((owner.remember(value), value));
            if random.bool() {
                held.swap_remove(random.usize(..held.len())).0.forget();
            }
        }
        assert!(held.iter().all(|(entry, value)| **entry == *value));
        let mut even: Vec<u32> = held.into_iter().map(|it| it.1).filter(|it| it % 2 == 0).collect();
        // SAFETY: the entries have just been dropped.
        let recovered = unsafe { owner.recover(|value| value % 2 == 0) };
        let mut recovered: Vec<u32> = recovered.iter().map(|entry| **entry).collect();
        even.sort_unstable();
        recovered.sort_unstable();
        assert_eq!(recovered, even);
    }
}
