//! Naming a page.

use std::{fmt, marker::PhantomData};

mod sealed {
    pub trait Sealed {}
}

/// Whether a file's pages can change: [`ReadOnly`] or [`Writable`].
pub trait Access:
    sealed::Sealed + Copy + Eq + std::hash::Hash + fmt::Debug + Send + Sync + Unpin + 'static
{
    /// Whether a page's bytes are reachable only through a latch.
    const WRITABLE: bool;
}

/// Marks a file whose pages never change, and so need no latch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReadOnly {}

/// Marks a file whose pages are read and changed under latches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Writable {}

impl sealed::Sealed for ReadOnly {}
impl sealed::Sealed for Writable {}

impl Access for ReadOnly {
    const WRITABLE: bool = false;
}

impl Access for Writable {
    const WRITABLE: bool = true;
}

/// A page of any file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct PageKey {
    /// See [`file_id`].
    pub(crate) file: u64,
    pub(crate) block: u64,
}

/// A file's id. The low half is its base in the translation array. The high half is a serial
/// number and its access, so that not even an id from another pool can reach a writable page as a
/// read-only one.
pub(crate) fn file_id<A: Access>(serial: u32, base: u32) -> u64 {
    u64::from(serial) << 33 | u64::from(A::WRITABLE) << 32 | u64::from(base)
}

/// The serial number in a file's id.
pub(crate) fn serial_of(file: u64) -> u32 {
    (file >> 33) as u32
}

/// Names a page, without holding it or its file. Made by [`File::page`](crate::File::page).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PageId<A = ReadOnly> {
    pub(crate) key: PageKey,
    access: PhantomData<A>,
}

impl<A: Access> PageId<A> {
    #[inline]
    pub(crate) fn new(key: PageKey) -> Self {
        Self { key, access: PhantomData }
    }

    /// The page's number in its file, from zero.
    #[inline]
    pub fn block(self) -> u64 {
        self.key.block
    }

    /// Another page of the same file.
    #[inline]
    #[must_use]
    pub fn with_block(self, block: u64) -> Self {
        Self::new(PageKey { block, ..self.key })
    }
}

/// By file, in no particular order of files, and then by block.
impl<A: Access> Ord for PageId<A> {
    #[inline]
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.key.cmp(&other.key)
    }
}

impl<A: Access> PartialOrd for PageId<A> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl<A> fmt::Debug for PageId<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "block {} of file {:x}", self.key.block, self.key.file)
    }
}
