//! What a read-ahead policy is built from.
//!
//! The `read_stream` crate is one such policy, and the one to use. A policy drives a [`Cursor`]:
//! it starts reads, hears when they finish, and pins one page at a time. Pages that are read ahead
//! are not pinned. Eviction passes over them once, and takes them if it must, so a policy that
//! stalls holds nobody up.

mod cursor;
mod preview;
mod reads;
mod share;

pub(crate) use self::share::Budget;
pub use self::{
    cursor::{Cursor, Fetched, LentPage},
    preview::{Guess, Preview},
    reads::{Issued, Kept, Reads, Residency, Reuse},
};
pub use crate::io::{FinishedRead, Obstacle, Waiter};
