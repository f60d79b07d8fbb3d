//! The leading columns of each catalog that we read, in every version.

use heapam::{Align, Column, Width};

const BYTE: Column = Column::BOOL;
const SHORT: Column = Column::INT2;
const WORD: Column = Column::INT4;
const NAME: Column = Column::NAME;
const VARIABLE: Column = Column::TEXT;
const WIDE_ARRAY: Column = Column { width: Width::Variable, align: Align::Double };

pub(super) type Layout = &'static [Run];

/// Neighbouring columns that are stored alike, and the major versions that have them here.
pub(super) struct Run {
    storage: Column,
    names: &'static str,
    first: u32,
    last: u32,
}

const fn run(storage: Column, names: &'static str) -> Run {
    Run { storage, names, first: 0, last: u32::MAX }
}

impl Run {
    const fn since(self, first: u32) -> Self {
        Self { first, ..self }
    }

    const fn until(self, last: u32) -> Self {
        Self { last, ..self }
    }
}

/// The name and storage of each column that `layout` has in one major version.
pub(super) fn columns(layout: Layout, major: u32) -> impl Iterator<Item = (&'static str, Column)> {
    let runs = layout.iter().filter(move |run| (run.first..=run.last).contains(&major));
    runs.flat_map(|run| run.names.split(' ').map(|name| (name, run.storage)))
}

pub(super) const ACCESS_METHOD: Layout = &[run(WORD, "oid"), run(NAME, "amname")];

pub(super) const ATTRIBUTE: Layout = &[
    run(WORD, "attrelid"),
    run(NAME, "attname"),
    run(WORD, "atttypid"),
    run(WORD, "attstattarget").until(15),
    run(SHORT, "attlen attnum"),
    run(WORD, "attndims").until(15),
    run(WORD, "attcacheoff").until(17),
    run(WORD, "atttypmod"),
    run(SHORT, "attndims").since(16),
    run(BYTE, "attbyval attalign attstorage attcompression attnotnull atthasdef"),
    run(BYTE, "atthasmissing attidentity attgenerated attisdropped attislocal"),
    run(WORD, "attinhcount").until(15),
    run(SHORT, "attinhcount").since(16),
    run(SHORT, "attstattarget").since(16).until(16),
    run(WORD, "attcollation"),
    run(SHORT, "attstattarget").since(17),
    run(VARIABLE, "attacl").until(15),
    run(WIDE_ARRAY, "attacl").since(16),
    run(VARIABLE, "attoptions attfdwoptions"),
    run(WIDE_ARRAY, "attmissingval"),
];

pub(super) const CLASS: Layout = &[
    run(WORD, "oid"),
    run(NAME, "relname"),
    run(WORD, "relnamespace reltype reloftype relowner relam relfilenode reltablespace"),
    run(WORD, "relpages reltuples relallvisible"),
    run(WORD, "relallfrozen").since(18),
    run(WORD, "reltoastrelid"),
    run(BYTE, "relhasindex relisshared relpersistence relkind"),
    run(SHORT, "relnatts relchecks"),
    run(BYTE, "relhasrules relhastriggers relhassubclass relrowsecurity relforcerowsecurity"),
    run(BYTE, "relispopulated relreplident relispartition"),
    run(WORD, "relrewrite relfrozenxid relminmxid"),
    run(VARIABLE, "relacl").until(15),
    run(WIDE_ARRAY, "relacl").since(16),
    run(VARIABLE, "reloptions relpartbound"),
];

pub(super) const COLLATION: Layout = &[
    run(WORD, "oid"),
    run(NAME, "collname"),
    run(WORD, "collnamespace collowner"),
    run(BYTE, "collprovider collisdeterministic"),
    run(WORD, "collencoding"),
    run(NAME, "collcollate").until(14),
    run(VARIABLE, "collcollate").since(15),
];

pub(super) const DATABASE: Layout = &[
    run(WORD, "oid"),
    run(NAME, "datname"),
    run(WORD, "datdba encoding"),
    run(NAME, "datcollate datctype").until(14),
    run(BYTE, "datlocprovider").since(15),
    run(BYTE, "datistemplate datallowconn"),
    run(BYTE, "dathasloginevt").since(17),
    run(WORD, "datconnlimit"),
    run(WORD, "datlastsysoid").until(14),
    run(WORD, "datfrozenxid datminmxid dattablespace"),
    run(VARIABLE, "datcollate").since(15),
];

pub(super) const ENUM: Layout = &[run(WORD, "oid enumtypid enumsortorder"), run(NAME, "enumlabel")];

pub(super) const INDEX: Layout = &[
    run(WORD, "indexrelid indrelid"),
    run(SHORT, "indnatts indnkeyatts"),
    run(BYTE, "indisunique"),
    run(BYTE, "indnullsnotdistinct").since(15),
    run(BYTE, "indisprimary indisexclusion indimmediate indisclustered indisvalid"),
    run(BYTE, "indcheckxmin indisready indislive indisreplident"),
    run(VARIABLE, "indkey indcollation indclass indoption indexprs indpred"),
];

pub(super) const INHERITS: Layout =
    &[run(WORD, "inhrelid inhparent inhseqno"), run(BYTE, "inhdetachpending")];

pub(super) const NAMESPACE: Layout = &[run(WORD, "oid"), run(NAME, "nspname")];

pub(super) const OPERATOR_CLASS: Layout = &[
    run(WORD, "oid opcmethod"),
    run(NAME, "opcname"),
    run(WORD, "opcnamespace opcowner opcfamily"),
];

pub(super) const PARTITIONED_TABLE: Layout = &[
    run(WORD, "partrelid"),
    run(BYTE, "partstrat"),
    run(SHORT, "partnatts"),
    run(WORD, "partdefid"),
    run(VARIABLE, "partattrs partclass partcollation"),
];

pub(super) const PROC: Layout = &[
    run(WORD, "oid"),
    run(NAME, "proname"),
    run(WORD, "pronamespace proowner prolang procost prorows provariadic prosupport"),
    run(BYTE, "prokind prosecdef proleakproof proisstrict proretset provolatile proparallel"),
    run(SHORT, "pronargs pronargdefaults"),
    run(WORD, "prorettype"),
    run(VARIABLE, "proargtypes"),
];

pub(super) const TYPE: Layout = &[
    run(WORD, "oid"),
    run(NAME, "typname"),
    run(WORD, "typnamespace typowner"),
    run(SHORT, "typlen"),
    run(BYTE, "typbyval typtype typcategory typispreferred typisdefined typdelim"),
    run(WORD, "typrelid typsubscript typelem typarray typinput typoutput typreceive typsend"),
    run(WORD, "typmodin typmodout typanalyze"),
    run(BYTE, "typalign typstorage typnotnull"),
    run(WORD, "typbasetype"),
];
