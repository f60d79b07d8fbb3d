//! Queries over one table: what to ask, how it is planned, and the loops that answer it.
//!
//! ```text
//!   Query ─plan─▶ Plan ─run─▶ scans of heapam ─rows─▶ Consumer ─▶ count, sum or CSV
//! ```

mod condition;
mod consumer;
mod csv;
mod filter;
mod keys;
mod loops;
mod merge;
mod plan;
mod quoting;
mod range;
mod results;
mod row;
mod run;
mod sum;
mod task;
mod threads;

use std::sync::Arc;

pub use condition::{Condition, ConditionError, Operator};
use heapam::Direction;
pub use plan::Plan;
pub use run::Outcome;
pub use task::{Piece, Running};

/// `SELECT output FROM table WHERE conditions LIMIT n`, and the way to read the table.
#[derive(Clone, Debug)]
#[must_use]
pub struct Query {
    table: String,
    access: AccessPath,
    direction: Direction,
    conditions: Vec<Condition>,
    keys: Option<Arc<[String]>>,
    output: Output,
    limit: Option<u64>,
    header: bool,
    partial: bool,
}

/// The way to a table's rows. Each but the first names a B-tree of the table, which
/// may be partitioned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccessPath {
    /// Every page, in order. The rows of children and partitions follow the table's own.
    Sequential,
    /// In the index's order.
    Index(String),
    /// In the index's order, with values from the index, which must hold every column used. Only
    /// pages that are not all-visible are read from the table.
    IndexOnly(String),
    /// The rows that the index finds, in the table's order.
    Bitmap(String),
}

/// What a query writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// Every column, as `COPY ... (FORMAT csv)` prints it.
    All,
    /// These columns, likewise.
    Columns(Vec<String>),
    /// The number of rows, on a line.
    Count,
    /// The sum of a column, on a line. A sum of no values is null, which is an empty line.
    Sum(String),
}

impl Query {
    /// `SELECT * FROM table`, by a forward sequential scan. The name is as for
    /// [`Database::table`](crate::Database::table).
    pub fn new(table: impl Into<String>) -> Self {
        Self {
            table: table.into(),
            access: AccessPath::Sequential,
            direction: Direction::Forward,
            conditions: Vec::new(),
            keys: None,
            output: Output::All,
            limit: None,
            header: false,
            partial: false,
        }
    }

    /// Reads the table this way.
    pub fn access(self, access: AccessPath) -> Self {
        Self { access, ..self }
    }

    /// Reads in this direction.
    pub fn direction(self, direction: Direction) -> Self {
        Self { direction, ..self }
    }

    /// Keeps only the rows that meet this condition, as well as all earlier ones.
    pub fn filter(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Keeps only the rows whose value in the index's first column is one of `keys`, which are read
    /// as a [`Condition`]'s value is. They are looked up together.
    ///
    /// An index or index-only scan gives each key's rows in turn, as a nested-loop join does: a key
    /// that is repeated repeats its rows. It cannot go backward. A bitmap scan gives each row once.
    pub fn keys(self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keys: Some(keys.into_iter().map(Into::into).collect()), ..self }
    }

    /// Writes this.
    pub fn output(self, output: Output) -> Self {
        Self { output, ..self }
    }

    /// Writes a line of column names first, as `COPY ... (FORMAT csv, HEADER)` does.
    pub fn header(self) -> Self {
        Self { header: true, ..self }
    }

    /// Asks for just the rows that the index has, which allows a partial one. The answer is that
    /// of the query with the index's `WHERE` clause as one more condition.
    pub fn partial(self) -> Self {
        Self { partial: true, ..self }
    }

    /// Stops after this many rows have met the conditions. A count or a sum covers only those.
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }
}
