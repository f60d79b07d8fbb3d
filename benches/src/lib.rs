//! Benchmarks of Foreread beside its peers.
