//! A scan's switches. The defaults need no tuning; the rest is for hints and for measuring.

use std::fmt;
use std::sync::Arc;

use bufmgr::Pool;
use read_stream::{Depth, ReadStream, Source};

use crate::SerializableHook;
use crate::visibility::judge::Loops;

/// Whether pages are read before they are needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadAhead {
    /// Through a read stream of this depth.
    On(Depth),
    /// Each page is read when the scan reaches it.
    Off,
}

impl Default for ReadAhead {
    fn default() -> Self {
        ReadAhead::On(Depth::Auto)
    }
}

/// What a scan asks the CPU to fetch before it is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuPrefetch {
    /// Tuples a few places further on: in the same page or, with `across_pages`, in any.
    pub next_tuple: bool,
    /// Tuples in the pages that come next.
    pub across_pages: bool,
}

impl CpuPrefetch {
    /// Neither.
    pub const OFF: CpuPrefetch = CpuPrefetch { next_tuple: false, across_pages: false };
    /// Both.
    pub const ALL: CpuPrefetch = CpuPrefetch { next_tuple: true, across_pages: true };
    /// What wins in sequential scans and in pruning. Index scans gain from both.
    pub(crate) const ACROSS_PAGES: CpuPrefetch =
        CpuPrefetch { next_tuple: false, across_pages: true };
}

/// Options of every kind of scan.
#[derive(Clone, Default)]
pub struct ScanOptions {
    pub(crate) read_ahead: ReadAhead,
    /// `None` leaves it to each kind of scan.
    pub(crate) cpu_prefetch: Option<CpuPrefetch>,
    pub(crate) loops: Loops,
    pub(crate) limit_hint: Option<u64>,
    pub(crate) serializable: Option<Arc<dyn SerializableHook>>,
}

impl ScanOptions {
    /// Whether, and how deep, to read ahead.
    #[must_use]
    pub fn read_ahead(self, read_ahead: ReadAhead) -> Self {
        ScanOptions { read_ahead, ..self }
    }

    /// Which CPU prefetches to make. By default index, index-only and bitmap scans make both, and
    /// sequential scans and pruning only `across_pages`.
    #[must_use]
    pub fn cpu_prefetch(self, cpu_prefetch: CpuPrefetch) -> Self {
        ScanOptions { cpu_prefetch: Some(cpu_prefetch), ..self }
    }

    /// Which build of the visibility loops to run.
    #[cfg(feature = "general-loops")]
    #[must_use]
    pub fn loops(self, loops: Loops) -> Self {
        ScanOptions { loops, ..self }
    }

    /// The caller expects to stop after this many rows, so an index scan looks no further ahead
    /// than that. It is no limit: a scan that is asked for more goes on.
    #[must_use]
    pub fn limit_hint(self, rows: u64) -> Self {
        ScanOptions { limit_hint: Some(rows), ..self }
    }

    /// Shows `hook` every row version that the scan examines.
    #[must_use]
    pub fn serializable(self, hook: Arc<dyn SerializableHook>) -> Self {
        ScanOptions { serializable: Some(hook), ..self }
    }

    /// Whether the scan reads ahead. An index applies this to its own pages.
    pub fn reads_ahead(&self) -> bool {
        self.read_ahead != ReadAhead::Off
    }

    /// A stream of the depth that these options ask for, which leaves CPU prefetch to its scan.
    /// The source of a scan that does not [read ahead](Self::reads_ahead) should foretell nothing.
    pub fn stream<S: Source>(&self, pool: &Pool, source: S) -> ReadStream<S> {
        let options = self.stream_options().cpu_prefetch(read_stream::CpuPrefetch::Off);
        ReadStream::with_options(pool, source, options)
    }

    /// What these options mean for a stream that does its own CPU prefetch.
    pub fn stream_options(&self) -> read_stream::Options {
        let prefetch = match self.cpu_prefetch {
            Some(CpuPrefetch { across_pages: false, .. }) => read_stream::CpuPrefetch::Off,
            _ => read_stream::CpuPrefetch::On,
        };
        let options = read_stream::Options::default().cpu_prefetch(prefetch);
        match self.read_ahead {
            ReadAhead::On(depth) => options.depth(depth),
            ReadAhead::Off => options,
        }
    }
}

impl fmt::Debug for ScanOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScanOptions")
            .field("read_ahead", &self.read_ahead)
            .field("cpu_prefetch", &self.cpu_prefetch)
            .field("limit_hint", &self.limit_hint)
            .field("serializable", &self.serializable.is_some())
            .finish_non_exhaustive()
    }
}
