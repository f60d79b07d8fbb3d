//! The least that a pin can be: an array entry, and a shared count raised and lowered.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::AcqRel};

use anyhow::Result;

use super::slots::{Slot, slots};
use crate::data::{PAGE, probe};

/// The first pages of a file, on huge pages. It has no keys, no eviction and no record of pins.
pub struct Bare {
    frame_of: Vec<u32>,
    pins: Vec<AtomicU64>,
    memory: Slot,
}

impl Bare {
    /// Loads `pages` pages.
    pub fn load(path: &Path, pages: u64) -> Result<Bare> {
        let mut memory = slots(1, pages as usize * PAGE)?.remove(0);
        File::open(path)?.read_exact(&mut memory)?;
        let pins = (0..pages).map(|_| AtomicU64::new(0)).collect();
        Ok(Bare { frame_of: (0..pages as u32).collect(), pins, memory })
    }

    /// Pins, probes and releases each of `blocks`.
    pub fn read(&self, blocks: &[u64]) -> u64 {
        let read = |&block: &u64| {
            let frame = self.frame_of[block as usize] as usize;
            self.pins[frame].fetch_add(1, AcqRel);
            let byte = probe(&self.memory[frame * PAGE..]);
            self.pins[frame].fetch_sub(1, AcqRel);
            byte
        };
        blocks.iter().map(read).sum()
    }
}
