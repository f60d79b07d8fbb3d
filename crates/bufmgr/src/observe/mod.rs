//! Who did what, and who waited for what: the counts behind [`Pool::totals`](crate::Pool::totals),
//! and what a recorder of `tracing` events needs beside them.

// A hit may write no line that another client writes. So each client counts in an account of its
// own, and `Pool::totals` adds the accounts up. Nothing here orders other memory, so every
// atomic is Relaxed and loom need not see the locks.

pub(crate) mod account;
mod hooks;
mod label;
mod ledger;
mod meter;
mod observer;
mod registry;
mod stall;
mod writes;

pub(crate) use self::{
    account::Account, meter::Meter, observer::Observer, stall::LatchTimer, writes::WriteTimer,
};
pub use self::{
    account::{Activity, Waits},
    label::Label,
    registry::{OpenClient, open_clients, restate},
    stall::Cause,
};
