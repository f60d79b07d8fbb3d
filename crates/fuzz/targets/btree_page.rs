//! A B-tree's page, as the meta page, a leaf and an inner page.
#![no_main]

use btree::raw::{Node, Root};
use foreread_fuzz::{page_and_rest, schema};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (page, rest) = page_and_rest(input);
    let schema = schema(rest);
    let _ = Root::parse(&page);
    for node in (0..3).filter_map(|level| Node::parse(&page, 1, level).ok()) {
        let tuples = node.slots().filter_map(|slot| node.tuple(slot).ok());
        for tuple in tuples.chain(node.high_key().ok().flatten()) {
            tuple.values(&schema).for_each(drop);
        }
        for slot in node.slots() {
            let _ = node.child(slot);
            let mut tids = Vec::new();
            assert!(!matches!(node.append_tids(slot, &mut tids), Ok(Some(_))) || !tids.is_empty());
        }
    }
});
