//! Why a call failed. SQLite takes only a code from a VFS, so the words go another way.

use std::{cell::RefCell, ffi::c_int};

use libsqlite3_sys::SQLITE_CANTOPEN;

thread_local! {
    static LAST: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Why the VFS last refused to open a database, or failed to read an object, on this thread.
///
/// SQLite itself says only "unable to open database file" or "disk I/O error". The same words go
/// to its error log.
pub fn last_error() -> Option<String> {
    LAST.try_with(|last| last.borrow().clone()).ok().flatten()
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) code: c_int,
    /// `None` if SQLite knows as much already.
    pub(crate) why: Option<String>,
}

impl Failure {
    pub(crate) fn new(code: c_int, why: impl ToString) -> Self {
        Self { code, why: Some(why.to_string()) }
    }

    pub(crate) fn cannot_open(why: impl ToString) -> Self {
        Self::new(SQLITE_CANTOPEN, why)
    }

    /// Keeps its words for [`last_error`].
    pub(crate) fn remember(&self) {
        // A thread that is ending has nobody left to ask.
        let _ = LAST.try_with(|last| last.replace(self.why.clone()));
    }
}

impl From<c_int> for Failure {
    fn from(code: c_int) -> Self {
        Self { code, why: None }
    }
}
