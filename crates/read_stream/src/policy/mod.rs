//! A stream's decisions. They are pure: counts, times and costs go in, and limits come out.
//!
//! | Question | Answered by |
//! |---|---|
//! | Is it time to start looking ahead? | [`HoldBack`] |
//! | How much may be read that might never be used? | [`Ramp`] |
//! | How far ahead must reads be, for the consumer not to wait? | [`Pace`] |
//! | How far ahead are page ids looked at? | [`Horizon`] |
//! | Which pages share a read? | [`Prices`] |
//!
//! How many reads the device should have is not the stream's to decide, but its scheduler's.

mod cover;
mod hold_back;
mod horizon;
mod pace;
mod ramp;

pub(crate) use self::{
    cover::{Cover, Prices, USUAL_READ_BYTES},
    hold_back::HoldBack,
    horizon::{Horizon, OWN_IDS, margin},
    pace::Pace,
    ramp::{Ending, Ramp},
};
