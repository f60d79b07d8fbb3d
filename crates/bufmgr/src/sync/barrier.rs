//! A memory fence in two unequal halves.
//!
//! Two threads that each store one word and then load the other's need a fence between the two
//! steps, or both can miss. Where one side runs a million times for each run of the other, the
//! rare side can pay for both: Linux's `membarrier` has every running thread of the process fence.

use std::sync::atomic::Ordering::SeqCst;

/// Which system calls a pool may try, if its process is under a seccomp filter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Calls {
    Any,
    /// The program has kept clear of io_uring, perhaps since its filter kills on unusual calls.
    MayBeFatal,
}

#[cfg(all(target_os = "linux", not(loom)))]
mod halves {
    use std::{sync::atomic::compiler_fence, time::Duration};

    use rustix::thread::{MembarrierCommand, membarrier};

    use super::{Calls, SeqCst};

    /// Far longer than a store takes to reach other cores, and at least two ticks of the timer,
    /// each of which is a fence on the core that it interrupts.
    const TIME_FOR_STORES_TO_LAND: Duration = Duration::from_millis(20);

    /// Asks the kernel for the heavy half, and says whether the halves may be used.
    pub(crate) fn prepare(calls: Calls) -> bool {
        (calls == Calls::Any || is_unfiltered())
            && membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
    }

    /// Whether this thread is known to have no seccomp filter. Asking with `prctl` could be fatal too.
    fn is_unfiltered() -> bool {
        std::fs::read("/proc/thread-self/status").is_ok_and(|status| {
            let mut lines = status.split(|&byte| byte == b'\n');
            let mode = lines.find_map(|line| line.strip_prefix(b"Seccomp:"));
            mode.is_none_or(|mode| mode.trim_ascii() == b"0")
        })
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

/// Under loom each thread has a word. The light half updates its thread's, and the heavy half all
/// of them, so whichever comes second sees all that came before the first. As on Linux, a light half
/// orders nothing beside a fence or another light half, so a missing heavy half fails a model.
#[cfg(loom)]
mod halves {
    use std::sync::atomic::{
        AtomicUsize,
        Ordering::{AcqRel, Relaxed},
    };

    use loom::sync::atomic::AtomicU32;

    loom::lazy_static! {
        static ref WORDS: [AtomicU32; loom::MAX_THREADS] = Default::default();
        static ref WORDS_GIVEN: AtomicUsize = AtomicUsize::new(0);
    }

    loom::thread_local! {
        static OWN_WORD: usize = WORDS_GIVEN.fetch_add(1, Relaxed);
    }

    pub(crate) fn prepare(_: super::Calls) -> bool {
        // Loom orders a static's making before each use, so they are made before there is a race.
        let _ = (&*WORDS, &*WORDS_GIVEN);
        true
    }

    pub(crate) fn light() {
        WORDS[OWN_WORD.with(|&index| index)].fetch_add(1, AcqRel);
    }

    pub(crate) fn heavy() {
        WORDS.iter().for_each(|word| _ = word.fetch_add(1, AcqRel));
    }
}

/// Elsewhere both halves are ordinary fences.
#[cfg(not(any(target_os = "linux", loom)))]
mod halves {
    pub(crate) use super::{full as heavy, full as light};

    pub(crate) fn prepare(_: super::Calls) -> bool {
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
