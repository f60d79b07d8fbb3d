//! Hints to the processor.
#![allow(unsafe_code)]

/// Asks the processor to bring the cache line that holds `value` close. Never faults.
#[inline(always)]
pub fn prefetch<T: ?Sized>(value: &T) {
    prefetch_address(std::ptr::from_ref(value).cast());
}

#[inline(always)]
pub(crate) fn prefetch_address(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accesses nothing, whatever the address, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch accesses nothing, whatever the address.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Marks a branch as seldom taken.
#[cold]
#[inline]
pub(crate) fn seldom() {}

/// Loads four bytes that another thread or a device may be writing.
///
/// A Rust load would be a data race. This one is made by the processor alone, and to the compiler
/// it is a source of arbitrary numbers.
///
/// # Safety
/// The four bytes must be mapped.
#[inline(always)]
pub(crate) unsafe fn racy_load(address: *const u8) -> u32 {
    #[allow(unused_assignments, unused_mut, reason = "other processors give no hint")]
    let mut value = 0;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller vouches for the address; the instruction writes only its register.
    unsafe {
        std::arch::asm!("mov {:e}, dword ptr [{}]", lateout(reg) value, in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the caller vouches for the address; the instruction writes only its register.
    unsafe {
        std::arch::asm!("ldr {:w}, [{}]", lateout(reg) value, in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
    value
}
