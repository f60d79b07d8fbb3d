//! How a table's columns are stored.

use std::sync::Arc;

/// How long a column's values are: PostgreSQL's `attlen`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// This many bytes.
    Fixed(u16),
    /// As long as a header says (`attlen` -1).
    Variable,
    /// Up to a zero byte (`attlen` -2).
    CString,
}

/// What a column's values are aligned to: PostgreSQL's `attalign`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    /// One byte.
    Byte = 1,
    /// Two bytes.
    Short = 2,
    /// Four bytes.
    Int = 4,
    /// Eight bytes.
    Double = 8,
}

impl Align {
    /// The first offset from `offset` on that is so aligned.
    #[inline(always)]
    pub const fn round_up(self, offset: usize) -> usize {
        let mask = self as usize - 1;
        (offset + mask) & !mask
    }
}

/// How a column is stored, which is all that a heap needs to know of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    /// How long its values are.
    pub width: Width,
    /// What they are aligned to.
    pub align: Align,
}

impl Column {
    /// `bool` and `"char"`.
    pub const BOOL: Column = Column { width: Width::Fixed(1), align: Align::Byte };
    /// `int2`.
    pub const INT2: Column = Column { width: Width::Fixed(2), align: Align::Short };
    /// `int4`, `oid`, `date` and `float4`.
    pub const INT4: Column = Column { width: Width::Fixed(4), align: Align::Int };
    /// `int8`, `timestamp` and `float8`.
    pub const INT8: Column = Column { width: Width::Fixed(8), align: Align::Double };
    /// `text`, `varchar`, `char(n)`, `bytea` and `numeric`.
    pub const TEXT: Column = Column { width: Width::Variable, align: Align::Int };
    /// `name`.
    pub const NAME: Column = Column { width: Width::Fixed(64), align: Align::Byte };
}

/// A table's columns in order, dropped ones included. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema(Arc<[Column]>);

impl Schema {
    /// The schema with these columns.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Schema {
        Schema(columns.into_iter().collect())
    }

    /// The columns.
    #[inline]
    pub fn columns(&self) -> &[Column] {
        &self.0
    }
}
