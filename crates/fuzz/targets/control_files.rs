//! The control file, a filenode map, and the pages of the transaction logs.
#![no_main]

use foreread_fuzz::{page_and_rest, seal};
use pgdata::format::{self, Control, FilenodeMap, LogPages, Malformed, TransactionLog, VERSIONS};

/// Logs of two pages each, all with the same bytes.
struct Logs<'a>(&'a [u8]);

impl LogPages for Logs<'_> {
    type Error = Malformed;

    fn read<T>(
        &self,
        _: TransactionLog,
        page: u32,
        parse: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Result<T, Malformed> {
        if page < 2 { parse(self.0) } else { Err(Malformed("no such page")) }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [.., newest] = &VERSIONS;
    for version in &VERSIONS {
        let _ = (Control::parse(input, version), FilenodeMap::parse(input, version));
    }
    // No mutation would get past the checksums by itself.
    let (mut map, _) = page_and_rest(input);
    let mut control = map;
    seal(&mut map, 520);
    seal(&mut control, 292);
    let _ = FilenodeMap::parse(&map, newest).map(|map| map.get(1259));
    let Ok(control) = Control::parse(&control, newest) else { return };
    for id in [0, 1, 2, control.next_transaction, control.next_multixact.wrapping_sub(1)] {
        let _ = format::committed(&Logs(input), id);
        let _ = format::updater(&Logs(input), &control, id);
    }
});
