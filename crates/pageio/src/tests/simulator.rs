//! The simulated device's timing, quirks and faults.

use super::*;
use crate::{Device, Fault, Operation, Quirks, Share, Simulator};
use std::time::Duration;

/// Submits reads of these lengths at once, and returns each one's index and time as it completes.
fn timeline(disk: &Simulator, lengths: &[usize]) -> Vec<(u64, u64)> {
    let file = Sample::new(32 * PAGE).open(Mode::Read, Caching::Buffered);
    let read = |(&len, nth)| Request::read(file.clone(), 0, Buffer::zeroed(len), nth);
    disk.submit(&mut lengths.iter().zip(0..).map(read).collect());
    let mut timeline = Vec::new();
    while timeline.len() < lengths.len() {
        timeline.extend(finish(disk, 1).iter().map(|read| (read.tag, disk.now_ns())));
    }
    timeline
}

#[test]
fn a_request_holds_the_channel_and_then_takes_one_latency() {
    // 5 µs by IOPS, twice, then 131,072 B at 3,000 MB/s = 43,690.67 ns.
    let times = timeline(&Simulator::new(Device::NVME), &[PAGE, PAGE, 32 * PAGE]);
    assert_eq!(times, [(0, 85_000), (1, 90_000), (2, 133_691)]);
    assert_eq!(timeline(&Simulator::new(Device::CLOUD), &[32 * PAGE]), [(0, 1_131_072)]);
    // 1,100 requests at 5,500 a second: no rounding adds up.
    assert_eq!(timeline(&Simulator::new(Device::REMOTE), &[512; 1100])[1099].1, 220_000_000);
}

#[test]
fn work_overlaps_with_requests_and_the_device_can_change() {
    let sample = Sample::new(PAGE);
    let disk = Simulator::new(Device::NVME);
    disk.submit(&mut sample.page_reads(&sample.open(Mode::Read, Caching::Auto), 1));
    disk.set_device(Device::CLOUD);
    let mut completions = Vec::new();
    for (work_ns, finished) in [(84_999, 0), (1, 1), (15_000, 1)] {
        disk.advance(Duration::from_nanos(work_ns));
        disk.collect(&mut completions, Wait::No);
        assert_eq!(completions.len(), finished);
    }
    assert_eq!(timeline(&disk, &[PAGE]), [(0, 100_000 + 1_062_500)]);
}

#[test]
fn each_quirk_acts_and_follows_its_seed() {
    let none = Quirks::default();
    let plain = timeline(&Simulator::new(Device::NVME), &[2 * PAGE; 50]);
    for quirks in [
        Quirks { reorder: Duration::from_micros(100), ..none },
        Quirks { tail_rate: 0.2, tail: Duration::from_millis(5), ..none },
        Quirks { short_rate: 0.3, ..none },
    ] {
        let disk = |seed| Simulator::new(Device::NVME).with_seed(seed).with_quirks(quirks);
        let [first, again, other] = [1, 1, 2].map(|seed| timeline(&disk(seed), &[2 * PAGE; 50]));
        assert!(first == again && first != other && first[49].1 > plain[49].1);
        assert!(!first.is_sorted(), "nothing was overtaken under {quirks:?}");
    }
}

#[test]
fn errors_come_at_their_rate() {
    let sample = Sample::new(PAGE);
    let file = sample.open(Mode::Write, Caching::Buffered);
    let quirks = Quirks { read_error_rate: 0.25, write_error_rate: 1.0, ..Quirks::default() };
    let disk = Simulator::new(Device::NVME).with_quirks(quirks);
    disk.submit(&mut sample.page_reads(&file, 1000));
    let failed = finish(&disk, 1000).iter().filter(|read| read.result.is_err()).count();
    assert!((200..300).contains(&failed), "{failed}");
    assert_eq!(run(&disk, write(&file, 0, &[0; PAGE])).errno(), Some(libc::EIO));
}

#[test]
fn a_fault_hits_only_what_it_is_aimed_at() {
    let (sample, other) = (Sample::new(4 * PAGE), Sample::new(4 * PAGE));
    let [file, other] = [&sample, &other].map(|sample| sample.open(Mode::Write, Caching::Auto));
    let disk = Simulator::new(Device::NVME);
    let page_one = PAGE as u64..2 * PAGE as u64;
    let aimed = Fault::no_space().on(Operation::Write).file(file.identity()).bytes(page_one);
    disk.inject(aimed.after(1).times(2));
    let fails =
        |file, page, byte| run(&disk, write(file, page * PAGE, &[byte; PAGE])).result.is_err();

    assert!(!fails(&file, 0, 1) && !fails(&file, 2, 1) && !fails(&other, 1, 1));
    run(&disk, Request::read(file.clone(), 0, scattered(4), 0)).result.unwrap();
    assert_eq!([1, 2, 3].map(|byte| fails(&file, 1, byte)), [false, true, true]);
    assert_eq!(sample.on_disk()[PAGE], 1);
    assert!(!fails(&file, 1, 4));

    disk.inject(Fault::io_error());
    assert!(fails(&other, 3, 1));
    disk.clear_faults();
    assert!(!fails(&other, 3, 1));
}

