//! The results of a run, which are also the format of a baseline.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const FORMAT: &str = "foreread bench";
/// It rises when a field goes or changes its meaning. A reader passes over fields that it lacks.
const VERSION: u64 = 1;
/// Room for a hundred thousand rows.
const LONGEST_BYTES: u64 = 64 << 20;

/// Every case on every device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Results {
    format: String,
    version: u64,
    /// Bytes in a page.
    pub page_size: usize,
    /// Bytes in the pool.
    pub pool_bytes: usize,
    /// In the order of running.
    pub rows: Vec<Measured>,
}

/// One case on one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measured {
    /// The pattern's name, or the list's path.
    pub case: String,
    /// The device's name.
    pub device: String,
    /// Whether the time is virtual, and so exact.
    pub simulated: bool,
    /// The CRC-32 of the case's blocks.
    pub blocks_crc32: u32,
    /// What the stream took.
    pub elapsed_ns: u64,
    /// The requests that it made.
    pub reads: u64,
    /// The pages that they brought.
    pub pages_read: u64,
    /// What pinning each page when it is needed takes.
    pub no_read_ahead_ns: u64,
    /// The least time possible, on a simulated device.
    pub floor_ns: Option<u64>,
    /// What the model of PostgreSQL 18 takes there.
    pub model_18_ns: Option<u64>,
    /// And that of 19.
    pub model_19_ns: Option<u64>,
}

impl Results {
    pub(crate) fn new(page_size: usize, pool_bytes: usize) -> Self {
        Self { format: FORMAT.into(), version: VERSION, page_size, pool_bytes, rows: Vec::new() }
    }

    /// Reads a baseline.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            // PowerShell saves what `--json` prints as UTF-16.
            let file = File::open(path)?.take(LONGEST_BYTES);
            let input = BufReader::new(DecodeReaderBytesBuilder::new().build(file));
            let json: Value = serde_json::from_reader(input).context("it is no baseline")?;
            ensure!(
                json["format"] == FORMAT,
                "it is no baseline: its `format` is not {FORMAT:?}; --save-baseline writes one"
            );
            let version = &json["version"];
            ensure!(
                *version == VERSION,
                "it has version {version}, and this program reads {VERSION}"
            );
            Ok(serde_json::from_value(json)?)
        };
        read().with_context(|| format!("cannot read the baseline {}", path.display()))
    }

    /// As a baseline, with a line for each row so that two compare well in version control.
    pub fn to_json(&self) -> String {
        let Self { format, version, page_size, pool_bytes, rows } = self;
        let row = |row| serde_json::to_string(row).expect("it has no maps");
        let rows = Vec::from_iter(rows.iter().map(row)).join(",\n");
        format!(
            "{{\"format\":\"{format}\",\"version\":{version},\"page_size\":{page_size},\
             \"pool_bytes\":{pool_bytes},\"rows\":[\n{rows}\n]}}\n"
        )
    }
}
