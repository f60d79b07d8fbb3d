//! A consumer that names each page itself, with a source that only foretells them.

use bufmgr::{File, ReadOnly, pageio::Device};
use read_stream::{Answer, Forecast, Next, Options, ReadStream, Source, Urgency};

use crate::rig::{Rig, scattered, stamp_of};

/// Foretells that a walk goes on along `blocks`.
struct Onwards {
    file: File,
    blocks: Vec<u64>,
    next: usize,
    asked: usize,
}

impl Source for Onwards {
    type Access = ReadOnly;
    type Payload = usize;
    type Error = bufmgr::Error;

    fn next(&mut self, urgency: Urgency) -> Answer<Self> {
        assert_eq!(urgency, Urgency::Ahead);
        self.asked += 1;
        let Some(&block) = self.blocks.get(self.next) else { return Ok(Next::Finished) };
        self.next += 1;
        Ok(Next::Page(self.file.page(block), self.next - 1))
    }
}

impl Forecast for Onwards {
    fn resume_after(&mut self, place: &usize) -> bool {
        self.next = place + 1;
        true
    }
}

fn along(file: &File, blocks: impl Iterator<Item = u64>) -> ReadStream<Onwards> {
    let source = Onwards { file: file.clone(), blocks: blocks.collect(), next: 0, asked: 0 };
    ReadStream::with_options(file.pool(), source, Options::default())
}

fn visit(stream: &mut ReadStream<Onwards>, place: usize) {
    let page = stream.source().file.page(stream.source().blocks[place]);
    stream.visit(page, place).unwrap();
    assert_eq!(stream.page().unwrap().id(), page);
}

#[test]
fn the_source_is_not_asked_before_a_second_miss_nor_long_after_the_last() {
    let rig = Rig::new(Device::NVME, 4096);
    let file = rig.sparse();
    let mut stream = along(&file, scattered().take(100).cycle().take(100_000));
    visit(&mut stream, 0);
    assert_eq!((stream.source().asked, stream.stats().reads), (0, 1));
    (1..50_000).for_each(|place| visit(&mut stream, place));
    let asked = stream.source().asked;
    assert!(asked >= 98);
    (50_000..100_000).for_each(|place| visit(&mut stream, place));
    assert_eq!(stream.source().asked, asked);
}

#[test]
fn a_cold_walk_overlaps_its_reads_though_it_keeps_stepping_back() {
    let rig = Rig::new(Device::CLOUD, 8192);
    let file = rig.sparse();
    let mut stream = along(&file, scattered().take(2000));
    visit(&mut stream, 0);
    let one_read_ns = rig.pool.now_ns();
    for place in 1..2000 {
        [place, place - 1, place].into_iter().for_each(|place| visit(&mut stream, place));
    }
    assert!(rig.pool.now_ns() < 2000 * one_read_ns / 8);
}

#[test]
fn a_wrong_forecast_never_gives_a_wrong_page() {
    let rig = Rig::new(Device::NVME, 64);
    let file = rig.stamped(0, 1000);
    let mut stream = along(&file, (0..1000).map(|index| index * 7 % 1000));
    let (mut rng, mut place) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        place = if rng.u8(..30) == 0 { rng.usize(..1000) } else { (place + 1) % 1000 };
        let block = if rng.u8(..30) == 0 { rng.u64(..1000) } else { stream.source().blocks[place] };
        if rng.bool() || !stream.try_visit(file.page(block), place).unwrap() {
            stream.visit(file.page(block), place).unwrap();
        }
        assert_eq!(stamp_of(stream.page().unwrap()), block);
    }
}

#[test]
fn a_visit_gets_its_own_page_whatever_order_the_options_name() {
    let rig = Rig::new(Device::NVME, 4096);
    let (file, blocks) = (rig.sparse(), Vec::from_iter(scattered().take(500)));
    blocks.iter().step_by(3).for_each(|&block| drop(rig.pool.pin(file.page(block))));
    let source = Onwards { file, blocks, next: 0, asked: 0 };
    let options = Options::default().order(read_stream::Order::Completion);
    let mut stream = ReadStream::with_options(&rig.pool, source, options);
    (0..500).for_each(|place| visit(&mut stream, place));
}
