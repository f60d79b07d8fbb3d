//! What a run has found so far, and where its text goes.

use std::io::Write;

use super::sum::Sum;
use crate::value::Text;
use crate::{Error, Type};

/// Output is handed on in pieces of about this size, which stay in the CPU's cache.
const FLUSH_BYTES: usize = 128 << 10;

/// What is written after the last row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Summary {
    Nothing,
    Count,
    Sum(Type),
}

impl Summary {
    /// Whether it is the same in whatever order the rows are taken.
    pub(super) fn is_exact(self) -> bool {
        !matches!(self, Self::Sum(Type::Float4 | Type::Float8))
    }
}

/// Where whole rows go.
pub(super) trait Sink {
    /// Writes `text` and empties it, or leaves it for later.
    fn offer(&mut self, text: &mut Text) -> Result<(), Error>;
}

impl<W: Write> Sink for W {
    fn offer(&mut self, text: &mut Text) -> Result<(), Error> {
        let written = self.write_all(text.as_bytes()).and_then(|()| self.flush());
        text.len = 0;
        written.map_err(|cause| Error::Output(cause.into()))
    }
}

/// The rows that have met the conditions, as a number and perhaps a sum.
pub(super) struct Totals {
    pub(super) rows: u64,
    pub(super) sum: Option<Sum>,
}

impl Totals {
    /// Adds what another thread found.
    pub(super) fn absorb(&mut self, other: Self) {
        self.rows += other.rows;
        if let Some((sum, other)) = self.sum.as_mut().zip(other.sum) {
            sum.absorb(&other);
        }
    }
}

/// The result so far of one thread, over all the tables of one run.
pub(super) struct Results<'a> {
    pub(super) totals: Totals,
    limit: u64,
    /// Whole rows that are still to be written.
    pub(super) text: Text,
    /// Room for a value's text before it is quoted.
    pub(super) scratch: Text,
    /// The length of `text` at which it is next offered.
    offer_at: usize,
    sink: &'a mut dyn Sink,
}

impl<'a> Results<'a> {
    pub(super) fn new(limit: Option<u64>, summary: Summary, sink: &'a mut dyn Sink) -> Self {
        let sum = if let Summary::Sum(ty) = summary { Sum::new(ty) } else { None };
        Self {
            totals: Totals { rows: 0, sum },
            limit: limit.unwrap_or(u64::MAX),
            text: Text::default(),
            scratch: Text::default(),
            offer_at: FLUSH_BYTES,
            sink,
        }
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.totals.rows == self.limit
    }

    /// How many more rows are wanted.
    #[inline]
    pub(super) fn room(&self) -> u64 {
        self.limit - self.totals.rows
    }

    /// Takes `rows` rows at once, whose values in the summed column come to `total`.
    #[inline]
    pub(super) fn add_integers(&mut self, rows: u64, total: i128) {
        self.totals.rows += rows;
        if let Some(sum) = &mut self.totals.sum {
            sum.add_integers(rows, total);
        }
    }

    /// Offers the text to the sink if enough has been added since it was last offered.
    #[inline]
    pub(super) fn flush_if_due(&mut self) -> Result<(), Error> {
        if self.text.len >= self.offer_at { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> Result<(), Error> {
        self.sink.offer(&mut self.text)?;
        self.offer_at = self.text.len + FLUSH_BYTES;
        Ok(())
    }

    /// Takes the text out, and goes on in `empty`.
    pub(super) fn swap_text(&mut self, empty: Text) -> Text {
        self.offer_at = FLUSH_BYTES;
        std::mem::replace(&mut self.text, empty)
    }

    /// The line with the count or the sum.
    pub(super) fn summary_line(&self) -> Result<Vec<u8>, Error> {
        let Totals { rows, sum } = &self.totals;
        let mut line = sum.as_ref().map_or_else(|| Ok(rows.to_string().into()), Sum::text)?;
        line.push(b'\n');
        Ok(line)
    }
}
