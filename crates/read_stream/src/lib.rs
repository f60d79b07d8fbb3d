//! Adaptive read-ahead over a [`bufmgr`] pool.
//!
//! Name the pages that you will want, in any order and over any files. A [`ReadStream`] combines
//! their reads, keeps as many in flight as the device and your pace call for, and hands the pages
//! over in order, already in the CPU's cache. [`RangeStream`], [`ReadAt`] and [`Reader`] do the
//! same for bytes.
//!
//! ```
//! use bufmgr::{FileOptions, Pool};
//! use read_stream::ReadStream;
//!
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("shop.db");
//! # std::fs::write(&path, vec![1; 100 * 4096])?;
//! let pool = Pool::builder().page_size(4096).build()?;
//! let file = pool.open(&path, FileOptions::read_only())?;
//! let wanted = (0..100).rev().map(|block| (file.page(block), block as usize));
//! let mut stream = ReadStream::new(&pool, wanted);
//! let mut total = 0;
//! while let Some((page, offset)) = stream.next_page()? {
//!     total += u32::from(page[offset]);
//! }
//! assert_eq!(total, 100);
//! assert!(stream.stats().reads < 20);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod descents;
mod feed;
mod future;
mod issue;
mod latch;
mod options;
mod plan;
mod planner;
mod policy;
mod ranges;
mod retry;
mod source;
mod stream;
mod terms;
mod trace;

pub use bufmgr::{
    LentPage, Preview, Priority, ReadStats,
    ahead::{Waiter, unwrap_ready},
};

pub use self::{
    descents::{Descents, Finished, Step, Tree},
    future::{NextPage, in_task},
    latch::{LatchWait, Latched},
    options::{CpuPrefetch, Depth, Options, Order},
    ranges::{AsyncReader, Pushed, RangeStream, ReadAt, Reader},
    source::{Answer, Forecast, Next, Pages, Queue, Source, Urgency},
    stream::ReadStream,
};
