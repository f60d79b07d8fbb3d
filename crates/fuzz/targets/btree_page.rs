//! A B-tree's page, as the meta page, a leaf and an inner page.
#![no_main]

use btree::{Node, Root};
use foreread_fuzz::{page_and_rest, schema};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (page, rest) = page_and_rest(input);
    let schema = schema(rest);
    let _ = Root::parse(&page);
    for node in (0..3).filter_map(|level| Node::parse(&page, 1, level).ok()) {
        let tuples = node.slots().filter_map(|slot| node.tuple(slot).ok());
        for tuple in tuples.chain(node.high_key().ok().flatten()) {
            tuple.child();
            tuple.values(&schema).for_each(drop);
        }
        for entry in node.slots().filter_map(|slot| node.live_entry(slot).ok().flatten()) {
            let mut tids = Vec::new();
            assert!(entry.append_tids(&mut tids).is_err() || !tids.is_empty());
        }
    }
});
