//! Tests of `qdepth` through its public API.

mod browser;
mod engine;
mod exports;
mod files;
mod perfetto;
mod scripted;
mod sweeps;
mod timing;
mod version_1;
