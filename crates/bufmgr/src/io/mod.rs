//! Requests in flight, and waiting for them.
//!
//! The pool owns every request. Whoever needs one to finish collects it, for everybody, so nothing
//! depends on the thread, stream or future that issued it.

mod background;
mod parking;
mod read;
mod requests;
mod starved;
mod wait;

pub use self::{
    parking::Obstacle,
    read::FinishedRead,
    wait::{Waiter, unwrap_ready},
};
pub(crate) use self::{
    parking::{Cause, Parking},
    read::{Mailbox, Staged},
    requests::{Batch, Operation, Requests},
};
