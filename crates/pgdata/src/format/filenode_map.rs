//! `pg_filenode.map`: the files of the catalogs that must be found before `pg_class` can be read.

use super::{Malformed, Version, check_crc, u32_at};

const MAGIC: u32 = 0x0059_2717;

/// Maps a catalog's oid to the number that names its file.
#[derive(Clone, Debug)]
pub struct FilenodeMap(Vec<(u32, u32)>);

impl FilenodeMap {
    /// Parses the file's contents, checking its checksum.
    pub fn parse(bytes: &[u8], version: &Version) -> Result<Self, Malformed> {
        check_crc(bytes, 8 + version.map_entries * 8)?;
        let entries = u32_at(bytes, 4)? as usize;
        if u32_at(bytes, 0)? != MAGIC || entries > version.map_entries {
            return Err(Malformed("it is not a map of catalog files"));
        }
        let entry = |index| Ok((u32_at(bytes, 8 + index * 8)?, u32_at(bytes, 12 + index * 8)?));
        (0..entries).map(entry).collect::<Result<_, _>>().map(Self)
    }

    /// The file number of the catalog `oid`.
    pub fn get(&self, oid: u32) -> Option<u32> {
        self.0.iter().find(|entry| entry.0 == oid).map(|entry| entry.1)
    }
}
