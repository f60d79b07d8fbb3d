//! A trace, through its analysis to every kind of report.
#![no_main]

use std::io::sink;

use qdepth::{Perfetto, Text, TraceReader};

fn report(trace: &[u8]) -> Result<(), qdepth::Error> {
    let mut perfetto = Perfetto::new(sink())?;
    let reports = [("trace".to_owned(), perfetto.add("trace", TraceReader::new(trace)?)?)];
    perfetto.finish()?;
    assert!(!Text(&reports).to_string().is_empty());
    Ok(qdepth::write_html(&reports, sink())?)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = report(input);
    // No mutation would get past the checksums, so the rest is also tried as one sound chunk.
    let Some((header, records)) = input.get(..16).zip(input.get(28..)) else { return };
    let len = (records.len() as u32).to_le_bytes();
    let [len_crc, records_crc] = [&len, records].map(|bytes| crc32fast::hash(bytes).to_le_bytes());
    let _ = report(&[header, &len, &len_crc, &records_crc, records].concat());
});
