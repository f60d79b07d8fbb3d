//! Getting changed pages to their stores.
//!
//! 1. A page is copied while no exclusive latch is held, and the copy is what the hooks see and the
//!    store gets. Writers wait for the copy only, never for the store.
//! 2. A page has one write in flight at most, so writes cannot overtake each other.
//! 3. From the copy until the completion the page stays cached. If anything goes wrong in between,
//!    it is dirty again.
//! 4. Eviction writes steal pages only.

mod clean;
mod flush;
mod round;
mod staging;
mod writer;

pub(crate) use self::{
    clean::Cleaner,
    flush::{Latched, flush_blocks, flush_file},
    writer::Writer,
};
