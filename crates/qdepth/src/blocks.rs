//! A recorded run as a list of blocks.

use std::collections::HashMap;
use std::io::{self, Read, Write};

use crate::event::{Event, Issued, Record};
use crate::perfetto::Perfetto;
use crate::report::Report;
use crate::text::printable;
use crate::trace::{Error, TraceReader};

/// No read spans more pages. Files that are laid end to end are kept as far apart.
const LONGEST_READ: u32 = (bufmgr::ahead::LONGEST_READ_BYTES / bufmgr::MIN_PAGE_SIZE) as u32;

/// The pages that a run read, in the order of its reads, as a list for `foreread replay` and
/// `foreread bench`. A trace has no hits, so they are not in it. It takes 24 bytes of memory for
/// each run of adjacent pages.
#[derive(Default)]
pub struct BlockList {
    label: Option<String>,
    /// Of the open clients: whether each has the label, and the number of its file.
    clients: HashMap<u64, (bool, usize)>,
    numbers: HashMap<String, usize>,
    /// The file, the first block and the length of each run.
    runs: Vec<(usize, u64, u32)>,
}

impl BlockList {
    /// An empty list that takes only the reads of this label. The default takes all.
    pub fn of_label(label: &str) -> Self {
        Self { label: Some(label.into()), ..Self::default() }
    }

    /// Adds the reads of a whole trace, and reports on it in the same pass.
    pub fn add(&mut self, trace: TraceReader<impl Read>) -> Result<Report, Error> {
        trace.analyse(|record| {
            self.note(record);
            Ok(())
        })
    }

    /// As [`add`](Self::add), with an export made in that pass too.
    pub fn add_and_export(
        &mut self,
        name: &str,
        trace: TraceReader<impl Read>,
        export: &mut Perfetto<impl Write>,
    ) -> Result<Report, Error> {
        export.add_inspected(name, trace, |record| self.note(record))
    }

    /// Whether it has no block.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    fn note(&mut self, record: &Record<'_>) {
        let is_wanted = |label| self.label.as_deref().is_none_or(|wanted| wanted == label);
        let unlabelled = (is_wanted(""), 0);
        match record.event {
            Event::Opened(it) => drop(self.clients.insert(record.client, (is_wanted(it.label), 0))),
            Event::Finished(_) => drop(self.clients.remove(&record.client)),
            Event::File { path, .. } => {
                // 0 is for reads whose `file` event was dropped.
                let next = self.numbers.len() + 1;
                let file = *self.numbers.entry(path.into()).or_insert(next);
                self.clients.entry(record.client).or_insert(unlabelled).1 = file;
            }
            Event::Issued(Issued { block, pages, wanted, .. }) => {
                let (true, file) = *self.clients.get(&record.client).unwrap_or(&unlabelled) else {
                    return;
                };
                if wanted.is_empty() && pages > 0 {
                    self.runs.push((file, block, pages.min(LONGEST_READ)));
                }
                let bits =
                    (0..wanted.len() * 8).filter(|bit| wanted[bit / 8] >> (bit % 8) & 1 == 1);
                self.runs.extend(bits.map(|bit| (file, block.saturating_add(bit as u64), 1)));
            }
            _ => {}
        }
    }

    /// Writes one block on each line. Several files are laid end to end, and comments say where
    /// each starts; a single file's blocks keep their numbers. `out` should be buffered.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let mut files = vec![("(unknown)", 0u64); self.numbers.len() + 1];
        self.numbers.iter().for_each(|(path, &file)| files[file].0 = path);
        for &(file, block, pages) in &self.runs {
            files[file].1 = files[file].1.max(block.saturating_add(pages.into()));
        }
        let (mut starts, mut next) = (Vec::new(), 0u64);
        for (path, end) in files {
            starts.push(next);
            if end > 0 {
                writeln!(out, "# from block {next}: {}", printable(path))?;
                next = next.saturating_add(end).saturating_add(LONGEST_READ.into());
            }
        }
        for &(file, block, pages) in &self.runs {
            let first = starts[file].saturating_add(block);
            (first..first.saturating_add(pages.into())).try_for_each(|it| writeln!(out, "{it}"))?;
        }
        out.flush()
    }
}
