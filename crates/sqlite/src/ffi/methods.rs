//! What SQLite calls on an open database.
//!
//! Reads go to the [`Reader`]. Locks go to SQLite's own file, and the reader hears of each one after
//! it is taken and before it is released. An object is immutable, so SQLite never locks it.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ops::Range,
    slice,
};

use libsqlite3_sys::*;

use super::{
    StockFile, WalIndex,
    open::Registered,
    stock::{call, check},
};
use crate::{
    local::{self, LockChange},
    reader::{Reader, Storage},
};

/// The slots of the WAL index that readers lock, one for each read mark.
const READ_MARKS: Range<c_int> = 3..8;

/// The start of a database's `sqlite3_file`. A local one's own follows.
#[repr(C)]
pub(super) struct Handle {
    pub(super) file: sqlite3_file,
    pub(super) registered: &'static Registered,
    pub(super) reader: Box<Reader>,
}

impl Handle {
    /// # Safety
    /// `file` must be the first argument of one of [`METHODS`], which this may not outlive.
    unsafe fn of<'a>(file: *mut sqlite3_file) -> &'a mut Self {
        // SAFETY: `open` wrote a handle there, and promise 2 makes this the only reference.
        unsafe { &mut *file.cast() }
    }

    /// Lets SQLite's own file answer. An object has none, and gives `otherwise`.
    fn pass_on<T>(&self, otherwise: T, call: impl FnOnce(&StockFile) -> Option<T>) -> T {
        self.reader.local().and_then(|local| call(&local.stock)).unwrap_or(otherwise)
    }

    fn note(&mut self, change: LockChange) -> c_int {
        self.registered.host.catch(SQLITE_IOERR_LOCK, || {
            self.reader.note_lock(change);
            Ok(())
        })
    }
}

/// Version 2 has no `xFetch`, so SQLite maps no page behind our back.
pub(super) static METHODS: sqlite3_io_methods = sqlite3_io_methods {
    iVersion: 2,
    xClose: Some(close),
    xRead: Some(read),
    xWrite: Some(write),
    xTruncate: Some(truncate),
    xSync: Some(sync),
    xFileSize: Some(file_size),
    xLock: Some(lock),
    xUnlock: Some(unlock),
    xCheckReservedLock: Some(check_reserved_lock),
    xFileControl: Some(file_control),
    xSectorSize: Some(sector_size),
    xDeviceCharacteristics: Some(device_characteristics),
    xShmMap: Some(shm_map),
    xShmLock: Some(shm_lock),
    xShmBarrier: Some(shm_barrier),
    xShmUnmap: Some(shm_unmap),
    xFetch: None,
    xUnfetch: None,
};

unsafe extern "C" fn close(file: *mut sqlite3_file) -> c_int {
    // SAFETY: `open` wrote a handle there, and SQLite does not use it again.
    let Handle { registered, reader, .. } = unsafe { file.cast::<Handle>().read() };
    registered.host.catch(SQLITE_IOERR_CLOSE, || {
        drop(reader);
        local::close_idle(&registered.host);
        Ok(())
    })
}

unsafe extern "C" fn read(
    file: *mut sqlite3_file,
    buffer: *mut c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    let (Ok(length), Ok(offset)) = (length.try_into(), offset.try_into()) else {
        return SQLITE_IOERR_READ;
    };
    // SAFETY: SQLite lends that many bytes for the call. They may be fresh from `malloc`, so they
    // are cleared before Rust sees them. That also keeps their page faults out of a read's time.
    let (handle, buffer) = unsafe {
        buffer.write_bytes(0, length);
        (Handle::of(file), slice::from_raw_parts_mut(buffer.cast(), length))
    };
    handle.registered.host.catch(SQLITE_IOERR_READ, || handle.reader.read(buffer, offset))
}

extern "C" fn write(_: *mut sqlite3_file, _: *const c_void, _: c_int, _: i64) -> c_int {
    SQLITE_READONLY
}

extern "C" fn truncate(_: *mut sqlite3_file, _: i64) -> c_int {
    SQLITE_READONLY
}

extern "C" fn sync(_: *mut sqlite3_file, _: c_int) -> c_int {
    SQLITE_READONLY
}

unsafe extern "C" fn file_size(file: *mut sqlite3_file, size: *mut i64) -> c_int {
    // SAFETY: the arguments are SQLite's.
    unsafe {
        match &Handle::of(file).reader.storage {
            Storage::Local(it) => call!(it.stock, xFileSize, size).unwrap_or(SQLITE_IOERR_FSTAT),
            #[cfg(feature = "urls")]
            Storage::Remote(remote) => {
                *size = remote.file().byte_count().cast_signed();
                SQLITE_OK
            }
        }
    }
}

unsafe extern "C" fn lock(file: *mut sqlite3_file, level: c_int) -> c_int {
    // SAFETY: the arguments are SQLite's.
    unsafe {
        let handle = Handle::of(file);
        match handle.pass_on(SQLITE_OK, |stock| call!(stock, xLock, level)) {
            SQLITE_OK => handle.note(LockChange::TookShared),
            code => code,
        }
    }
}

