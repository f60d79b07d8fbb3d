//! An array that can be replaced while its items are borrowed.
#![allow(unsafe_code)]

use std::{
    cell::{Cell, RefCell},
    ptr::NonNull,
};

/// Every array that it has had stays until it is dropped.
pub(super) struct Generations<T> {
    newest: Cell<NonNull<[T]>>,
    older: RefCell<Vec<NonNull<[T]>>>,
}

// SAFETY: it owns its arrays, as boxes would.
unsafe impl<T: Send> Send for Generations<T> {}

impl<T> Generations<T> {
    pub(super) fn new(items: Box<[T]>) -> Self {
        assert!(!items.is_empty());
        Self { newest: Cell::new(Box::leak(items).into()), older: RefCell::default() }
    }

    #[inline(always)]
    pub(super) fn newest(&self) -> &[T] {
        // SAFETY: only `drop` frees an array, and none is ever borrowed mutably.
        unsafe { self.newest.get().as_ref() }
    }

    /// The item of the newest array that lies `fraction / 2^32` of the way through it.
    #[inline(always)]
    pub(super) fn pick(&self, fraction: u32) -> &T {
        let items = self.newest();
        let index = u64::from(fraction).wrapping_mul(items.len() as u64) >> 32;
        // SAFETY: the array is not empty, so the product, wrapped or not, is below `len << 32`.
        unsafe { items.get_unchecked(index as usize) }
    }

    pub(super) fn replace(&self, items: Box<[T]>) {
        assert!(!items.is_empty());
        let old = self.newest.replace(Box::leak(items).into());
        self.older.borrow_mut().push(old);
    }
}

impl<T> Drop for Generations<T> {
    fn drop(&mut self) {
        for items in self.older.get_mut().drain(..).chain([self.newest.get()]) {
            // SAFETY: each is a leaked box, listed once, and every borrow of it has ended.
            drop(unsafe { Box::from_raw(items.as_ptr()) });
        }
    }
}
