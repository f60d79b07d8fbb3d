//! Getting changed pages to their stores.
//!
//! 1. A page is copied while no exclusive latch is held, and the copy, its *image*, is what the
//!    hooks see and the store gets. Writers wait for the copy only, never for the store.
//! 2. A page has one write in flight at most, so writes cannot overtake each other.
//! 3. From the copy until the completion the page stays cached. If anything goes wrong in between,
//!    it is dirty again.
//! 4. Eviction writes steal pages only, and does so in the background.

mod clean;
mod flush;
mod round;
mod setbacks;
mod staging;
mod sync;
mod turn;
mod writer;

pub(crate) use self::{
    clean::{Cleaner, Demand},
    flush::{Latched, flush_blocks, flush_file, flush_files},
    sync::sync_files,
    writer::Writer,
};
