//! A client's reads and waits: their counters and their `tracing` events.

use std::ops::Range;

use pageio::Request;
use tracing::{Level, Span, event, span};

use crate::{
    ReadStats, Result,
    file::PageKey,
    frames::{FrameId, Need},
    io::{Batch, FinishedRead, Mailbox, Staged},
    pool::Core,
    sync::Arc,
};

pub(crate) struct ReadLog {
    pub(crate) id: u64,
    _span: Span,
    /// Made with the first read.
    mailbox: Option<Arc<Mailbox>>,
    stats: ReadStats,
    in_flight: usize,
    /// The sum of the times when the reads in flight were issued.
    issued_ns: u64,
    waiting_since_ns: Option<u64>,
    last_file: Option<u64>,
    /// Reads that have finished, until the client has looked at them.
    pub(crate) finished: Vec<FinishedRead>,
    requests: Vec<Request>,
}

impl ReadLog {
    pub(crate) fn new(core: &Core) -> Self {
        let id = core.next_client_id();
        let span = span!(
            target: "foreread",
            Level::DEBUG,
            "client",
            client = id,
            now_ns = core.engine.now_ns(),
            engine = core.info.name,
            simulated = core.info.simulated,
            page_size = core.frames.memory.page_size() as u64,
            frames = core.frames.len() as u64,
        );
        Self {
            id,
            _span: span,
            mailbox: None,
            stats: ReadStats::default(),
            in_flight: 0,
            issued_ns: 0,
            waiting_since_ns: None,
            last_file: None,
            finished: Vec::new(),
            requests: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub(crate) fn reads(&self) -> u64 {
        self.stats.reads
    }

    pub(crate) fn mailbox(&self) -> Option<Arc<Mailbox>> {
        self.mailbox.clone()
    }

    /// Submits, as one batch, the reads that `stage` asks for.
    pub(crate) fn submit<T>(&mut self, core: &Core, stage: impl FnOnce(&mut Stager<'_>) -> T) -> T {
        let mut requests = std::mem::take(&mut self.requests);
        let now_ns = core.engine.now_ns();
        let mut stager =
            Stager { core, log: self, batch: Batch::new(core, &mut requests), now_ns, pages: 0 };
        let result = stage(&mut stager);
        let reads = stager.batch.len() as u64;
        drop(stager);
        self.requests = requests;
        if reads > 0 {
            self.stats.submits += 1;
            event!(
                name: "submitted",
                target: "foreread",
                Level::DEBUG,
                client = self.id,
                now_ns,
                reads,
                submit_ns = core.engine.now_ns() - now_ns,
            );
            if core.info.max_depth == 1 {
                // This engine has just done the reads, on this thread's time.
                self.waiting_since_ns.get_or_insert(now_ns);
            }
        }
        result
    }

    /// Adds to `finished` the reads that someone has collected.
    #[inline]
    pub(crate) fn open_mail(&mut self) {
        if self.mailbox.as_ref().is_some_and(|mailbox| mailbox.has_mail()) {
            self.note_finished();
        }
    }

    fn note_finished(&mut self) {
        let seen = self.finished.len();
        if let Some(mailbox) = &self.mailbox {
            mailbox.take(&mut self.finished);
        }
        for read in &self.finished[seen..] {
            let latency_ns = read.collected_ns.saturating_sub(read.issued_ns);
            self.in_flight -= 1;
            self.issued_ns = self.issued_ns.wrapping_sub(read.issued_ns);
            self.stats.depth_ns += latency_ns;
            event!(
                name: "completed",
                target: "foreread",
                Level::DEBUG,
                client = self.id,
                now_ns = read.collected_ns,
                read = read.number,
                pages = u64::from(read.pages),
                latency_ns,
                depth = self.in_flight as u64,
                ok = read.ok,
            );
        }
    }

    pub(crate) fn begin_wait(&mut self, core: &Core) {
        self.waiting_since_ns.get_or_insert_with(|| core.engine.now_ns());
    }

    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.waiting_since_ns.is_some()
    }

    /// Ends the wait for `block`, if there was one.
    pub(crate) fn end_wait(&mut self, core: &Core, block: u64) {
        let Some(since_ns) = self.waiting_since_ns.take() else { return };
        let now_ns = core.engine.now_ns();
        let wait_ns = now_ns.saturating_sub(since_ns);
        self.stats.waits += 1;
        self.stats.wait_ns += wait_ns;
        event!(name: "waited", target: "foreread", Level::DEBUG, client = self.id, now_ns, wait_ns, block);
    }

    /// The counters of a client that has pinned `pages`, of which `first_uses` were just read.
    pub(crate) fn stats(&self, core: &Core, pages: u64, first_uses: u64) -> ReadStats {
        let so_far_ns = match self.in_flight as u64 {
            0 => 0,
            reads => reads.wrapping_mul(core.engine.now_ns()).wrapping_sub(self.issued_ns),
        };
        ReadStats {
            pages,
            hits: pages - first_uses,
            pages_unused: self.stats.pages_read.saturating_sub(first_uses),
            depth_ns: self.stats.depth_ns + so_far_ns,
            ..self.stats
        }
    }

    /// The client's last event.
    pub(crate) fn finish(&mut self, core: &Core, pages: u64, first_uses: u64) {
        if !tracing::event_enabled!(target: "foreread", Level::DEBUG) {
            return;
        }
        self.open_mail();
        let stats = self.stats(core, pages, first_uses);
        event!(
            name: "finished",
            target: "foreread",
            Level::DEBUG,
            client = self.id,
            now_ns = core.engine.now_ns(),
            pages = stats.pages,
            hits = stats.hits,
            reads = stats.reads,
            pages_read = stats.pages_read,
            pages_unused = stats.pages_unused,
            waits = stats.waits,
            wait_ns = stats.wait_ns,
            submits = stats.submits,
            depth_ns = stats.depth_ns,
        );
    }
}

/// The reads of one batch, before it is submitted.
pub(crate) struct Stager<'a> {
    core: &'a Core,
    log: &'a mut ReadLog,
    batch: Batch<'a>,
    now_ns: u64,
    /// How many frames it has taken.
    pub(crate) pages: usize,
}

impl Stager<'_> {
    pub(crate) fn in_flight(&self) -> usize {
        self.log.in_flight
    }

