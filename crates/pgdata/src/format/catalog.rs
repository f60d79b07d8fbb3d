//! The rows of the system catalogs, as far as a reader of tables needs them.

use std::borrow::Cow;

use heapam::{Align, Column, Schema, Tuple, Value, Width};

use super::{Malformed, bytes_at, inline_bytes, u32_at};

const BYTE: Column = Column::BOOL;
const SHORT: Column = Column::INT2;
const WORD: Column = Column::INT4;
const NAME: Column = Column::NAME;
const VARIABLE: Column = Column::TEXT;
const WIDE_ARRAY: Column = Column { width: Width::Variable, align: Align::Double };

/// A catalog's leading columns: runs of one kind of storage, with the names in each run.
type Layout = &'static [(Column, &'static str)];

/// A row of one of the catalogs.
pub trait Row: Sized {
    /// The catalog's oid.
    const CATALOG: u32;

    /// Reads a tuple of that catalog.
    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed>;
}

/// The values of a tuple, by column name.
struct Fields<'a>(Vec<(&'static str, Value<'a>)>);

impl<'a> Fields<'a> {
    fn new(tuple: Tuple<'a>, layout: Layout) -> Result<Self, Malformed> {
        let columns = || {
            let runs = layout.iter();
            runs.flat_map(|&(column, names)| {
                names.split_whitespace().map(move |name| (name, column))
            })
        };
        let schema = Schema::new(columns().map(|(_, column)| column));
        let named = columns().zip(tuple.values(&schema)).map(|((name, _), value)| match value {
            Ok(value) => Ok((name, value)),
            Err(damage) => Err(Malformed(damage.problem)),
        });
        named.collect::<Result<_, _>>().map(Self)
    }

    fn value(&self, name: &str) -> Value<'a> {
        self.0.iter().find(|field| field.0 == name).expect("the layout lists the column").1
    }

    fn is_null(&self, name: &str) -> bool {
        matches!(self.value(name), Value::Null)
    }

    fn bytes(&self, name: &str) -> Result<Cow<'a, [u8]>, Malformed> {
        inline_bytes(self.value(name))
    }

    fn word(&self, name: &str) -> Result<u32, Malformed> {
        u32_at(&self.bytes(name)?, 0)
    }

    fn short(&self, name: &str) -> Result<i16, Malformed> {
        bytes_at(&self.bytes(name)?, 0).map(i16::from_le_bytes)
    }

    fn byte(&self, name: &str) -> Result<u8, Malformed> {
        bytes_at(&self.bytes(name)?, 0).map(u8::from_le_bytes)
    }

    fn flag(&self, name: &str) -> Result<bool, Malformed> {
        Ok(self.byte(name)? != 0)
    }

    fn text(&self, name: &str) -> Result<String, Malformed> {
        Ok(String::from_utf8_lossy(crate::value::until_nul(&self.bytes(name)?)).into_owned())
    }

    fn vector<T, const N: usize>(
        &self,
        name: &str,
        element: fn([u8; N]) -> T,
    ) -> Result<Vec<T>, Malformed> {
        let array = self.bytes(name)?;
        Ok(array_elements(&array)?.as_chunks().0.iter().copied().map(element).collect())
    }

    /// Whether the provider and locale in these columns sort text as `memcmp` does.
    fn sorts_bytewise(&self, provider: &str, locale: &str) -> Result<bool, Malformed> {
        Ok(match self.byte(provider)? {
            b'b' => true,
            b'c' => matches!(&*self.text(locale)?, "C" | "POSIX"),
            _ => false,
        })
    }
}

/// The elements of an array that has one dimension and no nulls.
fn array_elements(array: &[u8]) -> Result<&[u8], Malformed> {
    match (u32_at(array, 0)?, u32_at(array, 4)?, array.get(20..)) {
        (1, 0, Some(elements)) => Ok(elements),
        _ => Err(Malformed("a catalog's array is damaged")),
    }
}

