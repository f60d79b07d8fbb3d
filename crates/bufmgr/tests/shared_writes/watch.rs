//! Sees every write that a piece of code makes outside the stacks, with no help from that code.
//!
//! All other writable memory is made read-only. A write then faults, and the handler notes it,
//! allows it, and has the processor trap after that one instruction to protect the page again.
#![allow(unsafe_code)]

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    ops::Range,
    ptr,
};

use libc::{PROT_READ, PROT_WRITE, REG_EFL, REG_RIP, c_int, c_void, siginfo_t, ucontext_t};

const PAGE: usize = 4096;
const LINE: usize = 64;
const TRAP_FLAG: i64 = 0x100;
const MOST_WRITES: usize = 256;

/// What the code wrote.
pub struct Writes {
    /// The cache lines, by address.
    pub lines: BTreeSet<usize>,
    /// How many were atomic read-modify-writes. Taking a lock is at least one.
    pub atomics: usize,
}

// The C library keeps a spawned thread's own variables in the mapping of its stack.
thread_local! {
    static SEEN: RefCell<[(usize, bool); MOST_WRITES]> = const { RefCell::new([(0, false); MOST_WRITES]) };
    static COUNT: Cell<usize> = const { Cell::new(0) };
    /// How many of those have had their pages protected again.
    static STEPPED: Cell<usize> = const { Cell::new(0) };
}

fn protect(range: Range<usize>, protection: c_int) {
    // SAFETY: it changes only whether a write faults, and the handler makes up for that.
    unsafe { libc::mprotect(ptr::without_provenance_mut(range.start), range.len(), protection) };
}

fn page_around(address: usize) -> Range<usize> {
    address / PAGE * PAGE..(address / PAGE + 1) * PAGE
}

/// Whether the instruction has a lock prefix, or is an exchange, which needs none.
fn is_atomic(code: [u8; 4]) -> bool {
    let is_other_prefix = |byte: &u8| matches!(byte, 0x40..=0x4f | 0x66);
    matches!(code.into_iter().find(|byte| !is_other_prefix(byte)), Some(0xf0 | 0x86 | 0x87))
}

extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes these to a handler with `SA_SIGINFO`.
    let (address, registers) = unsafe {
        ((*info).si_addr().addr(), &mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs)
    };
    if signal == libc::SIGSEGV {
        // SAFETY: it is the code that was running.
        let code = unsafe { *ptr::with_exposed_provenance(registers[REG_RIP as usize] as usize) };
        let index = COUNT.replace(COUNT.get() + 1);
        SEEN.with_borrow_mut(|seen| seen[index] = (address, is_atomic(code)));
        protect(page_around(address), PROT_READ | PROT_WRITE);
        registers[REG_EFL as usize] |= TRAP_FLAG;
    } else {
        for index in STEPPED.replace(COUNT.get())..COUNT.get() {
            protect(page_around(SEEN.with_borrow(|seen| seen[index].0)), PROT_READ);
        }
        registers[REG_EFL as usize] &= !TRAP_FLAG;
    }
}

/// Runs `work`. Every other thread must be asleep, or write to nothing but the mappings that hold
/// `stacks`, which include the caller's.
pub fn watch(stacks: &[usize], work: impl FnOnce()) -> Writes {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let parse = |line: &str| {
        let (start, rest) = line.split_once('-')?;
        let (end, _) = rest.split_once(" rw-p ").filter(|_| !line.ends_with("[stack]"))?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    let is_no_stack = |range: &Range<usize>| !stacks.iter().any(|it| range.contains(it));
    let ranges: Vec<_> = maps.lines().filter_map(parse).filter(is_no_stack).collect();
    for signal in [libc::SIGSEGV, libc::SIGTRAP] {
        // SAFETY: zeroes are a valid action, and the handler has the form that its flag says.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO;
            assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
        }
    }
    COUNT.set(0);
    STEPPED.set(0);
    ranges.iter().for_each(|range| protect(range.clone(), PROT_READ));
    work();
    ranges.iter().for_each(|range| protect(range.clone(), PROT_READ | PROT_WRITE));
    let seen = SEEN.with_borrow(|seen| seen[..COUNT.get()].to_vec());
    Writes {
        lines: seen.iter().map(|(address, _)| address / LINE * LINE).collect(),
        atomics: seen.iter().filter(|(_, is_atomic)| *is_atomic).count(),
    }
}
