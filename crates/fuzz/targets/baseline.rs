//! A baseline of `bench`, with a small run held to it. The baseline that replaces it must read back.
#![no_main]

use clap::Parser;
use foreread_fuzz::scratch_file;
use regression::{Options, Results};

#[derive(Parser)]
struct Bench {
    #[command(flatten)]
    options: Options,
}

/// `.ci/fuzz` makes the seed with the same arguments.
const ARGUMENTS: &str = "bench backward --pages 16 --device nvme --pool 1MiB --baseline";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = scratch_file(input);
    if Results::read(file.path()).is_err() {
        return;
    }
    let Bench { options } = Bench::parse_from(ARGUMENTS.split(' ').chain(file.path().to_str()));
    let Ok(outcome) = options.run(|_| unreachable!("it has no lists"), |_, _| ()) else { return };
    let is_flagged = outcome.rows().any(|[.., change]| change.ends_with("SLOWER"));
    assert_eq!(outcome.check().is_err(), is_flagged);
    assert_eq!(outcome.to_json().contains(r#""slower":true"#), is_flagged);
    let next = outcome.next_baseline();
    assert_eq!(Results::read(scratch_file(next.to_json().as_bytes()).path()).unwrap(), next);
});
