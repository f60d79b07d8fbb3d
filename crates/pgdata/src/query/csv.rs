//! Rows as `COPY ... (FORMAT csv)` prints them.
//!
//! Most rows are *plain*: no value is packed, and one walk along the row meets the columns in the
//! order in which they print. Their loop makes one jump for each column, to code that both finds
//! and prints a value of that type. It gives up at anything else, damage and a full buffer
//! included, and that row is then printed by the general code.

use heapam::{Column, Schema, ToastPointer, Value, Values};

use super::quoting::{write_quoted, write_text};
use super::row::{Reader, Row};
use crate::Type;
use crate::error::Fault;
use crate::toast::Unpacker;
use crate::value::{Slot, Text, Unwritten, until_nul};

/// Alone on a line, this would mark the end of the data.
const END_MARK: &[u8] = b"\\.";
/// The room that the loop over plain rows starts with, at least.
const PLAIN_ROOM: usize = 16 << 10;

/// The columns to print.
pub(super) struct Csv {
    columns: Vec<Reader>,
    /// How many of a row's values hold all of them.
    reach: usize,
    /// The walk along a plain row. Empty if no row is plain.
    steps: Vec<Step>,
}

/// What is done at one stored column.
struct Step {
    storage: Column,
    /// `None` if it is passed over.
    ty: Option<Type>,
    /// The field in rows that are too old to have the column, if it can be printed.
    missing: Option<Box<[u8]>>,
}

impl Step {
    fn new(storage: Column, printed: Option<&Reader>) -> Self {
        let missing = printed.and_then(|column| {
            let mut text = Text::default();
            if let Some(bytes) = &column.missing {
                text.append(|room| write_field(column.ty, bytes, room)).ok()?;
            }
            Some(text.as_bytes().into())
        });
        Self { storage, ty: printed.map(|column| column.ty), missing }
    }

    /// Prints the next value, whose type is `ty`, and a comma. Returns the room that is left.
    #[inline(always)]
    fn print<'t>(
        &self,
        ty: Type,
        values: &mut Values<'_, '_>,
        room: &'t mut [u8],
    ) -> Option<&'t mut [u8]> {
        let len = match values.next_as(ty.storage()).ok()? {
            Value::Bytes(bytes) => write_field(ty, bytes, room).ok()?,
            Value::Null => 0,
            Value::Missing => self.print_missing(room)?,
            Value::Compressed { .. } | Value::External(_) => return None,
        };
        let (comma, rest) = room.get_mut(len..)?.split_first_mut()?;
        *comma = b',';
        Some(rest)
    }

    #[inline(never)]
    fn print_missing(&self, room: &mut [u8]) -> Option<usize> {
        let field = self.missing.as_deref()?;
        room.get_mut(..field.len())?.copy_from_slice(field);
        Some(field.len())
    }
}

impl Csv {
    pub(super) fn new(columns: Vec<Reader>, schema: &Schema) -> Self {
        let reach = columns.iter().map(|column| column.position + 1).max().unwrap_or(0);
        let stored = &schema.columns()[..reach];
        let mut steps = Vec::new();
        if columns.is_sorted_by(|left, right| left.position < right.position)
            && columns.iter().all(|column| stored[column.position] == column.ty.storage())
        {
            let mut printed = columns.iter().peekable();
            steps.extend(stored.iter().enumerate().map(|(position, &storage)| {
                Step::new(storage, printed.next_if(|column| column.position == position))
            }));
        }
        Self { columns, reach, steps }
    }

    /// Appends the first of `rows`, and maybe more. Returns how many.
    #[inline]
    pub(super) fn push<'r>(
        &self,
        rows: &[impl Row<'r>],
        schema: &Schema,
        unpacker: &mut Unpacker<'_>,
        text: &mut Text,
    ) -> Result<usize, Fault> {
        text.make_room(PLAIN_ROOM);
        let plain = if self.steps.is_empty() { 0 } else { self.push_plain(rows, schema, text) };
        let Some(row) = rows.get(plain) else { return Ok(plain) };
        self.push_any(&rows[plain..], schema, unpacker, text).map_err(|f| f.at(row.place()))?;
        Ok(plain + 1)
    }

