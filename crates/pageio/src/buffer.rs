//! Memory that a request owns.
#![allow(unsafe_code)]

use crate::{AfterFork, Error, Mapping};
use smallvec::SmallVec;
use std::{any::Any, fmt, ptr::NonNull, slice, sync::Arc};

/// The bytes that a request reads into or writes from: one or more runs of memory, in file order.
///
/// A buffer is the only way to its bytes, and can be neither cloned nor split. Whoever lent memory
/// with [`from_raw`](Self::from_raw) therefore knows, on getting back a buffer with the same
/// [`address`](Self::address), that nobody else can still reach it.
pub struct Buffer {
    parts: SmallVec<[NonNull<[u8]>; 1]>,
    len: usize,
    _owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: a buffer has sole use of its bytes, like a `Box<[u8]>`, and its owner is `Send + Sync`.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer gives only shared slices.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Maps `len` zero bytes, page-aligned. That takes system calls, so reuse the buffer.
    ///
    /// # Panics
    /// If the system has no memory to give; see [`try_zeroed`](Self::try_zeroed).
    pub fn zeroed(len: usize) -> Self {
        Self::try_zeroed(len).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Like [`zeroed`](Self::zeroed), but lack of memory is an error.
    pub fn try_zeroed(len: usize) -> Result<Self, Error> {
        let mapping = Mapping::new(len, AfterFork::Absent)?;
        let part = NonNull::slice_from_raw_parts(mapping.start(), len);
        // SAFETY: the mapping is new, zeroed, at least `len` long and lives as long as the owner.
        Ok(unsafe { Self::from_raw([part], Arc::new(mapping)) })
    }

    /// Like [`zeroed`](Self::zeroed), in `parts` parts of `part_len` bytes that do not follow each
    /// other in memory, as a pool's frames may not. It is for tests.
    ///
    /// # Panics
    /// If the system has no memory to give.
    pub fn zeroed_parts(parts: usize, part_len: usize) -> Self {
        let mut whole = Self::zeroed(parts.saturating_mul(part_len));
        let backwards = whole.parts_mut().flat_map(|all| all.rchunks_mut(part_len.max(1)));
        whole.parts = backwards.map(NonNull::from).collect();
        whole
    }

    /// Lends memory that `owner` keeps alive. One part needs no allocation.
    ///
    /// # Safety
    /// The parts must be initialised, writable, disjoint, and valid for as long as `owner` lives.
    /// Nothing else may read or write them until the buffer is dropped, even if it is lent for a
    /// write. A buffer that never comes back may still be in use.
    #[inline]
    pub unsafe fn from_raw(
        parts: impl IntoIterator<Item = NonNull<[u8]>>,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        let parts: SmallVec<[NonNull<[u8]>; 1]> = parts.into_iter().collect();
        Self { len: parts.iter().map(|part| part.len()).sum(), parts, _owner: owner }
    }

    /// The length of all parts together.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first part, or 0 if there is none.
    #[inline]
    pub fn address(&self) -> usize {
        self.parts.first().map_or(0, |part| part.addr().get())
    }

    /// The parts, in order.
    #[inline]
    pub fn parts(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        // SAFETY: by `from_raw`'s contract the parts are initialised and ours alone.
        self.parts.iter().map(|part| unsafe { part.as_ref() })
    }

    /// The parts, in order, for changing.
    #[inline]
    pub fn parts_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [u8]> {
        // SAFETY: as in `parts`; they are disjoint, and `self` is borrowed exclusively.
        self.parts.iter_mut().map(|part| unsafe { part.as_mut() })
    }

    /// The bytes from `skip` on, cut to what one system call takes.
    #[inline]
    pub(crate) fn window(&mut self, mut skip: usize) -> impl Iterator<Item = &mut [u8]> {
        const MAX_PARTS: usize = 1024;
        let mut room = 1 << 30;
        let rest = self.parts.iter().filter_map(move |part| {
            let start = skip.min(part.len());
            let len = (part.len() - start).min(room);
            skip -= start;
            room -= len;
            // SAFETY: `start + len` is within the part, and the rest is as in `parts_mut`.
            let bytes =
                unsafe { slice::from_raw_parts_mut(part.cast::<u8>().as_ptr().add(start), len) };
            (len > 0).then_some(bytes)
        });
        rest.take(MAX_PARTS)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes in {} parts)", self.len, self.parts.len())
    }
}
