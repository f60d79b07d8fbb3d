//! The page format. A page is one bucket of a hash table; a log record is a copy of a page.
//!
//! It is an array of little-endian 64-bit words: the page's place in the log, its bucket, the
//! number of pairs, the pairs of key and value, and last a checksum. Zeroes are an empty bucket.

use bufmgr::HookError;

pub const SIZE: usize = 4096;

pub const LOG_END: usize = 0;
pub const BUCKET: usize = 1;
const PAIRS: usize = 2;
const FIRST_KEY: usize = 3;
const CHECKSUM: usize = SIZE / 8 - 1;

pub fn word(page: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(page.as_chunks().0[index])
}

pub fn set_word(page: &mut [u8], index: usize, value: u64) {
    page.as_chunks_mut().0[index] = value.to_le_bytes();
}

/// The word that holds `key`, or else the first free one.
fn search(page: &[u8], key: u64) -> Result<usize, usize> {
    let end = FIRST_KEY + 2 * word(page, PAIRS) as usize;
    (FIRST_KEY..end).step_by(2).find(|&index| word(page, index) == key).ok_or(end)
}

pub fn get(page: &[u8], key: u64) -> Option<u64> {
    search(page, key).ok().map(|index| word(page, index + 1))
}

pub fn put(page: &mut [u8], key: u64, value: u64) -> Result<(), &'static str> {
    let index = match search(page, key) {
        Ok(index) => index,
        Err(CHECKSUM) => return Err("the key's bucket is full"),
        Err(end) => {
            set_word(page, PAIRS, word(page, PAIRS) + 1);
            end
        }
    };
    set_word(page, index, key);
    set_word(page, index + 1, value);
    Ok(())
}

fn checksum(page: &[u8]) -> u64 {
    crc32fast::hash(&page[..CHECKSUM * 8]).into()
}

pub fn seal(_block: u64, page: &mut [u8]) {
    set_word(page, CHECKSUM, checksum(page));
}

pub fn verify(_block: u64, page: &[u8]) -> Result<(), HookError> {
    let is_whole = word(page, CHECKSUM) == checksum(page) || page.iter().all(|&byte| byte == 0);
    if is_whole { Ok(()) } else { Err("wrong checksum".into()) }
}
