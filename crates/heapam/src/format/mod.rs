//! PostgreSQL 18's on-disk layout (little-endian, 64-bit), over plain bytes. Nothing here trusts
//! its input.

pub(crate) mod checksum;
pub(crate) mod compact;
pub(crate) mod decode;
pub(crate) mod field;
pub(crate) mod map;
pub(crate) mod page;
pub(crate) mod schema;
pub(crate) mod slotted;
pub(crate) mod tuple;
pub(crate) mod value;

/// The size of a page in bytes.
pub const PAGE_SIZE: usize = 8192;

/// The pages in each of a relation's files: `path`, `path.1`, `path.2` and so on.
pub const SEGMENT_PAGES: u64 = (1 << 30) / PAGE_SIZE as u64;

/// Rounds up to the 8 bytes that items are aligned to.
#[inline]
pub const fn aligned(len: usize) -> usize {
    (len + 7) & !7
}

/// The name of one of a relation's other files.
pub(crate) fn with_suffix(path: &std::path::Path, suffix: &str) -> std::path::PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
