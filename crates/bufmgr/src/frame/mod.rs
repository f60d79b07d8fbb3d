//! The frames: their memory and their headers.

mod announcements;
mod claims;
mod header;
mod memory;
mod state;

use pageio::Process;

pub(crate) use self::{
    announcements::{Announcement, Announcements, Lanes},
    header::{Arrival, Finished, Header, Readiness, Spare, Turn, Veto},
    memory::{FrameId, FrameMemory, LazyArray, Touch},
    state::{Awaited, Latch, Request, State},
};
use crate::error::Result;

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
    headers: LazyArray<Header>,
    pub(crate) announcements: Announcements,
}

impl Frames {
    pub(crate) fn new(frames: usize, page_size: usize) -> Result<Self> {
        header::FIRST_PROCESS.get_or_init(Process::current);
        Ok(Self {
            memory: FrameMemory::new(frames, page_size)?,
            headers: LazyArray::new(frames)?,
            announcements: Announcements::new()?,
        })
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.headers.len()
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
