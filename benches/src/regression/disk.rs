//! An I/O engine, for a policy model to read from.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use pageio::{Buffer, Caching, Completion, Engine, File, Mode, OpenOptions, Request, Wait};
use regression::model::{Disk, Ticket};

use crate::data::PAGE;
use crate::peers::slots::{Slot, slots};

/// A file behind an engine. Reads go to a few buffers that are used again and again.
pub struct EngineDisk {
    engine: Arc<dyn Engine>,
    file: Arc<File>,
    staged: Vec<Request>,
    completions: Vec<Completion>,
    /// By their length in pages.
    spare: Vec<Vec<Buffer>>,
    /// Where new buffers come from while it lasts.
    huge_pages: Slot,
    done: Vec<bool>,
}

impl EngineDisk {
    /// Opens `path` for direct I/O where it can.
    pub fn open(engine: Arc<dyn Engine>, path: &Path) -> Result<EngineDisk> {
        let options = OpenOptions { mode: Mode::Read, caching: Caching::Auto, alignment: 4096 };
        let file = Arc::new(File::open(path, options)?);
        let (staged, completions, spare, done) = Default::default();
        Ok(EngineDisk {
            engine,
            file,
            staged,
            completions,
            spare,
            huge_pages: slots(1, 32 << 20)?.remove(0),
            done,
        })
    }

    fn collect(&mut self, wait: Wait) -> Result<()> {
        if !self.staged.is_empty() {
            self.engine.submit(&mut self.staged);
        }
        self.engine.collect(&mut self.completions, wait);
        for completion in self.completions.drain(..) {
            self.done[completion.tag() as usize] = true;
            let (result, buffer) = completion.into_parts();
            self.spare[result? / PAGE].extend(buffer);
        }
        Ok(())
    }
}

impl Disk for EngineDisk {
    fn issue(&mut self, block: u64, pages: usize) -> Ticket {
        self.spare.resize_with(self.spare.len().max(pages + 1), Vec::new);
        let buffer = self.spare[pages].pop().or_else(|| self.huge_pages.split_off(pages * PAGE));
        let buffer = buffer.unwrap_or_else(|| Buffer::zeroed(pages * PAGE));
        let ticket = self.done.len();
        self.done.push(false);
        self.staged.push(Request::read(
            self.file.clone(),
            block * PAGE as u64,
            buffer,
            ticket as u64,
        ));
        ticket
    }

    fn is_done(&mut self, ticket: Ticket) -> Result<bool> {
        if !self.done[ticket] {
            self.collect(Wait::No)?;
        }
        Ok(self.done[ticket])
    }

    fn wait(&mut self, ticket: Ticket) -> Result<bool> {
        self.collect(Wait::No)?;
        let waited = !self.done[ticket];
        while !self.done[ticket] {
            self.collect(Wait::ForOne)?;
        }
        Ok(waited)
    }
}
