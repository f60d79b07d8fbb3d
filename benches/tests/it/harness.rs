//! The judge's arithmetic, and that every peer does the work it is timed on.

use std::time::Duration;

use anyhow::Result;
use foreread_benches::data::{PAGE, draws, fill, forward, probe};
use foreread_benches::judges::SideBySide;
use foreread_benches::peers::kernel_cache::{self, Hint};
use foreread_benches::peers::quick::QuickCache;
use foreread_benches::peers::{Tuning, ceiling, direct, tokio_loop};
use foreread_benches::{Contest, Judge, Sample, Target, subject};

fn took(us: u64, answer: u64) -> Result<Sample> {
    Ok(Sample { wall: Duration::from_micros(us), cpu: None, peak_bytes: 0, answer: Some(answer) })
}

#[test]
fn a_table_has_medians_the_best_setting_and_verdicts() {
    let mut times = [900, 10, 20, 1, 30].into_iter();
    let contest = Contest::new("Work", 1000, "page")
        .subject("ours", || took(times.next().unwrap(), 7))
        .peer_at_best("tuned", Target::Speedup(2.0), [90, 39, 50], |&us| took(us, 7))
        .peer("slow", Target::Speedup(2.0), || took(40, 7));
    let mut judge = SideBySide::default();
    judge.run(contest).unwrap();
    let text = judge.to_string();
    let cells = |line: &str| line.split('|').map(str::trim).collect::<Vec<_>>().join("|");
    let expected = [
        "|Work, per page|ours|20.0 ns||0 B||||",
        "||tuned (39)|39.0 ns||0 B|1.95x|2x|**no**|",
        "||slow|40.0 ns||0 B|2.00x|2x|yes|",
    ];
    assert_eq!(text.trim_end().lines().skip(2).map(cells).collect::<Vec<_>>(), expected);
}

#[test]
fn cpu_time_has_a_verdict_of_its_own() {
    let used = |cpu_us| Ok(Sample { cpu: Some(Duration::from_micros(cpu_us)), ..took(50, 7)? });
    let contest = Contest::new("Work", 1, "run")
        .cpu_within(1.2)
        .subject("ours", || used(13))
        .peer("thrifty", Target::Speedup(1.0), || used(10))
        .peer("close", Target::Speedup(1.0), || used(11));
    let mut judge = SideBySide::default();
    judge.run(contest).unwrap();
    let text = judge.to_string();
    let verdicts = text.lines().filter_map(|line| line.rsplit('|').nth(1)).map(str::trim);
    assert_eq!(verdicts.skip(3).collect::<Vec<_>>(), ["yes", "**no**", "yes", "yes"]);
}

#[test]
fn a_wrong_answer_stops_the_contest() {
    let contest = Contest::new("Work", 1, "run").subject("ours", || took(1, 7));
    let error = SideBySide::default().run(contest.peer("other", Target::None, || took(1, 8)));
    assert_eq!(error.unwrap_err().to_string(), "Work: other answered 8, but an earlier run 7");
}

#[test]
fn every_peer_reads_the_pages_it_is_asked_for() -> Result<()> {
    let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (path, file) = (file.path(), file.as_file());
    fill(path, 4)?;
    let bytes = std::fs::read(path)?;
    for blocks in &[forward(509), draws(700, 512, 1)] {
        let expected: u64 =
            blocks.iter().map(|&block| probe(&bytes[block as usize * PAGE..])).sum();
        let mut samples = vec![direct::update(path, blocks, |page| probe(page))?];
        samples.push(direct::read(path, blocks, 3)?);
        for hint in [Hint::None, Hint::Sequential, Hint::WillNeed] {
            samples.push(kernel_cache::pread(file, blocks, 128 << 10, hint)?);
            samples.push(kernel_cache::mmap(file, blocks, hint)?);
        }
        for tuning in Tuning::for_blocks(blocks) {
            samples.push(ceiling::read(path, blocks, tuning)?);
            samples.push(tokio_loop::read(path, blocks, tuning)?);
        }
        for (index, sample) in samples.iter().enumerate() {
            assert_eq!(sample.answer, Some(expected), "sample {index}");
        }
        assert_eq!(QuickCache::load(path, 512)?.read(blocks)?, expected);
        assert_eq!(subject::stream(&subject::open(path, 1)?, blocks)?, expected);
    }
    Ok(())
}
