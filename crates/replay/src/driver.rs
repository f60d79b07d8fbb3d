//! Takes blocks of a file through a pool, as an engine would, and times it.

use std::hint::black_box;
use std::time::{Duration, Instant};

use bufmgr::{Error, File, ReadStats};
use pageio::Simulator;
use read_stream::{Options, ReadStream};

/// Progress is reported between batches of this many pages, so that it costs nothing for each.
const BATCH_PAGES: u64 = 256;
/// Or between single pages, if each takes this much work.
const SLOW_WORK: Duration = Duration::from_millis(1);

/// How to replay blocks. The default reads one byte of each page through a default stream.
#[derive(Clone)]
pub struct Replay<'a> {
    /// The stream's options, or `None` to pin each page when it is needed.
    pub read_ahead: Option<Options>,
    /// Stop after this many pages. The stream gets no warning of it.
    pub limit: Option<u64>,
    /// Time to spend on each page.
    pub work: Duration,
    /// The pool's engine, if it is simulated: work then passes on its clock.
    pub simulator: Option<&'a Simulator>,
    /// Take the CRC-32 of all pages as delivered.
    pub digest: bool,
}

/// What one replay did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How long it took on the pool's clock.
    pub elapsed_ns: u64,
    /// The counters of its stream or client.
    pub stats: ReadStats,
    /// The digest, if it was asked for.
    pub crc32: Option<u32>,
}

impl Default for Replay<'_> {
    fn default() -> Self {
        Self {
            read_ahead: Some(Options::default()),
            limit: None,
            work: Duration::ZERO,
            simulator: None,
            digest: false,
        }
    }
}

impl Replay<'_> {
    /// Replays `blocks` of `file`. Now and then `progress` is told the pages delivered so far.
    pub fn run(
        &self,
        file: &File,
        mut blocks: impl Iterator<Item = u64>,
        progress: impl FnMut(u64),
    ) -> Result<Outcome, Error> {
        let pool = file.pool();
        let mut digest = self.digest.then(crc32fast::Hasher::new);
        let mut consume = |page: &[u8]| self.consume(page, &mut digest);
        let start_ns = pool.now_ns();
        let stats = if let Some(options) = self.read_ahead {
            let pages = read_stream::Pages::new(blocks.map(|block| (file.page(block), ())));
            let mut stream = ReadStream::with_options(pool, pages, options);
            self.until_done(progress, || Ok(stream.next_page()?.map(|(page, ())| consume(&page))))?;
            stream.stats()
        } else {
            let client = pool.client();
            self.until_done(progress, || {
                let page = blocks.next().map(|block| client.pin(file.page(block))).transpose()?;
                Ok(page.map(|page| consume(&page)))
            })?;
            client.stats()
        };
        let elapsed_ns = pool.now_ns() - start_ns;
        Ok(Outcome { elapsed_ns, stats, crc32: digest.map(crc32fast::Hasher::finalize) })
    }

    fn until_done(
        &self,
        mut progress: impl FnMut(u64),
        mut next_page: impl FnMut() -> Result<Option<()>, Error>,
    ) -> Result<(), Error> {
        let (mut pages, limit) = (0, self.limit.unwrap_or(u64::MAX));
        let batch_pages = if self.work < SLOW_WORK { BATCH_PAGES } else { 1 };
        while pages < limit {
            let batch = batch_pages.min(limit - pages);
            for _ in 0..batch {
                if next_page()?.is_none() {
                    return Ok(());
                }
            }
            pages += batch;
            progress(pages);
        }
        Ok(())
    }

    #[inline]
    fn consume(&self, page: &[u8], digest: &mut Option<crc32fast::Hasher>) {
        black_box(page[0]);
        if let Some(digest) = digest {
            digest.update(page);
        }
        if !self.work.is_zero() {
            self.spend_work();
        }
    }

    fn spend_work(&self) {
        if let Some(simulator) = self.simulator {
            return simulator.advance(self.work);
        }
        // A sleep would overshoot short work many times over, and leave the CPU idle.
        let start = Instant::now();
        while start.elapsed() < self.work {
            std::hint::spin_loop();
        }
    }
}
