//! `foreread mix`, in virtual time unless a test says otherwise.

use pageio::Device;

use crate::command::Folder;

const MIX: &str = "mix data --pool 16MiB --device gp3";

fn folder() -> Folder {
    Folder::with_sparse_data(1 << 27)
}

/// The cells of the row called `name`, alone and together.
fn cells<'a>(table: &'a str, name: &str) -> [&'a str; 2] {
    let row = table.lines().find_map(|line| line.trim().strip_prefix(name));
    let row = row.unwrap_or_else(|| panic!("no {name} in\n{table}"));
    let mut cells = row.split("  ").map(str::trim).filter(|cell| !cell.is_empty());
    [(); 2].map(|()| cells.next().unwrap())
}

fn numbers(table: &str, name: &str) -> [f64; 2] {
    cells(table, name).map(|cell| cell.replace([',', '%', 'x'], "").parse().unwrap())
}

#[test]
fn figures_follow_from_the_device_and_repeat() {
    let (folder, arguments) = (folder(), format!("{MIX} --scans 4 --order random"));
    let table = folder.output(&arguments);
    // A read alone takes 600 us and a 3,000th of a second.
    assert_eq!(cells(&table, "p50")[0], qdepth::units::duration(933_333), "{table}");
    let [points_alone, points] = numbers(&table, "Point reads a second");
    let [scans_alone, scans] = numbers(&table, "Scanned pages a second");
    assert!((1060.0..1080.0).contains(&points_alone), "{table}");
    assert!((2700.0..3200.0).contains(&scans_alone), "{table}");
    assert!(points > 0.0 && (2500.0..3200.0).contains(&(points + scans)), "{table}");
    assert!((85.0..=100.0).contains(&numbers(&table, "Device busy")[1]), "{table}");
    assert!((1.0..1.3).contains(&numbers(&table, "fastest scan / slowest")[1]), "{table}");
    assert_eq!(folder.output(&arguments), table);
    assert_ne!(folder.output(&format!("{arguments} --seed 1 --idle 20")), table);
}

#[test]
fn rate_limits_hold_the_scans() {
    let folder = folder();
    let scanned = |options: &str| {
        let table = folder.output(&format!("{MIX} --time 2s {options}"));
        numbers(&table, "Scanned pages a second")[0]
    };
    let by_bytes = scanned("--max-rate 8192000B/s");
    assert!((850.0..1150.0).contains(&by_bytes), "{by_bytes}");
    let by_requests = scanned("--order random --max-iops 500");
    assert!((425.0..575.0).contains(&by_requests), "{by_requests}");
}

#[test]
fn an_urgent_scan_takes_more_than_a_background_one() {
    let folder = folder();
    let [background, urgent] = ["background", "urgent"].map(|priority| {
        let table = folder.output(&format!("{MIX} --order random --priority {priority}"));
        numbers(&table, "Scanned pages a second")[1]
    });
    assert!(urgent > background, "{urgent} against {background}");
}

#[test]
fn a_checkpoint_leaves_the_folder_and_the_file_as_they_were() {
    let (folder, data) = Folder::with_data(512);
    folder.write("checkpoint", "mine");
    let arguments = "mix data --pool 1MiB --scans 0 --checkpoint";
    let table = folder.output(&format!("{arguments} --device gp3"));
    assert!(numbers(&table, "Flushed pages a second").iter().all(|&it| it > 0.0), "{table}");
    assert!(!table.contains("Scanned"), "{table}");
    let on_the_disk = folder.output(&format!("{arguments} --time 10ms"));
    assert!(on_the_disk.contains("Flushed") && !on_the_disk.contains("busy"), "{on_the_disk}");
    assert_eq!(folder.names(), ["checkpoint", "data"]);
    assert!(folder.read("data") == data && folder.read("checkpoint") == b"mine");
}

#[test]
fn a_trace_tells_the_actors_apart_on_a_simulated_device_and_on_threads() {
    let (folder, data) = Folder::with_data(512);
    for place in ["--device gp3", "--time 50ms"] {
        folder.output(&format!("mix data --pool 1MiB --checkpoint --trace trace {place}"));
        let report = folder.json("report trace --json");
        let labels = report["labels"].as_array().unwrap();
        for name in ["point reads", "scans", "checkpoint"] {
            assert!(labels.iter().any(|it| it["label"] == name), "{place}: no {name} in {report}");
        }
        assert_eq!((&report["events_dropped"], &report["cut_short"]), (&0.into(), &false.into()));
    }
    assert_eq!(folder.run("mix data --pool 1MiB --trace data").code, Some(2));
    assert!(folder.read("data") == data);
}

#[test]
fn every_named_device_is_taken_and_in_the_help() {
    let folder = folder();
    let help = folder.output("mix --help");
    for (name, _) in Device::NAMED {
        assert!(help.contains(&format!("{name},")), "{name} is not in\n{help}");
        let table = folder.output(&format!("mix data --pool 1MiB --time 20ms --device {name}"));
        assert!(table.starts_with(&format!("data on a simulated device ({name})")), "{table}");
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = Folder::with_sparse_data(1000);
    folder.write("empty", "");
    for (arguments, code, cause) in [
        ("data --scans 0", 2, "nothing to mix"),
        ("data --scans 257", 2, "--scans"),
        ("data --idle 100001", 2, "--idle"),
        ("data --order sideways", 2, "sequential, random"),
        ("data --priority high", 2, "background, normal, urgent"),
        ("data --time 0s", 2, "from 1ms to 10min"),
        ("data --time 1h", 2, "from 1ms to 10min"),
        ("data --max-rate 0", 2, "above zero"),
        ("data --max-rate 1KB", 2, "less than one page"),
        ("data --device 0s,99000000,1", 2, "at most 10,000,000 IOPS"),
        ("data --pool 1MiB --scans 64", 2, "64 scans need 1024"),
        ("data --max-iops 0", 2, "--max-iops"),
        ("data --scratch-dir .", 2, "--checkpoint"),
        ("data --pool 4MiB", 1, "twice as large as the pool"),
        ("data --pool 1MiB --checkpoint --scratch-dir gone", 1, "scratch file in gone"),
        ("empty", 1, "no page to read"),
        ("gone", 1, "gone"),
    ] {
        let ended = folder.run(&format!("mix {arguments}"));
        assert_eq!((ended.code, &*ended.stdout), (Some(code), ""), "{arguments}: {ended:?}");
        assert!(ended.stderr.contains(cause), "{arguments}: {ended:?}");
    }
    assert_eq!(folder.names(), ["data", "empty"]);
}
