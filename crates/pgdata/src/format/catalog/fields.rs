//! Reads a catalog's tuple by the names of its columns.

use std::borrow::Cow;

use heapam::{Align, Column, Schema, Tuple, Value, Width};

use crate::format::{Malformed, bytes_at, inline_bytes, u32_at};

pub(super) const BYTE: Column = Column::BOOL;
pub(super) const SHORT: Column = Column::INT2;
pub(super) const WORD: Column = Column::INT4;
pub(super) const NAME: Column = Column::NAME;
pub(super) const VARIABLE: Column = Column::TEXT;
pub(super) const WIDE_ARRAY: Column = Column { width: Width::Variable, align: Align::Double };

/// A catalog's leading columns: runs of one kind of storage, with the names in each run.
pub(super) type Layout = &'static [(Column, &'static str)];

/// The values of a tuple, by column name.
pub(super) struct Fields<'a>(Vec<(&'static str, Value<'a>)>);

impl<'a> Fields<'a> {
    pub(super) fn new(tuple: Tuple<'a>, layout: Layout) -> Result<Self, Malformed> {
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

    pub(super) fn text(&self, name: &str) -> Result<String, Malformed> {
        Ok(String::from_utf8_lossy(crate::value::until_nul(&self.bytes(name)?)).into_owned())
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
        Ok(match self.byte(provider)? {
            b'b' => true,
            b'c' => matches!(&*self.text(locale)?, "C" | "POSIX"),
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
