//! SQLite's file format, as far as guessing needs it.
//!
//! Nothing here decides which bytes SQLite gets. So whatever is damaged or unknown is `None`, and
//! no more is checked than keeps a guess cheap.

mod key;
mod page;

pub use self::{
    key::{Key, KeyShape},
    page::{Chain, Direction, Layout, Page, Tree},
};

/// Splits off one of SQLite's integers of one to nine bytes.
fn varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == 8 {
            return Some((value << 8 | u64::from(byte), &bytes[9..]));
        }
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some((value, &bytes[index + 1..]));
        }
    }
    None
}

fn u16_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u16::from_be_bytes(*bytes.get(offset..)?.first_chunk()?).into())
}

pub(crate) fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}
