//! What the fuzz targets share. A target fails by panicking, looping or allocating without bound.

use std::io::Write;
use std::path::{Path, PathBuf};

use bufmgr::{Caching, EngineKind, Pool};
use heapam::{Align, Column, PAGE_SIZE, Schema, Width};
use pgdata::{Cluster, Type};
use tempfile::{NamedTempFile, TempDir};

const IN_MEMORY: &str = "/dev/shm";

/// Splits an input into a page, filled up with zeros, and the rest. A real page is a good seed.
pub fn page_and_rest(input: &[u8]) -> ([u8; PAGE_SIZE], &[u8]) {
    let (start, rest) = input.split_at(input.len().min(PAGE_SIZE));
    let mut page = [0; PAGE_SIZE];
    page[..start.len()].copy_from_slice(start);
    (page, rest)
}

/// A column for each of the first bytes, and then those of a common table.
pub fn schema(bytes: &[u8]) -> Schema {
    let column = |&byte: &u8| Column {
        width: match byte >> 2 {
            0..16 => Width::Variable,
            16..20 => Width::CString,
            width => Width::Fixed([1, 2, 4, 8, 16, 64, 3, 30_000][usize::from(width % 8)]),
        },
        align: [Align::Byte, Align::Short, Align::Int, Align::Double][usize::from(byte & 3)],
    };
    let common = [Column::INT4, Column::TEXT, Column::TEXT, Column::INT8];
    Schema::new(bytes.iter().take(12).map(column).chain(common))
}

/// Every type that prints.
pub fn types() -> impl Iterator<Item = Type> {
    (0..4000).filter_map(Type::from_oid)
}

/// The data directory of a scratch copy of the test cluster, which `.ci/fuzz` unpacks.
pub fn scratch_cluster() -> PathBuf {
    std::env::var_os("FOREREAD_FUZZ_CLUSTER").expect("FOREREAD_FUZZ_CLUSTER is not set").into()
}

/// A folder in memory.
pub fn scratch_folder() -> TempDir {
    tempfile::tempdir_in(IN_MEMORY).unwrap()
}

/// A file in memory that holds `bytes`, for a parser that takes a path.
pub fn scratch_file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new_in(IN_MEMORY).unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// Opens a cluster on a small pool of its own.
pub fn open(data: &Path) -> Result<Cluster, pgdata::Error> {
    let pool = Pool::builder().page_size(PAGE_SIZE).memory(32 * PAGE_SIZE).io(EngineKind::Sync);
    Cluster::open(&pool.build().unwrap(), data, Caching::Buffered)
}

/// Puts the CRC-32C of the first `len` bytes after them, as in PostgreSQL's small files.
pub fn seal(bytes: &mut [u8], len: usize) {
    let crc = crc32c::crc32c(&bytes[..len]);
    bytes[len..len + 4].copy_from_slice(&crc.to_le_bytes());
}
