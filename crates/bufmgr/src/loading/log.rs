//! A client's reads and waits: their counters and their `tracing` events.

use std::task::{Poll, Waker};

use pagestore::{Flow, Io};
use tracing::{Level, Span, event, span};

use super::{
    mailbox::{FinishedRead, Mailbox},
    read::{Staged, Wanted, map_missing},
};
use crate::{
    cache::Cache,
    directory::Shortage,
    error::{Error, Result},
    files::{Files, Outgoing},
    frame::Awaited,
    observe::{Account, Cause, Meter},
    stats::ReadStats,
    sync::Arc,
    waiting::Obstacle,
};

/// Who carries out the first read of a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FirstRead {
    HandedOver,
    OnThisThread,
    /// Another thread is to be woken as soon as the submit returns, so that must not wait for a read.
    HandedOverRegardless,
}

pub(crate) struct ReadLog {
    pub(crate) id: u64,
    _span: Span,
    /// Made with the first read.
    mailbox: Option<Arc<Mailbox>>,
    stats: ReadStats,
    in_flight: usize,
    /// The sum of the times when the reads in flight were issued.
    issued_ns: u64,
    pub(crate) meter: Meter,
    /// The file that its last `file` event named, and how often `restate` had been called by then.
    last_file: Option<(u64, u32)>,
    /// Reads that have finished, until the client has looked at them.
    pub(crate) finished: Vec<FinishedRead>,
    /// The mailbox may have a waker in it.
    awaits_mail: bool,
}

impl ReadLog {
    pub(super) fn new(id: u64, cache: &Cache) -> Self {
        let io = &cache.waiting.io;
        let meter = Meter::new(&cache.observer, id);
        // As a child, it would keep the caller's span open for as long as the client lives.
        let span = span!(
            target: "foreread",
            parent: None,
            Level::DEBUG,
            "client",
            client = id,
            now_ns = io.now_ns(),
            engine = io.engine_at_start().name,
            simulated = io.engine_at_start().simulated,
            page_size = cache.frames().page_size() as u64,
            frames = cache.frames().len() as u64,
            label = meter.account.label().name(),
        );
        Self {
            id,
            _span: span,
            mailbox: None,
            stats: ReadStats::default(),
            in_flight: 0,
            issued_ns: 0,
            meter,
            last_file: None,
            finished: Vec::new(),
            awaits_mail: false,
        }
    }

