//! The crate's one error type.

use std::{fmt, io, sync::Arc};

/// An I/O error that can be cloned, so that every waiter on a failed request gets it.
#[derive(Clone, Debug)]
pub struct Error(Arc<Details>);

#[derive(Debug)]
struct Details {
    context: Option<String>,
    cause: io::Error,
}

impl Error {
    /// An error of `kind` that reads as `message`.
    pub fn new(kind: io::ErrorKind, message: impl Into<String>) -> Self {
        io::Error::new(kind, message.into()).into()
    }

    /// An error that reads as `context: cause`, with the kind and the number of `cause`.
    pub fn with_context(context: impl Into<String>, cause: io::Error) -> Self {
        Self(Arc::new(Details { context: Some(context.into()), cause }))
    }

    /// The class of the failure.
    pub fn kind(&self) -> io::ErrorKind {
        self.0.cause.kind()
    }

    /// The system's error number, if the failure came with one.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.cause.raw_os_error()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(context) = &self.0.context {
            write!(f, "{context}: ")?;
        }
        self.0.cause.fmt(f)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self(Arc::new(Details { context: None, cause }))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        io::Error::new(error.kind(), error)
    }
}
