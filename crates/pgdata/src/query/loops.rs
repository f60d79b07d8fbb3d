//! The loops over a table's rows, compiled for the query at hand.
//!
//! One condition on an integer, a date or a timestamp is tested first, by code for its width.
//! Where it is the only one, a page is counted, or its integers summed, a column at a time, by vector
//! loops. If one of those values is null or missing, that page goes to the [`Consumer`] a row at a
//! time, as the rows of every other query do.

use heapam::{Field, Fixed, Rows, Tuple, Width};

use super::consumer::{Action, Consumer, FirstTest};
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

impl Consumer<'_, '_, '_> {
    /// Takes a table's rows until they end or the limit is reached.
    pub(super) fn consume(&mut self, scan: &mut impl Scan) -> Result<(), Fault> {
        let Some(test) = &self.program.first_test else {
            return self.consume_where(scan, Always);
        };
        match test.ty.width() {
            Width::Fixed(2) => self.consume_where(scan, Between::<2>::new(test)?),
            Width::Fixed(4) => self.consume_where(scan, Between::<4>::new(test)?),
            _ => self.consume_where(scan, Between::<8>::new(test)?),
        }
    }

    fn consume_where(&mut self, scan: &mut impl Scan, test: impl Test) -> Result<(), Fault> {
        let program = self.program;
        match &program.action {
            _ if !program.tests.is_empty() => {}
            Action::Count => return scan.for_each(&mut Tally(self, test, Count)),
            Action::Sum(Reader { field, .. }, Type::Int4) => {
                return scan.for_each(&mut Tally(self, test, Integers::<4>::new(field)));
            }
            Action::Sum(Reader { field, .. }, Type::Int8) => {
                return scan.for_each(&mut Tally(self, test, Integers::<8>::new(field)));
            }
            Action::Sum(..) | Action::Print(_) => {}
        }
        scan.for_each(&mut RowByRow(self, test))
    }
}

/// A signed column that is `N` bytes wide.
struct Integers<const N: usize> {
    field: Field,
    buffer: Vec<[u8; N]>,
}

impl<const N: usize> Integers<N> {
    fn new(field: &Field) -> Self {
        Self { field: field.clone(), buffer: Vec::new() }
    }
}

#[inline(always)]
fn widen<const N: usize>(bytes: [u8; N]) -> i64 {
    let mut wide = [0; 8];
    wide[..N].copy_from_slice(&bytes);
    i64::from_le_bytes(wide) << (64 - 8 * N) >> (64 - 8 * N)
}

trait Test {
    fn passes(&self, row: Tuple<'_>) -> Result<bool, Fault>;
    /// Whether each of `rows` passes, unless one needs more than a look at a value.
    fn each_passes<'t>(
        &'t mut self,
        rows: &mut Rows<'_>,
    ) -> Option<impl Iterator<Item = bool> + Clone + use<'t, Self>>;
}

struct Always;

impl Test for Always {
    #[inline(always)]
    fn passes(&self, _: Tuple<'_>) -> Result<bool, Fault> {
        Ok(true)
    }

    #[inline(always)]
    fn each_passes<'t>(
        &'t mut self,
        rows: &mut Rows<'_>,
    ) -> Option<impl Iterator<Item = bool> + Clone + use<'t>> {
        Some((0..rows.len()).map(|_| true))
    }
}

/// A range of a signed column that is `N` bytes wide.
struct Between<const N: usize> {
    column: Integers<N>,
    range: Range<N>,
    missing_passes: bool,
}

/// Both ends are included, and fit in `N` bytes.
#[derive(Clone, Copy)]
struct Range<const N: usize> {
    low: i64,
    high: i64,
}

impl<const N: usize> Range<N> {
    fn new(low: i64, high: i64) -> Self {
        let largest = i64::MAX >> (64 - 8 * N);
        let (low, high) = (low.max(!largest), high.min(largest));
        if low <= high { Self { low, high } } else { Self { low: 1, high: 0 } }
    }

    #[inline(always)]
    fn contains(self, bytes: [u8; N]) -> bool {
        let (Self { low, high }, value) = (self, widen(bytes));
        // Every CPU has vectors that compare 32 bits, but not 64.
        if N <= 4 {
            (low as i32 <= value as i32) & (value as i32 <= high as i32)
        } else {
            (low <= value) & (value <= high)
        }
    }
}

impl<const N: usize> Between<N> {
    fn new(&FirstTest { ref reader, ty, low, high }: &FirstTest) -> Result<Self, Fault> {
        let missing = reader.missing.as_deref().map(|bytes| ty.rank(bytes)).transpose()?;
        let missing_passes = missing.is_some_and(|value| (low..=high).contains(&value));
        let range = Range::new(low, high);
        Ok(Self { column: Integers::new(&reader.field), range, missing_passes })
    }
}

impl<const N: usize> Test for Between<N> {
    #[inline(always)]
    fn passes(&self, row: Tuple<'_>) -> Result<bool, Fault> {
        Ok(match self.column.field.fixed(row)? {
            Fixed::Bytes(bytes) => self.range.contains(bytes),
            Fixed::Null => false,
            Fixed::Missing => self.missing_passes,
        })
    }

