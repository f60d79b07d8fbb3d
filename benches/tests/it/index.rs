//! The simulated half of the index regression benchmark, as a gate.

use foreread_benches::heaps::Store;
use foreread_benches::heaps::pages::{self, Arrangement};
use foreread_benches::heaps::workloads::{self, Warmth, simulate};
use foreread_benches::sections::index::TOLERANCE;
use pageio::Device;

#[test]
fn read_ahead_never_slows_an_index_workload_and_speeds_up_the_long_ones() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store {
        directory: directory.path().to_owned(),
        rows: 130_000,
        options: Default::default(),
    };
    for workload in workloads::all() {
        let name = &workload.name;
        let cases = [
            (Device::NVME, Warmth::Cold),
            (Device::NVME, Warmth::Half),
            (Device::REMOTE, Warmth::Cold),
        ];
        for (device, warmth) in cases {
            let [on, off] = simulate(&workload, &store, device, warmth).unwrap();
            let context = format!("{name}, {warmth:?} on {device:?}: {on:?} against {off:?}");
            assert!(on.seen == off.seen && on.seen.rows > 0, "{context}");
            assert!(on.elapsed_ns as f64 <= off.elapsed_ns as f64 * TOLERANCE, "{context}");
            if ["Range", "Merge join", "LIMIT 1024"].iter().any(|long| name.starts_with(long)) {
                assert!(on.elapsed_ns * 4 < off.elapsed_ns, "{context}");
            }
            // On a slow device, neighbours come along with a read for nothing.
            if device != Device::NVME {
                continue;
            }
            assert!(on.pages_read <= 2 * off.pages_read + 16, "{context}");
            if name == "LIMIT 1" {
                assert_eq!((on.pages_read, on.elapsed_ns), (off.pages_read, off.elapsed_ns));
            }
        }
        let [on, _] = simulate(&workload, &store, Device::NVME, Warmth::Cached).unwrap();
        assert_eq!((on.pages_read, on.elapsed_ns), (0, 0), "{name}");
    }
}

#[test]
fn the_rival_compaction_keeps_the_same_tuples() {
    let tuples = |page: &pages::Page| {
        let page = heapam::raw::HeapPage::parse(page, 0).unwrap();
        Vec::from_iter((1..=page.slot_count()).map(|slot| match page.item(slot).unwrap() {
            heapam::raw::Item::Tuple(tuple) => tuple.bytes().to_vec(),
            _ => Vec::new(),
        }))
    };
    for page in pages::uniform(88, Arrangement::Shuffled) {
        let (mut ours, mut theirs) = (page, page);
        heapam::raw::compact(&mut ours, 0).unwrap();
        pages::sort_then_memmove(&mut theirs);
        assert_eq!((tuples(&theirs), pages::upper(&theirs)), (tuples(&page), pages::upper(&ours)));
    }
}
