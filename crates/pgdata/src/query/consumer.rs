//! What is done with each row: test it, then count it, add it up or print it.

use std::io::Write;

use heapam::Schema;

use super::csv::Csv;
use super::plan::Summary;
use super::row::{Reader, Row};
use super::sum::Sum;
use crate::Error;
use crate::error::Fault;
use crate::toast::Unpacker;
use crate::value::{Interval, Text};

/// Output is written in pieces of about this size, which stay in the CPU's cache.
const FLUSH_BYTES: usize = 128 << 10;

/// The work to do on the rows of one table or index.
pub(super) struct Program {
    pub(super) schema: Schema,
    /// Only for a table's rows. Its type [is signed](crate::Type::is_signed).
    pub(super) first_test: Option<(Reader, i64, i64)>,
    pub(super) tests: Vec<(Reader, Interval)>,
    pub(super) action: Action,
}

pub(super) enum Action {
    Count,
    Sum(Reader),
    Print(Csv),
}

/// The result so far, over all the tables of one run.
pub(super) struct Results<'a> {
    pub(super) rows: u64,
    limit: u64,
    sum: Option<Sum>,
    /// Its first `unwritten` bytes are whole rows.
    buffer: Vec<u8>,
    unwritten: usize,
    out: &'a mut dyn Write,
}

impl<'a> Results<'a> {
    pub(super) fn new(limit: u64, summary: Summary, out: &'a mut dyn Write) -> Self {
        let sum = if let Summary::Sum(ty) = summary { Sum::new(ty) } else { None };
        Self { rows: 0, limit, sum, buffer: Vec::new(), unwritten: 0, out }
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.rows == self.limit
    }

    /// How many more rows are wanted.
    #[inline]
    pub(super) fn room(&self) -> u64 {
        self.limit - self.rows
    }

    /// Takes `rows` rows at once, whose values in the summed column come to `total`.
    #[inline]
    pub(super) fn add_integers(&mut self, rows: u64, total: i128) {
        self.rows += rows;
        if let Some(sum) = &mut self.sum {
            sum.add_integers(total, rows > 0);
        }
    }

    /// Writes the last rows, or the count or the sum.
    pub(super) fn finish(&mut self, summary: Summary) -> Result<(), Error> {
        let mut line = match (summary, &self.sum) {
            (Summary::Count, _) => self.rows.to_string().into(),
            (_, Some(sum)) => sum.text()?,
            _ => return write(self.out, &self.buffer[..self.unwritten]),
        };
        line.push(b'\n');
        write(self.out, &line)
    }
}

fn write(out: &mut dyn Write, text: &[u8]) -> Result<(), Error> {
    out.write_all(text).and_then(|()| out.flush()).map_err(|cause| Error::Output(cause.into()))
}

/// Runs a [`Program`] on the rows of one scan.
pub(super) struct Consumer<'a, 'out> {
    pub(super) program: &'a Program,
    pub(super) unpacker: Unpacker<'a>,
    pub(super) results: &'a mut Results<'out>,
}

impl Consumer<'_, '_> {
    /// Takes rows that passed the first test, and says whether more are wanted.
    #[inline(never)]
    pub(super) fn take_rows<'r>(&mut self, rows: &[impl Row<'r>]) -> Result<bool, Fault> {
        let Self { program: Program { schema, tests, action, .. }, unpacker, results } = self;
        let Results { rows: taken, limit, sum, buffer, unwritten, out } = &mut **results;
        let mut text = Text { buffer, len: *unwritten };
        'rows: for row in rows {
            // The row's place is loaded only if it is needed.
            let locate = |fault: Fault| fault.at(row.place());
            for (reader, interval) in tests {
                match reader.read(*row, schema, unpacker).map_err(locate)? {
                    Some(bytes)
                        if interval.contains(reader.ty, bytes).map_err(|m| locate(m.into()))? => {}
                    _ => continue 'rows,
                }
            }
            match action {
                Action::Count => {}
                Action::Sum(reader) => {
                    let bytes = reader.read(*row, schema, unpacker).map_err(locate)?;
                    if let (Some(bytes), Some(sum)) = (bytes, &mut *sum) {
                        sum.add(bytes).map_err(locate)?;
                    }
                }
                Action::Print(csv) => {
                    csv.push(*row, schema, unpacker, &mut text).map_err(locate)?;
                    if text.len >= FLUSH_BYTES {
                        write(*out, &text.buffer[..text.len])?;
                        text.len = 0;
                    }
                }
            }
            *taken += 1;
            if taken == limit {
                break;
            }
        }
        *unwritten = text.len;
        Ok(taken != limit)
    }
}
