//! Parsers for PostgreSQL's formats, each from plain bytes.
//!
//! None of them trusts its input: any bytes give a result or a [`Malformed`], in time and memory
//! proportional to their length. Heap and B-tree pages are parsed by `heapam` and `btree`.

pub mod catalog;
mod compression;
mod control;
mod filenode_map;
mod name;
mod partition_bound;
mod pglz;
mod transactions;
mod version;

pub(crate) use compression::inline_bytes;
pub use compression::{decompress, decompress_chunks};
pub use control::{Control, State};
pub use filenode_map::FilenodeMap;
pub use name::Encoding;
pub(crate) use name::Name;
pub use partition_bound::{Datum, PartitionBound};
pub use transactions::{LogPages, TransactionLog, committed, updater};
pub use version::{VERSIONS, Version};

/// Says what is wrong with some bytes. The caller knows where they came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

/// The `N` bytes at `offset`.
#[inline]
pub(crate) fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N], Malformed> {
    match bytes.get(offset..).and_then(<[u8]>::first_chunk) {
        Some(chunk) => Ok(*chunk),
        None => Err(Malformed("the data ends too soon")),
    }
}

#[inline]
pub(crate) fn u32_at(bytes: &[u8], offset: usize) -> Result<u32, Malformed> {
    bytes_at(bytes, offset).map(u32::from_le_bytes)
}

/// Checks that the CRC-32C of the first `len` bytes follows them.
fn check_crc(bytes: &[u8], len: usize) -> Result<(), Malformed> {
    if u32_at(bytes, len)? == crc32c::crc32c(&bytes[..len]) {
        Ok(())
    } else {
        Err(Malformed("its checksum does not match"))
    }
}
