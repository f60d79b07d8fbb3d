//! Reads a catalog's tuple by the names of its columns.

use std::borrow::Cow;

use heapam::{Align, Column, Schema, Tuple, Value, Width};

use super::Dialect;
use super::layouts::{self, Layout};
use crate::format::{Encoding, Malformed, Name, bytes_at, inline_bytes, u32_at};
use crate::value::until_nul;

/// The values of a tuple, by column name.
pub(super) struct Fields<'a> {
    values: Vec<(&'static str, Value<'a>)>,
    encoding: Encoding,
}

impl<'a> Fields<'a> {
    pub(super) fn new(
        tuple: Tuple<'a>,
        layout: Layout,
        dialect: Dialect,
    ) -> Result<Self, Malformed> {
        let columns: Vec<_> = layouts::columns(layout, dialect.version.major).collect();
        let schema = Schema::new(columns.iter().map(|&(_, storage)| storage));
        let named =
            columns.iter().zip(tuple.values(&schema)).map(|(&(name, _), value)| match value {
                Ok(value) => Ok((name, value)),
                Err(damage) => Err(Malformed(damage.problem)),
            });
        Ok(Self { values: named.collect::<Result<_, _>>()?, encoding: dialect.encoding })
    }

    /// The column's value, if this version has the column.
    fn find(&self, name: &str) -> Option<Value<'a>> {
        self.values.iter().find(|field| field.0 == name).map(|field| field.1)
    }

    fn value(&self, name: &str) -> Value<'a> {
        self.find(name).expect("the layout lists the column")
    }

    pub(super) fn is_null(&self, name: &str) -> bool {
        matches!(self.value(name), Value::Null)
    }

    pub(super) fn bytes(&self, name: &str) -> Result<Cow<'a, [u8]>, Malformed> {
        inline_bytes(self.value(name))
    }

    pub(super) fn word(&self, name: &str) -> Result<u32, Malformed> {
        u32_at(&self.bytes(name)?, 0)
    }

    pub(super) fn short(&self, name: &str) -> Result<i16, Malformed> {
        bytes_at(&self.bytes(name)?, 0).map(i16::from_le_bytes)
    }

    pub(super) fn byte(&self, name: &str) -> Result<u8, Malformed> {
        bytes_at(&self.bytes(name)?, 0).map(u8::from_le_bytes)
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, Malformed> {
        Ok(self.byte(name)? != 0)
    }

    pub(super) fn name(&self, name: &str) -> Result<Name, Malformed> {
        Ok(Name::new(until_nul(&self.bytes(name)?), self.encoding))
    }

    /// How values are stored, by these columns of length and alignment.
    pub(super) fn storage(&self, length: &str, alignment: &str) -> Result<Column, Malformed> {
        const DAMAGED: Malformed = Malformed("the description of a column or a type is damaged");
        let width = match self.short(length)? {
            -2 => Width::CString,
            -1 => Width::Variable,
            len @ 1.. => Width::Fixed(len.cast_unsigned()),
            _ => return Err(DAMAGED),
        };
        let align = match self.byte(alignment)? {
            b'c' => Align::Byte,
            b's' => Align::Short,
            b'i' => Align::Int,
            b'd' => Align::Double,
            _ => return Err(DAMAGED),
        };
        Ok(Column { width, align })
    }

    pub(super) fn vector<T, const N: usize>(
        &self,
        name: &str,
        element: fn([u8; N]) -> T,
    ) -> Result<Vec<T>, Malformed> {
        let array = self.bytes(name)?;
        Ok(array_elements(&array)?.as_chunks().0.iter().copied().map(element).collect())
    }

    /// Whether the provider and locale in these columns sort text as `memcmp` does.
    pub(super) fn sorts_bytewise(&self, provider: &str, locale: &str) -> Result<bool, Malformed> {
        const C_LIBRARY: u8 = b'c';
        const BUILT_IN: u8 = b'b';
        let provider = self.find(provider).map_or(Ok(C_LIBRARY), |_| self.byte(provider))?;
        Ok(match provider {
            BUILT_IN => true,
            C_LIBRARY => matches!(until_nul(&self.bytes(locale)?), b"C" | b"POSIX"),
            _ => false,
        })
    }
}

/// The elements of an array that has one dimension and no nulls.
pub(super) fn array_elements(array: &[u8]) -> Result<&[u8], Malformed> {
    match (u32_at(array, 0)?, u32_at(array, 4)?, array.get(20..)) {
        (1, 0, Some(elements)) => Ok(elements),
        _ => Err(Malformed("a catalog's array is damaged")),
    }
}
