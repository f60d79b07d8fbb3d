//! `foreread replay`.

use anyhow::Result;
use clap::Args;

use crate::options::RunOptions;
use crate::output::{is_standard_output, note, print};
use crate::place::Place;
use crate::runs::{Run, Runs};
use crate::workload::WorkloadOptions;

/// Stream pages of any file, reading one byte of each
#[derive(Args)]
#[command(after_help = "\
Examples:
  foreread replay table.db --pattern random --trace run.trace
  foreread replay table.db --pattern backward --device cloud --stats -
  foreread replay s3://bucket/table.db --pattern random --limit 5000
  psql -c 'SELECT ctid FROM t ORDER BY key' | foreread replay base/5/16384 --blocks -")]
pub struct Replay {
    #[command(flatten)]
    workload: WorkloadOptions,
    /// Print the CRC-32 (zlib's) of all pages as delivered, and add it to --stats
    #[arg(long)]
    digest: bool,
    #[command(flatten)]
    options: RunOptions,
}

impl Replay {
    pub fn run(self) -> Result<()> {
        let options = &self.options;
        let place = Place::of(&self.workload.file, &options.setup)?;
        let rig = options.setup.rig(self.workload.page_size)?;
        let (file, _) = place.open_file(&rig.pool, &options.setup)?;
        let workload = self.workload.read_lists()?;
        if options.no_readahead && self.workload.unordered {
            note("note: --unordered has no effect with --no-readahead");
        }
        let stream = self.workload.stream_options(options.depth, options.prefetch);
        let replay = replay::Replay {
            read_ahead: (!options.no_readahead).then_some(stream),
            limit: options.limit,
            digest: self.digest,
            ..replay::Replay::default()
        };
        let mut outputs = options.stats.iter().chain(&options.trace);
        let may_print = !outputs.any(|path| is_standard_output(path));

        workload.warm_up(&file)?;
        let mut runs = Runs::start(options, &self.workload.inputs())?;
        for _ in 0..options.repeat {
            let replay::Outcome { elapsed_ns, stats, crc32, .. } =
                workload.run(&rig, &file, replay.clone(), "Replaying")?;
            runs.record(
                &rig.pool,
                &Run { elapsed_ns, stats, file: Some(&file), rows: None, crc32 },
            )?;
            if let Some(crc32) = crc32.filter(|_| may_print) {
                runs.pass_on(print(format_args!("{crc32}\n")))?;
            }
        }
        place.note_traffic();
        runs.finish()
    }
}
