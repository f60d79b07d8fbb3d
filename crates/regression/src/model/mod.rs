//! Models of PostgreSQL's read-ahead policies, to time beside ours, and what they read from.

mod disk;
mod policy;

pub use disk::{Disk, Ticket, Timing, channel_time};
pub use policy::Policy;