    /// See [`Core::stage_read`]. `distance` is how many pages the client has read ahead.
    pub(crate) fn read(
        &mut self,
        anchor: PageKey,
        blocks: Range<u64>,
        need: Need,
        distance: usize,
    ) -> Result<(Staged, Option<FrameId>)> {
        let Self { core, log, batch, now_ns, .. } = self;
        let (client, now_ns) = (log.id, *now_ns);
        let file = core.files.get(anchor.file)?;
        if log.last_file.replace(file.id) != Some(file.id) {
            event!(
                name: "file",
                target: "foreread",
                Level::DEBUG,
                client,
                now_ns,
                file = file.id,
                path = &*file.path.to_string_lossy(),
                direct = file.direct,
            );
        }
        let number = log.stats.reads;
        let news = FinishedRead { number, issued_ns: now_ns, ..FinishedRead::default() };
        let mailbox = log.mailbox.get_or_insert_default();
        let (staged, pinned) =
            core.stage_read(batch, file, (anchor.block, blocks), need, (mailbox, news))?;
        if let Staged::Reading(blocks) = &staged {
            let pages = blocks.end - blocks.start;
            self.pages += pages as usize;
            if !need.is_ahead() {
                log.waiting_since_ns.get_or_insert(now_ns);
            }
            log.in_flight += 1;
            log.issued_ns = log.issued_ns.wrapping_add(now_ns);
            log.stats.reads += 1;
            log.stats.pages_read += pages;
            event!(
                name: "issued",
                target: "foreread",
                Level::DEBUG,
                client,
                now_ns,
                read = number,
                file = anchor.file,
                block = blocks.start,
                pages,
                depth = log.in_flight as u64,
                distance = distance as u64 + pages,
            );
        }
        Ok((staged, pinned))
    }
}
