//! PostgreSQL's B-tree layout, version 4, over plain bytes. Nothing here trusts its input.

pub(crate) mod meta;
pub(crate) mod node;
pub(crate) mod tuple;

/// The little-endian word at `at`, which the caller knows to be within `bytes`.
#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*bytes[at..].first_chunk().expect("the size was checked"))
}
