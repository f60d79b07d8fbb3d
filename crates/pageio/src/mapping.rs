//! Memory that is reserved at once and costs nothing until it is touched.
//!
//! A device is several times slower into memory that is physically scattered, so a mapping asks for
//! huge pages. Its *tail* is the part past its last whole huge page.
#![allow(unsafe_code)]

use crate::{
    AfterFork, Error, lock,
    sys::memory::{self, Advice, Region},
};
use std::{
    io::ErrorKind,
    ops::Range,
    ptr::NonNull,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

/// The largest page that a pool can have.
const MIN_ALIGNMENT: usize = 64 << 10;
/// A tail is cut from a huge page only up to this size, since all of that page is touched for a
/// moment. ARM with 16 or 64 KiB pages has huge pages of 32 or 512 MiB.
const LARGEST_HUGE_PAGE_TO_CUT: usize = 2 << 20;
/// Below this size, clearing a huge page takes longer than it saves.
const SMALLEST_TO_CUT: usize = 512 << 10;
/// In place of a tail's offset: there is nothing to prepare.
const PREPARED: usize = usize::MAX;

/// Zeroed memory, aligned to at least 64 KiB, and on huge pages where it is large enough.
#[derive(Debug)]
pub struct Mapping {
    region: Region,
    /// The bytes of `region` that come before the aligned start.
    padding: usize,
    /// The most that `len` can become.
    capacity: usize,
    /// Locked while the tail is cut, since that discards what lies past it.
    len: Mutex<usize>,
    /// The offset of the tail, or `PREPARED`. Relaxed, as preparing changes no byte that is used.
    unprepared_tail: AtomicUsize,
}

/// How a mapping is laid out on the system's pages.
#[derive(Debug, PartialEq, Eq)]
struct Layout {
    alignment: usize,
    /// The length of its whole huge pages.
    tail_start: usize,
    cuts_tail: bool,
}

impl Layout {
    fn of(bytes: usize, page: usize, huge_page: usize) -> Self {
        let cuts_tail = huge_page <= LARGEST_HUGE_PAGE_TO_CUT && bytes >= SMALLEST_TO_CUT;
        let unit = if cuts_tail || bytes >= huge_page { huge_page } else { page };
        Self {
            alignment: unit.max(MIN_ALIGNMENT),
            tail_start: bytes - bytes % huge_page,
            cuts_tail,
        }
    }
}

fn refused(bytes: usize, cause: std::io::Error) -> Error {
    Error::with_context(format!("cannot map {bytes} bytes"), cause)
}

impl Mapping {
    /// Reserves `bytes`.
    ///
    /// # Errors
    /// If the system refuses.
    pub fn new(bytes: usize, after_fork: AfterFork) -> Result<Self, Error> {
        Self::growable(bytes, bytes, after_fork)
    }

    /// Reserves `bytes`, and sets aside addresses to [`resize`](Self::resize) it up to `capacity`.
    ///
    /// # Errors
    /// If the system refuses.
    pub fn growable(bytes: usize, capacity: usize, after_fork: AfterFork) -> Result<Self, Error> {
        let layout_of = |bytes| Layout::of(bytes, memory::page_size(), memory::huge_page_size());
        let capacity = capacity.max(bytes);
        let alignment = layout_of(capacity).alignment;
        // There is room to align the start, and for a whole huge page under the tail.
        let mapped = capacity.saturating_add(2 * alignment);
        let map = if capacity > bytes { Region::addresses } else { Region::anonymous };
        let region = map(mapped, after_fork).map_err(|cause| refused(capacity, cause))?;
        let address = region.start().addr().get();
        let padding = address.next_multiple_of(alignment) - address;
        let Layout { tail_start, cuts_tail, .. } = layout_of(bytes);
        let unprepared_tail = if cuts_tail && tail_start < bytes { tail_start } else { PREPARED };
        let (len, unprepared_tail) = (bytes.into(), unprepared_tail.into());
        let mapping = Self { region, padding, capacity, len, unprepared_tail };
        if capacity > bytes {
            mapping.allow(bytes)?;
        }
        if cuts_tail || tail_start > 0 {
            mapping.use_huge_pages_up_to(tail_start);
        }
        Ok(mapping)
    }

    /// The largest capacity that could be of use to one mapping on this machine, in bytes.
    pub fn useful_capacity() -> usize {
        memory::useful_bytes()
    }

    fn allow(&self, bytes: usize) -> Result<(), Error> {
        let unit = Layout::of(bytes, memory::page_size(), memory::huge_page_size()).alignment;
        let end = self.padding + bytes.next_multiple_of(unit);
        self.region.allow(self.padding..end).map_err(|cause| refused(bytes, cause))
    }

    fn use_huge_pages_up_to(&self, end: usize) {
        // Where huge pages are always on, the tail would otherwise keep a whole one.
        self.region.advise(self.padding + end..self.region.len(), Advice::NoHugePages);
        self.region.advise(self.padding..self.padding + end, Advice::HugePages);
    }

    /// Changes its length in place. Bytes past a shorter length stay usable, and keep their memory
    /// until they are [discarded](Self::discard).
    ///
    /// # Errors
    /// If `bytes` is more than its capacity, or the system refuses.
    pub fn resize(&self, bytes: usize) -> Result<(), Error> {
        if bytes > self.capacity {
            let why = format!("a mapping cannot grow past its capacity of {} bytes", self.capacity);
            return Err(Error::new(ErrorKind::OutOfMemory, why));
        }
        let mut len = lock(&self.len);
        self.allow(bytes)?;
        self.unprepared_tail.store(PREPARED, Relaxed);
        self.use_huge_pages_up_to(bytes - bytes % memory::huge_page_size());
        *len = bytes;
        Ok(())
    }

    /// On Linux, gives back to the system its pages that lie wholly within `offsets`. They are
    /// zeroes afterwards.
    ///
    /// # Safety
    /// Nothing may rely on those bytes staying as they are.
    pub unsafe fn discard(&self, offsets: Range<usize>) {
        let (page, end) = (memory::page_size(), offsets.end.min(self.capacity));
        let (start, end) = (offsets.start.min(end).next_multiple_of(page), end - end % page);
        // SAFETY: passed on to the caller.
        unsafe { self.region.discard(self.padding + start..self.padding + end) };
    }

    /// Its first byte.
    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.region.start().map_addr(|address| address.saturating_add(self.padding))
    }

    /// Announces that the bytes up to offset `end` are about to be used. This is only for speed,
    /// and may race with their use. Hold no lock: one call in a mapping's life clears a huge page.
    #[inline]
    pub fn prepare(&self, end: usize) {
        if end > self.unprepared_tail.load(Relaxed) {
            self.cut_tail_from_huge_page();
        }
    }

    #[cold]
    fn cut_tail_from_huge_page(&self) {
        let len = lock(&self.len);
        let tail = self.unprepared_tail.swap(PREPARED, Relaxed);
        if tail == PREPARED {
            return;
        }
        let start = self.padding + tail;
        let used_end = self.padding + len.next_multiple_of(MIN_ALIGNMENT);
        let end = start + memory::huge_page_size();
        self.region.advise(start..end, Advice::HugePages);
        self.region.advise(start..used_end, Advice::Populate);
        self.region.advise(used_end..end, Advice::NoHugePages);
        // SAFETY: these bytes lie past the length that was asked for.
        unsafe { self.region.discard(used_end..end) };
    }
}

#[cfg(test)]
mod tests {
    use super::Layout;

    const KIB: usize = 1 << 10;
    const MIB: usize = 1 << 20;

    fn layout(alignment: usize, tail_start: usize, cuts_tail: bool) -> Layout {
        Layout { alignment, tail_start, cuts_tail }
    }

    #[test]
    fn huge_pages_of_two_mebibytes_serve_from_a_quarter_of_one() {
        let of = |bytes| Layout::of(bytes, 4 * KIB, 2 * MIB);
        assert_eq!(of(511 * KIB), layout(64 * KIB, 0, false));
        assert_eq!(of(512 * KIB), layout(2 * MIB, 0, true));
        assert_eq!(of(5 * MIB), layout(2 * MIB, 4 * MIB, true));
    }

    #[test]
    fn huge_pages_of_half_a_gibibyte_serve_only_what_fills_them() {
        let of = |bytes| Layout::of(bytes, 64 * KIB, 512 * MIB);
        assert_eq!(of(MIB), layout(64 * KIB, 0, false));
        assert_eq!(of(511 * MIB), layout(64 * KIB, 0, false));
        assert_eq!(of(600 * MIB), layout(512 * MIB, 512 * MIB, false));
    }
}
