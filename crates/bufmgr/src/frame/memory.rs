//! Memory that is reserved at once and costs nothing until it is touched.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use pageio::{AfterFork, Mapping};
use smallvec::SmallVec;

use super::header::Header;
use crate::{
    error::{Error, Result},
    sync::Arc,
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

fn map(bytes: usize, after_fork: AfterFork) -> Result<Mapping> {
    Mapping::new(bytes, after_fork).map_err(|cause| Error::Memory { bytes, cause })
}

/// An array of page-sized frames.
pub(crate) struct FrameMemory {
    start: NonNull<u8>,
    page_size: usize,
    frames: usize,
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
    pub(crate) fn new(frames: usize, page_size: usize) -> Result<Self> {
        // A fork during direct I/O could leave the data in the child's copy of a page.
        let mapping = Arc::new(map(frames * page_size, AfterFork::Absent)?);
        Ok(Self {
            start: mapping.start(),
            page_size,
            frames,
            mapping,
            #[cfg(loom)]
            cells: (0..frames).map(|_| loom::cell::UnsafeCell::new(())).collect(),
        })
    }

    #[inline]
    pub(crate) fn page_size(&self) -> usize {
        self.page_size
    }

    /// The bytes of `frame`. The frame's state says who may touch them.
    #[inline]
    pub(crate) fn bytes(&self, frame: FrameId) -> NonNull<[u8]> {
        assert!(frame.index() < self.frames);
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

/// A zeroed array of atomics that costs only the parts in use.
///
/// A forked child finds it zeroed again. So each of its look-ups misses, and is refused on the path
/// of a miss, at no cost to a hit.
pub(crate) struct LazyArray<T> {
    #[cfg(not(loom))]
    items: (Mapping, std::num::NonZeroUsize, std::marker::PhantomData<T>),
    #[cfg(loom)]
    items: Vec<T>,
}

impl<T: Zeroable> LazyArray<T> {
    pub(crate) fn new(len: usize) -> Result<Self> {
        #[cfg(not(loom))]
        let items = (
            map(len * size_of::<T>(), AfterFork::Zeroed)?,
            len.try_into().expect("not empty"),
            std::marker::PhantomData,
        );
        #[cfg(loom)]
        let items = std::iter::repeat_with(T::default).take(len).collect();
        Ok(Self { items })
    }
}

impl<T: Zeroable> std::ops::Deref for LazyArray<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        #[cfg(loom)]
        return &self.items;
        #[cfg(not(loom))]
        // SAFETY: the mapping is aligned, holds this many items, and began as zeroes, which are
        // valid for `T`.
        unsafe {
            std::slice::from_raw_parts(self.items.0.start().as_ptr().cast(), self.items.1.get())
        }
    }
}
