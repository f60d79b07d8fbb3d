//! A database as SQLite's own VFS, `unix`, has opened it.

use std::{
    ffi::{c_char, c_int, c_void},
    ptr::{self, NonNull},
    sync::atomic::{AtomicU32, Ordering::Acquire, Ordering::Relaxed, fence},
};

use libsqlite3_sys::{
    SQLITE_CANTOPEN, SQLITE_FCNTL_HAS_MOVED, SQLITE_OK, sqlite3_file, sqlite3_io_methods,
    sqlite3_vfs,
};

/// Calls a method of a [`StockFile`]. It is `unsafe` as that method is.
macro_rules! call {
    ($file:expr, $method:ident $(, $argument:expr)*) => {{
        let (methods, file) = $file.parts();
        methods.$method.map(|method| method(file $(, $argument)*))
    }};
}
pub(super) use call;

pub(super) fn check(code: c_int) -> Result<(), c_int> {
    if code == SQLITE_OK { Ok(()) } else { Err(code) }
}

/// Dropping it closes the file, which SQLite puts off while its other connections have locks.
pub(crate) struct StockFile(NonNull<sqlite3_file>);

impl StockFile {
    /// # Safety
    /// `memory` must be what `vfs` needs for a file. It and `name`, which SQLite made, must outlast
    /// the result.
    pub(super) unsafe fn open(
        vfs: *mut sqlite3_vfs,
        name: *const c_char,
        memory: NonNull<sqlite3_file>,
        flags: c_int,
    ) -> Result<Self, c_int> {
        // SAFETY: as the caller promises. A file that has methods must be closed even if its open
        // has failed, which the drop does.
        unsafe {
            memory.write(sqlite3_file { pMethods: ptr::null() });
            let open = (*vfs).xOpen.ok_or(SQLITE_CANTOPEN)?;
            let code = open(vfs, name, memory.as_ptr(), flags, ptr::null_mut());
            let file = (!memory.read().pMethods.is_null()).then(|| Self(memory));
            check(code).and(file.ok_or(SQLITE_CANTOPEN))
        }
    }

    pub(super) fn parts(&self) -> (&sqlite3_io_methods, *mut sqlite3_file) {
        // SAFETY: an open file has methods, which are static.
        (unsafe { &*self.0.read().pMethods }, self.0.as_ptr())
    }

    /// Fails with `SQLITE_IOERR_SHORT_READ` where the file ends, and fills the rest with zeroes.
    pub(crate) fn read(&self, buffer: &mut [u8], offset: u64) -> Result<(), c_int> {
        let (bytes, length) = (buffer.as_mut_ptr().cast(), buffer.len() as c_int);
        // SAFETY: the buffer is at least that long.
        let code = unsafe { call!(self, xRead, bytes, length, offset.cast_signed()) };
        check(code.unwrap_or(libsqlite3_sys::SQLITE_IOERR_READ))
    }

    /// Whether its name no longer leads to it.
    pub(crate) fn has_moved(&self) -> bool {
        let mut has_moved: c_int = 1;
        // SAFETY: this operation takes a pointer to an integer.
        unsafe { call!(self, xFileControl, SQLITE_FCNTL_HAS_MOVED, (&raw mut has_moved).cast()) };
        has_moved != 0
    }
}

impl Drop for StockFile {
    fn drop(&mut self) {
        // SAFETY: it is open, and is not used again. Nothing was written, so nothing can be lost.
        unsafe { call!(self, xClose) };
    }
}

/// The start of the memory that all connections to a database in WAL mode share.
pub(crate) struct WalIndex(NonNull<[AtomicU32; Self::WORDS]>);

impl WalIndex {
    /// Its header's length.
    const WORDS: usize = 34;

    /// # Safety
    /// `region` must be null, or the index's first region and stay mapped while the result lives.
    pub(super) unsafe fn new(region: *mut c_void) -> Option<Self> {
        NonNull::new(region.cast()).map(Self)
    }

    /// Words are read in the order in which they are asked for.
    pub(crate) fn word(&self, position: usize) -> u32 {
        // SAFETY: it is mapped, aligned and 32 KiB long. It may be mapped for reading only, which
        // allows relaxed loads of this size.
        let word = unsafe { self.0.as_ref() }[position].load(Relaxed);
        // Pairs with the barrier that SQLite puts between the two copies of the header.
        fence(Acquire);
        word
    }
}
