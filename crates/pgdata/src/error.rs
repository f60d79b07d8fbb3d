//! What can go wrong, and what we decline to answer.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heapam::{Damage, Heap, Tid};

use crate::format::Malformed;

/// A failure to read a cluster.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request has no answer, or none that is certain to be PostgreSQL's.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A table or an index could not be read, or is damaged.
    #[error(transparent)]
    Storage(#[from] heapam::Error),
    /// One of the cluster's other files could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        cause: Arc<io::Error>,
    },
    /// One of the cluster's other files is damaged.
    #[error("cannot use {}: {problem}", path.display())]
    Malformed {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: Malformed,
    },
    /// The catalogs contradict each other.
    #[error("the catalogs are damaged: {0}")]
    Catalog(String),
    /// A server ran on the cluster after it was opened, so what was read cannot be trusted.
    #[error("a server was started on {} while it was being read", .0.display())]
    Changed(PathBuf),
    /// A sum is too large for its type, as it would be in PostgreSQL.
    #[error("the sum overflows its type")]
    Overflow,
    /// The result could not be written.
    #[error("cannot write the result: {0}")]
    Output(Arc<io::Error>),
    /// One of the threads of a scan could not be started.
    #[error("cannot run a thread of the scan: {0}")]
    Thread(Arc<io::Error>),
}

impl Error {
    pub(crate) fn file(path: &Path, cause: io::Error) -> Self {
        Self::File { path: path.into(), cause: cause.into() }
    }

    pub(crate) fn malformed(path: &Path, problem: Malformed) -> Self {
        Self::Malformed { path: path.into(), problem }
    }
}

/// The error for a row of `heap` whose values make no sense.
pub(crate) fn damaged(heap: &Heap, tid: Tid, problem: Malformed) -> Error {
    Damage::at(tid, problem.0).in_file(heap.path()).into()
}

/// An error inside a loop over rows. It is one word, and may not yet say where it happened.
pub(crate) struct Fault(Box<Cause>);

enum Cause {
    Value(Malformed),
    Page(Damage),
    Whole(Error),
}

impl Fault {
    /// Says which row was being read.
    #[cold]
    pub(crate) fn at(self, tid: Tid) -> Self {
        match *self.0 {
            Cause::Value(problem) => Damage::at(tid, problem.0).into(),
            _ => self,
        }
    }

    /// Says which file was being read.
    pub(crate) fn in_file(self, path: &Path) -> Error {
        match *self.0 {
            Cause::Value(problem) => Error::malformed(path, problem),
            Cause::Page(damage) => damage.in_file(path).into(),
            Cause::Whole(error) => error,
        }
    }
}

impl From<Malformed> for Fault {
    #[cold]
    fn from(problem: Malformed) -> Self {
        Self(Cause::Value(problem).into())
    }
}

impl From<Damage> for Fault {
    #[cold]
    fn from(damage: Damage) -> Self {
        Self(Cause::Page(damage).into())
    }
}

impl From<Error> for Fault {
    #[cold]
    fn from(error: Error) -> Self {
        Self(Cause::Whole(error).into())
    }
}

impl From<heapam::Error> for Fault {
    #[cold]
    fn from(error: heapam::Error) -> Self {
        Error::from(error).into()
    }
}

/// Why a request is declined. Every refusal comes before the first row.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The directory is not a cluster that can be read as it stands.
    #[error("{} {reason}", path.display())]
    Cluster {
        /// The data directory.
        path: PathBuf,
        /// The rest of the sentence.
        reason: String,
    },
    /// Nothing has this name.
    #[error("{kind} \"{name}\" does not exist{hint}")]
    NotFound {
        /// What was looked for.
        kind: Object,
        /// The name, as it was given.
        name: String,
        /// The rest of the sentence, if any.
        hint: String,
    },
    /// It exists, but we cannot use it as PostgreSQL would.
    #[error("{kind} \"{name}\" {reason}")]
    Unsupported {
        /// What it is.
        kind: Object,
        /// Its name.
        name: String,
        /// The rest of the sentence.
        reason: String,
    },
    /// A condition's value does not suit its column.
    #[error("cannot compare column \"{column}\" with \"{value}\": expected {expected}")]
    Value {
        /// The column's name.
        column: String,
        /// The value, as it was given.
        value: String,
        /// What would do.
        expected: &'static str,
    },
    /// One of a query's [keys](crate::Query::keys) does not suit its column.
    #[error("cannot look up {value:?} in column \"{column}\": expected {expected}")]
    Key {
        /// Which key it is, counted from 0.
        position: usize,
        /// The column's name.
        column: String,
        /// The key, as it was given, or its start if it is long.
        value: String,
        /// What would do.
        expected: &'static str,
    },
    /// More than one column is at fault. Each of these is about one.
    #[error("{}", .0.iter().map(Refusal::to_string).collect::<Vec<_>>().join("; "))]
    Several(Vec<Refusal>),
}

/// Gathers refusals, so that one message can name every column that is at fault.
#[derive(Default)]
pub(crate) struct Refusals(Vec<Refusal>);

impl Refusals {
    /// Keeps a refusal for later. Any other error is passed on at once.
    pub(crate) fn keep<T>(&mut self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Err(Error::Refused(refusal)) => {
                if !self.0.contains(&refusal) {
                    self.0.push(refusal);
                }
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub(crate) fn finish(mut self) -> Result<(), Error> {
        match self.0.len() {
            0 => Ok(()),
            1 => Err(self.0.remove(0).into()),
            _ => Err(Refusal::Several(self.0).into()),
        }
    }
}

/// The kinds of thing that have names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    /// A database.
    Database,
    /// A table, or something that was named where a table was wanted.
    Relation,
    /// An index.
    Index,
    /// A column.
    Column,
}

impl std::fmt::Display for Object {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Database => "database",
            Self::Relation => "relation",
            Self::Index => "index",
            Self::Column => "column",
        })
    }
}

impl Object {
    pub(crate) fn not_found(self, name: &str, hint: impl Into<String>) -> Error {
        let mut hint = hint.into();
        if name.trim() != name {
            hint += " (the name that was given begins or ends with white space)";
        }
        Refusal::NotFound { kind: self, name: name.into(), hint }.into()
    }

    pub(crate) fn unsupported(self, name: impl ToString, reason: impl Into<String>) -> Error {
        Refusal::Unsupported { kind: self, name: name.to_string(), reason: reason.into() }.into()
    }
}
