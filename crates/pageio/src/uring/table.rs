//! The requests that a ring holds: those in flight, each in a slot, and those waiting for one.

use crate::{Completion, Operation, Request, request::Step, sys::file::FileSystem};
use io_uring::{
    opcode,
    squeue::{Entry, Flags},
    types,
};
use std::{
    collections::VecDeque,
    io,
    os::fd::AsRawFd,
    thread::{self, ThreadId},
};

pub(super) struct Table {
    /// Grows on demand up to `capacity`. Entries point only to memory that a slot owns indirectly.
    slots: Vec<Slot>,
    free: Vec<u32>,
    capacity: usize,
    backlog: VecDeque<Request>,
    /// Requests that ran as blocking calls after the ring was retired.
    pub(super) finished: Vec<Completion>,
}

#[derive(Default)]
struct Slot {
    request: Option<Request>,
    vectors: Vec<libc::iovec>,
    /// Who submitted the request, if that was a retry.
    retried_by: Option<ThreadId>,
}

// SAFETY: the only pointers are the vectors', into the buffer of the same slot's request.
unsafe impl Send for Slot {}

impl Table {
    pub(super) fn new(capacity: usize) -> Self {
        let (slots, free, backlog, finished) = Default::default();
        Self { slots, free, capacity, backlog, finished }
    }

    /// Gives a slot to the oldest waiting request, if there is one of each.
    #[inline]
    pub(super) fn admit(
        &mut self,
        new: &mut impl Iterator<Item = Request>,
    ) -> Option<(u32, Entry)> {
        if self.free.is_empty() && self.slots.len() == self.capacity {
            return None;
        }
        let request = self.backlog.pop_front().or_else(|| new.next())?;
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Slot::default());
            self.slots.len() as u32 - 1
        });
        // Rules 6 and 7 of the engine.
        let needs_worker = request.file().file_system == FileSystem::Fuse || request.has_stalled();
        let flags = if needs_worker { Flags::ASYNC } else { Flags::empty() };
        Some((index, self.slots[index as usize].fill(request).flags(flags).user_data(index.into())))
    }

    pub(super) fn defer(&mut self, requests: impl Iterator<Item = Request>) {
        self.backlog.extend(requests);
    }

    pub(super) fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub(super) fn take_backlog(&mut self) -> VecDeque<Request> {
        std::mem::take(&mut self.backlog)
    }

    pub(super) fn was_retried_by_this_thread(&self, index: u32) -> bool {
        self.slots[index as usize].retried_by == Some(thread::current().id())
    }

    /// Puts requests that the kernel never took, and never will, back at the head of the line.
    pub(super) fn withdraw(&mut self, slots: &[u32]) {
        for &index in slots.iter().rev() {
            let request = self.vacate(index);
            self.backlog.push_front(request);
        }
    }

    /// Frees the slot whose completion has arrived. An unfinished request goes first in line.
    #[inline]
    pub(super) fn settle(
        &mut self,
        index: u32,
        outcome: impl FnOnce(&mut Request) -> io::Result<usize>,
    ) -> Option<Completion> {
        let mut request = self.vacate(index);
        let outcome = match request.early_errno {
            None => outcome(&mut request),
            Some(0) => Ok(0),
            Some(errno) => Err(io::Error::from_raw_os_error(errno.into())),
        };
        match request.step(outcome) {
            Step::Done(completion) => return Some(completion),
            Step::Again(request) => self.backlog.push_front(request),
        }
        None
    }

    #[inline]
    fn vacate(&mut self, index: u32) -> Request {
        self.free.push(index);
        self.slots[index as usize].request.take().expect("the slot is in use")
    }
}

impl Slot {
    /// Takes `request` in, and describes its next attempt to the kernel.
    #[inline]
    fn fill(&mut self, request: Request) -> Entry {
        self.retried_by = request.has_stalled().then(|| thread::current().id());
        let request = self.request.insert(request);
        let fd = types::Fd(request.file().as_std().as_raw_fd());
        let (operation, position) = (request.operation(), request.position());
        match operation {
            Operation::Sync => {
                return opcode::Fsync::new(fd).flags(types::FsyncFlags::DATASYNC).build();
            }
            Operation::SetLen => return opcode::Nop::new().build(),
            Operation::Read | Operation::Write => {}
        }

        let mut window = request.window();
        let first = window.next().unwrap_or_default();
        let Some(second) = window.next() else {
            let (start, len) = (first.as_mut_ptr(), first.len() as u32);
            return match operation {
                Operation::Read => opcode::Read::new(fd, start, len).offset(position).build(),
                _ => opcode::Write::new(fd, start, len).offset(position).build(),
            };
        };
        self.vectors.clear();
        self.vectors.extend(
            [first, second].into_iter().chain(window).map(|part| libc::iovec {
                iov_base: part.as_mut_ptr().cast(),
                iov_len: part.len(),
            }),
        );
        let (start, count) = (self.vectors.as_ptr(), self.vectors.len() as u32);
        match operation {
            Operation::Read => opcode::Readv::new(fd, start, count).offset(position).build(),
            _ => opcode::Writev::new(fd, start, count).offset(position).build(),
        }
    }
}
