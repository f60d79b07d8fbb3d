//! The visibility map's pages: after the header, two bits for each heap page.

use super::PAGE_SIZE;
use super::slotted::{HEADER_SIZE, init_page, is_new};

/// What is added to a heap's file name to name its map.
pub(crate) const MAP_SUFFIX: &str = "_vm";

const BLOCKS_PER_BYTE: u32 = 4;
const BLOCKS_PER_PAGE: u32 = (PAGE_SIZE - HEADER_SIZE) as u32 * BLOCKS_PER_BYTE;
const ALL_VISIBLE: u8 = 0b01;
const ALL_FROZEN: u8 = 0b10;

/// Where the bits of one heap page are.
#[derive(Clone, Copy)]
pub(crate) struct MapEntry {
    /// The page of the map.
    pub block: u32,
    byte: usize,
    shift: u32,
}

impl MapEntry {
    #[inline]
    pub fn of(heap_block: u32) -> MapEntry {
        MapEntry {
            block: heap_block / BLOCKS_PER_PAGE,
            byte: HEADER_SIZE + (heap_block % BLOCKS_PER_PAGE / BLOCKS_PER_BYTE) as usize,
            shift: heap_block % BLOCKS_PER_BYTE * 2,
        }
    }

    #[inline]
    pub fn is_all_visible(self, map_page: &[u8]) -> bool {
        map_page[self.byte] >> self.shift & ALL_VISIBLE != 0
    }

    /// We freeze every tuple of a page that we call all-visible, so the two bits go together.
    pub fn set(self, map_page: &mut [u8; PAGE_SIZE], all_visible: bool) {
        if is_new(map_page) {
            init_page(map_page, 0);
        }
        let bits = (ALL_VISIBLE | ALL_FROZEN) << self.shift;
        map_page[self.byte] = map_page[self.byte] & !bits | if all_visible { bits } else { 0 };
    }
}
