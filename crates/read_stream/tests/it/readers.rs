//! The readers, against `std::io::Cursor` over the same bytes.

use std::{
    io::{BufRead, Cursor, ErrorKind, Read, Seek, SeekFrom},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use bufmgr::{Error, FileOptions, pageio::Device, pagestore::MemoryStore};
use read_stream::{AsyncReader, Options, Reader};

use crate::{
    ranges::encoded,
    rig::{PAGE, Rig},
};

fn random_seek(random: &mut fastrand::Rng, len: usize) -> SeekFrom {
    match random.u8(..3) {
        0 => SeekFrom::Start(random.u64(..len as u64 + 600)),
        1 => SeekFrom::Current(random.i64(-1500..1500)),
        _ => SeekFrom::End(random.i64(-3000..100)),
    }
}

#[test]
fn a_reader_does_what_a_cursor_does() {
    for (seed, frames) in (0..).zip([1, 5, 300, 300]) {
        let (rig, mut random) = (Rig::new(Device::CLOUD, frames), fastrand::Rng::with_seed(seed));
        let (file, bytes) = rig.random(120 * PAGE + 31);
        let part = if seed == 3 { 700..50_001 } else { 0..bytes.len() };
        let range = file.range(part.start as u64..part.end as u64);
        let mut ours = Reader::with_options(&range, Options::default()).unwrap();
        let mut model = Cursor::new(&bytes[part.clone()]);
        for step in 0..1500 {
            let mut found = [Vec::new(), Vec::new()];
            match random.u8(..5) {
                0 => {
                    let to = random_seek(&mut random, part.len());
                    assert_eq!(ours.seek(to).ok(), model.seek(to).ok(), "seed {seed}, step {step}");
                }
                1 => ours.expect_bytes(random.u64(..9000)),
                2 => {
                    ours.read_until(0, &mut found[0]).unwrap();
                    model.read_until(0, &mut found[1]).unwrap();
                }
                _ => {
                    found.fill(vec![0; random.usize(..3000)]);
                    assert_eq!(
                        ours.read(&mut found[0]).unwrap(),
                        model.read(&mut found[1]).unwrap()
                    );
                }
            }
            assert!(found[0] == found[1], "seed {seed}, step {step}");
        }
    }
}

#[test]
fn an_async_reader_does_what_a_cursor_does() {
    use futures_util::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt};
    let rig = Rig::real(32);
    let (file, bytes) = rig.random(200 * PAGE + 1);
    let task = async move {
        let (mut ours, mut model) = (AsyncReader::new(&file), Cursor::new(&bytes));
        let mut random = fastrand::Rng::with_seed(5);
        for step in 0..100 {
            let mut found = [Vec::new(), Vec::new()];
            (&mut ours).take(4000).read_to_end(&mut found[0]).await.unwrap();
            Read::take(&mut model, 4000).read_to_end(&mut found[1]).unwrap();
            ours.read_until(7, &mut found[0]).await.unwrap();
            model.read_until(7, &mut found[1]).unwrap();
            assert!(found[0] == found[1], "step {step}");
            let to = random_seek(&mut random, bytes.len());
            assert_eq!(ours.seek(to).await.ok(), model.seek(to).ok());
        }
    };
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
    runtime.block_on(runtime.spawn(task)).unwrap();
}

#[test]
fn a_reader_reads_ahead_but_not_outside_its_range() {
    let rig = Rig::new(Device::CLOUD, 8192);
    let file = rig.sparse();
    let mut reader = Reader::with_options(&file.run(100..2100), Options::default()).unwrap();
    while reader.read(&mut [0; 100]).unwrap() > 0 {}
    let latencies = rig.pool.now_ns() / 1_000_000;
    assert!(latencies < 20, "2,000 pages took {latencies} latencies");
    let usage = rig.pool.usage();
    assert_eq!((usage.cached, usage.pinned), (2000, 0));
}

#[test]
fn an_error_leaves_the_position_where_the_good_bytes_end() {
    static HAS_MENDED: AtomicBool = AtomicBool::new(false);
    let check = |block, _: &[u8]| match block == 2 && !HAS_MENDED.load(Relaxed) {
        true => Err("torn".into()),
        false => Ok(()),
    };
    let rig = Rig::new(Device::NVME, 16);
    let bytes: Vec<u8> = (0..5 * PAGE).map(|at| (at / 7) as u8).collect();
    let store = MemoryStore::new("log", bytes.clone());
    let file = rig.pool.attach(store, FileOptions::read_only().verify(check)).unwrap();
    let (mut reader, mut found) = (Reader::new(&file), Vec::new());
    let error = reader.read_to_end(&mut found).unwrap_err();
    assert_eq!((error.kind(), found.len()), (ErrorKind::InvalidData, 2 * PAGE));
    assert!(matches!(error.downcast(), Ok(Error::Verify { block: 2, .. })));
    HAS_MENDED.store(true, Relaxed);
    reader.read_to_end(&mut found).unwrap();
    assert!(found == bytes);
}

#[test]
fn seeks_after_cancelled_and_failed_reads_give_the_right_bytes() {
    use futures_util::{AsyncReadExt, AsyncSeekExt, FutureExt};
    let is_bad = |block: u64| block % 7 == 6;
    for (seed, frames) in (0..).zip([2, 9, 64, 1024]) {
        let (rig, mut random) = (Rig::new(Device::CLOUD, frames), fastrand::Rng::with_seed(seed));
        let (file, gate, bytes) = encoded(&rig, 100 * PAGE + 31, is_bad);
        let (mut reader, mut position, mut outcomes) = (AsyncReader::new(&file), 0, [0; 3]);
        for step in 0..4000 {
            if random.u8(..4) == 0 {
                let to = random_seek(&mut random, bytes.len());
                position =
                    reader.seek(to).now_or_never().unwrap().map_or(position, |it| it as usize);
            }
            if random.u8(..10) == 0 {
                reader.expect_bytes(random.u64(..9000));
            }
            let (mut buffer, rest) = (vec![0; random.usize(1..1500)], bytes.get(position..));
            match reader.read(&mut buffer).now_or_never() {
                Some(Ok(count)) => {
                    let rest = rest.unwrap_or_default();
                    assert!(buffer[..count] == rest[..count], "seed {seed}, step {step}");
                    assert_eq!(count == 0, rest.is_empty(), "seed {seed}, step {step}");
                    (position, outcomes[0]) = (position + count, outcomes[0] + 1);
                }
                Some(Err(error)) => {
                    assert!(is_bad((position / PAGE) as u64), "seed {seed}, step {step}: {error}");
                    outcomes[1] += 1;
                }
                None => {
                    gate.finish_some(&mut random);
                    outcomes[2] += 1;
                }
            }
        }
        assert!(outcomes.iter().all(|&count| count > 0), "seed {seed}: {outcomes:?}");
    }
}
