//! Tests of `btree` through its public API, against sorted lists.

mod damage;
mod lookups;
mod ranges;
mod rig;
mod tables;
mod tasks;