    /// Appends rows for as long as they are plain, and returns how many.
    #[inline(never)]
    fn push_plain<'r>(&self, rows: &[impl Row<'r>], schema: &Schema, text: &mut Text) -> usize {
        for (done, row) in rows.iter().enumerate() {
            let room = &mut text.buffer[text.len..];
            match self.write_plain(row.values(schema), room).map(|len| &mut room[..len]) {
                Some([fields @ .., last]) if fields != END_MARK => {
                    *last = b'\n';
                    text.len += fields.len() + 1;
                }
                _ => return done,
            }
        }
        rows.len()
    }

    /// Writes each field with a comma after it, and returns their length.
    #[inline(always)]
    fn write_plain(&self, mut values: Values<'_, '_>, mut room: &mut [u8]) -> Option<usize> {
        let whole_room = room.len();
        for step in &self.steps {
            macro_rules! for_each_type {
                ($($ty:ident)*) => {
                    match step.ty {
                        $(Some(Type::$ty) => room = step.print(Type::$ty, &mut values, room)?,)*
                        None => _ = values.next_as(step.storage).ok()?,
                    }
                };
            }
            for_each_type!(
                Bool Int2 Int4 Int8 Oid Float4 Float8 Numeric Text PaddedText Name Char Bytea Date
                Timestamp TimestampTz Uuid
            );
        }
        Some(whole_room - room.len())
    }

    /// Appends the first of `rows`. The others say what to read ahead.
    #[inline(never)]
    fn push_any<'r>(
        &self,
        rows: &[impl Row<'r>],
        schema: &Schema,
        unpacker: &mut Unpacker<'_>,
        text: &mut Text,
    ) -> Result<(), Fault> {
        let (start, values) = (text.len, self.collect(rows[0], schema)?);
        for (index, column) in self.columns.iter().enumerate() {
            if index > 0 {
                text.push(b',');
            }
            let upcoming = || rows.iter().flat_map(|&row| self.pointers(row, schema));
            let (value, missing) = (values[column.position], column.missing.as_deref());
            if let Some(bytes) = unpacker.unpack(value, missing, upcoming)? {
                text.append(|room| write_field(column.ty, bytes, room))?;
            }
        }
        if text.as_bytes()[start..] == *END_MARK {
            text.len = start;
            text.append(|room| write_quoted(END_MARK, room))?;
        }
        text.push(b'\n');
        Ok(())
    }

    fn collect<'r>(&self, row: impl Row<'r>, schema: &Schema) -> Result<Vec<Value<'r>>, Fault> {
        let mut values = Vec::with_capacity(self.reach);
        for value in row.values(schema).take(self.reach) {
            values.push(value?);
        }
        Ok(values)
    }

    /// The out-of-line values that `row` prints. Damage is reported when the row's turn comes.
    fn pointers<'r>(&self, row: impl Row<'r>, schema: &Schema) -> Vec<ToastPointer> {
        let values = self.collect(row, schema).unwrap_or_default();
        let pointer = |column: &Reader| match values.get(column.position) {
            Some(&Value::External(pointer)) => Some(pointer),
            _ => None,
        };
        self.columns.iter().filter_map(pointer).collect()
    }
}

#[inline(always)]
fn write_field(ty: Type, bytes: &[u8], room: &mut [u8]) -> Result<usize, Unwritten> {
    // Only text can be empty or hold one of CSV's special characters.
    match ty {
        Type::Text | Type::PaddedText => write_text(bytes, room),
        Type::Name => write_text(until_nul(bytes), room),
        Type::Char => {
            let mut slot: Slot = [0; _];
            let len = ty.write(bytes, &mut slot)?;
            write_text(&slot[..len], room)
        }
        _ => ty.write(bytes, room),
    }
}
