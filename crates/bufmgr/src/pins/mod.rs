//! Pinning a page, cached or not, and reaching its bytes.

mod fetch;
mod owned;
mod pinned;
mod preview;

pub(crate) use self::fetch::{Fetch, Fill, Step};
pub use self::{
    owned::OwnedPage,
    pinned::{Pinned, ReadGuard, WriteGuard},
    preview::{Guess, Preview},
};
