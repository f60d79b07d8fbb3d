//! The stores that are open in a pool: their options, their lengths, and which pages are dirty.

mod open_file;
mod options;
mod outgoing;
mod padded;
mod stored;
mod table;

pub use self::options::{FileOptions, WritePolicy};
pub(crate) use self::{
    open_file::{HookScope, OpenFile},
    outgoing::Outgoing,
    stored::StoredFile,
    table::{Files, random},
};
