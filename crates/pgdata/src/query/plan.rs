//! Turns a query into the files to read and the work to do on their rows, or refuses it.

use std::path::PathBuf;

use btree::{BTree, KeyRange};
use heapam::{Direction, Heap, Width};
use rustix::process::{Resource, getrlimit};

use super::consumer::{Action, Program};
use super::csv::Csv;
use super::row::Reader;
use super::sum::Sum;
use super::{AccessPath, Condition, Operator, Output, Query};
use crate::catalog::Catalog;
use crate::index::Index;
use crate::toast::{ToastPaths, ToastTable};
use crate::value::Interval;
use crate::{Cluster, Column, Database, Error, Object, Refusal, Table, Type};

/// A table takes a few descriptors. One table is kept open for each this many that we may have.
const DESCRIPTORS_PER_KEPT_TABLE: u64 = 16;

/// A query that is ready to [run](Self::run), any number of times. It keeps its files open, so
/// their pages stay in the pool between runs.
pub struct Plan {
    pub(super) cluster: Cluster,
    /// The tables that have rows, in the order in which they are read.
    pub(super) parts: Vec<Part>,
    pub(super) index: Option<(IndexUse, BTree, KeyRange)>,
    pub(super) direction: Direction,
    pub(super) summary: Summary,
    pub(super) limit: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IndexUse {
    Ordered,
    Only,
    Bitmap,
}

/// What is written after the last row.
#[derive(Clone, Copy)]
pub(super) enum Summary {
    Nothing,
    Count,
    Sum(Type),
}

pub(super) struct Part {
    pub(super) program: Program,
    path: PathBuf,
    toast: Option<ToastPaths>,
    /// There may be more partitions than descriptors, so later ones are opened for each run.
    pub(super) kept: Option<(Heap, Option<ToastTable>)>,
}

impl Part {
    pub(super) fn open(&self, cluster: &Cluster) -> Result<(Heap, Option<ToastTable>), Error> {
        if let Some(kept) = &self.kept {
            return Ok(kept.clone());
        }
        let toast = self.toast.as_ref().map(|paths| paths.open(cluster)).transpose()?;
        Ok((cluster.open_heap(&self.path)?, toast))
    }
}

impl Plan {
    pub(crate) fn new(database: &mut Database, query: &Query) -> Result<Self, Error> {
        let table = database.table(&query.table)?;
        let (summary, outputs) = outputs(&table, &query.output)?;
        let mut conditions = intervals(&mut database.catalog, &table, &query.conditions)?;
        let family = table.family(&mut database.catalog)?;
        let index = match &query.access {
            AccessPath::Sequential => None,
            AccessPath::Index(name) => Some((IndexUse::Ordered, database.index(&table, name)?)),
            AccessPath::IndexOnly(name) => Some((IndexUse::Only, database.index(&table, name)?)),
            AccessPath::Bitmap(name) => Some((IndexUse::Bitmap, database.index(&table, name)?)),
        };
        if let (Some((_, index)), [_, _, ..]) = (&index, &*family) {
            let reason =
                format!("lacks the rows of the tables that inherit from \"{}\"", table.name());
            return Err(Object::Index.unsupported(&index.name, reason));
        }
        let range = index.as_ref().map(|(_, index)| index.take_range(&mut conditions));
        let entries = index.as_ref().filter(|(used, _)| *used == IndexUse::Only).map(|(_, i)| i);

        let mut parts = Vec::new();
        for member in &family {
            let Some(path) = member.path.clone() else { continue };
            let mut readers = Readers { table: member, entries, may_be_out_of_line: false };
            let program = readers.program(&conditions, &outputs, summary)?;
            let toast = match readers.may_be_out_of_line {
                true => ToastPaths::find(&mut database.catalog, member)?,
                false => None,
            };
            parts.push(Part { program, path, toast, kept: None });
        }
        if query.direction == Direction::Backward {
            parts.reverse();
        }
        let cluster = database.cluster.clone();
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let kept = usize::try_from(descriptors / DESCRIPTORS_PER_KEPT_TABLE).unwrap_or(usize::MAX);
        for part in parts.iter_mut().take(kept.max(1)) {
            part.kept = Some(part.open(&cluster)?);
        }
        let hopeless = conditions.iter().any(|(_, interval)| matches!(interval, Interval::Empty));
        Ok(Self {
            cluster,
            parts,
            index: index.zip(range).map(|((used, index), range)| (used, index.tree, range)),
            direction: query.direction,
            summary,
            limit: if hopeless { Some(0) } else { query.limit },
        })
    }
}

/// What ends the output, and the names of the columns that the output needs.
fn outputs(table: &Table, output: &Output) -> Result<(Summary, Vec<String>), Error> {
    let names = match output {
        Output::All => table.columns().iter().map(|column| column.name().into()).collect(),
        Output::Columns(names) => names.clone(),
        Output::Count => return Ok((Summary::Count, Vec::new())),
        Output::Sum(name) => {
            let column = table.column(name)?;
            let ty = column.value_type()?;
            if Sum::new(ty).is_none() {
                let reason = format!("has type {}, which has no sum", column.type_name());
                return Err(Object::Column.unsupported(name, reason));
            }
            return Ok((Summary::Sum(ty), vec![name.clone()]));
        }
    };
    for name in &names {
        table.column(name)?.value_type()?;
    }
    Ok((Summary::Nothing, names))
}

/// Joins the conditions on each column into one interval.
fn intervals(
    catalog: &mut Catalog,
    table: &Table,
    conditions: &[Condition],
) -> Result<Vec<(String, Interval)>, Error> {
    let mut intervals: Vec<(String, Interval)> = Vec::new();
    for condition @ Condition { column: name, operator, value } in conditions {
        let column = table.column(name)?;
        let ty = column.value_type()?;
        if ty.is_collated() {
            check_text_comparison(catalog, column, condition)?;
        }
        let interval = Interval::new(ty, *operator, value).map_err(|expected| Refusal::Value {
            column: name.clone(),
            value: value.clone(),
            expected,
        })?;
        match intervals.iter_mut().find(|(column, _)| column == name) {
            Some((_, earlier)) => *earlier = interval.intersect(earlier.clone(), ty),
            None => intervals.push((name.clone(), interval)),
        }
    }
    Ok(intervals)
}

/// Refuses a condition on text unless comparing bytes gives PostgreSQL's answer.
fn check_text_comparison(
    catalog: &mut Catalog,
    column: &Column,
    condition: &Condition,
) -> Result<(), Error> {
    let collation = catalog.collation(column.collation)?;
    let name = &collation.name;
    let reason = if !collation.deterministic {
        format!("has the nondeterministic collation \"{name}\", under which we cannot compare")
    } else if condition.operator != Operator::Equal && !catalog.sorts_bytewise(column.collation)? {
        format!("has the collation \"{name}\", which does not sort as C does; only = can be used")
    } else if !condition.value.is_ascii() && !catalog.database.takes_utf8 {
        "is not in the UTF-8 encoding, so it can be compared only with ASCII text".into()
    } else {
        return Ok(());
    };
    Err(Object::Column.unsupported(column.name(), reason))
}

/// Finds columns by name in one table. A child may hold its parent's columns in another order.
struct Readers<'a> {
    table: &'a Table,
    /// The index whose entries stand in for the table's rows, if one does.
    entries: Option<&'a Index>,
    may_be_out_of_line: bool,
}

