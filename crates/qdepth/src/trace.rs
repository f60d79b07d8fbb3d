//! The trace file.
//!
//! ```text
//! "foreread trace\n"  version: u8  chunk*
//! chunk = length: u32  CRC-32 of length: u32  CRC-32 of records: u32  records
//! ```
//!
//! Integers in a chunk's head are little-endian, and records are in postcard's encoding. The last
//! record of a whole trace is `End`. The length has a checksum of its own, so that damage to it is
//! not taken for a file cut short.

use std::io::{self, Read, Write};

use crate::event::{Event, Record};
use crate::version_1;

const MAGIC: &[u8] = b"foreread trace\n";
const VERSION: u8 = 2;
const CHUNK_HEAD_BYTES: usize = 12;
pub(crate) const MAX_CHUNK_BYTES: usize = 16 << 20;
/// After a power cut, a file can end in zeroes where its last writes would have been. No record
/// ends in this many.
const UNWRITTEN_ZEROES: usize = 64;

/// Why a trace could not be read or exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file does not start as a trace does.
    #[error("not a Foreread trace")]
    NotATrace,
    /// The trace was written in a later version of the format.
    #[error("a trace of format version {0}, but this program reads versions 1 to {VERSION}")]
    Version(u8),
    /// Bytes were changed or added after the trace was written.
    #[error("the trace is damaged in the chunk at byte {offset}")]
    Damaged {
        /// Where the chunk starts in the file.
        offset: u64,
    },
    /// More clients are open at once than an analysis keeps track of.
    #[error("the trace has more than {0} clients open at once")]
    TooManyClients(usize),
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Writing a [`Perfetto`](crate::Perfetto) export failed.
    #[error("cannot write the export")]
    Export(#[source] io::Error),
}

pub(crate) fn write_header(out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[MAGIC, &[VERSION]].concat())?;
    out.flush()
}

pub(crate) fn encode(record: &Record<'_>, records: &mut Vec<u8>) {
    *records = postcard::to_extend(record, std::mem::take(records)).expect("a vector can grow");
}

fn decode(bytes: &[u8]) -> postcard::Result<(Record<'_>, &[u8])> {
    postcard::take_from_bytes(bytes)
}

pub(crate) fn write_chunk(out: &mut impl Write, records: &[u8]) -> io::Result<()> {
    let length = records.len() as u32;
    let head = [length, crc32fast::hash(&length.to_le_bytes()), crc32fast::hash(records)];
    out.write_all(head.map(u32::to_le_bytes).as_flattened())?;
    out.write_all(records)?;
    out.flush()
}

/// A trace that is open for reading. It is read once, in order, so it may come from a pipe.
pub struct TraceReader<R> {
    input: R,
    pub(crate) version: u8,
    chunk: Vec<u8>,
    /// How much of `chunk` has been decoded.
    position: usize,
    chunk_offset: u64,
    next_offset: u64,
    /// The file stops inside `chunk`, so its last record may be partial.
    input_ended: bool,
    whole: bool,
}

impl<R: Read> TraceReader<R> {
    /// Checks that `input` is a trace of a version that can be read.
    pub fn new(mut input: R) -> Result<Self, Error> {
        let mut header = Vec::new();
        read_up_to(&mut input, MAGIC.len() + 1, &mut header)?;
        let version = match header.split_at_checked(MAGIC.len()) {
            Some((MAGIC, &[version @ 1..=VERSION])) => version,
            Some((MAGIC, &[version])) => return Err(Error::Version(version)),
            _ if !header.is_empty() && MAGIC.starts_with(&header) => VERSION,
            _ => return Err(Error::NotATrace),
        };
        Ok(Self {
            input,
            version,
            chunk: Vec::new(),
            position: 0,
            chunk_offset: 0,
            next_offset: header.len() as u64,
            input_ended: false,
            whole: false,
        })
    }

    /// The next record, or `None` at the end of the trace or where it was cut short.
    pub(crate) fn next_record(&mut self) -> Result<Option<Record<'_>>, Error> {
        while self.position == self.chunk.len() {
            if self.input_ended {
                return Ok(None);
            }
            self.read_chunk()?;
        }
        let decode = if self.version == 1 { version_1::decode } else { decode };
        match decode(&self.chunk[self.position..]) {
            Ok((record, rest)) if !self.whole => {
                self.position = self.chunk.len() - rest.len();
                self.whole = matches!(record.event, Event::End);
                Ok(Some(record))
            }
            Err(postcard::Error::DeserializeUnexpectedEnd) if self.input_ended => Ok(None),
            _ => Err(Error::Damaged { offset: self.chunk_offset }),
        }
    }

    fn read_chunk(&mut self) -> Result<(), Error> {
        self.position = 0;
        self.chunk_offset = self.next_offset;
        let damaged = Error::Damaged { offset: self.chunk_offset };
        read_up_to(&mut self.input, CHUNK_HEAD_BYTES, &mut self.chunk)?;
        if self.whole && !self.chunk.is_empty() {
            return Err(damaged);
        }
        let head = self.chunk.as_chunks().0;
        let (&[length, length_crc, records_crc], false) = (head, head == [[0; 4]; 3]) else {
            self.chunk.clear();
            self.input_ended = true;
            return Ok(());
        };
        let length_is_intact = crc32fast::hash(&length) == u32::from_le_bytes(length_crc);
        let length = u32::from_le_bytes(length) as usize;
        if !length_is_intact || length > MAX_CHUNK_BYTES {
            return Err(damaged);
        }
        read_up_to(&mut self.input, length, &mut self.chunk)?;
        self.next_offset += (CHUNK_HEAD_BYTES + length) as u64;
        self.input_ended = self.chunk.len() < length;
        if self.input_ended || crc32fast::hash(&self.chunk) == u32::from_le_bytes(records_crc) {
            return Ok(());
        }
        let written = self.chunk.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        if length - written < UNWRITTEN_ZEROES {
            return Err(damaged);
        }
        self.chunk.truncate(written);
        self.input_ended = true;
        Ok(())
    }
}

fn read_up_to(input: &mut impl Read, bytes: usize, into: &mut Vec<u8>) -> io::Result<()> {
    into.clear();
    input.take(bytes as u64).read_to_end(into).map(drop)
}
