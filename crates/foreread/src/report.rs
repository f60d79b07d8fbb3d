//! `foreread report`.

use std::fs::File;
use std::io::{BufWriter, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use qdepth::{Perfetto, Text, TraceReader};

use crate::output::{self, Appears, Output, cannot_write, is_standard_output, note, print};
use crate::progress;

/// Explain a recorded run, or compare two
///
/// The report says how much of the time was spent waiting, what limited the depth, and what to
/// change. A trace that was cut short is reported as far as it goes, with a warning.
#[derive(Args)]
#[command(after_help = "\
Examples:
  foreread report run.trace
  foreread report before.trace after.trace --html both.html")]
pub struct Report {
    /// A file written by --trace, or by the qdepth layer
    trace: PathBuf,
    /// Another, to lay beside it
    trace2: Option<PathBuf>,
    /// Also write one page, with charts, that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also export reads as async slices and depth as counters, for Perfetto
    #[arg(long, value_name = "FILE")]
    perfetto: Option<PathBuf>,
    /// Print JSON instead of text: an object, or for two traces an array
    #[arg(long)]
    json: bool,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let paths: Vec<&Path> = [&*self.trace].into_iter().chain(self.trace2.as_deref()).collect();
        let traces = paths.iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?;
        let outputs = [self.html.as_deref(), self.perfetto.as_deref()];
        let [mut html, mut perfetto] = output::create(outputs, &paths, Appears::WhenComplete)?;
        let named = paths.iter().map(|path| path.display().to_string()).zip(traces);
        let reports = match &mut perfetto {
            Some(output) => export(named, output)?,
            None => read_each(named, |name, trace| trace.report().context(name.to_owned()))?,
        };
        if let Some(html) = &mut html {
            html.write(|file| qdepth::write_html(&reports, BufWriter::new(file)))?;
        }
        output::publish([html, perfetto])?;

        match &reports[..] {
            _ if outputs.into_iter().flatten().any(is_standard_output) => Ok(()),
            [(_, report)] if self.json => print(serde_json::to_string(report)? + "\n"),
            [(_, a), (_, b)] if self.json => print(serde_json::to_string(&[a, b])? + "\n"),
            _ => print(Text(&reports)),
        }
    }
}

fn open(path: &Path) -> Result<TraceReader<impl Read + use<>>> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let input = progress::track("Reading the trace", file);
    TraceReader::new(input).with_context(|| path.display().to_string())
}

/// Reports on each trace with `read`, and prints the warnings.
fn read_each<T>(
    traces: impl Iterator<Item = (String, T)>,
    mut read: impl FnMut(&str, T) -> Result<qdepth::Report>,
) -> Result<Vec<(String, qdepth::Report)>> {
    let mut reports = Vec::new();
    for (name, trace) in traces {
        let report = read(&name, trace)?;
        for warning in report.warnings() {
            note(format_args!("warning: {name}: {warning}"));
        }
        reports.push((name, report));
    }
    Ok(reports)
}

/// The same, with an export for Perfetto made in the one pass.
fn export(
    traces: impl Iterator<Item = (String, TraceReader<impl Read>)>,
    Output { file, path, .. }: &mut Output<'_>,
) -> Result<Vec<(String, qdepth::Report)>> {
    let mut perfetto = Perfetto::new(BufWriter::new(file)).with_context(|| cannot_write(path))?;
    let reports = read_each(traces, |name, trace| match perfetto.add(name, trace) {
        Err(qdepth::Error::Export(cause)) => Err(cause).with_context(|| cannot_write(path)),
        read => read.context(name.to_owned()),
    })?;
    perfetto.finish().with_context(|| cannot_write(path))?;
    Ok(reports)
}
