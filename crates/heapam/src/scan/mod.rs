//! Sequential, index, index-only and bitmap scans.

pub(crate) mod bitmap;
pub(crate) mod direction;
pub(crate) mod index;
mod indexable;
pub(crate) mod list;
mod map_reader;
pub(crate) mod options;
pub(crate) mod pages;
pub(crate) mod prefetch;
pub(crate) mod rows;
mod run_copy;
mod runs;
pub(crate) mod sequential;
pub(crate) mod source;
mod walk;
mod window;

use std::any::Any;

use bufmgr::{Access, Pinned, ReadOnly};

/// A page's bytes, if they may be lent without a latch. Decided at compile time.
#[inline(always)]
fn unlatched<A: Access>(page: &Pinned<A>) -> Option<&[u8]> {
    (page as &dyn Any).downcast_ref::<Pinned<ReadOnly>>().map(|page| &**page)
}
