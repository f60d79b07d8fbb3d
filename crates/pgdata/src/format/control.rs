//! `global/pg_control`: how the cluster was built, and how it last stopped.

use super::{Malformed, Version, bytes_at, check_crc, u32_at};

/// The fields of the control file that a reader needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Control {
    /// The layout of the catalogs.
    pub catalog_version: u32,
    /// What the server was doing when it last wrote the file.
    pub state: State,
    /// The log position of the last checkpoint. It moves whenever a server runs.
    pub checkpoint: u64,
    /// The first transaction id not yet given out.
    pub next_transaction: u32,
    /// The first multixact id not yet given out.
    pub next_multixact: u32,
    /// Where the next multixact's members would go.
    pub next_member: u32,
    /// The strictest alignment of any value.
    pub max_alignment: u32,
    /// Bytes in a page.
    pub page_size: u32,
    /// Pages in each file of a table.
    pub segment_pages: u32,
    /// Bytes in a `name`.
    pub name_size: u32,
    /// Whether pages carry checksums.
    pub checksums: bool,
}

/// What a server was doing, by its control file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Shut down cleanly: the files hold everything that was committed.
    Stopped,
    /// Shut down while replaying a log, as a standby is.
    StoppedInRecovery,
    /// Replaying a log, or killed while doing so.
    Recovering,
    /// Starting, serving or stopping, or killed while doing so.
    Running,
}

impl Control {
    /// Parses the file's contents, checking its version and checksum.
    pub fn parse(bytes: &[u8], version: &Version) -> Result<Self, Malformed> {
        match u32_at(bytes, 8)? {
            layout if layout == version.control => check_crc(bytes, version.control_crc_offset)?,
            layout if layout.swap_bytes() == version.control => {
                return Err(Malformed("it was written on a big-endian machine"));
            }
            _ => return Err(Malformed("it is not of the version that PG_VERSION names")),
        }
        Ok(Self {
            catalog_version: u32_at(bytes, 12)?,
            state: match u32_at(bytes, 16)? {
                1 => State::Stopped,
                2 => State::StoppedInRecovery,
                4 | 5 => State::Recovering,
                0 | 3 | 6 => State::Running,
                _ => return Err(Malformed("it holds an unknown state")),
            },
            checkpoint: u64::from_le_bytes(bytes_at(bytes, 32)?),
            next_transaction: u32_at(bytes, 64)?,
            next_multixact: u32_at(bytes, 76)?,
            next_member: u32_at(bytes, 80)?,
            max_alignment: u32_at(bytes, 204)?,
            page_size: u32_at(bytes, 216)?,
            segment_pages: u32_at(bytes, 220)?,
            name_size: u32_at(bytes, 232)?,
            checksums: u32_at(bytes, 252)? != 0,
        })
    }
}