/// A row of `pg_database`.
#[derive(Debug)]
pub struct Database {
    pub(crate) oid: u32,
    pub(crate) tablespace: u32,
    /// Whether UTF-8 text is stored as it is.
    pub(crate) takes_utf8: bool,
    pub(crate) sorts_bytewise: bool,
    pub(crate) half_dropped: bool,
}

impl Row for Database {
    const CATALOG: u32 = 1262;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const SQL_ASCII: u32 = 0;
        const UTF8: u32 = 6;
        const LAYOUT: Layout = &[
            (WORD, "oid"),
            (NAME, "datname"),
            (WORD, "datdba encoding"),
            (BYTE, "datlocprovider datistemplate datallowconn dathasloginevt"),
            (WORD, "datconnlimit datfrozenxid datminmxid dattablespace"),
            (VARIABLE, "datcollate"),
        ];
        let row = Fields::new(tuple, LAYOUT)?;
        Ok(Self {
            oid: row.word("oid")?,
            tablespace: row.word("dattablespace")?,
            takes_utf8: matches!(row.word("encoding")?, SQL_ASCII | UTF8),
            sorts_bytewise: row.sorts_bytewise("datlocprovider", "datcollate")?,
            half_dropped: row.word("datconnlimit")?.cast_signed() == -2,
        })
    }
}

/// A row of `pg_namespace`.
#[derive(Debug)]
pub struct Namespace {
    pub(crate) oid: u32,
    pub(crate) name: String,
}

impl Row for Namespace {
    const CATALOG: u32 = 2615;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        let row = Fields::new(tuple, &[(WORD, "oid"), (NAME, "nspname")])?;
        Ok(Self { oid: row.word("oid")?, name: row.text("nspname")? })
    }
}

/// A row of `pg_class`: a table, an index, a view or the like.
#[derive(Debug)]
pub struct Class {
    pub(crate) oid: u32,
    pub(crate) name: String,
    pub(crate) namespace: u32,
    pub(crate) access_method: u32,
    /// Zero if the filenode map has it.
    pub(crate) filenode: u32,
    /// Zero for the database's own.
    pub(crate) tablespace: u32,
    /// Zero for none.
    pub(crate) toast_table: u32,
    pub(crate) shared: bool,
    pub(crate) temporary: bool,
    pub(crate) kind: u8,
    pub(crate) columns: i16,
    pub(crate) may_have_children: bool,
    pub(crate) populated: bool,
}

impl Row for Class {
    const CATALOG: u32 = 1259;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const LAYOUT: Layout = &[
            (WORD, "oid"),
            (NAME, "relname"),
            (WORD, "relnamespace reltype reloftype relowner relam relfilenode reltablespace"),
            (WORD, "relpages reltuples relallvisible relallfrozen reltoastrelid"),
            (BYTE, "relhasindex relisshared relpersistence relkind"),
            (SHORT, "relnatts relchecks"),
            (BYTE, "relhasrules relhastriggers relhassubclass relrowsecurity relforcerowsecurity"),
            (BYTE, "relispopulated"),
        ];
        let row = Fields::new(tuple, LAYOUT)?;
        Ok(Self {
            oid: row.word("oid")?,
            name: row.text("relname")?,
            namespace: row.word("relnamespace")?,
            access_method: row.word("relam")?,
            filenode: row.word("relfilenode")?,
            tablespace: row.word("reltablespace")?,
            toast_table: row.word("reltoastrelid")?,
            shared: row.flag("relisshared")?,
            temporary: row.byte("relpersistence")? == b't',
            kind: row.byte("relkind")?,
            columns: row.short("relnatts")?,
            may_have_children: row.flag("relhassubclass")?,
            populated: row.flag("relispopulated")?,
        })
    }
}

/// A row of `pg_attribute`: a column of a table or an index.
#[derive(Debug)]
pub struct Attribute {
    pub(crate) name: String,
    /// From 1. System columns are below zero.
    pub(crate) number: i16,
    pub(crate) type_oid: u32,
    pub(crate) storage: Column,
    pub(crate) collation: u32,
    pub(crate) dropped: bool,
    /// A generated column that is computed when read.
    pub(crate) is_virtual: bool,
    /// The value in rows that were written before the column was added, unless it is null.
    pub(crate) missing: Option<Vec<u8>>,
}

