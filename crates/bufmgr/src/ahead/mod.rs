//! What the `read_stream` crate is built from. It is not part of the API, and changes with that crate.
//!
//! A stream drives a [`Cursor`]: it starts reads, hears when they finish, and pins one page at a time. Pages that are read ahead
//! are not pinned. Eviction passes over them once, and takes them if it must, so a stream that
//! stalls holds nobody up.

mod cursor;
mod preview;
mod reads;
mod share;

pub(crate) use self::share::Budget;
pub use self::{
    cursor::{Cursor, Fetched, LentPage},
    preview::{Guess, Preview},
    reads::{Issued, Kept, Reads, Reuse, engine_depth, keep_if_cached, longest_read},
};
pub use crate::io::{FinishedRead, Obstacle, Waiter, unwrap_ready};
