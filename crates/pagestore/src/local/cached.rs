//! Reads that the kernel can answer from memory.
//!
//! Such a read is a copy, and a short one takes less time than passing it to another core. So it is
//! tried on the thread that submits it, with a call that cannot wait. A try that fails starts the
//! device's read outside any batch, which is dear, so the next reads of the file are not tried.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pageio::{Buffer, Completion, Operation, Request};

/// Copying more than this takes longer than a hand-off, so another core had better do it.
const LONGEST_BYTES: usize = 64 << 10;
/// A failed try costs about two reads in a batch. With this many after it, a cold file loses 3%.
const UNTRIED_AFTER_FAILURE: u32 = 64;

/// The tries of one file.
#[derive(Default)]
pub(super) struct CachedReads {
    /// How many reads are still to go untried. It is only advice, so Relaxed, and may lose counts.
    untried: AtomicU32,
}

impl CachedReads {
    /// Carries out `request` if that is quicker than handing it over, or else gives it back.
    pub(super) fn try_run(&self, request: Request) -> Result<Completion, Request> {
        let bytes = request.buffer().map_or(0, Buffer::len);
        if request.operation() != Operation::Read || bytes > LONGEST_BYTES {
            return Err(request);
        }
        if let Some(fewer) = self.untried.load(Relaxed).checked_sub(1) {
            self.untried.store(fewer, Relaxed);
            return Err(request);
        }
        request.run_if_cached().inspect_err(|_| self.untried.store(UNTRIED_AFTER_FAILURE, Relaxed))
    }
}
