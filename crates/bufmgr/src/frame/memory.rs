//! Memory that is reserved at once and costs nothing until it is touched.
#![allow(unsafe_code)]

use std::{ops::Range, ptr::NonNull};

use pageio::{AfterFork, Mapping};
use smallvec::SmallVec;

use super::header::Header;
use crate::{
    error::{Error, Result},
    sync::{Acquire, Arc, Release, advice::AtomicUsize},
};

/// The number of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FrameId(pub(crate) u32);

impl FrameId {
    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

fn map(bytes: usize, most_bytes: usize, after_fork: AfterFork) -> Result<Mapping> {
    Mapping::growable(bytes, most_bytes, after_fork).map_err(|cause| Error::Memory { bytes, cause })
}

fn resize(mapping: &Mapping, bytes: usize) -> Result<()> {
    mapping.resize(bytes).map_err(|cause| Error::Memory { bytes, cause })
}

/// An array of page-sized frames.
pub(crate) struct FrameMemory {
    start: NonNull<u8>,
    page_size: usize,
    capacity: usize,
    /// Shared with transfers in flight, so that the memory outlives them.
    mapping: Arc<Mapping>,
    /// Loom cannot see the bytes, so each frame has a cell that stands for them.
    #[cfg(loom)]
    cells: Vec<loom::cell::UnsafeCell<()>>,
}

/// A kind of access to a frame's bytes.
#[derive(Clone, Copy)]
pub(crate) enum Touch {
    Read,
    Write,
}

// SAFETY: `start` only repeats the address of `mapping`.
unsafe impl Send for FrameMemory {}
// SAFETY: as above.
unsafe impl Sync for FrameMemory {}

impl FrameMemory {
    pub(crate) fn new(frames: usize, capacity: usize, page_size: usize) -> Result<Self> {
        // A fork during direct I/O could leave the data in the child's copy of a page.
        let mapping = Arc::new(map(frames * page_size, capacity * page_size, AfterFork::Absent)?);
        Ok(Self {
            start: mapping.start(),
            page_size,
            capacity,
            mapping,
            #[cfg(loom)]
            cells: (0..capacity).map(|_| loom::cell::UnsafeCell::new(())).collect(),
        })
    }

