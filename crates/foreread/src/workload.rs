//! The file and the blocks that `replay` and `sweep` read.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bufmgr::File;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use read_stream::{CpuPrefetch, Depth, Options, Order};
use replay::{Fit, ListError, MAX_LIST_LINES, Outcome, Pattern, Replay};

use crate::options::{Prefetch, Rig, parse_size};
use crate::{Usage, input, progress};

/// Longer work on a page is a slip of the keyboard, and could overflow virtual time.
const MAX_WORK: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct WorkloadOptions {
    /// Any file, or an s3://, gs://, az://, http:// or https:// URL. It is only read
    pub file: PathBuf,
    /// A text file, or - for standard input, with a block number on each line. A tuple id such as
    /// (12,3) counts as its block, so psql's output of SELECT ctid ... ORDER BY key will do
    #[arg(long, value_name = "LIST", conflicts_with_all = ["pattern", "seed"])]
    blocks: Option<PathBuf>,
    /// An order of blocks, fitted to the file
    #[arg(long, value_name = "NAME", default_value = "forward")]
    #[arg(value_parser = PossibleValuesParser::new(Pattern::NAMED.map(|(name, _)| name))
        .try_map(|name| name.parse::<Pattern>()))]
    pattern: Pattern,
    /// Another draw of the pattern's random choices
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// A list of blocks to read first, and not count
    #[arg(long, value_name = "LIST")]
    warm: Option<PathBuf>,
    /// A power of two from 512B to 64KiB
    #[arg(long, value_name = "SIZE", default_value = "8KiB", value_parser = parse_size)]
    pub page_size: usize,
    /// Time to spend on each page, as 20us
    #[arg(long, value_name = "DURATION", value_parser = parse_work)]
    work: Option<Duration>,
    /// Deliver pages as their reads complete
    #[arg(long)]
    pub unordered: bool,
}

fn parse_work(text: &str) -> Result<Duration, &'static str> {
    let work = humantime::parse_duration(text).ok().filter(|work| *work <= MAX_WORK);
    work.ok_or("expected a time such as 500ns, 20us or 2ms, up to a minute")
}

/// The options, with their lists read.
pub struct Workload<'a> {
    options: &'a WorkloadOptions,
    blocks: Option<Vec<u64>>,
    warm: Vec<u64>,
}

impl WorkloadOptions {
    /// The files that no output may overwrite.
    pub fn inputs(&self) -> Vec<&Path> {
        [Some(&*self.file), self.blocks.as_deref(), self.warm.as_deref()]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn read_lists(&self) -> Result<Workload<'_>> {
        if [&self.blocks, &self.warm].iter().all(|list| list.as_deref() == Some(Path::new("-"))) {
            bail!(Usage("--blocks and --warm cannot both be standard input".into()));
        }
        let blocks = self.blocks.as_deref().map(read_list).transpose()?;
        let warm = self.warm.as_deref().map(read_list).transpose()?.unwrap_or_default();
        Ok(Workload { options: self, blocks, warm })
    }

    pub fn stream_options(&self, depth: Depth, prefetch: Prefetch) -> Options {
        let mut options = Options::default().depth(depth);
        if self.unordered {
            options = options.order(Order::Completion);
        }
        if prefetch.no_cpu_prefetch {
            options = options.cpu_prefetch(CpuPrefetch::Off);
        }
        options
    }
}

/// Drops a file from the kernel's cache.
pub fn uncache(path: &Path) -> Result<()> {
    replay::uncache(path)
        .with_context(|| format!("cannot drop {} from the kernel's cache", path.display()))
}

pub fn read_list(path: &Path) -> Result<Vec<u64>> {
    let (name, file) = (input::name(path), input::open(path)?);
    // A file is sure to end, so only memory limits it.
    let max_lines = if file.metadata()?.is_file() { u64::MAX } else { MAX_LIST_LINES };
    let input: Box<dyn Read> = match file.is_terminal() {
        true => Box::new(file),
        false => Box::new(progress::track("Reading the list", file)),
    };
    match replay::read_list_up_to(input, max_lines) {
        Err(error @ ListError::TooLong { .. }) => {
            bail!("{name}: {error}; if it has an end, save it to a file and name that")
        }
        read => read.context(name),
    }
}

impl Workload<'_> {
    fn fit(&self, file: &File) -> Fit {
        Fit::file(file.page_count()).seed(self.options.seed)
    }

    /// Reads `--warm`, and the pages that the pattern assumes to be cached.
    pub fn warm_up(&self, file: &File) -> Result<()> {
        let assumed = self.blocks.is_none().then(|| self.options.pattern.warm(self.fit(file)));
        Ok(replay::warm(file, self.warm.iter().copied().chain(assumed.into_iter().flatten()))?)
    }

    /// Runs `replay` with this workload's work, under a progress bar.
    pub fn run(&self, rig: &Rig, file: &File, replay: Replay<'_>, label: &str) -> Result<Outcome> {
        let (pattern, fit) = (self.options.pattern, self.fit(file));
        let work = self.options.work.unwrap_or_default();
        let replay = Replay { work, simulator: rig.simulator.as_deref(), ..replay };
        let pages = self.blocks.as_ref().map_or(pattern.count(fit), |blocks| blocks.len() as u64);
        let bar = progress::bar(label, Some(pages.min(replay.limit.unwrap_or(pages))));
        let progress = |pages| bar.set_position(pages);
        Ok(match &self.blocks {
            Some(blocks) => replay.run(file, blocks.iter().copied(), progress)?,
            None => replay.run(file, pattern.blocks(fit), progress)?,
        })
    }
}
