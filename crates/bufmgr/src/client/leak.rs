//! What a scope finds left behind.

use std::{fmt, ops::Range, panic::Location, path::Path};

use crate::sync::Arc;

/// Something that a scope still had when it ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Leak {
    /// What it was.
    pub kind: LeakKind,
    /// Its file, unless that has been closed.
    pub path: Option<Arc<Path>>,
    /// Its pages.
    pub blocks: Range<u64>,
    /// The call that took it.
    pub taken_at: &'static Location<'static>,
}

/// What a [`Leak`] was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeakKind {
    /// A pin whose guard was forgotten. It has been released.
    Pin,
    /// A prefetch still in flight. The pool keeps its frames until it finishes.
    Read,
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.kind == LeakKind::Pin { "pin" } else { "read" };
        let path = self.path.as_deref().unwrap_or(Path::new("a closed file")).display();
        write!(f, "a {kind} of block {} of {path}, taken at {}", self.blocks.start, self.taken_at)
    }
}
