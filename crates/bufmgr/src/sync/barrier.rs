//! A memory fence in two unequal halves.
//!
//! Two threads that each store one word and then load the other's need a fence between the two
//! steps, or both can miss. Where one side runs a million times for each run of the other, the
//! rare side can pay for both: Linux's `membarrier` has every running thread of the process fence.

use std::sync::atomic::Ordering::SeqCst;

#[cfg(all(target_os = "linux", not(loom)))]
mod halves {
    use std::{sync::atomic::compiler_fence, time::Duration};

    use rustix::thread::{MembarrierCommand, membarrier};

    use super::SeqCst;

    /// Far longer than a store takes to reach other cores, and at least two ticks of the timer,
    /// each of which is a fence on the core that it interrupts.
    const TIME_FOR_STORES_TO_LAND: Duration = Duration::from_millis(20);

    /// Asks the kernel for the heavy half, and says whether the halves may be used.
    pub(crate) fn prepare() -> bool {
        membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
    }

    /// The half that costs nothing.
    #[inline(always)]
    pub(crate) fn light() {
        compiler_fence(SeqCst);
    }

    /// The half that costs a system call, and an interrupt on each core that runs this process.
    pub(crate) fn heavy() {
        super::fence(SeqCst);
        // Only a lack of memory, or a seccomp filter that came after `prepare`, refuses this.
        if membarrier(MembarrierCommand::PrivateExpedited).is_err() {
            std::thread::sleep(TIME_FOR_STORES_TO_LAND);
        }
        super::fence(SeqCst);
    }
}

/// Elsewhere both halves are ordinary fences.
#[cfg(not(all(target_os = "linux", not(loom))))]
mod halves {
    pub(crate) use super::{full as heavy, full as light};

    pub(crate) fn prepare() -> bool {
        true
    }
}

pub(crate) use self::halves::{heavy, light, prepare};
use super::fence;

/// An ordinary fence.
#[inline(always)]
pub(crate) fn full() {
    fence(SeqCst);
}
