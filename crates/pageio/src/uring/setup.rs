//! Making a ring, and explaining a refusal.

use crate::Error;
use io_uring::{IoUring, Probe, opcode};
use std::{io, panic, thread};

/// Depths to try in turn. Rings count against the memlock limit; these take from 100 to 8 KiB.
const DEPTHS: [u32; 4] = [4096, 1024, 256, 64];
/// The most entries that one system call submits.
const MAX_BATCH: u32 = 512;
/// The kernel's workers for files, started on demand: as many as the `threads` engine has. The
/// default of four for each processor is too few for a slow FUSE server.
const MAX_WORKERS: u32 = 256;

/// Runs `make` on a thread that then exits. When a ring is closed, the kernel interrupts the thread
/// that made it, and whatever system call that thread is in may fail with EINTR.
pub(crate) fn on_passing_thread<T: Send>(make: impl Fn() -> T + Sync) -> T {
    thread::scope(|scope| match thread::Builder::new().spawn_scoped(scope, &make) {
        Ok(maker) => maker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)),
        Err(_no_thread_to_be_had) => make(),
    })
}

/// The deepest ring that `ring` has the memory for.
pub(crate) fn largest(ring: impl Fn(u32) -> io::Result<IoUring>) -> Result<IoUring, Error> {
    let mut result = ring(DEPTHS[0]);
    for depth in &DEPTHS[1..] {
        if result.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::OutOfMemory) {
            result = ring(*depth);
        }
    }
    result.and_then(probe).map_err(explain)
}

pub(crate) fn ring(depth: u32) -> io::Result<IoUring> {
    let ring = IoUring::builder().dontfork().setup_cqsize(depth).build(depth.min(MAX_BATCH))?;
    // Linux before 5.15 refuses, and keeps its default.
    let _ = ring.submitter().register_iowq_max_workers(&mut [MAX_WORKERS, 0]);
    Ok(ring)
}

/// Checks that the ring has our operations, and that this thread may enter it.
pub(crate) fn probe(ring: IoUring) -> io::Result<IoUring> {
    use opcode::{Fsync, Nop, Read, Readv, Write, Writev};

    let mut probe = Probe::new();
    ring.submitter().register_probe(&mut probe)?;
    let needed = [Nop::CODE, Read::CODE, Readv::CODE, Write::CODE, Writev::CODE, Fsync::CODE];
    if !needed.into_iter().all(|code| probe.is_supported(code)) {
        return Err(io::Error::from_raw_os_error(libc::EOPNOTSUPP));
    }
    ring.submit()?;
    Ok(ring)
}

pub(crate) fn explain(cause: io::Error) -> Error {
    let why = match cause.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => {
            "io_uring is forbidden by a security policy or by kernel.io_uring_disabled"
        }
        Some(libc::ENOSYS) => "this kernel or sandbox has no io_uring",
        Some(libc::ENOMEM) => "an io_uring does not fit in the memlock limit (ulimit -l)",
        Some(libc::EINVAL | libc::EOPNOTSUPP) => "this kernel's io_uring lacks a needed feature",
        _ => "io_uring could not be set up",
    };
    Error::with_context(why, cause)
}
