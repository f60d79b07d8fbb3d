//! The tuples of a page, as rows of every catalog.
#![no_main]

use heapam::raw::{HeapPage, Item};
use pgdata::format::catalog::{self, Row};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (bytes, _) = foreread_fuzz::page_and_rest(input);
    let Ok(page) = HeapPage::parse(&bytes, 0) else { return };
    for slot in 1..=page.slot_count().min(4) {
        let Ok(Item::Tuple(tuple)) = page.item(slot) else { continue };
        let _ = catalog::AccessMethod::parse(tuple);
        let _ = catalog::Attribute::parse(tuple);
        let _ = catalog::Child::parse(tuple);
        let _ = catalog::Class::parse(tuple);
        let _ = catalog::Collation::parse(tuple);
        let _ = catalog::DataType::parse(tuple);
        let _ = catalog::Database::parse(tuple);
        let _ = catalog::Index::parse(tuple);
        let _ = catalog::Namespace::parse(tuple);
        let _ = catalog::OperatorClass::parse(tuple);
    }
});