#[test]
fn requests_are_counted_and_logged() {
    let sample = Sample::new(4 * PAGE);
    let file = sample.open(Mode::Write, Caching::Auto);
    let disk = Simulator::new(Device::NVME).with_log();
    disk.submit(&mut sample.page_reads(&file, 3));
    run(&disk, write(&file, PAGE, &[0; 2 * PAGE]));
    let counters = disk.counters();
    assert_eq!((counters.submits, counters.reads, counters.writes), (2, 3, 1));
    assert_eq!((counters.bytes_read, counters.bytes_written), (3 * 4096, 2 * 4096));
    assert_eq!((counters.in_flight, counters.max_in_flight), (3, 4));
    let last = disk.take_log()[3];
    assert_eq!((last.operation, last.offset, last.len), (Operation::Write, 4096, 8192));
    assert_eq!((last.submitted_ns, last.due_ns), (0, 100_000));
    assert!(disk.take_log().is_empty());
}

#[test]
fn devices_parse_and_print() {
    let custom = Device::new(Duration::from_millis(2), 8000, 500);
    for (text, device) in Device::NAMED.into_iter().chain([("2ms,8000,500", custom)]) {
        assert_eq!((text.parse::<Device>().unwrap(), &*device.to_string()), (device, text));
    }
    assert_eq!(" 0.002s, 8000, 500".parse::<Device>().unwrap(), custom);
    for (text, named) in [
        ("ssd", "nvme"),
        ("2,8000,500", "latency"),
        ("9years,8000,500", "latency"),
        ("2ms,0,500", "IOPS"),
        ("2ms,8000,-1", "MB/s"),
    ] {
        assert!(text.parse::<Device>().unwrap_err().to_string().contains(named), "{text}");
    }
}

#[test]
fn one_request_is_limited_without_holding_the_channel() {
    let device = Device { tail: None, ..Device::OBJECT };
    // 131,072 B at 80 MB/s take 1,638,400 ns, and the channel is free after 1 / 3,500 s.
    let times = timeline(&Simulator::new(device), &[32 * PAGE; 2]);
    assert_eq!(times, [(0, 31_638_400), (1, 31_638_400 + 285_715)]);
}

/// The times at which 2,000 reads, submitted at once, complete.
fn times_of_many(device: Device, seed: u64) -> (Vec<u64>, Simulator) {
    let disk = Simulator::new(device).with_seed(seed);
    (timeline(&disk, &[512; 2000]).into_iter().map(|(_, time)| time).collect(), disk)
}

#[test]
fn an_object_stores_tail_is_one_in_a_hundred_and_seeded() {
    let times = |seed| times_of_many(Device { iops: 1_000_000, ..Device::OBJECT }, seed).0;
    let slow = times(1).into_iter().filter(|&time| time > 230_000_000).count();
    assert!((8..=35).contains(&slow), "{slow}");
    assert!(times(1) == times(1) && times(1) != times(2));
}

#[test]
fn fast_reads_skip_the_channel() {
    let fast_reads = Some(Share::percent(25, Duration::from_micros(15)));
    let (times, disk) = times_of_many(Device { fast_reads, ..Device::CLOUD }, 1);
    let fast = times.into_iter().filter(|&time| time == 15_000).count() as u64;
    assert!((420..580).contains(&fast), "{fast}");
    assert_eq!(disk.counters().busy_ns, (2000 - fast) * 62_500);
}

#[test]
fn a_submit_costs_once_and_completions_come_in_batches() {
    let device = Device { submit_cost: Duration::from_micros(7), ..Device::NVME };
    assert_eq!(timeline(&Simulator::new(device), &[PAGE; 2]), [(0, 92_000), (1, 97_000)]);
    let device = Device { completion_interval: Duration::from_micros(90), ..Device::NVME };
    let times = timeline(&Simulator::new(device), &[PAGE; 3]);
    assert_eq!(times, [(0, 90_000), (1, 90_000), (2, 180_000)]);
}

#[test]
fn busy_time_counts_neither_queued_nor_idle_time() {
    let (sample, disk) = (Sample::new(PAGE), Simulator::new(Device::NVME));
    disk.skip_to(1000);
    disk.submit(&mut sample.page_reads(&sample.open(Mode::Read, Caching::Auto), 4));
    for (now_ns, busy_ns) in [(0, 0), (8000, 7000), (2000, 7000), (500_000, 20_000)] {
        disk.skip_to(now_ns);
        assert_eq!(disk.counters().busy_ns, busy_ns);
    }
}
