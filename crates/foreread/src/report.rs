//! `foreread report`.

use std::fs::File;
use std::io::{BufWriter, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use qdepth::{Analysis, Perfetto, Text, TraceReader};

use crate::output::{self, Output, cannot_write, is_standard_output, note, print};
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

/// A Perfetto export under way, and where it goes.
type Export<'a> = (Perfetto<BufWriter<File>>, &'a Path);

impl Report {
    pub fn run(self) -> Result<()> {
        let paths: Vec<&Path> = [&*self.trace].into_iter().chain(self.trace2.as_deref()).collect();
        let traces = paths.iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?;
        let outputs = [self.html.as_deref(), self.perfetto.as_deref()];
        let [html, perfetto] = output::create(outputs, &paths)?;
        let mut export = perfetto.map(start_export).transpose()?;

        let mut reports = Vec::new();
        for (path, trace) in paths.iter().zip(traces) {
            let name = path.display().to_string();
            let report = analyse(&name, trace, &mut export)?;
            for warning in report.warnings() {
                note(format_args!("warning: {name}: {warning}"));
            }
            reports.push((name, report));
        }
        if let Some((perfetto, path)) = export {
            perfetto.finish().with_context(|| cannot_write(path))?;
        }
        if let Some(mut html) = html {
            html.write(|file| qdepth::write_html(&reports, BufWriter::new(file)))?;
        }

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

fn start_export(Output { file, path }: Output<'_>) -> Result<Export<'_>> {
    Ok((Perfetto::new(BufWriter::new(file)).with_context(|| cannot_write(path))?, path))
}

/// One pass, so that a trace may come from a pipe.
fn analyse(
    name: &str,
    mut trace: TraceReader<impl Read>,
    export: &mut Option<Export<'_>>,
) -> Result<qdepth::Report> {
    if let Some((perfetto, path)) = export {
        perfetto.begin_trace(name).with_context(|| cannot_write(path))?;
    }
    let mut analysis = Analysis::default();
    while let Some(record) = trace.next_record().with_context(|| name.to_owned())? {
        analysis.add(&record).with_context(|| name.to_owned())?;
        if let Some((perfetto, path)) = export {
            perfetto.add(&record).with_context(|| cannot_write(path))?;
        }
    }
    Ok(analysis.finish())
}
