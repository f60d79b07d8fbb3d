//! `foreread list`.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use bufmgr::Pool;
use clap::Args;
use heapam::PAGE_SIZE;
use pgdata::{Database, Error, IndexInfo, RelationInfo};
use qdepth::units;

use crate::options::Setup;
use crate::output::print;
use crate::place::Place;
use crate::table::{printable, push_table};

/// Room for the catalogs of some thousands of tables. Larger ones are read again.
const POOL_BYTES: usize = 16 << 20;

/// Show what a stopped PostgreSQL cluster holds, and what of it cannot be read
#[derive(Args)]
#[command(after_help = "\
Examples:
  foreread list data
  foreread list data sales.orders --db shop")]
pub struct List {
    /// The cluster's data directory, or the URL of a copy of it. Nothing in it is written
    #[arg(value_name = "DATADIR")]
    directory: PathBuf,
    /// Show this table's columns and indexes, instead of all databases and their tables
    table: Option<String>,
    /// Show only this database; with TABLE, the default is postgres
    #[arg(long, value_name = "NAME")]
    db: Option<String>,
}

impl List {
    pub fn run(self) -> Result<()> {
        let pool = Pool::builder().page_size(PAGE_SIZE).memory(POOL_BYTES).build()?;
        let setup = Setup::default();
        let cluster = Place::of(&self.directory, &setup)?.open_cluster(&pool, &setup)?;
        let mut text = String::new();
        if let Some(table) = &self.table {
            let mut database = cluster.database(self.db.as_deref().unwrap_or("postgres"))?;
            describe(&mut text, &mut database, table)?;
        } else {
            writeln!(text, "PostgreSQL {}", cluster.major_version())?;
            for name in self.db.clone().map_or_else(|| cluster.databases(), |db| Ok(vec![db]))? {
                writeln!(text, "\nDatabase {}", printable(&name))?;
                match cluster.database(&name).and_then(|mut database| database.relations()) {
                    Ok(relations) if relations.is_empty() => text += "  no tables\n",
                    Ok(relations) => push_relations(&mut text, &relations),
                    Err(error) if self.db.is_some() => return Err(error.into()),
                    Err(error) => writeln!(text, "  {}", printable(&error.to_string()))?,
                }
            }
        }
        cluster.check_unchanged()?;
        print(text)
    }
}

fn push_relations(text: &mut String, relations: &[RelationInfo]) {
    let rows = relations.iter().map(|relation| {
        let RelationInfo { name, kind, bytes, problem, .. } = relation;
        [name.clone(), (*kind).into(), size(*bytes), note(problem)]
    });
    push_table(text, ["Name", "Kind", "Size", "Cannot be read"], rows);
}

fn describe(text: &mut String, database: &mut Database, name: &str) -> Result<()> {
    push_relations(text, &[database.relation_info(name)?]);
    text.push('\n');
    let columns = database.columns(name)?.into_iter();
    let rows = columns.map(|column| [column.name, column.type_name, note(&column.problem)]);
    push_table(text, ["Column", "Type", "Cannot be read"], rows);
    let indexes = database.indexes(name)?;
    if !indexes.is_empty() {
        text.push('\n');
        let rows = indexes.iter().map(|index| {
            [index.name.clone(), definition(index), size(index.bytes), note(&index.problem)]
        });
        push_table(text, ["Index", "On", "Size", "Cannot be read"], rows);
    }
    Ok(())
}

fn definition(index: &IndexInfo) -> String {
    let keys: Vec<_> =
        index.keys.iter().map(|key| key.as_deref().unwrap_or("<expression>")).collect();
    let mut definition = format!("{} ({})", index.method, keys.join(", "));
    if !index.included.is_empty() {
        definition += &format!(" including ({})", index.included.join(", "));
    }
    definition + if index.is_partial { ", partial" } else { "" }
}

fn size(bytes: Option<u64>) -> String {
    bytes.map(units::bytes).unwrap_or_default()
}

fn note(problem: &Option<Error>) -> String {
    problem.as_ref().map(Error::to_string).unwrap_or_default()
}
