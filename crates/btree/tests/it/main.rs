//! Tests of `btree` through its public API, against sorted lists.

mod damage;
mod ranges;
mod rig;
mod tables;
