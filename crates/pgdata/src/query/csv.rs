//! Rows as `COPY ... (FORMAT csv)` prints them.
//!
//! Most rows are *plain*: no value is packed, and one walk along the row meets the columns in the
//! order in which they print. Their loop makes one jump for each column, to code that both finds
//! and prints a value of that type. It gives up at anything else, damage and a full buffer
//! included, and that row is then printed by the general code.

use heapam::{Column, Schema, ToastPointer, Value, Values};

use super::quoting::{write_quoted, write_roomy_text, write_text};
use super::row::{Reader, Row};
use crate::error::Fault;
use crate::format::Malformed;
use crate::toast::Unpacker;
use crate::value::{Text, Unwritten, until_nul};
use crate::{ResolvedType, Type};

/// Alone on a line, this would mark the end of the data.
const END_MARK: &[u8] = b"\\.";
/// The room that the loop over plain rows starts with, at least.
const PLAIN_ROOM: usize = 16 << 10;

/// The columns to print.
pub(super) struct Csv {
    columns: Vec<(Reader, ResolvedType)>,
    /// How many of a row's values hold all of them.
    reach: usize,
    /// The walk along a plain row. Empty if no row is plain.
    steps: Vec<Step>,
}

/// What is done at one stored column.
struct Step {
    storage: Column,
    /// `None` if it is passed over.
    resolved: Option<ResolvedType>,
    /// Its type, if that is all that its text depends on.
    plain: Option<Type>,
    /// The field in rows that are too old to have the column, if it can be printed.
    missing: Option<Box<[u8]>>,
}

impl Step {
    fn new(storage: Column, printed: Option<&(Reader, ResolvedType)>) -> Self {
        let missing = printed.and_then(|(column, ty)| {
            let mut text = Text::default();
            if let Some(bytes) = &column.missing {
                push_field(ty, bytes, &mut text, &mut Text::default()).ok()?;
            }
            Some(text.as_bytes().into())
        });
        let resolved = printed.map(|(_, ty)| ty.clone());
        let is_plain = |ty: &&ResolvedType| ty.is_plain() && ty.ty().storage() == storage;
        let plain = resolved.as_ref().filter(is_plain).map(ResolvedType::ty);
        Self { storage, resolved, plain, missing }
    }

