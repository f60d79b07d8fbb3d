//! Turns a query into the files to read and the work to do on their rows, or refuses it.

use std::path::PathBuf;
use std::sync::Arc;

use btree::BTree;
use heapam::{Direction, Heap, Schema, Width};
use rustix::process::{Resource, getrlimit};

use super::consumer::{Action, Program};
use super::csv::{self, Csv};
use super::filter::{Filter, Rule, filters};
use super::keys::stored_keys;
use super::merge::MergeOrder;
use super::range::Entries;
use super::results::Summary;
use super::row::Reader;
use super::sum::Sum;
use super::{AccessPath, Output, Query};
use crate::catalog::Catalog;
use crate::error::Refusals;
use crate::family::Family;
use crate::index::Index;
use crate::toast::Toast;
use crate::{Cluster, Column, Database, Error, Object, ResolvedType, Table};

/// A table takes a few descriptors. One table is kept open for each this many that we may have.
const DESCRIPTORS_PER_KEPT_TABLE: u64 = 16;
/// Room for the pages that one scan pins, of its table, its index and its out-of-line values. It
/// limits how many scans run side by side in a small pool.
pub(super) const FRAMES_PER_SCAN: usize = 8;

/// A query that is ready to [run](Self::run), any number of times. It keeps its files open, so
/// their pages stay in the pool between runs.
pub struct Plan {
    pub(super) cluster: Cluster,
    /// The tables that have rows, in the order in which they are read.
    pub(super) parts: Vec<Part>,
    pub(super) index: Option<(IndexUse, Entries)>,
    /// If the parts' rows must be merged into the order of their indexes.
    pub(super) merge: Option<MergeOrder>,
    pub(super) direction: Direction,
    /// The line of column names, or nothing.
    pub(super) header: Vec<u8>,
    pub(super) summary: Summary,
    pub(super) limit: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IndexUse {
    Ordered,
    Only,
    Bitmap,
}

pub(super) struct Part {
    pub(super) program: Program,
    path: PathBuf,
    toast: Option<Toast>,
    index: Option<Index>,
    /// There may be more partitions than descriptors, so later ones are opened for each run.
    pub(super) kept: Option<Files>,
}

/// A part's files, open.
#[derive(Clone)]
pub(super) struct Files {
    pub(super) heap: Heap,
    pub(super) toast: Option<Arc<Toast>>,
    pub(super) tree: Option<BTree>,
}

impl Part {
    pub(super) fn open(&self, cluster: &Cluster) -> Result<Files, Error> {
        if let Some(kept) = &self.kept {
            return Ok(kept.clone());
        }
        Ok(Files {
            heap: cluster.open_heap(&self.path)?,
            toast: self.toast.as_ref().map(|toast| toast.unopened().into()),
            tree: self.index.as_ref().map(|index| index.open(cluster)).transpose()?,
        })
    }
}

impl Plan {
    pub(crate) fn new(database: &mut Database, query: &Query) -> Result<Self, Error> {
        let table = database.table(&query.table)?;
        let index = match &query.access {
            AccessPath::Sequential => None,
            AccessPath::Index(name) => Some((IndexUse::Ordered, database.index(&table, name)?)),
            AccessPath::IndexOnly(name) => Some((IndexUse::Only, database.index(&table, name)?)),
            AccessPath::Bitmap(name) => Some((IndexUse::Bitmap, database.index(&table, name)?)),
        };
        if let (Some((_, index)), false) = (&index, query.partial) {
            index.check_whole()?;
        }
        let Database { cluster, catalog } = database;
        let mut work = Work::new(catalog, &table, query, index.as_ref())?;
        let keys = stored_keys(catalog, &table, query, index.as_ref())?;
        let is_hopeless = work.filters.iter().any(|filter| matches!(filter.rule, Rule::Never));

        let family = Family::of(&table, catalog)?;
        let members =
            family.members.iter().filter_map(|member| Some((member, member.path.clone()?)));
        let members: Vec<_> = members.collect();
        // A sum of floats rounds after each row, and a limit decides which rows are summed.
        let sum_needs_order = match work.summary {
            Summary::Sum(_) => !work.summary.is_exact() || query.limit.is_some(),
            Summary::Nothing | Summary::Count => false,
        };
        let (mut merge, mut trees) = (None, Vec::new().into_iter());
        if let Some((_, index)) = &index {
            trees = index.parts(catalog, &family)?.into_iter();
        }
        let in_order = index.as_ref().filter(|(used, _)| {
            *used != IndexUse::Bitmap && (sum_needs_order || work.summary == Summary::Nothing)
        });
        if let Some((_, index)) = in_order {
            trees.as_slice().iter().try_for_each(|part| index.check_order_of(part))?;
        }
        match in_order {
            _ if members.len() < 2 => {}
            Some((_, index)) => {
                check_room_to_merge(cluster, index, members.len())?;
                merge = Some(MergeOrder::new(index, &work.filters, query.direction)?);
            }
            _ if sum_needs_order && !family.order_is_known => {
                let reason = "has partitions whose bounds we cannot order, and this sum depends \
                              on the order of its rows";
                return Err(Object::Relation.unsupported(table.name(), reason));
            }
            _ => {}
        }
        let index =
            index.map(|(used, index)| (used, Entries::take(&index, keys, &mut work.filters)));
        let reads_entries = matches!(index, Some((IndexUse::Only, _)));

        let mut parts = Vec::new();
        for (member, path) in members {
            let index = trees.next();
            let entries = index.as_ref().filter(|_| reads_entries);
            let mut readers = Readers { table: member, entries, may_be_out_of_line: false };
            let mut program = readers.program(&work)?;
            if merge.is_none() {
                program.choose_first_test();
            }
            let toast = readers.may_be_out_of_line.then(|| Toast::of(member, cluster, catalog));
            parts.push(Part { program, path, toast: toast.flatten(), index, kept: None });
        }
        if query.direction == Direction::Backward {
            parts.reverse();
        }
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let kept = usize::try_from(descriptors / DESCRIPTORS_PER_KEPT_TABLE).unwrap_or(usize::MAX);
        for part in parts.iter_mut().take(kept.max(1)) {
            part.kept = Some(part.open(cluster)?);
        }
        Ok(Self {
            cluster: cluster.clone(),
            parts,
            index,
            merge,
            direction: query.direction,
            header: if query.header { work.header() } else { Vec::new() },
            summary: work.summary,
            limit: if is_hopeless { Some(0) } else { query.limit },
        })
    }
}

fn check_room_to_merge(cluster: &Cluster, index: &Index, parts: usize) -> Result<(), Error> {
    let frames = parts * FRAMES_PER_SCAN;
    if frames <= cluster.pool().frames() {
        return Ok(());
    }
    let kib = frames * heapam::PAGE_SIZE / 1024;
    let reason = format!("has {parts} partitions; merging them takes a pool of {kib} KiB or more");
    Err(Object::Index.unsupported(&index.class.name, reason))
}

/// What a query does with rows, in terms of the columns of the table that it names.
struct Work<'t> {
    filters: Vec<Filter<'t>>,
    /// The columns that are printed, or the one that is summed.
    outputs: Vec<(&'t Column, ResolvedType)>,
    summary: Summary,
}

impl<'t> Work<'t> {
    /// A refusal names every column that is at fault.
    fn new(
        catalog: &mut Catalog,
        table: &'t Table,
        query: &Query,
        index: Option<&(IndexUse, Index)>,
    ) -> Result<Self, Error> {
        let mut refusals = Refusals::default();
        let columns: Vec<_> = match &query.output {
            Output::All => table.columns().iter().map(Ok).collect(),
            Output::Columns(names) => names.iter().map(|name| table.column(name)).collect(),
            Output::Sum(name) => vec![table.column(name).and_then(summable)],
            Output::Count => Vec::new(),
        };
        let mut outputs = Vec::new();
        for column in columns {
            let resolved = column.and_then(|column| Ok((column, column.resolve(catalog)?)));
            outputs.extend(refusals.keep(resolved)?);
        }
        let filters = filters(catalog, table, &query.conditions, &mut refusals)?;
        if let Some((IndexUse::Only, index)) = index {
            let printed = outputs.iter().map(|(column, _)| *column);
            for column in printed.chain(filters.iter().map(|filter| filter.column)) {
                refusals.keep(position_in(index, column))?;
            }
        }
        refusals.finish()?;
        let summary = match query.output {
            Output::All | Output::Columns(_) => Summary::Nothing,
            Output::Count => Summary::Count,
            Output::Sum(_) => Summary::Sum(outputs[0].1.ty()),
        };
        Ok(Self { filters, outputs, summary })
    }