impl Row for Attribute {
    const CATALOG: u32 = 1249;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const DAMAGED: Malformed = Malformed("a column's description is damaged");
        const LAYOUT: Layout = &[
            (WORD, "attrelid"),
            (NAME, "attname"),
            (WORD, "atttypid"),
            (SHORT, "attlen attnum"),
            (WORD, "atttypmod"),
            (SHORT, "attndims"),
            (BYTE, "attbyval attalign attstorage attcompression attnotnull atthasdef"),
            (BYTE, "atthasmissing attidentity attgenerated attisdropped attislocal"),
            (SHORT, "attinhcount"),
            (WORD, "attcollation"),
            (SHORT, "attstattarget"),
            (WIDE_ARRAY, "attacl"),
            (VARIABLE, "attoptions attfdwoptions"),
            (WIDE_ARRAY, "attmissingval"),
        ];
        let row = Fields::new(tuple, LAYOUT)?;
        let width = match row.short("attlen")? {
            -2 => Width::CString,
            -1 => Width::Variable,
            len @ 1.. => Width::Fixed(len.cast_unsigned()),
            _ => return Err(DAMAGED),
        };
        let align = match row.byte("attalign")? {
            b'c' => Align::Byte,
            b's' => Align::Short,
            b'i' => Align::Int,
            b'd' => Align::Double,
            _ => return Err(DAMAGED),
        };
        let mut missing = None;
        if row.flag("atthasmissing")? && !row.is_null("attmissingval") {
            let array = row.bytes("attmissingval")?;
            let element = array_elements(&array)?;
            missing = Some(match width {
                Width::Fixed(len) => element.get(..len.into()).ok_or(DAMAGED)?.to_vec(),
                _ => inline_bytes(Value::parse_variable(element).ok_or(DAMAGED)?.0)?.into_owned(),
            });
        }
        Ok(Self {
            name: row.text("attname")?,
            number: row.short("attnum")?,
            type_oid: row.word("atttypid")?,
            storage: Column { width, align },
            collation: row.word("attcollation")?,
            dropped: row.flag("attisdropped")?,
            is_virtual: row.byte("attgenerated")? == b'v',
            missing,
        })
    }
}

/// A row of `pg_type`.
#[derive(Debug)]
pub struct DataType {
    pub(crate) name: String,
    /// What a domain is built on; zero for other types.
    pub(crate) base: u32,
}

impl Row for DataType {
    const CATALOG: u32 = 1247;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const LAYOUT: Layout = &[
            (WORD, "oid"),
            (NAME, "typname"),
            (WORD, "typnamespace typowner"),
            (SHORT, "typlen"),
            (BYTE, "typbyval typtype typcategory typispreferred typisdefined typdelim"),
            (WORD, "typrelid typsubscript typelem typarray typinput typoutput typreceive typsend"),
            (WORD, "typmodin typmodout typanalyze"),
            (BYTE, "typalign typstorage typnotnull"),
            (WORD, "typbasetype"),
        ];
        let row = Fields::new(tuple, LAYOUT)?;
        Ok(Self { name: row.text("typname")?, base: row.word("typbasetype")? })
    }
}

/// A row of `pg_index`.
#[derive(Debug)]
pub struct Index {
    pub(crate) oid: u32,
    /// Whether it has an entry for every row that it should have one for.
    pub(crate) valid: bool,
    pub(crate) partial: bool,
    /// The table's column for each of its own, included ones too; zero for an expression.
    pub(crate) columns: Vec<i16>,
    pub(crate) keys: Vec<IndexKey>,
}

#[derive(Debug)]
pub(crate) struct IndexKey {
    pub(crate) collation: u32,
    pub(crate) operator_class: u32,
    pub(crate) descending: bool,
    pub(crate) nulls_first: bool,
}

