//! `foreread report`.

use std::io::{BufWriter, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use qdepth::{BlockList, Perfetto, Text, TraceReader};

use crate::output::{
    self, Appears, Output, cannot_write, despite_closed_pipe, is_closed_pipe, is_standard_output,
    note, print,
};
use crate::{Usage, input, progress};

/// Explain a recorded run, or compare two
///
/// For each label, the report says how much of the time was spent waiting, for what, and what to
/// change. A trace that was cut short is reported as far as it goes, with a warning.
#[derive(Args)]
#[command(after_help = "\
Examples:
  foreread report run.trace
  foreread report before.trace after.trace --html both.html
  foreread report run.trace --blocks run.list && foreread bench --blocks run.list")]
pub struct Report {
    /// A file written by --trace, or by the qdepth layer; - is standard input
    trace: PathBuf,
    /// Another, to lay beside it
    trace2: Option<PathBuf>,
    /// Also write one page, with charts, that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also export reads as async slices and depth as counters, for Perfetto
    #[arg(long, value_name = "FILE")]
    perfetto: Option<PathBuf>,
    /// Also list the pages that the run read, for `replay` and `bench`
    #[arg(long, value_name = "FILE", conflicts_with = "trace2")]
    blocks: Option<PathBuf>,
    /// List only this label's; "" is the work that had none
    #[arg(long, value_name = "NAME", requires = "blocks")]
    label: Option<String>,
    /// Print JSON instead of text: an object, or for two traces an array
    #[arg(long)]
    json: bool,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let paths: Vec<&Path> = [&*self.trace].into_iter().chain(self.trace2.as_deref()).collect();
        if paths == [Path::new("-"); 2] {
            bail!(Usage("the two traces cannot both be standard input".into()));
        }
        let traces = paths.iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?;
        let outputs = [self.html.as_deref(), self.perfetto.as_deref(), self.blocks.as_deref()];
        let [mut html, mut perfetto, mut blocks] =
            output::create(outputs, &paths, Appears::WhenComplete)?;
        let named = paths.iter().map(|path| input::name(path)).zip(traces);
        let new_list = || self.label.as_deref().map(BlockList::of_label).unwrap_or_default();
        let mut list = blocks.is_some().then(new_list);
        let reports = match (&mut perfetto, &mut list) {
            (Some(output), list) => match export(named, output, list.as_mut()) {
                Err(error) if is_closed_pipe(&error) && (html.is_some() || list.is_some()) => {
                    bail!("standard output was closed before the other outputs were complete")
                }
                reports => reports?,
            },
            (None, Some(list)) => {
                read_each(named, |name, it| list.add(it).context(name.to_owned()))?
            }
            (None, None) => read_each(named, |name, it| it.report().context(name.to_owned()))?,
        };
        if let Some((blocks, list)) = blocks.as_mut().zip(list) {
            let whose =
                self.label.map_or(String::new(), |label| format!(" of the label {label:?}"));
            ensure!(!list.is_empty(), "{} has no reads{whose} to list", input::name(&self.trace));
            despite_closed_pipe(blocks.write(|file| list.write(BufWriter::new(file))))?;
        }
        if let Some(html) = &mut html {
            despite_closed_pipe(
                html.write(|file| qdepth::write_html(&reports, BufWriter::new(file))),
            )?;
        }
        output::publish([html, perfetto, blocks])?;

        match &reports[..] {
            _ if outputs.into_iter().flatten().any(is_standard_output) => Ok(()),
            [(_, report)] if self.json => print(serde_json::to_string(report)? + "\n"),
            [(_, a), (_, b)] if self.json => print(serde_json::to_string(&[a, b])? + "\n"),
            _ => print(Text(&reports)),
        }
    }
}

fn open(path: &Path) -> Result<TraceReader<impl Read + use<>>> {
    let file = progress::track("Reading the trace", input::open(path)?);
    TraceReader::new(file).with_context(|| input::name(path))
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
    mut list: Option<&mut BlockList>,
) -> Result<Vec<(String, qdepth::Report)>> {
    let mut perfetto = Perfetto::new(BufWriter::new(file)).with_context(|| cannot_write(path))?;
    let reports = read_each(traces, |name, trace| {
        let read = match &mut list {
            Some(list) => list.add_and_export(name, trace, &mut perfetto),
            None => perfetto.add(name, trace),
        };
        match read {
            Err(qdepth::Error::Export(cause)) => Err(cause).with_context(|| cannot_write(path)),
            read => read.context(name.to_owned()),
        }
    })?;
    perfetto.finish().with_context(|| cannot_write(path))?;
    Ok(reports)
}
