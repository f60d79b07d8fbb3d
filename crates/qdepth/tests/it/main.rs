//! Tests of `qdepth` through its public API.

mod browser;
mod exports;
mod files;
mod scripted;
mod sweeps;
mod timing;
