//! One connection's reads of its database.
//!
//! A page comes from the first of these that has it: a walk that foretold it, the pool, the storage.

use std::fmt;

use bufmgr::File;
use read_stream::ReadAt;

#[cfg(feature = "urls")]
use crate::remote::Remote;
use crate::{
    failure::Failure,
    forecast::Forecaster,
    format::Layout,
    local::{Local, LockChange},
    pages::Pages,
    parameters::Parameters,
};

/// Whether SQLite is having to wait for a device, so that reading ahead would pay.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Speed {
    Quick,
    Slow,
    /// So slow that no work of the CPU's counts beside it.
    #[cfg_attr(not(feature = "urls"), allow(dead_code))]
    Distant,
}

/// Where a database is.
pub(crate) enum Storage {
    Local(Local),
    #[cfg(feature = "urls")]
    Remote(Remote),
}

impl From<Local> for Storage {
    fn from(local: Local) -> Self {
        Self::Local(local)
    }
}

#[cfg(feature = "urls")]
impl From<Remote> for Storage {
    fn from(remote: Remote) -> Self {
        Self::Remote(remote)
    }
}

/// What to do about a database that is not in the pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfAbsent {
    Attach,
    Leave,
}

impl Storage {
    /// The database in the pool, as this transaction must see it.
    fn pooled(&mut self, if_absent: IfAbsent) -> Option<File> {
        match self {
            Self::Local(local) => local.pooled(if_absent).cloned(),
            #[cfg(feature = "urls")]
            Self::Remote(remote) => Some(remote.file().clone()),
        }
    }

    fn read(&mut self, buffer: &mut [u8], offset: u64) -> Result<Speed, Failure> {
        match self {
            Self::Local(local) => local.read(buffer, offset),
            #[cfg(feature = "urls")]
            Self::Remote(remote) => remote.read(buffer, offset).map(|()| Speed::Distant),
        }
    }

    /// The speed of its recent reads.
    fn speed(&self) -> Speed {
        match self {
            Self::Local(local) => local.speed(),
            #[cfg(feature = "urls")]
            Self::Remote(_) => Speed::Distant,
        }
    }
}

/// Where the pages after the first have come from.
#[derive(Default)]
pub(crate) struct Counts {
    foretold: u64,
    pooled: u64,
    alone: u64,
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { foretold, pooled, alone } = self;
        write!(f, r#"{{"foretold":{foretold},"pooled":{pooled},"alone":{alone}}}"#)
    }
}

pub(crate) struct Reader {
    /// `None` until the header has been read. It and `pages` use the storage, so they go first.
    known: Option<(Layout, Forecaster)>,
    /// Set for the rest of a transaction once that uses the pool.
    pages: Option<Pages>,
    pub(crate) storage: Storage,
    reads_ahead: bool,
    pub(crate) counts: Counts,
}

impl Reader {
    pub(crate) fn new(storage: Storage, parameters: &Parameters) -> Self {
        let reads_ahead = parameters.reads_ahead;
        Self { known: None, pages: None, storage, reads_ahead, counts: Counts::default() }
    }

    pub(crate) fn local(&self) -> Option<&Local> {
        match &self.storage {
            Storage::Local(local) => Some(local),
            #[cfg(feature = "urls")]
            Storage::Remote(_) => None,
        }
    }

    /// A lock has been taken, or is about to be released. Nothing from before is used after it.
    pub(crate) fn note_lock(&mut self, change: LockChange) {
        self.known.iter_mut().for_each(|(_, forecaster)| forecaster.end_walks());
        self.pages = None;
        match &mut self.storage {
            Storage::Local(local) => local.note_lock(change),
            #[cfg(feature = "urls")]
            Storage::Remote(_) => {}
        }
    }

    pub(crate) fn read(&mut self, buffer: &mut [u8], offset: u64) -> Result<(), Failure> {
        let Self { known, pages, storage, counts, .. } = self;
        let found = known.as_mut().and_then(|(layout, forecaster)| {
            let page = layout.page_at(offset).filter(|&page| page > 1)?;
            (buffer.len() <= layout.page_size()).then_some((*layout, forecaster, page))
        });
        let Some((layout, forecaster, page)) = found else {
            return self.read_other(buffer, offset);
        };

        if pages.is_none() {
            *pages = storage.pooled(IfAbsent::Leave).map(|file| Pages::new(file, layout));
        }
        // If the pool fails, the storage is tried too, and gives the error if there is one.
        let (count, speed) = match pages.as_ref().filter(|pages| pages.contains(page)) {
            Some(pages) if forecaster.read(pages, page, buffer) => {
                (&mut counts.foretold, Speed::Quick)
            }
            Some(pages)
                if !pages.is_missing(page) && pages.file.read_at(buffer, offset).is_ok() =>
            {
                (&mut counts.pooled, Speed::Quick)
            }
            _ => (&mut counts.alone, storage.read(buffer, offset)?),
        };
        *count += 1;
        if self.reads_ahead {
            forecaster.note_read(page, buffer, storage.speed());
            if speed != Speed::Quick {
                let attach = || Some(Pages::new(storage.pooled(IfAbsent::Attach)?, layout));
                forecaster.note_miss(page, buffer, speed, attach);
            }
        }
        Ok(())
    }

    /// Reads the header, the first page, or whatever else is not a page.
    fn read_other(&mut self, buffer: &mut [u8], offset: u64) -> Result<(), Failure> {
        self.storage.read(buffer, offset)?;
        if offset == 0
            && let Some(layout) = Layout::parse(buffer)
            && self.known.as_ref().is_none_or(|(known, _)| *known != layout)
        {
            (self.known, self.pages) = (Some((layout, Forecaster::new(layout))), None);
        }
        Ok(())
    }
}