impl Readers<'_> {
    fn program(
        &mut self,
        conditions: &[(String, Interval)],
        outputs: &[String],
        summary: Summary,
    ) -> Result<Program, Error> {
        let (mut first_test, mut tests) = (None, Vec::new());
        for (name, interval) in conditions {
            let reader = self.reader(name)?;
            match *interval {
                Interval::Ranks { low, high }
                    if reader.ty.is_signed() && first_test.is_none() && self.entries.is_none() =>
                {
                    first_test = Some((reader, low, high));
                }
                _ => tests.push((reader, interval.clone())),
            }
        }
        // Values that may need unpacking are tested last.
        tests.sort_by_key(|(reader, _)| reader.ty.width() == Width::Variable);
        let action = match summary {
            Summary::Count => Action::Count,
            Summary::Sum(_) => Action::Sum(self.reader(&outputs[0])?),
            Summary::Nothing => {
                let readers = outputs.iter().map(|name| self.reader(name));
                Action::Print(Csv::new(readers.collect::<Result<_, _>>()?, self.schema()))
            }
        };
        Ok(Program { schema: self.schema().clone(), first_test, tests, action })
    }

    fn schema(&self) -> &heapam::Schema {
        self.entries.map_or(self.table.schema(), |index| index.tree.schema())
    }

    fn reader(&mut self, name: &str) -> Result<Reader, Error> {
        let column = self.table.column(name)?;
        let ty = column.value_type()?;
        let position = match self.entries {
            None => column.position(),
            Some(index) => index.position(name).ok_or_else(|| {
                Object::Index.unsupported(&index.name, format!("does not hold column \"{name}\""))
            })?,
        };
        self.may_be_out_of_line |= ty.width() == Width::Variable && self.entries.is_none();
        let missing = column.missing_value().map(Vec::from);
        Ok(Reader { ty, position, field: self.schema().field(position), missing })
    }
}
