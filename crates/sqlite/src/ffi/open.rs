//! The VFS: SQLite's own `unix`, with another way to open databases.

use std::{
    ffi::{CStr, CString, OsStr, c_char, c_int},
    io::{self, ErrorKind},
    os::unix::ffi::OsStrExt,
    ptr::{self, NonNull},
    sync::Mutex,
};

use bufmgr::pageio::PerProcess;
use libsqlite3_sys::{
    SQLITE_CANTOPEN, SQLITE_OPEN_CREATE, SQLITE_OPEN_MAIN_DB, SQLITE_OPEN_READONLY,
    SQLITE_OPEN_READWRITE, sqlite3_file, sqlite3_vfs,
};

use super::{
    Host, StockFile,
    host::c_string,
    methods::{Handle, METHODS},
    stock::check,
};
use crate::{Vfs, lock, parameters::Parameters};

/// What a VFS's `pAppData` points at. It is never freed.
pub(super) struct Registered {
    pub(super) host: Host,
    pub(super) vfs: Vfs,
    stock: *mut sqlite3_vfs,
}

pub(crate) fn register(host: Host, vfs: Vfs) -> io::Result<()> {
    static ONE_AT_A_TIME: PerProcess<Mutex<()>> = PerProcess::new();
    let _alone = lock(ONE_AT_A_TIME.get());
    let name = CString::new(&*vfs.name)?;
    // SAFETY: the name outlives the call.
    let find = |name: &CStr| NonNull::new(unsafe { (host.vfs_find)(name.as_ptr()) });
    if find(&name).is_some() {
        let why = format!("there is a VFS named {} already", vfs.name);
        return Err(io::Error::new(ErrorKind::AlreadyExists, why));
    }
    let stock = find(c"unix").ok_or_else(|| io::Error::other("SQLite has no VFS named unix"))?;
    // SAFETY: `unix` is static and has version 3, with all these fields. Of its methods only
    // `xOpen` looks at the VFS that it is called with, so the others serve ours as they are. `pNext`
    // is left unread, since SQLite may be changing it.
    let ours = unsafe {
        let unix = stock.as_ptr();
        sqlite3_vfs {
            iVersion: 2,
            szOsFile: size_of::<Handle>() as c_int + (*unix).szOsFile,
            pNext: ptr::null_mut(),
            zName: name.into_raw(),
            pAppData: Box::into_raw(Box::new(Registered { host, vfs, stock: unix })).cast(),
            xOpen: Some(open),
            ..*unix
        }
    };
    // SAFETY: it is never freed or moved.
    check(unsafe { (host.vfs_register)(Box::into_raw(Box::new(ours)), 0) })
        .map_err(|code| io::Error::other(format!("SQLite refuses the VFS, with code {code}")))
}

unsafe extern "C" fn open(
    vfs: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    granted: *mut c_int,
) -> c_int {
    // SAFETY: `register` put it there.
    let registered: &'static Registered = unsafe { &*(*vfs).pAppData.cast() };
    let Registered { host, stock, .. } = *registered;
    if name.is_null() || flags & SQLITE_OPEN_MAIN_DB == 0 {
        // SAFETY: logs, journals and temporary files are wholly `unix`'s, and it has room for them.
        let open = |open: unsafe extern "C" fn(_, _, _, _, _) -> _| unsafe {
            open(stock, name, file, flags, granted)
        };
        // SAFETY: `unix` is static.
        return unsafe { (*stock).xOpen }.map_or(SQLITE_CANTOPEN, open);
    }
    // SAFETY: promise 1. A file without methods is not closed.
    unsafe { (*file).pMethods = ptr::null() };
    host.catch(SQLITE_CANTOPEN, || {
        // SAFETY: a database's name is one that SQLite has made, with its parameters behind it.
        let (path, parameters) = unsafe { (CStr::from_ptr(name), parameters_of(&host, name)?) };
        let flags = flags & !(SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE) | SQLITE_OPEN_READONLY;
        let handle = file.cast::<Handle>();
        // SAFETY: `szOsFile` leaves room for it behind the handle, and promises 1 and 3 hold until
        // `xClose` drops the reader.
        let open_stock = || unsafe {
            let memory = NonNull::new_unchecked(handle.add(1).cast());
            StockFile::open(stock, name, memory, flags)
        };
        let path = OsStr::from_bytes(path.to_bytes()).as_ref();
        let reader = Box::new(registered.vfs.open(path, &parameters, open_stock)?);
        // SAFETY: promises 1 and 3.
        unsafe {
            handle.write(Handle { file: sqlite3_file { pMethods: &METHODS }, registered, reader });
            granted.as_mut().into_iter().for_each(|granted| *granted = flags);
        }
        Ok(())
    })
}

/// # Safety
/// `name` must be a database's, as `xOpen` gets it.
unsafe fn parameters_of(
    host: &Host,
    name: *const c_char,
) -> Result<Parameters, crate::failure::Failure> {
    // SAFETY: as the caller promises. A value is null, or a string that lasts as long as the name.
    let text = |key: &str| unsafe {
        let value = (host.uri_parameter)(name, c_string(key).as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value).to_string_lossy().into_owned())
    };
    // SAFETY: as the caller promises.
    let flag = |key: &str, default: bool| unsafe {
        (host.uri_boolean)(name, c_string(key).as_ptr(), default.into()) != 0
    };
    Parameters::parse(text, flag)
}
