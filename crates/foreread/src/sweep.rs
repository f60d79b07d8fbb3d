//! `foreread sweep`.

use std::io::BufWriter;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use qdepth::SweepPoint;
use qdepth::units::ratio;
use read_stream::Depth;
use replay::Replay;

use crate::options::{Prefetch, Setup};
use crate::output::{self, Appears, print};
use crate::place::Place;
use crate::table::printable;
use crate::workload::{Workload, WorkloadOptions, uncache};

/// Replay at depths 1, 2, 4, ... and at auto, and show where more depth stops paying
///
/// Every run is cold: it has a fresh pool, and for buffered I/O the file is first dropped from the
/// kernel's cache.
#[derive(Args)]
#[command(after_help = "\
Examples:
  foreread sweep table.db --pattern random --limit 20000
  foreread sweep table.db --blocks order.txt --device remote --html sweep.html")]
pub struct Sweep {
    #[command(flatten)]
    workload: WorkloadOptions,
    /// Stop each run after N pages
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Run N times at each depth, and take the median
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Also plot the sweep in a page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print JSON instead of the table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    prefetch: Prefetch,
    #[command(flatten)]
    setup: Setup,
}

impl Sweep {
    pub fn run(self) -> Result<()> {
        let place = Place::of(&self.workload.file, &self.setup)?;
        let rig = self.setup.rig(self.workload.page_size)?;
        let (file, max_depth) = place.open_file(&rig.pool, &self.setup)?;
        let workload = self.workload.read_lists()?;
        let inputs = self.workload.inputs();
        let [mut html] = output::create([self.html.as_deref()], &inputs, Appears::WhenComplete)?;
        self.setup.explain(&rig.pool, Some(&file));
        let via = self.setup.via(&file);
        let name = format!("{} {via}", file.path().display());
        drop((rig, file));

        let run = |depth| self.run_once(&place, &workload, depth);
        let sweep = qdepth::Sweep::measure(max_depth, self.repeat, run)?;
        place.note_traffic();
        if let Some(html) = &mut html {
            html.write(|file| qdepth::write_sweep_html(&name, &sweep, BufWriter::new(file)))?;
        }
        output::publish([html])?;
        if self.html.as_deref().is_some_and(output::is_standard_output) {
            Ok(())
        } else if self.json {
            print(serde_json::to_string(&sweep)? + "\n")
        } else {
            print(format_args!("{}\n\n{sweep}", printable(&name)))
        }
    }

    fn run_once(
        &self,
        place: &Place,
        workload: &Workload<'_>,
        depth: Option<usize>,
    ) -> Result<SweepPoint> {
        let rig = self.setup.rig(self.workload.page_size)?;
        let (file, _) = place.open_file(&rig.pool, &self.setup)?;
        if let Place::Local(path) = place
            && !file.is_direct()
            && rig.simulator.is_none()
        {
            uncache(path)?;
        }
        workload.warm_up(&file)?;
        let label = depth.map_or("Depth auto".into(), |depth| format!("Depth {depth}"));
        let fixed = depth.map_or(Depth::Auto, Depth::Fixed);
        let read_ahead = Some(self.workload.stream_options(fixed, self.prefetch));
        let replay = Replay { read_ahead, limit: self.limit, ..Replay::default() };
        let replay::Outcome { elapsed_ns, stats, .. } =
            workload.run(&rig, &file, replay, &label)?;
        ensure!(stats.reads > 0, "there is no depth to sweep: no page had to be read");
        Ok(SweepPoint {
            depth,
            elapsed_ns,
            pages: stats.pages,
            bytes_read: stats.pages_read * self.workload.page_size as u64,
            avg_depth: ratio(stats.depth_ns, elapsed_ns),
        })
    }
}
