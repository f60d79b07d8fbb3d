//! Pinning a page, cached or not, and reaching its bytes.

mod anchors;
mod fetch;
mod guards;
mod latching;
mod owned;
mod pinned;
mod preview;
mod reentry;
mod starved;

pub(crate) use self::{
    anchors::Anchors,
    fetch::{Fetch, Fill, Step},
    guards::{latch_by_value, sealed},
    owned::fetch_if_cached,
};
pub use self::{
    guards::{PagePin, ReadGuard, ReadLatched, Upgrade, WriteGuard, WriteLatched},
    owned::OwnedPage,
    pinned::Pinned,
    preview::{Guess, Preview},
};