unsafe extern "C" fn unlock(file: *mut sqlite3_file, level: c_int) -> c_int {
    // SAFETY: the arguments are SQLite's.
    unsafe {
        let handle = Handle::of(file);
        if level == SQLITE_LOCK_NONE
            && let Err(code) = check(handle.note(LockChange::ReleasesShared))
        {
            return code;
        }
        handle.pass_on(SQLITE_OK, |stock| call!(stock, xUnlock, level))
    }
}

unsafe extern "C" fn check_reserved_lock(file: *mut sqlite3_file, answer: *mut c_int) -> c_int {
    // SAFETY: the arguments are SQLite's.
    unsafe {
        *answer = 0;
        Handle::of(file).pass_on(SQLITE_OK, |stock| call!(stock, xCheckReservedLock, answer))
    }
}

unsafe extern "C" fn file_control(
    file: *mut sqlite3_file,
    operation: c_int,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the arguments are SQLite's. `MMAP_SIZE` passes a place for a 64-bit integer. The other
    // two operations that we answer pass a place for a string, and a pragma's name follows that.
    unsafe {
        let (handle, strings) = (Handle::of(file), argument.cast::<*mut c_char>());
        let Registered { host, vfs, .. } = handle.registered;
        let is_named =
            |name: &[u8]| CStr::from_ptr(*strings.add(1)).to_bytes().eq_ignore_ascii_case(name);
        let answer: &dyn ToString = match operation {
            SQLITE_FCNTL_VFSNAME => &vfs.name,
            SQLITE_FCNTL_PRAGMA if is_named(b"foreread_stats") => &handle.reader.counts,
            // Nothing is mapped. Without an answer, `PRAGMA mmap_size` would give no row at all.
            SQLITE_FCNTL_MMAP_SIZE => {
                argument.cast::<i64>().write(0);
                return SQLITE_OK;
            }
            _ => {
                let pass = |stock: &StockFile| call!(stock, xFileControl, operation, argument);
                return handle.pass_on(SQLITE_NOTFOUND, pass);
            }
        };
        host.catch(SQLITE_ERROR, || {
            *strings = host.give(&answer.to_string());
            Ok(())
        })
    }
}

unsafe extern "C" fn sector_size(file: *mut sqlite3_file) -> c_int {
    // SAFETY: the argument is SQLite's.
    unsafe { Handle::of(file).pass_on(4096, |stock| call!(stock, xSectorSize)) }
}

unsafe extern "C" fn device_characteristics(file: *mut sqlite3_file) -> c_int {
    // SAFETY: the argument is SQLite's.
    unsafe {
        Handle::of(file).pass_on(SQLITE_IOCAP_IMMUTABLE, |it| call!(it, xDeviceCharacteristics))
    }
}

unsafe extern "C" fn shm_map(
    file: *mut sqlite3_file,
    region: c_int,
    length: c_int,
    extends: c_int,
    address: *mut *mut c_void,
) -> c_int {
    // SAFETY: the arguments are SQLite's. A region stays mapped until `shm_unmap`, which has the
    // reader drop it first.
    unsafe {
        let handle = Handle::of(file);
        let map = |stock: &StockFile| call!(stock, xShmMap, region, length, extends, address);
        let code = handle.pass_on(SQLITE_IOERR_SHMMAP, map);
        if region == 0 {
            let is_mapped = matches!(code, SQLITE_OK | SQLITE_READONLY);
            let index = is_mapped.then(|| WalIndex::new(*address)).flatten();
            return check(handle.note(LockChange::MappedWalIndex(index))).err().unwrap_or(code);
        }
        code
    }
}

unsafe extern "C" fn shm_lock(
    file: *mut sqlite3_file,
    slot: c_int,
    slots: c_int,
    flags: c_int,
) -> c_int {
    let is_read_mark = |action| READ_MARKS.contains(&slot) && flags == action | SQLITE_SHM_SHARED;
    // SAFETY: the arguments are SQLite's.
    unsafe {
        let handle = Handle::of(file);
        if is_read_mark(SQLITE_SHM_UNLOCK)
            && let Err(code) = check(handle.note(LockChange::ReleasesReadMark))
        {
            return code;
        }
        match handle.pass_on(SQLITE_IOERR_SHMLOCK, |it| call!(it, xShmLock, slot, slots, flags)) {
            SQLITE_OK if is_read_mark(SQLITE_SHM_LOCK) => handle.note(LockChange::TookReadMark),
            code => code,
        }
    }
}

unsafe extern "C" fn shm_barrier(file: *mut sqlite3_file) {
    // SAFETY: the argument is SQLite's.
    unsafe { Handle::of(file).pass_on((), |stock| call!(stock, xShmBarrier)) }
}

unsafe extern "C" fn shm_unmap(file: *mut sqlite3_file, deletes: c_int) -> c_int {
    // SAFETY: the arguments are SQLite's.
    unsafe {
        let handle = Handle::of(file);
        match handle.note(LockChange::UnmapsWalIndex) {
            SQLITE_OK => handle.pass_on(SQLITE_OK, |stock| call!(stock, xShmUnmap, deletes)),
            code => code,
        }
    }
}