    /// Prints the next value, by `write`, and a comma. Returns the room that is left.
    #[inline(always)]
    fn print<'t>(
        &self,
        storage: Column,
        values: &mut Values<'_, '_>,
        room: &'t mut [u8],
        write: impl FnOnce(&[u8], &mut [u8]) -> Option<usize>,
    ) -> Option<&'t mut [u8]> {
        let len = match values.next_as(storage).ok()? {
            Value::Bytes(bytes) => write(bytes, room)?,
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
    pub(super) fn new(columns: Vec<(Reader, ResolvedType)>, schema: &Schema) -> Self {
        let reach = columns.iter().map(|(column, _)| column.position + 1).max().unwrap_or(0);
        let mut steps = Vec::new();
        if columns.is_sorted_by(|left, right| left.0.position < right.0.position) {
            let mut printed = columns.iter().peekable();
            steps.extend(schema.columns()[..reach].iter().enumerate().map(
                |(position, &storage)| {
                    Step::new(storage, printed.next_if(|(column, _)| column.position == position))
                },
            ));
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
        scratch: &mut Text,
    ) -> Result<usize, Fault> {
        text.make_room(PLAIN_ROOM);
        let plain =
            if self.steps.is_empty() { 0 } else { self.push_plain(rows, schema, text, scratch) };
        let Some(row) = rows.get(plain) else { return Ok(plain) };
        let whole_rows = text.len;
        if let Err(fault) = self.push_any(&rows[plain..], schema, unpacker, text, scratch) {
            text.len = whole_rows;
            return Err(fault.at(row.place()));
        }
        Ok(plain + 1)
    }

    /// Appends rows for as long as they are plain, and returns how many.
    #[inline(never)]
    fn push_plain<'r>(
        &self,
        rows: &[impl Row<'r>],
        schema: &Schema,
        text: &mut Text,
        scratch: &mut Text,
    ) -> usize {
        for (done, row) in rows.iter().enumerate() {
            let room = &mut text.buffer[text.len..];
            match self.write_plain(row.values(schema), room, scratch).map(|len| &mut room[..len]) {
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
    fn write_plain(
        &self,
        mut values: Values<'_, '_>,
        mut room: &mut [u8],
        scratch: &mut Text,
    ) -> Option<usize> {
        let whole_room = room.len();
        for step in &self.steps {
            macro_rules! for_each_type {
                ($($ty:ident)*) => {
                    match (step.plain, &step.resolved) {
                        $((Some(Type::$ty), _) => {
                            room = step.print(
                                Type::$ty.storage(),
                                &mut values,
                                room,
                                #[inline(always)]
                                |bytes, room| write_directly(Type::$ty, bytes, room).ok(),
                            )?;
                        })*
                        (_, Some(ty)) => {
                            room = step.print(step.storage, &mut values, room, |bytes, room| {
                                write_field(ty, bytes, room, scratch).ok()
                            })?;
                        }
                        (_, None) => _ = values.next_as(step.storage).ok()?,
                    }
                };
            }
            for_each_type!(
                Bool Int2 Int4 Int8 Oid Float4 Float8 Numeric Text PaddedText Name Bytea Date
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
        scratch: &mut Text,
    ) -> Result<(), Fault> {
        let (start, values) = (text.len, self.collect(rows[0], schema)?);
        for (index, (column, ty)) in self.columns.iter().enumerate() {
            if index > 0 {
                text.push(b',');
            }
            let upcoming = || rows.iter().flat_map(|&row| self.pointers(row, schema));
            let (value, missing) = (values[column.position], column.missing.as_deref());
            if let Some(bytes) = unpacker.unpack(value, missing, upcoming)? {
                push_field(ty, bytes, text, scratch)?;
            }
        }
        Ok(end_line(text, start)?)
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
        let pointer = |(column, _): &(Reader, _)| match values.get(column.position) {
            Some(&Value::External(pointer)) => Some(pointer),
            _ => None,
        };
        self.columns.iter().filter_map(pointer).collect()
    }
}

/// A line of column names.
pub(super) fn header<'a>(names: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut text = Text::default();
    for (index, name) in names.enumerate() {
        if index > 0 {
            text.push(b',');
        }
        text.append(|room| write_text(name, room)).expect("any text is a field");
    }
    end_line(&mut text, 0).expect("any text is a field");
    text.into_bytes()
}

/// Ends the line that began at `start`.
fn end_line(text: &mut Text, start: usize) -> Result<(), Malformed> {
    if text.as_bytes()[start..] == *END_MARK {
        text.len = start;
        text.append(|room| write_quoted(END_MARK, room))?;
    }
    text.push(b'\n');
    Ok(())
}

fn push_field(
    ty: &ResolvedType,
    bytes: &[u8],
    text: &mut Text,
    scratch: &mut Text,
) -> Result<(), Malformed> {
    if is_direct(ty) {
        return text.append(|room| write_directly(ty.ty(), bytes, room));
    }
    print_aside(ty, bytes, scratch)?;
    text.append(|room| write_roomy_text(scratch, room))
}

#[inline(never)]
fn write_field(
    ty: &ResolvedType,
    bytes: &[u8],
    room: &mut [u8],
    scratch: &mut Text,
) -> Result<usize, Unwritten> {
    if is_direct(ty) {
        return write_directly(ty.ty(), bytes, room);
    }
    print_aside(ty, bytes, scratch)?;
    write_roomy_text(scratch, room)
}

/// The text of any other type has to be made before it can be searched for special characters.
fn is_direct(ty: &ResolvedType) -> bool {
    ty.is_plain() && !matches!(ty.ty(), Type::Jsonb | Type::Char)
}

#[inline(never)]
fn print_aside(ty: &ResolvedType, bytes: &[u8], scratch: &mut Text) -> Result<(), Malformed> {
    scratch.len = 0;
    scratch.append(|room| ty.write(bytes, room))
}

/// Writes a value that is stored as its text, or whose text never needs quotes.
#[inline(always)]
fn write_directly(ty: Type, bytes: &[u8], room: &mut [u8]) -> Result<usize, Unwritten> {
    match ty {
        Type::Text | Type::PaddedText | Type::Json => write_text(bytes, room),
        Type::Name => write_text(until_nul(bytes), room),
        _ => ty.write(bytes, room),
    }
}
