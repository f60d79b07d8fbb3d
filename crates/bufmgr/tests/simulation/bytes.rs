//! Reading bytes instead of pages: streams of ranges, `read_at` and readers.

use crate::{
    readers::{Side, Ticket, any_options, now},
    world::{MOST_PINS, World},
};
use bufmgr::{Access, Bytes, Error, Pool, ReadOnly};
use fastrand::Rng;
use read_stream::{Pushed, RangeStream, ReadAt, Reader};
use std::{
    collections::VecDeque,
    io::{Read, Seek, SeekFrom},
    ops::Range,
};

/// Some bytes that someone wants.
#[derive(Clone, Debug, PartialEq)]
struct Span<A> {
    /// Any page of their file.
    of: Ticket<A>,
    bytes: Range<u64>,
    /// Whether the file had them when they were named.
    is_within: bool,
}

/// A stream of ranges that lasts from step to step.
pub struct Ranges<A: Access> {
    stream: RangeStream<Pushed<Span<A>, A>, A, Span<A>>,
    expected: VecDeque<Span<A>>,
    /// A range that was delivered. Unless it is a copy, it pins these blocks.
    kept: Option<(Span<A>, Bytes, Range<u64>)>,
}

impl<A: Access> Ranges<A> {
    pub fn new(pool: &Pool, rng: &mut Rng) -> Self {
        let mut stream = RangeStream::with_options(pool, std::iter::empty(), any_options(rng));
        if rng.bool() {
            stream.expect_all();
        }
        Self { stream, expected: VecDeque::new(), kept: None }
    }

    /// Lets go of the handles that its ranges have.
    pub fn clear(&mut self) {
        self.stream.clear();
        self.expected.clear();
    }

    pub fn most_pins(&self) -> usize {
        self.kept.as_ref().map_or(0, |(.., blocks)| blocks.clone().count())
    }

    pub fn may_pin(&self, file: usize, block: u64) -> bool {
        self.kept.as_ref().is_some_and(|(span, _, it)| span.of.file == file && it.contains(&block))
    }
}

impl<A: Access> Side<A> {
    /// Mostly short, and now and then empty, longer than the pool or past the end.
    fn pick_bytes(&self, world: &mut World) -> Span<A> {
        let (page_size, rng) = (world.page_size() as u64, &mut world.rng);
        let of = self.pick(rng);
        let start = of.id.block() * page_size + if rng.bool() { rng.u64(..page_size) } else { 0 };
        let pages = [0, 1, 1, 3, 3, 30][rng.usize(..6)];
        let bytes = start..start + rng.u64(..=pages * page_size);
        let (subject, file) = &self.files[of.file];
        world.subjects[*subject].model().check_length(file.byte_count());
        Span { of, is_within: bytes.end <= file.byte_count(), bytes }
    }

    /// One step of the stream of ranges.
    pub fn read_ranges(&mut self, world: &mut World) {
        if let Some((span, bytes, _)) = self.ranges.kept.take() {
            self.judge_bytes(world, span.of, span.bytes.start, &bytes);
        }
        if world.rng.u8(..10) == 0 {
            self.ranges.clear();
        }
        for _ in 0..world.rng.usize(..6) {
            let span = self.pick_bytes(world);
            let range = self.files[span.of.file].1.range(span.bytes.clone());
            self.ranges.stream.push(range, span.clone());
            self.ranges.expected.push_back(span);
        }
        (0..world.rng.usize(..6)).for_each(|_| self.take_range(world));
    }

    fn take_range(&mut self, world: &mut World) {
        let stream = &mut self.ranges.stream;
        let outcome =
            if world.rng.bool() { stream.next_range() } else { now(stream.next_range_async()) };
        let Some(span) = self.ranges.expected.pop_front() else {
            return assert!(matches!(outcome, Ok(None)));
        };
        let bytes = match outcome {
            Err(Error::Range { range, .. }) => {
                return assert!(!span.is_within && range == span.bytes);
            }
            Err(error) => return self.judge_failure(world, &span, &error),
            Ok(delivered) => {
                let (bytes, payload) = delivered.expect("the stream ended early");
                assert!(payload == span && span.is_within, "{payload:?} came for {span:?}");
                assert_eq!(bytes.len() as u64, span.bytes.end - span.bytes.start);
                bytes
            }
        };
        self.judge_bytes(world, span.of, span.bytes.start, &bytes);
        world.note("range checked");
        let blocks = world.blocks_of(&span.bytes);
        if !A::WRITABLE && self.most_pins() + blocks.clone().count() <= MOST_PINS {
            self.ranges.kept = Some((span, bytes, blocks));
        }
    }

    pub fn read_at(&self, world: &mut World) {
        let span = self.pick_bytes(world);
        let (file, Range { start, end }) = (&self.files[span.of.file].1, span.bytes.clone());
        let mut buffer = vec![0xEE; (end - start) as usize];
        let outcome = match world.rng.bool() {
            true => file.read_at(&mut buffer, start),
            false => now(file.read_at_async(&mut buffer, start)),
        };
        match outcome {
            Ok(count) => {
                assert_eq!(count as u64, end.min(file.byte_count()).saturating_sub(start));
                self.judge_bytes(world, span.of, start, &buffer[..count]);
                world.note("read_at checked");
            }
            Err(error) => self.judge_failure(world, &span, &error),
        }
    }

    /// The error must be one that a page of `span` could have given.
    fn judge_failure(&self, world: &mut World, span: &Span<A>, error: &Error) {
        let blocks = world.blocks_of(&span.bytes);
        let block = match *error {
            Error::PastEnd { block, .. }
            | Error::PartialPage { block, .. }
            | Error::Read { block, .. }
            | Error::Decode { block, .. }
            | Error::Verify { block, .. } => block,
            _ => blocks.start,
        };
        assert!(blocks.contains(&block), "{span:?}: {error}");
        self.judge(world, Ticket { id: span.of.id.with_block(block), ..span.of }, Err(error));
    }
}

impl Side<ReadOnly> {
    /// Seeks and reads in some range of a file, and leaves with reads in flight.
    pub fn use_a_reader(&self, world: &mut World) {
        let of = self.pick(&mut world.rng);
        let (file, page_size) = (&self.files[of.file].1, world.page_size());
        let first = world.rng.u64(..=file.byte_count() / 2);
        let (range, length) = (file.range(first..), file.byte_count() - first);
        let mut reader = Reader::with_options(&range, any_options(&mut world.rng)).unwrap();
        let mut position = 0;
        for _ in 0..world.rng.usize(..10) {
            match world.rng.u8(..8) {
                0 | 1 => {
                    position = world.rng.u64(..length + 100);
                    assert_eq!(reader.seek(SeekFrom::Start(position)).unwrap(), position);
                }
                2 => reader.expect_bytes(world.rng.u64(..=length)),
                _ => {}
            }
            let (mut buffer, start) =
                (vec![0xEE; world.rng.usize(1..4 * page_size)], first + position);
            match reader.read(&mut buffer) {
                Ok(count) => {
                    assert_eq!(count == 0, position >= length);
                    self.judge_bytes(world, of, start, &buffer[..count]);
                    position += count as u64;
                    world.note("reader checked");
                }
                Err(error) => {
                    let span = Span { of, bytes: start..start + 1, is_within: true };
                    self.judge_failure(world, &span, &error.downcast().unwrap());
                }
            }
        }
    }
}
