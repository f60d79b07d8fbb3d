//! The fixtures were written by Foreread 0.1.0, over a sparse file of 16 MiB:
//!
//! ```sh
//! foreread replay table --pattern phases --device cloud --depth 4 --repeat 2 --pool 2MiB \
//!     --limit 600 --trace version-1.trace
//! foreread report version-1.trace --json > version-1.json
//! ```

use qdepth::{BlockList, Report, TraceReader};
use serde_json::Value;

const TRACE: &[u8] = include_bytes!("../fixtures/version-1.trace");

#[test]
fn every_figure_is_what_0_1_0_reported() {
    let then: Value = serde_json::from_slice(include_bytes!("../fixtures/version-1.json")).unwrap();
    let report = Report::read(TRACE).unwrap();
    let now: Value = serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap();
    let figures = then.as_object().unwrap().iter().filter(|(name, _)| *name != "advice");
    assert_eq!(figures.inspect(|(name, then)| assert_eq!(&now[name], *then, "{name}")).count(), 35);
    assert_eq!((report.version, report.warnings().len()), (1, 0));
    assert_eq!(report.devices[0].fillers[0].requests, report.counters.reads);
}

#[test]
fn its_reads_make_a_list() {
    let (mut list, mut text) = (BlockList::default(), Vec::new());
    let report = list.add(TraceReader::new(TRACE).unwrap()).unwrap();
    list.write(&mut text).unwrap();
    let blocks = str::from_utf8(&text).unwrap().lines().filter(|it| it.parse::<u16>().is_ok());
    assert_eq!(blocks.count() as u64, report.counters.pages_read);
}