    #[inline]
    pub(crate) fn page_size(&self) -> usize {
        self.page_size
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Makes the first `frames` usable. Those that were before stay so.
    pub(crate) fn resize(&self, frames: usize) -> Result<()> {
        resize(&self.mapping, frames * self.page_size)
    }

    /// Gives the memory of `frames` back to the system.
    ///
    /// # Safety
    /// Nothing may touch them meanwhile.
    pub(crate) unsafe fn discard(&self, frames: Range<usize>) {
        frames.clone().for_each(|frame| self.witness(FrameId(frame as u32), Touch::Write));
        // SAFETY: passed on to the caller.
        unsafe { self.mapping.discard(frames.start * self.page_size..frames.end * self.page_size) };
    }

    /// The bytes of `frame`. The frame's state says who may touch them.
    #[inline]
    pub(crate) fn bytes(&self, frame: FrameId) -> NonNull<[u8]> {
        assert!(frame.index() < self.capacity);
        // SAFETY: the address is inside the mapping, as just checked.
        let start = unsafe { NonNull::new_unchecked(self.address_of(frame)) };
        NonNull::slice_from_raw_parts(start, self.page_size)
    }

    /// Where `frame` starts, if there is such a frame.
    #[inline(always)]
    pub(super) fn address_of(&self, frame: FrameId) -> *mut u8 {
        self.start.as_ptr().wrapping_add(frame.index() * self.page_size)
    }

    /// Has the memory behind `frame` set up, before it is filled. It may make system calls.
    pub(crate) fn prepare(&self, frame: FrameId) {
        self.mapping.prepare((frame.index() + 1) * self.page_size);
    }

    /// Shows loom an access to the bytes of `frame`, for it to find races. Otherwise a no-op.
    #[inline(always)]
    #[cfg_attr(loom, track_caller)]
    pub(crate) fn witness(&self, _frame: FrameId, _touch: Touch) {
        #[cfg(loom)]
        match _touch {
            Touch::Read => self.cells[_frame.index()].with(|_| ()),
            Touch::Write => self.cells[_frame.index()].with_mut(|_| ()),
        }
    }

    /// A buffer over `frames`, with adjacent ones joined into one part.
    ///
    /// # Safety
    /// The frames must be distinct, and nothing else may touch them until the buffer is dropped.
    pub(crate) unsafe fn buffer(&self, frames: impl Iterator<Item = FrameId>) -> pageio::Buffer {
        let mut parts = SmallVec::<[NonNull<[u8]>; 4]>::new();
        for frame in frames {
            self.prepare(frame);
            self.witness(frame, Touch::Write);
            let bytes = self.bytes(frame);
            match parts.last_mut() {
                Some(last) if last.addr().get() + last.len() == bytes.addr().get() => {
                    *last = NonNull::slice_from_raw_parts(last.cast(), last.len() + bytes.len());
                }
                _ => parts.push(bytes),
            }
        }
        // SAFETY: the parts lie in the mapping, which the buffer keeps alive; the caller vouches
        // that they are the buffer's alone.
        unsafe { pageio::Buffer::from_raw(parts, self.mapping.clone()) }
    }
}

/// A type made of atomic integers only.
///
/// # Safety
/// All zero bytes must be a valid value, equal to `default()`, that needs no drop.
pub(crate) unsafe trait Zeroable: Default + Sync {}

// SAFETY: an atomic integer.
unsafe impl Zeroable for crate::sync::AtomicU32 {}
// SAFETY: each of its fields is an atomic integer.
unsafe impl Zeroable for Header {}

/// A zeroed array of atomics that costs only the parts in use, and grows in place.
///
/// A forked child finds it zeroed again. So each of its look-ups misses, and is refused on the path
/// of a miss, at no cost to a hit.
pub(crate) struct LazyArray<T> {
    #[cfg(not(loom))]
    items: (Mapping, NonNull<T>),
    #[cfg(loom)]
    items: Vec<T>,
    /// It never falls. Acquire and Release: whoever sees a length may touch that many items.
    len: AtomicUsize,
    /// How many items there is memory for. It never falls either.
    room: AtomicUsize,
}

// SAFETY: the pointer only repeats the address of the mapping, and the items are atomics.
unsafe impl<T: Zeroable> Send for LazyArray<T> {}
// SAFETY: as above.
unsafe impl<T: Zeroable> Sync for LazyArray<T> {}

impl<T: Zeroable> LazyArray<T> {
    pub(crate) fn new(len: usize, capacity: usize) -> Result<Self> {
        assert!((1..=capacity).contains(&len));
        #[cfg(not(loom))]
        let items = {
            let mapping = map(len * size_of::<T>(), capacity * size_of::<T>(), AfterFork::Zeroed)?;
            let start = mapping.start().cast();
            (mapping, start)
        };
        #[cfg(loom)]
        let items = std::iter::repeat_with(T::default).take(capacity).collect();
        Ok(Self { items, len: len.into(), room: len.into() })
    }

    /// Gets the memory for `len` items.
    pub(crate) fn make_room(&self, len: usize) -> Result<()> {
        if len > self.room.load(Acquire) {
            #[cfg(not(loom))]
            resize(&self.items.0, len * size_of::<T>())?;
            self.room.fetch_max(len, Release);
        }
        Ok(())
    }

    /// Makes it at least `len` long, within the room that has been made.
    pub(crate) fn grow(&self, len: usize) {
        assert!(len <= self.room.load(Acquire));
        self.len.fetch_max(len, Release);
    }

    /// Gives the memory of `items` back to the system, which may set any of them to zero.
    pub(crate) fn zero(&self, _items: Range<usize>) {
        #[cfg(not(loom))]
        // SAFETY: the items are atomics for which zero is valid, so to those who use them
        // meanwhile this is like a store.
        unsafe {
            self.items.0.discard(_items.start * size_of::<T>().._items.end * size_of::<T>());
        }
    }
}

impl<T: Zeroable> std::ops::Deref for LazyArray<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        let len = self.len.load(Acquire);
        #[cfg(loom)]
        return &self.items[..len];
        #[cfg(not(loom))]
        // SAFETY: the length began above zero and never falls. The mapping is aligned, has room
        // for this many items, and began as zeroes, which are valid for `T`.
        unsafe {
            std::hint::assert_unchecked(len > 0);
            std::slice::from_raw_parts(self.items.1.as_ptr(), len)
        }
    }
}
