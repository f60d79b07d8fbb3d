//! Stores and the scheduler, through the public API.

mod local;
mod stores;
