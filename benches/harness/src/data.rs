//! Where data is kept, and readying the machine for a run.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memmap2::{Advice, MmapMut};

/// `FOREREAD_BENCH_DIR`, or else `target/bench-data`. Its disk is the one that is measured.
pub fn directory() -> Result<PathBuf> {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/bench-data");
    let path = std::env::var_os("FOREREAD_BENCH_DIR").map_or_else(default, PathBuf::from);
    fs::create_dir_all(&path).with_context(|| format!("creating {}", path.display()))?;
    Ok(path.canonicalize()?)
}

/// Touches `mib` mebibytes of memory and frees them, ahead of a run that faults in as much.
///
/// A virtual machine may hand its free memory back to the host, and a first touch then costs many
/// times the kernel's own page fault. Which run pays for that is chance.
pub fn wake_free_memory(mib: usize) -> Result<()> {
    let mut memory = MmapMut::map_anon(mib << 20)?;
    memory.advise(Advice::HugePage)?;
    memory.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
    std::hint::black_box(&memory);
    Ok(())
}
