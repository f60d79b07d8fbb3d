//! The SQLite that we run in: the one that the program is linked with, or the one that loaded us.

use std::{
    ffi::{CString, c_char, c_int},
    panic::{self, AssertUnwindSafe},
};

use libsqlite3_sys::{self as sys, SQLITE_OK, sqlite3_mutex, sqlite3_vfs};

use crate::failure::Failure;

/// The functions of one SQLite, which stay valid for as long as the process runs.
#[derive(Clone, Copy)]
pub(crate) struct Host {
    pub(super) vfs_find: unsafe extern "C" fn(*const c_char) -> *mut sqlite3_vfs,
    pub(super) vfs_register: unsafe extern "C" fn(*mut sqlite3_vfs, c_int) -> c_int,
    pub(super) uri_parameter: unsafe extern "C" fn(*const c_char, *const c_char) -> *const c_char,
    pub(super) uri_boolean: unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int,
    pub(super) mprintf: unsafe extern "C" fn(*const c_char, ...) -> *mut c_char,
    pub(super) log: unsafe extern "C" fn(c_int, *const c_char, ...),
    /// `None` if it was built without threads.
    pub(super) mutexes: Option<Mutexes>,
}

#[derive(Clone, Copy)]
pub(super) struct Mutexes {
    pub(super) alloc: unsafe extern "C" fn(c_int) -> *mut sqlite3_mutex,
    pub(super) enter: unsafe extern "C" fn(*mut sqlite3_mutex),
    pub(super) leave: unsafe extern "C" fn(*mut sqlite3_mutex),
}

/// `text` as far as its first zero.
pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

impl Host {
    /// The extension never calls this, so the linker leaves that SQLite out of it.
    pub(crate) fn linked() -> Self {
        Self {
            vfs_find: sys::sqlite3_vfs_find,
            vfs_register: sys::sqlite3_vfs_register,
            uri_parameter: sys::sqlite3_uri_parameter,
            uri_boolean: sys::sqlite3_uri_boolean,
            mprintf: sys::sqlite3_mprintf,
            log: sys::sqlite3_log,
            mutexes: Some(Mutexes {
                alloc: sys::sqlite3_mutex_alloc,
                enter: sys::sqlite3_mutex_enter,
                leave: sys::sqlite3_mutex_leave,
            }),
        }
    }

    /// Runs `work` for SQLite, and gives its result code, which is `if_panicked` after a panic.
    #[inline]
    pub(super) fn catch(
        &self,
        if_panicked: c_int,
        work: impl FnOnce() -> Result<(), Failure>,
    ) -> c_int {
        match panic::catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(())) => SQLITE_OK,
            Ok(Err(failure)) => self.report(&failure),
            Err(payload) => {
                // Dropping it could panic again.
                std::mem::forget(payload);
                self.report(&Failure::new(if_panicked, "the VFS has panicked"))
            }
        }
    }

    #[cold]
    fn report(&self, failure: &Failure) -> c_int {
        if let Some(why) = &failure.why {
            failure.remember();
            // SAFETY: the format takes one string, which outlives the call.
            unsafe { (self.log)(failure.code, c"foreread: %s".as_ptr(), c_string(why).as_ptr()) };
        }
        failure.code
    }

    /// A copy of `text` that SQLite will free, or null if it has no memory.
    pub(super) fn give(&self, text: &str) -> *mut c_char {
        // SAFETY: the format takes one string, which outlives the call.
        unsafe { (self.mprintf)(c"%s".as_ptr(), c_string(text).as_ptr()) }
    }

    /// Runs `work`, which must not call SQLite, under the mutex that its VFS `unix` takes between
    /// opening a file and first locking it.
    pub(crate) fn while_no_file_opens(&self, work: impl FnOnce()) {
        let Some(Mutexes { alloc, enter, leave }) = self.mutexes else { return work() };
        // SAFETY: a static mutex is never freed, and SQLite does not hold this one while it calls
        // another VFS. This thread leaves it again, whatever `work` does.
        let outcome = unsafe {
            let mutex = alloc(sys::SQLITE_MUTEX_STATIC_VFS1);
            enter(mutex);
            let outcome = panic::catch_unwind(AssertUnwindSafe(work));
            leave(mutex);
            outcome
        };
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
    }
}
