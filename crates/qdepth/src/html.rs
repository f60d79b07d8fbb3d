//! Self-contained pages. Everything that came from a user reaches a page as JSON, and the scripts
//! put it only into text nodes.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use crate::distribution::{Distribution, KINDS};
use crate::figures::COLLECTION_NOTE;
use crate::report::{DeviceUse, FileUse, Filler, Report};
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
    warnings: Vec<String>,
    elapsed_ns: u64,
    whole: View<'a>,
    labels: Vec<View<'a>>,
    ranking: Vec<[String; 7]>,
    devices: Vec<Value>,
}

/// What is shown of a whole run, or of one label.
#[derive(Serialize)]
struct View<'a> {
    label: Option<&'a str>,
    name: &'a str,
    verdict: &'a Verdict,
    figures: Vec<(&'static str, String)>,
    distributions: [Distribution; KINDS],
    files: &'a [FileUse],
    reads: u64,
    timeline: &'a Timeline,
}

impl<'a> View<'a> {
    fn new(report: &'a Report, distributions: [Distribution; KINDS]) -> Self {
        Self {
            label: report.label.as_deref(),
            name: report.name(),
            verdict: &report.verdict,
            figures: report.figures(),
            distributions,
            files: &report.files,
            reads: report.counters.reads,
            timeline: &report.timeline,
        }
    }
}

fn device(device: &DeviceUse) -> Value {
    let filler = |it: &Filler| {
        // A `Value` would spell out an f32 with all the digits of an f64.
        let depths = it.depths.iter().map(|&depth| (f64::from(depth) * 1e3).round() / 1e3);
        let depths = Vec::from_iter(depths);
        json!({
            "name": it.name(), "label": it.label, "eviction": it.eviction, "depths": depths,
            "mean": it.avg_depth,
        })
    };
    let fillers = Vec::from_iter(device.fillers.iter().map(filler));
    json!({ "name": device.name, "bucket_ns": device.bucket_ns, "fillers": fillers })
}

/// Writes a page, which works offline, that lays named reports side by side.
pub fn write_html(reports: &[(String, Report)], out: impl Write) -> io::Result<()> {
    let distributions = Distribution::aligned(reports.iter().map(|(_, report)| report));
    let runs = reports.iter().zip(distributions).map(|((name, report), distributions)| Run {
        name,
        warnings: report.warnings(),
        elapsed_ns: report.elapsed_ns,
        whole: View::new(report, distributions),
        labels: report.named_labels().iter().map(|it| View::new(it, it.distributions())).collect(),
        ranking: Report::ranking(report.named_labels()),
        devices: report.devices.iter().map(device).collect(),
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