    #[inline]
    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight
    }

    #[inline(always)]
    pub(crate) fn account(&self) -> &Account {
        &self.meter.account
    }

    pub(crate) fn reads(&self) -> u64 {
        self.stats.reads
    }

    /// Has `waker` woken when one of the reads finishes. `Ready` if one has.
    pub(crate) fn await_mail(&mut self, waker: &Waker) -> Poll<()> {
        let Some(mailbox) = &self.mailbox else { return Poll::Pending };
        self.awaits_mail = true;
        mailbox.set_waker(Some(waker.clone()))
    }

    /// Submits, as one batch, the reads that `stage` asks for. `stage` must not block.
    pub(crate) fn submit<T>(
        &mut self,
        cache: &Arc<Cache>,
        files: &Files,
        flow: Flow,
        stage: impl FnOnce(&mut ReadBatch<'_>) -> T,
    ) -> T {
        let io = &cache.waiting.io;
        self.meter.claim_hooks();
        // A waker might wait for one of the reads, so none is called before they are on their way.
        pagestore::deferring_wakes(|| {
            let (outgoing, now_ns) = (Outgoing::default(), io.now_ns());
            let mut batch = ReadBatch {
                cache,
                files,
                log: self,
                outgoing,
                first_read: FirstRead::HandedOver,
                now_ns,
                pages: 0,
            };
            let result = stage(&mut batch);
            let ReadBatch { outgoing, first_read, .. } = batch;
            let (reads, mut own_read) = (outgoing.len() as u64, None);
            // Unless this thread makes the call itself, keeping the first back would only put it last.
            if first_read == FirstRead::OnThisThread && (reads == 1 || io.allows_own_calls()) {
                own_read = outgoing.submit_keeping_first(flow);
            } else {
                outgoing.submit(flow);
            }
            if reads > 0 {
                self.stats.submits += 1;
                event!(
                    name: "submitted",
                    target: "foreread",
                    Level::DEBUG,
                    client = self.id,
                    now_ns,
                    reads,
                    submit_ns = io.now_ns() - now_ns,
                );
                // The `sync` engine has just done the reads, on this thread's time.
                if own_read.is_some() || io.engine_at_start().max_depth == 1 {
                    self.meter.wait_for(Cause::Read, || now_ns);
                }
            }
            own_read.into_iter().for_each(|read| read.run());
            result
        })
    }

    /// Whether every read has been posted. The mail stays unopened.
    pub(crate) fn has_finished_all(&self) -> bool {
        self.in_flight == self.mailbox.as_ref().map_or(0, |mailbox| mailbox.count())
    }

    /// Adds to `finished` the reads that have been posted.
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

    pub(crate) fn begin_wait(&mut self, io: &Io, obstacle: Obstacle) {
        let cause = match obstacle {
            Obstacle::Frame(_, Awaited::Check) => Cause::Hook,
            Obstacle::Frame(..) => Cause::Read,
            Obstacle::NoFrame { .. } => Cause::Frame,
            Obstacle::Writes(_) => Cause::WriteBack,
        };
        self.meter.wait_for(cause, || io.now_ns());
    }

    /// Takes note of a try for frames that has led to no read.
    pub(crate) fn note_staged(&mut self, staged: &Staged) {
        self.meter.lacks_clean_frames = false;
        self.account().pages_blank.add(matches!(staged, Staged::Zeroed(_)).into());
    }

    /// Takes note of why a try found no frame. The shortage is also `Dirty` when frames are held by
    /// abandoned reads, so it is put down to write-back only if some page is dirty.
    pub(crate) fn note_shortage(&mut self, shortage: Shortage, dirty_pages: usize) {
        self.meter.lacks_clean_frames = shortage == Shortage::Dirty && dirty_pages > 0;
    }

    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.meter.is_waiting()
    }

    /// Ends the wait for `block`, if there was one.
    pub(crate) fn end_wait(&mut self, block: u64) {
        // Drops come here, and a child may find any lock held.
        if self.meter.io().is_forked() {
            return;
        }
        if std::mem::take(&mut self.awaits_mail)
            && let Some(mailbox) = &self.mailbox
        {
            let _ = mailbox.set_waker(None);
        }
        if let Some(wait_ns) = self.meter.end_wait(block) {
            self.stats.waits += 1;
            self.stats.wait_ns += wait_ns;
        }
    }

    pub(crate) fn stats(&self) -> ReadStats {
        let (io, account) = (self.meter.io(), self.account());
        let (pages, first_uses) = (account.pages.get(), account.first_uses.get());
        let so_far_ns = match self.in_flight as u64 {
            0 => 0,
            reads => reads.wrapping_mul(io.now_ns()).wrapping_sub(self.issued_ns),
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
    pub(crate) fn finish(&mut self) {
        self.meter.report_hooks();
        if !tracing::event_enabled!(target: "foreread", Level::DEBUG) || self.meter.io().is_forked()
        {
            return;
        }
        self.open_mail();
        let stats = self.stats();
        event!(
            name: "finished",
            target: "foreread",
            Level::DEBUG,
            client = self.id,
            now_ns = self.meter.io().now_ns(),
            pages = stats.pages,
            hits = stats.hits,
            reads = stats.reads,
            pages_read = stats.pages_read,
            pages_unused = stats.pages_unused,
            pages_blank = self.account().pages_blank.get(),
            waits = stats.waits,
            wait_ns = stats.wait_ns,
            submits = stats.submits,
            depth_ns = stats.depth_ns,
        );
    }
}

/// A bit for each block from the first of the ascending `blocks` to the last, set for those.
fn bitmap(blocks: &[u64]) -> Vec<u8> {
    let mut bits = Vec::new();
    for place in blocks.iter().map(|block| (block - blocks[0]) as usize) {
        bits.resize(place / 8 + 1, 0);
        bits[place / 8] |= 1 << (place % 8);
    }
    bits
}

/// The reads of one batch, before it is submitted.
pub(crate) struct ReadBatch<'a> {
    cache: &'a Arc<Cache>,
    files: &'a Files,
    pub(crate) log: &'a mut ReadLog,
    outgoing: Outgoing,
    first_read: FirstRead,
    now_ns: u64,
    /// How many frames it has taken.
    pub(crate) pages: usize,
}

