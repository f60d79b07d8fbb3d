//! The frames: their memory and their headers.

mod announcements;
mod claims;
mod header;
mod memory;
mod state;

use std::ops::Range;

use pageio::Process;

pub(crate) use self::{
    announcements::{Announcement, Announcements, Lanes},
    header::{Arrival, Finished, Header, Readiness, Spare, Turn, Veto},
    memory::{FrameId, FrameMemory, LazyArray, Touch},
    state::{Awaited, Latch, Request, State},
};
use crate::{
    error::Result,
    sync::{Acquire, Release, advice::AtomicUsize, barrier::Calls},
};

/// Devices gain little from longer requests, and a page waits longer in one.
const LONGEST_REQUEST_BYTES: usize = 256 << 10;

/// The frames of one transfer.
pub(crate) type Run = smallvec::SmallVec<[FrameId; 4]>;

/// A frame that a look-up has found.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(crate) id: FrameId,
    pub(crate) header: &'a Header,
    /// Where its bytes start.
    pub(crate) start: *mut u8,
}

pub(crate) struct Frames {
    pub(crate) memory: FrameMemory,
    /// One for each frame that the pool has ever had.
    headers: LazyArray<Header>,
    pub(crate) announcements: Announcements,
    /// It changes under the directory lock, and is a hint without it. Whoever acquires a value
    /// sees that many headers.
    len: AtomicUsize,
}

impl Frames {
    /// `frames` of them, with addresses set aside for `capacity`.
    pub(crate) fn new(
        frames: usize,
        capacity: usize,
        page_size: usize,
        calls: Calls,
    ) -> Result<Self> {
        header::FIRST_PROCESS.get_or_init(Process::current);
        Ok(Self {
            memory: FrameMemory::new(frames, capacity, page_size)?,
            headers: LazyArray::new(frames, capacity)?,
            announcements: Announcements::new(calls)?,
            len: frames.into(),
        })
    }

    /// How many frames the pool has now.
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    /// The most frames that it has ever had. Every [`FrameId`] in use is below this.
    #[inline(always)]
    pub(crate) fn reach(&self) -> usize {
        self.headers.len()
    }

    /// The most frames that it can come to have.
    pub(crate) fn capacity(&self) -> usize {
        self.memory.capacity()
    }

    /// Gets the memory for [`set_len`](Self::set_len).
    pub(crate) fn make_room(&self, len: usize) -> Result<()> {
        self.headers.make_room(len.max(self.reach()))?;
        self.memory.resize(len)
    }

    pub(crate) fn set_len(&self, len: usize) {
        self.headers.grow(len);
        self.len.store(len, Release);
    }

    /// Gives the memory of `frames` and of their headers back to the system.
    ///
    /// # Safety
    /// They must be vacant, and stay so meanwhile.
    #[allow(unsafe_code)]
    pub(crate) unsafe fn discard(&self, frames: Range<usize>) {
        self.headers.zero(frames.clone());
        // SAFETY: nobody touches a vacant frame's bytes.
        unsafe { self.memory.discard(frames) };
    }

    #[inline(always)]
    pub(crate) fn page_size(&self) -> usize {
        self.memory.page_size()
    }

    #[inline(always)]
    pub(crate) fn header(&self, frame: FrameId) -> &Header {
        &self.headers[frame.index()]
    }

    /// `None` if there is no such frame, as when an empty link is followed.
    #[inline(always)]
    pub(crate) fn try_get(&self, id: FrameId) -> Option<Frame<'_>> {
        Some(Frame { id, header: self.headers.get(id.index())?, start: self.memory.address_of(id) })
    }

    #[inline(always)]
    pub(crate) fn get(&self, id: FrameId) -> Frame<'_> {
        self.try_get(id).expect("it is this pool's")
    }

    /// The frame that one of this pool's headers is for.
    #[inline]
    pub(crate) fn id_of(&self, header: &Header) -> FrameId {
        FrameId(self.headers.element_offset(header).expect("it is this pool's") as u32)
    }

    /// The most pages in one read or write.
    #[inline]
    pub(crate) fn longest_request(&self) -> usize {
        LONGEST_REQUEST_BYTES >> self.page_size().trailing_zeros()
    }
}
