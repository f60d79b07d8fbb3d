//! The database and its queries.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use bench_harness::data::directory;

use crate::shell::Shell;

/// All random numbers of `shop.sql` are below this.
const MODULUS: u64 = 2_147_483_647;

pub struct Shop {
    pub path: PathBuf,
    rows: u64,
}

/// Has `make` write the file `name` of the data directory, unless it is there.
fn kept(name: &str, make: impl FnOnce(&Path) -> String) -> Result<PathBuf> {
    let path = directory()?.join(name);
    if !path.exists() {
        eprintln!("writing {}", path.display());
        let scratch = tempfile::tempdir_in(directory()?)?;
        let draft = scratch.path().join(name);
        Shell::start(None, &[])?.time(&make(&draft))?;
        fs::rename(draft, &path)?;
    }
    Ok(path)
}

impl Shop {
    pub fn aged(rows: u64, note_bytes: u64) -> Result<Self> {
        let sql = include_str!("shop.sql")
            .replace("ROWS", &rows.to_string())
            .replace("NOTE_BYTES", &note_bytes.to_string());
        let make = |path: &Path| format!(".open '{}'\n{sql}", path.display());
        Ok(Self { path: kept(&format!("shop-{rows}x{note_bytes}.db"), make)?, rows })
    }

    pub fn vacuumed(&self) -> Result<Self> {
        let name = self.path.with_extension("vacuumed.db");
        let name = name.file_name().unwrap_or_default().to_string_lossy();
        let from = self.path.display();
        let make = |to: &Path| format!(".open '{from}'\nVACUUM INTO '{}';", to.display());
        Ok(Self { path: kept(&name, make)?, rows: self.rows })
    }

    /// Brings all of it into the kernel's cache.
    pub fn cache(&self) -> Result<()> {
        Ok(io::copy(&mut File::open(&self.path)?, &mut io::sink()).map(drop)?)
    }

    /// A scan of the first `rows` of the table, by a range of its key.
    pub fn table_scan(&self, rows: u64) -> String {
        let end = MODULUS * rows / self.rows;
        format!("SELECT count(*), max(length(note)) FROM orders WHERE id <= {end};")
    }

    /// About `rows` rows through an index, in `order`.
    pub fn index_range(&self, rows: u64, order: &str) -> String {
        let first = self.rows / 30;
        format!(
            "SELECT sum(cents) FROM (SELECT cents FROM orders WHERE customer BETWEEN {first} AND {} \
             ORDER BY customer {order} LIMIT {});",
            first + rows / 10,
            self.rows
        )
    }

    pub fn covering_scan(&self, rows: u64) -> String {
        let end = MODULUS * rows / self.rows;
        format!("SELECT sum(cents) FROM orders INDEXED BY by_time WHERE placed <= {end};")
    }

    /// The four kinds of long query, with `scanned` rows in each scan and `fetched` in each range.
    pub fn long_queries(&self, scanned: u64, fetched: u64) -> [(&'static str, String); 4] {
        [
            ("table scan", self.table_scan(scanned)),
            ("index range", self.index_range(fetched, "ASC")),
            ("index range, backward", self.index_range(fetched, "DESC")),
            ("covering scan", self.covering_scan(scanned)),
        ]
    }

    /// `count` statements of each kind that reads one row, at scattered places.
    pub fn short_queries(count: u64) -> [(&'static str, String); 2] {
        let keys = || std::iter::successors(Some(20_270_102), |x| Some(x * 48_271 % MODULUS));
        let script = |statement: fn(u64) -> String| {
            keys().skip(1).take(count as usize).map(statement).collect::<Vec<_>>().join("\n")
        };
        [
            ("look-ups by key", script(|id| format!("SELECT cents FROM orders WHERE id = {id};"))),
            (
                "`LIMIT 1` by index",
                script(|at| {
                    format!("SELECT note FROM orders WHERE placed > {at} ORDER BY placed LIMIT 1;")
                }),
            ),
        ]
    }
}
