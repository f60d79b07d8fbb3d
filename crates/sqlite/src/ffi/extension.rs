//! The entry point of the loadable extension.
//!
//! An extension must call the SQLite that loaded it, through a table of functions. `libsqlite3-sys`
//! can do that only with a cargo feature that turns off linking for every crate in the build. So the
//! few entries that we need are taken by their places, which SQLite never changes.

use std::{
    ffi::{c_char, c_int, c_void},
    mem::transmute,
    ptr,
};

use libsqlite3_sys::{
    SQLITE_ERROR, SQLITE_OK, SQLITE_OK_LOAD_PERMANENTLY, SQLITE_TRANSIENT, SQLITE_UTF8, sqlite3,
    sqlite3_context, sqlite3_destructor_type, sqlite3_value,
};

use super::host::{Host, Mutexes, c_string};
use crate::{failure::Failure, last_error, vfs::register_with};

type Function = unsafe extern "C" fn(*mut sqlite3_context, c_int, *mut *mut sqlite3_value);
type CreateFunction = unsafe extern "C" fn(
    *mut sqlite3,
    *const c_char,
    c_int,
    c_int,
    *mut c_void,
    Option<Function>,
    *const c_void,
    *const c_void,
) -> c_int;
type ResultText =
    unsafe extern "C" fn(*mut sqlite3_context, *const c_char, c_int, sqlite3_destructor_type);

/// `sqlite3_api_routines`, of `sqlite3ext.h`. An entry is null if its SQLite lacks the function.
type Table = *const Option<unsafe extern "C" fn()>;

/// It is set before any SQL can call for it.
static RESULT_TEXT: std::sync::OnceLock<ResultText> = std::sync::OnceLock::new();

/// # Safety
/// `table` must be that of SQLite 3.8.7 or later, which has all these entries.
#[expect(clippy::missing_transmute_annotations, reason = "each field states its function's type")]
unsafe fn entries_of(table: Table) -> Option<(Host, CreateFunction, ResultText)> {
    // SAFETY: these are the places and types that `sqlite3ext.h` gives.
    unsafe {
        let entry = |place| table.add(place).read();
        let mutexes = || {
            let [alloc, enter, leave] = [entry(130)?, entry(131)?, entry(133)?];
            Some(Mutexes {
                alloc: transmute(alloc),
                enter: transmute(enter),
                leave: transmute(leave),
            })
        };
        let host = Host {
            mprintf: transmute(entry(69)?),
            vfs_find: transmute(entry(141)?),
            vfs_register: transmute(entry(142)?),
            log: transmute(entry(167)?),
            uri_boolean: transmute(entry(187)?),
            uri_parameter: transmute(entry(189)?),
            mutexes: mutexes(),
        };
        Some((host, transmute(entry(45)?), transmute(entry(85)?)))
    }
}

/// The SQL function `foreread_last_error()`.
unsafe extern "C" fn last_error_in_sql(
    context: *mut sqlite3_context,
    _: c_int,
    _: *mut *mut sqlite3_value,
) {
    if let Some((result_text, why)) = RESULT_TEXT.get().zip(last_error()) {
        // SAFETY: the context is this call's, and SQLite copies the string.
        unsafe { result_text(context, c_string(&why).as_ptr(), -1, SQLITE_TRANSIENT()) };
    }
}

/// SQLite makes this name from the library's.
#[unsafe(no_mangle)]
unsafe extern "C" fn sqlite3_forereadsqlite_init(
    connection: *mut sqlite3,
    message: *mut *mut c_char,
    table: Table,
) -> c_int {
    // SAFETY: SQLite passes its table.
    let Some((host, create_function, result_text)) = (unsafe { entries_of(table) }) else {
        return SQLITE_ERROR;
    };
    let code = host
        .catch(SQLITE_ERROR, || register_with(host).map_err(|why| Failure::new(SQLITE_ERROR, why)));
    if code != SQLITE_OK {
        // SAFETY: SQLite passes a place for a message, and frees what is put there.
        unsafe { *message = host.give(&last_error().unwrap_or_default()) };
        return code;
    }
    // A second copy of SQLite in the process does without the function, which would answer it
    // through the first copy's code.
    if !ptr::fn_addr_eq(*RESULT_TEXT.get_or_init(|| result_text), result_text) {
        return SQLITE_OK_LOAD_PERMANENTLY;
    }
    let (name, none) = (c"foreread_last_error".as_ptr(), ptr::null_mut());
    // It fails only for want of memory, or if it is there and in use. The VFS is registered either
    // way, so the library must stay loaded.
    // SAFETY: the connection is the one that is loading us, and the function is never unloaded.
    unsafe {
        create_function(connection, name, 0, SQLITE_UTF8, none, Some(last_error_in_sql), none, none)
    };
    SQLITE_OK_LOAD_PERMANENTLY
}
