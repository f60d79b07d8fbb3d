//! Ranges of bytes at random places in a gibibyte on the disk.

use anyhow::Result;
use bytesize::ByteSize;
use read_stream::RangeStream;

use super::cold::POOL_MIB;
use crate::data::{GIB_PAGES, PAGE};
use crate::input::Input;
use crate::peers::{Tuning, ceiling, extents};
use crate::subject::{self, NAME};
use crate::{Contest, Judge, Target, measure};

/// Each range's length, and how many are read.
const SIZES: [(u64, usize); 5] =
    [(100, 30_000), (4 << 10, 24_000), (32 << 10, 12_000), (256 << 10, 2000), (1 << 20, 500)];

/// `count` ranges that start at any byte, in random order. No two are in one page or in adjacent ones.
fn random_ranges(bytes: u64, count: usize) -> Vec<std::ops::Range<u64>> {
    let (mut random, page) = (fastrand::Rng::with_seed(bytes), PAGE as u64);
    let stride = bytes.div_ceil(page) + 2;
    let mut slots: Vec<u64> = (0..GIB_PAGES / stride).collect();
    random.shuffle(&mut slots);
    let starts = slots[..count].iter().map(|slot| slot * stride * page + random.u64(..page));
    starts.map(|start| start..start + bytes).collect()
}

/// The ceiling reads the pages that hold each range, and like the subject looks at a byte of each.
pub fn cold(judge: &mut dyn Judge) -> Result<()> {
    let path = &Input::find()?.path;
    let file = subject::open(path, POOL_MIB)?;
    // Like the ceiling's buffers, the frames are faulted in beforehand.
    subject::stream(&file, &crate::data::forward(GIB_PAGES / 4))?;
    for (bytes, count) in SIZES {
        let ranges = random_ranges(bytes, count);
        let blocks = ranges.iter().map(|range| file.range(range.clone()).blocks());
        let blocks: Vec<u64> =
            blocks.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        let kib = (bytes as usize).next_multiple_of(PAGE) / 1024 + PAGE / 1024;
        let depths = if kib < 256 { [64, 256] } else { [16, 32] };
        let tunings = depths
            .map(|depth| Tuning::new(depth, kib))
            .into_iter()
            .filter(|_| ceiling::is_available());
        let contest = Contest::new(format!("Ranges of {}", ByteSize(bytes)), count, "range")
            .subject(NAME, || {
                file.invalidate(..)?;
                let sample = measure(|| {
                    let named = ranges.iter().map(|range| (file.range(range.clone()), ()));
                    let (mut stream, mut sum) = (RangeStream::new(file.pool(), named), 0);
                    while let Some((bytes, ())) = stream.next_range()? {
                        sum += bytes.iter().step_by(PAGE).map(|&byte| u64::from(byte)).sum::<u64>();
                    }
                    Ok(sum)
                });
                // A range need not hold the byte that the ceiling adds up.
                Ok(sample?.unchecked())
            })
            .peer_at_best("ceiling", Target::Speedup(0.85), tunings, |&tuning| {
                ceiling::read_extents(path, extents(&blocks, tuning.request_bytes), tuning)
            });
        judge.run(contest)?;
    }
    Ok(())
}
