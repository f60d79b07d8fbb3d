//! The page format: a node of the tree, as pairs of little-endian 64-bit words.
//!
//! The first two pairs are the header. The rest are sorted by key: a key and its value in a leaf,
//! and a child's lowest key and its block in the levels above. Zeroes are the root of an empty tree.

use bufmgr::HookError;

/// The root stays in this block as the tree grows.
pub const ROOT: u64 = 0;

const CHECKSUM: usize = 0;
/// Zero for a leaf.
const LEVEL: usize = 1;
const COUNT: usize = 2;
/// One past the highest key that belongs here, which wraps to zero at the tree's right edge.
const END: usize = 3;
const HEADER_BYTES: usize = 32;

type Pair = [[u8; 8]; 2];

fn word(node: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(node.as_chunks().0[index])
}

fn set_word(node: &mut [u8], index: usize, value: u64) {
    node.as_chunks_mut().0[index] = value.to_le_bytes();
}

fn pairs(node: &[u8]) -> &[Pair] {
    &node[HEADER_BYTES..].as_chunks().0.as_chunks().0[..word(node, COUNT) as usize]
}

fn decode(pair: &Pair) -> (u64, u64) {
    pair.map(u64::from_le_bytes).into()
}

/// How many pairs have keys up to `key`.
fn rank(node: &[u8], key: u64) -> usize {
    pairs(node).partition_point(|pair| decode(pair).0 <= key)
}

pub fn level(node: &[u8]) -> u64 {
    word(node, LEVEL)
}

pub fn last_key(node: &[u8]) -> u64 {
    word(node, END).wrapping_sub(1)
}

pub fn capacity(page_size: usize) -> usize {
    (page_size - HEADER_BYTES) / size_of::<Pair>()
}

pub fn is_full(node: &[u8]) -> bool {
    pairs(node).len() == capacity(node.len())
}

/// The pairs from the last one whose key is at most `key`, or from the first if there is none.
pub fn pairs_from(node: &[u8], key: u64) -> impl Iterator<Item = (u64, u64)> {
    pairs(node)[rank(node, key).saturating_sub(1)..].iter().map(decode)
}

pub fn get(leaf: &[u8], key: u64) -> Option<u64> {
    // A leaf is seldom in the CPU's cache. Asking for all its lines at once is quicker than waiting
    // for each that the search comes to.
    leaf.as_chunks::<64>().0.iter().for_each(bufmgr::prefetch);
    pairs_from(leaf, key).next().filter(|pair| pair.0 == key).map(|pair| pair.1)
}

/// The block of the child that `key` belongs in.
pub fn child(node: &[u8], key: u64) -> u64 {
    decode(&pairs(node)[rank(node, key) - 1]).1
}

/// Sets the value of `key`. The node must have the key, or room for it.
pub fn put(node: &mut [u8], key: u64, value: u64) {
    let (count, mut index) = (pairs(node).len(), rank(node, key));
    if get(node, key).is_some() {
        index -= 1;
    } else {
        node.copy_within(offset(index)..offset(count), offset(index + 1));
        set_word(node, COUNT, count as u64 + 1);
    }
    node[offset(index)..offset(index + 1)]
        .copy_from_slice([key, value].map(u64::to_le_bytes).as_flattened());
}

fn offset(index: usize) -> usize {
    HEADER_BYTES + index * size_of::<Pair>()
}

/// Moves the upper half of `left` to the blank page `right`, and gives the first key of that half.
pub fn split(left: &mut [u8], right: &mut [u8]) -> u64 {
    let count = pairs(left).len();
    let (kept, first_key) = (count / 2, decode(&pairs(left)[count / 2]).0);
    right[..HEADER_BYTES].copy_from_slice(&left[..HEADER_BYTES]);
    right[offset(0)..offset(count - kept)].copy_from_slice(&left[offset(kept)..offset(count)]);
    set_word(right, COUNT, (count - kept) as u64);
    set_word(left, COUNT, kept as u64);
    set_word(left, END, first_key);
    first_key
}

/// Moves all of the root to a blank page, which becomes its only child.
pub fn push_down(root: &mut [u8], child: &mut [u8], child_block: u64) {
    child.copy_from_slice(root);
    set_word(root, LEVEL, level(child) + 1);
    set_word(root, COUNT, 0);
    put(root, 0, child_block);
}

/// The block is part of the sum, so that a page in the wrong place is refused too.
fn checksum(block: u64, node: &[u8]) -> u64 {
    block << 32 | u64::from(crc32fast::hash(&node[8..]))
}

pub fn seal(block: u64, node: &mut [u8]) {
    set_word(node, CHECKSUM, checksum(block, node));
}

pub fn verify(block: u64, node: &[u8]) -> Result<(), HookError> {
    let is_new_root = || block == ROOT && node.iter().all(|&byte| byte == 0);
    let is_whole = word(node, CHECKSUM) == checksum(block, node) || is_new_root();
    if is_whole { Ok(()) } else { Err("wrong checksum".into()) }
}
