//! What is done with each row: test it, then count it, add it up or print it.

use std::io::Write;

use heapam::Schema;

use super::csv::Csv;
use super::row::{Reader, Row};
use super::sum::Sum;
use crate::error::Fault;
use crate::toast::Unpacker;
use crate::value::{Interval, digits};
use crate::{Error, Type};

/// Output is written in pieces of about this size, which stay in the CPU's cache.
const FLUSH_BYTES: usize = 128 << 10;

/// The work to do on the rows of one table or index.
pub(super) struct Program {
    pub(super) schema: Schema,
    /// Only for a table's rows. Its type [is signed](Type::is_signed).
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
    /// Whole rows that are yet to be written.
    text: Vec<u8>,
    out: &'a mut dyn Write,
}

impl<'a> Results<'a> {
    /// `summed` is the type of the column to add up, if there is one.
    pub(super) fn new(limit: u64, summed: Option<Type>, out: &'a mut dyn Write) -> Self {
        Self { rows: 0, limit, sum: summed.and_then(Sum::new), text: Vec::new(), out }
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

    pub(super) fn push_count(&mut self) {
        digits::push_integer(&mut self.text, self.rows as i64);
        self.text.push(b'\n');
    }

    pub(super) fn push_sum(&mut self) -> Result<(), Error> {
        self.sum.as_ref().expect("the plan has a sum").push(&mut self.text)?;
        self.text.push(b'\n');
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<(), Error> {
        let written = self.out.write_all(&self.text).and_then(|()| self.out.flush());
        self.text.clear();
        written.map_err(|cause| Error::Output(cause.into()))
    }
}

/// Runs a [`Program`] on the rows of one scan.
pub(super) struct Consumer<'a, 'out> {
    pub(super) program: &'a Program,
    pub(super) unpacker: Unpacker<'a>,
    pub(super) results: &'a mut Results<'out>,
}

impl Consumer<'_, '_> {
    /// Takes one row that passed the first test, and says whether more are wanted.
    #[inline(never)]
    pub(super) fn take_row<'r>(&mut self, row: impl Row<'r>) -> Result<bool, Fault> {
        self.process(row).map_err(|fault| fault.at(row.place()))?;
        Ok(!self.results.is_full())
    }

    #[inline(always)]
    fn process<'r>(&mut self, row: impl Row<'r>) -> Result<(), Fault> {
        let Self { program: Program { schema, tests, action, .. }, unpacker, results } = self;
        for (reader, interval) in tests {
            match reader.read(row, schema, unpacker)? {
                Some(bytes) if interval.contains(reader.ty, bytes)? => {}
                _ => return Ok(()),
            }
        }
        results.rows += 1;
        match action {
            Action::Count => {}
            Action::Sum(reader) => {
                if let (Some(bytes), Some(sum)) =
                    (reader.read(row, schema, unpacker)?, &mut results.sum)
                {
                    sum.add(bytes)?;
                }
            }
            Action::Print(csv) => {
                csv.push(row, schema, unpacker, &mut results.text)?;
                if results.text.len() >= FLUSH_BYTES {
                    results.flush()?;
                }
            }
        }
        Ok(())
    }
}
