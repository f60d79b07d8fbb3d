//! Answers `heapam`'s questions about transactions from a stopped cluster's files.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use heapam::{HookError, MultiXactId, Status, Transactions, Xid};
use thread_local::ThreadLocal;

use crate::Error;
use crate::cache::{Cache, Client};
use crate::files::Files;
use crate::format::{self, Control, LogPages, Malformed, TransactionLog};

const SEGMENT_PAGES: u32 = 32;
/// 32 MiB at most for each thread, which covers 134 million transactions.
const CACHED_PAGES: usize = 4096;

pub(crate) struct TransactionFiles {
    files: Files,
    directory: PathBuf,
    control: Control,
    /// Each thread has a cache of its own, so no look-up waits for another thread.
    pages: ThreadLocal<RefCell<Pages>>,
}

type Pages = Client<(TransactionLog, u32), Vec<u8>>;

impl TransactionFiles {
    pub(crate) fn new(files: Files, directory: &Path, control: &Control) -> Self {
        Self {
            files,
            directory: directory.into(),
            control: control.clone(),
            pages: ThreadLocal::new(),
        }
    }

    fn path(&self, log: TransactionLog, page: u32) -> PathBuf {
        let folder = match log {
            TransactionLog::Status => "pg_xact",
            TransactionLog::Offsets => "pg_multixact/offsets",
            TransactionLog::Members => "pg_multixact/members",
        };
        self.directory.join(format!("{folder}/{:04X}", page / SEGMENT_PAGES))
    }

    fn load(&self, log: TransactionLog, page: u32) -> Result<Option<Vec<u8>>, HookError> {
        Ok(Some(self.files.log_page(&self.path(log, page), page % SEGMENT_PAGES)?))
    }
}

impl LogPages for TransactionFiles {
    type Error = HookError;

    fn read<T>(
        &self,
        log: TransactionLog,
        page: u32,
        parse: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Result<T, HookError> {
        let mut pages = self.pages.get_or(|| Cache::new(CACHED_PAGES).client().into()).borrow_mut();
        let bytes = pages.get(&(log, page), |_| self.load(log, page))?;
        parse(bytes.expect("a page is loaded or is an error"))
            .map_err(|problem| Error::malformed(&self.path(log, page), problem).into())
    }
}

/// Ids wrap around: half of all others come before any one.
fn check_given_out(what: &str, id: u32, next: u32) -> Result<(), HookError> {
    if id.wrapping_sub(next).cast_signed() < 0 {
        return Ok(());
    }
    Err(format!("a row names {what} {id}, which the cluster has not yet begun: the files do not belong together").into())
}

impl Transactions for TransactionFiles {
    fn status(&self, xid: Xid) -> Result<Status, HookError> {
        check_given_out("transaction", xid.0, self.control.next_transaction)?;
        // A prepared transaction may yet commit, and its rows are hidden either way.
        Ok(if format::committed(self, xid.0)? { Status::Committed } else { Status::InProgress })
    }

    fn updater(&self, multixact: MultiXactId) -> Result<Option<Xid>, HookError> {
        check_given_out("multixact", multixact.0, self.control.next_multixact)?;
        Ok(format::updater(self, &self.control, multixact.0)?.map(Xid))
    }
}
