//! The stopped clusters that hold the tables of `tables.sql`, `shapes.sql` and `documents.sql`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::process::{Postmaster, Programs, ROLE, hand_over, run};
use crate::data;

/// Settings of every server, kept in the cluster's configuration.
const SETTINGS: &[&str] = &[
    "autovacuum=off",
    "fsync=off",
    "jit=off",
    "max_connections=4",
    "max_parallel_workers_per_gather=0",
    "max_wal_senders=0",
    "max_wal_size=32MB",
    "min_wal_size=32MB",
    "synchronize_seqscans=off",
    "timezone=UTC",
    "wal_level=minimal",
    "work_mem=256MB",
];

/// Lists each table's name and first file.
const FILES: &str = "table-files";

/// A cleanly stopped cluster.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub(super) programs: Programs,
    directory: PathBuf,
}

impl Cluster {
    /// The one with the tables `narrow`, `unvacuumed`, `wide` and `indexed`, of ten million rows
    /// each, and `orders`, of a million rows of mixed types. It takes about a minute to make on
    /// first use. `None` without PostgreSQL.
    pub fn find() -> Result<Option<Cluster>> {
        Self::named("postgres", include_str!("tables.sql"))
    }

    /// The one whose tables differ in the kinds of value that they hold.
    pub fn shapes() -> Result<Option<Cluster>> {
        Self::named("postgres-shapes", include_str!("shapes.sql"))
    }

    /// The one whose tables hold `jsonb` and arrays.
    pub fn documents() -> Result<Option<Cluster>> {
        Self::named("postgres-documents", include_str!("documents.sql"))
    }

    fn named(name: &str, tables: &str) -> Result<Option<Cluster>> {
        let Some(bin) = std::env::var_os("FOREREAD_PG_BIN") else { return Ok(None) };
        let programs = Programs(std::path::absolute(bin)?);
        let version = run(programs.command("postgres").arg("--version"))
            .context("FOREREAD_PG_BIN must name the bin directory of PostgreSQL 18")?;
        ensure!(version.contains(") 18"), "FOREREAD_PG_BIN has {}, not 18", version.trim());
        let cluster = Cluster { programs, directory: data::directory()?.join(name) };
        if !cluster.directory.exists() {
            eprintln!("loading {}", cluster.directory.display());
            cluster.create(tables)?;
        }
        Ok(Some(cluster))
    }

    fn create(&self, tables: &str) -> Result<()> {
        let scratch = data::scratch()?;
        hand_over(scratch.path())?;
        let directory = scratch.path().join("data");
        let mut initdb = self.programs.command("initdb");
        initdb.args(["--no-sync", "--locale=C", "--encoding=UTF8", "--auth=trust", "-U", ROLE]);
        run(initdb.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).arg(&directory))?;
        let loading = ["maintenance_work_mem=1GB".to_owned(), "shared_buffers=512MB".to_owned()];
        let postmaster = Postmaster::start(&self.programs, &directory, &loading)?;
        let mut session = postmaster.connect()?;
        session.query(tables)?;
        let files = "SELECT relname, pg_relation_filepath(relid) FROM pg_stat_user_tables";
        fs::write(directory.join(FILES), session.query(files)?)?;
        drop((session, postmaster));
        rustix::fs::syncfs(fs::File::open(&directory)?)?;
        Ok(fs::rename(directory, &self.directory)?)
    }

    /// Its data directory.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The first segment of a table.
    pub fn table_file(&self, table: &str) -> Result<PathBuf> {
        let files = fs::read_to_string(self.directory.join(FILES))?;
        let file = files.lines().find_map(|line| line.strip_prefix(table)?.strip_prefix('|'));
        Ok(self.directory.join(file.with_context(|| format!("there is no table {table}"))?))
    }

    /// Makes a cluster at `to` that shares this one's tables and indexes and nothing else.
    pub(super) fn clone_to(&self, to: &Path) -> Result<()> {
        clone_tree(&self.directory, to)
    }
}

fn clone_tree(from: &Path, to: &Path) -> Result<()> {
    /// Larger than any catalog or log segment, and smaller than any table that is read cold.
    const SHARED_BYTES: u64 = 32 << 20;
    let metadata = from.metadata()?;
    if metadata.is_dir() {
        fs::create_dir(to)?;
        fs::set_permissions(to, metadata.permissions())?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            clone_tree(&from.join(&name), &to.join(&name))?;
        }
    } else if metadata.len() > SHARED_BYTES {
        fs::hard_link(from, to)?;
    } else {
        fs::copy(from, to)?;
    }
    hand_over(to)
}
