//! Self-contained pages. Everything that came from a user reaches a page as JSON, and the scripts
//! put it only into text nodes.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use crate::distribution::Distribution;
use crate::figures::COLLECTION_NOTE;
use crate::report::{FileUse, Report};
use crate::sweep::{Sweep, SweepPoint};
use crate::text::comparison;
use crate::timeline::Timeline;
use crate::verdict::Verdict;

#[derive(Serialize)]
struct Page<'a> {
    comparison: Option<String>,
    note: &'a str,
    runs: Vec<Run<'a>>,
}

#[derive(Serialize)]
struct Run<'a> {
    name: &'a str,
    verdict: &'a Verdict,
    warnings: Vec<String>,
    figures: Vec<(&'static str, String)>,
    distributions: [Distribution; 6],
    files: &'a [FileUse],
    reads: u64,
    elapsed_ns: u64,
    timeline: &'a Timeline,
}

/// Writes a page, which works offline, that lays named reports side by side.
pub fn write_html(reports: &[(String, Report)], out: impl Write) -> io::Result<()> {
    let distributions = Distribution::aligned(reports.iter().map(|(_, report)| report));
    let runs = reports.iter().zip(distributions).map(|((name, report), distributions)| Run {
        name,
        verdict: &report.verdict,
        warnings: report.warnings(),
        figures: report.figures(),
        distributions,
        files: &report.files,
        reads: report.counters.reads,
        elapsed_ns: report.elapsed_ns,
        timeline: &report.timeline,
    });
    let page =
        Page { comparison: comparison(reports), note: COLLECTION_NOTE, runs: runs.collect() };
    write_page("Queue depth", include_str!("../assets/report.js"), &page, out)
}

/// Writes a page, which works offline, that plots a sweep. `name` says what was run.
pub fn write_sweep_html(name: &str, sweep: &Sweep, out: impl Write) -> io::Result<()> {
    let page = json!({
        "name": name,
        "summary": sweep.summary(),
        "knee": sweep.knee,
        "depths": Vec::from_iter(sweep.fixed.iter().map(|point| point.depth)),
        "speeds": Vec::from_iter(sweep.fixed.iter().map(SweepPoint::pages_per_second)),
        "auto": { "depth": sweep.auto.avg_depth, "speed": sweep.auto.pages_per_second() },
        "table": sweep.table(),
    });
    write_page("Throughput against depth", include_str!("../assets/sweep.js"), &page, out)
}

fn write_page(
    title: &str,
    script: &str,
    data: &impl Serialize,
    mut out: impl Write,
) -> io::Result<()> {
    write!(
        out,
        include_str!("../assets/page.html"),
        title = title,
        uplot_licence = include_str!("../assets/uplot/LICENSE"),
        uplot_style = include_str!("../assets/uplot/uPlot.min.css"),
        uplot_script = include_str!("../assets/uplot/uPlot.iife.min.js"),
        style = include_str!("../assets/page.css"),
        common_script = include_str!("../assets/page.js"),
        script = script,
        // Only a `<` can end the script element, and in JSON one occurs only inside a string.
        data = serde_json::to_string(data)?.replace('<', "\\u003c"),
    )?;
    out.flush()
}