impl Row for Index {
    const CATALOG: u32 = 2610;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const LAYOUT: Layout = &[
            (WORD, "indexrelid indrelid"),
            (SHORT, "indnatts indnkeyatts"),
            (BYTE, "indisunique indnullsnotdistinct indisprimary indisexclusion indimmediate"),
            (BYTE, "indisclustered indisvalid indcheckxmin indisready indislive indisreplident"),
            (VARIABLE, "indkey indcollation indclass indoption indexprs indpred"),
        ];
        let row = Fields::new(tuple, LAYOUT)?;
        let columns = row.vector("indkey", i16::from_le_bytes)?;
        let collations = row.vector("indcollation", u32::from_le_bytes)?;
        let classes = row.vector("indclass", u32::from_le_bytes)?;
        let options = row.vector("indoption", u16::from_le_bytes)?;
        let keys = collations.into_iter().zip(classes).zip(options);
        let keys = keys.map(|((collation, operator_class), options)| IndexKey {
            collation,
            operator_class,
            descending: options & 1 != 0,
            nulls_first: options & 2 != 0,
        });
        let keys: Vec<_> = keys.collect();
        if usize::try_from(row.short("indnkeyatts")?) != Ok(keys.len())
            || !(1..=columns.len()).contains(&keys.len())
        {
            return Err(Malformed("an index's description is damaged"));
        }
        Ok(Self {
            oid: row.word("indexrelid")?,
            valid: row.flag("indisvalid")? && row.flag("indisready")? && row.flag("indislive")?,
            partial: !row.is_null("indpred"),
            columns,
            keys,
        })
    }
}

/// A row of `pg_inherits`: a child table or a partition.
#[derive(Debug)]
pub struct Child {
    pub(crate) oid: u32,
    pub(crate) detaching: bool,
}

impl Row for Child {
    const CATALOG: u32 = 2611;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const LAYOUT: Layout = &[(WORD, "inhrelid inhparent inhseqno"), (BYTE, "inhdetachpending")];
        let row = Fields::new(tuple, LAYOUT)?;
        Ok(Self { oid: row.word("inhrelid")?, detaching: row.flag("inhdetachpending")? })
    }
}

/// A row of `pg_opclass`.
#[derive(Debug)]
pub struct OperatorClass {
    pub(crate) family: u32,
}

impl Row for OperatorClass {
    const CATALOG: u32 = 2616;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const LAYOUT: Layout = &[
            (WORD, "oid opcmethod"),
            (NAME, "opcname"),
            (WORD, "opcnamespace opcowner opcfamily"),
        ];
        Ok(Self { family: Fields::new(tuple, LAYOUT)?.word("opcfamily")? })
    }
}

/// A row of `pg_collation`.
#[derive(Debug)]
pub struct Collation {
    pub(crate) name: String,
    /// Whether only equal bytes are equal text.
    pub(crate) deterministic: bool,
    /// `None` for the database's default collation.
    pub(crate) sorts_bytewise: Option<bool>,
}

impl Row for Collation {
    const CATALOG: u32 = 3456;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        const LAYOUT: Layout = &[
            (WORD, "oid"),
            (NAME, "collname"),
            (WORD, "collnamespace collowner"),
            (BYTE, "collprovider collisdeterministic"),
            (WORD, "collencoding"),
            (VARIABLE, "collcollate"),
        ];
        let row = Fields::new(tuple, LAYOUT)?;
        let own = row.byte("collprovider")? != b'd';
        Ok(Self {
            name: row.text("collname")?,
            deterministic: row.flag("collisdeterministic")?,
            sorts_bytewise: own.then_some(row.sorts_bytewise("collprovider", "collcollate")?),
        })
    }
}

/// A row of `pg_am`.
#[derive(Debug)]
pub struct AccessMethod {
    pub(crate) name: String,
}

impl Row for AccessMethod {
    const CATALOG: u32 = 2601;

    fn parse(tuple: Tuple<'_>) -> Result<Self, Malformed> {
        Ok(Self { name: Fields::new(tuple, &[(WORD, "oid"), (NAME, "amname")])?.text("amname")? })
    }
}
