//! Reports for a terminal.

use std::fmt;

use crate::distribution::{Bar, Distribution};
use crate::figures::COLLECTION_NOTE;
use crate::report::{Filler, Report};
use crate::units::{bytes, count, duration, percent, ratio};

const BAR_WIDTH: usize = 24;

/// Named reports as text: each one's verdict, then their figures side by side.
pub struct Text<'a>(pub &'a [(String, Report)]);

impl fmt::Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reports = self.0;
        let mut rows = Vec::new();
        for (name, report) in reports {
            if reports.len() > 1 {
                write!(out, "{}: ", printable(name))?;
            }
            writeln!(out, "{}\n", report.verdict)?;
            write_labels(out, report.named_labels())?;
        }
        if let Some(comparison) = comparison(reports) {
            writeln!(out, "{}\n", printable(&comparison))?;
            rows.push(row("", reports.iter().map(|(name, _)| name.clone())));
        }

        let figures: Vec<_> = reports.iter().map(|(_, report)| report.figures()).collect();
        for (index, (label, _)) in figures.first().into_iter().flatten().enumerate() {
            rows.push(row(label, figures.iter().map(|figures| figures[index].1.clone())));
        }
        let all = Distribution::aligned(reports.iter().map(|(_, report)| report));
        for (kind, distribution) in all.first().into_iter().flatten().enumerate() {
            if !distribution.bars.is_empty() {
                rows.push(vec![format!("\n{}", distribution.title)]);
            }
            for (index, Bar { label, .. }) in distribution.bars.iter().enumerate() {
                let shares = all.iter().map(|report| report[kind].bars[index].share);
                let cell = |share| format!("{:>4} {}", percent(share), bar(share, BAR_WIDTH));
                rows.push(row(&format!("  {label}"), shares.map(cell)));
            }
        }
        write_table(out, &rows)?;

        for (name, report) in reports {
            for device in &report.devices {
                writeln!(out, "\nQueue of {} in {}", printable(&device.name), printable(name))?;
                let filler = |it: &Filler| {
                    let depth = format!("{:.1} deep", it.avg_depth);
                    let requests = format!("{} requests", count(it.requests));
                    row("", [it.name(), depth, requests, bytes(it.bytes)].into_iter())
                };
                write_table(out, &Vec::from_iter(device.fillers.iter().map(filler)))?;
            }
        }
        for (name, report) in reports.iter().filter(|(_, report)| !report.files.is_empty()) {
            writeln!(out, "\nReads by file in {}", printable(name))?;
            for file in &report.files {
                writeln!(out, "  {:>11}  {}", count(file.reads), printable(&file.path))?;
            }
        }
        writeln!(out, "\n{COLLECTION_NOTE}")
    }
}

/// The ranking, and the verdicts after the first, which is the report's own.
fn write_labels(out: &mut fmt::Formatter<'_>, labels: &[Report]) -> fmt::Result {
    if labels.len() < 2 {
        return Ok(());
    }
    let rows = Report::ranking(labels).into_iter();
    write_table(out, &Vec::from_iter(rows.map(|row| row.map(|cell| printable(&cell)).into())))?;
    for label in &labels[1..] {
        writeln!(out, "\n{}: {}", printable(label.name()), label.verdict)?;
    }
    writeln!(out)
}

/// A sentence on which of two runs was the quicker.
pub(crate) fn comparison(reports: &[(String, Report)]) -> Option<String> {
    let [(first_name, first), (second_name, second)] = reports else { return None };
    let (before, after) = (first.elapsed_ns, second.elapsed_ns);
    let factor = match (before.min(after), after <= before) {
        (0, _) => String::new(),
        (_, true) => format!(": {:.2} times as fast", ratio(before, after)),
        (_, false) => format!(": {:.2} times as long", ratio(after, before)),
    };
    let (before, after) = (duration(before), duration(after));
    Some(format!("{second_name} took {after} against {before} for {first_name}{factor}."))
}

fn row(label: &str, cells: impl Iterator<Item = String>) -> Vec<String> {
    std::iter::once(label.to_owned()).chain(cells.map(|cell| printable(&cell))).collect()
}

/// Pads every cell but a row's last to its column's width.
fn write_table(out: &mut fmt::Formatter<'_>, rows: &[Vec<String>]) -> fmt::Result {
    let width = |column: usize| {
        let padded = rows.iter().filter(|row| column + 1 < row.len());
        padded.map(|row| row[column].chars().count()).max().unwrap_or(0)
    };
    let widths = Vec::from_iter((0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width));
    for row in rows {
        let mut line = String::new();
        for (column, cell) in row.iter().enumerate() {
            line += cell;
            line += &" ".repeat(widths[column].saturating_sub(cell.chars().count()) + 2);
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

pub(crate) fn bar(share: f64, width: usize) -> String {
    "█".repeat((share * width as f64).round() as usize)
}

/// Spells out control characters, which would otherwise steer the terminal.
pub(crate) fn printable(text: &str) -> String {
    // The others end a line, or reverse the text that follows them.
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let spell = |c: char| if steers(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(spell).collect()
}