impl ReadBatch<'_> {
    pub(crate) fn in_flight(&self) -> usize {
        self.log.in_flight
    }

    /// The submitting thread will have nothing to do but wait for the first read.
    pub(crate) fn wait_for_first(&mut self) {
        if self.first_read == FirstRead::HandedOver {
            self.first_read = FirstRead::OnThisThread;
        }
    }

    /// Adds a read. `distance` is for the trace: how many pages the client has read ahead.
    pub(crate) fn read(&mut self, wanted: &Wanted, distance: usize) -> Result<Staged> {
        let Self { cache, log, .. } = self;
        if cache.waiting.io.is_forked() {
            return Err(Error::Forked);
        }
        let (client, now_ns) = (log.id, self.now_ns);
        let file = self.files.get(wanted.page.file)?;
        let named = Some((file.id, log.meter.restatements()));
        if std::mem::replace(&mut log.last_file, named) != named {
            event!(
                name: "file",
                target: "foreread",
                Level::DEBUG,
                client,
                now_ns,
                file = file.id,
                path = &*file.info.name.to_string_lossy(),
                direct = file.info.direct,
                device = file.device.name(),
            );
        }
        let mapped = match map_missing(cache, &file, wanted)? {
            Ok(mapped) => mapped,
            Err(staged) => {
                log.note_staged(&staged);
                return Ok(staged);
            }
        };
        log.meter.lacks_clean_frames = false;
        let (blocks, first_frame) = (mapped.span(), mapped.frames[0]);
        if cache.waiting.note_mapped(mapped.blocks.iter().map(|&block| file.key(block))) {
            self.first_read = FirstRead::HandedOverRegardless;
        }
        if !mapped.is_stored {
            mapped.fill_with_zeroes(cache, &file);
            log.account().pages_blank.add(1);
            return Ok(Staged::Zeroed(first_frame));
        }
        let (number, pages) = (log.stats.reads, mapped.frames.len() as u64);
        let gap_pages = blocks.end - blocks.start - pages;
        let is_traced = || tracing::event_enabled!(target: "foreread", Level::DEBUG);
        let bits = (gap_pages > 0 && is_traced()).then(|| bitmap(&mapped.blocks));
        let news = FinishedRead {
            number,
            pages: pages as u32,
            issued_ns: now_ns,
            ..FinishedRead::default()
        };
        let mailbox = log.mailbox.get_or_insert_default().clone();
        self.outgoing.push(&file, mapped.into_transfer(cache, &file, mailbox, news));
        self.pages += pages as usize;
        if !wanted.need.is_ahead() {
            log.meter.wait_for(Cause::Read, || now_ns);
        }
        log.in_flight += 1;
        log.issued_ns = log.issued_ns.wrapping_add(now_ns);
        log.stats.reads += 1;
        log.stats.pages_read += pages;
        log.stats.gap_pages += gap_pages;
        log.account().pages_read.add(pages);
        event!(
            name: "issued",
            target: "foreread",
            Level::DEBUG,
            client,
            now_ns,
            read = number,
            file = file.id,
            block = blocks.start,
            pages,
            gap_pages,
            wanted = bits.as_deref(),
            depth = log.in_flight as u64,
            distance = distance as u64 + pages,
            ahead = (file.device.traffic().outstanding() + self.outgoing.len() - 1) as u64,
            unloaded_ns = file.device.latency().map(|it| it.as_nanos() as u64),
        );
        Ok(Staged::Reading(blocks, first_frame))
    }
}
