//! The loops over a table's rows, compiled for the query at hand.
//!
//! One condition on an integer, a date or a timestamp is tested first, by code for its width.
//! Where it is the only one, a page is counted, or its integers summed, by a loop that holds no
//! call and no branch on a value. If some row's columns are not at their usual places, that page
//! goes to the [`Consumer`] a row at a time, as the rows of every other query do.

use std::ops::AddAssign;

use heapam::{Field, Fixed, Rows, Tuple, Width};

use super::consumer::{Action, Consumer};
use super::row::Reader;
use crate::Type;
use crate::error::Fault;

/// A scan of a table, with its loop open to the code that is to go inside it.
pub(super) trait Scan {
    /// Gives `take` the rows, until they end or it wants no more.
    fn for_each(&mut self, take: &mut impl Take) -> Result<(), Fault>;
}

/// Each method says whether more rows are wanted.
pub(super) trait Take {
    fn page(&mut self, rows: Rows<'_>) -> Result<bool, Fault>;
    fn row(&mut self, row: Tuple<'_>) -> Result<bool, Fault>;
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
            Action::Sum(Reader { ty: Type::Int4, field, .. }) => {
                return scan.for_each(&mut Loop(self, test, SumInt4(field.clone())));
            }
            Action::Sum(Reader { ty: Type::Int8, field, .. }) => {
                return scan.for_each(&mut Loop(self, test, SumInt8(field.clone())));
            }
            Action::Sum(_) | Action::Print(_) => {}
        }
        scan.for_each(&mut Loop(self, test, RowByRow))
    }
}

trait Test {
    fn passes(&self, row: Tuple<'_>) -> Result<bool, Fault>;
    /// The same, unless that would take a walk along the row.
    fn passes_directly(&self, row: Tuple<'_>) -> Option<bool>;
}

struct Always;

impl Test for Always {
    #[inline(always)]
    fn passes(&self, _: Tuple<'_>) -> Result<bool, Fault> {
        Ok(true)
    }

    #[inline(always)]
    fn passes_directly(&self, _: Tuple<'_>) -> Option<bool> {
        Some(true)
    }
}

/// A range of a signed column that is `N` bytes wide.
struct Between<const N: usize> {
    field: Field,
    low: i64,
    /// How far above `low` a value may be.
    span: u64,
    missing_passes: bool,
}

impl<const N: usize> Between<N> {
    fn new(reader: &Reader, low: i64, high: i64) -> Result<Self, Fault> {
        let missing = reader.missing.as_deref().map(|bytes| reader.ty.rank(bytes)).transpose()?;
        let missing_passes = missing.is_some_and(|value| (low..=high).contains(&value));
        Ok(Self { field: reader.field.clone(), low, span: high.abs_diff(low), missing_passes })
    }

    #[inline(always)]
    fn contains(&self, bytes: [u8; N]) -> bool {
        let mut wide = [0; 8];
        wide[..N].copy_from_slice(&bytes);
        let value = i64::from_le_bytes(wide) << (64 - 8 * N) >> (64 - 8 * N);
        value.wrapping_sub(self.low).cast_unsigned() <= self.span
    }
}

impl<const N: usize> Test for Between<N> {
    #[inline(always)]
    fn passes(&self, row: Tuple<'_>) -> Result<bool, Fault> {
        Ok(match self.field.fixed(row)? {
            Fixed::Bytes(bytes) => self.contains(bytes),
            Fixed::Null => false,
            Fixed::Missing => self.missing_passes,
        })
    }

    #[inline(always)]
    fn passes_directly(&self, row: Tuple<'_>) -> Option<bool> {
        Some(self.contains(self.field.direct(row)?))
    }
}

/// What the tight loop adds up beside the number of rows.
trait Total {
    /// Wide enough for the sum over a page.
    type Sum: AddAssign + From<i64> + Into<i128>;

    /// The row's term, unless the row must go to the consumer.
    fn term(&self, row: Tuple<'_>) -> Option<i64>;
}

struct Count;
struct SumInt4(Field);
struct SumInt8(Field);
struct RowByRow;

impl Total for Count {
    type Sum = i64;

    #[inline(always)]
    fn term(&self, _: Tuple<'_>) -> Option<i64> {
        Some(0)
    }
}

impl Total for SumInt4 {
    type Sum = i64;

    #[inline(always)]
    fn term(&self, row: Tuple<'_>) -> Option<i64> {
        Some(i32::from_le_bytes(self.0.direct(row)?).into())
    }
}

impl Total for SumInt8 {
    type Sum = i128;

    #[inline(always)]
    fn term(&self, row: Tuple<'_>) -> Option<i64> {
        self.0.direct(row).map(i64::from_le_bytes)
    }
}

impl Total for RowByRow {
    type Sum = i64;

    #[inline(always)]
    fn term(&self, _: Tuple<'_>) -> Option<i64> {
        None
    }
}

/// How many of `rows` pass and their total, if every one can be read directly.
#[inline(always)]
fn tally<'r, S: Total>(
    rows: impl Iterator<Item = Tuple<'r>>,
    test: &impl Test,
    total: &S,
) -> Option<(u64, i128)> {
    let (mut count, mut sum) = (0, S::Sum::from(0));
    for row in rows {
        let (term, passes) = (total.term(row)?, test.passes_directly(row)?);
        count += u64::from(passes);
        sum += (term & -i64::from(passes)).into();
    }
    Some((count, sum.into()))
}

/// A function of its own, so that its loop has the registers to itself.
#[inline(never)]
fn tally_page(rows: &Rows<'_>, test: &impl Test, total: &impl Total) -> Option<(u64, i128)> {
    tally(rows.clone(), test, total)
}

#[inline(never)]
fn consume_page(
    rows: Rows<'_>,
    test: &impl Test,
    consumer: &mut Consumer<'_, '_>,
) -> Result<bool, Fault> {
    let mut passed = Vec::with_capacity(rows.len());
    for row in rows {
        if test.passes(row)? {
            passed.push(row);
        }
    }
    consumer.take_rows(&mut passed)
}

struct Loop<'c, 'a, 'out, T, S>(&'c mut Consumer<'a, 'out>, T, S);

impl<T: Test, S: Total> Take for Loop<'_, '_, '_, T, S> {
    #[inline(always)]
    fn page(&mut self, rows: Rows<'_>) -> Result<bool, Fault> {
        let Self(consumer, test, total) = self;
        if (rows.len() as u64) < consumer.results.room()
            && let Some((count, sum)) = tally_page(&rows, test, total)
        {
            consumer.results.add_integers(count, sum);
            return Ok(true);
        }
        consume_page(rows, test, consumer)
    }

    #[inline(always)]
    fn row(&mut self, row: Tuple<'_>) -> Result<bool, Fault> {
        let Self(consumer, test, total) = self;
        match tally([row].into_iter(), test, total) {
            Some((count, sum)) => {
                consumer.results.add_integers(count, sum);
                Ok(!consumer.results.is_full())
            }
            None => Ok(!test.passes(row)? || consumer.take_rows(&mut [row])?),
        }
    }
}