    fn header(&self) -> Vec<u8> {
        match self.summary {
            Summary::Count => b"count\n".into(),
            Summary::Sum(_) => b"sum\n".into(),
            Summary::Nothing => {
                csv::header(self.outputs.iter().map(|(column, _)| column.name.bytes()))
            }
        }
    }
}

fn summable(column: &Column) -> Result<&Column, Error> {
    let sum = Sum::new(column.value_type()?);
    sum.map(|_| column).ok_or_else(|| column.refusal_for_type("which has no sum"))
}

fn position_in(index: &Index, column: &Column) -> Result<usize, Error> {
    index.position(column).ok_or_else(|| {
        let reason = format!("does not hold column \"{}\"", column.name());
        Object::Index.unsupported(&index.class.name, reason)
    })
}

/// Finds columns in one table. A child may hold its parent's columns in another order.
struct Readers<'a> {
    table: &'a Table,
    /// The index whose entries stand in for the table's rows, if one does.
    entries: Option<&'a Index>,
    may_be_out_of_line: bool,
}

impl Readers<'_> {
    fn program(&mut self, work: &Work<'_>) -> Result<Program, Error> {
        let mut tests = Vec::new();
        for Filter { column, rule } in &work.filters {
            tests.push((self.reader(column)?, rule.clone()));
        }
        // Values that may need unpacking are tested last.
        let is_variable =
            |reader: &Reader| self.schema().columns()[reader.position].width == Width::Variable;
        tests.sort_by_key(|(reader, rule)| rule.reads_bytes() && is_variable(reader));
        let outputs =
            work.outputs.iter().map(|(column, ty)| Ok((self.reader(column)?, ty.clone())));
        let mut outputs = outputs.collect::<Result<Vec<_>, Error>>()?;
        let action = match work.summary {
            Summary::Count => Action::Count,
            Summary::Sum(ty) => Action::Sum(outputs.remove(0).0, ty),
            Summary::Nothing => Action::Print(Csv::new(outputs, self.schema())),
        };
        Ok(Program { schema: self.schema().clone(), first_test: None, tests, action })
    }

    fn schema(&self) -> &Schema {
        self.entries.map_or(self.table.schema(), |index| &index.schema)
    }

    fn reader(&mut self, column: &Column) -> Result<Reader, Error> {
        let column = self.table.own(column)?;
        column.check_stored()?;
        let position =
            self.entries.map_or(Ok(column.position()), |index| position_in(index, column))?;
        let width = self.schema().columns()[position].width;
        self.may_be_out_of_line |= width == Width::Variable && self.entries.is_none();
        let missing = column.missing_value().map(Vec::from);
        Ok(Reader { position, field: self.schema().field(position), missing })
    }
}
