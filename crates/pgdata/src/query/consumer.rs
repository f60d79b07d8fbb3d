//! What is done with each row: test it, then count it, add it up or print it.

use heapam::Schema;

use super::csv::Csv;
use super::filter::Rule;
use super::results::Results;
use super::row::{Reader, Row};
use crate::Type;
use crate::error::Fault;
use crate::toast::Unpacker;
use crate::value::Bounds;

/// The work to do on the rows of one table or index.
pub(super) struct Program {
    pub(super) schema: Schema,
    pub(super) first_test: Option<FirstTest>,
    pub(super) tests: Vec<(Reader, Rule)>,
    pub(super) action: Action,
}

/// A range, with both ends included, of a column whose type [is signed](Type::is_signed).
pub(super) struct FirstTest {
    pub(super) reader: Reader,
    pub(super) ty: Type,
    pub(super) low: i64,
    pub(super) high: i64,
}

pub(super) enum Action {
    Count,
    Sum(Reader, Type),
    Print(Csv),
}

impl Program {
    /// Hands one test to the loops of [`Consumer::consume`], if they have code for any.
    pub(super) fn choose_first_test(&mut self) {
        for (at, (reader, rule)) in self.tests.iter().enumerate() {
            if let &Rule::Within(ref ty, Bounds::Ranks { low, high }) = rule
                && ty.ty().is_signed()
            {
                self.first_test =
                    Some(FirstTest { reader: reader.clone(), ty: ty.ty(), low, high });
                self.tests.remove(at);
                return;
            }
        }
    }
}

/// Runs a [`Program`] on the rows of one scan.
pub(super) struct Consumer<'a, 'run, 'out> {
    pub(super) program: &'a Program,
    pub(super) unpacker: &'a mut Unpacker<'run>,
    pub(super) results: &'a mut Results<'out>,
}

impl Consumer<'_, '_, '_> {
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
        // The rows before one that cannot be tested are still taken.
        let mut tested = Ok(());
        for (reader, rule) in &self.program.tests {
            let mut passed = 0;
            tested = self.keep(rows, reader, rule, &mut passed).and(tested);
            rows = &mut rows[..passed];
        }
        match &self.program.action {
            Action::Count => {}
            Action::Sum(reader, _) => self.add_up(rows, reader)?,
            Action::Print(csv) => self.print(rows, csv)?,
        }
        self.results.totals.rows += rows.len() as u64;
        tested
    }

    /// Moves the rows that meet `rule` to the front, and counts them in `passed`.
    #[inline(always)]
    fn keep<'r>(
        &mut self,
        rows: &mut [impl Row<'r>],
        reader: &Reader,
        rule: &Rule,
        passed: &mut usize,
    ) -> Result<(), Fault> {
        let schema = &self.program.schema;
        for at in 0..rows.len() {
            let value = match rule.reads_bytes() {
                true => reader.read(&rows[at..], schema, self.unpacker),
                false => reader.is_null(rows[at], schema).map(|null| (!null).then_some(&[][..])),
            };
            let passes = value.and_then(|value| Ok(rule.accepts(value)?));
            rows[*passed] = rows[at];
            *passed += usize::from(passes.map_err(|fault| fault.at(rows[at].place()))?);
        }
        Ok(())
    }

    fn add_up<'r>(&mut self, rows: &[impl Row<'r>], reader: &Reader) -> Result<(), Fault> {
        let sum = self.results.totals.sum.as_mut().expect("the column has a sum");
        for at in 0..rows.len() {
            let read = reader.read(&rows[at..], &self.program.schema, self.unpacker);
            let added = read.and_then(|bytes| bytes.map_or(Ok(()), |bytes| sum.add(bytes)));
            added.map_err(|fault| fault.at(rows[at].place()))?;
        }
        Ok(())
    }

    fn print<'r>(&mut self, mut rows: &[impl Row<'r>], csv: &Csv) -> Result<(), Fault> {
        while !rows.is_empty() {
            let Results { text, scratch, .. } = self.results;
            rows = &rows[csv.push(rows, &self.program.schema, self.unpacker, text, scratch)?..];
            self.results.flush_if_due()?;
        }
        Ok(())
    }
}
