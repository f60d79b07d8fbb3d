//! The major versions that can be read, and the numbers in which their files differ. The columns
//! in which their catalogs differ are in `catalog/layouts.rs`.

/// A major version of PostgreSQL.
#[derive(Debug, PartialEq, Eq)]
pub struct Version {
    /// Its number, as in `PG_VERSION`.
    pub major: u32,
    /// The layout of the control file.
    pub(crate) control: u32,
    /// The layout and first contents of the catalogs.
    pub(crate) catalog: u32,
    /// Where the control file's checksum is.
    pub(crate) control_crc_offset: usize,
    /// How many entries a filenode map has room for.
    pub(crate) map_entries: usize,
}

/// Oldest first.
#[rustfmt::skip]
pub static VERSIONS: [Version; 5] = [
    Version { major: 14, control: 1300, catalog: 202_107_181, control_crc_offset: 288, map_entries: 62 },
    Version { major: 15, control: 1300, catalog: 202_209_061, control_crc_offset: 288, map_entries: 62 },
    Version { major: 16, control: 1300, catalog: 202_307_071, control_crc_offset: 288, map_entries: 64 },
    Version { major: 17, control: 1700, catalog: 202_406_281, control_crc_offset: 288, map_entries: 64 },
    Version { major: 18, control: 1800, catalog: 202_506_291, control_crc_offset: 292, map_entries: 64 },
];

impl Version {
    /// The version that a `PG_VERSION` file names, if it is one of ours.
    pub(crate) fn named(text: &str) -> Option<&'static Version> {
        VERSIONS.iter().find(|version| version.major.to_string() == text)
    }

    /// What its clusters call their folder in a tablespace.
    pub(crate) fn tablespace_folder(&self) -> String {
        format!("PG_{}_{}", self.major, self.catalog)
    }

    /// Whether a `"char"` above 127 prints in octal, and not as its byte.
    pub(crate) fn escapes_chars(&self) -> bool {
        self.major >= 15
    }

    /// Whether the largest and the smallest `interval` stand for infinities.
    pub(crate) fn has_infinite_intervals(&self) -> bool {
        self.major >= 17
    }
}
