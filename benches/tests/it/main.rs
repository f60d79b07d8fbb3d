//! Gates on counts and virtual time, and checks of the benchmarks' own machinery.

mod harness;
mod index;
mod models;
mod regression;
