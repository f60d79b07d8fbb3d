//! Memory that is reserved at once and costs nothing until it is touched.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};

use rustix::mm::{self, MapFlags, ProtFlags};
use smallvec::SmallVec;

use super::FrameId;
use crate::{Error, Result, sync::Arc};

const HUGE_PAGE: usize = 2 << 20;
const SMALLEST_ON_HUGE_PAGES: usize = HUGE_PAGE / 4;

/// A zeroed anonymous mapping whose usable part starts on a huge-page boundary.
struct Mapping {
    mapped: *mut std::ffi::c_void,
    mapped_len: usize,
    start: NonNull<u8>,
}

// SAFETY: a mapping is only an address range; those who read and write it do the synchronising.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new(bytes: usize) -> Result<Self> {
        let refused = |errno| Error::Memory { bytes, cause: std::io::Error::from(errno).into() };
        // Without huge pages, the largest page size is alignment enough.
        let alignment =
            if bytes < SMALLEST_ON_HUGE_PAGES { crate::MAX_PAGE_SIZE } else { HUGE_PAGE };
        let mapped_len = bytes.saturating_add(2 * alignment);
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an address that nothing else uses.
        let mapped =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), mapped_len, access, MapFlags::PRIVATE) }
                .map_err(refused)?;
        let start = mapped.cast::<u8>().map_addr(|address| address.next_multiple_of(alignment));
        let mapping = Self { mapped, mapped_len, start: NonNull::new(start).expect("mapped") };
        #[cfg(target_os = "linux")]
        // SAFETY: the ranges lie in the new mapping, and neither advice changes its contents.
        unsafe {
            // A fork during direct I/O could leave the data in the child's copy of a page.
            // Sandboxes that refuse the advice still get their memory.
            let _ = mm::madvise(mapped, mapped_len, mm::Advice::LinuxDontFork);
            // Refused where huge pages are compiled out, which costs only speed.
            let _ = mm::madvise(start.cast(), bytes, mm::Advice::LinuxHugepage);
        }
        Ok(mapping)
    }

    /// Fills the part of `bytes` past its last whole huge page from one more, and gives the rest of
    /// that back. A device is several times slower into pages that are physically scattered.
    #[cfg(target_os = "linux")]
    fn populate_tail(&self, bytes: usize) {
        use mm::Advice::*;
        let huge = self.start.as_ptr().wrapping_add(bytes - bytes % HUGE_PAGE);
        let used = (bytes % HUGE_PAGE).next_multiple_of(crate::MAX_PAGE_SIZE);
        // SAFETY: `new` mapped a huge page more than `bytes` after `start`. Only the last advice
        // changes contents, and nothing uses those past `bytes`. A refusal costs only speed.
        unsafe {
            let _ = mm::madvise(huge.cast(), HUGE_PAGE, LinuxHugepage);
            let _ = mm::madvise(huge.cast(), used, LinuxPopulateWrite);
            let _ = mm::madvise(huge.add(used).cast(), HUGE_PAGE - used, LinuxNoHugepage);
            let _ = mm::madvise(huge.add(used).cast(), HUGE_PAGE - used, LinuxDontNeed);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and whatever points into it holds `self`.
        let _ = unsafe { mm::munmap(self.mapped, self.mapped_len) };
    }
}

/// An array of page-sized frames.
pub(crate) struct FrameMemory {
    start: NonNull<u8>,
    page_size: usize,
    frames: usize,
    /// Shared with requests in flight, so that the memory outlives them.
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
        let mapping = Arc::new(Mapping::new(frames * page_size)?);
        Ok(Self {
            start: mapping.start,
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

    /// `frame` is about to be used for the first time, after all those before it.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) fn note_first_touch(&self, frame: FrameId) {
        let bytes = self.frames * self.page_size;
        let starts_tail = frame.index() * self.page_size == bytes - bytes % HUGE_PAGE;
        #[cfg(target_os = "linux")]
        if starts_tail && bytes >= SMALLEST_ON_HUGE_PAGES {
            self.mapping.populate_tail(bytes);
        }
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
unsafe impl Zeroable for super::Descriptor {}

/// A zeroed array of atomics that costs only the parts in use.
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
            Mapping::new(len * size_of::<T>())?,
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
            std::slice::from_raw_parts(self.items.0.start.as_ptr().cast(), self.items.1.get())
        }
    }
}
