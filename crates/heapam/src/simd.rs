//! Steering the compiler: the run-time choice of vector width, and cold paths.
#![allow(unsafe_code)]

/// Runs `work`, compiled for the widest vectors that this CPU has. Mark the closure and what it
/// calls `#[inline(always)]`: only inlined code is compiled a second time.
#[inline(always)]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the function needs AVX2 and nothing else, and the CPU has just reported it.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// Tells the compiler to lay out the calling path apart from the hot one.
#[cold]
#[inline]
pub(crate) fn rarely() {}
