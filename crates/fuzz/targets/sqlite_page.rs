//! An SQLite database's header, and a page of one of its B-trees.
#![no_main]

use foreread_sqlite::format::{KeyShape, Layout, Page, Tree};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((header, rest)) = input.split_at_checked(Layout::HEADER_BYTES) else { return };
    let Some(layout) = Layout::parse(header) else { return };
    let mut bytes = rest.to_vec();
    bytes.resize(layout.page_size(), 0);
    let Some(page) = Page::parse(&bytes, layout) else { return };
    // The same cells as a table's, to search with the rowids that an index's entries give.
    let mut as_table = bytes.clone();
    as_table[0] = if page.is_leaf() { 13 } else { 5 };
    let table = Page::parse(&as_table, layout).expect("only its kind differs");
    for cell in (0..=page.cells() + 1).rev().take(300) {
        assert!(page.child(cell).is_none() || cell <= page.cells());
        assert!(page.chain(cell).is_none_or(|chain| chain.pages > 0));
        for shape in [Tree::Table, Tree::Index].into_iter().flat_map(KeyShape::candidates) {
            let Some(key) = page.pointer(cell, shape) else { continue };
            for page in [page, table] {
                assert!(page.search(&key).is_none_or(|found| found <= page.cells()));
                assert!(page.find(&key).is_none_or(|found| found < page.cells()));
            }
        }
    }
});
