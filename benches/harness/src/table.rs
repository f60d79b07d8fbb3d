//! Markdown tables that are also readable at a terminal.

use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result, bail};

/// A table of text, printed with its columns lined up.
#[derive(Clone, Debug)]
pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// An empty table with these column names.
    pub fn new(header: &[&str]) -> Table {
        Table { header: header.iter().map(|&name| name.to_owned()).collect(), rows: Vec::new() }
    }

    /// Appends a row, which must have a cell for each column.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let cells: Vec<_> = cells.into_iter().map(|cell| cell.replace('|', "\\|")).collect();
        assert_eq!(cells.len(), self.header.len(), "a row needs one cell for each column");
        self.rows.push(cells);
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| {
            let cells = self.rows.iter().chain([&self.header]);
            cells.map(|row| row[column].chars().count()).fold(3, usize::max)
        };
        let widths: Vec<_> = (0..self.header.len()).map(width).collect();
        let rule: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
        for row in [&self.header, &rule].into_iter().chain(&self.rows) {
            for (cell, width) in row.iter().zip(&widths) {
                write!(f, "| {cell:width$} ")?;
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}

/// The cell that says whether a target is met.
pub fn verdict(met: bool) -> String {
    if met { "yes" } else { "**no**" }.to_owned()
}

/// A time to three figures.
pub fn time(ns: f64) -> String {
    let (value, unit) = [(1e9, "s"), (1e6, "ms"), (1e3, "us")]
        .into_iter()
        .find(|&(scale, _)| ns >= scale)
        .map_or((ns, "ns"), |(scale, unit)| (ns / scale, unit));
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

/// Puts `tables` between `<!-- SECTION -->` and `<!-- end -->`, in the page of `folder` that has those.
pub fn replace_tables(folder: &Path, section: &str, tables: &str) -> Result<()> {
    let (start, end) = (format!("<!-- {section} -->"), "<!-- end -->");
    for entry in fs::read_dir(folder)? {
        let page = entry?.path();
        if let Some((before, rest)) = fs::read_to_string(&page)?.split_once(&start) {
            let (_, after) =
                rest.split_once(end).with_context(|| format!("no {end} follows {start}"))?;
            return Ok(fs::write(page, format!("{before}{start}\n\n{tables}{end}{after}"))?);
        }
    }
    bail!("no page has {start}")
}
