//! The tuples of a page, as rows of every catalog; and the input as a partition's bound.
#![no_main]

use heapam::raw::{HeapPage, Item};
use pgdata::format::catalog::{self, Dialect, Row};
use pgdata::format::{Encoding, PartitionBound, VERSIONS};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = PartitionBound::parse(input);
    let (bytes, _) = foreread_fuzz::page_and_rest(input);
    // The page's place in the log is of no other use here.
    let version = &VERSIONS[usize::from(bytes[4]) % VERSIONS.len()];
    let dialect = Dialect { version, encoding: Encoding(u32::from(bytes[5]) % 36) };
    let Ok(page) = HeapPage::parse(&bytes, 0) else { return };
    for slot in 1..=page.slot_count().min(4) {
        let Ok(Item::Tuple(tuple)) = page.item(slot) else { continue };
        let _ = catalog::AccessMethod::parse(tuple, dialect);
        let _ = catalog::Attribute::parse(tuple, dialect);
        let _ = catalog::Child::parse(tuple, dialect);
        let _ = catalog::Class::parse(tuple, dialect);
        let _ = catalog::Collation::parse(tuple, dialect);
        let _ = catalog::DataType::parse(tuple, dialect);
        let _ = catalog::Database::parse(tuple, dialect);
        let _ = catalog::EnumLabel::parse(tuple, dialect);
        let _ = catalog::Function::parse(tuple, dialect);
        let _ = catalog::Index::parse(tuple, dialect);
        let _ = catalog::Namespace::parse(tuple, dialect);
        let _ = catalog::OperatorClass::parse(tuple, dialect);
        let _ = catalog::Partitioning::parse(tuple, dialect);
    }
});