    #[inline(always)]
    fn each_passes<'t>(
        &'t mut self,
        rows: &mut Rows<'_>,
    ) -> Option<impl Iterator<Item = bool> + Clone + use<'t, N>> {
        let Self { column: Integers { field, buffer }, range, .. } = self;
        let range = *range;
        Some(rows.column(field, buffer)?.iter().map(move |&bytes| range.contains(bytes)))
    }
}

/// What is added up beside the number of rows. `None` sends the rows to the consumer.
trait Total {
    fn of_row(&self, row: Tuple<'_>) -> Option<i64>;
    /// How many of `rows` pass, and their total.
    fn of_page(
        &mut self,
        rows: &mut Rows<'_>,
        passes: impl Iterator<Item = bool>,
    ) -> Option<(u32, i128)>;
}

struct Count;

impl Total for Count {
    #[inline(always)]
    fn of_row(&self, _: Tuple<'_>) -> Option<i64> {
        Some(0)
    }

    #[inline(always)]
    fn of_page(
        &mut self,
        _: &mut Rows<'_>,
        passes: impl Iterator<Item = bool>,
    ) -> Option<(u32, i128)> {
        Some((passes.map(u32::from).sum(), 0))
    }
}

impl<const N: usize> Total for Integers<N> {
    #[inline(always)]
    fn of_row(&self, row: Tuple<'_>) -> Option<i64> {
        let Ok(Fixed::Bytes(bytes)) = self.field.fixed::<N>(row) else { return None };
        Some(widen(bytes))
    }

    #[inline(always)]
    fn of_page(
        &mut self,
        rows: &mut Rows<'_>,
        passes: impl Iterator<Item = bool>,
    ) -> Option<(u32, i128)> {
        // A page's halves of values add up without a carry, so this is a vector loop.
        let (mut count, mut high, mut low) = (0, 0, 0);
        for (&bytes, passes) in rows.column(&self.field, &mut self.buffer)?.iter().zip(passes) {
            let term = widen(bytes) & -i64::from(passes);
            count += u32::from(passes);
            (high, low) = if N > 4 {
                (high + (term >> 32), low + (term & 0xFFFF_FFFF))
            } else {
                (0, low + term)
            };
        }
        Some((count, (i128::from(high) << 32) + i128::from(low)))
    }
}

#[inline(never)]
fn consume_page(
    rows: Rows<'_>,
    test: &impl Test,
    consumer: &mut Consumer<'_, '_, '_>,
) -> Result<bool, Fault> {
    let mut passed = Vec::with_capacity(rows.len());
    for row in rows {
        match test.passes(row) {
            Ok(true) => passed.push(row),
            Ok(false) => {}
            // The rows before a damaged one are still taken, and may be all that are wanted.
            Err(fault) => {
                return if consumer.take_rows(&mut passed)? { Err(fault) } else { Ok(false) };
            }
        }
    }
    consumer.take_rows(&mut passed)
}

struct RowByRow<'c, 'a, 'run, 'out, T>(&'c mut Consumer<'a, 'run, 'out>, T);

impl<T: Test> Take for RowByRow<'_, '_, '_, '_, T> {
    #[inline(always)]
    fn page(&mut self, mut rows: Rows<'_>) -> Result<bool, Fault> {
        let Self(consumer, test) = self;
        // The test goes a column at a time, so a page on which no row passes costs no more than to count.
        let Some(passes) = test.each_passes(&mut rows) else {
            return consume_page(rows, test, consumer);
        };
        if passes.clone().map(u32::from).sum::<u32>() == 0 {
            return Ok(true);
        }
        let mut passed = Vec::with_capacity(rows.len());
        passed.extend(rows.zip(passes).filter_map(|(row, passes)| passes.then_some(row)));
        consumer.take_rows(&mut passed)
    }

    #[inline(always)]
    fn row(&mut self, row: Tuple<'_>) -> Result<bool, Fault> {
        Ok(!self.1.passes(row)? || self.0.take_rows(&mut [row])?)
    }
}

struct Tally<'c, 'a, 'run, 'out, T, S>(&'c mut Consumer<'a, 'run, 'out>, T, S);

impl<T: Test, S: Total> Take for Tally<'_, '_, '_, '_, T, S> {
    #[inline(always)]
    fn page(&mut self, mut rows: Rows<'_>) -> Result<bool, Fault> {
        let Self(consumer, test, total) = self;
        if (rows.len() as u64) < consumer.results.room()
            && let Some(passes) = test.each_passes(&mut rows)
            && let Some((count, sum)) = total.of_page(&mut rows, passes)
        {
            consumer.results.add_integers(count.into(), sum);
            return Ok(true);
        }
        consume_page(rows, test, consumer)
    }

    #[inline(always)]
    fn row(&mut self, row: Tuple<'_>) -> Result<bool, Fault> {
        let Self(consumer, test, total) = self;
        if !test.passes(row)? {
            return Ok(true);
        }
        let Some(term) = total.of_row(row) else { return consumer.take_rows(&mut [row]) };
        consumer.results.add_integers(1, term.into());
        Ok(!consumer.results.is_full())
    }
}
