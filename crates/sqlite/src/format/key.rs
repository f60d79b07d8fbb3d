//! The keys by which an index's entries name their rows.

use std::cmp::Ordering;

use super::{Tree, varint};

/// The most columns that a `WITHOUT ROWID` table's key is tried with.
const MOST_COLUMNS: usize = 4;

/// What a table's rows are found by. An index's entry ends in its row's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyShape {
    /// One integer.
    Rowid,
    /// So many columns, with which each row of a `WITHOUT ROWID` table begins.
    Columns(usize),
}

impl KeyShape {
    /// Those that a table may have if it is a `tree` of this kind, longest first.
    pub fn candidates(tree: Tree) -> impl Iterator<Item = Self> {
        let most = if tree == Tree::Table { 1 } else { MOST_COLUMNS };
        let shape = move |n| if tree == Tree::Table { Self::Rowid } else { Self::Columns(n) };
        (1..=most).rev().map(shape)
    }
}

/// The key of a row.
#[derive(Clone, Debug)]
pub enum Key {
    /// Of an ordinary table.
    Rowid(i64),
    /// Of a `WITHOUT ROWID` table.
    Columns(Columns),
}

/// Some values of a record, each with its serial type.
#[derive(Clone, Debug)]
pub struct Columns(Box<[(u64, Box<[u8]>)]>);

impl Key {
    /// The last values of `record`.
    pub(super) fn at_end_of(record: &[u8], shape: KeyShape) -> Option<Self> {
        match shape {
            KeyShape::Rowid => {
                let (serial_type, bytes) =
                    fields(record)?.try_fold(None, |_, it| it.map(Some))??;
                integer(serial_type, bytes).map(Self::Rowid)
            }
            KeyShape::Columns(count) => {
                let fields: Vec<_> = fields(record)?.collect::<Option<_>>()?;
                let last = &fields[fields.len().checked_sub(count)?..];
                Some(Self::Columns(Columns(last.iter().map(|it| (it.0, it.1.into())).collect())))
            }
        }
    }
}

impl Columns {
    /// How the start of `record` ranks against these, in ascending order and binary collation.
    pub(super) fn rank(&self, record: &[u8]) -> Option<Ordering> {
        let mut theirs = fields(record)?;
        for (serial_type, bytes) in &self.0 {
            let their = theirs.next()??;
            match Value::of(their.0, their.1).rank(&Value::of(*serial_type, bytes))? {
                Ordering::Equal => {}
                unequal => return Some(unequal),
            }
        }
        Some(Ordering::Equal)
    }
}

/// Each value of a record, as its serial type and bytes. One that is not all there is `None`.
fn fields(record: &[u8]) -> Option<impl Iterator<Item = Option<(u64, &[u8])>>> {
    let (header, mut body) = record.split_at_checked(varint(record)?.0.try_into().ok()?)?;
    let mut types = varint(header)?.1;
    Some(std::iter::from_fn(move || {
        let serial_type;
        (serial_type, types) = varint(types)?;
        let length = match serial_type {
            1..=4 => serial_type,
            5 => 6,
            6 | 7 => 8,
            0 | 8..=11 => 0,
            12.. => (serial_type - 12) / 2,
        };
        let bytes = usize::try_from(length).ok().and_then(|length| body.split_off(..length));
        Some(bytes.map(|bytes| (serial_type, bytes)))
    }))
}

fn integer(serial_type: u64, bytes: &[u8]) -> Option<i64> {
    match serial_type {
        1..=6 => {
            let (first, rest) = bytes.split_first()?;
            let sign = i64::from(first.cast_signed());
            Some(rest.iter().fold(sign, |value, &byte| value << 8 | i64::from(byte)))
        }
        8 | 9 => Some((serial_type == 9).into()),
        _ => None,
    }
}

/// The variants are in SQLite's order, in which integers and reals mingle.
#[derive(PartialEq, PartialOrd)]
enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(&'a [u8]),
    Blob(&'a [u8]),
}

impl<'a> Value<'a> {
    fn of(serial_type: u64, bytes: &'a [u8]) -> Self {
        match (serial_type, bytes.try_into()) {
            (7, Ok(real)) => Self::Real(f64::from_be_bytes(real)),
            (12.., _) if serial_type.is_multiple_of(2) => Self::Blob(bytes),
            (12.., _) => Self::Text(bytes),
            _ => integer(serial_type, bytes).map_or(Self::Null, Self::Integer),
        }
    }

    fn rank(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (&Self::Integer(this), Self::Real(other)) => (this as f64).partial_cmp(other),
            (Self::Real(this), &Self::Integer(other)) => this.partial_cmp(&(other as f64)),
            _ => self.partial_cmp(other),
        }
    }
}
