//! What is done with each row: test it, then count it, add it up or print it.
//!
//! One condition on an integer, a date or a timestamp is tested first, by code compiled for its
//! width. Where it is the only one, counts and integer sums are loops with no other decision in
//! them. Everything else takes the general path, a row at a time.

use std::io::Write;

use heapam::{Field, Fixed, Schema, Tuple, Width};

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

/// A scan of a table, with its loop open to the code that is to go inside it.
pub(super) trait Scan {
    /// Calls `take` on each batch of rows, none larger than a page's, until it returns false.
    fn for_each(&mut self, take: &mut impl Take) -> Result<(), Fault>;
}

pub(super) trait Take {
    fn take<'r>(&mut self, rows: impl ExactSizeIterator<Item = Tuple<'r>>) -> Result<bool, Fault>;
}

impl Consumer<'_, '_> {
    /// Takes a table's rows until they end or the limit is reached.
    pub(super) fn consume(&mut self, scan: &mut impl Scan) -> Result<(), Fault> {
        let Some((reader, low, high)) = &self.program.first_test else {
            return self.consume_where(scan, Always);
        };
        match reader.ty.width() {
            Width::Fixed(2) => self.consume_where(scan, Between::<2>::new(reader, *low, *high)?),
            Width::Fixed(4) => self.consume_where(scan, Between::<4>::new(reader, *low, *high)?),
            _ => self.consume_where(scan, Between::<8>::new(reader, *low, *high)?),
        }
    }

    fn consume_where(&mut self, scan: &mut impl Scan, test: impl Test) -> Result<(), Fault> {
        let program = self.program;
        match &program.action {
            _ if !program.tests.is_empty() => {}
            Action::Count => return scan.for_each(&mut Loop(self, test, Count)),
            Action::Sum(reader) if reader.ty == Type::Int4 => {
                return scan.for_each(&mut Loop(self, test, Integer::<4>::new(reader)?));
            }
            Action::Sum(reader) if reader.ty == Type::Int8 => {
                return scan.for_each(&mut Loop(self, test, Integer::<8>::new(reader)?));
            }
            Action::Sum(_) | Action::Print(_) => {}
        }
        scan.for_each(&mut Loop(self, test, General))
    }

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

/// A signed column that is `N` bytes wide.
struct Integer<const N: usize> {
    field: Field,
    missing: Option<i64>,
}

impl<const N: usize> Integer<N> {
    fn new(reader: &Reader) -> Result<Self, Fault> {
        let missing = reader.missing.as_deref().map(|bytes| reader.ty.rank(bytes)).transpose()?;
        Ok(Self { field: reader.field.clone(), missing })
    }

    #[inline(always)]
    fn get(&self, row: Tuple<'_>) -> Result<Option<i64>, Fault> {
        Ok(match self.field.fixed::<N>(row)? {
            Fixed::Bytes(bytes) => {
                let mut wide = [0; 8];
                wide[..N].copy_from_slice(&bytes);
                Some(i64::from_le_bytes(wide) << (64 - 8 * N) >> (64 - 8 * N))
            }
            Fixed::Null => None,
            Fixed::Missing => self.missing,
        })
    }
}

trait Test {
    fn passes(&self, row: Tuple<'_>) -> Result<bool, Fault>;
}

struct Always;

impl Test for Always {
    #[inline(always)]
    fn passes(&self, _: Tuple<'_>) -> Result<bool, Fault> {
        Ok(true)
    }
}

struct Between<const N: usize> {
    column: Integer<N>,
    low: i64,
    /// How far above `low` a value may be.
    span: u64,
}

impl<const N: usize> Between<N> {
    fn new(reader: &Reader, low: i64, high: i64) -> Result<Self, Fault> {
        Ok(Self { column: Integer::new(reader)?, low, span: high.abs_diff(low) })
    }
}

impl<const N: usize> Test for Between<N> {
    #[inline(always)]
    fn passes(&self, row: Tuple<'_>) -> Result<bool, Fault> {
        let within = |value: i64| value.wrapping_sub(self.low).cast_unsigned() <= self.span;
        Ok(self.column.get(row)?.is_some_and(within))
    }
}

/// What a tight loop adds up beside the number of rows.
trait Total {
    /// Whether there is a tight loop.
    const TIGHT: bool = true;

    #[inline(always)]
    fn term(&self, _: Tuple<'_>) -> Result<Option<i64>, Fault> {
        Ok(None)
    }
}

struct Count;

impl Total for Count {}

impl<const N: usize> Total for Integer<N> {
    #[inline(always)]
    fn term(&self, row: Tuple<'_>) -> Result<Option<i64>, Fault> {
        self.get(row)
    }
}

struct General;

impl Total for General {
    const TIGHT: bool = false;
}

struct Loop<'c, 'a, 'out, T, S>(&'c mut Consumer<'a, 'out>, T, S);

impl<T: Test, S: Total> Take for Loop<'_, '_, '_, T, S> {
    #[inline(always)]
    fn take<'r>(&mut self, rows: impl ExactSizeIterator<Item = Tuple<'r>>) -> Result<bool, Fault> {
        let Self(consumer, test, total) = self;
        let results = &mut *consumer.results;
        if S::TIGHT && (rows.len() as u64) < results.limit - results.rows {
            let (mut count, mut sum, mut any) = (0, 0, false);
            for row in rows {
                // No branch depends on the test, which may be a coin's toss.
                let (passes, term) = (test.passes(row)?, total.term(row)?);
                count += u64::from(passes);
                sum += i128::from(term.unwrap_or(0) & -i64::from(passes));
                any |= passes & term.is_some();
            }
            results.rows += count;
            if let Some(running) = &mut results.sum {
                running.add_integers(sum, any);
            }
            return Ok(true);
        }
        for row in rows {
            if test.passes(row)? && !consumer.take_row(row)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
