//! The boundary with SQLite's C. All of this crate's `unsafe` code is here.
//!
//! It leans on what SQLite promises a VFS:
//!
//! 1. A file's memory has the size that the VFS asked for, and stays in place until `xClose`.
//! 2. Calls on one file come one at a time, and only between `xOpen` and `xClose`.
//! 3. Pointers in arguments are valid for the call, and a database's name until `xClose`.
//!
//! In return no panic unwinds into SQLite: each call that runs our own code goes through
//! [`Host::catch`].

mod extension;
mod host;
mod methods;
mod open;
mod stock;

pub(crate) use self::{
    host::Host,
    open::register,
    stock::{StockFile, WalIndex},
};
