//! `sum(column)`, with PostgreSQL's result for each type.

use std::ops::Add;

use crate::error::Fault;
use crate::format::bytes_at;
use crate::value::numeric::{Numeric, NumericSum};
use crate::{Error, Type};

/// A running sum. Only the field for the column's type is used.
pub(super) struct Sum {
    ty: Type,
    /// Whether any value was not null.
    any: bool,
    integer: i128,
    single: f32,
    double: f64,
    numeric: NumericSum,
}

impl Sum {
    /// The sum of no values, if values of this type can be added.
    pub(super) fn new(ty: Type) -> Option<Self> {
        use Type::{Float4, Float8, Int2, Int4, Int8, Numeric};
        // Floats start from negative zero, the one value that changes no sum.
        let (single, double, numeric) = (-0.0, -0.0, NumericSum::default());
        matches!(ty, Int2 | Int4 | Int8 | Float4 | Float8 | Numeric).then_some(Self {
            ty,
            any: false,
            integer: 0,
            single,
            double,
            numeric,
        })
    }

    #[inline(always)]
    pub(super) fn add(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.any = true;
        match self.ty {
            Type::Float4 => add_float(&mut self.single, f32::from_le_bytes(bytes_at(bytes, 0)?))?,
            Type::Float8 => add_float(&mut self.double, f64::from_le_bytes(bytes_at(bytes, 0)?))?,
            Type::Numeric => self.numeric.add(Numeric::parse(bytes)?),
            ty => self.integer += i128::from(ty.rank(bytes)?),
        }
        Ok(())
    }

    /// Adds `count` integers that come to `total`.
    #[inline]
    pub(super) fn add_integers(&mut self, count: u64, total: i128) {
        self.integer += total;
        self.any |= count > 0;
    }

    /// Adds all that `other` has added, which are not floats: their sum depends on their order.
    pub(super) fn absorb(&mut self, other: &Self) {
        debug_assert!(!matches!(self.ty, Type::Float4 | Type::Float8));
        self.add_integers(other.any.into(), other.integer);
        self.numeric.absorb(&other.numeric);
    }

    /// The sum's text, which is empty for null.
    pub(super) fn text(&self) -> Result<Vec<u8>, Error> {
        let stored = match self.ty {
            _ if !self.any => return Ok(Vec::new()),
            Type::Float4 => self.single.to_le_bytes().into(),
            Type::Float8 => self.double.to_le_bytes().into(),
            Type::Numeric => self.numeric.finish().ok_or(Error::Overflow)?,
            _ => return Ok(self.integer.to_string().into()),
        };
        let mut text = Vec::new();
        self.ty.print(&stored, &mut text).expect("a sum is well formed");
        Ok(text)
    }
}

#[inline]
fn add_float<F: Copy + Into<f64> + Add<Output = F>>(sum: &mut F, value: F) -> Result<(), Fault> {
    let infinite = |value: F| value.into().is_infinite();
    let next = *sum + value;
    if infinite(next) && !infinite(*sum) && !infinite(value) {
        return Err(Error::Overflow.into());
    }
    *sum = next;
    Ok(())
}
