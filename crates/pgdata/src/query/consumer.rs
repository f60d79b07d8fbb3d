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
    /// Whole rows that are still to be written.
    text: Text,
    out: &'a mut dyn Write,
}

impl<'a> Results<'a> {
    pub(super) fn new(limit: u64, summary: Summary, out: &'a mut dyn Write) -> Self {
        let sum = if let Summary::Sum(ty) = summary { Sum::new(ty) } else { None };
        Self { rows: 0, limit, sum, text: Text::default(), out }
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
            sum.add_integers(rows, total);
        }
    }

    /// Writes the last rows, or the count or the sum.
    pub(super) fn finish(&mut self, summary: Summary) -> Result<(), Error> {
        let mut line = match (summary, &self.sum) {
            (Summary::Count, _) => self.rows.to_string().into(),
            (_, Some(sum)) => sum.text()?,
            _ => return write(self.out, self.text.as_bytes()),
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
    /// Takes rows that passed the first test, and says whether more are wanted. The slice is used
    /// as scratch space.
    #[inline(never)]
    pub(super) fn take_rows<'r>(&mut self, mut rows: &mut [impl Row<'r>]) -> Result<bool, Fault> {
        // No row past the limit is looked at, so none of them can fail the query.
        while !rows.is_empty() && !self.results.is_full() {
            let wanted = self.results.room().min(rows.len() as u64) as usize;
            let (piece, rest) = rows.split_at_mut(wanted);
            self.take_all(piece)?;
            rows = rest;
        }
        Ok(!self.results.is_full())
    }

    fn take_all<'r>(&mut self, mut rows: &mut [impl Row<'r>]) -> Result<(), Fault> {
        for (reader, interval) in &self.program.tests {
            let passed = self.keep(rows, reader, interval)?;
            rows = &mut rows[..passed];
        }
        match &self.program.action {
            Action::Count => {}
            Action::Sum(reader) => self.add_up(rows, reader)?,
            Action::Print(csv) => self.print(rows, csv)?,
        }
        self.results.rows += rows.len() as u64;
        Ok(())
    }

    /// Moves the rows whose value is in `interval` to the front, and returns how many they are.
    fn keep<'r>(
        &mut self,
        rows: &mut [impl Row<'r>],
        reader: &Reader,
        interval: &Interval,
    ) -> Result<usize, Fault> {
        let mut passed = 0;
        for at in 0..rows.len() {
            let passes = match reader.read(&rows[at..], &self.program.schema, &mut self.unpacker) {
                Ok(Some(bytes)) => interval.contains(reader.ty, bytes).map_err(Fault::from),
                null_or_fault => null_or_fault.map(|_| false),
            };
            rows[passed] = rows[at];
            passed += usize::from(passes.map_err(|fault| fault.at(rows[at].place()))?);
        }
        Ok(passed)
    }

    fn add_up<'r>(&mut self, rows: &[impl Row<'r>], reader: &Reader) -> Result<(), Fault> {
        let sum = self.results.sum.as_mut().expect("the column has a sum");
        for at in 0..rows.len() {
            let read = reader.read(&rows[at..], &self.program.schema, &mut self.unpacker);
            let added = read.and_then(|bytes| bytes.map_or(Ok(()), |bytes| sum.add(bytes)));
            added.map_err(|fault| fault.at(rows[at].place()))?;
        }
        Ok(())
    }

    fn print<'r>(&mut self, mut rows: &[impl Row<'r>], csv: &Csv) -> Result<(), Fault> {
        let Results { text, out, .. } = &mut *self.results;
        while !rows.is_empty() {
            rows = &rows[csv.push(rows, &self.program.schema, &mut self.unpacker, text)?..];
            if text.len >= FLUSH_BYTES {
                write(*out, text.as_bytes())?;
                text.len = 0;
            }
        }
        Ok(())
    }
}
